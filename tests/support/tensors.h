// Tensors in guarded memory, in every kind of layout.
#ifndef TESTS_SUPPORT_TENSORS_H
#define TESTS_SUPPORT_TENSORS_H

#include "reference/array.h"

typedef enum layout {
    DENSE,
    CHANNELS_LAST,
    TRANSPOSED, // the last two axes swapped
    PERMUTED,
    // The next four start from a random one of the orders above, and give axes of size 1 any
    // stride.
    GAPS,
    NEGATIVE_STRIDES,
    GAPS_AND_NEGATIVE_STRIDES,
    ZERO_STRIDES, // for inputs only
    ANY_OUTPUT,   // a random choice
    ANY_INPUT
} layout;

// Walks in row-major order: for (cursor c = first_of(&t); c.index < c.count; advance(&c)).
typedef struct cursor {
    const kilnn_tensor *tensor;
    int64_t index, count, bytes;
    int64_t at[KILNN_MAX_RANK];
    unsigned char *element;
} cursor;

// All the memory from a tensor's lowest element to its highest.
typedef struct span {
    unsigned char *start;
    size_t bytes;
} span;

cursor first_of(const kilnn_tensor *tensor);
void advance(cursor *c);
// The element's number, before any scale, for any type of 8 bits or more.
double load(const cursor *c);
void store(const cursor *c, double value);
float *f32_at(const kilnn_tensor *tensor, kilnn_list at);

kilnn_list shape_of(const kilnn_tensor *tensor);
kilnn_list strides_of(const kilnn_tensor *tensor);
span span_of(const kilnn_tensor *tensor);
// The bytes that the tensor reaches below its data pointer, and from it on.
void measure_reach(const kilnn_tensor *tensor, int64_t *below, int64_t *above);
// `order` is not one of the random choices.
void set_strides(kilnn_tensor *tensor, layout order);

// Elements and gaps hold POISON. An empty tensor's data is null.
kilnn_tensor new_tensor(kilnn_type type, kilnn_list shape, layout order);
// f32 in [-1, 1], or whole numbers in [-3, 3], whose sums of products are exact.
kilnn_tensor random_f32(kilnn_list shape, layout order, bool integers);
kilnn_tensor f32_of(kilnn_list shape, const float *values);
// Gives `packed` memory, fills it from `plain`, and then moves it, as packed bytes allow.
kilnn_tensor pack_weights(const kilnn_tensor *plain, kilnn_tensor packed);

void fill(const kilnn_tensor *tensor, double value);
// These values, and those of values_of, are what the elements stand for.
void fill_uniform(const kilnn_tensor *tensor, double low, double high);
void fill_integers(const kilnn_tensor *tensor, int64_t low, int64_t high);
void fill_bits(const kilnn_tensor *tensor);

ref_array values_of(const kilnn_tensor *tensor);
ref_array broadcast_values(const kilnn_tensor *tensor, kilnn_list shape);

#endif
