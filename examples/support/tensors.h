// Tensors that last until the program frees them all.
#ifndef EXAMPLES_TENSORS_H
#define EXAMPLES_TENSORS_H

#include <kilnn/kilnn.h>

// Zeros. Images are channels-last, which is fastest.
kilnn_tensor new_tensor(kilnn_type type, kilnn_list shape);
int tensor_count(void);
void free_tensors(void);

size_t element_count(const kilnn_tensor *tensor);

// Writes their floats to a new file, as they lie in memory. The list ends with null.
void save_tensors(const kilnn_tensor *const *tensors, const char *path);

#endif
