#include "safetensors.h"

#include <stdlib.h>
#include <string.h>

safetensors open_safetensors(const char *path) {
    safetensors archive = {.path = path, .file = read_file(path)};
    uint64_t length = 0;
    if (archive.file.size <= sizeof length || archive.file.data[sizeof length] != '{')
        fail("%s: not a safetensors file", path);
    memcpy(&length, archive.file.data, sizeof length);
    if (length > archive.file.size - sizeof length)
        fail("%s: the file is cut short, inside its header", path);
    archive.header = cJSON_ParseWithLength((const char *)archive.file.data + sizeof length, length);
    if (!archive.header)
        fail("%s: the header is not valid JSON", path);
    archive.data_start = sizeof length + length;
    return archive;
}

void close_safetensors(safetensors *archive) {
    cJSON_Delete(archive->header);
    free(archive->file.data);
}

// NaN if there is no such number.
static double number_at(const cJSON *array, int index) {
    return cJSON_GetNumberValue(cJSON_GetArrayItem(array, index));
}

static void check_shape(const char *path, const char *name, const cJSON *given, kilnn_list shape) {
    if (cJSON_GetArraySize(given) != shape.count)
        fail("%s: %s has %d axes, but the network needs %d", path, name, cJSON_GetArraySize(given),
             shape.count);
    for (int axis = 0; axis < shape.count; axis++)
        if (number_at(given, axis) != (double)shape.values[axis])
            fail("%s: axis %d of %s has size %g, but the network needs %g", path, axis, name,
                 number_at(given, axis), (double)shape.values[axis]);
}

void read_safetensor(const safetensors *archive, const char *name, kilnn_list shape, float *values,
                     size_t bytes) {
    const char *path = archive->path;
    const cJSON *entry = cJSON_GetObjectItemCaseSensitive(archive->header, name);
    if (!entry)
        fail("%s: there is no tensor named %s; is this another model?", path, name);
    const char *type = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(entry, "dtype"));
    if (!type || strcmp(type, "F32") != 0)
        fail("%s: %s has type %s, but the network needs F32", path, name, type ? type : "none");
    check_shape(path, name, cJSON_GetObjectItemCaseSensitive(entry, "shape"), shape);

    const cJSON *offsets = cJSON_GetObjectItemCaseSensitive(entry, "data_offsets");
    double begin = number_at(offsets, 0), end = number_at(offsets, 1);
    if (!(begin >= 0 && end - begin == (double)bytes))
        fail("%s: the offsets of %s do not span its %zu bytes", path, name, bytes);
    if (end > (double)(archive->file.size - archive->data_start))
        fail("%s: the file is cut short, before the end of %s", path, name);
    memcpy(values, archive->file.data + archive->data_start + (size_t)begin, bytes);
}
