// Pooling, resampling and LRN, beside oneDNN.
#include "dnnl/support/windows.h"
#include "reference/lrn.h"
#include "reference/pool.h"
#include "reference/resample.h"

static dnnl_status_t create_pooling(run *r, const problem *p) {
    if (!p->forward)
        return CREATE(pooling_forward, p->propagation, p->algorithm, MD(SRC), MD(DST), p->strides,
                      p->kernel, p->dilations, p->before, padding_after(p));
    return CREATE(pooling_backward, p->algorithm, MD(DIFF_SRC), MD(DIFF_DST), p->strides, p->kernel,
                  p->dilations, p->before, p->after, r->hint);
}

static bool has_window_of_padding(const kilnn_pool_args *args, const ref_array *src) {
    kilnn_pool_args maxima = *args;
    maxima.kind = KILNN_POOL_MAX;
    const ref_array places = ref_pool_indices(&maxima, src);
    for (int64_t i = 0; i < places.count; i++)
        if (places.values[i] < 0)
            return true;
    return false;
}

static void pooling(void) {
    problem *p = new_problem(create_pooling);
    const bool goes_back = is_training(p);
    const dnnl_data_type_t type = goes_back ? random_float() : random_type();
    const kilnn_list shape = random_image((int)random_int(3, 5));
    const windows w = random_windows(p, shape, false);
    p->algorithm =
        PICK(dnnl_pooling_max, dnnl_pooling_avg_exclude_padding, dnnl_pooling_avg_include_padding);
    const kilnn_pool_args args = {
        p->algorithm == dnnl_pooling_max                   ? KILNN_POOL_MAX
        : p->algorithm == dnnl_pooling_avg_exclude_padding ? KILNN_POOL_AVERAGE
                                                           : KILNN_POOL_AVERAGE_PADDED,
        .kernel = w.kernel, .stride = w.stride, .padding = w.padding, .dilation = w.dilation};
    const ref_array *src = &add_data(p, DNNL_ARG_SRC, READ, type, shape)->stored;
    add_free(p, DNNL_ARG_DST, WRITTEN, goes_back ? type : mostly(type, random_type()), w.grid);
    if (has_window_of_padding(&args, src))
        p->known_fault = "a window of padding alone";
    else if (!goes_back)
        add_post_ops(p, ELTWISE | BINARY, w.grid);
    expect_result(p, ref_pool(&args, src));
    if (goes_back) {
        p = backward_of(p, dnnl_backward_data);
        expect(p, DNNL_ARG_DIFF_SRC,
               ref_pool_backward(&args, src, &find(p, DNNL_ARG_DIFF_DST)->stored));
    }
    check(p);
}

static dnnl_status_t create_resampling(run *r, const problem *p) {
    if (p->forward)
        return CREATE(resampling_backward, p->algorithm, NULL, MD(DIFF_SRC), MD(DIFF_DST), r->hint);
    if (p->factors[0] != 0)
        return CREATE(resampling_forward, p->propagation, p->algorithm, p->factors, MD(SRC), NULL);
    return CREATE(resampling_forward, p->propagation, p->algorithm, NULL, MD(SRC), MD(DST));
}

static kilnn_tensor shaped(kilnn_list shape) {
    return kilnn_dense(NULL, KILNN_F32, shape);
}

static void resampling(void) {
    problem *p = new_problem(create_resampling);
    const bool goes_back = is_training(p), has_factors = one_in(5);
    const dnnl_data_type_t type = goes_back ? random_float() : random_type();
    const kilnn_list shape = random_image((int)random_int(3, 5));
    kilnn_list resized = shape;
    for (int axis = 2; axis < shape.count; axis++) {
        p->factors[axis - 2] = has_factors ? (float)PICK(2, 3, 4) / 2 : 0;
        resized.values[axis] = has_factors
                                   ? (int64_t)(p->factors[axis - 2] * (float)shape.values[axis])
                                   : random_int(1, 9);
    }
    p->algorithm = PICK(dnnl_resampling_nearest, dnnl_resampling_linear);
    const kilnn_resample_args args = {
        p->algorithm == dnnl_resampling_linear ? KILNN_RESAMPLE_LINEAR : KILNN_RESAMPLE_NEAREST,
        shaped(shape), .dst = shaped(resized)};
    const ref_array *src = &add_data(p, DNNL_ARG_SRC, READ, type, shape)->stored;
    if (has_factors)
        add(p, DNNL_ARG_DST, WRITTEN, type, resized, dnnl_format_tag_any);
    else
        add_free(p, DNNL_ARG_DST, WRITTEN, goes_back ? type : mostly(type, random_type()), resized);
    if (!goes_back)
        add_post_ops(p, SUMS | ELTWISE | BINARY, resized);
    expect_result(p, ref_resample(&args, src));
    if (goes_back) {
        p = backward_of(p, dnnl_backward_data);
        expect(p, DNNL_ARG_DIFF_SRC,
               ref_resample_backward(&args, &find(p, DNNL_ARG_DIFF_DST)->stored));
    }
    check(p);
}

static dnnl_status_t create_lrn(run *r, const problem *p) {
    if (!p->forward)
        return CREATE(lrn_forward, p->propagation, p->algorithm, MD(SRC), MD(DST), p->size,
                      p->alpha, p->beta, p->k);
    return CREATE(lrn_backward, p->algorithm, MD(DIFF_SRC), MD(DIFF_DST), MD(SRC), p->size,
                  p->alpha, p->beta, p->k, r->hint);
}

static void lrn(void) {
    problem *p = new_problem(create_lrn);
    const dnnl_data_type_t type = random_float();
    const kilnn_list shape = random_image(PICK(2, 3, 4, 4, 4, 5));
    p->algorithm =
        shape.count > 2 && one_in(3) ? dnnl_lrn_within_channel : dnnl_lrn_across_channels;
    p->size = PICK(1, 3, 4, 5, 5);

    p->alpha = 0.5f;
    p->beta = one_in(3) ? 1 : 0.75f;
    p->k = (float)PICK(1, 2);
    const kilnn_lrn_window window = {p->size,
                                     p->alpha,
                                     p->beta,
                                     p->k,
                                     p->algorithm == dnnl_lrn_within_channel,
                                     KILNN_LRN_EXTRA_NOWHERE};
    const operand *src = add_data(p, DNNL_ARG_SRC, READ, type, shape);
    add_free(p, DNNL_ARG_DST, WRITTEN, type, shape);
    expect_result(p, ref_lrn(&window, &src->stored));
    if (is_training(p)) {
        p = backward_of(p, dnnl_backward_data);
        add_copy(p, DNNL_ARG_SRC, src);
        expect(p, DNNL_ARG_DIFF_SRC,
               ref_lrn_backward(&window, &src->stored, &find(p, DNNL_ARG_DIFF_DST)->stored));
    }
    check(p);
}

DEFINE_TEST(pooling, 1200)
DEFINE_TEST(resampling, 800)
DEFINE_TEST(lrn, 500)

int main(void) {
    const struct CMUnitTest tests[] = {TEST(pooling_agrees), TEST(resampling_agrees),
                                       TEST(lrn_agrees)};
    return RUN_ON_BOTH(tests);
}
