#include "support/pool_problem.h"

#include "reference/pool.h"
#include "support/testing.h"

kilnn_tensor new_pool_dst(const kilnn_pool_args *args, layout order) {
    return new_tensor(KILNN_F32, ref_pool_shape(args, shape_of(&args->src)), order);
}

static kilnn_status call_pool(const void *args) {
    return kilnn_pool(args);
}

void check_pool(const kilnn_pool_args *args) {
    note("\n  pool kind=%d round_up=%d", (int)args->kind, args->round_up);
    note_list("kernel", args->kernel);
    note_list("stride", args->stride);
    note_list("padding", args->padding);
    note_list("dilation", args->dilation);
    note_tensor("src", &args->src);
    note_tensor("dst", &args->dst);
    ref_array src = values_of(&args->src), expected = ref_pool(args, &src);
    expect_tail(&expected, &args->post, &args->dst);

    kilnn_list shape;
    assert_ok(kilnn_pool_shape(args, &shape));
    assert_list_equal(shape, expected.shape);
    kilnn_plan *plan;
    assert_ok(kilnn_pool_plan(args, &plan));
    run_every_way(plan, call_pool, args, &args->dst, 1);
    assert_close(&args->dst, &expected);
}
