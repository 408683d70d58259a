// concat, pad, gather, fill, shuffle and seqmask.
#include "elements.h"
#include "operation.h"

#include <string.h>

static const char *const source_names[KILNN_MAX_RANK] = {"src0", "src1", "src2",  "src3",
                                                         "src4", "src5", "src6",  "src7",
                                                         "src8", "src9", "src10", "src11"};

static int axis_of(const struct job *job) {
    return (int)problem_number(job->problem, "axis");
}

static bool read_dims(const struct job *job, kilnn_list *shape) {
    *shape = problem_list(job->problem, "dims");
    return axis_of(job) < shape->count ||
           fail("axis is %d, but dims has %d axes", axis_of(job), shape->count);
}

// oneDNN has no say in the layout here, since that would leave nothing to move.
static void add_exact(struct job *job, const char *name, enum role role, kilnn_list shape) {
    struct operand *added = job_add_activations(job, name, role, shape);
    added->free_layout = false;
    added->tolerance = 0;
    job->memory_bound = true;
}

// The element at `index`, but at `place` along the job's axis.
static double moved(const struct job *job, const kilnn_tensor *tensor, const int64_t *index,
                    int64_t place) {
    return element_at(tensor, index)[(place - index[axis_of(job)]) * tensor->strides[axis_of(job)]];
}

// `count` seeded numbers below `limit`.
static bool make_indices(struct job *job, int64_t count, int64_t limit, kilnn_tensor *indices) {
    int64_t *values = job_allocate(job, (size_t)count * sizeof *values);
    uint64_t state = 1;
    for (int64_t i = 0; values && i < count; i++)
        values[i] = next_random(&state) % limit;
    *indices = kilnn_dense(values, KILNN_S64, KILNN_LIST(count));
    return values != NULL;
}

#define DEFINE_FAMILY(name)                                                            \
    static kilnn_status plan_##name(const void *args, kilnn_plan **made) {             \
        return kilnn_##name##_plan(args, made);                                        \
    }                                                                                  \
    const struct family name##_family = {name##_keys,     sizeof(kilnn_##name##_args), \
                                         describe_##name, prepare_##name,              \
                                         plan_##name,     expect_##name}

#define DIMS_KEY \
    { "dims", KEY_LIST, NULL, 1, NULL }
#define AXIS_KEY \
    { "axis", KEY_NUMBER, "1", 0, NULL }

static const struct key concat_keys[] = {
    DIMS_KEY, AXIS_KEY, {"with", KEY_LIST, NULL, 1, NULL}, {0}};

static bool describe_concat(struct job *job) {
    kilnn_list shape, others = problem_list(job->problem, "with");
    if (!read_dims(job, &shape))
        return false;
    if (others.count == KILNN_MAX_RANK)
        return fail("with has %d sizes, and the limit is %d", others.count, KILNN_MAX_RANK - 1);
    kilnn_list joined = shape;
    add_exact(job, source_names[0], ROLE_INPUT, shape);
    for (int i = 0; i < others.count; i++) {
        joined.values[axis_of(job)] += shape.values[axis_of(job)] = others.values[i];
        add_exact(job, source_names[i + 1], ROLE_INPUT, shape);
    }
    add_exact(job, "dst", ROLE_OUTPUT, joined);
    return true;
}

static bool prepare_concat(struct job *job) {
    const int count = job->operand_count - 1;
    kilnn_tensor *src = job_allocate(job, (size_t)count * sizeof *src);
    for (int i = 0; src && i < count; i++)
        src[i] = job->operands[i].tensor;
    *(kilnn_concat_args *)job->args =
        (kilnn_concat_args){src, count, job_tensor(job, "dst"), axis_of(job)};
    return src != NULL;
}

static double expect_concat(const struct job *job, const struct operand *output,
                            const int64_t *index) {
    const struct operand *src = job->operands;
    int64_t at[KILNN_MAX_RANK], *place = &at[axis_of(job)];
    memcpy(at, index, (size_t)output->tensor.rank * sizeof *at);
    for (; *place >= src->tensor.shape[axis_of(job)]; src++)
        *place -= src->tensor.shape[axis_of(job)];
    return *element_at(&src->tensor, at);
}

DEFINE_FAMILY(concat);

static const struct key pad_keys[] = {
    DIMS_KEY,
    {"p", KEY_NUMBER, "1", 0, NULL},
    {"mode", KEY_WORD, "constant", 0, "constant|edge|reflect|wrap"},
    {0}};

static bool describe_pad(struct job *job) {
    static const char *const modes[] = {"constant", "edge", "reflect", "wrap"};
    kilnn_pad_args *args = job->args;
    kilnn_list shape = problem_list(job->problem, "dims");
    while (!problem_has(job->problem, "mode", modes[args->mode]))
        args->mode++;
    add_exact(job, "src", ROLE_INPUT, shape);
    args->before.count = shape.count;
    for (int i = 2; i < shape.count; i++) {
        args->before.values[i] = problem_number(job->problem, "p");
        shape.values[i] += 2 * args->before.values[i];
    }
    args->after = args->before;
    add_exact(job, "dst", ROLE_OUTPUT, shape);
    return true;
}

static bool prepare_pad(struct job *job) {
    kilnn_pad_args *args = job->args;
    args->src = job_tensor(job, "src");
    args->dst = job_tensor(job, "dst");
    return true;
}

static double expect_pad(const struct job *job, const struct operand *output,
                         const int64_t *index) {
    const kilnn_pad_args *args = job->args;
    int64_t at[KILNN_MAX_RANK];
    for (int i = 0; i < output->tensor.rank; i++) {
        const int64_t last = args->src.shape[i] - 1;
        const int64_t period = args->mode == KILNN_PAD_REFLECT && last > 0 ? 2 * last : last + 1;
        const int64_t place = index[i] - args->before.values[i],
                      turn = (place % period + period) % period;
        at[i] = turn > last ? period - turn : turn;
        if (at[i] != place && args->mode == KILNN_PAD_CONSTANT)
            return 0;
        if (at[i] != place && args->mode == KILNN_PAD_EDGE)
            at[i] = place < 0 ? 0 : last;
    }
    return *element_at(&args->src, at);
}

DEFINE_FAMILY(pad);

static const struct key gather_keys[] = {DIMS_KEY, AXIS_KEY, {"n", KEY_NUMBER, NULL, 1, NULL}, {0}};

static bool describe_gather(struct job *job) {
    kilnn_list shape;
    if (!read_dims(job, &shape))
        return false;
    add_exact(job, "src", ROLE_INPUT, shape);
    shape.values[axis_of(job)] = problem_number(job->problem, "n");
    add_exact(job, "dst", ROLE_OUTPUT, shape);
    return true;
}

static bool prepare_gather(struct job *job) {
    kilnn_gather_args *args = job->args;
    *args = (kilnn_gather_args){
        .src = job_tensor(job, "src"), .dst = job_tensor(job, "dst"), .axis = axis_of(job)};
    return make_indices(job, args->dst.shape[args->axis], args->src.shape[args->axis],
                        &args->indices);
}

static double expect_gather(const struct job *job, const struct operand *output,
                            const int64_t *index) {
    (void)output;
    const kilnn_gather_args *args = job->args;
    return moved(job, &args->src, index, ((const int64_t *)args->indices.data)[index[args->axis]]);
}

DEFINE_FAMILY(gather);

static const struct key fill_keys[] = {DIMS_KEY, {0}};

static bool describe_fill(struct job *job) {
    add_exact(job, "dst", ROLE_OUTPUT, problem_list(job->problem, "dims"));
    return true;
}

static bool prepare_fill(struct job *job) {
    *(kilnn_fill_args *)job->args = (kilnn_fill_args){job_tensor(job, "dst"), {.real = 3}};
    return true;
}

static double expect_fill(const struct job *job, const struct operand *output,
                          const int64_t *index) {
    (void)output;
    (void)index;
    return ((const kilnn_fill_args *)job->args)->value.real;
}

DEFINE_FAMILY(fill);

static const struct key sequence_mask_keys[] = {DIMS_KEY, AXIS_KEY, {0}};

static bool describe_same_shapes(struct job *job) {
    kilnn_list shape;
    if (!read_dims(job, &shape))
        return false;
    add_exact(job, "src", ROLE_INPUT, shape);
    add_exact(job, "dst", ROLE_OUTPUT, shape);
    return true;
}

static bool describe_sequence_mask(struct job *job) {
    return describe_same_shapes(job) && (job->operands->tensor.rank > 1 ||
                                         fail("dims needs an axis of sequences and one of steps"));
}

static bool prepare_sequence_mask(struct job *job) {
    kilnn_sequence_mask_args *args = job->args;
    *args = (kilnn_sequence_mask_args){.src = job_tensor(job, "src"),
                                       .dst = job_tensor(job, "dst"),
                                       .axis = axis_of(job),
                                       .batch_axis = axis_of(job) == 0};
    return make_indices(job, args->src.shape[args->batch_axis], args->src.shape[args->axis] + 1,
                        &args->lengths);
}

static double expect_sequence_mask(const struct job *job, const struct operand *output,
                                   const int64_t *index) {
    (void)output;
    const kilnn_sequence_mask_args *args = job->args;
    int64_t length = ((const int64_t *)args->lengths.data)[index[args->batch_axis]];
    return index[args->axis] < length ? *element_at(&args->src, index) : 0;
}

DEFINE_FAMILY(sequence_mask);

// For the gradient, src and dst stand for dst_grad and src_grad.
static const struct key shuffle_keys[] = {
    DIMS_KEY, AXIS_KEY, {"g", KEY_NUMBER, NULL, 1, NULL}, {0}};

static bool describe_shuffle(struct job *job) {
    return describe_same_shapes(job) &&
           (job->operands->tensor.shape[axis_of(job)] % problem_number(job->problem, "g") == 0 ||
            fail("g must divide the size of the axis"));
}

static bool prepare_shuffle(struct job *job) {
    *(kilnn_shuffle_args *)job->args =
        (kilnn_shuffle_args){job_tensor(job, "src"), job_tensor(job, "dst"),
                             KILNN_LIST(axis_of(job)), problem_number(job->problem, "g")};
    return true;
}

static double expect_shuffle(const struct job *job, const struct operand *output,
                             const int64_t *index) {
    int64_t size = output->tensor.shape[axis_of(job)], groups = problem_number(job->problem, "g");
    if (problem_has(job->problem, "dir", "bwd_d"))
        groups = size / groups;
    int64_t place = index[axis_of(job)];
    return moved(job, &job->operands->tensor, index,
                 place % groups * (size / groups) + place / groups);
}

DEFINE_FAMILY(shuffle);

static kilnn_status plan_shuffle_backward(const void *args, kilnn_plan **made) {
    const kilnn_shuffle_args *as = args;
    return kilnn_shuffle_backward_plan(
        &(kilnn_shuffle_backward_args){as->src, as->dst, as->axis, as->groups}, made);
}

const struct family shuffle_backward_family = {shuffle_keys,          sizeof(kilnn_shuffle_args),
                                               describe_shuffle,      prepare_shuffle,
                                               plan_shuffle_backward, expect_shuffle};
