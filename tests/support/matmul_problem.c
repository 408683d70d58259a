#include "support/matmul_problem.h"

#include "reference/matmul.h"
#include "support/testing.h"

kilnn_matmul_args make_matmul(const matmul_problem *p) {
    kilnn_list shape = ref_matmul_shape(p->src_shape, p->weights_shape);
    kilnn_matmul_args args = {0};
    args.src = random_f32(p->src_shape, p->src, p->integers);
    args.weights = random_f32(p->weights_shape, p->weights, p->integers);
    args.dst = new_tensor(KILNN_F32, shape, p->dst);
    if (p->bias) {
        kilnn_list bias = shape.count && !one_in(3) ? KILNN_LIST(shape.values[shape.count - 1])
                                                    : random_broadcastable(shape);
        args.bias = random_f32(bias, p->weights, p->integers);
    }
    if (p->tail)
        args.post = random_tail(&args.dst);
    return args;
}

kilnn_tensor packed_matmul_weights(const kilnn_matmul_args *args) {
    kilnn_tensor packed;
    assert_ok(kilnn_matmul_packed_layout(args, &packed));
    return pack_weights(&args->weights, packed);
}

ref_array expect_matmul(const kilnn_matmul_args *args) {
    ref_array src = values_of(&args->src), weights = values_of(&args->weights);
    if (args->bias.type == KILNN_NO_TYPE)
        return ref_matmul(&src, &weights, NULL);
    ref_array bias = values_of(&args->bias);
    return ref_matmul(&src, &weights, &bias);
}

DEFINE_RUN(matmul)

void check_matmul_args(const kilnn_matmul_args *args, kilnn_tensor weights, bool exact) {
    kilnn_matmul_args given = *args;
    given.weights = weights;
    note("\n  matmul");
    note_tensor("src", &given.src);
    note_tensor("weights", &given.weights);
    note_tensor("bias", &given.bias);
    note_tensor("dst", &given.dst);
    ref_array expected = expect_matmul(args);
    if (exact)
        set_errors(&expected, 0);
    expect_tail(&expected, &args->post, &args->dst);

    kilnn_list shape;
    assert_ok(kilnn_matmul_shape(&given, &shape));
    assert_list_equal(shape, expected.shape);
    run_matmul(&given, &given.dst, 1);
    assert_close(&given.dst, &expected);
}

void check_matmul(const matmul_problem *problem) {
    kilnn_matmul_args args = make_matmul(problem);
    check_matmul_args(&args, problem->packed ? packed_matmul_weights(&args) : args.weights,
                      problem->integers);
}
