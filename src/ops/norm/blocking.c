// Choosing a normalisation's order, tiles, slabs and parts.
#include "kernels/norm_rows.h"
#include "ops/norm/engine.h"

enum {
    TILE = 4096,    // two of these stay in the first cache between the walks
    SHORT_ROW = 8,  // shorter rows are worth transposing
    FEW_SLABS = 16, // fewer are cut into parts
    MAX_PARTS = 64, // over all slabs
    LEAST_PART = 16384,
    CACHED_SLAB = 32 * TILE,
    UNCACHED = 1 << 21, // elements; tensors this large come mostly from main memory
    CHANNEL_BYTES = 2 * sizeof(double) + 6 * sizeof(float)
};

static void add_axes(kn_norm_axis *axis, const kilnn_tensor *src, int first, int end) {
    for (int i = first; i < end; i++) {
        if (src->shape[i] > 1)
            axis->axes[axis->count++] = i;
        axis->size *= src->shape[i];
    }
}

static int64_t last_stride(const kn_norm_axis *axis, const kilnn_tensor *tensor) {
    return axis->count ? tensor->strides[axis->axes[axis->count - 1]] : 0;
}

static bool has_one_stride(const kn_norm_axis *axis, const kilnn_tensor *tensor) {
    for (int i = 1; i < axis->count; i++) {
        int inner = axis->axes[i];
        if (tensor->strides[axis->axes[i - 1]] != tensor->strides[inner] * tensor->shape[inner])
            return false;
    }
    return true;
}

static int64_t least_stride(const kn_norm_axis *axis, const kilnn_tensor *tensor) {
    int64_t least = INT64_MAX;
    for (int i = 0; i < axis->count; i++)
        if (tensor->strides[axis->axes[i]])
            least = kn_min(least, kn_abs(tensor->strides[axis->axes[i]]));
    return least;
}

// Axes before `channel` are samples, or with `joins_samples` more positions.
static void split_axes(kn_norm_plan *plan, const kilnn_tensor *src, int channel, int position,
                       bool joins_samples) {
    plan->samples = plan->channels = plan->positions = (kn_norm_axis){.size = 1};
    add_axes(joins_samples ? &plan->positions : &plan->samples, src, 0, channel);
    add_axes(&plan->channels, src, channel, position);
    add_axes(&plan->positions, src, position, src->rank);
}

// Returns whether src itself has channels as rows.
static bool choose_order(kn_norm_plan *plan, const kn_norm_problem *p, const kilnn_tensor *src) {
    const bool is_batch = p->kind == KILNN_NORM_BATCH;
    const int position = plan->scales_positions ? p->statistics_shape.count : 2;
    split_axes(plan, src, !plan->scales_positions, position, is_batch);
    if (!has_one_stride(&plan->channels, src))
        split_axes(plan, src, 1, position, false);
    const bool src_order = least_stride(&plan->positions, src) < least_stride(&plan->channels, src);
    const int64_t channels = plan->channels.size, positions = plan->positions.size;
    bool may_join = is_batch && has_one_stride(&plan->positions, src);
    int64_t row = is_batch && !may_join ? positions / src->shape[0] : positions;
    plan->channels_are_rows = src_order ? row >= SHORT_ROW || channels <= row
                                        : channels < SHORT_ROW && positions > 4 * channels;
    if (is_batch && !may_join && src_order && row >= SHORT_ROW)
        split_axes(plan, src, 1, position, false);
    return src_order;
}

// Returns whether every large operand is used where it lies.
static bool choose_access(kn_norm_plan *plan, kilnn_type type) {
    plan->type = type;
    plan->tiles = type == KILNN_BF16 ? kn_norm_bf16() : &kn_norm_kernels()->tiles;
    const kn_norm_axis *inner = plan->channels_are_rows ? &plan->positions : &plan->channels;
    bool all_direct = true;
    for (int slot = 0; slot < KN_NORM_LARGE_SLOTS; slot++) {
        if (!kn_norm_has(plan, slot))
            continue;
        const kilnn_tensor *tensor = kn_plan_tensor(&plan->base, slot);
        const bool has_rows = has_one_stride(&plan->channels, tensor) &&
                              has_one_stride(&plan->positions, tensor) &&
                              (inner->size == 1 || last_stride(inner, tensor) == 1);
        plan->access[slot] =
            (kn_norm_access){has_rows && tensor->type == type && !kn_is_scaled(tensor),
                             has_rows,
                             last_stride(&plan->samples, tensor),
                             last_stride(&plan->channels, tensor),
                             last_stride(&plan->positions, tensor),
                             0};
        all_direct &= plan->access[slot].is_direct;
    }
    return all_direct;
}

// Into near-equal blocks of at most `limit`, which is a multiple of the granule.
static void cut(kn_norm_axis *axis, int64_t limit, int64_t granule) {
    int64_t even = kn_ceil_div(axis->size, kn_ceil_div(axis->size, limit));
    axis->block = kn_min(kn_round_up(even, granule), axis->size);
    axis->blocks = kn_ceil_div(axis->size, axis->block);
}

static void choose_tile(kn_norm_plan *plan, bool src_order, bool uses_copies) {
    kn_norm_axis *channels = &plan->channels, *positions = &plan->positions;
    int64_t most_channels;
    if (plan->channels_are_rows) {
        // If src has its channels adjacent, a tile takes all of them.
        const int64_t row = src_order ? TILE : TILE / kn_min(channels->size, SHORT_ROW) / 16 * 16;
        cut(positions, kn_min(row, kn_norm_kernels()->longest_row), 16);
        most_channels =
            kn_min((kn_norm_has(plan, KN_NORM_DST_GRAD) ? 1 : 2) * TILE / positions->block,
                   KN_NORM_CHANNELS);
    } else {
        // Narrow tiles are taller, while that leaves a few for the threads.
        const int64_t rows =
            uses_copies ? 0 : kn_min(8 * TILE / channels->size, positions->size / 4);
        // A conversion is quickest on long rows.
        const bool converts = kn_plan_tensor(&plan->base, KN_NORM_SRC)->type != plan->type;
        const int64_t least = converts && !src_order ? kn_clamp(2 * TILE / channels->size,
                                                                KN_NORM_ROWS / 16, KN_NORM_ROWS / 4)
                                                     : KN_NORM_ROWS / 4;
        cut(positions, kn_clamp(rows, least, KN_NORM_ROWS) / 8 * 8, 8);
        most_channels = KN_NORM_CHANNELS;
        if (uses_copies)
            most_channels = kn_min(2 * TILE / positions->block, most_channels);
    }
    if (most_channels >= 16)
        most_channels -= most_channels % 16;
    cut(channels, most_channels, most_channels >= 16 ? 16 : 1);
    plan->slab_channels = kn_max(channels->block / plan->group, 1) * plan->group;
}

static void choose_parts(kn_norm_plan *plan) {
    plan->slabs_per_sample = kn_ceil_div(plan->channels.size, plan->slab_channels);
    plan->slabs = plan->slabs_per_sample * plan->samples.size / plan->slab_samples;
    int64_t most = kn_min(plan->slab_samples * plan->positions.blocks,
                          plan->slab_channels * kn_norm_depth(plan) / LEAST_PART);
    // A slab that fits the second cache is better walked twice by one thread.
    bool fits_cache = plan->slab_channels * kn_norm_depth(plan) <= CACHED_SLAB;
    if (plan->slabs >= FEW_SLABS || (fits_cache && plan->slabs >= FEW_SLABS / 4))
        most = 1;
    plan->parts = 1;
    while (2 * plan->parts <= kn_min(most, MAX_PARTS / plan->slabs))
        plan->parts *= 2;
    if (plan->parts > 1)
        plan->parts_offset = kn_reserve(&plan->base.shared_bytes, plan->slabs * plan->parts,
                                        2 * plan->slab_channels * (int64_t)sizeof(double));
}

int64_t kn_norm_reserve_tile(kn_norm_plan *plan) {
    const int64_t channels = plan->channels.block, positions = plan->positions.block;
    return kn_reserve(&plan->base.thread_bytes,
                      plan->channels_are_rows ? channels * kn_norm_pitch(positions)
                                              : positions * kn_norm_pitch(channels),
                      sizeof(float));
}

void kn_norm_choose_blocks(kn_norm_plan *plan, const kn_norm_problem *p, bool has_long_tail,
                           bool allows_bf16) {
    kilnn_plan *base = &plan->base;
    const kilnn_tensor *src = kn_plan_tensor(base, KN_NORM_SRC);
    const bool src_order = choose_order(plan, p, src);
    const bool all_direct = (allows_bf16 && kn_norm_bf16() && choose_access(plan, KILNN_BF16)) ||
                            choose_access(plan, KILNN_F32);
    plan->group = p->groups ? plan->channels.size / p->groups : 1;
    plan->slab_samples = p->kind == KILNN_NORM_BATCH ? plan->samples.size : 1;
    choose_tile(plan, src_order, !all_direct || has_long_tail);
    choose_parts(plan);
    // Otherwise the walks take turns to wait for memory, one for its input and one for its output.
    plan->prefetches_output = plan->parts == 1 &&
                              plan->slab_channels * kn_norm_depth(plan) <= CACHED_SLAB &&
                              kn_element_count(src) >= UNCACHED;
    for (int slot = 0; slot < KN_NORM_LARGE_SLOTS; slot++)
        if (!plan->access[slot].is_direct)
            plan->access[slot].copy_offset = kn_norm_reserve_tile(plan);
    plan->channels_offset =
        kn_reserve(&base->thread_bytes, kn_round_up(plan->slab_channels, 16), CHANNEL_BYTES);
    static const char *const names[2][2] = {{"columns-copied", "columns"}, {"rows-copied", "rows"}};
    base->kernel = names[plan->channels_are_rows][all_direct];
    base->cycles =
        (all_direct ? 0.4 : 1) * (p->is_backward ? 2 : 1) * (double)kn_element_count(src);
}

bool kn_norm_choose_whole_rows(kn_norm_plan *plan) {
    const int64_t count = plan->positions.size;
    if (!plan->scales_positions || !plan->channels_are_rows || plan->uses_given_statistics ||
        plan->samples.size > 1 || count > KN_LONGEST_NORM_ROW || !kn_norm_row_kernels()->normalize)
        return false;
    const kilnn_type type = kn_plan_tensor(&plan->base, KN_NORM_SRC)->type;
    double cycles = 0; // of a row
    for (int slot = 0; slot < KN_NORM_LARGE_SLOTS; slot++) {
        const kilnn_tensor *tensor = kn_plan_tensor(&plan->base, slot);
        if (!kn_is_given(tensor))
            continue;
        if (!plan->access[slot].has_rows || tensor->type != type ||
            !kn_is_in(type, KN_BYTES | (kn_is_scaled(tensor) ? 0 : KN_FLOATS)) ||
            (tensor->zero_point && kn_is_in(tensor->zero_point->type, KN_FLOATS)))
            return false;
        cycles += 10 + 0.2 * (double)count;
    }
    plan->base.kernel = "whole-rows";
    plan->base.cycles = cycles * (double)plan->channels.size;
    return true;
}
