// Tensors' memory, as exact blocks of the heap, and their elements as plain arrays of bits.
#ifndef TESTS_FUZZ_OPS_ELEMENTS_H
#define TESTS_FUZZ_OPS_ELEMENTS_H

#include "ops/operands.h"

// Memory that lasts until free_memory. Its end is exact, so that ASan sees an access past it.
void *allocate(int64_t bytes);
void free_memory(void);

// Byte offsets from the data. False if the tensor makes no sense or is too large to run.
bool measure(const kilnn_tensor *tensor, kn_extent *extent);
// Fills memory with elements of the type, as the operand wants them.
void fill(void *memory, int64_t bytes, kilnn_type type, const operand *wanted);
// Gives a plain tensor memory of its own, with the operand's contents. False if measure is.
bool give_memory(kilnn_tensor *tensor, const operand *wanted);

// In row-major order.
typedef struct elements {
    kilnn_type type;
    int64_t count;
    uint64_t *bits;
} elements;

elements read_elements(const kilnn_tensor *tensor);
void write_elements(const kilnn_tensor *tensor, elements values);
double value_of(elements values, int64_t index);
// Infinite if any is not finite.
double largest_magnitude(elements values);

// In both, NaNs count as equal.
void require_same_bits(const char *what, elements a, elements b);
void require_close(const char *what, elements a, elements b, double tolerance);

#endif
