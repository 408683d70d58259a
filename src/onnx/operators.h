// ONNX's operators. Each is a function that adds kilnn's operations to a graph.
#ifndef KN_ONNX_OPERATORS_H
#define KN_ONNX_OPERATORS_H

#include "onnx/file.h"

// One use of an operator. After a failure the graph ignores all further calls, so an operator need
// only check what it would itself trip over.
typedef struct kn_call {
    kilnn_graph *graph;
    const kn_onnx_node *node;
    int opset, variant;
    // At least 8 and 4 of these, with KILNN_NO_VALUE past the node's own.
    const kilnn_value *in;
    kilnn_value *out;
    int input_count, output_count;
} kn_call;

// Returns the first output.
typedef kilnn_value kn_lowering(const kn_call *c);

enum {
    // It is tried before its inputs' shapes are known, so that compiling sees its weights.
    KN_ANY_SHAPE = 1,
    KN_HAS_BODIES = 2
};

typedef struct kn_operator {
    const char *name;
    kn_lowering *lower;
    int16_t variant;
    uint8_t required_inputs, flags;
} kn_operator;

const kn_operator *kn_find_operator(const char *name);
// The expander of a kn_onnx_node.
kilnn_expander kn_expand_node;

// Each takes (call, format, ...), fails the graph, and has KILNN_NO_VALUE as its value.
#define KN_REFUSE(c, ...) kn_fail(c, KN_UNSUPPORTED((c)->node->op->name, __VA_ARGS__))
#define KN_REJECT(c, ...) kn_fail(c, KN_INVALID((c)->node->op->name, __VA_ARGS__))
kilnn_value kn_fail(const kn_call *c, kilnn_status status);

// Attributes.

typedef struct kn_span {
    int64_t count;
    const int64_t *values;
} kn_span;

Kn__Attribute *kn_attribute(const kn_call *c, const char *name);
int64_t kn_int(const kn_call *c, const char *name, int64_t otherwise);
float kn_float(const kn_call *c, const char *name, float otherwise);
// The place of the attribute's text among `choices`, which are set apart by spaces; by default 0.
int kn_choice(const kn_call *c, const char *name, const char *choices);
kn_span kn_ints(const kn_call *c, const char *name);
kilnn_list kn_list(const kn_call *c, kn_span span);
// An axis in [0, rank); 0 on failure.
int kn_axis(const kn_call *c, int64_t axis, int rank);

// Inputs. What is not yet known postpones the operator, and reads as empty or zero.

const kilnn_tensor *kn_shape(const kn_call *c, kilnn_value value);
// The elements of a value, in row-major order and converted to `type`. None is empty.
const kilnn_tensor *kn_elements(const kn_call *c, kilnn_value value, kilnn_type type);
kn_span kn_read_ints(const kn_call *c, kilnn_value value);
// What older opsets have as an attribute, and newer ones as an input.
kn_span kn_ints_or_input(const kn_call *c, const char *name, int input);
kilnn_scalar kn_read_scalar(const kn_call *c, kilnn_value value);
int64_t kn_read_int(const kn_call *c, kilnn_value value, int64_t otherwise);
float kn_read_float(const kn_call *c, kilnn_value value, float otherwise);
bool kn_wants(const kn_call *c, int output);

// Short forms.

kilnn_value kn_real(const kn_call *c, double number, kilnn_value like);
kilnn_value kn_whole(const kn_call *c, int64_t number);
kilnn_value kn_range(const kn_call *c, int64_t count, int axes_after);
kilnn_value kn_apply(const kn_call *c, kilnn_unary_function function, kilnn_value x);
kilnn_value kn_combine(const kn_call *c, kilnn_binary_function function, kilnn_value a,
                       kilnn_value b);
kilnn_value kn_times(const kn_call *c, kilnn_value x, float factor);
// As ONNX's Cast: towards zero, and wrapping round.
kilnn_value kn_cast(const kn_call *c, kilnn_value x, kilnn_type type);
kilnn_value kn_unsqueeze(const kn_call *c, kilnn_value x, int64_t axis);
// A vector as one that lies along `axis` of `rank` axes.
kilnn_value kn_along(const kn_call *c, kilnn_value vector, int axis, int rank);
// x[index] along an axis, which is dropped.
kilnn_value kn_pick(const kn_call *c, kilnn_value x, int axis, int64_t index);
kilnn_conv_args kn_conv_settings(const kn_call *c, kilnn_value weights);

// The operators, by their files in ops/.

kn_lowering kn_lower_unary, kn_lower_activation, kn_lower_is_inf, kn_lower_clip, kn_lower_shrink,
    kn_lower_gated, kn_lower_binary, kn_lower_mod, kn_lower_pow, kn_lower_mean, kn_lower_where,
    kn_lower_cast, kn_lower_cast_like; // math.c
kn_lowering kn_lower_identity, kn_lower_dropout, kn_lower_constant, kn_lower_constant_of_shape,
    kn_lower_shape, kn_lower_size, kn_lower_range, kn_lower_eye_like, kn_lower_one_hot; // sources.c
kn_lowering kn_lower_reshape, kn_lower_flatten, kn_lower_squeeze, kn_lower_unsqueeze,
    kn_lower_transpose, kn_lower_expand, kn_lower_tile, kn_lower_slice, kn_lower_split,
    kn_lower_concat, kn_lower_pad, kn_lower_depth_to_space, kn_lower_space_to_depth; // views.c
kn_lowering kn_lower_gather, kn_lower_gather_elements, kn_lower_gather_nd, kn_lower_scatter,
    kn_lower_top_k, kn_lower_nonzero, kn_lower_compress, kn_lower_cumsum, kn_lower_trilu,
    kn_lower_non_max_suppression, kn_lower_roi_align; // indexing.c
kn_lowering kn_lower_conv, kn_lower_matmul, kn_lower_gemm, kn_lower_pool,
    kn_lower_global_pool;    // layers.c
kn_lowering kn_lower_resize; // resize.c
kn_lowering kn_lower_reduce, kn_lower_log_sum, kn_lower_arg_extreme, kn_lower_softmax,
    kn_lower_batch_norm, kn_lower_group_norm, kn_lower_layer_norm, kn_lower_lp_norm,
    kn_lower_lrn; // statistics.c
kn_lowering kn_lower_quantize, kn_lower_dequantize, kn_lower_dynamic_quantize,
    kn_lower_integer_product, kn_lower_qlinear_product;    // quantised.c
kn_lowering kn_lower_attention, kn_lower_rotary_embedding; // attention.c
kn_lowering kn_lower_rnn;                                  // rnn.c

#endif
