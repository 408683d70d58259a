// Weights that lie in other files, inside the model's folder.
#include "base/system.h"
#include "onnx/file.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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
    char root[KN_PATH_BYTES], joined[2 * KN_PATH_BYTES];
    const char *fault = kn_real_path(folder, root);
    if (fault)
        return KN_INVALID(OPERATION, "cannot find %.800s: %s", folder, fault);
    if (kn_is_relative_path(location)) {
        (void)snprintf(joined, sizeof joined, "%s/%.*s", root, KN_PATH_BYTES - 1, location);
        fault = kn_real_path(joined, path);
        if (fault)
            return KN_INVALID(OPERATION, "cannot read %.800s: %s", joined, fault);
        const size_t length = strlen(root) - (root[strlen(root) - 1] == '/');
        if (strncmp(path, root, length) == 0 && path[length] == '/')
            return KILNN_OK;
    }
    return KN_INVALID(OPERATION,
                      "\"%.800s\" is not a relative path that stays inside the model's "
                      "folder",
                      location);
}

static kilnn_status read_from(const kn_file *file, const char *path, int64_t offset, size_t bytes,
                              void **memory) {
    if ((int64_t)bytes > file->bytes - offset)
        return KN_INVALID(OPERATION,
                          "%.800s has %" PRId64 " bytes, but %zu are needed from offset %" PRId64,
                          path, file->bytes, bytes, offset);
    char *data = kn_allocate_tensor(bytes);
    if (!data)
        return KN_NO_MEMORY(OPERATION, "out of memory for %zu bytes", bytes);
    const char *fault = kn_read_file(file, offset, data, bytes);
    if (fault) {
        free(data);
        return KN_INVALID(OPERATION, "cannot read %.800s: %s", path, fault);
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
    char path[KN_PATH_BYTES];
    KN_TRY(resolve(folder, location, path));
    kn_file file;
    const char *fault = kn_open_file(path, false, &file);
    if (fault)
        return KN_INVALID(OPERATION, "cannot read %.800s: %s", path, fault);
    const kilnn_status status = read_from(&file, path, offset, bytes, memory);
    kn_close_file(&file);
    return status;
}
