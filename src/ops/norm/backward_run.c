// With g = dst_grad * scale, x = src - mean, r = inverse_deviation, and means taken as forwards,
// src_grad = r * (g - mean(g) - x * r^2 * mean(g * x)).
#include "kernels/map_gradient.h"
#include "kernels/norm_rows.h"
#include "kernels/totals.h"
#include "ops/norm/engine.h"

#include <string.h>

enum {
    MOST_RECENT = 64 // terms that are summed in f32
};

typedef struct backward_walk {
    kn_norm_walk base;
    double *totals; // shift_grad's, then scale_grad's; null if neither is wanted
    // The sums by position that are not yet in the totals.
    float *recent;
    int64_t recent_terms, recent_start, recent_end;
} backward_walk;

static bool needs_channel_sums(const kn_norm_plan *plan) {
    return (kn_norm_has(plan, KN_NORM_SRC_GRAD) && !plan->uses_given_statistics) ||
           (plan->totals_count && !plan->scales_positions);
}

static kn_norm_tile read_tile(kn_norm_walk *walk, const kn_norm_place *at) {
    kn_norm_tile tile = kn_norm_tile_at(walk, at);
    tile.grad = kn_norm_read(walk, KN_NORM_DST_GRAD, at);
    if (walk->run->data[KN_NORM_DST]) {
        kn_norm_tile relu = tile;
        relu.x = kn_norm_read(walk, KN_NORM_DST, at);
        relu.out = tile.grad = kn_norm_spare_sheet(walk, walk->plan->gated_offset, at);
        walk->plan->tiles->gate(&relu);
    } else if (walk->run->data[KN_NORM_ADDEND_GRAD]) {
        // src_grad may overwrite dst_grad before addend_grad is written.
        const kilnn_type type = walk->plan->type;
        kn_sheet copy = kn_norm_spare_sheet(walk, walk->plan->gated_offset, at);
        for (int64_t row = 0; row < tile.rows; row++)
            memcpy(kn_element_at(copy.data, type, row * copy.step),
                   kn_element_at(tile.grad.data, type, row * tile.grad.step),
                   (size_t)(tile.columns * kn_type_bytes(type)));
        tile.grad = copy;
    }
    return tile;
}

static void add_channel_sums(kn_norm_walk *walk, const kn_norm_place *at, int64_t seen) {
    (void)seen;
    const int64_t c = at->channel - walk->channel;
    kn_norm_tile tile = read_tile(walk, at);
    kn_norm_expect(walk, KN_NORM_SRC_GRAD, at, &tile);
    walk->plan->tiles->add_channel_sums(&tile, walk->ch.first + c, walk->ch.second + c);
}

static void join_parts(const kn_norm_walk *walk) {
    for (int64_t part = 0; part < walk->plan->parts; part++) {
        const double *kept = kn_norm_part_sums(walk, part);
        for (int64_t c = 0; c < walk->ch.count; c++) {
            walk->ch.first[c] += kept[c];
            walk->ch.second[c] += kept[walk->plan->slab_channels + c];
        }
    }
}

static void add_channel_totals(const backward_walk *walk) {
    const kn_norm_channels ch = walk->base.ch;
    double *shift = walk->totals + walk->base.channel;
    double *scale = shift + kn_norm_scale_count(walk->base.plan);
    for (int64_t c = 0; c < ch.count; c++) {
        shift[c] += ch.first[c];
        scale[c] += ch.second[c] * ch.inverse_deviation[c];
    }
}

// Gives each channel the scaled sum of its whole group.
static void join_groups(const kn_norm_walk *walk, const float *scale, double *sums) {
    const int64_t group = walk->plan->group, count = walk->ch.count;
    for (int64_t c = 0; scale && c < count; c++)
        sums[c] *= scale[c];
    for (int64_t c = 0; group > 1 && c < count; c += group) {
        double total = 0;
        for (int64_t i = 0; i < group; i++)
            total += sums[c + i];
        for (int64_t i = 0; i < group; i++)
            sums[c + i] = total;
    }
}

static void settle_slab(backward_walk *backward, int64_t slab, bool adds_totals) {
    kn_norm_walk *walk = &backward->base;
    const kn_norm_plan *plan = walk->plan;
    kn_norm_enter(walk, slab);
    if (needs_channel_sums(plan) && plan->parts > 1)
        join_parts(walk);
    else if (needs_channel_sums(plan))
        kn_norm_each_tile(walk, 0, add_channel_sums);
    if (adds_totals && backward->totals && !plan->scales_positions)
        add_channel_totals(backward);
    const float *scale = kn_norm_by_channel(walk, KN_NORM_SCALE);
    kn_norm_kernels()->settle_map(&walk->ch, scale, NULL);
    if (plan->uses_given_statistics) {
        memset(walk->ch.slope, 0, (size_t)walk->ch.count * sizeof(float));
        return;
    }
    join_groups(walk, scale, walk->ch.first);
    join_groups(walk, scale, walk->ch.second);
    kn_norm_kernels()->settle_gradient(&walk->ch, plan->kind != KILNN_NORM_RMS,
                                       plan->group * kn_norm_depth(plan));
}

static void flush_recent(backward_walk *walk) {
    const int64_t count = kn_norm_scale_count(walk->base.plan), start = walk->recent_start;
    for (int i = 0; i < 2 && walk->recent_end; i++)
        kn_gradient_kernels()->accumulate(walk->totals + i * count + start,
                                          walk->recent + i * count + start,
                                          walk->recent_end - start);
    walk->recent_terms = walk->recent_end = 0;
}

// Each slab visits the same positions, in order.
static void add_position_totals(backward_walk *walk, const kn_norm_place *at,
                                const kn_norm_tile *tile) {
    float *first = walk->recent + at->position,
          *second = first + kn_norm_scale_count(walk->base.plan);
    if (!walk->recent_end)
        walk->recent_start = at->position;
    if (at->position >= walk->recent_end) {
        memset(first, 0, (size_t)at->positions * sizeof(float));
        memset(second, 0, (size_t)at->positions * sizeof(float));
        walk->recent_end = at->position + at->positions;
    }
    walk->base.plan->tiles->add_position_sums(tile, tile->gain, first, second);
}

static void write_src_grad(const kn_norm_walk *walk, const kn_norm_place *at, kn_norm_tile *tile) {
    tile->out = kn_norm_sheet(walk, KN_NORM_SRC_GRAD, at);
    if (walk->plan->uses_given_statistics) {
        // The gradient is only scaled, even where src is not finite. The slope is zero.
        tile->x = tile->grad;
        tile->centre = tile->offset = tile->slope;
        walk->plan->tiles->normalize(tile);
    } else {
        walk->plan->tiles->backpropagate(tile);
    }
    kn_norm_write(walk, KN_NORM_SRC_GRAD, at, tile->out);
}

static void backpropagate(kn_norm_walk *walk, const kn_norm_place *at, int64_t seen) {
    (void)seen;
    backward_walk *backward = (backward_walk *)walk;
    kn_norm_tile tile = read_tile(walk, at);
    if (backward->totals && walk->plan->scales_positions)
        add_position_totals(backward, at, &tile);
    if (walk->run->data[KN_NORM_SRC_GRAD])
        write_src_grad(walk, at, &tile);
    if (walk->run->data[KN_NORM_ADDEND_GRAD])
        kn_norm_write(walk, KN_NORM_ADDEND_GRAD, at, tile.grad);
}

static void *row_of(const kn_norm_walk *walk, kn_norm_slot slot, int64_t row) {
    return kn_element_at(walk->run->data[slot], walk->codings[slot].type,
                         row * walk->plan->access[slot].channel_stride);
}

static void take_whole_rows(backward_walk *backward, int64_t row, int64_t end) {
    const kn_norm_walk *walk = &backward->base;
    const kn_norm_plan *plan = walk->plan;
    const kn_norm_access *access = plan->access;
    const int64_t count = plan->positions.size, room = kn_round_up(count, 16);
    float *sums = backward->totals ? backward->recent : NULL;
    for (; row < end; row += 2 * MOST_RECENT) {
        if (sums)
            memset(sums, 0, 2 * (size_t)room * sizeof(float));
        kn_norm_row_kernels()->backpropagate(&(kn_norm_row_gradients){
            kn_min(end - row, 2 * MOST_RECENT), count, walk->codings[KN_NORM_SRC].type,
            row_of(walk, KN_NORM_SRC, row), row_of(walk, KN_NORM_DST_GRAD, row),
            row_of(walk, KN_NORM_SRC_GRAD, row), access[KN_NORM_SRC].channel_stride,
            access[KN_NORM_DST_GRAD].channel_stride, access[KN_NORM_SRC_GRAD].channel_stride,
            plan->epsilon, kn_norm_array(walk->run, KN_NORM_SCALE),
            kn_norm_array_from(walk->run, KN_NORM_MEAN, row),
            kn_norm_array_from(walk->run, KN_NORM_VARIANCE, row),
            kn_norm_array_from(walk->run, KN_NORM_INVERSE_DEVIATION, row), sums,
            sums ? sums + room : NULL});
        for (int i = 0; sums && i < 2; i++)
            kn_gradient_kernels()->accumulate(backward->totals + i * count, sums + i * room, count);
    }
}

static void take_slabs(backward_walk *walk, int64_t slab, int64_t end, int64_t part) {
    const kn_norm_plan *plan = walk->base.plan;
    for (; slab < end; slab++) {
        if (slab != walk->base.slab)
            settle_slab(walk, slab, part == plan->parts - 1); // which is taken first
        kn_norm_each_tile(&walk->base, part, backpropagate);
        walk->recent_terms += kn_ceil_div(plan->slab_channels, 8);
        if (walk->recent_terms >= MOST_RECENT)
            flush_recent(walk);
    }
    flush_recent(walk);
}

// If so, the thread that fills them clears them, and they stay in its cache.
static bool items_own_totals(const kn_norm_plan *plan) {
    return plan->totals_count == plan->runs * plan->parts;
}

static void clear_totals(const kn_norm_plan *plan, double *totals, int64_t count) {
    memset(totals, 0, (size_t)(count * 2 * kn_norm_scale_count(plan)) * sizeof(double));
}

// An item is one part of each slab in a run. If there are several parts, a run is one slab.
static void backpropagate_runs(const kn_task_range *range, const void *context) {
    (void)context;
    backward_walk walk = {.base = kn_norm_start(range)};
    const kn_norm_plan *plan = walk.base.plan;
    double *totals = (double *)(range->run->shared + plan->totals_offset);
    walk.recent = (float *)(range->scratch + plan->recent_offset);
    for (int64_t i = range->begin; i < range->end; i++) {
        const int64_t item = kn_norm_item(range, i);
        const int64_t run = item / plan->parts, part = item % plan->parts;
        if (plan->totals_count)
            walk.totals = totals + run % plan->totals_count * 2 * kn_norm_scale_count(plan);
        if (walk.totals && items_own_totals(plan))
            clear_totals(plan, walk.totals, 1);
        const int64_t end = kn_split(plan->slabs, plan->runs, run + 1);
        const int64_t slab = kn_split(plan->slabs, plan->runs, run), rows = plan->slab_channels;
        if (plan->takes_whole_rows)
            take_whole_rows(&walk, slab * rows, kn_min(end * rows, plan->channels.size));
        else
            take_slabs(&walk, slab, end, part);
    }
}

static void write_totals(const kn_run *run, kn_norm_slot slot, double *totals) {
    const kn_norm_plan *plan = (const kn_norm_plan *)run->plan;
    const int64_t count = kn_norm_scale_count(plan);
    float *gradient = kn_norm_array(run, slot);
    if (!gradient)
        return;
    for (int64_t other = 1; other < plan->totals_count; other++)
        kn_totals_kernels()->reals.values[KN_FOLD_SUM](totals, totals + other * 2 * count, count);
    kn_totals_kernels()->real_to_f32(gradient, 1, totals, 1, count);
}

void kn_norm_run_backward(const kn_run *run) {
    const kn_norm_plan *plan = (const kn_norm_plan *)run->plan;
    if (!run->data[KN_NORM_SRC]) {
        kn_norm_fill(run, KN_NORM_SCALE_GRAD, 0);
        kn_norm_fill(run, KN_NORM_SHIFT_GRAD, 0);
        return;
    }
    double *totals = (double *)(run->shared + plan->totals_offset);
    if (!items_own_totals(plan))
        clear_totals(plan, totals, plan->totals_count);
    kn_norm_gather_arrays(run);
    if (plan->parts > 1 && needs_channel_sums(plan))
        kn_norm_sum_parts(run, add_channel_sums);
    kn_parallel(run, plan->runs * plan->parts, backpropagate_runs, NULL);
    if (plan->totals_count) {
        write_totals(run, KN_NORM_SHIFT_GRAD, totals);
        write_totals(run, KN_NORM_SCALE_GRAD, totals + kn_norm_scale_count(plan));
    }
    kn_norm_scatter_arrays(run);
}
