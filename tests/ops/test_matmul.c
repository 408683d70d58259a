// Matrix products against the reference.
#include "support/matmul_problem.h"
#include "support/testing.h"

static matmul_problem product(int64_t m, int64_t k, int64_t n) {
    matmul_problem p = {.src_shape = KILNN_LIST(m, k), .weights_shape = KILNN_LIST(k, n)};
    p.bias = one_in(2);
    p.tail = one_in(2);
    p.integers = one_in(2);
    return p;
}

static void check_in_any_layout(matmul_problem p) {
    p.src = p.weights = ANY_INPUT;
    p.dst = ANY_OUTPUT;
    p.packed = one_in(3);
    check_matmul(&p);
}

static void a_product_worked_out_by_hand(void) {
    kilnn_matmul_args args = {.src = f32_of(KILNN_LIST(2, 2), (float[]){1, 2, 3, 4}),
                              .weights = f32_of(KILNN_LIST(2, 3), (float[]){1, 0, 10, 0, 1, 100}),
                              .bias = f32_of(KILNN_LIST(3), (float[]){0, -1, 5}),
                              .dst = new_tensor(KILNN_F32, KILNN_LIST(2, 3), DENSE)};
    check_matmul_args(&args, args.weights, true);
    assert_values(&args.dst, 1, 1, 215, 3, 3, 435);
}

static void matrix_problem(void) {
    kilnn_list size = random_list(3, 1, one_in(3) ? 150 : 40);
    check_in_any_layout(product(size.values[0], size.values[1], size.values[2]));
}

static void random_matrices(void) {
    for_each_seed(300, matrix_problem);
    assert_reached("gemm");
}

static kilnn_list batched(kilnn_list batch, kilnn_list matrix) {
    return ref_append(ref_append(random_broadcastable(batch), matrix.values[0]), matrix.values[1]);
}

static void batched_problem(void) {
    kilnn_list size = random_list(3, 1, one_in(2) ? 5 : 24);
    kilnn_list batch = one_in(10) ? random_list(KILNN_MAX_RANK - 2, 1, 2)
                                  : random_list((int)random_int(0, 3), 1, 4);
    matmul_problem p = product(size.values[0], size.values[1], size.values[2]);
    p.src_shape = one_in(6) ? KILNN_LIST(size.values[1]) : batched(batch, p.src_shape);
    p.weights_shape = one_in(6) ? KILNN_LIST(size.values[1]) : batched(batch, p.weights_shape);
    check_in_any_layout(p);
}

static void random_batches_and_vectors(void) {
    for_each_seed(400, batched_problem);
}

static void thin_problem(void) {
    int64_t k = random_int(1, one_in(5) ? 3000 : 200), other = random_int(1, 70);
    matmul_problem p = one_in(2) ? product(other, k, 1) : product(random_int(1, 4), k, other);
    p.weights = one_in(3) ? DENSE : TRANSPOSED;
    p.dst = ANY_OUTPUT;
    check_matmul(&p);
}

static void random_dot_products(void) {
    for_each_seed(200, thin_problem);
    assert_reached("dot");
}

static void every_tile_size(void) {
    for (int64_t m = 1; m <= 17; m++)
        for (int64_t n = 1; n <= 70; n++) {
            if (!sweep_includes_next())
                continue;
            matmul_problem p = product(m, random_int(1, 9), n);
            p.packed = one_in(2);
            check_matmul(&p);
            end_problem();
        }
}

static void every_dot_length(void) {
    for (int64_t k = 1; k <= 140; k++) {
        matmul_problem p = product(random_int(1, 9), k, 1);
        check_matmul(&p);
        end_problem();
    }
}

static void large_problems(void) {
    const int64_t sizes[][3] = {{70, 200, 530}, {13, 4100, 130}, {1500, 140, 33},
                                {70, 1100, 18}, {9, 60, 3000},   {1, 700, 900},
                                {900, 700, 1},  {1, 100000, 1},  {300, 1, 300}};
    for (int i = 0; i < 3 * COUNT_OF(sizes); i++) {
        if (!sweep_includes_next())
            continue;
        matmul_problem p = product(sizes[i / 3][0], sizes[i / 3][1], sizes[i / 3][2]);
        p.packed = i % 3 == 0;
        if (i % 3 == 2)
            p.src = p.weights = p.dst = TRANSPOSED;
        check_matmul(&p);
        end_problem();
    }
    check_matmul(&(matmul_problem){.src_shape = KILNN_LIST(700, 12, 16),
                                   .weights_shape = KILNN_LIST(700, 16, 20),
                                   .tail = true});
}

// Partial sums must not overwrite what the tail still has to read.
static void a_long_sum_can_read_dst_in_its_tail(void) {
    for (int packed = 0; packed < 2; packed++) {
        kilnn_matmul_args args =
            make_matmul(&(matmul_problem){.src_shape = KILNN_LIST(13, 3000),
                                          .weights_shape = KILNN_LIST(3000, 70),
                                          .integers = true});
        fill_integers(&args.dst, -9, 9);
        args.post =
            KILNN_POST(kilnn_post_relu(), kilnn_post_accumulate(2), kilnn_post_multiply(&args.dst));
        check_matmul_args(&args, packed ? packed_matmul_weights(&args) : args.weights, true);
        end_problem();
    }
}

static void a_sum_over_nothing_is_the_bias_or_zero(void) {
    for (int i = 0; i < 8; i++) {
        matmul_problem p = product(7, 0, i / 4 ? 1 : 21);
        p.bias = i % 2;
        p.packed = i / 2 % 2;
        check_matmul(&p);
        end_problem();
    }
}

static void empty_operands_give_empty_results(void) {
    check_in_any_layout(product(0, 4, 5));
    check_in_any_layout(product(3, 4, 0));
    check_in_any_layout(
        (matmul_problem){.src_shape = KILNN_LIST(0, 3, 4), .weights_shape = KILNN_LIST(1, 4, 5)});
}

static void special_value_problem(void) {
    kilnn_list size = random_list(3, 1, 40);
    matmul_problem p = product(size.values[0], size.values[1], one_in(3) ? 1 : size.values[2]);
    p.tail = false;
    p.weights = one_in(2) ? DENSE : TRANSPOSED;
    kilnn_matmul_args args = make_matmul(&p);
    const kilnn_tensor *spoiled = one_in(2) ? &args.src : &args.weights;
    kilnn_list at = ref_coordinates(shape_of(spoiled), random_int(0, INT32_MAX));
    *f32_at(spoiled, at) = one_in(2) ? NAN : INFINITY;
    check_matmul_args(&args, args.weights, p.integers);
}

static void nan_and_infinity_stay_in_their_row_or_column(void) {
    for_each_seed(60, special_value_problem);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_product_worked_out_by_hand),
        TEST(random_matrices),
        TEST(random_batches_and_vectors),
        TEST(random_dot_products),
        TEST(every_tile_size),
        TEST(every_dot_length),
        TEST(large_problems),
        TEST(a_long_sum_can_read_dst_in_its_tail),
        TEST(a_sum_over_nothing_is_the_bias_or_zero),
        TEST(empty_operands_give_empty_results),
        TEST(nan_and_infinity_stay_in_their_row_or_column),
    };
    return RUN_KERNEL_TESTS(tests);
}
