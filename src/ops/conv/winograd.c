// The tiles of a block in Winograd's method: into the planes, and back out of them.
#include "ops/conv/winograd.h"

static void start_tile(kn_sliding_work *work) {
    kn_winograd_measure(state_of(work), work->plan, work->box.size);
}

// Tiles are visited in the order in which the planes hold them. The tiles of one kind are the same
// rectangle, from `first` to `last`, in each slice; `place` is the current one, counted in tiles.
typedef struct tile_cursor {
    int kind;
    int64_t index, end; // the end of this kind
    int64_t first[2], last[2], place[2];
    kn_box box; // its outputs, which are `dilation` apart
} tile_cursor;

static void start_kind(tile_cursor *at, const kn_sliding_work *work) {
    const kn_winograd_block *s = state_of(work);
    while (at->kind < KN_CUT_BOTH && s->kind_start[at->kind + 1] == at->index)
        at->kind++;
    const bool is_cut[] = {at->kind >= KN_CUT_BOTTOM,
                           at->kind == KN_CUT_RIGHT || at->kind == KN_CUT_BOTH};
    for (int i = 0; i < 2; i++) {
        at->place[i] = at->first[i] = is_cut[i] ? s->uncut[i] : 0;
        at->last[i] = s->uncut[i] - !is_cut[i];
    }
    // The slices that only the input has follow those of the output.
    at->end = s->source_slices > s->slices ? INT64_MAX : s->kind_start[at->kind + 1];
    for (int a = KN_BATCH; a <= KN_DEPTH; a++) {
        at->box.start[a] = work->box.start[a];
        at->box.size[a] = 1;
    }
}

static void step_within_kind(tile_cursor *at, const kn_box *block) {
    for (int i = 1; i >= 0; i--) {
        if (at->place[i]++ < at->last[i])
            return;
        at->place[i] = at->first[i];
    }
    if (++at->box.start[KN_DEPTH] == block->start[KN_DEPTH] + block->size[KN_DEPTH] &&
        block->size[KN_BATCH] > 1) {
        at->box.start[KN_DEPTH] = block->start[KN_DEPTH];
        at->box.start[KN_BATCH]++;
    }
}

// Moves on to tile `index`, from the one before it unless it is the first.
static void visit_tile(tile_cursor *at, const kn_sliding_work *work, int64_t index) {
    at->index = index;
    if (index == 0)
        at->kind = 0;
    if (index == 0 || index == at->end)
        start_kind(at, work);
    else
        step_within_kind(at, &work->box);
    const int64_t side = side_of(work->plan);
    for (int a = KN_HEIGHT; a <= KN_WIDTH; a++) {
        int64_t i = at->place[a - KN_HEIGHT], dilation = work->plan->geometry.axes[a].dilation;
        int64_t first = dilation == 1 ? i * side : i / dilation * side * dilation + i % dilation;
        int64_t left = work->box.size[a] - first;
        at->box.start[a] = work->box.start[a] + first;
        at->box.size[a] = kn_min(side, dilation == 1 ? left : kn_ceil_div(left, dilation));
    }
}

static kn_patch patch_of(const kn_sliding_work *work, const kn_image *image, const int64_t *start) {
    const kn_axis *axes = work->plan->geometry.axes;
    return (kn_patch){.origin = image->origin + kn_place_offset(start, image->strides),
                      .step = {axes[KN_HEIGHT].dilation * image->strides[KN_HEIGHT],
                               axes[KN_WIDTH].dilation * image->strides[KN_WIDTH]}};
}

static kn_patch input_patch(const kn_sliding_work *work, const kn_box *tile) {
    const kn_axis *axes = work->plan->geometry.axes;
    int64_t start[KN_PLACE_AXES];
    for (int a = 0; a < KN_PLACE_AXES; a++)
        start[a] = tile->start[a] - axes[a].before;
    if (start[KN_DEPTH] < 0 || start[KN_DEPTH] >= axes[KN_DEPTH].input)
        return (kn_patch){0};
    kn_patch patch = patch_of(work, &work->source, start);
    for (int a = KN_HEIGHT; a <= KN_WIDTH; a++) {
        int64_t dilation = axes[a].dilation, points = tile->size[a] + 2;
        int64_t first = -start[a], end = axes[a].input - start[a];
        if (dilation > 1) {
            first = kn_ceil_div(first, dilation);
            end = kn_ceil_div(end, dilation);
        }
        patch.first[a - KN_HEIGHT] = (int)kn_clamp(first, 0, points);
        patch.end[a - KN_HEIGHT] = (int)kn_clamp(end, 0, points);
    }
    return patch;
}

static void transform_inputs(const kn_sliding_work *work) {
    const kn_sliding_plan *plan = work->plan;
    const kn_winograd_block *s = state_of(work);
    float *inputs = (float *)(work->scratch + plan->winograd.inputs_at);
    bool *is_safe = (bool *)(work->scratch + plan->winograd.flags_at);
    tile_cursor at;
    for (int64_t i = 0; i < s->source_slices * s->slice_tiles; i++) {
        visit_tile(&at, work, i);
        kn_patch patch = input_patch(work, &at.box);
        const int outputs[] = {(int)at.box.size[KN_HEIGHT], (int)at.box.size[KN_WIDTH]};
        is_safe[i] =
            transforms_of(plan)->input(inputs + i * s->inputs.chunk, &s->inputs, work->source.data,
                                       &patch, plan->geometry.in_channels, outputs);
    }
}

static void transform_outputs(const kn_sliding_work *work, const kn_panel *panel, int64_t unit) {
    const kn_sliding_plan *plan = work->plan;
    const kn_axis *axes = plan->geometry.axes;
    const kn_winograd_block *s = state_of(work);
    const float *products = (const float *)(work->scratch + plan->winograd.products_at);
    const bool *is_safe = (const bool *)(work->scratch + plan->winograd.flags_at);
    const int64_t pitch = whole_vectors(panel->columns),
                  panels = kn_panels_per_group(&plan->geometry);
    bool is_packed = !plan->streams_weights;
    tile_cursor at;
    for (int64_t i = 0; i < s->slices * s->slice_tiles; i++) {
        visit_tile(&at, work, i);
        kn_patch patch = patch_of(work, &work->target, at.box.start);
        patch.end[0] = (int)at.box.size[KN_HEIGHT];
        patch.end[1] = (int)at.box.size[KN_WIDTH];
        bool safe = true;
        for (int64_t tap = 0; tap < axes[KN_DEPTH].kernel; tap++)
            safe &= is_safe[i + tap * rows_per_depth_tap(work)];
        if (safe && transforms_of(plan)->output(work->target.data, &patch, products + i * pitch,
                                                s->product_step, panel->columns, &work->finish))
            continue;
        if (!is_packed)
            kn_open_panel(work, unit / panels, unit % panels);
        is_packed = true;
        const int64_t steps[] = {1, 1, axes[KN_HEIGHT].dilation, axes[KN_WIDTH].dilation};
        kn_cells_build(work, &at.box, steps);
        kn_direct_multiply(work, panel);
    }
}

static void do_unit(kn_sliding_work *work, int64_t unit) {
    const kn_geometry *g = &work->plan->geometry;
    const int64_t panels = kn_panels_per_group(g), group = unit / panels;
    kn_panel panel =
        (work->plan->streams_weights ? kn_empty_panel : kn_open_panel)(work, group, unit % panels);
    if (work->source_channel != group * g->in_channels) {
        kn_open_source(work, group * g->in_channels, g->in_channels);
        transform_inputs(work);
    }
    kn_winograd_multiply(work, &panel, unit);
    kn_open_target(work, panel.channel);
    transform_outputs(work, &panel, unit);
    kn_close_target(work, panel.channel, panel.columns);
}

const kn_sliding_method kn_winograd_method = {start_tile, do_unit, true};
