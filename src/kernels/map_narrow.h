// The commonest maps, straight from and to memory of one narrow form. They give the same values as
// converting, mapping in f32 and converting back.
#ifndef KN_KERNELS_MAP_NARROW_H
#define KN_KERNELS_MAP_NARROW_H

#include "kernels/coding.h"
#include "kernels/map.h"

#define KN_MAX_NARROW_INPUTS 5

// Only bytes, which may be s8 and u8 mixed, have scales and zero points. Those are whole.
typedef enum kn_narrow_form {
    KN_FORM_BF16,
    KN_FORM_F16,
    KN_FORM_BYTES,
    KN_FORM_COUNT
} kn_narrow_form;

// Of the inputs x and y, with alpha and beta as the first two factors.
typedef enum kn_narrow_formula {
    KN_NARROW_NONE,
    KN_NARROW_CLAMP,
    KN_NARROW_HARD_SWISH,
    KN_NARROW_SQRT,
    KN_NARROW_ADD,
    KN_NARROW_ADD_CLAMPED,
    KN_NARROW_MULTIPLY,
    KN_NARROW_DIVIDE,
    KN_NARROW_MINIMUM,
    KN_NARROW_MAXIMUM,
    KN_NARROW_LESS,       // of alpha * x and alpha * y, for an alpha of 1 or -1
    KN_NARROW_LESS_EQUAL, // the same
    KN_NARROW_PRELU,
    KN_NARROW_RELU_GRADIENT, // for alpha = 0
    KN_NARROW_CLAMP_GRADIENT,
    KN_NARROW_SUM,    // of two or more inputs, each times its factor
    KN_NARROW_KERNEL, // whatever the map's kernel gives for one or two inputs
    KN_NARROW_COUNT
} kn_narrow_formula;

typedef void kn_map_kernel(kilnn_unary_function function, const kn_map *map);

// dst has a step of 1, and may be an input. Those have steps of 1 or 0. Steps count elements.
typedef struct kn_narrow_map {
    int64_t rows, count;
    int inputs;
    kn_lines dst, src[KN_MAX_NARROW_INPUTS];
    kn_coding to, from[KN_MAX_NARROW_INPUTS];
    float factors[KN_MAX_NARROW_INPUTS];
    kn_map_kernel *kernel;
    kilnn_unary_function function; // its argument
} kn_narrow_map;

typedef struct kn_narrow_maps_table {
    int least_bytes; // shorter rows are slow
    bool (*has)(kn_narrow_form form, kn_narrow_formula formula);
    void (*map)(kn_narrow_form form, kn_narrow_formula formula, const kn_narrow_map *map);
    // dst = src[0] != 0 ? src[1] : src[2], bit for bit. src[0] is bytes; the rest have to's type.
    void (*select)(const kn_narrow_map *map);
} kn_narrow_maps_table;

KN_DECLARE_KERNELS(kn_narrow_maps)

#endif
