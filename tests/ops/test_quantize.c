// Reorders between all types, with scales and zero points along any axes, give exactly what the
// same steps give in f32.
#include "support/testing.h"

// A tensor for the library, and the same with a byte for each 4-bit element or gap.
typedef struct twin {
    kilnn_tensor real, wide;
    span memory;
} twin;

static bool is_4_bit(kilnn_type type) {
    return kilnn_type_bits(type) == 4;
}

static twin new_twin(kilnn_type type, kilnn_list shape, layout order) {
    if (is_4_bit(type))
        keep_near();
    twin t = {.wide = new_tensor(!is_4_bit(type)    ? type
                                 : type == KILNN_S4 ? KILNN_S8
                                                    : KILNN_U8,
                                 shape, order)};
    t.real = t.wide;
    t.real.type = type;
    t.memory = span_of(&t.wide);
    if (is_4_bit(type)) {
        const size_t below = (size_t)((unsigned char *)t.wide.data - t.memory.start);
        t.memory.bytes = (t.memory.bytes + below % 2 + 1) / 2;
        t.memory.start = guarded_memory(t.memory.bytes);
        t.real.data = t.memory.start + (below + 1) / 2;
    }
    return t;
}

// Writes the wide elements into `memory`, which is the real tensor's or a copy of it.
static void narrow_into(const twin *t, unsigned char *memory) {
    unsigned char *data = memory + ((unsigned char *)t->real.data - t->memory.start);
    for (cursor c = first_of(&t->wide); c.index < c.count; advance(&c)) {
        const ptrdiff_t at = c.element - (unsigned char *)t->wide.data;
        if (!is_4_bit(t->real.type))
            memmove(data + at, c.element, (size_t)c.bytes);
        else if (at % 2)
            data[(at - 1) / 2] = (unsigned char)((data[(at - 1) / 2] & 15) | *c.element << 4);
        else
            data[at / 2] = (unsigned char)((data[at / 2] & 0xf0) | (*c.element & 15));
    }
}

static void fill_twin(const twin *t, double low, double high) {
    for (cursor c = first_of(&t->wide); c.index < c.count; advance(&c))
        store(&c, nearest_in(t->real.type, random_real(low, high)));
    narrow_into(t, t->memory.start);
}

static kilnn_list random_group_counts(kilnn_list shape) {
    kilnn_list counts = {0};
    for (int axis = one_in(2) ? 0 : (int)random_int(0, shape.count); axis < shape.count; axis++) {
        int64_t count = one_in(2)   ? 1
                        : one_in(2) ? shape.values[axis]
                                    : random_int(1, shape.values[axis]);
        while (count > 1 && shape.values[axis] % count)
            count--;
        counts = ref_append(counts, count);
    }
    return counts;
}

// They have this shape, or if they vary, random ones.
static void add_parameters(twin *t, bool is_output, kilnn_list shape, bool varies) {
    static const kilnn_type zero_points[] = {KILNN_S32, KILNN_U8,  KILNN_S8, KILNN_S4,
                                             KILNN_U4,  KILNN_F32, KILNN_F16};
    for (int is_scale = 0; is_scale < 2; is_scale++) {
        if (one_in(2))
            continue;
        const kilnn_list counts = varies ? random_group_counts(shape_of(&t->wide)) : shape;
        const twin p =
            new_twin(is_scale ? random_float_type() : zero_points[random_int(0, is_output ? 4 : 6)],
                     counts, ANY_INPUT);
        // Equal scales would make it a copy, without the roundings.
        const double least = is_output ? 3.1 : 1.1;
        fill_twin(&p, is_scale ? least : -9, is_scale ? least + 1.8 : 9);
        note_tensor(is_scale ? "scale" : "zero_point", &p.real);
        *(is_scale ? &t->real.scale : &t->real.zero_point) = kept(p.real);
        *(is_scale ? &t->wide.scale : &t->wide.zero_point) = kept(p.wide);
    }
}

// Sets the tensor's own scale or zero point aside, to read the other through `decoded`.
static double parameter(cursor c, bool is_scale) {
    kilnn_tensor alone = *c.tensor;
    *(is_scale ? &alone.zero_point : &alone.scale) = NULL;
    c.tensor = &alone;
    return is_scale ? decoded(&c, 1) : -decoded(&c, 0);
}

static double expected_number(const cursor *from, const cursor *to, kilnn_type type) {
    float value = (float)load(from) - (float)parameter(*from, false);
    value = value * (float)parameter(*from, true) / (float)parameter(*to, true);
    if (!is_float_type(type) && type != KILNN_BOOL)
        value = nearbyintf(value);
    return nearest_in(type, value + (float)parameter(*to, false));
}

static kilnn_status call(const void *args) {
    return kilnn_reorder(args);
}

static void check(const twin *src, const twin *dst) {
    const kilnn_reorder_args args = {src->real, dst->real};
    note_tensor("src", &args.src);
    note_tensor("dst", &args.dst);
    ref_array expected = ref_zeros(shape_of(&args.src));
    cursor from = first_of(&src->wide);
    for (cursor to = first_of(&dst->wide); to.index < to.count; advance(&to), advance(&from))
        expected.values[to.index] = expected_number(&from, &to, args.dst.type);
    const kilnn_tensor bytes =
        kilnn_dense(dst->memory.start, KILNN_U8, KILNN_LIST((int64_t)dst->memory.bytes));
    const snapshot wanted = take_snapshot(is_4_bit(args.dst.type) ? &bytes : &args.dst);
    kilnn_tensor numbers = dst->wide;
    numbers.scale = numbers.zero_point = NULL;
    kilnn_plan *plan;
    assert_ok(kilnn_reorder_plan(&args, &plan));
    run_every_way(plan, call, &args, is_4_bit(args.dst.type) ? &bytes : &args.dst, 1);
    if (!is_4_bit(args.dst.type)) {
        assert_close(&numbers, &expected);
        return;
    }
    for (cursor c = first_of(&numbers); c.index < c.count; advance(&c))
        store(&c, expected.values[c.index]);
    narrow_into(dst, wanted.copy);
    assert_matches(&wanted, "a wrong element, or a write between them,");
}

static kilnn_list random_shape(void) {
    static const int64_t largest[] = {1, 300, 70, 18, 8, 5};
    const int rank = (int)random_int(0, 5);
    kilnn_list shape = random_list(rank, 1, largest[rank]);
    if (rank && one_in(5))
        stretch_an_axis(&shape, 1 + random_int(1, 50000 / ref_count(shape)));
    return shape;
}

static kilnn_type random_type(void) {
    return one_in(4) ? KILNN_F32 : (kilnn_type)random_int(KILNN_F32, KILNN_U4);
}

static void random_problem(void) {
    const kilnn_list shape = random_shape();
    twin dst = new_twin(random_type(), shape, ANY_OUTPUT),
         src = new_twin(random_type(), shape, ANY_INPUT);
    if (kilnn_type_bits(src.real.type) == kilnn_type_bits(dst.real.type) && one_in(3)) {
        note(" in place");
        const kilnn_type real = src.real.type, wide = src.wide.type;
        src = dst;
        src.real.type = real;
        src.wide.type = wide;
    }
    const double range = is_4_bit(src.real.type) || is_4_bit(dst.real.type) ? 20 : 400;
    fill_twin(&src, -range, range);
    const bool varies = !one_in(3);
    if (!one_in(3))
        add_parameters(&src, false, KILNN_EMPTY_LIST, varies);
    if (!one_in(3))
        add_parameters(&dst, true, KILNN_EMPTY_LIST, varies);
    check(&src, &dst);
}

static void random_problems_are_exact(void) {
    for_each_seed(1200, random_problem);
    assert_reached("rows");
    assert_reached("interleave");
    assert_reached("transpose");
    assert_reached("tiles");
}

static void long_rows_problem(void) {
    const int64_t groups = random_int(1, 4);
    const kilnn_list shape = KILNN_LIST(groups * random_int(1, 3), random_int(1400, 4500));
    twin both[] = {new_twin(random_type(), shape, DENSE), new_twin(random_type(), shape, DENSE)};
    fill_twin(both, -40, 40);
    for (int i = 0; i < 2; i++)
        add_parameters(&both[i], i, one_in(4) ? KILNN_EMPTY_LIST : KILNN_LIST(groups, 1), false);
    check(&both[0], &both[1]);
}

static void long_rows_have_their_own_scales(void) {
    for_each_seed(60, long_rows_problem);
}

static int tasks_for_4_bit_rows(int64_t pitch) {
    const kilnn_list shape = KILNN_LIST(200, 2501);
    const kilnn_reorder_args args = {
        random_f32(shape, DENSE, false),
        kilnn_strided(guarded_memory(100 * (size_t)pitch), KILNN_S4, shape, KILNN_LIST(pitch, 1))};
    kilnn_plan *plan;
    assert_ok(kilnn_reorder_plan(&args, &plan));
    int tasks = 0;
    const kilnn_thread_pool pool = reversed_pool(4, &tasks);
    run_with_scratch(plan, 4, &pool);
    kilnn_plan_destroy(plan);
    return tasks;
}

static void threads_share_no_byte(void) {
    assert_int_equal(tasks_for_4_bit_rows(2501), 4);
    assert_int_equal(tasks_for_4_bit_rows(2502), 4);
    assert_int_equal(tasks_for_4_bit_rows(2503), 0);
}

// Converting while packing and unpacking is the same as converting plain weights.
static void packed_problem(void) {
    const kilnn_type type = (kilnn_type[]){KILNN_F32, KILNN_BF16, KILNN_S8}[random_int(0, 2)];
    const int64_t out = random_int(1, 90);
    const kilnn_list shape = KILNN_LIST(out, random_int(1, 20), 3, 3);
    kilnn_conv_args conv = {
        .src = new_tensor(type, KILNN_LIST(1, shape.values[1], 8, 8), CHANNELS_LAST),
        .weights = new_tensor(type, shape, DENSE)};
    if (type == KILNN_S8) {
        conv.weights.scale = kept(new_tensor(KILNN_F32, KILNN_LIST(out, 1, 1, 1), DENSE));
        fill_uniform(conv.weights.scale, 0.005, 0.02);
    }
    const kilnn_tensor given = random_coded(random_float_or_byte_type(), shape, ANY_INPUT);
    kilnn_tensor packed, numbers = conv.weights, back = new_tensor(KILNN_F16, shape, ANY_OUTPUT);
    assert_ok(kilnn_conv_packed_layout(&conv, &packed));
    packed = pack_weights(&given, packed);
    assert_ok(kilnn_reorder(&(kilnn_reorder_args){given, conv.weights}));
    numbers.data = new_tensor(type, shape, DENSE).data;
    assert_ok(kilnn_reorder(&(kilnn_reorder_args){packed, numbers}));
    assert_same_bits(&numbers, &conv.weights);
    const kilnn_tensor expected = new_tensor(KILNN_F16, shape, DENSE);
    assert_ok(kilnn_reorder(&(kilnn_reorder_args){conv.weights, expected}));
    assert_ok(kilnn_reorder(&(kilnn_reorder_args){packed, back}));
    assert_same_bits(&back, &expected);
}

static void packed_4_bit_problem(void) {
    const int64_t groups = random_int(1, 4), columns = random_int(1, 90);
    const kilnn_list shape = KILNN_LIST(32 * groups, columns);
    kilnn_matmul_args matmul = {
        .src = new_tensor(KILNN_F32, KILNN_LIST(1, 32 * groups), DENSE),
        .weights = new_twin(one_in(2) ? KILNN_S4 : KILNN_U4, shape, ANY_OUTPUT).real};
    matmul.weights.scale = kept(new_tensor(KILNN_F32, KILNN_LIST(groups, columns), DENSE));
    fill_uniform(matmul.weights.scale, 0.05, 0.2);
    const kilnn_tensor given = random_f32(shape, ANY_INPUT, false),
                       back = new_tensor(KILNN_F32, shape, ANY_OUTPUT),
                       expected = new_tensor(KILNN_F32, shape, DENSE);
    kilnn_tensor packed;
    assert_ok(kilnn_matmul_packed_layout(&matmul, &packed));
    assert_ok(kilnn_reorder(&(kilnn_reorder_args){pack_weights(&given, packed), back}));
    assert_ok(kilnn_reorder(&(kilnn_reorder_args){given, matmul.weights}));
    assert_ok(kilnn_reorder(&(kilnn_reorder_args){matmul.weights, expected}));
    assert_same_bits(&back, &expected);
}

static void packed_weights_convert(void) {
    for_each_seed(30, packed_4_bit_problem);
    for_each_seed(60, packed_problem);
}

static void bad_parameters_are_named(void) {
    const kilnn_list shape = KILNN_LIST(4, 6);
    kilnn_reorder_args args = {random_f32(shape, DENSE, false), new_tensor(KILNN_S8, shape, DENSE)};
    args.dst.scale = kept(random_f32(KILNN_LIST(4), DENSE, false));
    assert_invalid(kilnn_reorder(&args), "dst.scale", "(4)", "divide");
    args.dst.scale = NULL;
    args.dst.zero_point = one_value(KILNN_F32, 1);
    assert_unsupported(kilnn_reorder(&args), "dst.zero_point", "integer");
    args.dst = kilnn_dense(args.src.data, KILNN_BF16, shape);
    assert_invalid(kilnn_reorder(&args), "overlaps");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(random_problems_are_exact), TEST(long_rows_have_their_own_scales),
        TEST(threads_share_no_byte),     TEST(packed_weights_convert),
        TEST(bad_parameters_are_named),
    };
    return RUN_KERNEL_TESTS(tests);
}
