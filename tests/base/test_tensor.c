// Describing tensors, and their views.
#include "support/testing.h"

static const float counting[] = {0, 1, 2, 3, 4, 5};

static void types_and_layouts(void) {
    const char *names[] = {"none", "f32", "f16",  "bf16", "s8", "u8",     "s16",
                           "s32",  "s64", "bool", "s4",   "u4", "unknown"};
    const int bits[] = {0, 32, 16, 16, 8, 8, 16, 32, 64, 8, 4, 4, 0};
    for (int type = 0; type < COUNT_OF(names); type++) {
        assert_string_equal(kilnn_type_name((kilnn_type)type), names[type]);
        assert_int_equal(kilnn_type_bits((kilnn_type)type), bits[type]);
    }
    kilnn_tensor x = kilnn_dense(NULL, KILNN_F32, KILNN_LIST(2, 3, 4, 5));
    assert_list_equal(strides_of(&x), KILNN_LIST(60, 20, 5, 1));
    x = kilnn_channels_last(NULL, KILNN_F32, KILNN_LIST(2, 3, 4, 5));
    assert_list_equal(strides_of(&x), KILNN_LIST(60, 1, 15, 3));
}

static void bytes_problem(void) {
    kilnn_list shape = random_list((int)random_int(0, 5), 0, 5);
    kilnn_tensor x = new_tensor((kilnn_type)random_int(1, KILNN_BOOL), shape, ANY_INPUT);
    size_t bytes;
    assert_ok(kilnn_tensor_bytes(&x, &bytes));
    assert_int_equal(bytes, span_of(&x).bytes);
}

static void bytes_span_the_elements(void) {
    for_each_seed(300, bytes_problem);
}

static void bad_tensors_are_refused(void) {
    const int64_t big = INT64_C(1) << 32;
    const kilnn_tensor bad[] = {
        kilnn_dense(NULL, KILNN_F32, KILNN_LIST(2, -3)),
        kilnn_dense(NULL, KILNN_F32, KILNN_LIST(big, big, big)),
        kilnn_channels_last(NULL, KILNN_F32, KILNN_LIST(2, INT64_MAX, INT64_MAX)),
        kilnn_dense(NULL, KILNN_U8, KILNN_LIST(KILNN_MAX_ELEMENTS + 1)),
        kilnn_dense(NULL, KILNN_F32, (kilnn_list){.count = 13}),
        kilnn_dense(NULL, KILNN_F32, (kilnn_list){.count = -1}),
        kilnn_dense(NULL, (kilnn_type)99, KILNN_LIST(2)),
        kilnn_strided(NULL, KILNN_F32, KILNN_LIST(3), KILNN_LIST(INT64_MAX)),
        kilnn_strided(NULL, KILNN_F32, KILNN_LIST(2), KILNN_LIST(INT64_MIN)),
        kilnn_strided(NULL, KILNN_F32, KILNN_LIST(big, big), KILNN_LIST(0, 0)),
        kilnn_strided(NULL, KILNN_F32, KILNN_LIST(2, 3), KILNN_LIST(1))};
    for (int i = 0; i < COUNT_OF(bad); i++) {
        size_t bytes = 7;
        kilnn_tensor view;
        note(" tensor %d", i);
        assert_invalid(kilnn_tensor_bytes(&bad[i], &bytes), "tensor");
        assert_int_equal(bytes, 7);
        assert_invalid(kilnn_slice(&bad[i], 0, 0, 1, 1, &view), "slice", "src");
    }
}

static void slices_are_pythons(void) {
    const struct {
        int64_t start, stop, step;
        kilnn_list expected;
    } cases[] = {{1, 4, 1, KILNN_LIST(1, 2, 3)},
                 {-2, INT64_MAX, 1, KILNN_LIST(4, 5)},
                 {INT64_MIN, -1, 2, KILNN_LIST(0, 2, 4)},
                 {INT64_MAX, INT64_MIN, -2, KILNN_LIST(5, 3, 1)},
                 {2, -7, -1, KILNN_LIST(2, 1, 0)},
                 {2, -1, -1, KILNN_EMPTY_LIST},
                 {4, 2, 1, KILNN_EMPTY_LIST},
                 {9, 20, 1, KILNN_EMPTY_LIST},
                 {1, 6, INT64_MAX, KILNN_LIST(1)},
                 {4, INT64_MIN, INT64_MIN, KILNN_LIST(4)}};
    kilnn_tensor x = f32_of(KILNN_LIST(1, 6), counting), view;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_ok(kilnn_slice(&x, -1, cases[i].start, cases[i].stop, cases[i].step, &view));
        kilnn_list values = {0};
        for (cursor c = first_of(&view); c.index < c.count; advance(&c))
            values = ref_append(values, (int64_t)load(&c));
        assert_list_equal(values, cases[i].expected);
    }
    x.data = NULL;
    assert_ok(kilnn_slice(&x, 1, 2, 4, 1, &x));
    assert_null(x.data);
}

static void permute_broadcast_and_reshape(void) {
    kilnn_tensor x = f32_of(KILNN_LIST(2, 3), counting), view;
    assert_ok(kilnn_reshape(&x, KILNN_LIST(3, 1, -1), &view));
    assert_list_equal(shape_of(&view), KILNN_LIST(3, 1, 2));
    assert_ok(kilnn_broadcast(&view, KILNN_LIST(1, 3, 2, 2), &view));
    assert_values(&view, 0, 1, 0, 1, 2, 3, 2, 3, 4, 5, 4, 5);
    assert_ok(kilnn_permute(&x, KILNN_LIST(-1, 0), &x));
    assert_values(&x, 0, 3, 1, 4, 2, 5);
    assert_invalid(kilnn_reshape(&x, KILNN_LIST(6), &view), "reshape", "reorder");
    x = kilnn_dense(NULL, KILNN_F32, KILNN_LIST(0, 4));
    assert_ok(kilnn_reshape(&x, KILNN_LIST(2, -1, 5), &view));
    assert_list_equal(shape_of(&view), KILNN_LIST(2, 0, 5));
    assert_invalid(kilnn_reshape(&x, KILNN_LIST(0, -1), &view), "reshape", "-1");
}

// Splitting axes is possible in every layout, and so is joining them again.
static void reshape_problem(void) {
    kilnn_list split = random_list(6, 1, 3), joined = {0};
    for (int i = 0; i < 6; i += 2)
        joined = ref_append(joined, split.values[i] * split.values[i + 1]);
    kilnn_tensor x = random_f32(joined, ANY_INPUT, false), view;
    ref_array expected = values_of(&x);
    expected.shape = split;
    split.values[random_int(0, 5)] = -1;
    assert_ok(kilnn_reshape(&x, split, &view));
    assert_close(&view, &expected);
    assert_ok(kilnn_reshape(&view, joined, &view));
    assert_same_bits(&view, &x);
    if (kilnn_reshape(&x, KILNN_LIST(-1), &view) == KILNN_OK)
        check_values(&view, expected.values, (size_t)expected.count);
}

static void reshape_keeps_row_major_order(void) {
    for_each_seed(300, reshape_problem);
}

static void bad_views_are_refused(void) {
    kilnn_tensor x = f32_of(KILNN_LIST(2, 3), counting), view;
    memset(&view, POISON, sizeof view);
    assert_invalid(kilnn_slice(&x, 7, 0, 1, 1, &view), "slice", "axis", "7");
    assert_invalid(kilnn_slice(&x, -3, 0, 1, 1, &view), "slice", "axis", "-3");
    assert_invalid(kilnn_slice(&x, 0, 0, 1, 0, &view), "slice", "step");
    assert_invalid(kilnn_slice(NULL, 0, 0, 1, 1, &view), "slice", "src");
    assert_invalid(kilnn_slice(&x, 0, 0, 1, 1, NULL), "slice", "view");
    assert_invalid(kilnn_permute(&x, KILNN_LIST(0), &view), "permute", "axes");
    assert_invalid(kilnn_permute(&x, KILNN_LIST(1, -1), &view), "permute", "axes");
    assert_invalid(kilnn_permute(&x, KILNN_LIST(0, 2), &view), "permute", "2");
    assert_invalid(kilnn_broadcast(&x, KILNN_LIST(4, 3), &view), "broadcast", "4");
    assert_invalid(kilnn_broadcast(&x, KILNN_LIST(3), &view), "broadcast");
    assert_invalid(kilnn_broadcast(&x, KILNN_LIST(INT64_MAX, 2, 3), &view), "broadcast");
    assert_invalid(kilnn_reshape(&x, KILNN_LIST(7), &view), "reshape", "7");
    assert_invalid(kilnn_reshape(&x, KILNN_LIST(4, -1), &view), "reshape", "4");
    assert_invalid(kilnn_reshape(&x, KILNN_LIST(-1, -1), &view), "reshape", "-1");
    assert_invalid(kilnn_reshape(&x, KILNN_LIST(INT64_MAX, INT64_MAX, 6), &view), "reshape");
    assert_true(is_poison(&view, sizeof view));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(types_and_layouts),
        TEST(bytes_span_the_elements),
        TEST(bad_tensors_are_refused),
        TEST(slices_are_pythons),
        TEST(permute_broadcast_and_reshape),
        TEST(reshape_keeps_row_major_order),
        TEST(bad_views_are_refused),
    };
    return RUN_TESTS(tests);
}
