// reorder, from channels-first to channels-last or back; or with `to`, to another type in one
// layout.
#include "elements.h"
#include "operation.h"
#include "types.h"

static const struct key keys[] = {
    {"dims", KEY_LIST, NULL, 1, NULL}, {"to", KEY_WORD, "", 0, "f32|bf16|f16|s8|u8|s32"}, {0}};

static void describe_conversion(struct job *job, kilnn_list shape, kilnn_type to) {
    struct operand *src = job_add_activations(job, "src", ROLE_INPUT, shape);
    struct operand *dst = job_add_activations(job, "dst", ROLE_OUTPUT, shape);
    dst->type = to;
    // Some of the values saturate.
    src->spread = is_integer(to) ? 300 : 1;
    dst->tolerance = 1e-7;
}

static bool describe(struct job *job) {
    kilnn_list shape = problem_list(job->problem, "dims");
    const kilnn_type to = problem_type(job->problem, "to");
    job->memory_bound = true;
    if (to) {
        describe_conversion(job, shape, to);
        return true;
    }
    if (shape.count < 3)
        return fail("dims needs a batch, channels and at least one more axis, as in 1x3x224x224");
    struct operand *src = job_add(job, "src", ROLE_INPUT, shape);
    struct operand *dst = job_add(job, "dst", ROLE_OUTPUT, shape);
    struct operand *channels_last = problem_has(job->problem, "layout", "nhwc") ? src : dst;
    channels_last->tensor = kilnn_channels_last(NULL, KILNN_F32, shape);
    dst->tolerance = 0;
    return true;
}

static bool prepare(struct job *job) {
    kilnn_reorder_args *args = job->args;
    args->src = job_tensor(job, "src");
    args->dst = job_tensor(job, "dst");
    return true;
}

static kilnn_status plan(const void *args, kilnn_plan **made) {
    return kilnn_reorder_plan(args, made);
}

static double expect(const struct job *job, const struct operand *output, const int64_t *index) {
    (void)output;
    const kilnn_reorder_args *args = job->args;
    return *element_at(&args->src, index);
}

const struct family reorder_family = {keys,  sizeof(kilnn_reorder_args), describe, prepare, plan,
                                      expect};
