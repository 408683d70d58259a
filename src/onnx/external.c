// Weights that lie in other files, inside the model's folder.
#include "base/memory.h"
#include "onnx/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define OPERATION "external data"

static const char *entry(const Kn__Tensor *tensor, const char *key) {
    for (size_t i = 0; i < tensor->n_external_data; i++)
        if (strcmp(kn_or_empty(tensor->external_data[i]->key), key) == 0)
            return kn_or_empty(tensor->external_data[i]->value);
    return NULL;
}

// Leaves `number` as it is if there is no such entry.
static kilnn_status read_number(const Kn__Tensor *tensor, const char *key, int64_t *number) {
    const char *text = entry(tensor, key);
    if (!text)
        return KILNN_OK;
    char *end;
    errno = 0;
    *number = strtoll(text, &end, 10);
    if (errno || end == text || *end || *number < 0)
        return KN_INVALID(OPERATION, "its %s is \"%.40s\", but must be a count of bytes", key,
                          text);
    return KILNN_OK;
}

// Links are followed first, so that none leads out.
static kilnn_status resolve(const char *folder, const char *location, char *path) {
    char root[PATH_MAX], joined[2 * PATH_MAX];
    if (!realpath(folder, root))
        return KN_INVALID(OPERATION, "cannot find %.800s: %s", folder, strerror(errno));
    if (*location != '/') {
        (void)snprintf(joined, sizeof joined, "%s/%.*s", root, PATH_MAX - 1, location);
        if (!realpath(joined, path))
            return KN_INVALID(OPERATION, "cannot read %.800s: %s", joined, strerror(errno));
        const size_t length = strcmp(root, "/") == 0 ? 0 : strlen(root);
        if (strncmp(path, root, length) == 0 && path[length] == '/')
            return KILNN_OK;
    }
    return KN_INVALID(OPERATION,
                      "\"%.800s\" is not a relative path that stays inside the model's "
                      "folder",
                      location);
}

static kilnn_status read_from(int file, const char *path, int64_t offset, size_t bytes,
                              void **memory) {
    struct stat facts;
    if (fstat(file, &facts) != 0 || !S_ISREG(facts.st_mode))
        return KN_INVALID(OPERATION, "%.800s is not a regular file", path);
    if ((int64_t)bytes > facts.st_size - offset)
        return KN_INVALID(OPERATION,
                          "%.800s has %" PRId64 " bytes, but %zu are needed from offset %" PRId64,
                          path, (int64_t)facts.st_size, bytes, offset);
    char *data = kn_allocate_tensor(bytes);
    if (!data)
        return KN_NO_MEMORY(OPERATION, "out of memory for %zu bytes", bytes);
    for (size_t done = 0; done < bytes;) {
        const ssize_t got = pread(file, data + done, bytes - done, (off_t)(offset + (int64_t)done));
        if (got <= 0 && !(got < 0 && errno == EINTR)) {
            const char *cause = got < 0 ? strerror(errno) : "it ends early";
            free(data);
            return KN_INVALID(OPERATION, "cannot read %.800s: %s", path, cause);
        }
        done += got > 0 ? (size_t)got : 0;
    }
    *memory = data;
    return KILNN_OK;
}

kilnn_status kn_read_external(const Kn__Tensor *tensor, const char *folder, size_t bytes,
                              void **memory) {
    const char *location = entry(tensor, "location");
    if (!location || !*location)
        return KN_INVALID(OPERATION, "it has no location");
    if (!folder)
        return KN_INVALID(OPERATION,
                          "it lies in \"%.800s\", but the model has no folder: load it "
                          "from its path",
                          location);
    int64_t offset = 0, length = (int64_t)bytes;
    KN_TRY(read_number(tensor, "offset", &offset));
    KN_TRY(read_number(tensor, "length", &length));
    if (length != (int64_t)bytes)
        return KN_INVALID(OPERATION, "its length is %" PRId64 ", but its shape needs %zu bytes",
                          length, bytes);
    char path[PATH_MAX];
    KN_TRY(resolve(folder, location, path));
    const int file = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (file < 0)
        return KN_INVALID(OPERATION, "cannot read %.800s: %s", path, strerror(errno));
    const kilnn_status status = read_from(file, path, offset, bytes, memory);
    close(file);
    return status;
}
