// Running a softmax, tile by tile.
#include "kernels/softmax_rows.h"
#include "ops/softmax/tile.h"

#include <float.h>
#include <math.h>
#include <string.h>

static void sweep(const kn_softmax_tile *t, kn_sweep which, kn_sweep_panel *panel) {
    panel->lines = t->lines;
    panel->count = t->count;
    panel->along_rows = t->plan->along_rows;
    kn_sweep_kernels()->sweep(which, panel);
}

// The exponentials take long enough to hide fetching dst, and the input after this chunk.
static kn_sweep_panel prefetching(const kn_softmax_tile *t) {
    int64_t next = t->lines;
    if (t->plan->along_rows)
        next = t->lines > 1 ? t->lines * t->in.pitch : t->count;
    const kn_sheet soon = t->out.data ? t->out : t->in;
    const uintptr_t next_input = (uintptr_t)t->in.data + (uintptr_t)next * sizeof(float);
    return (kn_sweep_panel){.y = soon, .ahead = next_input - (uintptr_t)soon.data};
}

// Sets the chunk's peaks and sums, and leaves in `in` what write_chunk takes.
static void measure_chunk(kn_softmax_tile *t) {
    const kn_softmax_plan *plan = t->plan;
    const kn_coding *coding = &t->operands[KN_SOFTMAX_IN].coding;
    const kilnn_type type = coding->type;
    const kn_sheet narrow = plan->is_backward || type == KILNN_F32 || coding->is_scaled
                                ? (kn_sheet){0}
                                : kn_softmax_find(t, KN_SOFTMAX_IN);
    t->in = t->stage;
    if (!narrow.data)
        kn_softmax_load(t);
    if (plan->is_backward) {
        sweep(t, plan->log ? KN_SWEEP_SUM : KN_SWEEP_DOT,
              &(kn_sweep_panel){.x = t->grad, .y = t->in, .totals = t->sums});
        return;
    }
    kn_sweep_panel panel = prefetching(t);
    // Columns are copied, since the rows of a tensor may all compete for one set of the cache.
    const bool copies = !plan->along_rows && t->in.data != t->stage.data;
    sweep(t, narrow.data || copies ? KN_SWEEP_PEAK_KEPT : KN_SWEEP_PEAK,
          &(kn_sweep_panel){.x = narrow.data ? narrow : t->in,
                            .out = t->stage,
                            .totals = t->peaks,
                            .type = narrow.data ? type : KILNN_F32});
    panel.x = copies ? t->stage : t->in;
    panel.out = plan->chunks > 1 && t->out.data ? t->out : t->stage;
    panel.u = t->peaks;
    panel.totals = t->sums;
    sweep(t, plan->log ? KN_SWEEP_EXP_SUM : KN_SWEEP_EXP_SUM_KEPT, &panel);
    t->in = plan->log ? panel.x : panel.out;
}

static void normalize_sums(const kn_softmax_tile *t) {
    const kn_softmax_plan *plan = t->plan;
    if (!plan->is_backward)
        kn_sweep_kernels()->normalizers(t->sums, t->lines, plan->log,
                                        plan->masked_gives_zeros ? 0 : NAN);
}

// Where the peak has nearly all of a line's sum, adding its 1 lost the digits of the rest, and
// those are all of the peak's logarithm. Such lines are summed again without it.
static void refine_logarithms(const kn_softmax_tile *t) {
    bool is_summed = false;
    for (int64_t i = 0; i < t->lines; i++) {
        if (!(t->sums[i] < 0x1p-10F) || t->peaks[i] == -FLT_MAX)
            continue;
        if (!is_summed)
            sweep(t, KN_SWEEP_EXP_REST,
                  &(kn_sweep_panel){.x = t->in, .u = t->peaks, .totals = t->spare.data});
        is_summed = true;
        const float rest = t->spare.data[i] * (1 / KN_EXP_GAIN);
        t->sums[i] = rest - rest * rest / 2;
    }
}

static void write_chunk(const kn_softmax_tile *t) {
    const kn_softmax_plan *plan = t->plan;
    kn_sweep_panel panel = {.x = t->in, .y = t->grad, .u = t->sums};
    panel.out = t->out.data ? t->out : t->stage;
    if (plan->is_backward) {
        sweep(t, plan->log ? KN_SWEEP_LOG_GRADIENT : KN_SWEEP_GRADIENT, &panel);
    } else {
        panel.v = t->peaks;
        const kn_sweep scale = plan->chunks > 1 ? KN_SWEEP_RESCALE : KN_SWEEP_SCALE;
        sweep(t, plan->log ? KN_SWEEP_SHIFT : scale, &panel);
    }
    kn_softmax_store(t);
}

static void take_whole_rows(kn_softmax_tile *t) {
    const kn_softmax_plan *plan = t->plan;
    kn_softmax_rows rows = {.lines = t->lines,
                            .count = t->count,
                            .from = t->operands[KN_SOFTMAX_IN].coding,
                            .to = t->operands[KN_SOFTMAX_OUT].coding,
                            .logarithm = plan->log,
                            .if_masked = plan->masked_gives_zeros ? 0 : NAN,
                            .stage = t->spare.data};
    if (plan->is_in_place) {
        rows.x = kn_softmax_find(t, KN_SOFTMAX_IN);
        rows.out = kn_softmax_find(t, KN_SOFTMAX_OUT);
        rows.grad = plan->is_backward ? kn_softmax_find(t, KN_SOFTMAX_GRAD) : rows.x;
    } else {
        kn_softmax_load(t);
        rows.from = rows.to = kn_plain_coding(KILNN_F32);
        rows.x = t->in;
        rows.grad = t->grad;
        rows.out = t->out.data ? t->out : t->stage;
    }
    (plan->is_backward ? kn_softmax_kernels()->backward : kn_softmax_kernels()->forward)(&rows);
    if (!plan->is_in_place)
        kn_softmax_store(t);
}

static void run_short_lines(const kn_task_range *range, const void *context) {
    (void)context;
    kn_softmax_tile t;
    kn_softmax_start(&t, range);
    for (int64_t index = range->begin; index < range->end; index++) {
        kn_softmax_open_tile(&t, index);
        kn_softmax_open_chunk(&t, 0);
        if (t.plan->is_in_place || (t.plan->is_backward && t.plan->along_rows)) {
            take_whole_rows(&t);
            continue;
        }
        measure_chunk(&t);
        normalize_sums(&t);
        if (t.plan->log && !t.plan->is_backward)
            refine_logarithms(&t);
        write_chunk(&t);
    }
}

static kn_line_measure joined(kn_line_measure a, kn_line_measure b) {
    const kn_line_measure high = a.peak > b.peak ? a : b, low = a.peak > b.peak ? b : a;
    const double factor = low.peak == high.peak ? 1 : exp(low.peak - high.peak);
    return (kn_line_measure){high.peak, high.sum + low.sum * factor};
}

static kn_line_measure *measures_of(const kn_softmax_tile *t, int64_t part) {
    const kn_softmax_plan *plan = t->plan;
    if (plan->parts == 1)
        return (kn_line_measure *)(t->scratch + plan->measures_offset);
    return (kn_line_measure *)(t->run->shared + plan->measures_offset) +
           (t->index * plan->parts + part) * plan->most_lines;
}

// Null unless the chunk's exponentials are kept, which are relative to its own peaks.
static float *chunk_peaks(const kn_softmax_tile *t, int64_t chunk) {
    const kn_softmax_plan *plan = t->plan;
    if (plan->log || plan->is_backward)
        return NULL;
    return (float *)(t->run->shared + plan->peaks_offset) +
           (t->index * plan->chunks + chunk) * plan->most_lines;
}

// Puts the chunk's exponentials in `in` again, and in `peaks` the factors that they lack.
static void recall_exponentials(kn_softmax_tile *t, const float *own_peaks,
                                const kn_line_measure *measures) {
    if (t->out.data) {
        t->in = t->out;
    } else {
        kn_softmax_load(t);
        memcpy(t->peaks, own_peaks, (size_t)t->lines * sizeof(float));
        sweep(
            t, KN_SWEEP_EXP_SUM_KEPT,
            &(kn_sweep_panel){.x = t->in, .out = t->stage, .u = t->peaks, .totals = t->spare.data});
        t->in = t->stage;
    }
    for (int64_t i = 0; i < t->lines; i++)
        t->peaks[i] = (float)exp(own_peaks[i] - measures[i].peak);
}

static void measure_part(kn_softmax_tile *t, int64_t part) {
    kn_line_measure *measures = measures_of(t, part);
    const kn_softmax_plan *plan = t->plan;
    const int64_t first = kn_split(plan->chunks, plan->parts, part);
    const int64_t end = kn_split(plan->chunks, plan->parts, part + 1);
    for (int64_t chunk = first; chunk < end; chunk++) {
        kn_softmax_open_chunk(t, chunk);
        measure_chunk(t);
        float *kept = chunk_peaks(t, chunk);
        if (kept)
            memcpy(kept, t->peaks, (size_t)t->lines * sizeof(float));
        for (int64_t i = 0; i < t->lines; i++) {
            const kn_line_measure own = {plan->is_backward ? 0 : t->peaks[i], t->sums[i]};
            measures[i] = chunk == first ? own : joined(measures[i], own);
        }
    }
}

static void write_part(kn_softmax_tile *t, int64_t part) {
    const kn_line_measure *measures = measures_of(t, 0);
    const kn_softmax_plan *plan = t->plan;
    for (int64_t i = 0; i < t->lines; i++) {
        t->peaks[i] = (float)measures[i].peak;
        t->sums[i] = (float)measures[i].sum;
    }
    normalize_sums(t);
    const int64_t end = kn_split(plan->chunks, plan->parts, part + 1);
    for (int64_t chunk = kn_split(plan->chunks, plan->parts, part); chunk < end; chunk++) {
        kn_softmax_open_chunk(t, chunk);
        const float *kept = chunk_peaks(t, chunk);
        if (kept)
            recall_exponentials(t, kept, measures);
        else
            kn_softmax_load(t);
        write_chunk(t);
    }
}

// Leaves each whole line's measure in the place of its first part's.
static void join_parts(const kn_softmax_tile *t) {
    kn_line_measure *whole = measures_of(t, 0);
    for (int64_t part = 1; part < t->plan->parts; part++)
        for (int64_t i = 0; i < t->lines; i++)
            whole[i] = joined(whole[i], measures_of(t, part)[i]);
}

static void run_long_lines(const kn_task_range *range, const void *context) {
    (void)context;
    kn_softmax_tile t;
    kn_softmax_start(&t, range);
    for (int64_t index = range->begin; index < range->end; index++) {
        kn_softmax_open_tile(&t, index);
        for (int64_t part = 0; part < t.plan->parts; part++)
            measure_part(&t, part);
        join_parts(&t);
        for (int64_t part = 0; part < t.plan->parts; part++)
            write_part(&t, part);
    }
}

typedef struct phase {
    void (*step)(kn_softmax_tile *t, int64_t part);
} phase;

static void run_parts(const kn_task_range *range, const void *context) {
    const phase *now = context;
    kn_softmax_tile t;
    kn_softmax_start(&t, range);
    for (int64_t item = range->begin; item < range->end; item++) {
        kn_softmax_open_tile(&t, item / t.plan->parts);
        now->step(&t, item % t.plan->parts);
    }
}

// The same arithmetic as run_long_lines, with the threads sharing each tile.
static void run_shared_lines(const kn_softmax_plan *plan, const kn_run *run) {
    kn_parallel(run, plan->tiles * plan->parts, run_parts, &(phase){measure_part});
    kn_softmax_tile t;
    kn_softmax_start(&t, &(kn_task_range){run, 0, 0, run->per_thread});
    for (int64_t index = 0; index < plan->tiles; index++) {
        kn_softmax_open_tile(&t, index);
        join_parts(&t);
    }
    kn_parallel(run, plan->tiles * plan->parts, run_parts, &(phase){write_part});
}

void kn_softmax_run(const kn_run *run) {
    const kn_softmax_plan *plan = (const kn_softmax_plan *)run->plan;
    if (plan->chunks == 1)
        kn_parallel(run, plan->tiles, run_short_lines, NULL);
    else if (plan->parts == 1 || plan->tiles % run->threads == 0)
        kn_parallel(run, plan->tiles, run_long_lines, NULL);
    else
        run_shared_lines(plan, run);
}
