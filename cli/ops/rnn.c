// rnn, lstm, gru and lbr_gru: one layer, with oneDNN's order of gates and its single bias, whose
// fourth part in lbr_gru is that of the state's product.
#include "operation.h"
#include "product.h"
#include "rnn_naive.h"

#include <math.h>

static const struct key keys[] = {
    {"t", KEY_NUMBER, NULL, 1, NULL},
    {"n", KEY_NUMBER, "1", 1, NULL},
    {"ic", KEY_NUMBER, NULL, 1, NULL},
    {"oc", KEY_NUMBER, NULL, 1, NULL},
    {0},
};

struct args {
    struct naive_rnn naive;
    bool is_forward;
    kilnn_rnn_weights weights, weights_grad;
    kilnn_rnn_args forward;
    kilnn_rnn_backward_args backward;
};

static struct naive_rnn sizes_of(const struct problem *problem) {
    struct naive_rnn rnn = {.cell = problem_named(problem, "rnn")    ? KILNN_RNN_TANH
                                    : problem_named(problem, "lstm") ? KILNN_LSTM
                                    : problem_named(problem, "gru")  ? KILNN_GRU_RESET_FIRST
                                                                     : KILNN_GRU,
                            .steps = problem_number(problem, "t"),
                            .batch = problem_number(problem, "n"),
                            .inputs = problem_number(problem, "ic"),
                            .units = problem_number(problem, "oc")};
    rnn.gates = rnn.cell == KILNN_RNN_TANH ? 1 : rnn.cell == KILNN_LSTM ? 4 : 3;
    return rnn;
}

// oneDNN has them in f32 whatever the type.
static void add_gradients(struct job *job, kilnn_list src, kilnn_list dst, kilnn_list bias) {
    const struct naive_rnn rnn = sizes_of(job->problem);
    const int64_t rows = rnn.gates * rnn.units;
    const bool is_free = problem_has(job->problem, "weights", "packed");
    const int first = job->operand_count;
    job->flops *= 2;
    job_add(job, "dst_grad", ROLE_INPUT, dst);
    job_add(job, "src_grad", ROLE_OUTPUT, src);
    job_add(job, "src_weights_grad", ROLE_OUTPUT, KILNN_LIST(rows, rnn.inputs))->free_layout =
        is_free;
    job_add(job, "state_weights_grad", ROLE_OUTPUT, KILNN_LIST(rows, rnn.units))->free_layout =
        is_free;
    job_add(job, "bias_grad", ROLE_OUTPUT, bias);
    for (int i = first; i < job->operand_count; i++)
        job->operands[i].type = KILNN_F32;
}

static bool describe(struct job *job) {
    const struct naive_rnn rnn = sizes_of(job->problem);
    const int64_t rows = rnn.gates * rnn.units;
    const double terms = (double)(rnn.inputs + rnn.units);
    const kilnn_list src = KILNN_LIST(rnn.steps, rnn.batch, rnn.inputs);
    const kilnn_list dst = KILNN_LIST(rnn.steps, rnn.batch, rnn.units);
    const kilnn_list bias = KILNN_LIST(rnn.cell == KILNN_GRU ? rows + rnn.units : rows);
    job->flops = 2 * (double)rnn.steps * (double)rnn.batch * (double)rows * terms;
    job_add(job, "src", ROLE_INPUT, src);
    job_add_weights(job, "src_weights", KILNN_LIST(rows, rnn.inputs), 2 * terms);
    // Weights any larger would make rounding errors grow from step to step.
    job_add_weights(job, "state_weights", KILNN_LIST(rows, rnn.units),
                    fmax(2 * terms, 16 * (double)rnn.units));
    job_add(job, "bias", ROLE_INPUT, bias);
    job_add(job, "dst", ROLE_OUTPUT, dst);
    if (!problem_has(job->problem, "dir", "fwd"))
        add_gradients(job, src, dst, bias);
    job_allow_narrow_steps(job);
    // A weight's gradient adds a rounding error for each step of each sequence. With a few weights,
    // the largest may be far smaller than such a sum usually is, and so is no measure of that.
    for (int i = 0; i < job->operand_count; i++)
        if (job->operands[i].role == ROLE_OUTPUT && job->operands[i].tensor.rank < 3)
            job->operands[i].usual_size = sqrt((double)rnn.steps * (double)rnn.batch);
    if (problem_has(job->problem, "type", "int8"))
        quantise_rnn(job);
    return true;
}

static kilnn_rnn_weights weights_of(const struct job *job, const char *src, const char *state,
                                    const char *bias) {
    kilnn_rnn_weights weights = {.src = job_tensor(job, src),
                                 .state = job_tensor(job, state),
                                 .src_bias = job_tensor(job, bias)};
    const int64_t rows = weights.src.shape[0], rest = weights.src_bias.shape[0] - rows;
    weights.src_bias.shape[0] = rows;
    if (rest)
        weights.state_bias =
            kilnn_dense((float *)weights.src_bias.data + rows, KILNN_F32, KILNN_LIST(rest));
    return weights;
}

static bool prepare_backward(struct job *job, struct args *args) {
    kilnn_list shape;
    if (!succeeded(kilnn_rnn_workspace_shape(&args->forward, &shape)))
        return false;
    float *workspace = job_allocate(job, (size_t)shape.values[0] * sizeof(float));
    args->forward.workspace = kilnn_dense(workspace, KILNN_F32, shape);
    args->weights_grad = weights_of(job, "src_weights_grad", "state_weights_grad", "bias_grad");
    args->backward = (kilnn_rnn_backward_args){.network = args->forward.network,
                                               .src = args->forward.src,
                                               .workspace = args->forward.workspace,
                                               .dst_grad = job_tensor(job, "dst_grad"),
                                               .src_grad = job_tensor(job, "src_grad"),
                                               .weights_grad = &args->weights_grad};
    return workspace && succeeded(kilnn_rnn(&args->forward));
}

static bool prepare(struct job *job) {
    struct args *args = job->args;
    args->naive = sizes_of(job->problem);
    args->is_forward = problem_has(job->problem, "dir", "fwd");
    args->weights = weights_of(job, "src_weights", "state_weights", "bias");
    args->forward = (kilnn_rnn_args){.network = {.cell = args->naive.cell,
                                                 .gate_order = KILNN_GATES_ONEDNN,
                                                 .layers = 1,
                                                 .weights = &args->weights},
                                     .src = job_tensor(job, "src"),
                                     .dst = job_tensor(job, "dst")};
    args->forward.dst.scale = args->forward.dst.zero_point = NULL; // it takes src's
    if (job == job->real && !naive_rnn_run(&args->naive, job))
        return false;
    if (!args->is_forward)
        return prepare_backward(job, args);
    kilnn_rnn_weights packed;
    return !job_operand(job, "src_weights")->free_layout ||
           (succeeded(kilnn_rnn_packed_layout(args->naive.cell, &args->weights, &packed)) &&
            job_pack(job, packed.src, &args->weights.src) &&
            job_pack(job, packed.state, &args->weights.state));
}

static kilnn_status plan(const void *given, kilnn_plan **made) {
    const struct args *args = given;
    return args->is_forward ? kilnn_rnn_plan(&args->forward, made)
                            : kilnn_rnn_backward_plan(&args->backward, made);
}

static double expect(const struct job *job, const struct operand *output, const int64_t *index) {
    const struct args *args = job->args;
    return naive_rnn_output(&args->naive, output->name, index);
}

const struct family rnn_family = {keys, sizeof(struct args), describe, prepare, plan, expect};
