#include "check.h"

#include "elements.h"
#include "operation.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    SAMPLES = 512
};

struct difference {
    double error, found, expected;
    int64_t index[KILNN_MAX_RANK];
};

static void keep_worse(struct difference *worst, double found, double expected,
                       const int64_t *index) {
    double error = isnan(found - expected) ? INFINITY : fabs(found - expected);
    if (error <= worst->error)
        return;
    *worst = (struct difference){.error = error, .found = found, .expected = expected};
    memcpy(worst->index, index, sizeof worst->index);
}

static bool fail_at(const struct operand *output, const struct difference *worst,
                    const char *source, double allowed) {
    fail("wrong result: %s", output->name);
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
    struct difference worst = {0};
    double largest_expected = 1;
    uint64_t state = 1;
    for (int sample = 0; sample < SAMPLES; sample++) {
        if (!walk)
            choose_sample(tensor, sample, &state, index);
        double expected = family->expect(job, output, index);
        largest_expected = fmax(largest_expected, fabs(expected));
        keep_worse(&worst, *element_at(tensor, index), expected, index);
        if (walk && !next_index(index, tensor->shape, tensor->rank))
            break;
    }
    // A wild output must not widen its own tolerance.
    double allowed = output->tolerance * fmin(largest, 2 * largest_expected);
    return worst.error <= allowed || fail_at(output, &worst, "naive arithmetic", allowed);
}

bool check_against_naive(const struct job *job) {
    for (int i = 0; i < job->operand_count; i++)
        if (job->operands[i].role == ROLE_OUTPUT && !check_output(job, &job->operands[i]))
            return false;
    return true;
}

static bool compare_output(const struct operand *output, const kilnn_tensor *theirs) {
    const kilnn_tensor *ours = &output->tensor;
    int64_t index[KILNN_MAX_RANK] = {0};
    struct difference worst = {0};
    do
        keep_worse(&worst, *element_at(ours, index), *element_at(theirs, index), index);
    while (next_index(index, ours->shape, ours->rank));
    // Each library may be off by the tolerance.
    double allowed = 2 * output->tolerance * largest_magnitude(ours);
    return worst.error <= allowed || fail_at(output, &worst, "the peer", allowed);
}

bool check_against_peer(const struct job *ours, const struct job *peer) {
    for (int i = 0; i < ours->operand_count; i++)
        if (ours->operands[i].role == ROLE_OUTPUT &&
            !compare_output(&ours->operands[i], &peer->operands[i].tensor))
            return false;
    return true;
}
