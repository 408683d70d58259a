// Which views of one buffer count as overlapping.
#include "support/testing.h"

enum {
    SIDE = 9
};

// A random box of the given shape, with steps, in a square tensor.
static kilnn_tensor random_view(const kilnn_tensor *whole, kilnn_list shape) {
    kilnn_tensor view = *whole;
    if (one_in(3))
        assert_ok(kilnn_permute(&view, KILNN_LIST(1, 0), &view));
    for (int axis = 0; axis < 2; axis++) {
        int64_t step = random_int(1, 3), reach = (shape.values[axis] - 1) * step + 1;
        int64_t start = random_int(0, SIDE - reach);
        assert_ok(kilnn_slice(&view, axis, start, start + reach, step, &view));
        if (one_in(4))
            assert_ok(kilnn_slice(&view, axis, INT64_MAX, INT64_MIN, -1, &view));
    }
    return view;
}

static void pair_of_views(void) {
    kilnn_tensor whole = new_tensor(KILNN_F32, KILNN_LIST(SIDE, SIDE), DENSE);
    kilnn_list shape = random_list(2, 1, 3);
    kilnn_reorder_args args = {random_view(&whole, shape), random_view(&whole, shape)};
    int64_t shared = 0, in_place = 0;
    for (cursor a = first_of(&args.src); a.index < a.count; advance(&a))
        for (cursor b = first_of(&args.dst); b.index < b.count; advance(&b)) {
            shared += a.element == b.element;
            in_place += a.element == b.element && a.index == b.index;
        }
    if (shared == 0 || in_place == ref_count(shape))
        assert_ok(kilnn_reorder(&args));
    else
        assert_invalid(kilnn_reorder(&args), "dst", "src", "overlap");
}

static void views_are_refused_exactly_when_they_share_an_element(void) {
    for_each_seed(3000, pair_of_views);
}

static void long_views_with_different_steps_may_interleave(void) {
    kilnn_tensor whole = new_tensor(KILNN_F32, KILNN_LIST(1 << 20), DENSE);
    kilnn_reorder_args args;
    assert_ok(kilnn_slice(&whole, 0, 0, 1 << 19, 2, &args.src));
    assert_ok(kilnn_slice(&whole, 0, 1, INT64_MAX, 4, &args.dst));
    assert_ok(kilnn_reorder(&args));
}

static void leading_axes_of_size_one_do_not_matter_in_place(void) {
    kilnn_tensor sum = f32_of(KILNN_LIST(1, 2), (float[]){10, 20});
    kilnn_matmul_args args = {.src = f32_of(KILNN_LIST(1, 1, 1), (float[]){2}),
                              .weights = f32_of(KILNN_LIST(1, 2), (float[]){3, 4}),
                              .dst = kilnn_dense(sum.data, KILNN_F32, KILNN_LIST(1, 1, 2)),
                              .post = KILNN_POST(kilnn_post_add(&sum))};
    assert_ok(kilnn_matmul(&args));
    assert_true(*f32_at(&sum, KILNN_LIST(0, 0)) == 16 && *f32_at(&sum, KILNN_LIST(0, 1)) == 28);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(views_are_refused_exactly_when_they_share_an_element),
        TEST(long_views_with_different_steps_may_interleave),
        TEST(leading_axes_of_size_one_do_not_matter_in_place),
    };
    return RUN_TESTS(tests);
}
