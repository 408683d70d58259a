// attention.
#include "elements.h"
#include "operation.h"

#include <math.h>

static const struct key keys[] = {
    {"n", KEY_NUMBER, "1", 1, NULL},
    {"heads", KEY_NUMBER, "1", 1, NULL},
    {"share", KEY_NUMBER, "1", 1, NULL},
    {"q", KEY_NUMBER, NULL, 1, NULL},
    {"k", KEY_NUMBER, NULL, 1, NULL},
    {"d", KEY_NUMBER, "64", 1, NULL},
    {"mask", KEY_WORD, "none", 0, "none|keys|full|causal"},
    {0},
};

// (batch, heads, steps, depth); with layout=nhwc, a step's heads are adjacent.
static struct operand *add_heads(struct job *job, const char *name, enum role role, int64_t heads,
                                 int64_t steps) {
    int64_t depth = problem_number(job->problem, "d");
    struct operand *added = job_add(
        job, name, role, KILNN_LIST(problem_number(job->problem, "n"), heads, steps, depth));
    if (problem_has(job->problem, "layout", "nhwc")) {
        added->tensor.strides[1] = depth;
        added->tensor.strides[2] = heads * depth;
    }
    return added;
}

static bool describe(struct job *job) {
    const struct problem *problem = job->problem;
    int64_t heads = problem_number(problem, "heads"), share = problem_number(problem, "share");
    int64_t q = problem_number(problem, "q"), k = problem_number(problem, "k");
    if (heads % share != 0)
        return fail("share must divide heads");
    add_heads(job, "query", ROLE_INPUT, heads, q)->spread = 6;
    add_heads(job, "key", ROLE_INPUT, heads / share, k);
    add_heads(job, "value", ROLE_INPUT, heads / share, k);
    // A causal mask is an operand for the peer alone, which gives it its values.
    if (!problem_has(problem, "mask", "none"))
        job_add(job, "mask", ROLE_INPUT,
                problem_has(problem, "mask", "keys")
                    ? KILNN_LIST(problem_number(problem, "n"), 1, 1, k)
                    : KILNN_LIST(1, 1, q, k));
    job->flops =
        4 * element_count(&add_heads(job, "dst", ROLE_OUTPUT, heads, q)->tensor) * (double)k;
    job_allow_narrow_steps(job);
    job->lacks_type = problem_has(problem, "type", "int8");
    return true;
}

static bool prepare(struct job *job) {
    kilnn_attention_args *args = job->args;
    args->query = job_tensor(job, "query");
    args->key = job_tensor(job, "key");
    args->value = job_tensor(job, "value");
    args->dst = job_tensor(job, "dst");
    if (problem_has(job->problem, "mask", "causal"))
        args->causal = KILNN_CAUSAL_TOP_LEFT;
    else
        args->mask = job_tensor(job, "mask");
    return true;
}

static kilnn_status plan(const void *args, kilnn_plan **made) {
    return kilnn_attention_plan(args, made);
}

static double expect(const struct job *job, const struct operand *output, const int64_t *index) {
    const kilnn_attention_args *args = job->args;
    const int64_t depth = output->tensor.shape[3],
                  head = index[1] / problem_number(job->problem, "share");
    const float *query = element_at(&args->query, (int64_t[]){index[0], index[1], index[2], 0});
    double sum = 0, weighted = 0;
    for (int64_t j = 0; j < args->key.shape[2] && (!args->causal || j <= index[2]); j++) {
        const float *key = element_at(&args->key, (int64_t[]){index[0], head, j, 0});
        double score = 0;
        for (int64_t i = 0; i < depth; i++)
            score += (double)query[i] * key[i];
        score /= sqrt((double)depth);
        if (args->mask.data)
            score += *element_at(&args->mask, (int64_t[]){index[0] % args->mask.shape[0], 0,
                                                          index[2] % args->mask.shape[2], j});
        sum += exp(score);
        weighted +=
            exp(score) * *element_at(&args->value, (int64_t[]){index[0], head, j, index[3]});
    }
    return weighted / sum;
}

const struct family attention_family = {
    keys, sizeof(kilnn_attention_args), describe, prepare, plan, expect};
