// Primitive descriptors. Each creation function lists its arguments in one, resolves `any`, and
// names the function that translates it into a program of kilnn's plans.
#ifndef DROP_IN_PROBLEM_H
#define DROP_IN_PROBLEM_H

#include "attr.h"

#include <stdatomic.h>

typedef enum argument_role {
    INPUT,
    OUTPUT,
    INTERNAL, // lies in scratch space
    LISTED    // only queries see it
} argument_role;

typedef struct argument {
    int id; // DNNL_ARG_*
    argument_role role;
    bool is_flat;     // any memory that is large enough will do, whatever its shape
    bool is_optional; // only the last of its own: if it is missing, the call is planned without it
    uint64_t fingerprint;
    size_t bytes;
    int coding_id; // under which its scales and zero points are set; as a rule, `id`
    desc md;
} argument;

// What a primitive takes besides its own arguments.
enum {
    TAKES_POST_OPS = 1,
    TAKES_SCALES = 2,
    TAKES_ZERO_POINTS = 4,
    TAKES_DEPTHWISE = 8,
    TAKES_RUNTIME_VALUES = 16,
    TAKES_CODINGS = TAKES_SCALES | TAKES_ZERO_POINTS
};

// The windows of a convolution or a pooling, as oneDNN counts them: a dense kernel has dilation 0.
typedef struct windows {
    dnnl_dims_t kernel, strides, dilations, before, after;
} windows;

#define QUERY_BIT(name) (UINT64_C(1) << dnnl_query_##name)

struct builder;

// Once made it never changes, so clones and primitives share it.
typedef struct dnnl_primitive_desc {
    atomic_int references;
    dnnl_status_t status; // of its making: the first failure stands
    dnnl_engine_t engine;
    dnnl_primitive_kind_t kind;
    dnnl_prop_kind_t propagation;
    dnnl_alg_kind_t algorithm;
    unsigned takes;
    struct dnnl_primitive_attr attr;

    // The primitive's own arguments come first, then those of post-ops, then scales and zero
    // points.
    argument *arguments;
    int count, own_count, tensor_count;

    uint64_t queries; // a QUERY_BIT for each of the parameters below that it has
    windows windows;
    float alpha, beta, epsilon, k, p, factors[DNNL_MAX_NDIMS];
    unsigned flags;
    int axis;
    dnnl_dim_t size; // of a window or a group, or the number of groups
    dnnl_alg_kind_t cell, activation;
    dnnl_rnn_direction_t direction;
    float *term_scales;

    void (*translate)(struct builder *builder);
    struct program *program; // null if it has run-time values
    desc scratchpad;
    size_t scratch_bytes;
} problem;

// Makes room for `most` arguments of the primitive's own. Unless this fails, finish_problem
// follows.
dnnl_status_t start_problem(problem **pd, dnnl_primitive_kind_t kind, dnnl_prop_kind_t propagation,
                            dnnl_engine_t engine, const_dnnl_primitive_attr_t attr, int most);
// Adds the attributes' arguments and makes the program. On failure it frees the problem.
dnnl_status_t finish_problem(problem *pd, dnnl_primitive_desc_t *result);

// Records a failure, with its reason in the log, unless the condition holds. It is true if the
// problem has not failed.
#define EXPECT_OR(failure, pd, condition, ...)                                           \
    ((pd)->status == dnnl_success &&                                                     \
     ((condition) || (log_refusal(failure, dnnl_prim_kind2str((pd)->kind), __VA_ARGS__), \
                      (pd)->status = (failure), false)))
#define EXPECT(...) EXPECT_OR(dnnl_invalid_arguments, __VA_ARGS__)
#define CHECK(...) ((void)EXPECT(__VA_ARGS__))

// These return the problem's own copy of the descriptor. If that was left out, the first records a
// failure, and both return a descriptor without axes, which is not kept.
desc *add_argument(problem *pd, int id, argument_role role, const desc *md);
desc *add_optional(problem *pd, int id, argument_role role, const desc *md);
// A dense vector.
void add_vector(problem *pd, int id, argument_role role, int64_t size, dnnl_data_type_t type);
// In the backward pass the layout is that of the hint's workspace, which must have md's shape.
void add_workspace(problem *pd, const desc *md, const problem *hint);

// Null if there is none.
argument *find_argument(const problem *pd, int id);
// A descriptor without axes if there is none.
const desc *desc_of(const problem *pd, int id);
const char *argument_name(int id);

static inline bool is_forward_kind(dnnl_prop_kind_t kind) {
    return kind == dnnl_forward_training || kind == dnnl_forward_inference;
}

static inline bool is_forward(const problem *pd) {
    return is_forward_kind(pd->propagation);
}

// Adds DNNL_ARG_SRC and DNNL_ARG_DST or, in the backward pass, their gradients, and resolves `any`:
// an output takes the input's layout, and a gradient that of `model`, which may be null.
void add_data(problem *pd, const desc *src, const desc *dst, const desc *model);
// Those two descriptors.
const desc *src_of(const problem *pd);
const desc *dst_of(const problem *pd);
// Records a failure unless the two arguments have one shape.
void expect_same_shape(problem *pd, const desc *a, const desc *b);

// Resolves `any` to the model's layout; to channels-last if the model is null or has none.
void resolve(desc *md, const desc *model);
void resolve_row_major(desc *md);
// A plain tensor of md's shape, in md's order if that is plain, and otherwise channels-last.
desc plain_like(const desc *md, dnnl_data_type_t type);

// The arguments that the attributes imply. The second also readies all of them to be matched.
void add_post_op_arguments(problem *pd);
void add_coding_arguments(problem *pd);

#endif
