// batchnorm, instancenorm, groupnorm, layernorm and rmsnorm.
#include "norm.h"
#include "activation.h"
#include "elements.h"
#include "operation.h"

static const struct key keys[] = {{"dims", KEY_LIST, NULL, 1, NULL},
                                  {"g", KEY_NUMBER, "1", 1, NULL},
                                  {"stats", KEY_WORD, "own", 0, "own|given"},
                                  ACTIVATION_KEY,
                                  {0}};

// Over the values that share their statistics; g = dst_grad * scale and x = src - mean.
struct naive_sums {
    double mean, variance, g, gx;
};

struct norm_job {
    kilnn_norm_args forward;
    kilnn_norm_backward_args backward;
    double values; // in each statistic
    struct naive_sums *sums;
    double *scale_grad, *shift_grad;
};

static kilnn_norm_kind kind_of(const struct problem *problem) {
    static const char *const names[] = {"batchnorm", "instancenorm", "groupnorm", "layernorm"};
    for (int i = 0; i < 4; i++)
        if (problem_named(problem, names[i]))
            return (kilnn_norm_kind)(KILNN_NORM_BATCH + i);
    return KILNN_NORM_RMS;
}

static kilnn_tensor add_large(struct job *job, const char *name, enum role role) {
    kilnn_list dims = problem_list(job->problem, "dims");
    bool by_channel = kind_of(job->problem) < KILNN_NORM_LAYER;
    return (by_channel ? job_add_activations : job_add)(job, name, role, dims)->tensor;
}

static void add_statistics(struct job *job, kilnn_norm_kind kind, kilnn_list shape,
                           enum role role) {
    if (kind != KILNN_NORM_RMS)
        job_add(job, "mean", role, shape)->spread = 0.1F;
    struct operand *variance = job_add(job, "variance", role, shape);
    variance->centre = 0.5F;
    variance->spread = 0.25F;
}

static bool describe(struct job *job) {
    const struct problem *problem = job->problem;
    kilnn_norm_args *args = &((struct norm_job *)job->args)->forward;
    const kilnn_list dims = problem_list(problem, "dims");
    const bool is_forward = problem_has(problem, "dir", "fwd");
    args->kind = kind_of(problem);
    if (dims.count < 2)
        return fail("dims has 1 value, but needs at least 2");
    if (args->kind != KILNN_NORM_GROUP && problem_number(problem, "g") != 1)
        return fail("g is only for groupnorm");
    if (!is_forward && !problem_has(problem, "act", "none"))
        return fail("act is only for dir=fwd");
    args->groups = args->kind == KILNN_NORM_GROUP ? problem_number(problem, "g") : 0;
    args->epsilon = NORM_EPSILON;
    args->uses_given_statistics = problem_has(problem, "stats", "given");
    args->src = add_large(job, "src", ROLE_INPUT);
    kilnn_list statistics;
    if (!succeeded(kilnn_norm_statistics_shape(args, &statistics)))
        return false;
    kilnn_list scale = KILNN_LIST(dims.values[args->kind < KILNN_NORM_LAYER ? 1 : dims.count - 1]);
    job_add(job, "scale", ROLE_INPUT, scale);
    if (!is_forward || args->uses_given_statistics)
        add_statistics(job, args->kind, statistics, ROLE_INPUT);
    else if (args->kind == KILNN_NORM_BATCH)
        add_statistics(job, args->kind, statistics, ROLE_OUTPUT);
    if (is_forward) {
        job_add(job, "shift", ROLE_INPUT, scale);
        add_large(job, "dst", ROLE_OUTPUT);
    } else {
        add_large(job, "dst_grad", ROLE_INPUT);
        add_large(job, "src_grad", ROLE_OUTPUT);
        job_add(job, "scale_grad", ROLE_OUTPUT, scale);
        job_add(job, "shift_grad", ROLE_OUTPUT, scale);
    }
    job->flops = 8 * element_count(&args->src);
    job->memory_bound = true;
    return true;
}

static int64_t scale_index(const kilnn_norm_args *args, const int64_t *index) {
    return index[args->kind < KILNN_NORM_LAYER ? 1 : args->src.rank - 1];
}

static struct naive_sums *sums_at(const struct norm_job *norm, const int64_t *index) {
    const kilnn_norm_args *args = &norm->forward;
    const kilnn_tensor *src = &args->src;
    if (args->kind == KILNN_NORM_BATCH)
        return norm->sums + index[1];
    if (args->kind >= KILNN_NORM_LAYER)
        return norm->sums +
               (element_at(src, index) - (float *)src->data) / src->shape[src->rank - 1];
    int64_t group = args->groups ? src->shape[1] / args->groups : 1;
    return norm->sums + (index[0] * src->shape[1] + index[1]) / group;
}

static void compute_statistics(const struct norm_job *norm) {
    const kilnn_tensor *src = &norm->forward.src;
    int64_t index[KILNN_MAX_RANK] = {0};
    for (int pass = norm->forward.kind == KILNN_NORM_RMS; pass < 2; pass++) {
        do {
            struct naive_sums *sums = sums_at(norm, index);
            double x = *element_at(src, index);
            if (pass == 0)
                sums->mean += x / norm->values;
            else
                sums->variance += (x - sums->mean) * (x - sums->mean) / norm->values;
        } while (next_index(index, src->shape, src->rank));
    }
}

static void sum_gradients(const struct norm_job *norm) {
    const kilnn_norm_backward_args *args = &norm->backward;
    int64_t index[KILNN_MAX_RANK] = {0};
    do {
        struct naive_sums *sums = sums_at(norm, index);
        int64_t c = scale_index(&norm->forward, index);
        double x = *element_at(&args->src, index) - sums->mean;
        double grad = *element_at(&args->dst_grad, index), g = grad * *element_at(&args->scale, &c);
        sums->g += args->kind == KILNN_NORM_RMS ? 0 : g / norm->values;
        sums->gx += g * x / norm->values;
        norm->scale_grad[c] += grad * x / sqrt(sums->variance + NORM_EPSILON);
        norm->shift_grad[c] += grad;
    } while (next_index(index, args->src.shape, args->src.rank));
}

static bool compute_naively(struct job *job) {
    struct norm_job *norm = job->args;
    const kilnn_norm_args *args = &norm->forward;
    kilnn_list shape;
    if (!succeeded(kilnn_norm_statistics_shape(args, &shape)))
        return false;
    size_t count = (size_t)product_of(shape.values, shape.count);
    norm->values = element_count(&args->src) / (double)count;
    norm->sums = job_allocate(job, count * sizeof *norm->sums);
    norm->scale_grad = job_allocate(job, 2 * (size_t)args->scale.shape[0] * sizeof(double));
    if (!norm->sums || !norm->scale_grad)
        return false;
    norm->shift_grad = norm->scale_grad + args->scale.shape[0];
    if (args->dst.data && !args->uses_given_statistics) {
        compute_statistics(norm);
        return true;
    }
    const float *mean = args->mean.data, *variance = args->variance.data;
    for (size_t i = 0; i < count; i++)
        norm->sums[i] = (struct naive_sums){mean ? mean[i] : 0, variance[i], 0, 0};
    if (!args->dst.data)
        sum_gradients(norm);
    return true;
}

static bool prepare(struct job *job) {
    struct norm_job *norm = job->args;
    kilnn_norm_args *args = &norm->forward;
    args->src = job_tensor(job, "src");
    args->dst = job_tensor(job, "dst");
    args->scale = job_tensor(job, "scale");
    args->shift = job_tensor(job, "shift");
    args->mean = job_tensor(job, "mean");
    args->variance = job_tensor(job, "variance");
    args->post = activation_post(job->problem);
    norm->backward =
        (kilnn_norm_backward_args){.kind = args->kind,
                                   .groups = args->groups,
                                   .epsilon = args->epsilon,
                                   .src = args->src,
                                   .dst_grad = job_tensor(job, "dst_grad"),
                                   .scale = args->scale,
                                   .uses_given_statistics = args->uses_given_statistics,
                                   .mean = args->mean,
                                   .variance = args->variance,
                                   .src_grad = job_tensor(job, "src_grad"),
                                   .scale_grad = job_tensor(job, "scale_grad"),
                                   .shift_grad = job_tensor(job, "shift_grad")};
    return job != job->real || compute_naively(job);
}

static kilnn_status plan(const void *args, kilnn_plan **made) {
    const struct norm_job *norm = args;
    return norm->forward.dst.data ? kilnn_norm_plan(&norm->forward, made)
                                  : kilnn_norm_backward_plan(&norm->backward, made);
}

static double expect(const struct job *job, const struct operand *output, const int64_t *index) {
    const struct norm_job *norm = job->args;
    const kilnn_norm_args *args = &norm->forward;
    const void *data = output->tensor.data;
    if (data == args->mean.data || data == args->variance.data)
        return data == args->mean.data ? norm->sums[*index].mean : norm->sums[*index].variance;
    if (output->tensor.rank == 1)
        return (data == norm->backward.scale_grad.data ? norm->scale_grad
                                                       : norm->shift_grad)[*index];
    const struct naive_sums *sums = sums_at(norm, index);
    const int64_t c = scale_index(args, index);
    double x = *element_at(&args->src, index) - sums->mean, scale = *element_at(&args->scale, &c);
    double inverse = 1 / sqrt(sums->variance + NORM_EPSILON);
    if (args->dst.data)
        return activate(job->problem, x * inverse * scale + *element_at(&args->shift, &c));
    double g = *element_at(&norm->backward.dst_grad, index) * scale;
    if (args->uses_given_statistics)
        return g * inverse;
    return (g - sums->g - x * inverse * inverse * sums->gx) * inverse;
}

const struct family norm_family = {keys, sizeof(struct norm_job), describe, prepare, plan, expect};
