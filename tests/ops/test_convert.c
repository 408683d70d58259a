// Conversions of single values, at every place where rounding or saturation changes.
#include <float.h>

#include "support/testing.h"

enum {
    HALVES = 65536
};

static kilnn_tensor converted(kilnn_tensor src, kilnn_type type) {
    const kilnn_tensor dst = new_tensor(type, shape_of(&src), DENSE);
    assert_ok(kilnn_reorder(&(kilnn_reorder_args){src, dst}));
    return dst;
}

static void check_conversion(kilnn_tensor src, kilnn_type type) {
    const kilnn_tensor dst = converted(src, type);
    cursor from = first_of(&src);
    for (cursor to = first_of(&dst); to.index < to.count; advance(&to), advance(&from)) {
        const double actual = load(&to), expected = nearest_in(type, load(&from));
        const bool has_sign = !is_float_type(type) || !signbit(actual) == !signbit(expected);
        if (isnan(expected) ? !isnan(actual) : actual != expected || !has_sign)
            fail_test("%s %a became %s %a, not %a", kilnn_type_name(src.type), load(&from),
                      kilnn_type_name(type), actual, expected);
    }
}

static void check_to_every_type(kilnn_tensor src) {
    for (int type = KILNN_F32; type <= KILNN_BOOL; type++)
        check_conversion(src, (kilnn_type)type);
}

// Bytes start again, so as to end in part of a vector.
static kilnn_tensor all_values(kilnn_type type) {
    const int64_t count = type == KILNN_BOOL ? 2 : kilnn_type_bits(type) == 8 ? 256 + 21 : HALVES;
    const kilnn_tensor all = new_tensor(type, KILNN_LIST(count), DENSE);
    for (cursor c = first_of(&all); c.index < c.count; advance(&c))
        memcpy(c.element, &c.index, (size_t)c.bytes);
    return all;
}

static void every_narrow_value_becomes_every_type(void) {
    const kilnn_type types[] = {KILNN_F16, KILNN_BF16, KILNN_S8, KILNN_U8, KILNN_S16, KILNN_BOOL};
    for (int i = 0; i < COUNT_OF(types); i++)
        check_to_every_type(all_values(types[i]));
}

// Each value, and the midpoint between it and the next from zero, with their neighbours in f32.
static void check_midpoints(kilnn_type type) {
    const kilnn_tensor all = all_values(type),
                       src = new_tensor(KILNN_F32, KILNN_LIST(HALVES, 6), DENSE);
    const double *values = values_of(&all).values;
    float *probe = src.data;
    for (int i = 0; i < HALVES; i++) {
        double next = values[(i + 1) % HALVES];
        if (isinf(next))
            next = 2 * values[i] - values[i - 1];
        const float places[] = {(float)values[i], (float)((values[i] + next) / 2)};
        for (int j = 0; j < 2; j++) {
            *probe++ = nextafterf(places[j], -INFINITY);
            *probe++ = places[j];
            *probe++ = nextafterf(places[j], INFINITY);
        }
    }
    check_conversion(src, type);
    for (int other = KILNN_S8; other <= KILNN_BOOL && type != KILNN_F16; other++)
        check_conversion(src, (kilnn_type)other);
}

static void f32_rounds_to_the_nearest_even(void) {
    check_midpoints(KILNN_F16);
    check_midpoints(KILNN_BF16);
    check_midpoints(KILNN_S16);
}

static void nans_of_any_payload_stay_nan_or_become_zero(void) {
    const uint32_t bits[] = {0x7f800001, 0xff800001, 0x7fffffff, 0xffffffff,
                             0x7f80ffff, 0x7fc00000, 0x7fbfffff};
    check_to_every_type(kilnn_dense(bits, KILNN_F32, KILNN_LIST(COUNT_OF(bits))));
}

static int64_t integer_at(const kilnn_tensor *tensor, int index) {
    cursor c = first_of(tensor);
    c.element += index * c.bytes;
    return tensor->type == KILNN_S64 ? ((const int64_t *)tensor->data)[index] : (int64_t)load(&c);
}

static void wide_integers_are_exact_or_saturate(void) {
    const int64_t values[] = {INT64_MIN,
                              INT32_MIN - INT64_C(1),
                              INT32_MIN + 1,
                              -32769,
                              -129,
                              -1,
                              0,
                              128,
                              256,
                              32768,
                              16777217,
                              INT32_MAX - 1,
                              INT32_MAX + INT64_C(1),
                              INT64_C(1) << 32,
                              INT64_MAX};
    const kilnn_tensor s64 = kilnn_dense(values, KILNN_S64, KILNN_LIST(COUNT_OF(values)));
    check_to_every_type(s64);
    check_to_every_type(converted(s64, KILNN_S32));
    const float huge[] = {0x1p63F, -0x1p63F, 0x1.fffffep62F, FLT_MAX};
    const kilnn_tensor from_floats = converted(f32_of(KILNN_LIST(4), huge), KILNN_S64);
    const int64_t expected[] = {INT64_MAX, INT64_MIN, INT64_C(0x7fffff8000000000), INT64_MAX};
    assert_memory_equal(from_floats.data, expected, sizeof expected);
}

static void wide_zero_points_are_exact(void) {
    const int64_t values[] = {INT64_MAX - 5, INT64_MIN + 5, 7};
    kilnn_tensor src = kilnn_dense(values, KILNN_S64, KILNN_LIST(3));
    src.zero_point = one_value(KILNN_S32, 16777217);
    const kilnn_tensor dst = converted(src, KILNN_S64), narrow = converted(src, KILNN_S32);
    assert_true(integer_at(&dst, 0) == INT64_MAX - 16777222 && integer_at(&dst, 1) == INT64_MIN);
    assert_true(integer_at(&narrow, 0) == INT32_MAX && integer_at(&narrow, 2) == -16777210);
}

// With this scale, multiplying by the inverse would round some halves the other way.
static void quantising_divides_by_the_scale(void) {
    const kilnn_tensor src = new_tensor(KILNN_F32, KILNN_LIST(100), DENSE);
    kilnn_tensor dst = new_tensor(KILNN_U8, KILNN_LIST(100), DENSE);
    for (cursor c = first_of(&src); c.index < c.count; advance(&c))
        store(&c, ((double)c.index + 0.5) * 7);
    dst.scale = one_value(KILNN_F32, 7);
    dst.zero_point = one_value(KILNN_U8, 3);
    assert_ok(kilnn_reorder(&(kilnn_reorder_args){src, dst}));
    for (int i = 0; i < 100; i++)
        assert_int_equal(integer_at(&dst, i), i + i % 2 + 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(every_narrow_value_becomes_every_type),
        TEST(f32_rounds_to_the_nearest_even),
        TEST(nans_of_any_payload_stay_nan_or_become_zero),
        TEST(wide_integers_are_exact_or_saturate),
        TEST(wide_zero_points_are_exact),
        TEST(quantising_divides_by_the_scale),
    };
    return RUN_KERNEL_TESTS(tests);
}
