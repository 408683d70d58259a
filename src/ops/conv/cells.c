#include "ops/conv/cells.h"

#include <string.h>

#define ONE_RUN_MARK INT64_MIN

void kn_cells_reserve(kn_sliding_plan *plan, const int64_t *sizes) {
    const kn_geometry *g = &plan->geometry;
    int64_t spans = 0, taps = 1;
    for (int a = 0; a < KN_PLACE_AXES; a++) {
        spans += sizes[a];
        // The direct method may give each tap a segment of its own.
        taps *=
            kn_is_padded(plan, a) ? g->axes[a].kernel : kn_min(g->axes[a].kernel, g->axes[a].input);
    }
    int64_t *bytes = &plan->base.thread_bytes;
    int64_t rows_bytes = 2 * kn_volume(KN_PLACE_AXES, sizes) * (int64_t)sizeof(int64_t);
    plan->at.cells = kn_reserve(
        bytes, 1, (int64_t)sizeof(kn_cells) + spans * (int64_t)sizeof(kn_span) + rows_bytes);
    plan->at.segments = kn_reserve(bytes, 2 * taps, sizeof(kn_segment));
}

// Of the inputs first + j * step for j < count: how many are in [0, size), and the first such j.
static int64_t inside(int64_t first, int64_t step, int64_t count, int64_t size, int64_t *skipped) {
    if (step < 0)
        first = size - 1 - first;
    step = kn_max(kn_abs(step), 1);
    *skipped = first >= 0 ? 0 : kn_ceil_div(-first, step);
    int64_t end = first + (count - 1) * step < size ? count : kn_ceil_div(size - first, step);
    return kn_max(end - *skipped, 0);
}

// `run` is a span before its taps are clipped to the input. Outputs near the input's ends are
// clipped one by one, and joined if that leaves them alike; those between are taken in one step.
static void add_run(kn_spans *list, const kn_axis *axis, kn_span run) {
    const int64_t reach = (run.taps - 1) * list->tap_input_step;
    kn_span *previous = NULL;
    for (int64_t i = 0; i < run.count;) {
        int64_t first = run.input + i * list->input_step, skipped;
        kn_span span = {.output = run.output + i * list->output_step, .count = 1};
        span.taps = inside(first, list->tap_input_step, run.taps, axis->input, &skipped);
        if (span.taps) {
            span.tap = run.tap + skipped * list->tap_step;
            span.input = first + skipped * list->tap_input_step;
        }
        if (span.taps && span.taps == run.taps) {
            int64_t room = axis->input - 1 - kn_max(first, first + reach);
            span.count = kn_min(run.count - i, room / list->input_step + 1);
        }
        if (previous && previous->tap == span.tap && previous->taps == span.taps)
            previous->count += span.count;
        else
            *(previous = &list->spans[list->count++]) = span;
        i += span.count;
    }
}

// The x below `modulus` for which a * x leaves 1, by Euclid's algorithm. The two are coprime.
static int64_t inverse(int64_t a, int64_t modulus) {
    int64_t x = 0, next_x = 1;
    for (int64_t r = modulus, next_r = a; next_r != 0;) {
        int64_t quotient = r / next_r, new_r = r % next_r, new_x = x - quotient * next_x;
        r = next_r;
        next_r = new_r;
        x = next_x;
        next_x = new_x;
    }
    return (x + modulus) % modulus;
}

// Transposed: output o takes tap t if the stride divides o + before - t * dilation. So outputs one
// stride apart, a phase, have the same evenly spaced taps, on inputs one apart.
// The outputs are adjacent, or a stride apart and so of one phase.
static void add_phases(kn_spans *list, const kn_axis *axis, int64_t start, int64_t count,
                       int64_t step) {
    const int64_t size = (count - 1) * step + 1;
    const int64_t common = kn_gcd(axis->stride, axis->dilation);
    list->output_step = axis->stride;
    list->input_step = 1;
    list->tap_step = axis->stride / common;
    list->tap_input_step = -axis->dilation / common;
    const int64_t per_position = inverse(axis->dilation / common, list->tap_step);
    for (int64_t phase = 0; phase < kn_min(axis->stride, size); phase += step) {
        int64_t position = start + phase + axis->before;
        int64_t tap = position / common % list->tap_step * per_position % list->tap_step;
        kn_span run = {.output = start + phase, .count = kn_ceil_div(size - phase, axis->stride)};
        if (position % common == 0 && tap < axis->kernel) {
            run.tap = tap;
            run.taps = kn_ceil_div(axis->kernel - tap, list->tap_step);
            run.input = (position - tap * axis->dilation) / axis->stride;
        }
        add_run(list, axis, run);
    }
}

void kn_find_spans(kn_spans *list, const kn_sliding_plan *plan, int a, int64_t start, int64_t size,
                   int64_t step) {
    const kn_axis *axis = &plan->geometry.axes[a];
    list->count = 0;
    if (plan->geometry.transposed) {
        add_phases(list, axis, start, size, step);
        return;
    }
    list->output_step = step;
    list->input_step = step * axis->stride;
    list->tap_step = 1;
    list->tap_input_step = axis->dilation;
    kn_span run = {.output = start,
                   .count = size,
                   .taps = axis->kernel,
                   .input = start * axis->stride - axis->before};
    if (kn_is_padded(plan, a))
        list->spans[list->count++] = run;
    else
        add_run(list, axis, run);
}

static void count_rows(kn_cell *cell) {
    cell->rows = 1;
    for (int a = 0; a < KN_PLACE_AXES; a++)
        cell->rows *= cell->spans[a]->count;
}

void kn_first_cell(const kn_cells *cells, kn_cell *cell) {
    for (int a = 0; a < KN_PLACE_AXES; a++)
        cell->spans[a] = cells->axes[a].spans;
    cell->first_row = 0;
    count_rows(cell);
}

bool kn_next_cell(const kn_cells *cells, kn_cell *cell) {
    for (int a = KN_WIDTH; a >= 0; a--) {
        if (++cell->spans[a] < cells->axes[a].spans + cells->axes[a].count) {
            cell->first_row += cell->rows;
            count_rows(cell);
            return true;
        }
        cell->spans[a] = cells->axes[a].spans;
    }
    return false;
}

static void list_offsets(int64_t *offsets, int64_t first, const kn_cell *cell,
                         const int64_t *steps) {
    const int64_t width = cell->spans[KN_WIDTH]->count, width_step = steps[KN_WIDTH];
    for (int64_t n = 0; n < cell->spans[KN_BATCH]->count; n++) {
        for (int64_t d = 0; d < cell->spans[KN_DEPTH]->count; d++) {
            int64_t row = first + n * steps[KN_BATCH] + d * steps[KN_DEPTH];
            for (int64_t h = cell->spans[KN_HEIGHT]->count; h > 0; h--, row += steps[KN_HEIGHT])
                for (int64_t w = 0, at = row; w < width; w++, at += width_step)
                    *offsets++ = at;
        }
    }
}

// The rows of a cell's first half, each of which has a twin in the second at the same distance.
static int64_t half_of(const kn_cell *cell) {
    for (int a = 0; a < KN_PLACE_AXES; a++)
        if (cell->spans[a]->count > 1)
            return cell->rows / cell->spans[a]->count * (cell->spans[a]->count / 2);
    return 0;
}

// The rows of each half that fill whole runs, if the plan twins them.
static int64_t twins_of(const kn_sliding_plan *plan, const kn_cell *cell) {
    if (!plan->twins_rows || cell->rows < 2 * KN_TWIN_ROWS)
        return 0;
    return half_of(cell) / KN_TWIN_ROWS * KN_TWIN_ROWS;
}

// Makes runs from the two halves take turns. What does not fill a run comes after them.
static void twin_rows(int64_t *offsets, int64_t half, int64_t whole) {
    const int64_t apart = offsets[half] - offsets[0];
    memcpy(offsets + 2 * whole, offsets + whole, (size_t)(half - whole) * sizeof *offsets);
    for (int64_t first = whole - KN_TWIN_ROWS; first >= 0; first -= KN_TWIN_ROWS) {
        int64_t run[KN_TWIN_ROWS];
        memcpy(run, offsets + first, sizeof run);
        for (int i = 0; i < KN_TWIN_ROWS; i++) {
            offsets[2 * first + i] = run[i];
            offsets[2 * first + KN_TWIN_ROWS + i] = run[i] + apart;
        }
    }
}

static bool is_one_run(const kn_cell *cell, const int64_t *steps) {
    int64_t next = steps[KN_WIDTH];
    for (int a = KN_WIDTH; a >= 0; a--) {
        if (cell->spans[a]->count > 1 && steps[a] != next)
            return false;
        next *= cell->spans[a]->count;
    }
    return true;
}

static void list_rows(const kn_cells *cells, const kn_cell *cell, const kn_sliding_work *work) {
    int64_t source = work->source.origin, source_steps[KN_PLACE_AXES];
    int64_t target = work->target.origin, target_steps[KN_PLACE_AXES];
    bool has_taps = true;
    for (int a = 0; a < KN_PLACE_AXES; a++)
        has_taps &= cell->spans[a]->taps > 0;
    for (int a = 0; a < KN_PLACE_AXES; a++) {
        const kn_span *span = cell->spans[a];
        bool moves = span->count > 1;
        source += span->input * work->source.strides[a];
        source_steps[a] =
            has_taps && moves ? cells->axes[a].input_step * work->source.strides[a] : 0;
        target += span->output * work->target.strides[a];
        target_steps[a] = moves ? cells->axes[a].output_step * work->target.strides[a] : 0;
    }
    int64_t *source_rows = cells->source_rows + cell->first_row,
            *target_rows = cells->target_rows + cell->first_row;
    if (has_taps && cell->spans[KN_WIDTH]->count > 2 && !work->plan->lists_all_rows &&
        is_one_run(cell, source_steps) && is_one_run(cell, target_steps)) {
        for (int i = 0; i < 2; i++) {
            source_rows[i] = source + i * source_steps[KN_WIDTH];
            target_rows[i] = target + i * target_steps[KN_WIDTH];
        }
        source_rows[2] = ONE_RUN_MARK;
        return;
    }
    list_offsets(source_rows, has_taps ? source : 0, cell, source_steps);
    list_offsets(target_rows, target, cell, target_steps);
    const int64_t twins = twins_of(work->plan, cell);
    if (twins) {
        twin_rows(source_rows, half_of(cell), twins);
        twin_rows(target_rows, half_of(cell), twins);
    }
}

kn_cells *kn_cells_build(const kn_sliding_work *work, const kn_box *box, const int64_t *steps) {
    kn_cells *cells = kn_cells_of(work);
    kn_span *spans = (kn_span *)(cells + 1);
    for (int a = 0; a < KN_PLACE_AXES; a++) {
        cells->axes[a].spans = spans;
        kn_find_spans(&cells->axes[a], work->plan, a, box->start[a], box->size[a],
                      steps ? steps[a] : 1);
        spans += cells->axes[a].count;
    }
    cells->source_rows = (int64_t *)spans;
    cells->target_rows = cells->source_rows + kn_volume(KN_PLACE_AXES, box->size);
    cells->segments = (kn_segment *)(work->scratch + work->plan->at.segments);
    kn_cell cell;
    kn_first_cell(cells, &cell);
    do
        list_rows(cells, &cell, work);
    while (kn_next_cell(cells, &cell));
    return cells;
}

void kn_cells_start_tile(kn_sliding_work *work) {
    kn_cells_build(work, &work->box, NULL);
}

void kn_cell_product(const kn_sliding_work *work, const kn_cell *cell, kn_product *product) {
    const kn_cells *cells = kn_cells_of(work);
    const kn_axis *axes = work->plan->geometry.axes;
    int64_t steps[KN_PLACE_AXES];
    for (int a = KN_DEPTH; a < KN_PLACE_AXES; a++)
        steps[a] =
            cell->spans[a]->taps > 1 ? cells->axes[a].tap_input_step * work->source.strides[a] : 0;
    const kn_span *depth = cell->spans[KN_DEPTH], *height = cell->spans[KN_HEIGHT];
    const kn_span *width = cell->spans[KN_WIDTH];
    kn_segment *segment = cells->segments;
    for (int64_t d = 0; d < depth->taps && width->taps; d++) {
        int64_t plane = depth->tap + d * cells->axes[KN_DEPTH].tap_step;
        for (int64_t h = 0; h < height->taps; h++) {
            int64_t row =
                plane * axes[KN_HEIGHT].kernel + height->tap + h * cells->axes[KN_HEIGHT].tap_step;
            *segment++ = (kn_segment){d * steps[KN_DEPTH] + h * steps[KN_HEIGHT],
                                      row * axes[KN_WIDTH].kernel + width->tap, width->taps};
        }
    }
    *product = (kn_product){.rows = cell->rows,
                            .a_data = work->source.elements,
                            .a_rows = {cells->source_rows + cell->first_row, 0},
                            .a_step = steps[KN_WIDTH],
                            .segments = cells->segments,
                            .segment_count = segment - cells->segments,
                            .c_data = work->target.elements,
                            .c_rows = {cells->target_rows + cell->first_row, 0},
                            .finish = work->finish};
    product->twinned_rows = 2 * twins_of(work->plan, cell);
    const int64_t *source_rows = product->a_rows.offsets, *target_rows = product->c_rows.offsets;
    if (cell->rows <= 2 || source_rows[2] != ONE_RUN_MARK)
        return;
    product->a_data = kn_element_at(product->a_data, work->plan->kernel_type, source_rows[0]);
    product->a_rows = (kn_rows){NULL, source_rows[1] - source_rows[0]};
    const kilnn_type type = kn_target_type(work->plan);
    product->c_data = kn_element_at(product->c_data, type, target_rows[0]);
    product->c_rows = (kn_rows){NULL, target_rows[1] - target_rows[0]};
    if (product->finish.addend)
        product->finish.addend_data =
            kn_element_at(product->finish.addend_data, type, target_rows[0]);
}
