// The primitives with any number of sources: concat and sum.
#include "program/builder.h"

// Further sources would have the ids of scales.
#define MAX_SOURCES (DNNL_ARG_ATTR_SCALES - DNNL_ARG_MULTIPLE_SRC)

static int source_count(const problem *pd) {
    return pd->own_count - 1;
}

static kilnn_tensor *sources(builder *b, unsigned options) {
    kilnn_tensor *tensors = keep(b, NULL, (size_t)source_count(b->pd) * sizeof *tensors);
    for (int i = 0; tensors && i < source_count(b->pd); i++)
        tensors[i] = input_as(b, DNNL_ARG_MULTIPLE_SRC + i, AS_GIVEN, options);
    return tensors;
}

static void link_sources(builder *b, const kilnn_tensor *tensors) {
    for (int i = 0; i < source_count(b->pd); i++)
        link_element(b, "src", i, "", &tensors[i]);
}

static void translate_sum(builder *b) {
    kilnn_weighted_sum_args args = {sources(b, 0), source_count(b->pd),
                                    .scales = b->pd->term_scales};
    args.dst = output(b, DNNL_ARG_DST);
    STEP(weighted_sum, link_sources(b, args.src), LINK(dst));
}

static void translate_concat(builder *b) {
    kilnn_concat_args args = {sources(b, VERBATIM), source_count(b->pd), .axis = b->pd->axis};
    args.dst = output_as(b, DNNL_ARG_DST, AS_GIVEN, b->pd->attr.coding_count ? 0 : VERBATIM);
    STEP(concat, link_sources(b, args.src), LINK(dst));
}

// The shape of the result: that of each source, but for their total along `axis` if it is not -1.
static desc add_sources(problem *pd, int count, const desc *const *descs, int axis) {
    desc total = {0};
    for (int i = 0; i < count && pd->status == dnnl_success; i++) {
        desc shape = *add_argument(pd, DNNL_ARG_MULTIPLE_SRC + i, INPUT, descs[i]);
        if (i == 0)
            total = (desc){.ndims = shape.ndims, .type = shape.type, .kind = dnnl_format_kind_any};
        if (!EXPECT(pd, axis < shape.ndims, "source %d has no axis %d", i, axis) ||
            !EXPECT_OR(dnnl_unimplemented, pd, !has_runtime_values(&shape),
                       "it takes no run-time values"))
            break;
        if (axis >= 0) {
            shape.dims[axis] += total.dims[axis];
            total.dims[axis] = shape.dims[axis];
            CHECK(pd, shape.dims[axis] <= KILNN_MAX_ELEMENTS, "the result is too large");
        }
        if (i == 0)
            memcpy(total.dims, shape.dims, sizeof total.dims);
        CHECK(pd, same_dims(&total, &shape), "source %d does not fit the first", i);
    }
    return total;
}

// Blocks that a source does not fill would leave gaps in a concat.
static const desc *model_of(const problem *pd, int axis) {
    const desc *first = &pd->arguments[0].md;
    for (int i = 0; i < pd->count - 1 && axis >= 0; i++)
        if (pd->arguments[i].md.dims[axis] % block_size(first, axis) != 0)
            return NULL;
    return first;
}

static void add_joined(problem *pd, const desc *dst, int count, const desc *const *descs,
                       int axis) {
    const desc total = add_sources(pd, count, descs, axis);
    if (pd->status != dnnl_success)
        return;
    desc *md = add_argument(pd, DNNL_ARG_DST, OUTPUT, is_given(dst) ? dst : &total);
    resolve(md, model_of(pd, axis));
    expect_same_shape(pd, md, &total);
}

dnnl_status_t dnnl_concat_primitive_desc_create(dnnl_primitive_desc_t *concat_primitive_desc,
                                                dnnl_engine_t engine, const desc *dst_desc, int n,
                                                int concat_dimension, const desc *const *src_descs,
                                                const_dnnl_primitive_attr_t attr) {
    problem *pd;
    REQUIRE(n > 0 && n <= MAX_SOURCES && src_descs && concat_dimension >= 0);
    TRY(start_problem(&pd, dnnl_concat, dnnl_prop_kind_undef, engine, attr, n + 1));
    pd->axis = concat_dimension;
    pd->takes = TAKES_SCALES;
    pd->translate = translate_concat;
    add_joined(pd, dst_desc, n, src_descs, concat_dimension);
    return finish_problem(pd, concat_primitive_desc);
}

dnnl_status_t dnnl_sum_primitive_desc_create(dnnl_primitive_desc_t *sum_primitive_desc,
                                             dnnl_engine_t engine, const desc *dst_desc, int n,
                                             const float *scales, const desc *const *src_descs,
                                             const_dnnl_primitive_attr_t attr) {
    problem *pd;
    REQUIRE(n > 0 && n <= MAX_SOURCES && src_descs && scales);
    TRY(start_problem(&pd, dnnl_sum, dnnl_prop_kind_undef, engine, attr, n + 1));
    pd->translate = translate_sum;
    pd->term_scales = duplicate(scales, (size_t)n * sizeof *scales);
    (void)EXPECT_OR(dnnl_out_of_memory, pd, pd->term_scales, "out of memory");
    add_joined(pd, dst_desc, n, src_descs, -1);
    return finish_problem(pd, sum_primitive_desc);
}
