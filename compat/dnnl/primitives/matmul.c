// Matrix products.
#include "program/builder.h"

static void translate(builder *b) {
    kilnn_matmul_args args = {.src = input_as(b, DNNL_ARG_SRC, AS_GIVEN, FACTOR)};
    args.weights = input_as(b, DNNL_ARG_WEIGHTS, AS_GIVEN, FACTOR | MAY_BE_PACKED);
    args.bias = input(b, DNNL_ARG_BIAS);
    args.dst = result(b, &args.post);
    STEP(matmul, LINK(src), LINK(weights), LINK(bias), LINK(dst), LINK_TAIL);
}

static bool may_equal(int64_t a, int64_t b) {
    return a == b || a == DNNL_RUNTIME_DIM_VAL || b == DNNL_RUNTIME_DIM_VAL;
}

static bool shapes_agree(const desc *src, const desc *weights, const desc *bias, const desc *dst) {
    const int rows = dst->ndims - 2, columns = rows + 1;
    if (rows < 0 || src->ndims != dst->ndims || weights->ndims != dst->ndims ||
        (is_given(bias) && bias->ndims != dst->ndims))
        return false;
    for (int axis = 0; axis < dst->ndims; axis++) {
        const int64_t size = dst->dims[axis], a = src->dims[axis], b = weights->dims[axis];
        if (is_given(bias) && bias->dims[axis] != 1 && !may_equal(bias->dims[axis], size))
            return false;
        if (axis < rows && !(may_equal(a == 1 ? b : a, size) && (b == 1 || may_equal(b, size))))
            return false;
    }
    return may_equal(src->dims[rows], dst->dims[rows]) &&
           may_equal(src->dims[columns], weights->dims[rows]) &&
           may_equal(weights->dims[columns], dst->dims[columns]);
}

static void resolve_weights(desc *md, const desc *src) {
    if (!is_any(md))
        return;
    desc plain = *md;
    lay_out_row_major(&plain);
    // Only src's type is read.
    const kilnn_matmul_args args = {.src = {.type = kilnn_type_of(src->type)},
                                    .weights = tensor_of(&plain, NULL)};
    kilnn_tensor packed;
    if (!has_runtime_values(md) && kilnn_matmul_packed_layout(&args, &packed) == KILNN_OK)
        describe_packed(md, &packed, AS_GIVEN);
    resolve_row_major(md);
}

dnnl_status_t dnnl_matmul_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                dnnl_engine_t engine, const desc *src_desc,
                                                const desc *weights_desc, const desc *bias_desc,
                                                const desc *dst_desc,
                                                const_dnnl_primitive_attr_t attr) {
    problem *pd;
    TRY(start_problem(&pd, dnnl_matmul, dnnl_prop_kind_undef, engine, attr, 4));
    pd->takes = TAKES_POST_OPS | TAKES_CODINGS | TAKES_RUNTIME_VALUES;
    pd->translate = translate;
    desc *src = add_argument(pd, DNNL_ARG_SRC, INPUT, src_desc);
    desc *weights = add_argument(pd, DNNL_ARG_WEIGHTS, INPUT, weights_desc);
    desc *bias = add_optional(pd, DNNL_ARG_BIAS, INPUT, bias_desc);
    desc *dst = add_argument(pd, DNNL_ARG_DST, OUTPUT, dst_desc);
    if (EXPECT(pd, shapes_agree(src, weights, bias, dst),
               "the shapes are not (..., m, k), (..., k, n) and (..., m, n), with axes alike")) {
        resolve_row_major(src);
        resolve_row_major(bias);
        resolve_row_major(dst);
        resolve_weights(weights, src);
    }
    return finish_problem(pd, primitive_desc);
}
