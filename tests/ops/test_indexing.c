// Top-k, gathers and scatters, nonzero, running sums, ranges and triangles, against naive loops.
#include "support/testing.h"

static kilnn_type any_type(void) {
    return (kilnn_type)random_int(KILNN_F32, KILNN_BOOL);
}

static kilnn_type index_type(void) {
    return one_in(2) ? KILNN_S32 : KILNN_S64;
}

static kilnn_list small_shape(int least_rank) {
    kilnn_list shape = random_shape_of_rank(least_rank, 4, 10, 5);
    if (shape.count && one_in(3))
        resize_an_axis(&shape, 30, one_in(4) ? 700 : 80);
    return shape;
}

static kilnn_tensor small_numbers(kilnn_type type, kilnn_list shape, layout order) {
    const kilnn_tensor t = new_tensor(type, shape, order);
    fill_integers(&t, type == KILNN_U8 || type == KILNN_BOOL ? 0 : -9, type == KILNN_BOOL ? 1 : 9);
    return t;
}

static int64_t position_of(kilnn_list shape, kilnn_list at) {
    int64_t position = 0;
    for (int axis = 0; axis < shape.count; axis++)
        position = position * shape.values[axis] + at.values[axis];
    return position;
}

DEFINE_RUN(top_k)
DEFINE_RUN(gather_elements)
DEFINE_RUN(gather_nd)
DEFINE_RUN(scatter_elements)
DEFINE_RUN(scatter_nd)
DEFINE_RUN(nonzero)
DEFINE_RUN(cumsum)
DEFINE_RUN(triangle)

static bool is_larger(double a, double b) {
    return a > b || (isnan(a) && !isnan(b));
}

static void top_k_problem(void) {
    const kilnn_list shape = small_shape(1);
    const int axis = (int)random_int(0, shape.count - 1);
    kilnn_top_k_args args = {
        .src = small_numbers(any_type(), shape, ANY_INPUT),
        .axis = KILNN_LIST(axis),
        .smallest = one_in(2),
        .k = random_int(0, shape.values[axis] > 40 && one_in(2) ? 6 : shape.values[axis])};
    for (cursor c = first_of(&args.src); c.index < c.count && is_float_type(args.src.type);
         advance(&c))
        store(&c, one_in(90)   ? NAN
                  : one_in(50) ? -0.0
                  : one_in(2)  ? load(&c)
                               : random_real(-20, 20));
    kilnn_list result;
    assert_ok(kilnn_top_k_shape(&args, &result));
    args.dst = new_tensor(args.src.type, result, ANY_OUTPUT);
    args.indices = new_tensor(index_type(), result, ANY_OUTPUT);
    const ref_array src = values_of(&args.src), values = ref_zeros(result),
                    places = ref_zeros(result);
    int64_t inner = 1;
    for (int i = axis + 1; i < shape.count; i++)
        inner *= shape.values[i];
    for (int64_t i = 0; i < src.count; i++) {
        kilnn_list at = ref_coordinates(shape, i);
        const int64_t place = at.values[axis];
        int64_t rank = 0;
        for (int64_t j = 0; j < shape.values[axis] && rank < args.k; j++) {
            const double own = src.values[i], other = src.values[i + (j - place) * inner];
            const bool ahead = args.smallest ? is_larger(own, other) : is_larger(other, own);
            rank += ahead || (j < place && !is_larger(own, other) && !is_larger(other, own));
        }
        at.values[axis] = rank;
        if (rank < args.k) {
            values.values[position_of(result, at)] = src.values[i];
            places.values[position_of(result, at)] = (double)place;
        }
    }
    run_top_k(&args, (kilnn_tensor[]){args.dst, args.indices}, 2);
    assert_close(&args.dst, &values);
    assert_close(&args.indices, &places);
}

static void top_k_is_a_stable_sort(void) {
    for_each_seed(150, top_k_problem);
}

static double combined(kilnn_binary_function function, kilnn_type type, double a, double b) {
    return nearest_in(type, function == KILNN_ADD        ? a + b
                            : function == KILNN_MULTIPLY ? a * b
                            : function == KILNN_MINIMUM  ? fmin(a, b)
                            : function == KILNN_MAXIMUM  ? fmax(a, b)
                                                         : b);
}

// Where each element of the gathered tensor lies in src, and what scattering makes of src.
typedef struct lookup {
    kilnn_tensor src, indices, updates;
    kilnn_binary_function combine;
    ref_array places, gathered, scattered;
} lookup;

static lookup start_lookup(void) {
    const kilnn_binary_function functions[] = {KILNN_ADD, KILNN_MULTIPLY, KILNN_MINIMUM,
                                               KILNN_MAXIMUM};
    const kilnn_type types[] = {KILNN_F32, KILNN_BF16, KILNN_S32, KILNN_S64};
    lookup l = {.combine = one_in(2) ? 0 : functions[random_int(0, 3)]};
    const kilnn_list shape = random_list((int)random_int(1, 4), 1, 7);
    l.src = small_numbers(l.combine ? types[random_int(0, 3)] : any_type(), shape, ANY_INPUT);
    return l;
}

static void expect_lookup(lookup *l) {
    l->updates = small_numbers(l->src.type, l->places.shape, ANY_INPUT);
    if (l->combine == KILNN_MULTIPLY)
        fill_integers(&l->updates, -1, 2);
    const ref_array updates = values_of(&l->updates), src = values_of(&l->src);
    if (!l->places.values)
        fail_test("the places were not listed");
    l->gathered = ref_zeros(l->places.shape);
    l->scattered = values_of(&l->src);
    for (int64_t i = 0; i < l->places.count; i++) {
        const int64_t place = (int64_t)l->places.values[i];
        l->gathered.values[i] = src.values[place];
        l->scattered.values[place] =
            combined(l->combine, l->src.type, l->scattered.values[place], updates.values[i]);
    }
}

static void by_element_problem(void) {
    lookup l = start_lookup();
    const int axis = (int)random_int(0, l.src.rank - 1);
    kilnn_list shape = shape_of(&l.src);
    for (int i = 0; i < shape.count; i++)
        shape.values[i] = random_int(!one_in(20), i == axis ? 12 : shape.values[i]);
    const int64_t size = l.src.shape[axis];
    l.indices = new_tensor(index_type(), shape, ANY_INPUT);
    fill_integers(&l.indices, -size, size - 1);
    l.places = values_of(&l.indices);
    for (int64_t i = 0; i < l.places.count; i++) {
        kilnn_list at = ref_coordinates(shape, i);
        at.values[axis] = ((int64_t)l.places.values[i] + size) % size;
        l.places.values[i] = (double)position_of(shape_of(&l.src), at);
    }
    expect_lookup(&l);
    const kilnn_gather_elements_args gather = {l.src, l.indices,
                                               new_tensor(l.src.type, shape, ANY_OUTPUT), axis};
    run_gather_elements(&gather, &gather.dst, 1);
    assert_close(&gather.dst, &l.gathered);
    const kilnn_scatter_elements_args scatter = {
        l.src, l.indices, l.updates, new_tensor(l.src.type, shape_of(&l.src), ANY_OUTPUT),
        axis,  l.combine};
    run_scatter_elements(&scatter, &scatter.dst, 1);
    assert_close(&scatter.dst, &l.scattered);
}

static void by_coordinates_problem(void) {
    lookup l = start_lookup();
    const kilnn_list whole = shape_of(&l.src);
    const int batch = one_in(2) ? 0 : (int)random_int(0, whole.count - 1),
              count = (int)random_int(1, whole.count - batch);
    kilnn_list tuples = ref_axes(whole, 0, batch), shape;
    for (int i = (int)random_int(0, 2); i > 0; i--)
        tuples = ref_append(tuples, random_int(!one_in(20), 4));
    l.indices = new_tensor(index_type(), ref_append(tuples, count), DENSE);
    for (cursor c = first_of(&l.indices); c.index < c.count; advance(&c))
        store(&c, (double)random_int(-whole.values[batch + c.index % count],
                                     whole.values[batch + c.index % count] - 1));
    kilnn_gather_nd_args gather = {.src = l.src, .indices = l.indices, .batch_axes = batch};
    assert_ok(kilnn_gather_nd_shape(&gather, &shape));
    assert_int_equal(shape.count, tuples.count + whole.count - batch - count);
    const ref_array indices = values_of(&l.indices);
    l.places = ref_zeros(shape);
    for (int64_t i = 0; i < l.places.count; i++) {
        const kilnn_list at = ref_coordinates(shape, i);
        kilnn_list place = ref_axes(at, 0, batch);
        for (int j = 0; j < count; j++)
            place =
                ref_append(place, ((int64_t)indices.values[position_of(tuples, at) * count + j] +
                                   whole.values[batch + j]) %
                                      whole.values[batch + j]);
        for (int j = tuples.count; j < at.count; j++)
            place = ref_append(place, at.values[j]);
        l.places.values[i] = (double)position_of(whole, place);
    }
    expect_lookup(&l);
    gather.dst = new_tensor(l.src.type, shape, ANY_OUTPUT);
    run_gather_nd(&gather, &gather.dst, 1);
    assert_close(&gather.dst, &l.gathered);
    if (batch)
        return;
    kilnn_scatter_nd_args scatter = {l.src, l.indices, l.updates,
                                     new_tensor(l.src.type, whole, ANY_OUTPUT), l.combine};
    if (one_in(3)) {
        assert_ok(kilnn_reorder(&(kilnn_reorder_args){l.src, scatter.dst}));
        scatter.src = scatter.dst;
    }
    run_scatter_nd(&scatter, &scatter.dst, 1);
    assert_close(&scatter.dst, &l.scattered);
}

static void gathers_and_scatters(void) {
    for_each_seed(200, by_element_problem);
    for_each_seed(200, by_coordinates_problem);
}

static void an_index_out_of_range_writes_nothing(void) {
    const kilnn_scatter_nd_args args = {
        .src = random_f32(KILNN_LIST(3, 4), DENSE, true),
        .indices = kilnn_dense((int64_t[]){2, 3, 1, 4}, KILNN_S64, KILNN_LIST(2, 2)),
        .updates = random_f32(KILNN_LIST(2), DENSE, true),
        .dst = new_tensor(KILNN_F32, KILNN_LIST(3, 4), DENSE)};
    const snapshot before = take_snapshot(&args.dst);
    assert_invalid(kilnn_scatter_nd(&args), "indices holds 4", "axis 1", "size 4");
    assert_matches(&before, "a refused call");
    assert_invalid(kilnn_top_k(&(kilnn_top_k_args){.src = args.src, .k = 5}), "k is 5", "(3,4)");
}

static void nonzero_problem(void) {
    const kilnn_list shape = small_shape(0);
    kilnn_nonzero_args args = {.src = small_numbers(any_type(), shape, ANY_INPUT),
                               .count = new_tensor(KILNN_S64, KILNN_EMPTY_LIST, DENSE)};
    for (cursor c = first_of(&args.src); c.index < c.count; advance(&c))
        store(&c, one_in(2)                      ? load(&c)
                  : is_float_type(args.src.type) ? (one_in(9) ? NAN : -0.0)
                                                 : 0);
    const int64_t room = random_int(0, ref_count(shape));
    args.indices = new_tensor(KILNN_S64, KILNN_LIST(shape.count, room), ANY_OUTPUT);
    const ref_array src = values_of(&args.src), expected = values_of(&args.indices);
    int64_t count = 0;
    for (int64_t i = 0; i < src.count; count += src.values[i++] != 0)
        for (int axis = 0; axis < shape.count && src.values[i] != 0 && count < room; axis++)
            expected.values[axis * room + count] = (double)ref_coordinates(shape, i).values[axis];
    run_nonzero(&args, (kilnn_tensor[]){args.indices, args.count}, 2);
    assert_values(&args.count, (double)count);
    assert_close(&args.indices, &expected);
}

static void nonzero_lists_in_row_major_order(void) {
    for_each_seed(150, nonzero_problem);
}

static void cumsum_problem(void) {
    const kilnn_list shape = small_shape(1);
    kilnn_cumsum_args args = {.src = small_numbers(any_type(), shape, ANY_INPUT),
                              .axis = (int32_t)random_int(0, shape.count - 1),
                              .exclusive = one_in(2),
                              .reverse = one_in(2)};
    args.dst =
        new_tensor(is_float_type(args.src.type) || one_in(4) ? random_float_type() : index_type(),
                   shape, ANY_OUTPUT);
    const ref_array src = values_of(&args.src), expected = ref_zeros(shape);
    for (int64_t n = 0; n < src.count; n++) {
        const int64_t i = args.reverse ? src.count - 1 - n : n;
        kilnn_list before = ref_coordinates(shape, i);
        const int64_t place = before.values[args.axis] += args.reverse ? 1 : -1,
                      j = position_of(shape, before);
        expected.values[i] = args.exclusive ? 0 : src.values[i];
        if (place >= 0 && place < shape.values[args.axis])
            expected.values[i] += expected.values[j] + (args.exclusive ? src.values[j] : 0);
    }
    run_cumsum(&args, &args.dst, 1);
    assert_close(&args.dst, &expected);
}

static void running_sums(void) {
    for_each_seed(150, cumsum_problem);
}

static void ranges_are_exact(void) {
    const kilnn_tensor floats = new_tensor(KILNN_BF16, KILNN_LIST(4), GAPS),
                       integers = new_tensor(KILNN_S64, KILNN_LIST(3000), DENSE);
    assert_ok(kilnn_arange(&(kilnn_arange_args){floats, {.real = 1}, {.real = -0.75}}));
    assert_values(&floats, 1, 0.25, -0.5, -1.25);
    assert_ok(
        kilnn_arange(&(kilnn_arange_args){integers, {.integer = INT64_MAX}, {.integer = -3}}));
    for (int64_t i = 0; i < 3000; i++)
        assert_true(((int64_t *)integers.data)[i] == INT64_MAX - 3 * i);
    assert_invalid(kilnn_arange(&(kilnn_arange_args){integers, {.real = 0}, {.real = 0.5}}), "0.5");
}

static void triangle_problem(void) {
    const kilnn_list shape = small_shape(2);
    const bool in_place = one_in(3);
    kilnn_triangle_args args = {
        .src = small_numbers(any_type(), shape, in_place ? ANY_OUTPUT : ANY_INPUT),
        .diagonal = one_in(20) ? INT64_MIN : random_int(-6, 6),
        .lower = one_in(2)};
    args.dst = in_place ? args.src : new_tensor(args.src.type, shape, ANY_OUTPUT);
    const ref_array expected = values_of(&args.src);
    for (int64_t i = 0; i < expected.count; i++) {
        const kilnn_list at = ref_coordinates(shape, i);
        const int64_t diagonal = at.values[shape.count - 1] - at.values[shape.count - 2];
        expected.values[i] *= args.lower ? diagonal <= args.diagonal : diagonal >= args.diagonal;
    }
    run_triangle(&args, &args.dst, 1);
    assert_close(&args.dst, &expected);
}

static void triangles(void) {
    for_each_seed(150, triangle_problem);
}

static void updates_to_an_empty_tensor_are_refused(void) {
    const kilnn_tensor empty = new_tensor(KILNN_F32, KILNN_LIST(0), DENSE);
    const kilnn_scatter_elements_args args = {
        .src = empty,
        .indices = kilnn_dense((int32_t[]){0}, KILNN_S32, KILNN_LIST(1)),
        .updates = random_f32(KILNN_LIST(1), DENSE, false),
        .dst = empty};
    assert_invalid(kilnn_scatter_elements(&args), "(0)", "out of range");
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(top_k_is_a_stable_sort),
                                       TEST(gathers_and_scatters),
                                       TEST(an_index_out_of_range_writes_nothing),
                                       TEST(nonzero_lists_in_row_major_order),
                                       TEST(running_sums),
                                       TEST(ranges_are_exact),
                                       TEST(triangles),
                                       TEST(updates_to_an_empty_tensor_are_refused)};
    return RUN_KERNEL_TESTS(tests);
}
