// Concat, pad, gather, shuffle and sequence mask put every element where the reference does.
// The references move the elements' numbers, so that all 64 bits of an element can be compared.
#include "reference/arrange.h"
#include "support/testing.h"

enum {
    MAX_ELEMENTS = 1 << 18,
    CONSTANT = 0
};

DEFINE_RUN(concat)
DEFINE_RUN(pad)
DEFINE_RUN(gather)
DEFINE_RUN(shuffle)
DEFINE_RUN(shuffle_backward)
DEFINE_RUN(sequence_mask)

// The bits of a problem's elements, by number.
static uint64_t bits_of[MAX_ELEMENTS];
static int64_t numbered;

// Starts a problem, in which 3 is the constant.
static kilnn_type start_with(kilnn_type type) {
    static const uint64_t three[KILNN_BOOL + 1] = {
        [KILNN_F32] = 0x40400000, [KILNN_F16] = 0x4200, [KILNN_BF16] = 0x4040, [KILNN_BOOL] = 1};
    bits_of[CONSTANT] = three[type] ? three[type] : 3;
    numbered = 1;
    return type;
}

static kilnn_type start_with_any_type(void) {
    return start_with((kilnn_type)random_int(KILNN_F32, KILNN_BOOL));
}

static ref_array fill_and_number(const kilnn_tensor *tensor) {
    ref_array numbers = ref_zeros(shape_of(tensor));
    assert_true(numbered + numbers.count <= MAX_ELEMENTS);
    fill_bits(tensor);
    for (cursor c = first_of(tensor); c.index < c.count; advance(&c)) {
        memcpy(&bits_of[numbered], c.element, (size_t)c.bytes);
        numbers.values[c.index] = (double)numbered++;
    }
    return numbers;
}

static void assert_holds(const kilnn_tensor *tensor, ref_array numbers) {
    assert_list_equal(shape_of(tensor), numbers.shape);
    for (cursor c = first_of(tensor); c.index < c.count; advance(&c))
        if (memcmp(c.element, &bits_of[(int64_t)numbers.values[c.index]], (size_t)c.bytes) != 0)
            fail_test("element %lld is wrong", (long long)c.index);
}

static kilnn_list random_shape(int least_rank) {
    static const int64_t largest[] = {1, 400, 70, 20, 8, 5};
    int rank = (int)random_int(least_rank, COUNT_OF(largest) - 1);
    return random_list(rank, one_in(8) ? 0 : 1, largest[rank]);
}

static int32_t either_name(int axis, int rank) {
    return one_in(2) ? axis : axis - rank;
}

// Inputs become their slices of dst one time in `in_place`.
static void check_concat(kilnn_type type, kilnn_list shape, int axis, const int64_t *sizes,
                         int count, layout from, layout to, int in_place) {
    kilnn_tensor *src = zeroed_memory((size_t)count * sizeof *src);
    ref_array *numbers = zeroed_memory((size_t)count * sizeof *numbers);
    for (int i = 0; i < count; i++) {
        shape.values[axis] = sizes[i];
        src[i] = new_tensor(type, shape, from);
    }
    kilnn_concat_args args = {
        .src = src, .src_count = count, .axis = either_name(axis, shape.count)};
    assert_ok(kilnn_concat_shape(&args, &shape));
    args.dst = new_tensor(type, shape, to);
    for (int64_t i = 0, start = 0; i < count; start += sizes[i++]) {
        if (in_place && one_in(in_place))
            assert_ok(kilnn_slice(&args.dst, axis, start, start + sizes[i], 1, &src[i]));
        numbers[i] = fill_and_number(&src[i]);
    }
    run_concat(&args, &args.dst, 1);
    assert_holds(&args.dst, ref_concat(numbers, count, axis));
}

static void random_concat(void) {
    kilnn_list shape = random_shape(1);
    int axis = (int)random_int(0, shape.count - 1);
    kilnn_list sizes = random_list((int)random_int(1, 5), 0, shape.values[axis]);
    check_concat(start_with_any_type(), shape, axis, sizes.values, sizes.count, ANY_OUTPUT,
                 ANY_OUTPUT, 5);
}

static void concat_of_random_inputs(void) {
    for_each_seed(300, random_concat);
}

static void concat_of_empty_narrow_and_many_inputs(void) {
    check_concat(start_with(KILNN_F32), KILNN_LIST(4, 0, 16), 1, (int64_t[]){6, 3, 0, 9}, 4, DENSE,
                 DENSE, 0);
    check_concat(start_with(KILNN_F32), KILNN_LIST(2, 0, 50, 51), 1, (int64_t[]){32, 1}, 2,
                 CHANNELS_LAST, CHANNELS_LAST, 0);
    check_concat(start_with(KILNN_S64), KILNN_LIST(0, 5000), 0, (int64_t[]){0, 9, 0, 0, 1, 12, 0},
                 7, ANY_INPUT, DENSE, 0);
    int64_t sizes[300];
    for (int i = 0; i < COUNT_OF(sizes); i++)
        sizes[i] = i % 3;
    check_concat(start_with(KILNN_U8), KILNN_LIST(3, 0), 1, sizes, COUNT_OF(sizes), DENSE, DENSE,
                 2);
}

static void check_pad(kilnn_pad_args args) {
    ref_array numbers = fill_and_number(&args.src);
    note_tensor("src", &args.src);
    note_list("before", args.before);
    note_list("after", args.after);
    note(" mode %d", args.mode);
    args.value.real = 3;
    kilnn_list shape;
    assert_ok(kilnn_pad_shape(&args, &shape));
    args.dst = new_tensor(args.src.type, shape, ANY_OUTPUT);
    run_pad(&args, &args.dst, 1);
    assert_holds(&args.dst, ref_pad(&numbers, args.before, args.after, args.mode, CONSTANT));
}

static void random_pad(void) {
    kilnn_list shape = random_shape(0);
    kilnn_pad_args args = {.mode = (kilnn_pad_mode)random_int(KILNN_PAD_CONSTANT, KILNN_PAD_WRAP)};
    for (int axis = 0; axis < shape.count; axis++) {
        int64_t size = shape.values[axis], most = shape.count < 3 ? 90 : shape.count < 5 ? 5 : 2;
        bool repeats = args.mode != KILNN_PAD_CONSTANT, plain = one_in(4) || (repeats && !size);
        int64_t before = plain ? 0 : random_int(repeats ? 1 - size : -size - 1, most);
        int64_t left = repeats ? size - 1 + (before < 0 ? before : 0) : size + before;
        args.before = ref_append(args.before, before);
        args.after = ref_append(args.after, plain ? 0 : random_int(-left, most));
    }
    args.src = new_tensor(start_with_any_type(), shape, ANY_INPUT);
    check_pad(args);
}

static void pad_by_random_amounts(void) {
    for_each_seed(400, random_pad);
}

static void pad_in_tiles_and_on_every_axis(void) {
    const kilnn_list twos = KILNN_LIST(2, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1);
    for (kilnn_pad_mode mode = KILNN_PAD_CONSTANT; mode <= KILNN_PAD_WRAP; mode++) {
        check_pad((kilnn_pad_args){
            .src = new_tensor(start_with(KILNN_S64), KILNN_LIST(3, 130, 120), DENSE),
            .before = KILNN_LIST(1, 40, -3),
            .after = KILNN_LIST(0, 7, 9),
            .mode = mode});
        check_pad((kilnn_pad_args){.src = new_tensor(start_with(KILNN_F32), twos, DENSE),
                                   .after = KILNN_LIST(3, 3, 3, 3, 1, 1, 1, 1, 1, 0, 0, 1),
                                   .mode = mode});
        end_problem();
    }
}

static void pad_modes_are_those_of_numpy(void) {
    static const double expected[][9] = {{7, 7, 7, 1, 2, 3, 7, 7, 7},
                                         {1, 1, 1, 1, 2, 3, 3, 3, 3},
                                         {2, 3, 2, 1, 2, 3, 2, 1, 2},
                                         {1, 2, 3, 1, 2, 3, 1, 2, 3}};
    kilnn_pad_args args = {.src = f32_of(KILNN_LIST(3), (float[]){1, 2, 3}),
                           .dst = new_tensor(KILNN_F32, KILNN_LIST(9), DENSE),
                           .before = KILNN_LIST(3),
                           .after = KILNN_LIST(3),
                           .value.integer = 7};
    for (; args.mode <= KILNN_PAD_WRAP; args.mode++) {
        assert_ok(kilnn_pad(&args));
        check_values(&args.dst, expected[args.mode], 9);
    }
}

static void check_gather(kilnn_type type, kilnn_list shape, int axis, kilnn_list picks, layout from,
                         layout to) {
    kilnn_gather_args args = {.src = new_tensor(type, shape, from),
                              .indices =
                                  new_tensor(one_in(2) ? KILNN_S32 : KILNN_S64, picks, ANY_INPUT),
                              .axis = either_name(axis, shape.count)};
    fill_integers(&args.indices, -shape.values[axis], shape.values[axis] - 1);
    ref_array numbers = fill_and_number(&args.src), indices = values_of(&args.indices);
    assert_ok(kilnn_gather_shape(&args, &shape));
    args.dst = new_tensor(type, shape, to);
    run_gather(&args, &args.dst, 1);
    assert_holds(&args.dst, ref_gather(&numbers, &indices, axis));
}

static void random_gather(void) {
    kilnn_list shape = random_shape(1);
    int axis = (int)random_int(0, shape.count - 1);
    kilnn_list picks = shape.values[axis] ? random_shape_of_rank(0, 2, 8, 6) : KILNN_LIST(0);
    bool dense = one_in(2);
    check_gather(start_with_any_type(), shape, axis, picks, dense ? DENSE : ANY_INPUT,
                 dense ? DENSE : ANY_OUTPUT);
}

static void gather_of_random_indices(void) {
    for_each_seed(400, random_gather);
    check_gather(start_with(KILNN_F32), KILNN_LIST(50, 77), 0, KILNN_LIST(3, 700), DENSE, DENSE);
    check_gather(start_with(KILNN_S64), KILNN_LIST(60, 90), 1, KILNN_LIST(1300), DENSE, DENSE);
    check_gather(start_with(KILNN_F32), KILNN_LIST(2, 5, 9, 11), 1, KILNN_LIST(600), CHANNELS_LAST,
                 DENSE);
}

static void check_shuffle(kilnn_type type, kilnn_list shape, int axis, int64_t groups, layout from,
                          layout to) {
    kilnn_shuffle_args args = {.src = new_tensor(type, shape, from),
                               .axis = KILNN_LIST(either_name(axis, shape.count)),
                               .groups = groups};
    ref_array numbers = fill_and_number(&args.src);
    assert_ok(kilnn_shuffle_shape(&args, &shape));
    args.dst = new_tensor(type, shape, to);
    run_shuffle(&args, &args.dst, 1);
    assert_holds(&args.dst, ref_shuffle(&numbers, axis, groups));
    // The gradient of a permutation is its inverse.
    kilnn_shuffle_backward_args back = {args.dst, new_tensor(type, shape, to), args.axis, groups};
    run_shuffle_backward(&back, &back.src_grad, 1);
    assert_holds(&back.src_grad, numbers);
}

static void random_shuffle(void) {
    kilnn_list shape = random_shape(1);
    int axis = (int)random_int(0, shape.count - 1);
    int64_t groups = random_int(1, 9);
    shape.values[axis] *= groups;
    check_shuffle(start_with_any_type(), shape, axis, groups, ANY_INPUT, ANY_OUTPUT);
}

static void shuffle_and_back(void) {
    for_each_seed(200, random_shuffle);
    for (int64_t groups = 2; groups <= 8; groups++)
        for (int64_t members = 1; members < 60; members += 11)
            check_shuffle(start_with(KILNN_F32),
                          KILNN_LIST(2, groups * members, groups == 2 ? 170 : 5), 1, groups,
                          CHANNELS_LAST, CHANNELS_LAST);
}

static void check_sequence_mask(kilnn_type type, kilnn_list shape, int axis, int batch_axis) {
    bool in_place = one_in(3);
    kilnn_sequence_mask_args args = {
        .src = new_tensor(type, shape, in_place ? ANY_OUTPUT : ANY_INPUT),
        .lengths = new_tensor(one_in(2) ? KILNN_S32 : KILNN_S64,
                              KILNN_LIST(shape.values[batch_axis]), ANY_INPUT),
        .axis = either_name(axis, shape.count),
        .batch_axis = either_name(batch_axis, shape.count),
        .value.integer = 3};
    fill_integers(&args.lengths, 0, shape.values[axis]);
    ref_array numbers = fill_and_number(&args.src), lengths = values_of(&args.lengths);
    assert_ok(kilnn_sequence_mask_shape(&args, &shape));
    args.dst = in_place ? args.src : new_tensor(type, shape, ANY_OUTPUT);
    run_sequence_mask(&args, &args.dst, 1);
    assert_holds(&args.dst, ref_sequence_mask(&numbers, &lengths, axis, batch_axis, CONSTANT));
}

static void random_sequence_mask(void) {
    kilnn_list shape = random_shape(2), axes = random_permutation(shape.count);
    check_sequence_mask(start_with_any_type(), shape, (int)axes.values[0], (int)axes.values[1]);
}

static void sequence_mask_of_random_lengths(void) {
    for_each_seed(400, random_sequence_mask);
    for (int axis = 0; axis < 3; axis++)
        check_sequence_mask(start_with(KILNN_S64), KILNN_LIST(45, 46, 47), axis, (axis + 1) % 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(concat_of_random_inputs),
        TEST(concat_of_empty_narrow_and_many_inputs),
        TEST(pad_by_random_amounts),
        TEST(pad_in_tiles_and_on_every_axis),
        TEST(pad_modes_are_those_of_numpy),
        TEST(gather_of_random_indices),
        TEST(shuffle_and_back),
        TEST(sequence_mask_of_random_lengths),
    };
    return RUN_KERNEL_TESTS(tests);
}
