#include "tensors.h"

#include "host.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_BUFFERS = 64
};

static void *buffers[MAX_BUFFERS];
static int buffer_count;

kilnn_tensor new_tensor(kilnn_type type, kilnn_list shape) {
    kilnn_tensor tensor =
        shape.count == 4 ? kilnn_channels_last(NULL, type, shape) : kilnn_dense(NULL, type, shape);
    size_t bytes;
    check(kilnn_tensor_bytes(&tensor, &bytes));
    if (buffer_count == MAX_BUFFERS)
        fail("the network has more than %d tensors", MAX_BUFFERS);
    tensor.data = buffers[buffer_count++] = memset(allocate(bytes), 0, bytes);
    return tensor;
}

size_t element_count(const kilnn_tensor *tensor) {
    size_t count = 1;
    for (int axis = 0; axis < tensor->rank; axis++)
        count *= (size_t)tensor->shape[axis];
    return count;
}

int tensor_count(void) {
    return buffer_count;
}

void free_tensors(void) {
    while (buffer_count > 0)
        free(buffers[--buffer_count]);
}

void save_tensors(const kilnn_tensor *const *tensors, const char *path) {
    FILE *file = fopen(path, "wbx"); // never over another file
    if (!file)
        fail("%s: %s", path, strerror(errno));
    for (const kilnn_tensor *const *tensor = tensors; *tensor; tensor++)
        fwrite((*tensor)->data, sizeof(float), element_count(*tensor), file);
    if (ferror(file) || fclose(file) != 0)
        fail("%s: %s", path, strerror(errno));
}
