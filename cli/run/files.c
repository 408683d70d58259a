// Naming and writing a run's files.
#include "run/run.h"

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
    if (path && *name && strcmp(stem, name) == 0)
        snprintf(path, bytes, "%s/%s.npy", folder, stem);
    else if (path)
        snprintf(path, bytes, "%s/%s+%d.npy", folder, stem, index);
    return path;
}

static bool is_same_node(const char *a, const char *b) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino && (S_ISREG(first.st_mode) || S_ISDIR(first.st_mode));
}

static const char *last_part(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

// Files that do not yet exist are the same if they have one name in one folder.
static bool is_same_file(const char *a, const char *b) {
    if (access(a, F_OK) == 0 || strcmp(last_part(a), last_part(b)) != 0)
        return is_same_node(a, b);
    char *first = strdup(a), *second = strdup(b);
    const bool is_same = !first || !second || is_same_node(dirname(first), dirname(second));
    free(first);
    free(second);
    return is_same;
}

bool check_distinct(const char *const *written, int count, const char *const *read,
                    int read_count) {
    for (int i = 0; i < count; i++) {
        for (int j = 0; written[i] && j < read_count; j++)
            if (read[j] && is_same_node(written[i], read[j]))
                return fail("%s would overwrite the input %s", written[i], read[j]);
        for (int j = 0; written[i] && j < i; j++)
            if (written[j] && is_same_file(written[i], written[j]))
                return fail("%s would be written twice", written[i]);
    }
    return true;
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
    *draft = (struct draft){.path = exists && !is_in_place ? realpath(path, NULL) : strdup(path)};
    const size_t bytes = draft->path ? strlen(draft->path) + SUFFIX_BYTES : 0;
    if (is_in_place && bytes) {
        draft->file = fopen(path, "wb");
    } else if (bytes && (!exists || access(path, W_OK) == 0) &&
               (draft->temporary = malloc(bytes))) {
        snprintf(draft->temporary, bytes, "%s.%ld.partial", draft->path, (long)getpid());
        draft->file = fopen(draft->temporary, "wbx");
        if (draft->file && exists)
            fchmod(fileno(draft->file), facts.st_mode & 0777);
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
        is_whole && is_closed && (!draft->temporary || rename(draft->temporary, draft->path) == 0);
    if (!is_written)
        fail("cannot write %s: %s", draft->path, is_whole ? strerror(errno) : failure());
    if (!is_written && draft->temporary)
        remove(draft->temporary);
    free(draft->path);
    free(draft->temporary);
    return is_written;
}
