// Norms, softmax and reductions, beside oneDNN.
#include "dnnl/support/problem.h"
#include "reference/functions.h"
#include "reference/norm.h"
#include "reference/reduce.h"
#include "reference/softmax.h"

#define EPSILON 0.01f
#define RELUS (dnnl_fuse_norm_relu | dnnl_fuse_norm_add_relu)

static dnnl_data_type_t float_or_byte(void) {
    return one_in(4) ? (dnnl_data_type_t)PICK(dnnl_s8, dnnl_u8) : random_float();
}

static dnnl_status_t create_batch_norm(run *r, const problem *p) {
    if (!p->forward)
        return CREATE(batch_normalization_forward, p->propagation, MD(SRC), MD(DST), EPSILON,
                      p->flags);
    return CREATE(batch_normalization_backward, p->propagation, MD(DIFF_SRC), MD(DIFF_DST), MD(SRC),
                  EPSILON, p->flags, r->hint);
}

static dnnl_status_t create_group_norm(run *r, const problem *p) {
    if (!p->forward)
        return CREATE(group_normalization_forward, p->propagation, MD(SRC), MD(DST), p->size,
                      EPSILON, p->flags);
    return CREATE(group_normalization_backward, p->propagation, MD(DIFF_SRC), MD(DIFF_DST), MD(SRC),
                  p->size, EPSILON, p->flags, r->hint);
}

static dnnl_data_type_t scale_type(const problem *p) {
    const problem *forward = p->forward ? p->forward : p;
    const operand *o = find(forward, p->flags & dnnl_use_scale ? DNNL_ARG_SCALE : DNNL_ARG_SHIFT);
    return o ? o->type : dnnl_f32;
}

static dnnl_status_t create_layer_norm(run *r, const problem *p) {
    if (!p->forward)
        return CALL(r->side, layer_normalization_forward_primitive_desc_create_v2)(
            &r->pd, r->side->engine, p->propagation, MD(SRC), MD(DST), MD(VARIANCE), scale_type(p),
            EPSILON, p->flags, r->attr);
    return CALL(r->side, layer_normalization_backward_primitive_desc_create_v2)(
        &r->pd, r->side->engine, p->propagation, MD(DIFF_SRC), MD(DIFF_DST), MD(SRC), MD(VARIANCE),
        scale_type(p), scale_type(p), EPSILON, p->flags, r->hint, r->attr);
}

// The source's scale applies to the result, and not to what the statistics see.
static void expect_scaled_result(problem *p, ref_array values) {
    const operand *scale = find(p, DNNL_ARG_ATTR_SCALES | DNNL_ARG_SRC);
    if (scale)
        ref_binary(&values, KILNN_MULTIPLY, &scale->stored);
    expect_result(p, values);
}

static ref_array add_factors(problem *p, int id, bool is_used, dnnl_data_type_t type,
                             kilnn_list shape) {
    if (is_used)
        return add(p, id, READ, type, shape, dnnl_a)->stored;
    ref_array neutral = ref_zeros(shape);
    for (int64_t i = 0; i < neutral.count; i++)
        neutral.values[i] = id == DNNL_ARG_SCALE;
    return neutral;
}

static void add_statistics(problem *p, ref_norm *norm) {
    ref_norm_statistics(norm);
    if (!norm->constant_statistics && !is_training(p))
        return;
    const kilnn_list shape = norm->mean.shape;
    const dnnl_format_tag_t tag =
        norm->inner_axes && one_in(3) ? dnnl_format_tag_any : row_major(shape.count);
    const operand_use use = norm->constant_statistics ? READ : WRITTEN;
    const operand *mean =
        norm->kind == KILNN_NORM_RMS ? NULL : add(p, DNNL_ARG_MEAN, use, dnnl_f32, shape, tag);
    operand *variance = add(p, DNNL_ARG_VARIANCE, use, dnnl_f32, shape, tag);
    if (use == WRITTEN) {
        expect(p, DNNL_ARG_MEAN, norm->mean);
        expect(p, DNNL_ARG_VARIANCE, norm->variance);
        return;
    }
    fill_between(variance, 0.5, 2);
    norm->mean = mean ? mean->stored : ref_zeros(shape);
    norm->variance = variance->stored;
}

// `before_relu` is the forward result. Where it may be either side of 0, no gradient comes.
static problem *norm_backward(const problem *forward, const ref_norm *norm,
                              const ref_array *before_relu) {
    problem *p = backward_of(forward, PICK(dnnl_backward, dnnl_backward, dnnl_backward_data));
    const int inputs[] = {DNNL_ARG_SRC, DNNL_ARG_MEAN, DNNL_ARG_VARIANCE, DNNL_ARG_SCALE};
    for (int i = 0; i < COUNT_OF(inputs); i++)
        if (find(forward, inputs[i]))
            add_copy(p, inputs[i], find(forward, inputs[i]));
    if (p->propagation == dnnl_backward && p->flags & dnnl_use_scale)
        add(p, DNNL_ARG_DIFF_SCALE, WRITTEN, scale_type(p), norm->scale.shape, dnnl_a);
    if (p->propagation == dnnl_backward && p->flags & dnnl_use_shift)
        add(p, DNNL_ARG_DIFF_SHIFT, WRITTEN, scale_type(p), norm->scale.shape, dnnl_a);
    operand *dst_grad = find(p, DNNL_ARG_DIFF_DST);
    if (p->flags & dnnl_fuse_norm_add_relu)
        add(p, DNNL_ARG_DIFF_SRC_1, WRITTEN, dst_grad->type, dst_grad->shape, dnnl_format_tag_any);
    ref_array grad = copy_of(&dst_grad->stored);
    for (int64_t i = 0; i < grad.count && p->flags & RELUS; i++) {
        if (fabs(before_relu->values[i]) < 1e-3)
            dst_grad->stored.values[i] = 0;
        grad.values[i] = before_relu->values[i] > 0 ? dst_grad->stored.values[i] : 0;
    }
    const ref_norm_gradients grads = ref_norm_backward(norm, &grad);
    p->slack = 1e-5;

    expect(p, DNNL_ARG_DIFF_SRC, grads.src);
    expect(p, DNNL_ARG_DIFF_SRC_1, grad);
    expect(p, DNNL_ARG_DIFF_SCALE, grads.scale);
    expect(p, DNNL_ARG_DIFF_SHIFT, grads.shift);
    maybe_in_place(p, DNNL_ARG_DIFF_SRC, DNNL_ARG_DIFF_DST);
    return p;
}

static void check_norm(problem *p, ref_norm norm, kilnn_list shape) {
    const bool goes_back = is_training(p) && !one_in(4), is_batch = norm.kind == KILNN_NORM_BATCH;
    const dnnl_data_type_t type = is_training(p) ? random_float() : float_or_byte();
    const dnnl_data_type_t factor_type =
        norm.inner_axes ? mostly(dnnl_f32, random_float()) : dnnl_f32;
    shape.values[0] += shape.values[0] == 0;
    p->flags |= (unsigned)random_int(0, 7);
    norm.epsilon = EPSILON;
    norm.constant_statistics = p->flags & dnnl_use_global_stats;
    norm.src = add_data(p, DNNL_ARG_SRC, READ, type, shape)->stored;
    const operand *dst =
        add_free(p, DNNL_ARG_DST, WRITTEN,
                 is_batch || goes_back ? type : mostly(type, PICK(dnnl_f32, dnnl_s8)), shape);
    norm.scale = add_factors(p, DNNL_ARG_SCALE, p->flags & dnnl_use_scale, factor_type,
                             ref_norm_scale_shape(&norm, shape));
    norm.shift =
        add_factors(p, DNNL_ARG_SHIFT, p->flags & dnnl_use_shift, factor_type, norm.scale.shape);
    add_statistics(p, &norm);
    if (!goes_back && !is_batch) {
        add_post_ops(p, ELTWISE | BINARY, shape);
        maybe_scale(p, one_in(2) ? DNNL_ARG_SRC : DNNL_ARG_DST, 0);
    } else if (!goes_back && one_in(3)) {
        p->post_ops[p->post_op_count++] =
            (post_op){dnnl_eltwise, dnnl_eltwise_relu, .alpha = one_in(2) ? 0 : 0.25f};
    }
    ref_array values = ref_norm_forward(&norm);
    if (p->flags & dnnl_fuse_norm_add_relu)
        ref_binary(&values, KILNN_ADD,
                   &add(p, DNNL_ARG_SRC_1, READ, dst->type, shape, dnnl_format_tag_any)->stored);
    const ref_array before_relu = copy_of(&values);
    if (p->flags & RELUS)
        ref_unary(&values, KILNN_RELU, 0, 0);
    expect_scaled_result(p, values);
    maybe_in_place(p, DNNL_ARG_DST, DNNL_ARG_SRC);
    check(goes_back ? norm_backward(p, &norm, &before_relu) : p);
}

static void batch_norm(void) {
    problem *p = new_problem(create_batch_norm);
    p->flags = PICK(0, 0, dnnl_fuse_norm_relu, dnnl_fuse_norm_add_relu);
    check_norm(p, (ref_norm){.kind = KILNN_NORM_BATCH}, random_image((int)random_int(2, 5)));
}

static void group_norm(void) {
    problem *p = new_problem(create_group_norm);
    kilnn_list shape = random_image((int)random_int(2, 5));
    p->size = random_int(1, 4);
    shape.values[1] = p->size * random_int(1, 8);
    p->crashes_onednn = shape.count == 2;
    check_norm(p, (ref_norm){.kind = KILNN_NORM_GROUP, .groups = p->size}, shape);
}

static void layer_norm(void) {
    problem *p = new_problem(create_layer_norm);
    const kilnn_list shape = random_image((int)random_int(2, 5));
    p->flags = one_in(3) ? dnnl_rms_norm : 0;
    p->usual_tag = one_in(3) ? 0 : row_major(shape.count);
    check_norm(p, (ref_norm){.kind = p->flags ? KILNN_NORM_RMS : KILNN_NORM_LAYER, .inner_axes = 1},
               shape);
}

static dnnl_status_t create_softmax(run *r, const problem *p) {
    if (!p->forward)
        return CREATE(softmax_forward, p->propagation, p->algorithm, MD(SRC), MD(DST), p->axis);
    return CREATE(softmax_backward, p->algorithm, MD(DIFF_SRC), MD(DIFF_DST), MD(DST), p->axis,
                  r->hint);
}

static void softmax(void) {
    problem *p = new_problem(create_softmax);
    const bool goes_back = is_training(p);
    const dnnl_data_type_t type = goes_back ? random_float() : float_or_byte();
    const kilnn_list shape = random_image((int)random_int(1, 5));
    p->algorithm = PICK(dnnl_softmax_accurate, dnnl_softmax_log);
    p->axis = (int)random_int(0, shape.count - 1);
    const kilnn_softmax_args args = {.axis = KILNN_LIST(p->axis),
                                     .log = p->algorithm == dnnl_softmax_log};
    const operand *src = add_data(p, DNNL_ARG_SRC, READ, type, shape);
    if (goes_back) {
        add_data(p, DNNL_ARG_DST, WRITTEN, type, shape);
    } else {
        add_free(p, DNNL_ARG_DST, WRITTEN, mostly(type, PICK(dnnl_f32, dnnl_s8, dnnl_u8)), shape);
        add_post_ops(p, ELTWISE | BINARY, shape);
        maybe_scale(p, one_in(2) ? DNNL_ARG_SRC : DNNL_ARG_DST, 0);
    }
    expect_scaled_result(p, ref_softmax(&args, &src->stored));
    maybe_in_place(p, DNNL_ARG_DST, DNNL_ARG_SRC);
    if (goes_back) {
        p = backward_of(p, dnnl_backward_data);
        const operand *dst = add_copy(p, DNNL_ARG_DST, find(p->forward, DNNL_ARG_DST));
        expect(
            p, DNNL_ARG_DIFF_SRC,
            ref_softmax_backward(&(kilnn_softmax_backward_args){.axis = args.axis, .log = args.log},
                                 &dst->stored, &find(p, DNNL_ARG_DIFF_DST)->stored));
    }
    check(p);
}

static dnnl_status_t create_reduction(run *r, const problem *p) {
    return CREATE(reduction, p->algorithm, MD(SRC), MD(DST), p->alpha, p->beta);
}

static void reduction(void) {
    static const kilnn_reduce_kind kinds[] = {KILNN_REDUCE_MAX,      KILNN_REDUCE_MIN,
                                              KILNN_REDUCE_SUM,      KILNN_REDUCE_PRODUCT,
                                              KILNN_REDUCE_MEAN,     KILNN_REDUCE_NORM_FLOORED,
                                              KILNN_REDUCE_NORM,     KILNN_REDUCE_POWER_SUM_FLOORED,
                                              KILNN_REDUCE_POWER_SUM};
    problem *p = new_problem(create_reduction);
    const dnnl_data_type_t type = random_type();
    kilnn_list shape = random_image((int)random_int(1, 5));
    shape.values[0] += shape.values[0] == 0;
    kilnn_list reduced = shape;
    p->algorithm = random_int(dnnl_reduction_max, dnnl_reduction_norm_lp_power_p_sum);
    p->alpha = (float)PICK(1, 2, 3);
    p->beta = (float)PICK(0, 5);
    kilnn_reduce_args args = {kinds[p->algorithm - dnnl_reduction_max], .keep_axes = true,
                              .exact_axes = true, .p = p->alpha, .epsilon = p->beta};
    for (int64_t axis = 0, mask = random_int(1, (1 << shape.count) - 1); axis < shape.count; axis++)
        if (mask >> axis & 1) {
            args.axes = ref_append(args.axes, axis);
            reduced.values[axis] = 1;
        }
    operand *src = add_data(p, DNNL_ARG_SRC, READ, type, shape);
    if (args.kind == KILNN_REDUCE_PRODUCT)
        fill_between(src, 0.98, 1.02);
    add_free(p, DNNL_ARG_DST, WRITTEN, mostly(type, dnnl_f32), reduced);
    add_post_ops(p, SUMS | ELTWISE | BINARY, reduced);
    expect_result(p, ref_reduce(&args, &src->stored));
    check(p);
}

DEFINE_TEST(batch_norm, 800)
DEFINE_TEST(group_norm, 600)
DEFINE_TEST(layer_norm, 800)
DEFINE_TEST(softmax, 800)
DEFINE_TEST(reduction, 800)

int main(void) {
    const struct CMUnitTest tests[] = {TEST(batch_norm_agrees), TEST(group_norm_agrees),
                                       TEST(layer_norm_agrees), TEST(softmax_agrees),
                                       TEST(reduction_agrees)};
    return RUN_ON_BOTH(tests);
}
