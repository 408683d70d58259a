// Reads f32 tensors from a safetensors file, on a little-endian machine.
#ifndef EXAMPLES_SAFETENSORS_H
#define EXAMPLES_SAFETENSORS_H

#include "host.h"

#include <cJSON.h>
#include <kilnn/kilnn.h>

// The file is 8 bytes that give the header's length, a JSON header, and then the tensors' bytes.
typedef struct safetensors {
    const char *path;
    file_bytes file;
    cJSON *header;
    size_t data_start;
} safetensors;

safetensors open_safetensors(const char *path);
void close_safetensors(safetensors *archive);

// Copies a tensor out. It must have this shape, which holds `bytes` bytes.
void read_safetensor(const safetensors *archive, const char *name, kilnn_list shape, float *values,
                     size_t bytes);

#endif
