#include "weights.h"

#include "host.h"
#include "safetensors.h"
#include "seeded.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct weights {
    bool seeded;
    safetensors archive;
};

weights *open_weights(const char *path) {
    weights *model = allocate(sizeof *model);
    model->seeded = !path;
    if (path)
        model->archive = open_safetensors(path);
    return model;
}

void close_weights(weights *model) {
    if (!model->seeded)
        close_safetensors(&model->archive);
    free(model);
}

// The ranges keep activations near unit scale from layer to layer, as in a trained network.
static void seed_parameter(const char *name, kilnn_list shape, float *values, size_t count) {
    if (shape.count > 1)
        fill_seeded(values, count, name, 0, sqrtf(3 * (float)shape.values[0] / (float)count));
    else if (strstr(name, ".weight") || strstr(name, ".running_var"))
        fill_seeded(values, count, name, 1, 0.25f);
    else
        fill_seeded(values, count, name, 0, 0.1f);
}

float *read_parameter(weights *model, kilnn_list shape, const char *name_format, ...) {
    char name[128];
    va_list parts;
    va_start(parts, name_format);
    vsnprintf(name, sizeof name, name_format, parts);
    va_end(parts);

    size_t count = 1;
    for (int axis = 0; axis < shape.count; axis++)
        count *= (size_t)shape.values[axis];
    float *values = allocate(count * sizeof *values);
    if (model->seeded)
        seed_parameter(name, shape, values, count);
    else
        read_safetensor(&model->archive, name, shape, values, count * sizeof *values);
    return values;
}
