// Reductions, over the axes in which dst differs from src.
#include "program/builder.h"

static kilnn_reduce_kind kind_of(dnnl_alg_kind_t algorithm) {
    // In the order of the algorithms' values.
    static const kilnn_reduce_kind kinds[] = {KILNN_REDUCE_MAX,      KILNN_REDUCE_MIN,
                                              KILNN_REDUCE_SUM,      KILNN_REDUCE_PRODUCT,
                                              KILNN_REDUCE_MEAN,     KILNN_REDUCE_NORM_FLOORED,
                                              KILNN_REDUCE_NORM,     KILNN_REDUCE_POWER_SUM_FLOORED,
                                              KILNN_REDUCE_POWER_SUM};
    const unsigned index = (unsigned)algorithm - dnnl_reduction_max;
    return index < COUNT_OF(kinds) ? kinds[index] : 0;
}

static bool takes_powers(dnnl_alg_kind_t algorithm) {
    return algorithm >= dnnl_reduction_norm_lp_max;
}

static void translate(builder *b) {
    const problem *pd = b->pd;
    kilnn_reduce_args args = {.kind = kind_of(pd->algorithm),
                              .keep_axes = true,
                              .exact_axes = true,
                              .empty_gives_identity = true};
    if (takes_powers(pd->algorithm)) {
        args.p = pd->p;
        args.epsilon = pd->epsilon;
    }
    for (int axis = 0; axis < src_of(pd)->ndims; axis++)
        if (src_of(pd)->dims[axis] != dst_of(pd)->dims[axis])
            args.axes.values[args.axes.count++] = axis;
    args.src = input_as(b, DNNL_ARG_SRC, AS_GIVEN, AS_REAL);
    args.dst = result(b, NULL);
    STEP(reduce, LINK(src), LINK(dst));
}

dnnl_status_t dnnl_reduction_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                   dnnl_engine_t engine, dnnl_alg_kind_t alg_kind,
                                                   const desc *src_desc, const desc *dst_desc,
                                                   float p, float eps,
                                                   const_dnnl_primitive_attr_t attr) {
    problem *pd;
    REQUIRE(kind_of(alg_kind) && (!takes_powers(alg_kind) || p >= 1));
    TRY(start_problem(&pd, dnnl_reduction, dnnl_prop_kind_undef, engine, attr, 2));
    pd->algorithm = alg_kind;
    pd->p = p;
    pd->epsilon = eps;
    pd->queries |= QUERY_BIT(alg_kind) | QUERY_BIT(p_f32) | QUERY_BIT(epsilon_f32);
    pd->takes = TAKES_POST_OPS;
    pd->translate = translate;
    add_data(pd, src_desc, dst_desc, NULL);
    return finish_problem(pd, primitive_desc);
}
