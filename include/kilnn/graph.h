// Building a network from the operations. model.h compiles and runs it.
//
// Each function below adds to the graph, and returns the value that it makes. Of an argument struct
// it copies the settings and ignores the tensors, and a null one means the defaults. Leave `post`
// empty: tails are fused for you. A result has its first input's type unless said otherwise.
//
// A function that fails returns KILNN_NO_VALUE, and so does every later one until
// kilnn_graph_status is called, so one check at the end is enough. Shapes are checked as soon as
// they are known, and whatever depends on constants alone is computed at once. One thread at a time
// may use a graph.
#ifndef KILNN_GRAPH_H
#define KILNN_GRAPH_H

#include "array.h"
#include "attention.h"
#include "conv.h"
#include "detection.h"
#include "elementwise.h"
#include "indexing.h"
#include "lrn.h"
#include "norm.h"
#include "pool.h"
#include "reduce.h"
#include "resample.h"
#include "rnn.h"
#include "softmax.h"

#define KILNN_NO_VALUE 0     // also leaves an optional input out
#define KILNN_ANY_SIZE (-1)  // in a signature; also as its rank
#define KILNN_SAME_SIZE (-2) // in kilnn_graph_reshape

#define KILNN_MAX_VALUE_BYTES (INT64_C(1) << 36)
#define KILNN_MAX_GRAPH_VALUES (1 << 22)
#define KILNN_MAX_GRAPH_DEPTH 16 // of bodies within bodies
#define KILNN_MAX_LOOP_TRIPS (1 << 20)

KILNN_BEGIN_C

typedef struct kilnn_graph kilnn_graph;
// A tensor that flows through one graph.
typedef int32_t kilnn_value;

// What is known of an input or an output before a run.
typedef struct kilnn_signature {
    const char *name;
    kilnn_type type;               // KILNN_NO_TYPE if unknown, which a model's input may not be
    int32_t rank;                  // or KILNN_ANY_SIZE
    int64_t shape[KILNN_MAX_RANK]; // KILNN_ANY_SIZE where it may change from run to run
    const char *symbols[KILNN_MAX_RANK]; // names for those sizes, such as "batch"; optional
} kilnn_signature;

KILNN_API kilnn_status kilnn_graph_create(kilnn_graph **graph);
// Null is allowed.
KILNN_API void kilnn_graph_destroy(kilnn_graph *graph);
// Reports the first failure since the last call of this, and lets building go on.
KILNN_API kilnn_status kilnn_graph_status(kilnn_graph *graph);
// Names the operations that are added from now on, for errors and profiles. The text is copied.
KILNN_API void kilnn_graph_label(kilnn_graph *graph, const char *label);

// Inputs have distinct names, and so have outputs. Signatures are copied.
KILNN_API kilnn_value kilnn_graph_input(kilnn_graph *graph, const kilnn_signature *signature);
KILNN_API kilnn_value kilnn_graph_output(kilnn_graph *graph, const char *name, kilnn_value value);
// The same, with what to tell the model's users where the graph cannot yet know. It is not checked.
KILNN_API kilnn_value kilnn_graph_declared_output(kilnn_graph *graph,
                                                  const kilnn_signature *signature,
                                                  kilnn_value value);
// Copies a tensor, which is not packed and has no scale.
KILNN_API kilnn_value kilnn_graph_constant(kilnn_graph *graph, const kilnn_tensor *tensor);
// The same without the copy. `memory` is from malloc and holds the data. The graph may change it,
// and frees it even if the call fails.
KILNN_API kilnn_value kilnn_graph_adopt(kilnn_graph *graph, const kilnn_tensor *tensor,
                                        void *memory);
KILNN_API kilnn_value kilnn_graph_scalar(kilnn_graph *graph, kilnn_type type, kilnn_scalar value);

// Views, as in tensor.h. Empty axes reverse the order. A reshape copies if it must, and
// KILNN_SAME_SIZE stands for src's size along the same axis.
KILNN_API kilnn_value kilnn_graph_permute(kilnn_graph *graph, kilnn_value src, kilnn_list axes);
KILNN_API kilnn_value kilnn_graph_reshape(kilnn_graph *graph, kilnn_value src, kilnn_list shape);
KILNN_API kilnn_value kilnn_graph_broadcast(kilnn_graph *graph, kilnn_value src, kilnn_list shape);
KILNN_API kilnn_value kilnn_graph_slice(kilnn_graph *graph, kilnn_value src, int axis,
                                        int64_t start, int64_t stop, int64_t step);

// src with a scale and a zero point, each optional, for the operations that take them. To
// dequantise, convert the result to a float.
KILNN_API kilnn_value kilnn_graph_scaled(kilnn_graph *graph, kilnn_value src, kilnn_value scale,
                                         kilnn_value zero_point);
// kilnn_reorder to another type. The result's scale and zero point are optional, and quantise it.
KILNN_API kilnn_value kilnn_graph_convert(kilnn_graph *graph, kilnn_value src, kilnn_type type,
                                          kilnn_value scale, kilnn_value zero_point);

// A product of integers is f32 if either has a scale, and otherwise s32.
KILNN_API kilnn_value kilnn_graph_conv(kilnn_graph *graph, kilnn_value src, kilnn_value weights,
                                       kilnn_value bias, const kilnn_conv_args *args);
KILNN_API kilnn_value kilnn_graph_matmul(kilnn_graph *graph, kilnn_value src, kilnn_value weights,
                                         kilnn_value bias);
KILNN_API kilnn_value kilnn_graph_attention(kilnn_graph *graph, kilnn_value query, kilnn_value key,
                                            kilnn_value value, kilnn_value mask,
                                            const kilnn_attention_args *args);

// Predicates give bool. An integer and a float give the float's type.
KILNN_API kilnn_value kilnn_graph_unary(kilnn_graph *graph, kilnn_unary_function function,
                                        kilnn_value src, float alpha, float beta);
KILNN_API kilnn_value kilnn_graph_binary(kilnn_graph *graph, kilnn_binary_function function,
                                         kilnn_value a, kilnn_value b);
// The result has a's type.
KILNN_API kilnn_value kilnn_graph_select(kilnn_graph *graph, kilnn_value condition, kilnn_value a,
                                         kilnn_value b);

// Here and below, indices are s64, and are made only if their pointer is not null.
KILNN_API kilnn_value kilnn_graph_pool(kilnn_graph *graph, kilnn_value src,
                                       const kilnn_pool_args *args, kilnn_value *indices);
KILNN_API kilnn_value kilnn_graph_resample(kilnn_graph *graph, kilnn_value src,
                                           const kilnn_resample_args *args);
// Given a variance, it uses the given statistics.
KILNN_API kilnn_value kilnn_graph_norm(kilnn_graph *graph, kilnn_value src, kilnn_value scale,
                                       kilnn_value shift, kilnn_value mean, kilnn_value variance,
                                       const kilnn_norm_args *args);
KILNN_API kilnn_value kilnn_graph_lrn(kilnn_graph *graph, kilnn_value src,
                                      const kilnn_lrn_args *args);
KILNN_API kilnn_value kilnn_graph_softmax(kilnn_graph *graph, kilnn_value src,
                                          const kilnn_softmax_args *args);
// Places are s64, and means and norms of integers f32.
KILNN_API kilnn_value kilnn_graph_reduce(kilnn_graph *graph, kilnn_value src,
                                         const kilnn_reduce_args *args);

KILNN_API kilnn_value kilnn_graph_concat(kilnn_graph *graph, const kilnn_value *src, int count,
                                         int axis);
KILNN_API kilnn_value kilnn_graph_pad(kilnn_graph *graph, kilnn_value src,
                                      const kilnn_pad_args *args);
KILNN_API kilnn_value kilnn_graph_shuffle(kilnn_graph *graph, kilnn_value src,
                                          const kilnn_shuffle_args *args);
KILNN_API kilnn_value kilnn_graph_sequence_mask(kilnn_graph *graph, kilnn_value src,
                                                kilnn_value lengths,
                                                const kilnn_sequence_mask_args *args);
KILNN_API kilnn_value kilnn_graph_gather(kilnn_graph *graph, kilnn_value src, kilnn_value indices,
                                         int axis);
KILNN_API kilnn_value kilnn_graph_gather_elements(kilnn_graph *graph, kilnn_value src,
                                                  kilnn_value indices, int axis);
KILNN_API kilnn_value kilnn_graph_gather_nd(kilnn_graph *graph, kilnn_value src,
                                            kilnn_value indices, int batch_axes);
KILNN_API kilnn_value kilnn_graph_scatter_elements(kilnn_graph *graph, kilnn_value src,
                                                   kilnn_value indices, kilnn_value updates,
                                                   const kilnn_scatter_elements_args *args);
KILNN_API kilnn_value kilnn_graph_scatter_nd(kilnn_graph *graph, kilnn_value src,
                                             kilnn_value indices, kilnn_value updates,
                                             const kilnn_scatter_nd_args *args);
KILNN_API kilnn_value kilnn_graph_top_k(kilnn_graph *graph, kilnn_value src,
                                        const kilnn_top_k_args *args, kilnn_value *indices);
KILNN_API kilnn_value kilnn_graph_cumsum(kilnn_graph *graph, kilnn_value src,
                                         const kilnn_cumsum_args *args);
KILNN_API kilnn_value kilnn_graph_triangle(kilnn_graph *graph, kilnn_value src,
                                           const kilnn_triangle_args *args);
KILNN_API kilnn_value kilnn_graph_arange(kilnn_graph *graph, kilnn_type type, int64_t count,
                                         kilnn_scalar start, kilnn_scalar step);
KILNN_API kilnn_value kilnn_graph_roi_align(kilnn_graph *graph, kilnn_value src,
                                            kilnn_value regions, kilnn_value images,
                                            const kilnn_roi_align_args *args);
// The results of these two are s64, and just as long as what was found.
KILNN_API kilnn_value kilnn_graph_nonzero(kilnn_graph *graph, kilnn_value src);
KILNN_API kilnn_value kilnn_graph_non_max_suppression(kilnn_graph *graph, kilnn_value boxes,
                                                      kilnn_value scores,
                                                      const kilnn_non_max_suppression_args *args);

// One layer of a recurrent network. The fields are those of rnn.h.
typedef struct kilnn_graph_rnn_args {
    kilnn_rnn_network network; // its `layers` and `weights` are ignored
    kilnn_value src, lengths, initial_state, initial_cell;
    struct {
        kilnn_value src, state, src_bias, state_bias, peephole, projection;
    } weights[2]; // by direction
} kilnn_graph_rnn_args;

KILNN_API kilnn_value kilnn_graph_rnn(kilnn_graph *graph, const kilnn_graph_rnn_args *args,
                                      kilnn_value *final_state, kilnn_value *final_cell);

// Control flow. A body is a graph of its own, whose inputs and outputs go by their order. These
// functions take their bodies over, even if they fail.
typedef struct kilnn_body {
    kilnn_graph *graph;
    const kilnn_value *inputs; // from the outer graph
    int32_t input_count;
} kilnn_body;

// `condition` has one element. Each body has `output_count` outputs.
KILNN_API void kilnn_graph_if(kilnn_graph *graph, kilnn_value condition,
                              const kilnn_body *then_body, const kilnn_body *else_body,
                              kilnn_value *outputs, int output_count);
// ONNX's Loop: runs the body while there are trips left and the condition holds; either is
// optional. The body's graph takes the trip's number (s64), the condition and then body->inputs.
// It gives the next condition, the next values of the first `carried` of those inputs, and any
// number of others. The outputs are the last carried values, and each of the others stacked along a
// new first axis.
KILNN_API void kilnn_graph_loop(kilnn_graph *graph, kilnn_value trips, kilnn_value condition,
                                const kilnn_body *body, int carried, kilnn_value *outputs,
                                int output_count);

// Parts of a network that depend on shapes or on data.
//
// An expander adds operations to the graph that it is given, from `inputs` to `outputs`. It is
// called at once. If it needs a shape or data that is not yet known, it calls kilnn_graph_postpone
// and returns: what it added is dropped, and it is called again when a session knows the shapes,
// and if need be in each run, with the data. So several threads may call it at once. Values that it
// makes, but for its outputs, end when it returns.
typedef void kilnn_expander(const void *state, kilnn_graph *graph, const kilnn_value *inputs,
                            kilnn_value *outputs);

KILNN_API void kilnn_graph_expand(kilnn_graph *graph, kilnn_expander *expander, const void *state,
                                  const kilnn_value *inputs, int input_count, kilnn_value *outputs,
                                  int output_count);
KILNN_API void kilnn_graph_postpone(kilnn_graph *graph);
// Makes the graph fail, unless it has already.
KILNN_API void kilnn_graph_fail(kilnn_graph *graph, kilnn_status status, const char *message);
// A value's type and shape, or null if they are not yet known. It lasts as long as the value.
KILNN_API const kilnn_tensor *kilnn_graph_describe(const kilnn_graph *graph, kilnn_value value);
// The same with its data and strides, or null if those are not yet known.
KILNN_API const kilnn_tensor *kilnn_graph_read(const kilnn_graph *graph, kilnn_value value);
// Has release(state) called when the graph, or the model made of it, ends; or now, on failure.
KILNN_API void kilnn_graph_own(kilnn_graph *graph, void *state, void (*release)(void *state));

KILNN_END_C

#endif
