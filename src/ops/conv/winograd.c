// The tiles of a block in Winograd's method: into the planes, and back out of them.
#include "ops/conv/winograd.h"

static void start_tile(kn_sliding_work *work) {
    kn_winograd_block *s = state_of(work);
    const kn_winograd_axis *axes = shape_of(work)->axes;
    kn_winograd_measure(s, work->plan, work->box.size);
    for (int a = 0; a < KN_PLACE_AXES; a++)
        s->start[a] = work->box.start[a] / axes[a].phases;
    for (int a = KN_HEIGHT; a <= KN_WIDTH; a++)
        for (int64_t piece = 0; piece < axes[a].pieces; piece++)
            s->pieces[a - KN_HEIGHT][piece] = kn_piece_slots(&axes[a], piece);
}

// Tiles are visited in the order in which the planes hold them. The tiles of one kind are the same
// rectangle, from `first` to `last`, in each slice; `place` is the current one, counted in tiles.
typedef struct tile_cursor {
    int kind;
    int64_t index, end; // the end of this kind
    int64_t first[2], last[2], place[2];
    kn_box box; // its outputs on the dense axes, which are `dilation` apart
} tile_cursor;

static void start_kind(tile_cursor *at, const kn_sliding_work *work) {
    const kn_winograd_block *s = state_of(work);
    while (at->kind < KN_CUT_BOTH && s->kind_start[at->kind + 1] == at->index)
        at->kind++;
    const bool is_cut[] = {at->kind >= KN_CUT_BOTTOM,
                           at->kind == KN_CUT_RIGHT || at->kind == KN_CUT_BOTH};
    for (int i = 0; i < 2; i++) {
        at->place[i] = at->first[i] = is_cut[i] ? s->uncut[i] : 0;
        at->last[i] = s->uncut[i] + (is_cut[i] ? s->cut[i] : 0) - 1;
    }
    // The slices that only the input has follow those of the output.
    at->end = kn_shares_slices(shape_of(work)) ? INT64_MAX : s->kind_start[at->kind + 1];
    for (int a = KN_BATCH; a <= KN_DEPTH; a++) {
        at->box.start[a] = s->start[a];
        at->box.size[a] = 1;
    }
}

static inline void step_within_kind(tile_cursor *at, const kn_winograd_block *s) {
    for (int i = 1; i >= 0; i--) {
        if (at->place[i]++ < at->last[i])
            return;
        at->place[i] = at->first[i];
    }
    if (++at->box.start[KN_DEPTH] == s->start[KN_DEPTH] + s->size[KN_DEPTH] &&
        s->size[KN_BATCH] > 1) {
        at->box.start[KN_DEPTH] = s->start[KN_DEPTH];
        at->box.start[KN_BATCH]++;
    }
}

// Moves on to tile `index`, from the one before it unless it is the first.
static inline void visit_tile(tile_cursor *at, const kn_sliding_work *work, int64_t index) {
    const kn_winograd_block *s = state_of(work);
    at->index = index;
    if (index == 0)
        at->kind = 0;
    if (index == 0 || index == at->end)
        start_kind(at, work);
    else
        step_within_kind(at, s);
    for (int a = KN_HEIGHT; a <= KN_WIDTH; a++) {
        const kn_winograd_axis *x = &shape_of(work)->axes[a];
        const int64_t i = at->place[a - KN_HEIGHT], side = x->side, dilation = x->dense.dilation;
        int64_t first = dilation == 1 ? i * side : i / dilation * side * dilation + i % dilation;
        int64_t left = s->size[a] - first;
        at->box.start[a] = s->start[a] + first;
        at->box.size[a] = kn_min(side, dilation == 1 ? left : kn_ceil_div(left, dilation));
    }
}

// Adds one axis of a piece to its patch. Returns whether the kernel's probes lie in its windows.
static inline bool place_piece(kn_winograd_input *from, const kn_sliding_work *work,
                               const kn_box *tile, int a, kn_slots slots) {
    const kn_winograd_axis *x = &shape_of(work)->axes[a];
    const kn_axis *axis = &x->dense;
    const int i = kn_patch_axis(shape_of(work), a);
    const int64_t start = tile->start[a] * axis->stride - axis->before + slots.tap * axis->dilation;
    const int64_t step = axis->stride * axis->dilation;
    kn_patch *patch = &from->patch;
    from->outputs[i] = (int)tile->size[a];
    patch->origin += start * work->source.strides[a];
    patch->step[i] = step * work->source.strides[a];
    patch->first[i] = slots.first;
    patch->end[i] = from->outputs[i] + slots.end - 1;
    clip_to_source(work, a, start, step, &patch->first[i], &patch->end[i]);
    return x->phases == 1 && slots.first == 0 && (slots.end >= KN_WINOGRAD_TAPS || x->points == 1);
}

// Transforms each piece of a tile at one depth of the source. Returns whether that is safe.
static bool transform_tile(const kn_sliding_work *work, const kn_box *tile, int64_t depth,
                           kn_winograd_input *from, const uint64_t *wanted, float *planes) {
    const kn_winograd_shape *shape = shape_of(work);
    const kn_winograd_block *s = state_of(work);
    const int64_t *strides = work->source.strides;
    const int64_t slice =
        work->source.origin + tile->start[KN_BATCH] * strides[KN_BATCH] + depth * strides[KN_DEPTH];
    const int64_t within = depth - work->input_box.start[KN_DEPTH];
    const bool is_padding = within < 0 || within >= work->input_box.size[KN_DEPTH];
    kn_energy all = {0, 0};
    for (int64_t y = 0; y < shape->axes[KN_HEIGHT].pieces; y++) {
        for (int64_t x = 0; x < shape->axes[KN_WIDTH].pieces; x++, planes += s->copy_step) {
            from->patch.origin = slice;
            bool has_probes = place_piece(from, work, tile, KN_HEIGHT, s->pieces[0][y]);
            has_probes &= place_piece(from, work, tile, KN_WIDTH, s->pieces[1][x]);
            if (is_padding)
                from->patch.end[0] = 0;
            from->wanted = *wanted++;
            const kn_energy energy = shape->transforms->input(planes, &s->inputs, from);
            all.total += energy.total;
            all.least_window += has_probes ? energy.least_window : 0;
        }
    }
    return kn_winograd_is_safe(work, tile, slice, all);
}

static void transform_inputs(const kn_sliding_work *work) {
    const kn_sliding_plan *plan = work->plan;
    const kn_winograd_shape *shape = shape_of(work);
    const kn_winograd_axis *width = &shape->axes[KN_WIDTH];
    const kn_axis *depth = &shape->axes[KN_DEPTH].dense;
    const kn_winograd_block *s = state_of(work);
    float *inputs = (float *)(work->scratch + plan->winograd.inputs_at);
    bool *is_safe = (bool *)(work->scratch + plan->winograd.flags_at);
    uint64_t wanted[KN_MOST_IN_ALL] = {0};
    for (int64_t i = 0; i < shape->copies; i++)
        wanted[i] =
            kn_planes_of(shape, s->pieces[0][i / width->pieces], s->pieces[1][i % width->pieces]);
    kn_winograd_input from = {.src = work->source.data,
                              .channels = plan->geometry.in_channels,
                              .ahead = width->side * width->dense.stride * width->dense.dilation *
                                       work->source.strides[KN_WIDTH]};
    // Slices that are not shared are transformed for each tap along the depth.
    const int64_t count = kn_shares_slices(shape) ? s->source_tiles : s->tiles;
    for (int64_t tap = 0, row = 0; row < s->source_tiles; tap++) {
        tile_cursor at;
        for (int64_t i = 0; i < count; i++, row++) {
            visit_tile(&at, work, i);
            is_safe[row] = transform_tile(
                work, &at.box, at.box.start[KN_DEPTH] * depth->stride - depth->before + tap, &from,
                wanted, inputs + row * s->inputs.chunk);
        }
    }
}

// A tile's outputs in one phase, and the steps between them. Returns false if there are none.
static inline bool place_outputs(kn_box *box, kn_patch *patch, const kn_sliding_work *work,
                                 const kn_box *tile, const int64_t *phase) {
    const kn_winograd_shape *shape = shape_of(work);
    bool has_any = true;
    for (int a = 0; a < KN_PLACE_AXES; a++) {
        box->start[a] = tile->start[a] * shape->axes[a].phases + phase[a];
        box->size[a] = tile_outputs(work, tile, a, phase[a]);
        has_any &= box->size[a] > 0;
    }
    patch->origin = work->target.origin + kn_place_offset(box->start, work->target.strides);
    for (int a = KN_HEIGHT; a <= KN_WIDTH; a++)
        patch->end[kn_patch_axis(shape, a)] = (int)box->size[a];
    return has_any;
}

static void transform_outputs(const kn_sliding_work *work, const kn_panel *panel, int64_t unit,
                              const int64_t *phase) {
    const kn_sliding_plan *plan = work->plan;
    const kn_winograd_shape *shape = shape_of(work);
    const kn_winograd_block *s = state_of(work);
    const float *products = (const float *)(work->scratch + plan->winograd.products_at);
    const bool *is_safe = (const bool *)(work->scratch + plan->winograd.flags_at);
    const int64_t pitch = whole_vectors(panel->columns),
                  panels = kn_panels_per_group(&plan->geometry);
    const kn_tap_range depth = kn_phase_taps(&shape->axes[KN_DEPTH], phase[KN_DEPTH]);
    bool is_packed = !plan->streams_weights;
    int64_t steps[KN_PLACE_AXES];
    kn_patch patch = {0};
    for (int a = 0; a < KN_PLACE_AXES; a++)
        steps[a] = shape->axes[a].phases * (a < KN_HEIGHT ? 1 : shape->axes[a].dense.dilation);
    for (int a = KN_HEIGHT; a <= KN_WIDTH; a++)
        patch.step[kn_patch_axis(shape, a)] = steps[a] * work->target.strides[a];
    tile_cursor at;
    for (int64_t i = 0; i < s->tiles; i++) {
        visit_tile(&at, work, i);
        kn_box box;
        if (!place_outputs(&box, &patch, work, &at.box, phase))
            continue;
        bool safe = true;
        for (int64_t tap = depth.first; tap < depth.end; tap++)
            safe &= is_safe[i + tap * s->depth_rows];
        if (safe && shape->transforms->output(work->target.data, &patch, products + i * pitch,
                                              s->product_step, panel->columns, &work->finish))
            continue;
        if (!is_packed)
            kn_open_panel(work, unit / panels, unit % panels);
        is_packed = true;
        kn_cells_build(work, &box, steps);
        kn_direct_multiply(work, panel);
    }
}

static void do_unit(kn_sliding_work *work, int64_t unit) {
    const kn_geometry *g = &work->plan->geometry;
    const kn_winograd_shape *shape = shape_of(work);
    const int64_t panels = kn_panels_per_group(g), group = unit / panels;
    kn_panel panel =
        (work->plan->streams_weights ? kn_empty_panel : kn_open_panel)(work, group, unit % panels);
    if (work->source_channel != group * g->in_channels) {
        kn_open_source(work, group * g->in_channels, g->in_channels);
        transform_inputs(work);
    }
    kn_open_target(work, panel.channel);
    int64_t phase[KN_PLACE_AXES] = {0};
    for (int64_t index = 0; index < shape->phases; index++) {
        kn_winograd_multiply(work, &panel, unit, phase, index);
        transform_outputs(work, &panel, unit, phase);
        for (int a = KN_WIDTH; a >= 0 && ++phase[a] == shape->axes[a].phases; a--)
            phase[a] = 0;
    }
    kn_close_target(work, panel.channel, panel.columns);
}

const kn_sliding_method kn_winograd_method = {start_tile, do_unit, true};
