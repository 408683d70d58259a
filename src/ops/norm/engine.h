// What every normalisation shares.
//
// src is seen as samples x channels x positions; a layer norm's channels are its outer axes. A slab
// is a range of channels with all the values that their statistics cover, and is walked twice in
// tiles: once for sums, and once, while it is still in cache, for the result. If slabs are too few
// for threads to share, each is cut into parts, and the two walks are separate parallel steps.
#ifndef KN_OPS_NORM_ENGINE_H
#define KN_OPS_NORM_ENGINE_H

#include "kernels/norm.h"
#include "kilnn/norm.h"
#include "ops/shared/tail.h"

// The operands of both directions.
typedef enum kn_norm_slot {
    KN_NORM_SRC,
    KN_NORM_DST,
    KN_NORM_DST_GRAD,
    KN_NORM_SRC_GRAD,
    KN_NORM_ADDEND_GRAD,
    KN_NORM_MEAN,
    KN_NORM_VARIANCE,
    KN_NORM_INVERSE_DEVIATION,
    KN_NORM_SCALE,
    KN_NORM_SHIFT,
    KN_NORM_SCALE_GRAD,
    KN_NORM_SHIFT_GRAD,
    KN_NORM_RUNNING_MEAN,
    KN_NORM_RUNNING_VARIANCE,
    KN_NORM_SLOTS,
    KN_NORM_LARGE_SLOTS = KN_NORM_MEAN // those shaped as src come first
} kn_norm_slot;

typedef struct kn_norm_problem {
    const char *operation;
    kilnn_norm_kind kind;
    int32_t inner_axes;
    int64_t groups;
    float epsilon;
    bool is_backward, uses_given_statistics;
    const kilnn_tensor *tensors[KN_NORM_SLOTS];      // null for the other direction's
    kilnn_list shape, statistics_shape, scale_shape; // set by kn_norm_check_src
} kn_norm_problem;

// Some of src's axes, taken as one in row-major order.
typedef struct kn_norm_axis {
    int count;
    int axes[KILNN_MAX_RANK];
    int64_t size, block, blocks;
} kn_norm_axis;

// Kernels work on an operand where it lies, or on an f32 copy in scratch space: of one tile if the
// operand is large, else of all of it.
typedef struct kn_norm_access {
    bool is_direct;
    bool has_rows; // a tile lies in the operand as a sheet does, whatever its type
    int64_t sample_stride, channel_stride, position_stride;
    int64_t copy_offset;
} kn_norm_access;

typedef struct kn_norm_plan {
    kilnn_plan base;
    kilnn_norm_kind kind;
    float epsilon, momentum;
    bool uses_given_statistics, reads_statistics, scales_positions, channels_are_rows;
    bool prefetches_output;
    const kn_norm_tiles *tiles;
    kilnn_type type; // of their sheets; unless it is f32, no large operand is copied
    kn_norm_axis samples, channels, positions;
    int64_t group;        // channels that share their statistics
    int64_t slab_samples; // samples that do
    int64_t slab_channels, slabs_per_sample, slabs, parts;
    kn_norm_access access[KN_NORM_SLOTS];
    int64_t channels_offset, parts_offset;
    kn_tail tail;
    // Backward only. Each run of slabs has its own sums for scale_grad and shift_grad.
    int64_t runs, totals_count, totals_offset, recent_offset, gated_offset;
    bool takes_whole_rows;
} kn_norm_plan;

static inline bool kn_norm_has(const kn_norm_plan *plan, kn_norm_slot slot) {
    return kn_is_given(kn_plan_tensor(&plan->base, slot));
}

// How many values of each channel its statistics cover.
static inline int64_t kn_norm_depth(const kn_norm_plan *plan) {
    return plan->slab_samples * plan->positions.size;
}

static inline int64_t kn_norm_scale_count(const kn_norm_plan *plan) {
    return plan->scales_positions ? plan->positions.size : plan->channels.size;
}

// Of a tile's copy. Rows that share a vector wait for each other's stores, but short ones are
// quicker to copy without gaps.
static inline int64_t kn_norm_pitch(int64_t columns) {
    return columns > 16 ? kn_round_up(columns, 16) : columns;
}

// check.c
kilnn_status kn_norm_check_src(kn_norm_problem *problem);
kilnn_status kn_norm_check_operands(const kn_norm_problem *problem);
kilnn_status kn_norm_new(const kn_norm_problem *problem, int more_operands, kn_norm_plan **result);

// blocking.c: for a src that is not empty.
void kn_norm_choose_blocks(kn_norm_plan *plan, const kn_norm_problem *problem, bool has_long_tail,
                           bool allows_bf16);
// Afterwards: whether the kernels of norm_rows.h can take the place of the walks.
bool kn_norm_choose_whole_rows(kn_norm_plan *plan);
int64_t kn_norm_reserve_tile(kn_norm_plan *plan);

// The part of a tensor that one call of a kernel takes.
typedef struct kn_norm_place {
    int64_t sample, channel, channels, position, positions;
} kn_norm_place;

// One thread's state.
typedef struct kn_norm_walk {
    const kn_norm_plan *plan;
    const kn_run *run;
    char *scratch;
    int64_t slab, sample, channel; // the slab, and where it starts
    kn_norm_channels ch;
    kn_coding codings[KN_NORM_LARGE_SLOTS];
    kn_norm_place held[KN_NORM_LARGE_SLOTS]; // by each input's copy
} kn_norm_walk;

typedef void kn_norm_visit(kn_norm_walk *walk, const kn_norm_place *at, int64_t seen);

// walk.c
kn_norm_walk kn_norm_start(const kn_task_range *range);
// Also clears the sums. If the statistics are inputs, it reads them and clears the offset.
void kn_norm_enter(kn_norm_walk *walk, int64_t slab);
// Visits a part's tiles. `seen` counts the values of their channels in its earlier tiles.
void kn_norm_each_tile(kn_norm_walk *walk, int64_t part, kn_norm_visit *visit);
int64_t kn_norm_part_depth(const kn_norm_plan *plan, int64_t part);
// A part's first sums, with the second ones slab_channels further on.
double *kn_norm_part_sums(const kn_norm_walk *walk, int64_t part);
// Sums each part of each slab with `visit`, in parallel, and keeps the results.
void kn_norm_sum_parts(const kn_run *run, kn_norm_visit *visit);
// The second walk's item. It takes parts backwards, since those summed last are still in cache.
int64_t kn_norm_item(const kn_task_range *range, int64_t index);
// Where the slab's statistics start.
int64_t kn_norm_first_statistic(const kn_norm_walk *walk);

// backward_run.c
void kn_norm_run_backward(const kn_run *run);

// access.c
// A tile with src and the coefficients filled in.
kn_norm_tile kn_norm_tile_at(kn_norm_walk *walk, const kn_norm_place *at);
kn_sheet kn_norm_read(kn_norm_walk *walk, kn_norm_slot slot, const kn_norm_place *at);
// Where to put a tile of an output. kn_norm_write then completes it, if that was not the operand.
kn_sheet kn_norm_sheet(const kn_norm_walk *walk, kn_norm_slot slot, const kn_norm_place *at);
kn_sheet kn_norm_spare_sheet(const kn_norm_walk *walk, int64_t offset, const kn_norm_place *at);
void kn_norm_write(const kn_norm_walk *walk, kn_norm_slot slot, const kn_norm_place *at,
                   kn_sheet values);
// Has a tile's sums prefetch the output that follows, if the plan says so.
void kn_norm_expect(const kn_norm_walk *walk, kn_norm_slot slot, const kn_norm_place *at,
                    kn_norm_tile *tile);
// A small operand in row-major order, or null. Valid between the next two calls.
float *kn_norm_array(const kn_run *run, kn_norm_slot slot);
float *kn_norm_array_from(const kn_run *run, kn_norm_slot slot, int64_t first);
void kn_norm_gather_arrays(const kn_run *run);
void kn_norm_scatter_arrays(const kn_run *run);
// The slab's share of scale or shift; null if that is left out or goes by position.
const float *kn_norm_by_channel(const kn_norm_walk *walk, kn_norm_slot slot);
void kn_norm_fill(const kn_run *run, kn_norm_slot slot, float value);

#endif
