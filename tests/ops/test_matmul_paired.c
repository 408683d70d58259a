// Matrix products that may pair their terms, against sums in double.
#include "support/testing.h"

#include <math.h>

static float *elements(const kilnn_tensor *tensor) {
    return tensor->data;
}

// Rows of very different sizes, some of zeros, and some that are all positive as after a ReLU.
static kilnn_tensor random_rows(int64_t rows, int64_t terms) {
    static const float sizes[] = {1, 1, 1, 0, 1e-3F, 1e4F, 1e-25F, 1e25F};
    const kilnn_tensor src = random_f32(KILNN_LIST(1, rows, terms), DENSE, false);
    for (int64_t r = 0; r < rows; r++) {
        const float size = sizes[random_int(0, 7)], shift = one_in(2) ? 1 : 0;
        for (int64_t t = 0; t < terms; t++)
            elements(&src)[r * terms + t] = (elements(&src)[r * terms + t] + shift) * size;
    }
    return src;
}

static void check_sum(const kilnn_matmul_args *args, const kilnn_tensor *weights, int64_t row,
                      int64_t column, float slope) {
    const int64_t terms = weights->shape[0], columns = weights->shape[1];
    double sum = 0, row_squares = 0, column_squares = 0;
    for (int64_t t = 0; t < terms; t++) {
        const double a = elements(&args->src)[row * terms + t];
        const double b =
            (double)elements(weights)[t * columns + column] * elements(args->weights.scale)[column];
        sum += a * b, row_squares += a * a, column_squares += b * b;
    }
    const double bias = elements(&args->bias)[column];
    const double wanted = fmax(sum + bias, slope * (sum + bias));
    const double given = elements(&args->dst)[row * columns + column];
    if (!(fabs(given - wanted) <= 2e-6 * sqrt(row_squares * column_squares) + 2e-7 * fabs(bias)))
        fail_test("dst[%d, %d] is %g, but should be %g", (int)row, (int)column, given, wanted);
}

static kilnn_status call(const void *args) {
    return kilnn_matmul(args);
}

static void paired_problem(void) {
    const int64_t rows = random_int(32, 75), terms = random_int(64, one_in(3) ? 1700 : 400);
    const int64_t columns = 100000 / terms + random_int(64, 130);
    const kilnn_tensor weights = new_tensor(KILNN_F32, KILNN_LIST(terms, columns), DENSE);
    const kilnn_tensor scale = random_f32(KILNN_LIST(columns), DENSE, false);
    fill_uniform(&weights, -sqrt(3) * KILNN_PAIRED_WEIGHT_SIZE, sqrt(3) * KILNN_PAIRED_WEIGHT_SIZE);
    fill_uniform(&scale, -1 / KILNN_PAIRED_WEIGHT_SIZE, 1 / KILNN_PAIRED_WEIGHT_SIZE);
    const float slope = (float)random_int(0, 2) / 2; // below zero
    kilnn_matmul_args args = {.src = random_rows(rows, terms),
                              .weights = weights,
                              .bias = random_f32(KILNN_LIST(columns), DENSE, false),
                              .dst = new_tensor(KILNN_F32, KILNN_LIST(1, rows, columns), DENSE),
                              .may_pair_terms = true};
    if (one_in(2))
        fill(&args.bias, 0);
    if (slope < 1)
        args.post = KILNN_POST(kilnn_post_unary(KILNN_RELU, slope, 0));
    kilnn_tensor packed;
    kilnn_plan *plan;
    assert_ok(kilnn_matmul_packed_layout(&args, &packed));
    args.weights = pack_weights(&weights, packed);
    args.weights.scale = &scale;
    assert_ok(kilnn_matmul_plan(&args, &plan));
    run_every_way(plan, call, &args, &args.dst, 1);
    for (int64_t row = 0; row < rows; row++)
        for (int64_t column = row % 3; column < columns; column += 3)
            check_sum(&args, &weights, row, column, slope);
}

static void errors_stay_within_the_bound_for_any_size_of_row(void) {
    for_each_seed(20, paired_problem);
    assert_reached("gemm");
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(errors_stay_within_the_bound_for_any_size_of_row)};
    return RUN_KERNEL_TESTS(tests);
}
