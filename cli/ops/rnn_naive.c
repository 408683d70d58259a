#include "rnn_naive.h"

#include <math.h>
#include <string.h>

// What is kept of one step of one sequence, in parts of `units` values. EXTRA is the state's
// product for n in lbr_gru, and r * h in gru. X_GRADS and H_GRADS are of the two products.
enum part {
    H,
    C,
    EXTRA,
    H_GRAD,
    C_GRAD,
    EXTRA_GRAD,
    GATES,
    X_GRADS = GATES + 4,
    H_GRADS = X_GRADS + 4,
    PARTS = H_GRADS + 4
};

// Rows count from -batch: those before the first step hold zeros.
static double *part_of(const struct naive_rnn *rnn, int64_t row, enum part part) {
    return rnn->rows + ((row + rnn->batch) * PARTS + part) * rnn->units;
}

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double from_src(const struct naive_rnn *rnn, int64_t row, int64_t gate_row) {
    double sum = rnn->bias[gate_row];
    for (int64_t i = 0; i < rnn->inputs; i++)
        sum +=
            (double)rnn->src_weights[gate_row * rnn->inputs + i] * rnn->src[row * rnn->inputs + i];
    return sum;
}

static double from_state(const struct naive_rnn *rnn, const double *h, int64_t gate_row) {
    double sum = 0;
    for (int64_t i = 0; i < rnn->units; i++)
        sum += rnn->state_weights[gate_row * rnn->units + i] * h[i];
    return sum;
}

static void finish_gru(const struct naive_rnn *rnn, int64_t row) {
    const int64_t units = rnn->units;
    const double *old = part_of(rnn, row - rnn->batch, H);
    double *z = part_of(rnn, row, GATES), *r = z + units, *n = r + units;
    double *extra = part_of(rnn, row, EXTRA);
    const bool is_linear = rnn->cell == KILNN_GRU;
    for (int64_t u = 0; u < units; u++)
        extra[u] = is_linear ? from_state(rnn, old, 2 * units + u) + rnn->bias[3 * units + u]
                             : r[u] * old[u];
    for (int64_t u = 0; u < units; u++) {
        n[u] = tanh(from_src(rnn, row, 2 * units + u) +
                    (is_linear ? r[u] * extra[u] : from_state(rnn, extra, 2 * units + u)));
        part_of(rnn, row, H)[u] = z[u] * old[u] + (1 - z[u]) * n[u];
    }
}

static void step_forward(const struct naive_rnn *rnn, int64_t row) {
    const int64_t units = rnn->units, before = row - rnn->batch;
    double *gates = part_of(rnn, row, GATES), *h = part_of(rnn, row, H), *c = part_of(rnn, row, C);
    for (int64_t j = 0; j < (rnn->gates == 3 ? 2 : rnn->gates) * units; j++) {
        double sum = from_src(rnn, row, j) + from_state(rnn, part_of(rnn, before, H), j);
        gates[j] = rnn->gates == 1 || j / units == 2 ? tanh(sum) : sigmoid(sum);
    }
    if (rnn->gates == 1)
        memcpy(h, gates, (size_t)units * sizeof *h);
    if (rnn->gates == 3)
        finish_gru(rnn, row);
    for (int64_t u = 0; rnn->gates == 4 && u < units; u++) {
        c[u] = gates[units + u] * part_of(rnn, before, C)[u] + gates[u] * gates[2 * units + u];
        h[u] = gates[3 * units + u] * tanh(c[u]);
    }
}

// sums += H_GRADS @ state weights, over the gates [first, end).
static void pass_back(const struct naive_rnn *rnn, int64_t row, int64_t first, int64_t end,
                      double *sums) {
    for (int64_t j = first * rnn->units; j < end * rnn->units; j++) {
        const double grad = part_of(rnn, row, H_GRADS)[j];
        for (int64_t i = 0; i < rnn->units; i++)
            sums[i] += grad * rnn->state_weights[j * rnn->units + i];
    }
}

static void set_grad(const struct naive_rnn *rnn, int64_t row, int gate, int64_t u, double grad) {
    part_of(rnn, row, X_GRADS + gate)[u] = part_of(rnn, row, H_GRADS + gate)[u] = grad;
}

static void lstm_backward(const struct naive_rnn *rnn, int64_t row, int64_t u) {
    const double *gates = part_of(rnn, row, GATES) + u, dh = part_of(rnn, row, H_GRAD)[u];
    const double i = gates[0], f = gates[rnn->units], g = gates[2 * rnn->units];
    const double o = gates[3 * rnn->units], squashed = tanh(part_of(rnn, row, C)[u]);
    const double dc = part_of(rnn, row, C_GRAD)[u] + dh * o * (1 - squashed * squashed);
    set_grad(rnn, row, 0, u, dc * g * i * (1 - i));
    set_grad(rnn, row, 1, u, dc * part_of(rnn, row - rnn->batch, C)[u] * f * (1 - f));
    set_grad(rnn, row, 2, u, dc * i * (1 - g * g));
    set_grad(rnn, row, 3, u, dh * squashed * o * (1 - o));
    part_of(rnn, row - rnn->batch, C_GRAD)[u] = dc * f;
}

static void gru_backward(const struct naive_rnn *rnn, int64_t row) {
    const double *z = part_of(rnn, row, GATES), *r = z + rnn->units, *n = r + rnn->units;
    const double *dh = part_of(rnn, row, H_GRAD), *old = part_of(rnn, row - rnn->batch, H);
    double *old_grad = part_of(rnn, row - rnn->batch, H_GRAD);
    double *extra_grad = part_of(rnn, row, EXTRA_GRAD);
    for (int64_t u = 0; u < rnn->units; u++) {
        set_grad(rnn, row, 0, u, dh[u] * (old[u] - n[u]) * z[u] * (1 - z[u]));
        set_grad(rnn, row, 2, u, dh[u] * (1 - z[u]) * (1 - n[u] * n[u]));
        old_grad[u] = dh[u] * z[u];
    }
    if (rnn->cell == KILNN_GRU_RESET_FIRST)
        pass_back(rnn, row, 2, 3, extra_grad);
    for (int64_t u = 0; u < rnn->units; u++) {
        double r_grad = extra_grad[u] * old[u];
        old_grad[u] += extra_grad[u] * r[u];
        if (rnn->cell == KILNN_GRU) {
            r_grad = part_of(rnn, row, X_GRADS + 2)[u] * part_of(rnn, row, EXTRA)[u];
            part_of(rnn, row, H_GRADS + 2)[u] *= r[u];
        }
        set_grad(rnn, row, 1, u, r_grad * r[u] * (1 - r[u]));
    }
}

static void step_backward(const struct naive_rnn *rnn, int64_t row, const float *dst_grad) {
    const double *h = part_of(rnn, row, H);
    double *dh = part_of(rnn, row, H_GRAD);
    for (int64_t u = 0; u < rnn->units; u++) {
        dh[u] += dst_grad[row * rnn->units + u];
        if (rnn->gates == 1)
            set_grad(rnn, row, 0, u, dh[u] * (1 - h[u] * h[u]));
        if (rnn->gates == 4)
            lstm_backward(rnn, row, u);
    }
    if (rnn->gates == 3)
        gru_backward(rnn, row);
    pass_back(rnn, row, 0, rnn->cell == KILNN_GRU_RESET_FIRST ? 2 : rnn->gates,
              part_of(rnn, row - rnn->batch, H_GRAD));
}

bool naive_rnn_run(struct naive_rnn *rnn, struct job *job) {
    const int64_t rows = rnn->steps * rnn->batch;
    const float *dst_grad = job_tensor(job, "dst_grad").data;
    rnn->src = job_tensor(job, "src").data;
    rnn->src_weights = job_tensor(job, "src_weights").data;
    rnn->state_weights = job_tensor(job, "state_weights").data;
    rnn->bias = job_tensor(job, "bias").data;
    rnn->rows =
        job_allocate(job, (size_t)((rows + rnn->batch) * PARTS * rnn->units) * sizeof(double));
    if (!rnn->rows)
        return false;
    for (int64_t row = 0; row < rows; row++)
        step_forward(rnn, row);
    for (int64_t row = rows - 1; dst_grad && row >= 0; row--)
        step_backward(rnn, row, dst_grad);
    return true;
}

// One step's share of a gradient of the weights or the bias.
static double term_of(const struct naive_rnn *rnn, const char *name, int64_t row, int64_t j,
                      int64_t i) {
    if (strcmp(name, "src_weights_grad") == 0)
        return part_of(rnn, row, X_GRADS)[j] * rnn->src[row * rnn->inputs + i];
    if (strcmp(name, "bias_grad") == 0)
        return j < rnn->gates * rnn->units ? part_of(rnn, row, X_GRADS)[j]
                                           : part_of(rnn, row, H_GRADS)[j - rnn->units];
    const bool is_reset = rnn->cell == KILNN_GRU_RESET_FIRST && j >= 2 * rnn->units;
    return part_of(rnn, row, H_GRADS)[j] *
           (is_reset ? part_of(rnn, row, EXTRA) : part_of(rnn, row - rnn->batch, H))[i];
}

double naive_rnn_output(const struct naive_rnn *rnn, const char *name, const int64_t *index) {
    const int64_t own_row = index[0] * rnn->batch + index[1];
    double sum = 0;
    if (strcmp(name, "dst") == 0)
        return part_of(rnn, own_row, H)[index[2]];
    if (strcmp(name, "src_grad") == 0)
        for (int64_t j = 0; j < rnn->gates * rnn->units; j++)
            sum += part_of(rnn, own_row, X_GRADS)[j] * rnn->src_weights[j * rnn->inputs + index[2]];
    else
        for (int64_t row = 0; row < rnn->steps * rnn->batch; row++)
            sum += term_of(rnn, name, row, index[0], index[1]);
    return sum;
}
