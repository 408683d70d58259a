// Copies between layouts keep every bit, for every size of element.
#include "support/testing.h"

static const kilnn_type one_type_per_size[] = {KILNN_U8, KILNN_BF16, KILNN_F32, KILNN_S64};

DEFINE_RUN(reorder)

static void check_copy(kilnn_tensor src, layout order) {
    kilnn_reorder_args args = {.src = src, .dst = new_tensor(src.type, shape_of(&src), order)};
    note_tensor("src", &args.src);
    note_tensor("dst", &args.dst);
    kilnn_list shape;
    assert_ok(kilnn_reorder_shape(&args, &shape));
    assert_list_equal(shape, shape_of(&src));
    run_reorder(&args, &args.dst, 1);
    assert_same_bits(&args.dst, &src);
}

static void check_reorder(kilnn_type type, kilnn_list shape, layout from, layout to) {
    kilnn_tensor src = new_tensor(type, shape, from);
    fill_bits(&src);
    check_copy(src, to);
    end_problem();
}

static void random_problem(void) {
    static const int64_t largest[KILNN_MAX_RANK + 1] = {1, 300, 90, 30, 12, 7, 4, 3, 3, 2, 2, 2, 2};
    int rank = (int)random_int(0, one_in(3) ? KILNN_MAX_RANK : 4);
    kilnn_list shape = random_list(rank, 1, largest[rank]);
    check_reorder((kilnn_type)random_int(KILNN_F32, KILNN_BOOL), shape, ANY_INPUT, ANY_OUTPUT);
}

static void random_layouts(void) {
    for_each_seed(800, random_problem);
}

static void every_transposed_tile_size(void) {
    for (int i = 0; i < COUNT_OF(one_type_per_size); i++)
        for (int64_t rows = 1; rows <= 18; rows++)
            for (int64_t columns = 1; columns <= 18; columns++)
                if (sweep_includes_next())
                    check_reorder(one_type_per_size[i], KILNN_LIST(rows, columns), DENSE,
                                  TRANSPOSED);
}

static void every_small_step(void) {
    for (int i = 0; i < COUNT_OF(one_type_per_size); i++)
        for (int64_t step = 2; step <= 5; step++)
            for (int64_t count = 1; count <= 35; count++) {
                kilnn_tensor src =
                    new_tensor(one_type_per_size[i], KILNN_LIST(19, (count - 1) * step + 1), DENSE);
                fill_bits(&src);
                assert_ok(kilnn_slice(&src, 1, 0, INT64_MAX, step, &src));
                check_copy(src, DENSE);
                check_copy(src, TRANSPOSED);
                end_problem();
            }
}

static void large_images(void) {
    const kilnn_list shapes[] = {KILNN_LIST(2, 67, 45, 47), KILNN_LIST(1, 3, 300, 301)};
    for (int i = 0; i < 2 * COUNT_OF(one_type_per_size); i++) {
        check_reorder(one_type_per_size[i / 2], shapes[i % 2], DENSE, CHANNELS_LAST);
        check_reorder(one_type_per_size[i / 2], shapes[i % 2], CHANNELS_LAST, DENSE);
    }
    check_reorder(KILNN_F32, KILNN_LIST(600001), DENSE, DENSE);
    check_reorder(KILNN_F32, KILNN_LIST(501, 503), GAPS_AND_NEGATIVE_STRIDES, GAPS);
}

static void many_small_images(void) {
    for (int i = 0; i < COUNT_OF(one_type_per_size); i++)
        check_reorder(one_type_per_size[i], KILNN_LIST(300, 3, 7), DENSE, TRANSPOSED);
}

// Long copies avoid the string instructions there.
static void dst_just_past_src_in_a_page(void) {
    const int64_t count = 12288;
    const kilnn_tensor both = new_tensor(KILNN_U8, KILNN_LIST(2 * count + 5), DENSE);
    fill_bits(&both);
    kilnn_reorder_args args;
    assert_ok(kilnn_slice(&both, 0, 0, count, 1, &args.src));
    assert_ok(kilnn_slice(&both, 0, -count, INT64_MAX, 1, &args.dst));
    assert_ok(kilnn_reorder(&args));
    assert_same_bits(&args.dst, &args.src);
}

static void empty_tensors_need_no_data(void) {
    check_reorder(KILNN_F32, KILNN_LIST(0, 3, 224, 224), DENSE, CHANNELS_LAST);
    check_reorder(KILNN_U8, KILNN_LIST(0, 4), DENSE, TRANSPOSED);
}

static void a_copy_onto_itself_changes_nothing(void) {
    kilnn_tensor x = random_f32(KILNN_LIST(5, 33), GAPS, false);
    snapshot before = take_snapshot(&x);
    assert_ok(kilnn_reorder(&(kilnn_reorder_args){.src = x, .dst = x}));
    assert_matches(&before, "a copy onto itself");
}

static void check_concatenation(kilnn_list shape, kilnn_list channels, layout order) {
    kilnn_tensor whole = new_tensor(KILNN_F32, shape, order);
    kilnn_reorder_args parts[KILNN_MAX_RANK];
    int64_t start = 0;
    for (int i = 0; i < channels.count; i++) {
        shape.values[1] = channels.values[i];
        parts[i] = (kilnn_reorder_args){.src = random_f32(shape, order, false)};
        assert_ok(kilnn_slice(&whole, 1, start, start + channels.values[i], 1, &parts[i].dst));
        assert_ok(kilnn_reorder(&parts[i]));
        start += channels.values[i];
    }
    for (int i = 0; i < channels.count; i++)
        assert_same_bits(&parts[i].dst, &parts[i].src);
}

static void slices_concatenate(void) {
    check_concatenation(KILNN_LIST(4, 18, 16), KILNN_LIST(6, 3, 0, 9), DENSE);
    check_concatenation(KILNN_LIST(2, 33, 5, 5), KILNN_LIST(32, 1), CHANNELS_LAST);
}

static void offsets_past_32_bits(void) {
    const int64_t rows = 40, columns = INT64_C(1) << 27;
    void *memory = sparse_memory((size_t)(rows * columns));
    kilnn_tensor huge = kilnn_dense(memory, KILNN_U8, KILNN_LIST(rows, columns)), part;
    assert_ok(kilnn_slice(&huge, 1, -70, INT64_MAX, 1, &part));
    fill_bits(&part);
    check_copy(part, DENSE);
    check_copy(part, TRANSPOSED);

    kilnn_tensor fresh = new_tensor(KILNN_U8, shape_of(&part), TRANSPOSED);
    fill_bits(&fresh);
    assert_ok(kilnn_reorder(&(kilnn_reorder_args){.src = fresh, .dst = part}));
    assert_same_bits(&part, &fresh);

    assert_ok(kilnn_reshape(&huge, KILNN_LIST(-1), &part));
    assert_ok(kilnn_slice(&part, 0, -70, INT64_MAX, 1, &part));
    assert_ptr_equal(part.data, (char *)memory + rows * columns - 70);
    check_copy(part, DENSE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(random_layouts),
        TEST(every_transposed_tile_size),
        TEST(every_small_step),
        TEST(large_images),
        TEST(many_small_images),
        TEST(dst_just_past_src_in_a_page),
        TEST(empty_tensors_need_no_data),
        TEST(a_copy_onto_itself_changes_nothing),
        TEST(slices_concatenate),
        TEST(offsets_past_32_bits),
    };
    return RUN_KERNEL_TESTS(tests);
}
