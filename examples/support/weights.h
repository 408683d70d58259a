// A network's parameters by their PyTorch names: from a file, or made up from a seed.
#ifndef EXAMPLES_WEIGHTS_H
#define EXAMPLES_WEIGHTS_H

#include <kilnn/kilnn.h>

typedef struct weights weights;

// `path` is a safetensors file, or null for seeded parameters.
weights *open_weights(const char *path);
void close_weights(weights *model);

// A row-major copy of one parameter, which the caller frees. The name is formatted as by printf.
__attribute__((format(printf, 3, 4))) float *read_parameter(weights *model, kilnn_list shape,
                                                            const char *name_format, ...);

#endif
