// Attention against the reference, with its masks, grouped heads and edge cases.
#include "reference/attention.h"
#include "support/codings.h"
#include "support/testing.h"

#include <float.h>

DEFINE_RUN(attention)

static ref_attended expected_of(const kilnn_attention_args *args) {
    ref_array query = values_of(&args->query), key = values_of(&args->key),
              value = values_of(&args->value);
    ref_array mask = args->mask.type ? values_of(&args->mask) : (ref_array){0};
    for (int64_t i = 0; args->mask.type == KILNN_BOOL && i < mask.count; i++)
        mask.values[i] = mask.values[i] ? 0 : -INFINITY;
    double scale =
        args->has_scale ? args->scale : 1 / sqrt((double)key.shape.values[key.shape.count - 1]);
    ref_attended expected =
        ref_attention(&query, &key, &value, args->mask.type ? &mask : NULL, args->causal, scale);
    set_errors(&expected.dst, 1e-5 * largest_magnitude(&value));
    for (int64_t i = 0; i < expected.log_sum_exp.count; i++)
        expected.log_sum_exp.errors[i] = 1e-5 + 1e-6 * fabs(expected.log_sum_exp.values[i]);
    return expected;
}

// Mostly the query's own.
static kilnn_type type_beside(kilnn_type query) {
    return one_in(3) ? random_float_type() : query;
}

static void check_attention(kilnn_attention_args args, bool with_log_sum_exp) {
    kilnn_list shape;
    assert_ok(kilnn_attention_shape(&args, &shape));
    args.dst = new_tensor(type_beside(args.query.type), shape, ANY_OUTPUT);
    if (with_log_sum_exp)
        args.log_sum_exp = new_tensor(type_beside(args.query.type),
                                      ref_axes(shape, 0, shape.count - 1), ANY_OUTPUT);
    note_tensor("query", &args.query);
    note_tensor("key", &args.key);
    note_tensor("value", &args.value);
    note_tensor("mask", &args.mask);
    note(" causal %d", args.causal);
    run_attention(&args, (kilnn_tensor[]){args.dst, args.log_sum_exp}, 1 + with_log_sum_exp);
    ref_attended expected = expected_of(&args);
    assert_close(&args.dst, &expected.dst);
    if (with_log_sum_exp)
        assert_close(&args.log_sum_exp, &expected.log_sum_exp);
}

static kilnn_tensor random_matrices(kilnn_type type, kilnn_list heads, int64_t rows,
                                    int64_t columns) {
    return random_coded(type, ref_append(ref_append(heads, rows), columns),
                        one_in(2) ? DENSE : ANY_INPUT);
}

static kilnn_tensor random_mask(kilnn_list scores) {
    const layout order = one_in(2) ? DENSE : ANY_INPUT;
    const kilnn_list shape = one_in(3) ? scores : random_broadcastable(scores);
    kilnn_tensor mask = new_tensor(one_in(3) ? KILNN_BOOL : random_float_type(), shape, order);
    double hidden = random_real(0, 1);
    for (cursor c = first_of(&mask); c.index < c.count; advance(&c)) {
        bool is_seen = random_real(0, 1) > hidden;
        store(&c, mask.type == KILNN_BOOL ? is_seen : is_seen ? random_real(-4, 4) : -INFINITY);
    }
    return mask;
}

static int64_t random_size(int64_t most) {
    return one_in(30) ? 0 : random_int(1, most);
}

static void random_problem(void) {
    kilnn_list key_heads = random_list((int)random_int(0, 2), 1, 2), heads = key_heads;
    for (int axis = 0; axis < heads.count; axis++)
        heads.values[axis] *= one_in(2) ? 1 : random_size(axis + 1 < heads.count ? 2 : 5);
    int64_t queries = random_size(one_in(2) ? 5 : heads.count < 2 ? 140 : 30);
    int64_t keys = random_size(one_in(2)     ? 20
                               : queries < 6 ? 600
                                             : 280),
            depth = random_size(queries < 6 ? 70 : 20);
    const kilnn_type type = random_float_type();
    kilnn_attention_args args = {.query = random_matrices(type, heads, queries, depth),
                                 .key = random_matrices(type_beside(type), key_heads, keys, depth),
                                 .causal = (kilnn_causal)random_int(0, 2),
                                 .has_scale = one_in(2)};
    const int64_t value_size = random_size(queries < 6 ? 70 : 20);
    const kilnn_list value_heads = one_in(6) ? heads : key_heads;
    args.value = random_matrices(type_beside(type), value_heads, keys, value_size);
    args.scale = args.has_scale ? (float)random_int(-2, 2) / 2 : 0;
    if (one_in(2))
        args.mask = random_mask(ref_append(ref_append(heads, queries), keys));
    check_attention(args, one_in(2));
}

static void random_problems(void) {
    for_each_seed(600, random_problem);
    assert_reached("rows");
    assert_reached("columns");
}

static kilnn_attention_args one_head(int64_t queries, int64_t keys) {
    return (kilnn_attention_args){.query = random_f32(KILNN_LIST(queries, 8), DENSE, false),
                                  .key = random_f32(KILNN_LIST(keys, 8), DENSE, false),
                                  .value = random_f32(KILNN_LIST(keys, 5), DENSE, false)};
}

static void extreme_masks_and_scores(void) {
    static const double fills[] = {-INFINITY, -FLT_MAX, -1e30, NAN, INFINITY};
    for (int64_t queries = 2; queries <= 20; queries += 18) {
        for (int i = 0; i < COUNT_OF(fills); i++) {
            kilnn_attention_args args = one_head(queries, 300);
            args.mask = random_f32(KILNN_LIST(queries, 300), DENSE, false);
            // All of the first query's keys, and the first blocks of the second's.
            for (int64_t at = 0; at < 590; at++)
                *f32_at(&args.mask, KILNN_LIST(at / 300, at % 300)) = (float)fills[i];
            check_attention(args, true);
        }
    }
}

static void a_nan_reaches_only_the_queries_that_see_it(void) {
    for (int64_t queries = 2; queries <= 70; queries += 68) {
        kilnn_attention_args args = one_head(queries, queries);
        args.causal = KILNN_CAUSAL_TOP_LEFT;
        *f32_at(&args.key, KILNN_LIST(queries - 1, 3)) = NAN;
        check_attention(args, true);
    }
}

static void long_sequences_stay_accurate_in_bounded_scratch(void) {
    for (int64_t queries = 1; queries <= 9; queries += 8) {
        kilnn_attention_args args = one_head(queries, 100000);
        fill_uniform(&args.value, 0.5, 1);
        check_attention(args, true);
    }
    kilnn_tensor huge = kilnn_dense(NULL, KILNN_F32, KILNN_LIST(1 << 24, 64));
    kilnn_plan *plan;
    assert_ok(kilnn_attention_plan(
        &(kilnn_attention_args){.query = huge, .key = huge, .value = huge, .dst = huge}, &plan));
    assert_in_range(kilnn_plan_scratch_bytes(plan, 1), 1, 128 * 1024);
    kilnn_plan_destroy(plan);
}

// Equal terms all round the same way.
static void a_million_equal_values_keep_their_mean(void) {
    for (int64_t queries = 1; queries <= 16; queries += 15) {
        kilnn_attention_args args = one_head(queries, 1);
        fill(&args.value, 0.7F);
        ref_attended expected = expected_of(&args);
        assert_ok(kilnn_broadcast(&args.key, KILNN_LIST(1 << 20, 8), &args.key));
        assert_ok(kilnn_broadcast(&args.value, KILNN_LIST(1 << 20, 5), &args.value));
        args.dst = new_tensor(KILNN_F32, KILNN_LIST(queries, 5), DENSE);
        assert_ok(kilnn_attention(&args));
        assert_close(&args.dst, &expected.dst);
    }
}

static void bad_arguments_are_named(void) {
    kilnn_attention_args good = one_head(3, 4), args;
    good.dst = new_tensor(KILNN_F32, KILNN_LIST(3, 5), DENSE);
    args = good, args.key.shape[1] = 7;
    assert_invalid(kilnn_attention(&args), "attention", "key", "(4,7)", "depth, 8");
    args = good, args.value.shape[0] = 3;
    assert_invalid(kilnn_attention(&args), "value", "(3,5)", "4 keys");
    args = good, args.mask = new_tensor(KILNN_BOOL, KILNN_LIST(3), DENSE);
    assert_invalid(kilnn_attention(&args), "mask", "(3)", "(3,4)");
    args = good, args.scale = 2;
    assert_invalid(kilnn_attention(&args), "has_scale");
    args = good, args.causal = (kilnn_causal)3;
    assert_invalid(kilnn_attention(&args), "causal is 3");
    args = good, args.log_sum_exp = new_tensor(KILNN_F32, KILNN_LIST(4), DENSE);
    assert_invalid(kilnn_attention(&args), "log_sum_exp", "(4)", "(3)");
    args = good, args.query = kilnn_dense(NULL, KILNN_F32, KILNN_LIST(6, 3, 8));
    assert_invalid(kilnn_attention(&args), "key", "as many axes");
    args.key = kilnn_dense(NULL, KILNN_F32, KILNN_LIST(4, 4, 8));
    assert_invalid(kilnn_attention(&args), "key", "axis 0", "divide", "(6,3,8)");
    assert_true(is_poison(good.dst.data, 15 * sizeof(float)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(random_problems),
        TEST(extreme_masks_and_scores),
        TEST(a_nan_reaches_only_the_queries_that_see_it),
        TEST(long_sequences_stay_accurate_in_bounded_scratch),
        TEST(a_million_equal_values_keep_their_mean),
        TEST(bad_arguments_are_named),
    };
    return RUN_KERNEL_TESTS(tests);
}
