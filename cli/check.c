#include "check.h"

#include "elements.h"
#include "operation.h"
#include "types.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    SAMPLES = 512,
    MOST_JUDGED = 4096 // of the elements where the libraries differ; beyond, about so many
};

struct difference {
    double error, found, expected;
    int64_t index[KILNN_MAX_RANK];
};

// What an output's type does to a value.
struct storage {
    struct range range;
    double absolute, relative; // rounding
};

static double parameter_of(const struct operand *parameter, double fallback) {
    return parameter ? *(const float *)parameter->tensor.data : fallback;
}

static struct storage storage_of(const struct operand *output) {
    const double scale = parameter_of(output->scale, 1), zero = parameter_of(output->zero_point, 0);
    const struct range range = range_of(output->type);
    // A tolerance of 0 is for copies, which have nothing to round.
    const double rounds = output->tolerance > 0;
    return (struct storage){{(range.low - zero) * scale, (range.high - zero) * scale},
                            is_integer(output->type) ? rounds * scale / 2 : 0,
                            rounds * relative_rounding(output->type)};
}

static double saturated(const struct storage *storage, double value) {
    return value < storage->range.low    ? storage->range.low
           : value > storage->range.high ? storage->range.high
                                         : value;
}

// The error beyond what so many roundings explain.
static double error_of(const struct storage *storage, int roundings, double found,
                       double expected) {
    const double rounding = storage->absolute + storage->relative * fabs(expected);
    return isnan(found - expected) ? INFINITY : fabs(found - expected) - roundings * rounding;
}

static void keep_worse(struct difference *worst, double error, double found, double expected,
                       const int64_t *index) {
    if (error <= worst->error)
        return;
    *worst = (struct difference){.error = error, .found = found, .expected = expected};
    memcpy(worst->index, index, sizeof worst->index);
}

static bool fail_at(const struct operand *output, const struct difference *worst,
                    const char *source, double allowed) {
    fail("%s", output->name);
    for (int i = 0; i < output->tensor.rank; i++)
        fail("%s[%" PRId64 "]", failure(), worst->index[i]);
    return fail("%s is %.9g, but %s gives %.9g (allowed error %.2g)", failure(), worst->found,
                source, worst->expected, allowed);
}

// At least 1, the scale of the data; infinite if an element is not finite.
static double largest_magnitude(const kilnn_tensor *tensor) {
    const float *data = tensor->data;
    float largest = 1;
    for (size_t i = 0, count = (size_t)element_count(tensor); i < count; i++)
        if (!(fabsf(data[i]) <= largest))
            largest = isnan(data[i]) ? INFINITY : fabsf(data[i]);
    return largest;
}

// Faults gather at the borders, so the two far corners come first, and in every other sample each
// axis is at one of its ends half of the time.
static void choose_sample(const kilnn_tensor *tensor, int sample, uint64_t *state, int64_t *index) {
    for (int i = 0; i < tensor->rank; i++) {
        int64_t size = tensor->shape[i];
        int64_t end = sample < 2 ? sample : (int)(next_random(state) % 4);
        bool at_end = sample < 2 || (sample % 2 == 0 && end < 2);
        index[i] = at_end ? end * (size - 1) : next_random(state) % size;
    }
}

static bool check_output(const struct job *job, const struct operand *output) {
    const kilnn_tensor *tensor = &output->tensor;
    const struct family *family = job->problem->operation->family;
    double largest = largest_magnitude(tensor);
    int64_t index[KILNN_MAX_RANK] = {0};
    // The walk starts at the first element that is not finite, if there is one.
    while (isinf(largest) && isfinite(*element_at(tensor, index)))
        next_index(index, tensor->shape, tensor->rank);
    bool walk = isinf(largest) || element_count(tensor) <= SAMPLES;
    const struct storage storage = storage_of(output);
    struct difference worst = {0};
    double largest_expected = 1;
    uint64_t state = 1;
    for (int sample = 0; sample < SAMPLES; sample++) {
        if (!walk)
            choose_sample(tensor, sample, &state, index);
        const double expected = saturated(&storage, family->expect(job, output, index));
        const double found = *element_at(tensor, index);
        largest_expected = fmax(largest_expected, fabs(expected));
        keep_worse(&worst, error_of(&storage, 1, found, expected), found, expected, index);
        if (walk && !next_index(index, tensor->shape, tensor->rank))
            break;
    }
    // A wild output must not widen its own tolerance.
    double allowed =
        output->tolerance * fmax(output->usual_size, fmin(largest, 2 * largest_expected));
    return worst.error <= allowed || fail_at(output, &worst, "naive arithmetic", allowed);
}

bool check_against_naive(const struct job *job) {
    for (int i = 0; i < job->operand_count; i++)
        if (job->operands[i].role == ROLE_OUTPUT && !check_output(job, &job->operands[i]))
            return fail("wrong result: %s", failure());
    return true;
}

// One output of both libraries.
struct comparison {
    const struct job *job;
    const struct operand *output;
    const kilnn_tensor *theirs;
    struct storage storage;
    double allowed; // for one library
};

// Each library may be off by the tolerance and a rounding.
static bool differs_at(const struct comparison *c, const int64_t *index, struct difference *worst) {
    const double found = *element_at(&c->output->tensor, index);
    const double expected = *element_at(c->theirs, index);
    const double error = error_of(&c->storage, 2, found, expected);
    keep_worse(worst, error, found, expected, index);
    return error > 2 * c->allowed;
}

static void judge_at(const struct comparison *c, const int64_t *index, struct difference *worst) {
    const double naive = c->job->problem->operation->family->expect(c->job, c->output, index);
    const double found = *element_at(&c->output->tensor, index);
    const double expected = saturated(&c->storage, naive);
    keep_worse(worst, error_of(&c->storage, 1, found, expected), found, expected, index);
}

static enum verdict compare_output(const struct job *job, const struct operand *output,
                                   const kilnn_tensor *theirs) {
    const kilnn_tensor *ours = &output->tensor;
    const struct comparison c = {job, output, theirs, storage_of(output),
                                 output->tolerance *
                                     fmax(output->usual_size, largest_magnitude(ours))};
    int64_t index[KILNN_MAX_RANK] = {0}, differing = 0, judged = 0;
    struct difference widest = {0}, worst = {0};
    do
        differing += differs_at(&c, index, &widest);
    while (next_index(index, ours->shape, ours->rank));
    if (!differing)
        return BOTH_AGREE;
    // The peer may be wrong in one place and kilnn, by less, in another.
    judge_at(&c, widest.index, &worst);
    uint64_t state = 1;
    do {
        if (differs_at(&c, index, &widest) && next_random(&state) % differing < MOST_JUDGED) {
            judge_at(&c, index, &worst);
            judged++;
        }
    } while (next_index(index, ours->shape, ours->rank));
    if (worst.error > c.allowed) {
        fail_at(output, &worst, "naive arithmetic", c.allowed);
        fail("wrong result: %s", failure());
        return KILNN_IS_WRONG;
    }
    fail_at(output, &widest, "the peer", 2 * c.allowed);
    fail("%s; of %" PRId64 " that differ, naive arithmetic checked %" PRId64, failure(), differing,
         judged);
    return PEER_IS_WRONG;
}

enum verdict check_against_peer(const struct job *ours, const struct job *peer) {
    enum verdict verdict = BOTH_AGREE;
    for (int i = 0; i < ours->operand_count && verdict != KILNN_IS_WRONG; i++) {
        if (ours->operands[i].role != ROLE_OUTPUT)
            continue;
        const enum verdict own =
            compare_output(ours, &ours->operands[i], &peer->operands[i].tensor);
        verdict = own == BOTH_AGREE ? verdict : own;
    }
    return verdict;
}
