// The elementwise kernels for one narrow type, against those for f32, on every kind of value.
#include "support/testing.h"

enum {
    UNARY,
    GRADIENT,
    BINARY,
    ADD_AND_RELU,
    PRELU,
    SELECT,
    SUM,
    OPERATIONS
};

static kilnn_status apply(int operation, int function, kilnn_tensor a, kilnn_tensor b,
                          kilnn_tensor dst) {
    const kilnn_unary_function unary = (kilnn_unary_function)function;
    const float alpha = unary == KILNN_RELU ? 0 : 0.3F;
    if (operation == UNARY)
        return kilnn_unary(&(kilnn_unary_args){unary, alpha, 1.7F, a, dst});
    if (operation == BINARY)
        return kilnn_binary(&(kilnn_binary_args){(kilnn_binary_function)function, a, b, dst, {0}});
    if (operation == ADD_AND_RELU)
        return kilnn_binary(
            &(kilnn_binary_args){KILNN_ADD, a, b, dst, KILNN_POST(kilnn_post_relu())});
    if (operation == PRELU)
        return kilnn_prelu(&(kilnn_prelu_args){a, b, dst});
    if (operation == SELECT)
        return kilnn_select(
            &(kilnn_select_args){kilnn_dense(b.data, KILNN_U8, shape_of(&b)), a, b, dst});
    if (operation == SUM || !is_float_type(b.type) || a.scale || b.scale || dst.scale)
        return kilnn_weighted_sum(
            &(kilnn_weighted_sum_args){(kilnn_tensor[]){a, b, a}, 3, (float[]){0.3F, -2, 1}, dst});
    return kilnn_unary_backward(&(kilnn_unary_backward_args){
        .function = unary, .alpha = alpha, .beta = 1.7F, .src = a, .dst_grad = b, .src_grad = dst});
}

// The commonest come first in both lists.
static int random_function(int operation) {
    if (operation == BINARY)
        return (int)(one_in(3) ? random_int(KILNN_LESS, KILNN_GREATER_EQUAL)
                               : random_int(KILNN_ADD, KILNN_MAXIMUM));
    if (one_in(10))
        return one_in(2) ? KILNN_SQRT : KILNN_HARD_SWISH;
    return (int)random_int(KILNN_RELU, one_in(3)   ? KILNN_CLAMP
                                       : one_in(2) ? KILNN_HARD_SWISH
                                                   : KILNN_IS_INFINITE);
}

static void one_type_problem(void) {
    const kilnn_type types[] = {KILNN_BF16, KILNN_BF16, KILNN_F16, KILNN_S8, KILNN_U8},
                     type = types[random_int(0, 4)];
    const kilnn_list shape = KILNN_LIST(random_int(1, one_in(4) ? 10000 : 700));
    kilnn_tensor a = new_coded(type, shape, DENSE, 2), b = new_coded(type, shape, DENSE, 2),
                 dst = new_coded(type, shape, DENSE, 2);
    if (one_in(2))
        a.scale = b.scale = dst.scale = one_in(2) ? NULL : a.scale;
    if (!a.scale && one_in(2))
        a.zero_point = b.zero_point = dst.zero_point = NULL;
    if (one_in(3))
        dst = a;
    kilnn_tensor expected = dst, wide = new_tensor(KILNN_F32, shape, DENSE);
    expected.data = new_tensor(type, shape, DENSE).data;
    fill_bits(&a);
    fill_bits(&b);
    const int operation = one_in(3) ? BINARY : (int)random_int(0, OPERATIONS - 1);
    const int function = random_function(operation);
    for (int64_t i = 0; operation == SELECT && i < shape.values[0]; i += random_int(1, 3))
        ((uint8_t *)b.data)[i] = 0;
    note("operation %d, function %d, in %s", operation, function, kilnn_type_name(type));
    assert_ok(kilnn_reorder(&(kilnn_reorder_args){a, wide}));
    assert_ok(apply(operation, function, wide, b, expected));
    assert_ok(apply(operation, function, a, b, dst));
    cursor e = first_of(&expected);
    for (cursor c = first_of(&dst); c.index < c.count; advance(&c), advance(&e))
        if (load(&c) != load(&e) && !(isnan(load(&c)) && isnan(load(&e))))
            fail_test("element %lld is %a, not %a", (long long)c.index, load(&c), load(&e));
}

static void one_narrow_type_gives_what_f32_does(void) {
    for_each_seed(1200, one_type_problem);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(one_narrow_type_gives_what_f32_does),
    };
    return RUN_KERNEL_TESTS(tests);
}
