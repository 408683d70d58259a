// lrn.
#include "elements.h"
#include "norm.h"
#include "operation.h"

#include <math.h>

static const struct key keys[] = {{"dims", KEY_LIST, NULL, 1, NULL},
                                  {"k", KEY_NUMBER, "5", 1, NULL},
                                  {"over", KEY_WORD, "channels", 0, "channels|space"},
                                  {"saved", KEY_WORD, "yes", 0, "yes|no"},
                                  {0}};

struct lrn_job {
    kilnn_lrn_args forward;
    kilnn_lrn_backward_args backward;
};

static double window_volume(const kilnn_lrn_args *args) {
    return pow((double)args->window.size, args->window.within_channel ? args->src.rank - 2 : 1);
}

static bool describe(struct job *job) {
    kilnn_lrn_args *args = &((struct lrn_job *)job->args)->forward;
    kilnn_list dims = problem_list(job->problem, "dims");
    const bool is_forward = problem_has(job->problem, "dir", "fwd");
    args->window = lrn_window(job->problem);
    args->src = job_add_activations(job, "src", ROLE_INPUT, dims)->tensor;
    if (!is_forward)
        job_add_activations(job, "dst_grad", ROLE_INPUT, dims);
    job_add_activations(job, is_forward ? "dst" : "src_grad", ROLE_OUTPUT, dims);
    job->flops = element_count(&args->src) * pow(window_volume(args), is_forward ? 1 : 2);
    if (!is_forward)
        job_allow_narrow_steps(job);
    job->memory_bound = true;
    return succeeded(kilnn_lrn_shape(args, &dims));
}

// Like the peer's workspace, these come from a forward call that is not timed.
static bool save_for_backward(struct job *job) {
    struct lrn_job *lrn = job->args;
    kilnn_lrn_args args = lrn->forward;
    kilnn_tensor *outputs[] = {&args.dst, &args.factor, &args.ratio};
    for (int i = 0; i < 3; i++) {
        *outputs[i] = args.src;
        if (!job_allocate_tensor(job, outputs[i]))
            return false;
    }
    lrn->backward.factor = args.factor;
    lrn->backward.ratio = args.ratio;
    return succeeded(kilnn_lrn(&args));
}

static bool prepare(struct job *job) {
    struct lrn_job *lrn = job->args;
    lrn->forward.src = job_tensor(job, "src");
    lrn->forward.dst = job_tensor(job, "dst");
    lrn->backward = (kilnn_lrn_backward_args){.src = lrn->forward.src,
                                              .dst_grad = job_tensor(job, "dst_grad"),
                                              .src_grad = job_tensor(job, "src_grad"),
                                              .window = lrn->forward.window};
    return lrn->forward.dst.data || problem_has(job->problem, "saved", "no") ||
           save_for_backward(job);
}

static kilnn_status plan(const void *args, kilnn_plan **made) {
    const struct lrn_job *lrn = args;
    return lrn->forward.dst.data ? kilnn_lrn_plan(&lrn->forward, made)
                                 : kilnn_lrn_backward_plan(&lrn->backward, made);
}

// alpha / n times the sum of a term over the window.
static double window_sum(const struct lrn_job *lrn, const int64_t *centre,
                         double (*term)(const struct lrn_job *, const int64_t *)) {
    const kilnn_lrn_args *args = &lrn->forward;
    const int rank = args->src.rank;
    int64_t start[KILNN_MAX_RANK] = {0}, sizes[KILNN_MAX_RANK] = {0}, tap[KILNN_MAX_RANK] = {0};
    for (int i = 0; i < rank; i++) {
        bool slides = args->window.within_channel ? i > 1 : i == 1;
        int64_t half = slides ? (args->window.size - 1) / 2 : 0, end = centre[i] + half + 1;
        start[i] = centre[i] > half ? centre[i] - half : 0;
        sizes[i] = (end < args->src.shape[i] ? end : args->src.shape[i]) - start[i];
    }
    double sum = 0;
    do {
        int64_t index[KILNN_MAX_RANK] = {0};
        for (int i = 0; i < rank; i++)
            index[i] = start[i] + tap[i];
        sum += term(lrn, index);
    } while (next_index(tap, sizes, rank));
    return args->window.alpha / window_volume(args) * sum;
}

static double square(const struct lrn_job *lrn, const int64_t *index) {
    return pow(*element_at(&lrn->forward.src, index), 2);
}

static double base_to(const struct lrn_job *lrn, const int64_t *index, double exponent) {
    return pow(lrn->forward.window.k + window_sum(lrn, index, square), exponent);
}

static double gradient_term(const struct lrn_job *lrn, const int64_t *index) {
    return base_to(lrn, index, -lrn->forward.window.beta - 1) *
           *element_at(&lrn->backward.dst_grad, index) * *element_at(&lrn->forward.src, index);
}

static double expect(const struct job *job, const struct operand *output, const int64_t *index) {
    (void)output;
    const struct lrn_job *lrn = job->args;
    const double beta = lrn->forward.window.beta, x = *element_at(&lrn->forward.src, index);
    if (lrn->forward.dst.data)
        return x * base_to(lrn, index, -beta);
    return *element_at(&lrn->backward.dst_grad, index) * base_to(lrn, index, -beta) -
           2 * beta * x * window_sum(lrn, index, gradient_term);
}

const struct family lrn_family = {keys, sizeof(struct lrn_job), describe, prepare, plan, expect};
