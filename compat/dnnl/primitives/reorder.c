// Reorders, those that quantise an RNN's data and weights included.
#include "program/builder.h"

// With one side plain and nothing to compute, the other's form is read or written in one step.
static bool copies_form_directly(builder *b) {
    const argument *src = find_argument(b->pd, DNNL_ARG_SRC),
                   *dst = find_argument(b->pd, DNNL_ARG_DST);
    if (b->staging != DIRECT || is_plain(&src->md) == is_plain(&dst->md))
        return false;
    const bool writes_form = is_plain(&src->md);
    const kilnn_tensor plain = plain_tensor(b, writes_form ? src : dst);
    if (!maps_directly(writes_form ? &dst->md : &src->md, &plain))
        return false;
    if (writes_form)
        copy_to_form(b, plain, dst);
    else
        copy_from_form(b, src, plain);
    return true;
}

static void translate_copy(builder *b) {
    if (copies_form_directly(b))
        return;
    const kilnn_tensor src = input_as(b, DNNL_ARG_SRC, AS_GIVEN, VERBATIM);
    copy(b, src, output_as(b, DNNL_ARG_DST, AS_GIVEN, VERBATIM));
}

static void translate_scaled(builder *b) {
    map_to_result(b, input(b, DNNL_ARG_SRC), &(kilnn_post){0});
}

// The scales for dst, if it is an RNN's weights: (layers, directions, inputs, [gates,] outputs).
static const rnn_scales *rnn_scales_of(const problem *pd) {
    const desc *dst = dst_of(pd);
    if (dst->type != dnnl_s8 || src_of(pd)->type != dnnl_f32)
        return NULL;
    if (dst->ndims == 5 && pd->attr.rnn_weights.count)
        return &pd->attr.rnn_weights;
    const bool is_projection = dst->ndims == 4 && (!is_plain(dst) || !pd->attr.has_rnn_data_scale);
    return is_projection && pd->attr.rnn_projection.count ? &pd->attr.rnn_projection : NULL;
}

static void translate_rnn_weights(builder *b) {
    const rnn_scales *scales = rnn_scales_of(b->pd);
    desc md = {.ndims = dst_of(b->pd)->ndims, .type = dnnl_f32};
    for (int axis = 0; axis < md.ndims; axis++)
        md.dims[axis] = scales->mask >> axis & 1 ? dst_of(b->pd)->dims[axis] : 1;
    lay_out_row_major(&md);
    const size_t bytes = (size_t)scales->count * sizeof(float);
    if (dnnl_memory_desc_get_size(&md) != bytes)
        fail(b, KILNN_INVALID_ARGUMENT,
             "the number of the weights' scales does not fit their mask");
    const kilnn_tensor factors = tensor_of(&md, constants(b, scales->values, bytes));
    map_to_result(b, input(b, DNNL_ARG_SRC), &KILNN_POST(kilnn_post_multiply(&factors)));
}

static void translate_rnn_data(builder *b) {
    const struct dnnl_primitive_attr *attr = &b->pd->attr;
    map_to_result(
        b, input(b, DNNL_ARG_SRC),
        &KILNN_POST(kilnn_post_unary(KILNN_AFFINE, attr->rnn_data_scale, attr->rnn_data_shift)));
}

static void choose_translation(problem *pd) {
    const bool quantises = src_of(pd)->type == dnnl_f32 && type_bits(dst_of(pd)->type) == 8;
    if (rnn_scales_of(pd))
        pd->translate = translate_rnn_weights;
    else if (quantises && pd->attr.has_rnn_data_scale && dst_of(pd)->ndims < 5)
        pd->translate = translate_rnn_data;
    else if (pd->attr.coding_count || pd->attr.post_ops.count)
        pd->translate = translate_scaled;
    else
        pd->translate = translate_copy;
}

dnnl_status_t dnnl_reorder_primitive_desc_create(dnnl_primitive_desc_t *reorder_primitive_desc,
                                                 const desc *src_desc, dnnl_engine_t src_engine,
                                                 const desc *dst_desc, dnnl_engine_t dst_engine,
                                                 const_dnnl_primitive_attr_t attr) {
    problem *pd;
    REQUIRE(src_engine || (src_desc && src_desc->kind == dnnl_format_kind_host_scalar));
    TRY(start_problem(&pd, dnnl_reorder, dnnl_prop_kind_undef, dst_engine, attr, 2));
    pd->takes = TAKES_POST_OPS | TAKES_CODINGS | TAKES_RUNTIME_VALUES;
    const desc *src = add_argument(pd, DNNL_ARG_SRC, INPUT, src_desc);
    expect_same_shape(pd, src, add_argument(pd, DNNL_ARG_DST, OUTPUT, dst_desc));
    choose_translation(pd);
    return finish_problem(pd, reorder_primitive_desc);
}
