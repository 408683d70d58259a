// Each axis of each tensor in turn gets a stride that reaches past 2^31 or 2^32 bytes or elements.
// The result must be that of the compact tensors.
#include "reference/pool.h"
#include "support/conv_problem.h"
#include "support/testing.h"

// An operation on whole numbers, whose last tensor is its output.
typedef struct call {
    kilnn_status (*plan)(const void *args, kilnn_plan **plan);
    const void *args;
    kilnn_tensor *tensors[4];
    layout order;
} call;

#define DEFINE_PLANNER(name)                                               \
    static kilnn_status plan_##name(const void *args, kilnn_plan **plan) { \
        return kilnn_##name##_plan(args, plan);                            \
    }
DEFINE_PLANNER(conv)
DEFINE_PLANNER(conv_backward_weights)
DEFINE_PLANNER(matmul)
DEFINE_PLANNER(pool)
DEFINE_PLANNER(reduce)
DEFINE_PLANNER(binary)
DEFINE_PLANNER(reorder)
DEFINE_PLANNER(concat)

// Returns whether the method is exact.
static bool run(const call *c, bool notes_method) {
    kilnn_plan *plan;
    assert_ok(c->plan(c->args, &plan));
    if (notes_method)
        note_method(plan);
    const bool is_exact = !strstr(kilnn_plan_kernel(plan), "winograd");
    run_with_scratch(plan, 2, NULL);
    kilnn_plan_destroy(plan);
    return is_exact;
}

static kilnn_tensor far_copy(const kilnn_tensor *near, layout order, int axis, int64_t stride) {
    const kilnn_tensor far = new_far_tensor(near->type, shape_of(near), order, axis, stride);
    cursor from = first_of(near);
    for (cursor to = first_of(&far); to.index < to.count; advance(&to), advance(&from))
        memcpy(to.element, from.element, (size_t)to.bytes);
    return far;
}

static void check_axes(const call *c, kilnn_tensor *tensor, const kilnn_tensor *output,
                       ref_array *expected, bool was_exact) {
    const kilnn_tensor near = *tensor;
    for (int axis = 0; axis < near.rank; axis++) {
        if (near.shape[axis] == 1)
            continue;
        // The second half of the axis is past this power of two.
        const int64_t stride = far_stride((near.shape[axis] + 1) / 2,
                                          one_in(2) ? 32 : (int)random_int(29, 31), one_in(2));
        fill(output, 77);
        *tensor = far_copy(&near, c->order, axis, one_in(4) ? -stride : stride);
        note_tensor("far", tensor);
        const bool is_exact = run(c, true) && was_exact;
        set_errors(expected, is_exact ? 0 : 2 * WINOGRAD_ERROR * largest_magnitude(expected));
        assert_close(output, expected);
        *tensor = near;
    }
}

static void check(call c) {
    int count = 0;
    for (; c.tensors[count]; count++)
        fill_integers(c.tensors[count], c.tensors[count]->type == KILNN_U8 ? 0 : -3, 3);
    const kilnn_tensor *output = c.tensors[count - 1];
    const bool is_exact = run(&c, false);
    ref_array expected = values_of(output);
    assert_true(largest_magnitude(&expected) > 0);
    for (int i = 0; i < count; i++)
        check_axes(&c, c.tensors[i], output, &expected, is_exact);
    end_problem();
}

// The types of a product's source, weights and result.
static const kilnn_type products[][3] = {{KILNN_F32, KILNN_F32, KILNN_F32},
                                         {KILNN_BF16, KILNN_BF16, KILNN_F32},
                                         {KILNN_U8, KILNN_S8, KILNN_S32}};

// Batch, channels in and out, groups, height, width, kernel, stride, and whether it is transposed.
static const int64_t layers[][9] = {
    {2, 5, 20, 1, 7, 9, 3, 2},    {2, 32, 32, 1, 12, 12, 3, 1}, {2, 20, 20, 20, 7, 9, 3, 1},
    {2, 18, 18, 18, 7, 9, 5, 2},  {2, 32, 16, 8, 6, 7, 3, 1},   {2, 2, 1, 1, 5, 70, 3, 1},
    {2, 6, 3, 1, 5, 40, 5, 3},    {2, 9, 12, 1, 6, 20, 1, 1},   {2, 200, 2, 1, 4, 5, 1, 1},
    {2, 24, 2, 1, 6, 9, 4, 2, 1}, {2, 8, 20, 1, 4, 5, 3, 2, 1}, {2, 32, 32, 16, 5, 6, 3, 1},
    {2, 15, 5, 5, 7, 19, 5, 3},   {2, 64, 3, 1, 6, 6, 8, 4, 1}};

static kilnn_conv_args make_layer(const int64_t *n, const kilnn_type *types, layout order) {
    kilnn_conv_args args = {
        .src = new_tensor(types[0], KILNN_LIST(n[0], n[1], n[4], n[5]), order),
        .weights =
            new_tensor(types[1], KILNN_LIST(n[2 - n[8]], n[1 + n[8]] / n[3], n[6], n[6]), order),
        .stride = KILNN_LIST(n[7], n[7]),
        .padding = KILNN_LIST(n[6] / 2, n[6] / 2),
        .groups = n[3],
        .transposed = n[8]};
    kilnn_list shape;
    assert_ok(kilnn_conv_shape(&args, &shape));
    args.dst = new_tensor(types[2], shape, order);
    note_conv(&args);
    return args;
}

static void convolutions(void) {
    for (int i = 0; i < COUNT_OF(layers); i++)
        for (int type = 0; type < COUNT_OF(products); type++)
            for (layout order = DENSE; order <= CHANNELS_LAST; order++) {
                kilnn_conv_args a = make_layer(layers[i], products[type], order);
                check((call){plan_conv, &a, {&a.src, &a.weights, &a.dst}, order});
            }
    const char *const methods[] = {"direct",    "winograd", "depthwise", "grouped",
                                   "pointwise", "dots",     "planar",    "scatter"};
    for (int i = 0; i < COUNT_OF(methods); i++)
        assert_reached(methods[i]);
    kilnn_info info;
    assert_ok(kilnn_get_info(&info));
    if (strncmp(info.isa, "avx", 3) == 0)
        assert_reached("rowwise");
}

static void weight_gradients(void) {
    for (int i = 0; i < COUNT_OF(layers); i++)
        for (layout order = DENSE; order <= CHANNELS_LAST; order++) {
            const kilnn_conv_args f = make_layer(layers[i], products[0], order);
            kilnn_conv_backward_weights_args a = {.src = f.src,
                                                  .dst_grad = f.dst,
                                                  .weights_grad = f.weights,
                                                  .stride = f.stride,
                                                  .padding = f.padding,
                                                  .groups = f.groups,
                                                  .transposed = f.transposed};
            check((call){
                plan_conv_backward_weights, &a, {&a.src, &a.dst_grad, &a.weights_grad}, order});
        }
    assert_reached("gemm");
    assert_reached("depthwise");
}

static void matrix_products(void) {
    const int64_t sizes[][3] = {{13, 40, 70}, {1, 70, 40}, {30, 70, 2}};
    for (int i = 0; i < COUNT_OF(sizes); i++)
        for (int type = 0; type < COUNT_OF(products); type++) {
            const int64_t m = sizes[i][0], k = sizes[i][1], n = sizes[i][2];
            kilnn_matmul_args a = {
                .src = new_tensor(products[type][0], KILNN_LIST(2, m, k), DENSE),
                .weights = new_tensor(products[type][1], KILNN_LIST(2, k, n), DENSE),
                .dst = new_tensor(products[type][2], KILNN_LIST(2, m, n), DENSE)};
            check((call){plan_matmul, &a, {&a.src, &a.weights, &a.dst}, DENSE});
        }
}

static kilnn_tensor image(kilnn_type type, kilnn_list shape, int64_t channels, layout order) {
    shape.values[1] = channels;
    return new_tensor(type, shape, order);
}

static void check_images(kilnn_type type, kilnn_list shape, layout order) {
    const int64_t channels = shape.values[1];
    kilnn_pool_args p = {.kind = KILNN_POOL_MAX,
                         .src = image(type, shape, channels, order),
                         .kernel = KILNN_LIST(2, 3),
                         .padding = KILNN_LIST(1, 1)};
    p.dst = new_tensor(type, ref_pool_shape(&p, shape_of(&p.src)), order);
    check((call){plan_pool, &p, {&p.src, &p.dst}, order});

    kilnn_reduce_args r = {.kind = KILNN_REDUCE_SUM,
                           .src = image(type, shape, channels, order),
                           .dst =
                               new_tensor(KILNN_F32, KILNN_LIST(channels, shape.values[2]), DENSE),
                           .axes = KILNN_LIST(0, 3)};
    check((call){plan_reduce, &r, {&r.src, &r.dst}, order});

    kilnn_binary_args b = {.function = KILNN_ADD,
                           .a = image(type, shape, channels, order),
                           .b = image(type, shape, 1, order),
                           .dst = image(type, shape, channels, order)};
    check((call){plan_binary, &b, {&b.a, &b.b, &b.dst}, order});

    kilnn_reorder_args copy = {image(type, shape, channels, order),
                               image(KILNN_F32, shape, channels, DENSE)};
    check((call){plan_reorder, &copy, {&copy.src, &copy.dst}, order});

    kilnn_tensor parts[] = {image(type, shape, channels, order), image(type, shape, 2, order)};
    kilnn_concat_args c = {parts, 2, image(type, shape, channels + 2, order), 1};
    check((call){plan_concat, &c, {&parts[0], &parts[1], &c.dst}, order});
}

static void other_operations(void) {
    for (int type = 0; type < COUNT_OF(products); type++) {
        check_images(products[type][0], KILNN_LIST(2, 3, 5, 37), DENSE);
        check_images(products[type][0], KILNN_LIST(2, 20, 5, 3), CHANNELS_LAST);
    }
}

// Later tiles, and those of the second thread, start far into their tensors.
static void problems_of_several_tiles(void) {
    check_images(KILNN_F32, KILNN_LIST(2, 2, 3, 3100), DENSE);
    check_images(KILNN_U8, KILNN_LIST(3, 5, 50, 60), CHANNELS_LAST);
    for (layout order = DENSE; order <= CHANNELS_LAST; order++) {
        const int64_t layer[9] = {3, 12, 12, order == DENSE ? 1 : 12, 30, 40, 3, 1};
        kilnn_conv_args a = make_layer(layer, products[0], order);
        check((call){plan_conv, &a, {&a.src, &a.weights, &a.dst}, order});
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(convolutions), TEST(weight_gradients),
                                       TEST(matrix_products), TEST(other_operations),
                                       TEST(problems_of_several_tiles)};
    return RUN_KERNEL_TESTS(tests);
}
