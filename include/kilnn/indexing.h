// Operations that pick, place or count elements. Indices are s32 or s64. A negative one counts from
// the end, and one that is out of range fails the run before anything is written. No output
// overlaps another tensor, unless the operation says that it may.
#ifndef KILNN_INDEXING_H
#define KILNN_INDEXING_H

#include "array.h"
#include "functions.h"

KILNN_BEGIN_C

// The k largest elements along an axis, the largest first. Equal ones keep their order, and a NaN
// is larger than every number. src has any type. The outputs have its shape with k in the place of
// `axis`, and either may be left out. With k as the axis's size, this is a stable sort.
typedef struct kilnn_top_k_args {
    kilnn_tensor src;
    kilnn_tensor dst; // src's type
    kilnn_tensor indices;
    int64_t k;
    kilnn_list axis; // one value; default -1
    bool smallest;   // instead, the smallest first
} kilnn_top_k_args;

KILNN_API kilnn_status kilnn_top_k(const kilnn_top_k_args *args);
KILNN_API kilnn_status kilnn_top_k_shape(const kilnn_top_k_args *args, kilnn_list *shape);
KILNN_API kilnn_status kilnn_top_k_plan(const kilnn_top_k_args *args, kilnn_plan **plan);

// torch.gather and ONNX's GatherElements. For axis 1, dst[i, j, k] = src[i, indices[i, j, k], k].
typedef struct kilnn_gather_elements_args {
    kilnn_tensor src;
    kilnn_tensor indices; // of src's rank, and no larger along the other axes
    kilnn_tensor dst;     // src's type, and the shape of indices
    int32_t axis;
} kilnn_gather_elements_args;

KILNN_API kilnn_status kilnn_gather_elements(const kilnn_gather_elements_args *args);
KILNN_API kilnn_status kilnn_gather_elements_shape(const kilnn_gather_elements_args *args,
                                                   kilnn_list *shape);
KILNN_API kilnn_status kilnn_gather_elements_plan(const kilnn_gather_elements_args *args,
                                                  kilnn_plan **plan);

// ONNX's GatherND. The last axis of indices holds coordinates:
// dst[b..., i..., j...] = src[b..., indices[b..., i..., :]..., j...].
typedef struct kilnn_gather_nd_args {
    kilnn_tensor src;
    kilnn_tensor indices;
    kilnn_tensor dst;   // src's type
    int32_t batch_axes; // the number of axes b
} kilnn_gather_nd_args;

KILNN_API kilnn_status kilnn_gather_nd(const kilnn_gather_nd_args *args);
KILNN_API kilnn_status kilnn_gather_nd_shape(const kilnn_gather_nd_args *args, kilnn_list *shape);
KILNN_API kilnn_status kilnn_gather_nd_plan(const kilnn_gather_nd_args *args, kilnn_plan **plan);

// The two scatters undo the two gathers: dst is src, with the updates at the indexed places. They
// are applied in the row-major order of indices, so of several for one place the last remains.
// `combine` is 0 to replace, which takes any type. Or it is KILNN_ADD, KILNN_MULTIPLY,
// KILNN_MINIMUM or KILNN_MAXIMUM, for floats, s32 and s64, and each step is rounded to the type.
// src, updates and dst have one type. dst has src's shape, and may be src exactly.
typedef struct kilnn_scatter_elements_args {
    kilnn_tensor src;
    kilnn_tensor indices;
    kilnn_tensor updates; // the shape of indices
    kilnn_tensor dst;
    int32_t axis;
    kilnn_binary_function combine;
} kilnn_scatter_elements_args;

KILNN_API kilnn_status kilnn_scatter_elements(const kilnn_scatter_elements_args *args);
KILNN_API kilnn_status kilnn_scatter_elements_plan(const kilnn_scatter_elements_args *args,
                                                   kilnn_plan **plan);

typedef struct kilnn_scatter_nd_args {
    kilnn_tensor src;
    kilnn_tensor indices;
    kilnn_tensor updates; // the shape that kilnn_gather_nd gives without batch axes
    kilnn_tensor dst;
    kilnn_binary_function combine;
} kilnn_scatter_nd_args;

KILNN_API kilnn_status kilnn_scatter_nd(const kilnn_scatter_nd_args *args);
KILNN_API kilnn_status kilnn_scatter_nd_plan(const kilnn_scatter_nd_args *args, kilnn_plan **plan);

// The coordinates of the elements that are not zero, in row-major order. src has any type. `count`
// gets their number, and as many as fit go into the columns of `indices`; the other columns are
// left as they are. So run it without indices to learn the size, or leave room for every element.
typedef struct kilnn_nonzero_args {
    kilnn_tensor src;
    kilnn_tensor indices; // s64, (src's rank, any); optional
    kilnn_tensor count;   // s64, of rank 0
} kilnn_nonzero_args;

KILNN_API kilnn_status kilnn_nonzero(const kilnn_nonzero_args *args);
KILNN_API kilnn_status kilnn_nonzero_plan(const kilnn_nonzero_args *args, kilnn_plan **plan);

// Running sums along an axis. If dst is a float, they are kept in f64, and src's elements pass
// through f32. Otherwise src is an integer or bool too, and they wrap in s64 and saturate in dst.
// dst has src's shape, and may be src exactly.
typedef struct kilnn_cumsum_args {
    kilnn_tensor src;
    kilnn_tensor dst;
    int32_t axis;
    bool exclusive; // each sum leaves its own element out
    bool reverse;   // from the end
} kilnn_cumsum_args;

KILNN_API kilnn_status kilnn_cumsum(const kilnn_cumsum_args *args);
KILNN_API kilnn_status kilnn_cumsum_plan(const kilnn_cumsum_args *args, kilnn_plan **plan);

// dst[i] = start + i * step: in f64 and through f32 if dst is a float, and otherwise as above.
typedef struct kilnn_arange_args {
    kilnn_tensor dst; // of rank 1
    kilnn_scalar start, step;
} kilnn_arange_args;

KILNN_API kilnn_status kilnn_arange(const kilnn_arange_args *args);
KILNN_API kilnn_status kilnn_arange_plan(const kilnn_arange_args *args, kilnn_plan **plan);

// NumPy's triu and tril. Keeps src[..., i, j] where j - i >= diagonal, or for the lower triangle
// <= diagonal, and stores 0 elsewhere. dst has src's type and shape, and may be src exactly.
typedef struct kilnn_triangle_args {
    kilnn_tensor src;
    kilnn_tensor dst;
    int64_t diagonal;
    bool lower;
} kilnn_triangle_args;

KILNN_API kilnn_status kilnn_triangle(const kilnn_triangle_args *args);
KILNN_API kilnn_status kilnn_triangle_plan(const kilnn_triangle_args *args, kilnn_plan **plan);

KILNN_END_C

#endif
