// Walking over the elements of f32 tensors.
#ifndef CLI_ELEMENTS_H
#define CLI_ELEMENTS_H

#include <kilnn/kilnn.h>

// A double, so that an absurd shape cannot overflow it.
static inline double product_of(const int64_t *sizes, int count) {
    double product = 1;
    for (int i = 0; i < count; i++)
        product *= (double)sizes[i];
    return product;
}

static inline kilnn_list shape_of(const kilnn_tensor *tensor) {
    kilnn_list shape = {.count = tensor->rank};
    for (int i = 0; i < tensor->rank; i++)
        shape.values[i] = tensor->shape[i];
    return shape;
}

static inline double element_count(const kilnn_tensor *tensor) {
    return product_of(tensor->shape, tensor->rank);
}

static inline float *element_at(const kilnn_tensor *tensor, const int64_t *index) {
    int64_t offset = 0;
    for (int i = 0; i < tensor->rank; i++)
        offset += index[i] * tensor->strides[i];
    return (float *)tensor->data + offset;
}

// Steps in row-major order. After the last index it returns false, and the index is zero again.
static inline bool next_index(int64_t *index, const int64_t *shape, int rank) {
    for (int i = rank - 1; i >= 0; i--) {
        if (++index[i] < shape[i])
            return true;
        index[i] = 0;
    }
    return false;
}

// Knuth's 64-bit linear congruential generator.
static inline uint32_t next_random(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*state >> 32);
}

#endif
