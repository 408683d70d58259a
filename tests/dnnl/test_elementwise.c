// Eltwise, binary, PReLU and sum, beside oneDNN.
#include "dnnl/support/problem.h"
#include "reference/elementwise.h"
#include "reference/functions.h"

#include <float.h>

static bool uses_dst(const problem *p) {
    return p->algorithm >= dnnl_eltwise_relu_use_dst_for_bwd;
}

static dnnl_status_t create_eltwise(run *r, const problem *p) {
    if (!p->forward)
        return CREATE(eltwise_forward, p->propagation, p->algorithm, MD(SRC), MD(DST), p->alpha,
                      p->beta);
    return CREATE(eltwise_backward, p->algorithm, MD(DIFF_SRC), MD(DIFF_DST),
                  uses_dst(p) ? MD(DST) : MD(SRC), p->alpha, p->beta, r->hint);
}

static double slope_at(const problem *p, function f, double x) {
    if (f.code == KILNN_CLAMP && (x == f.alpha || x == f.beta))
        return x == f.beta && p->algorithm == dnnl_eltwise_clip;
    return ref_unary_slope((ref_function){f.code, f.alpha, f.beta}, x);
}

static problem *eltwise_backward(const problem *forward, function f) {
    problem *p = backward_of(forward, dnnl_backward_data);
    const operand *src = find(forward, DNNL_ARG_SRC);
    const operand *data = uses_dst(p) ? add_copy(p, DNNL_ARG_DST, find(forward, DNNL_ARG_DST))
                                      : add_copy(p, DNNL_ARG_SRC, src);
    ref_array grad = copy_of(&find(p, DNNL_ARG_DIFF_DST)->stored);
    // A slope that is found from dst inherits its rounding.
    const double rounding = !uses_dst(p) || data->type == dnnl_f32 ? 16 * FLT_EPSILON : 0x1p-6;
    for (int64_t i = 0; i < grad.count; i++) {
        const double slope = slope_at(p, f, src->stored.values[i]);
        grad.errors[i] = fabs(grad.values[i]) * rounding * fmax(fabs(slope), 1);
        grad.values[i] *= slope;
    }
    expect(p, DNNL_ARG_DIFF_SRC, grad);
    maybe_in_place(p, DNNL_ARG_DIFF_SRC, DNNL_ARG_DIFF_DST);
    return p;
}

static void eltwise(void) {
    problem *p = new_problem(create_eltwise);
    const function f = random_function(false);
    const bool goes_back = one_in(3) && f.code != KILNN_ROUND;
    const dnnl_data_type_t type = goes_back ? random_float() : random_type();
    const kilnn_list shape = random_image((int)random_int(1, 5));
    p->algorithm = f.algorithm;
    p->alpha = f.alpha;
    p->beta = f.beta;
    operand *src = add_data(p, DNNL_ARG_SRC, READ, type, shape);
    if (f.code == KILNN_SQRT || f.code == KILNN_LOG || f.code == KILNN_SCALED_POWER ||
        f.code == KILNN_EXP)
        fill_between(src, 0.6, 4);
    if (goes_back) {
        p->propagation = dnnl_forward_training;
        add_data(p, DNNL_ARG_DST, WRITTEN, type, shape);
    } else {
        add_free(p, DNNL_ARG_DST, WRITTEN, type, shape);
        add_post_ops(p, BINARY, shape);
        maybe_in_place(p, DNNL_ARG_DST, DNNL_ARG_SRC);
    }
    ref_array dst = meaning(p, DNNL_ARG_SRC);
    ref_unary(&dst, f.code, f.alpha, f.beta);
    expect_result(p, dst);
    check(goes_back ? eltwise_backward(p, f) : p);
}

static dnnl_status_t create_binary(run *r, const problem *p) {
    return CALL(r->side, binary_primitive_desc_create_v2)(
        &r->pd, r->side->engine, p->algorithm, MD(SRC_0), MD(SRC_1), MD(SRC_2), MD(DST), r->attr);
}

static kilnn_list with_some_ones(kilnn_list shape) {
    const int64_t kept = one_in(5) ? random_int(0, 31) : PICK(0, 2, 2, 31);
    for (int axis = 0; axis < shape.count; axis++)
        shape.values[axis] = kept >> axis & 1 ? shape.values[axis] : 1;
    return shape;
}

static ref_array broadcast(const ref_array *array, kilnn_list shape) {
    ref_array whole = ref_zeros(shape);
    for (int64_t i = 0; i < whole.count; i++)
        whole.values[i] = array->values[ref_broadcast_index(array->shape, shape, i)];
    return whole;
}

static void binary(void) {
    problem *p = new_problem(create_binary);
    const dnnl_data_type_t type = random_type();
    const kilnn_list shape = random_image((int)random_int(1, 5)), smaller = with_some_ones(shape);
    const bool swaps = one_in(6);
    p->algorithm = random_int(dnnl_binary_add, dnnl_binary_select);
    add_data(p, DNNL_ARG_SRC_0, READ, type, swaps ? smaller : shape);
    operand *second =
        add_free(p, DNNL_ARG_SRC_1, READ, mostly(type, random_type()), swaps ? shape : smaller);
    if (p->algorithm == dnnl_binary_div)
        fill_between(second, 1, 4);
    if (p->algorithm == dnnl_binary_select)
        fill_between(add_data(p, DNNL_ARG_SRC_2, READ, dnnl_s8, shape), 0, 1);
    add_free(p, DNNL_ARG_DST, WRITTEN, mostly(type, random_type()), shape);
    for (int id = DNNL_ARG_SRC_0; id <= DNNL_ARG_SRC_1 && one_in(2); id++)
        maybe_scale(p, id, 0);
    add_post_ops(p, SUMS | ELTWISE | BINARY, shape);
    maybe_in_place(p, DNNL_ARG_DST, DNNL_ARG_SRC_0);
    const ref_array a = meaning(p, DNNL_ARG_SRC_0), b = meaning(p, DNNL_ARG_SRC_1),
                    condition = meaning(p, DNNL_ARG_SRC_2);
    ref_array dst = broadcast(&a, shape);
    combine(&dst, p->algorithm, &b, &condition);
    expect_result(p, dst);
    check(p);
}

static dnnl_status_t create_prelu(run *r, const problem *p) {
    if (!p->forward)
        return CREATE(prelu_forward, p->propagation, MD(SRC), MD(WEIGHTS), MD(DST));
    return CREATE(prelu_backward, MD(SRC), MD(WEIGHTS), MD(DIFF_SRC), MD(DIFF_WEIGHTS),
                  MD(DIFF_DST), r->hint);
}

static problem *prelu_backward(const problem *forward) {
    problem *p = backward_of(forward, dnnl_backward);
    const ref_array *src = &add_copy(p, DNNL_ARG_SRC, find(forward, DNNL_ARG_SRC))->stored;
    const operand *weights = add_copy(p, DNNL_ARG_WEIGHTS, find(forward, DNNL_ARG_WEIGHTS));
    add(p, DNNL_ARG_DIFF_WEIGHTS, WRITTEN, weights->type, weights->shape, weights->tag);
    ref_array grad = copy_of(&find(p, DNNL_ARG_DIFF_DST)->stored),
              weights_grad = ref_zeros(weights->shape);
    for (int64_t i = 0; i < grad.count; i++) {
        const int64_t at = ref_broadcast_index(weights->shape, grad.shape, i);
        if (src->values[i] > 0)
            continue;
        weights_grad.values[at] += grad.values[i] * src->values[i];
        grad.values[i] *= weights->stored.values[at];
    }
    expect(p, DNNL_ARG_DIFF_SRC, grad);
    expect(p, DNNL_ARG_DIFF_WEIGHTS, weights_grad);
    return p;
}

static void prelu(void) {
    problem *p = new_problem(create_prelu);
    const bool goes_back = is_training(p);
    const dnnl_data_type_t type = goes_back ? random_float() : random_type();
    const kilnn_list shape = random_image((int)random_int(1, 5));
    add_data(p, DNNL_ARG_SRC, READ, type, shape);
    const kilnn_list slopes = with_some_ones(shape);
    const operand *weights = add_free(p, DNNL_ARG_WEIGHTS, READ, mostly(type, dnnl_f32), slopes);
    add_free(p, DNNL_ARG_DST, WRITTEN, type, shape);
    ref_array dst = meaning(p, DNNL_ARG_SRC);
    ref_binary(&dst, KILNN_PRELU, &weights->stored);
    p->crashes_onednn = goes_back && weights->stored.count == 0;
    expect_result(p, dst);
    check(goes_back ? prelu_backward(p) : p);
}

static dnnl_status_t create_sum(run *r, const problem *p) {
    return CREATE(sum, MD(DST), p->count - 1, p->factors, (const_dnnl_memory_desc_t *)r->descs);
}

static void sum(void) {
    problem *p = new_problem(create_sum);
    const dnnl_data_type_t type = random_type();
    const kilnn_list shape = random_image((int)random_int(1, 5));
    const int count = one_in(40) ? 70 : (int)random_int(1, 4);
    ref_array dst = ref_zeros(shape);
    for (int term = 0; term < count; term++) {
        const operand *src =
            add_data(p, DNNL_ARG_MULTIPLE_SRC + term, READ, mostly(type, random_float()), shape);
        p->factors[term] = one_in(2) ? 1 : (float)PICK(-1, 2, 3);
        for (int64_t i = 0; i < dst.count; i++)
            dst.values[i] += p->factors[term] * src->stored.values[i];
    }
    add_free(p, DNNL_ARG_DST, WRITTEN, mostly(type, dnnl_f32), shape);
    maybe_in_place(p, DNNL_ARG_DST, DNNL_ARG_MULTIPLE_SRC);
    expect_result(p, dst);
    check(p);
}

DEFINE_TEST(eltwise, 1400)
DEFINE_TEST(binary, 1200)
DEFINE_TEST(prelu, 600)
DEFINE_TEST(sum, 500)

int main(void) {
    const struct CMUnitTest tests[] = {TEST(eltwise_agrees), TEST(binary_agrees),
                                       TEST(prelu_agrees), TEST(sum_agrees)};
    return RUN_ON_BOTH(tests);
}
