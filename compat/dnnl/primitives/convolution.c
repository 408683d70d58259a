// Creating convolutions and deconvolutions.
#include "primitives/convolution.h"

typedef struct request {
    dnnl_primitive_kind_t kind;
    dnnl_prop_kind_t propagation;
    dnnl_alg_kind_t algorithm;
    const desc *src, *weights, *bias, *dst;
    window_lists lists;
} request;

static bool is_algorithm_of(dnnl_alg_kind_t algorithm, dnnl_primitive_kind_t kind) {
    if (kind == dnnl_deconvolution)
        return algorithm == dnnl_deconvolution_direct || algorithm == dnnl_deconvolution_winograd;
    return algorithm >= dnnl_convolution_direct && algorithm <= dnnl_convolution_auto;
}

static bool channels_agree(const desc *src, const desc *weights, const desc *bias,
                           const desc *dst) {
    const int grouped = weights->ndims - src->ndims;
    if (grouped != 0 && grouped != 1)
        return false;
    const int64_t groups = grouped ? weights->dims[0] : 1;
    return groups > 0 && weights->dims[grouped] >= 0 && weights->dims[grouped + 1] >= 0 &&
           dst->dims[1] == groups * weights->dims[grouped] &&
           src->dims[1] == groups * weights->dims[grouped + 1] &&
           (!is_given(bias) || (bias->ndims == 1 && bias->dims[0] == dst->dims[1]));
}

// The caller's dst describes what the depthwise layer reads, and the primitive's dst what it
// writes.
static void add_depthwise(problem *pd, argument *middle) {
    const depthwise_op *op = &pd->attr.post_ops.ops[depthwise_position(pd)].depthwise;
    const desc given = middle->md;
    const int64_t channels = given.dims[1];
    middle->role = INTERNAL;
    middle->coding_id = DNNL_ARG_DST;
    middle->md = plain_like(&given, given.type);

    desc md = {.ndims = 4, .type = op->dst_type, .dims = {given.dims[0], channels}};
    for (int axis = 2; axis < 4; axis++)
        md.dims[axis] = (given.dims[axis] + op->stride - 1) / op->stride;
    lay_out_like(&md, &given);
    add_argument(pd, DNNL_ARG_DST, OUTPUT, &md);
    find_argument(pd, DNNL_ARG_DST)->coding_id = FUSED(DNNL_ARG_DST);
    if (op->bias_type)
        add_vector(pd, FUSED(DNNL_ARG_BIAS), INPUT, channels, op->bias_type);
    if (EXPECT(pd,
               describe(&md, 5, (dnnl_dims_t){channels, 1, 1, op->kernel, op->kernel},
                        op->weights_type) == dnnl_success,
               "the depthwise kernel is too large"))
        resolve_depthwise_weights(pd, add_argument(pd, FUSED(DNNL_ARG_WEIGHTS), INPUT, &md));
}

static void describe_convolution(problem *pd, request *r) {
    const conv_ids ids = conv_ids_of(pd);
    const argument_role of_weights = pd->propagation == dnnl_backward_weights ? OUTPUT : INPUT;
    desc *src =
        add_argument(pd, ids.src, pd->propagation == dnnl_backward_data ? OUTPUT : INPUT, r->src);
    desc *weights = add_argument(pd, ids.weights, of_weights, r->weights);
    desc *bias = add_optional(pd, ids.bias, of_weights, r->bias);
    desc *dst = add_argument(pd, ids.dst, is_forward(pd) ? OUTPUT : INPUT, r->dst);
    if (!EXPECT(pd, is_algorithm_of(pd->algorithm, pd->kind), "%s is not one of its algorithms",
                dnnl_alg_kind2str(pd->algorithm)) ||
        !EXPECT(pd, src->ndims >= 3 && channels_agree(src, weights, bias, dst),
                "the weights, the bias and the data disagree in their axes or channels"))
        return;
    const bool transposed = pd->kind == dnnl_deconvolution;
    r->lists.kernel = weights->dims + weights->ndims - (src->ndims - 2);
    set_windows(pd, r->lists, transposed ? dst : src, transposed ? src : dst);
    if (pd->status != dnnl_success)
        return;
    resolve(src, NULL);
    resolve(dst, NULL);
    resolve_row_major(bias);
    resolve_conv_weights(pd, weights);
    if (pd->takes & TAKES_DEPTHWISE)
        add_depthwise(pd, find_argument(pd, ids.dst));
}

static dnnl_status_t create(dnnl_primitive_desc_t *result, dnnl_engine_t engine, request r,
                            const_dnnl_primitive_attr_t attr) {
    problem *pd;
    TRY(start_problem(&pd, r.kind, r.propagation, engine, attr, 7));
    pd->algorithm = r.algorithm;
    pd->translate = translate_convolution;
    if (is_forward(pd))
        pd->takes = TAKES_POST_OPS | TAKES_CODINGS;
    if (is_forward(pd) && r.kind == dnnl_convolution && r.src && r.src->ndims == 4 &&
        pd->status == dnnl_success && depthwise_position(pd) < pd->attr.post_ops.count)
        pd->takes |= TAKES_DEPTHWISE;
    describe_convolution(pd, &r);
    return finish_problem(pd, result);
}

// A deconvolution's three functions are a convolution's but for their names.
#define DEFINE_CREATION(name)                                                                    \
    dnnl_status_t dnnl_##name##_forward_primitive_desc_create(                                   \
        dnnl_primitive_desc_t *primitive_desc, dnnl_engine_t engine, dnnl_prop_kind_t prop_kind, \
        dnnl_alg_kind_t alg_kind, const desc *src_desc, const desc *weights_desc,                \
        const desc *bias_desc, const desc *dst_desc, const dnnl_dims_t strides,                  \
        const dnnl_dims_t dilates, const dnnl_dims_t padding_l, const dnnl_dims_t padding_r,     \
        const_dnnl_primitive_attr_t attr) {                                                      \
        REQUIRE(is_forward_kind(prop_kind));                                                     \
        return create(primitive_desc, engine,                                                    \
                      (request){dnnl_##name,                                                     \
                                prop_kind,                                                       \
                                alg_kind,                                                        \
                                src_desc,                                                        \
                                weights_desc,                                                    \
                                bias_desc,                                                       \
                                dst_desc,                                                        \
                                {NULL, strides, dilates, padding_l, padding_r}},                 \
                      attr);                                                                     \
    }                                                                                            \
    dnnl_status_t dnnl_##name##_backward_data_primitive_desc_create(                             \
        dnnl_primitive_desc_t *primitive_desc, dnnl_engine_t engine, dnnl_alg_kind_t alg_kind,   \
        const desc *diff_src_desc, const desc *weights_desc, const desc *diff_dst_desc,          \
        const dnnl_dims_t strides, const dnnl_dims_t dilates, const dnnl_dims_t padding_l,       \
        const dnnl_dims_t padding_r, const problem *hint_fwd_pd,                                 \
        const_dnnl_primitive_attr_t attr) {                                                      \
        (void)hint_fwd_pd;                                                                       \
        return create(primitive_desc, engine,                                                    \
                      (request){dnnl_##name,                                                     \
                                dnnl_backward_data,                                              \
                                alg_kind,                                                        \
                                diff_src_desc,                                                   \
                                weights_desc,                                                    \
                                NULL,                                                            \
                                diff_dst_desc,                                                   \
                                {NULL, strides, dilates, padding_l, padding_r}},                 \
                      attr);                                                                     \
    }                                                                                            \
    dnnl_status_t dnnl_##name##_backward_weights_primitive_desc_create(                          \
        dnnl_primitive_desc_t *primitive_desc, dnnl_engine_t engine, dnnl_alg_kind_t alg_kind,   \
        const desc *src_desc, const desc *diff_weights_desc, const desc *diff_bias_desc,         \
        const desc *diff_dst_desc, const dnnl_dims_t strides, const dnnl_dims_t dilates,         \
        const dnnl_dims_t padding_l, const dnnl_dims_t padding_r, const problem *hint_fwd_pd,    \
        const_dnnl_primitive_attr_t attr) {                                                      \
        (void)hint_fwd_pd;                                                                       \
        return create(primitive_desc, engine,                                                    \
                      (request){dnnl_##name,                                                     \
                                dnnl_backward_weights,                                           \
                                alg_kind,                                                        \
                                src_desc,                                                        \
                                diff_weights_desc,                                               \
                                diff_bias_desc,                                                  \
                                diff_dst_desc,                                                   \
                                {NULL, strides, dilates, padding_l, padding_r}},                 \
                      attr);                                                                     \
    }

DEFINE_CREATION(convolution)
DEFINE_CREATION(deconvolution)
