#include "support/tails.h"

#include "reference/functions.h"
#include "support/codings.h"
#include "support/harness.h"
#include "support/memory.h"
#include "support/pool_problem.h"
#include "support/random.h"
#include "support/tensors.h"

static kilnn_post_step random_unary(void) {
    if (one_in(4))
        return kilnn_post_relu();
    kilnn_unary_function function = ref_gentle_unary[random_int(0, COUNT_OF(ref_gentle_unary) - 1)];
    float alpha = (float)random_real(-1.5, 1.5), beta = (float)random_real(0, 1);
    return kilnn_post_unary(function, alpha, function == KILNN_CLAMP ? alpha + 1 + beta : beta);
}

static kilnn_post_step random_binary(const kilnn_tensor *dst) {
    kilnn_tensor *operand = zeroed_memory(sizeof *operand);
    if (one_in(8)) {
        fill_uniform(dst, -1, 1);
        *operand = *dst;
    } else {
        const kilnn_type type = dst->type == KILNN_F32 ? KILNN_F32 : random_float_or_byte_type();
        *operand = random_coded(type, random_broadcastable(shape_of(dst)), ANY_INPUT);
    }
    return kilnn_post_binary(ref_gentle_binary[random_int(0, COUNT_OF(ref_gentle_binary) - 1)],
                             operand);
}

static kilnn_post_step random_step(const kilnn_tensor *dst) {
    if (one_in(6)) {
        fill_uniform(dst, -1, 1);
        return kilnn_post_accumulate(one_in(2) ? 1 : (float)random_real(-2, 2));
    }
    return one_in(2) ? random_unary() : random_binary(dst);
}

kilnn_post random_tail(const kilnn_tensor *dst) {
    kilnn_post post = {.count = (int32_t)random_int(1, one_in(4) ? 5 : 2)};
    for (int i = 0; i < post.count; i++)
        post.steps[i] = random_step(dst);
    return post;
}

static void expect_step(ref_array *expected, const kilnn_post_step *step, const kilnn_tensor *dst) {
    if (step->kind == KILNN_POST_UNARY) {
        note("\n  then unary %d (%g, %g)", step->function, step->alpha, step->beta);
        ref_unary(expected, (kilnn_unary_function)step->function, step->alpha, step->beta);
    } else if (step->kind == KILNN_POST_BINARY) {
        note("\n  then binary %d%s", step->function,
             step->operand->data == dst->data ? " with dst" : "");
        note_tensor("  operand", step->operand);
        ref_array operand = values_of(step->operand);
        allow_for_decoding(&operand, step->operand);
        ref_binary(expected, (kilnn_binary_function)step->function, &operand);
    } else {
        note("\n  then accumulate %g", step->alpha);
        ref_array before = values_of(dst);
        ref_unary(&before, KILNN_AFFINE, step->alpha, 0);
        ref_binary(expected, KILNN_ADD, &before);
    }
}

void expect_tail(ref_array *expected, const kilnn_post *post, const kilnn_tensor *dst) {
    for (int i = 0; i < post->count; i++)
        expect_step(expected, &post->steps[i], dst);
}
