// Elementwise functions of two tensors, and select.
#include "program/builder.h"

static void translate_function(builder *b) {
    kilnn_binary_args args = {.function = binary_function(b->pd->algorithm)};
    args.a = input_as(b, DNNL_ARG_SRC_0, AS_GIVEN, AS_REAL);
    args.b = input_as(b, DNNL_ARG_SRC_1, AS_GIVEN, AS_REAL);
    args.dst = result(b, &args.post);
    STEP(binary, LINK(a), LINK(b), LINK(dst), LINK_TAIL);
}

static void translate_select(builder *b) {
    kilnn_select_args args = {.condition = as_condition(b, DNNL_ARG_SRC_2)};
    args.a = input_as(b, DNNL_ARG_SRC_0, AS_GIVEN, AS_REAL);
    args.b = input_as(b, DNNL_ARG_SRC_1, AS_GIVEN, AS_REAL);
    args.dst = result(b, NULL);
    STEP(select, LINK(condition), LINK(a), LINK(b), LINK(dst));
}

static void add_operand(problem *pd, int id, const desc *given) {
    desc *md = add_argument(pd, id, INPUT, given);
    resolve(md, src_of(pd));
    CHECK(pd, md->ndims == dst_of(pd)->ndims || md->kind == dnnl_format_kind_host_scalar,
          "%s has %d axes, but dst has %d", argument_name(id), md->ndims, dst_of(pd)->ndims);
}

dnnl_status_t dnnl_binary_primitive_desc_create_v2(dnnl_primitive_desc_t *primitive_desc,
                                                   dnnl_engine_t engine, dnnl_alg_kind_t alg_kind,
                                                   const desc *src0_desc, const desc *src1_desc,
                                                   const desc *src2_desc, const desc *dst_desc,
                                                   const_dnnl_primitive_attr_t attr) {
    problem *pd;
    const bool selects = alg_kind == dnnl_binary_select;
    REQUIRE(selects || binary_function(alg_kind));
    TRY(start_problem(&pd, dnnl_binary, dnnl_prop_kind_undef, engine, attr, 4));
    pd->algorithm = alg_kind;
    pd->queries |= QUERY_BIT(alg_kind);
    pd->takes = TAKES_POST_OPS | TAKES_SCALES;
    pd->translate = selects ? translate_select : translate_function;
    add_data(pd, src0_desc, dst_desc, NULL);
    add_operand(pd, DNNL_ARG_SRC_1, src1_desc);
    if (selects)
        add_operand(pd, DNNL_ARG_SRC_2, src2_desc);
    return finish_problem(pd, primitive_desc);
}

dnnl_status_t dnnl_binary_primitive_desc_create(dnnl_primitive_desc_t *primitive_desc,
                                                dnnl_engine_t engine, dnnl_alg_kind_t alg_kind,
                                                const desc *src0_desc, const desc *src1_desc,
                                                const desc *dst_desc,
                                                const_dnnl_primitive_attr_t attr) {
    return dnnl_binary_primitive_desc_create_v2(primitive_desc, engine, alg_kind, src0_desc,
                                                src1_desc, NULL, dst_desc, attr);
}
