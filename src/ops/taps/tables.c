// The taps of every output along each axis.
#include "ops/taps/plan.h"

enum {
    SHORT_PIXEL = 128, // channels
    LEAST_SLIDE = 4    // outputs; shorter ones would only cut up runs
};

static const float one = 1;

static int64_t entry_count(const kn_tap_problem *problem, int axis) {
    const kn_axis *sizes = &problem->geometry->axes[KN_DEPTH + axis];
    return problem->is_backward ? sizes->input : sizes->output;
}

static int64_t weight_count(const kn_tap_problem *problem, int axis) {
    int64_t per_output = problem->is_weighted ? 2 : problem->is_backward;
    return per_output * problem->geometry->axes[KN_DEPTH + axis].output;
}

kilnn_status kn_check_tap_tables(const kn_tap_problem *problem) {
    for (int axis = 0; axis < KN_TAP_AXES; axis++)
        if (entry_count(problem, axis) > INT32_MAX)
            return KN_INVALID(problem->operation,
                              "the result has shape %s, but with these settings the limit of a "
                              "spatial axis is %d",
                              kn_shape_text(problem->to).text, INT32_MAX);
    return KILNN_OK;
}

int64_t kn_tap_table_bytes(const kn_tap_problem *problem) {
    int64_t bytes = 0;
    for (int axis = 0; axis < KN_TAP_AXES; axis++)
        bytes += entry_count(problem, axis) * (int64_t)sizeof(kn_taps) +
                 weight_count(problem, axis) * (int64_t)sizeof(float);
    return kn_round_up(bytes, sizeof(int64_t));
}

static kn_reading read_rule(const kn_tap_problem *problem, int axis, int64_t output) {
    return problem->rule(problem->context, KN_DEPTH + axis, output);
}

static void fill_forward(const kn_tap_problem *problem, int axis, kn_taps *taps, float *weights) {
    for (int64_t o = 0; o < entry_count(problem, axis); o++) {
        kn_reading reading = read_rule(problem, axis, o);
        taps[o] = (kn_taps){reading.first, reading.count, &one, .divisor = reading.divisor};
        if (problem->is_weighted) {
            taps[o].weights = weights;
            *weights++ = reading.weights[0];
            *weights++ = reading.weights[1];
        }
    }
}

// The outputs that read an input are evenly spaced too, so their first and their count describe
// them. Unless the problem is weighted, an output has one weight for all its inputs.
static void fill_backward(const kn_tap_problem *problem, int axis, kn_taps *taps, float *weights) {
    const kn_axis *sizes = &problem->geometry->axes[KN_DEPTH + axis];
    for (int64_t i = 0; i < sizes->input; i++)
        taps[i] = (kn_taps){0, 0, &one, .divisor = 1};
    for (int64_t o = 0; o < sizes->output; o++) {
        kn_reading reading = read_rule(problem, axis, o);
        weights[o] = 1 / reading.divisor;
        for (int64_t t = 0; t < reading.count; t++) {
            kn_taps *entry = &taps[reading.first + t * sizes->dilation];
            if (entry->count++ == 0)
                *entry = (kn_taps){o, 1, &weights[o], .divisor = 1};
        }
    }
    if (!problem->is_weighted)
        return;
    for (int64_t i = 0; i < sizes->input; i++) {
        taps[i].weights = weights;
        for (int64_t t = 0; t < taps[i].count; t++) {
            kn_reading reading = read_rule(problem, axis, taps[i].first + t);
            *weights++ = reading.weights[i - reading.first];
        }
    }
}

// Where one window holds whole rows that follow each other in memory, they are one long row.
static void join_rows(kn_tap_plan *plan, kn_taps *const *taps) {
    const kn_tap_axis *axes = plan->block.axes;
    kn_taps *row = taps[KN_TAP_WIDTH];
    for (int axis = KN_TAP_WIDTH - 1; axis >= 0 && plan->sizes[KN_WIDTH] == 1; axis--) {
        const kn_taps rows = *taps[axis];
        if (plan->sizes[KN_DEPTH + axis] != 1 || row->count != axes[axis].pitch)
            return;
        if (rows.count <= 1)
            continue;
        int64_t stride = plan->src_strides[KN_DEPTH + axis];
        if (plan->input_width == 1)
            plan->src_strides[KN_WIDTH] = stride;
        if (axes[axis].step != 1 || axes[KN_TAP_WIDTH].step != 1 ||
            stride != row->count * plan->src_strides[KN_WIDTH])
            return;
        *row = (kn_taps){rows.first * row->count, rows.count * row->count, &one,
                         .divisor = rows.divisor * row->divisor};
        *taps[axis] = (kn_taps){0, 1, &one, .divisor = 1};
        plan->input_width = row->first + row->count;
    }
}

static bool have_same_weights(const kn_taps *a, const kn_taps *b, int64_t step) {
    for (int64_t t = 0; a->weights != b->weights && t < a->count; t++)
        if (a->weights[t * step] != b->weights[t * step])
            return false;
    return true;
}

static void find_runs(kn_taps *taps, int64_t count, const kn_tap_axis *axis) {
    for (int64_t i = count - 1, slide = 1; i >= 0; i--) {
        kn_taps *here = taps + i;
        here->run = 1;
        if (i + axis->period >= count)
            continue;
        kn_taps *next = here + axis->period;
        const bool is_alike =
            here->count == next->count && here->divisor == next->divisor && next->run < UINT16_MAX;
        const int64_t shift = next->first - here->first;
        const bool is_shifted = is_alike && axis->period == 1 && (shift == 0 || shift == 1) &&
                                have_same_weights(here, next, axis->weight_step);
        slide = is_shifted && shift == 1 ? slide + 1 : 1;
        next->repeats = is_shifted && shift == 0;
        here->slides = slide >= LEAST_SLIDE;
        if (here->slides || (is_alike && !next->slides))
            here->run = (uint16_t)(here->slides ? slide : next->run + 1);
    }
}

// In the gradient of strided windows the count of taps comes round with the stride. If pixels are
// short, it pays to take them a phase at a time.
static int64_t period_of(const kn_tap_plan *plan, const kn_tap_problem *problem) {
    const kn_axis *width = &problem->geometry->axes[KN_WIDTH];
    return problem->is_backward && !problem->is_weighted && width->kernel % width->stride &&
                   width->input >= 3 * width->stride && plan->sizes[KN_CHANNEL] <= SHORT_PIXEL
               ? width->stride
               : 1;
}

kn_tap_span kn_span_read(const kn_tap_plan *plan, int axis, int64_t first, int64_t count) {
    const kn_tap_axis *along = &plan->block.axes[axis];
    const int64_t end = kn_min(first + count, plan->sizes[KN_DEPTH + axis]);
    kn_tap_span span = {INT64_MAX, 0};
    for (const kn_taps *taps = along->taps + first; taps < along->taps + end; taps++)
        if (taps->count)
            span =
                (kn_tap_span){kn_min(span.start, taps->first),
                              kn_max(span.end, taps->first + (taps->count - 1) * along->step + 1)};
    span.start = kn_min(span.start, span.end);
    // Vectors along a row may take in its other inputs.
    if (axis == KN_TAP_WIDTH && plan->method != KN_ALONG_CHANNELS)
        span = (kn_tap_span){kn_max(span.start - 2 * KN_MOST_LANES, 0),
                             kn_min(span.end + 2 * KN_MOST_LANES, plan->input_width)};
    return span;
}

void kn_fill_tap_tables(kn_tap_plan *plan, const kn_tap_problem *problem) {
    kn_taps *taps[KN_TAP_AXES + 1] = {plan->tables};
    for (int axis = 0; axis < KN_TAP_AXES; axis++)
        taps[axis + 1] = taps[axis] + entry_count(problem, axis);
    float *weights = (float *)taps[KN_TAP_AXES];
    int64_t pitch = 1;
    for (int axis = KN_TAP_WIDTH; axis >= 0; axis--) {
        const kn_axis *sizes = &problem->geometry->axes[KN_DEPTH + axis];
        kn_tap_axis *to = &plan->block.axes[axis];
        *to = (kn_tap_axis){taps[axis], sizes->dilation, problem->is_weighted, 1, pitch};
        if (problem->is_backward) {
            to->weight_step = to->step /= kn_gcd(sizes->stride, sizes->dilation);
            fill_backward(problem, axis, taps[axis], weights);
        } else {
            fill_forward(problem, axis, taps[axis], weights);
        }
        weights += weight_count(problem, axis);
        pitch *= sizes->input;
    }
    if (!problem->is_backward && !problem->is_weighted)
        join_rows(plan, taps);
    plan->block.axes[KN_TAP_WIDTH].period = period_of(plan, problem);
    for (int axis = 0; axis < KN_TAP_AXES; axis++) {
        find_runs(taps[axis], entry_count(problem, axis), &plan->block.axes[axis]);
        plan->most_taps[axis] = 1;
        for (const kn_taps *entry = taps[axis]; entry < taps[axis + 1]; entry++)
            plan->most_taps[axis] = kn_max(plan->most_taps[axis], entry->count);
    }
}
