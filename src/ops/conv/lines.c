#include "ops/conv/lines.h"

#include "ops/conv/cells.h"

enum {
    LEAST_LEAD_BYTES = 2048
};

static int64_t most_runs(const kn_sliding_plan *plan) {
    return plan->geometry.axes[plan->lines.axis].kernel;
}

void kn_plan_lines(kn_sliding_plan *plan, kn_lines lines) {
    plan->lines = lines;
    const int64_t runs = most_runs(plan), passes = kn_tap_count(&plan->geometry) / runs;
    int64_t sizes[KN_PLACE_AXES], *bytes = &plan->base.thread_bytes;
    kn_tiling_largest(&plan->tiling, sizes);
    sizes[lines.axis] = 0;
    plan->at.cells = kn_reserve(bytes, 2 + sizes[KN_DEPTH] + sizes[KN_HEIGHT] + sizes[KN_WIDTH],
                                sizeof(kn_span));
    plan->at.segments = kn_reserve(
        bytes, 1, runs * (int64_t)sizeof(kn_tap_run) + passes * (int64_t)sizeof(kn_tap_pass));
}

// Where a tap of an output falls, counted from the input box's start. False if between inputs.
static bool find_input(const kn_sliding_work *work, int a, int64_t output, int64_t tap,
                       int64_t *input) {
    const kn_geometry *g = &work->plan->geometry;
    const kn_axis *axis = &g->axes[a];
    const int64_t shift = tap * axis->dilation - axis->before;
    *input = (g->transposed ? (output - shift) / axis->stride : output * axis->stride + shift) -
             work->input_box.start[a];
    return !g->transposed || (output - shift) % axis->stride == 0;
}

static int64_t tap_step_along(const kn_geometry *g, int a, int64_t tap_step) {
    for (int inner = KN_WIDTH; inner > a; inner--)
        tap_step *= g->axes[inner].kernel;
    return tap_step;
}

// Runs of up to 5 taps are of even size, since a short one has a load for few multiply-adds.
static int run_length(int64_t left, int most) {
    return (int)(left <= most && left != 6     ? left
                 : left <= 2 * kn_min(most, 5) ? (left + 1) / 2
                                               : most);
}

// For the line that begins at this output. `tap_step` is along it.
static int64_t list_runs(kn_tap_run *runs, const kn_sliding_work *work, int64_t output,
                         int most_taps, int64_t tap_step) {
    const kn_lines *l = &work->plan->lines;
    const int64_t kernel = most_runs(work->plan), apart = kn_abs(l->jump),
                  size = work->input_box.size[l->axis];
    kn_tap_run *next = runs;
    for (int64_t residue = 0, input; residue < apart; residue++) {
        int64_t left = kn_ceil_div(kernel - residue, apart),
                tap = l->jump > 0 ? residue : residue + (left - 1) * apart;
        while (left > 0 && find_input(work, l->axis, output, tap, &input)) {
            *next = (kn_tap_run){input * work->source.strides[l->axis], tap * tap_step,
                                 kn_ceil_div(kn_max(-input, 0), l->input_step),
                                 kn_ceil_div(kn_max(size - input, 0), l->input_step),
                                 run_length(left, most_taps)};
            left -= next->taps;
            tap += next->taps * l->jump;
            next += next->first < next->end;
        }
    }
    return next - runs;
}

// One of the two spatial axes that the lines do not run along.
typedef struct cross_axis {
    kn_spans list;
    const kn_span *span;
    int64_t src_stride, dst_stride, tap_step;
    bool is_row;
} cross_axis;

// A row is one span with all the taps of its first output, since the kernel masks them. They are
// in the order of their inputs.
static void find_row(kn_spans *list, const kn_sliding_work *work) {
    const kn_geometry *g = &work->plan->geometry;
    const kn_axis *axis = &g->axes[KN_WIDTH];
    const int64_t start = work->box.start[KN_WIDTH], common = kn_gcd(axis->stride, axis->dilation);
    int64_t tap = g->transposed ? axis->kernel - 1 : 0, input = 0;
    while (tap >= 0 && !find_input(work, KN_WIDTH, start, tap, &input))
        tap--;
    if (g->transposed) {
        list->tap_step = -axis->stride / common;
        list->tap_input_step /= common;
    }
    *list->spans = (kn_span){start, 1, tap,
                             g->transposed ? kn_ceil_div(tap + 1, -list->tap_step) : axis->kernel,
                             input + work->input_box.start[KN_WIDTH]};
}

static cross_axis cross_axis_of(const kn_sliding_work *work, int a, const kn_slide *slide,
                                kn_span *spans) {
    const kn_geometry *g = &work->plan->geometry;
    const int64_t start = work->box.start[a];
    const bool across = a == KN_WIDTH && kn_slides_rows(slide->lanes);
    // A row of one pixel may have any stride.
    cross_axis cross = {.list = {spans, 1, 1, 1, 1, g->axes[a].dilation},
                        .src_stride = across ? 1 : work->source.strides[a],
                        .dst_stride = work->target.strides[a],
                        .tap_step = tap_step_along(g, a, slide->tap_step),
                        .is_row = across};
    if (across)
        find_row(&cross.list, work);
    else if (kn_is_one_to_one(&g->axes[a]))
        *spans = (kn_span){start, work->box.size[a], 0, 1, start};
    else
        kn_find_spans(&cross.list, work->plan, a, start, work->box.size[a], 1);
    return cross;
}

static int64_t list_passes(kn_tap_pass *passes, const cross_axis *outer, const cross_axis *inner,
                           int64_t row_start) {
    kn_tap_pass *next = passes;
    for (int64_t i = 0; i < outer->span->taps; i++) {
        for (int64_t j = 0; j < inner->span->taps; j++) {
            const int64_t across = j * inner->list.tap_input_step;
            *next++ = (kn_tap_pass){
                i * outer->list.tap_input_step * outer->src_stride + across * inner->src_stride,
                (outer->span->tap + i * outer->list.tap_step) * outer->tap_step +
                    (inner->span->tap + j * inner->list.tap_step) * inner->tap_step,
                inner->span->input + across - row_start};
        }
    }
    return next - passes;
}

bool kn_prefetches_source(const kn_sliding_plan *plan, int caches) {
    const kn_geometry *g = &plan->geometry;
    return !plan->staged_pitch && kn_input_pixels(g) * (double)(g->groups * g->in_channels *
                                                                kn_type_bytes(plan->kernel_type)) >
                                      caches * (double)kn_process.cpu.l2_bytes;
}

// A call reads a stretch of src along its outermost loop. If it uses most of that, it prefetches a
// stretch as long, from just beyond what its first tile reads.
static kn_ahead look_ahead(const kn_slide *s, const kn_sliding_plan *plan, int most_outputs) {
    const kn_geometry *g = &plan->geometry;
    const bool has_rows = kn_slides_rows(s->lanes), by_planes = has_rows && s->groups > 1,
               by_lines =
                   !by_planes && (s->lines > 1 || (!has_rows && g->axes[KN_HEIGHT].output > 1));
    const int64_t stretch = by_planes  ? s->groups * s->src_channel_step
                            : by_lines ? s->lines * s->src_line_step
                                       : s->outputs * s->src_step;
    int64_t used =
        s->lines * s->outputs * plan->lines.period *
        (has_rows ? s->columns * s->groups : s->columns / g->out_channels * g->in_channels);
    for (int a = KN_HEIGHT; a < KN_PLACE_AXES && !g->transposed; a++)
        used *= kn_min(g->axes[a].stride, 2);
    if (stretch <= 0 || stretch > 2 * used || (has_rows && g->in_channels > 1) || !s->pass_count ||
        !s->run_count)
        return (kn_ahead){0};
    const int64_t bytes = kn_type_bytes(plan->kernel_type),
                  furthest = s->src_origin + s->runs[s->run_count - 1].src +
                             s->passes[g->transposed ? 0 : s->pass_count - 1].src,
                  lead = by_lines && !has_rows
                             ? s->src_line_step
                             : (kn_min(s->outputs, most_outputs) + 2) * s->src_step;
    return (kn_ahead){(furthest + lead) * bytes + LEAST_LEAD_BYTES, stretch * bytes};
}

// The lines of one span on each of the other axes, whose passes are listed.
static void slide_cell(kn_slide *slide, const kn_sliding_work *work, const kn_slide_kernel *kernel,
                       const cross_axis *cross, int64_t src, int64_t dst, bool prefetches) {
    const cross_axis *lines = &cross[!cross[1].is_row], *others = &cross[cross[1].is_row];
    for (int i = 0; i < 2; i++) {
        src += cross[i].span->input * cross[i].src_stride;
        dst += cross[i].span->output * cross[i].dst_stride;
    }
    slide->lines = lines->span->count;
    slide->src_line_step = lines->list.input_step * lines->src_stride;
    slide->dst_line_step = lines->list.output_step * lines->dst_stride;
    for (int64_t i = 0; i < others->span->count; i++) {
        slide->src_origin = src + i * others->list.input_step * others->src_stride;
        slide->dst_origin = dst + i * others->list.output_step * others->dst_stride;
        slide->ahead =
            prefetches ? look_ahead(slide, work->plan, kernel->most_outputs) : (kn_ahead){0};
        kernel->multiply(slide);
    }
}

static void slide_cells(kn_slide *slide, const kn_sliding_work *work, const kn_slide_kernel *kernel,
                        cross_axis *cross, int64_t phase) {
    const kn_image *source = &work->source, *target = &work->target;
    const kn_box *box = &work->box;
    const int axis = work->plan->lines.axis;
    const bool prefetches = phase == 0 && kn_prefetches_source(work->plan, 2);
    const int64_t src = source->origin + work->input_box.start[axis] * source->strides[axis],
                  dst = target->origin + (box->start[axis] + phase) * target->strides[axis];
    for (int64_t n = box->start[KN_BATCH]; n < box->start[KN_BATCH] + box->size[KN_BATCH]; n++) {
        for (int64_t i = 0; i < cross[0].list.count; i++) {
            for (int64_t j = 0; j < cross[1].list.count; j++) {
                cross[0].span = &cross[0].list.spans[i];
                cross[1].span = &cross[1].list.spans[j];
                slide->pass_count = list_passes((kn_tap_pass *)slide->passes, &cross[0], &cross[1],
                                                work->input_box.start[KN_WIDTH]);
                slide_cell(slide, work, kernel, cross, src + n * source->strides[KN_BATCH],
                           dst + n * target->strides[KN_BATCH], prefetches);
            }
        }
    }
}

void kn_slide_tile(const kn_sliding_work *work, const kn_slide_kernel *kernel, kn_slide *slide) {
    const kn_sliding_plan *plan = work->plan;
    const kn_lines *l = &plan->lines;
    const int64_t size = work->box.size[l->axis],
                  tap_step = tap_step_along(&plan->geometry, l->axis, slide->tap_step);
    kn_span *spans = (kn_span *)(work->scratch + plan->at.cells);
    cross_axis cross[2];
    cross[0] = cross_axis_of(work, l->axis == KN_DEPTH ? KN_HEIGHT : KN_DEPTH, slide, spans);
    cross[1] = cross_axis_of(work, l->axis == KN_WIDTH ? KN_HEIGHT : KN_WIDTH, slide,
                             spans + cross[0].list.count);
    kn_tap_run *runs = (kn_tap_run *)(work->scratch + plan->at.segments);
    slide->runs = runs;
    slide->passes = (kn_tap_pass *)(runs + most_runs(plan));
    slide->row_size = work->input_box.size[KN_WIDTH];
    slide->src = work->source.elements;
    slide->src_step = l->input_step * work->source.strides[l->axis];
    slide->src_channel_step = work->source.strides[KN_CHANNEL];
    slide->src_coding = work->operands->staged;
    slide->tap_step = l->jump * tap_step;
    slide->dst = work->target.elements;
    slide->dst_step = l->period * work->target.strides[l->axis];
    slide->dst_channel_step = work->target.strides[KN_CHANNEL];
    slide->finish = work->finish;
    for (int64_t phase = 0; phase < kn_min(l->period, size); phase++) {
        slide->outputs = kn_ceil_div(size - phase, l->period);
        slide->run_count =
            list_runs(runs, work, work->box.start[l->axis] + phase, kernel->most_taps, tap_step);
        slide_cells(slide, work, kernel, cross, phase);
    }
}
