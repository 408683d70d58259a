// Naming and writing a run's files.
#include "run/run.h"
#include "system.h"

#include <ctype.h>
#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    LONGEST_STEM = 128,
    SUFFIX_BYTES = 32
};

char *path_in_folder(const char *folder, const char *name, int index) {
    char stem[LONGEST_STEM + 1] = "";
    for (int i = 0; name[i] && i < LONGEST_STEM; i++) {
        const bool is_safe = isalnum((unsigned char)name[i]) || (i && strchr(".-", name[i]));
        stem[i] = (char)(is_safe ? name[i] : '_');
    }
    const size_t bytes = strlen(folder) + sizeof stem + SUFFIX_BYTES;
    char *path = malloc(bytes);
    if (path && is_device_name(stem))
        snprintf(path, bytes, "%s/_%s+%d.npy", folder, stem, index);
    else if (path && *name && strcmp(stem, name) == 0)
        snprintf(path, bytes, "%s/%s.npy", folder, stem);
    else if (path)
        snprintf(path, bytes, "%s/%s+%d.npy", folder, stem, index);
    return path;
}

// A file, or for one that does not yet exist, its folder and its name there.
struct identity {
    struct node node;
    const char *name, *path;
    int place; // among the files that are read, and then those that are written
};

// Returns false for what may be written twice, such as a terminal, or cannot be written at all.
static bool identify(const char *path, bool may_be_new, struct identity *identity) {
    *identity = (struct identity){.name = "", .path = path};
    if (access(path, F_OK) == 0)
        return find_node(path, &identity->node);
    char *copy = may_be_new ? strdup(path) : NULL;
    const bool has_folder = copy && find_node(dirname(copy), &identity->node);
    free(copy);
    identity->name = last_part(path);
    return has_folder;
}

static int compare_files(const struct identity *a, const struct identity *b) {
    const int order = memcmp(&a->node, &b->node, sizeof a->node);
    return order ? order : compare_names(a->name, b->name);
}

static int by_file_and_place(const void *first, const void *second) {
    const struct identity *a = first, *b = second;
    return compare_files(a, b) ? compare_files(a, b) : a->place - b->place;
}

bool check_distinct(const char *const *written, int count, const char *const *read,
                    int read_count) {
    struct identity *files = calloc((size_t)read_count + (size_t)count, sizeof *files);
    if (!files)
        return fail("out of memory");
    size_t known = 0;
    for (int i = 0; i < read_count + count; i++) {
        const char *path = i < read_count ? read[i] : written[i - read_count];
        if (path && identify(path, i >= read_count, &files[known]))
            files[known++].place = i;
    }
    qsort(files, known, sizeof *files, by_file_and_place);
    bool ok = true;
    for (const struct identity *file = files + 1; ok && file < files + known; file++)
        if (file->place >= read_count && compare_files(file - 1, file) == 0)
            ok = file[-1].place < read_count
                     ? fail("%s would overwrite the input %s", file->path, file[-1].path)
                     : fail("%s would be written twice", file->path);
    free(files);
    return ok;
}

bool check_replaceable(const char *path, char first_byte, const char *kind) {
    struct stat facts;
    FILE *file =
        path && stat(path, &facts) == 0 && S_ISREG(facts.st_mode) ? fopen(path, "rb") : NULL;
    if (!file)
        return true;
    const int found = fgetc(file);
    fclose(file);
    return found == EOF || found == (unsigned char)first_byte ||
           fail("%s exists and is not %s, so it is not overwritten", path, kind);
}

// A link stays a link, and a device or a pipe is written in place.
bool begin_draft(const char *path, struct draft *draft) {
    struct stat facts;
    const bool exists = stat(path, &facts) == 0, is_in_place = exists && !S_ISREG(facts.st_mode);
    *draft = (struct draft){.path = exists && !is_in_place ? real_path(path) : strdup(path)};
    const size_t bytes = draft->path ? strlen(draft->path) + SUFFIX_BYTES : 0;
    if (is_in_place && bytes) {
        draft->file = fopen(path, "wb");
    } else if (bytes && (!exists || access(path, W_OK) == 0) &&
               (draft->temporary = malloc(bytes))) {
        snprintf(draft->temporary, bytes, "%s.%ld.partial", draft->path, (long)getpid());
        draft->file = create_file(draft->temporary, exists ? &facts : NULL);
    }
    if (draft->file)
        return true;
    fail("cannot write %s: %s", path, strerror(errno));
    free(draft->path);
    free(draft->temporary);
    return false;
}

bool end_draft(struct draft *draft, bool is_whole) {
    const bool has_failed = ferror(draft->file) != 0;
    const bool is_closed = fclose(draft->file) == 0 && !has_failed;
    const bool is_written =
        is_whole && is_closed && (!draft->temporary || replace_file(draft->temporary, draft->path));
    if (!is_written)
        fail("cannot write %s: %s", draft->path, is_whole ? strerror(errno) : failure());
    if (!is_written && draft->temporary)
        remove(draft->temporary);
    free(draft->path);
    free(draft->temporary);
    return is_written;
}
