// The plan for a kn_tap_problem, in whichever direction. Its inputs are what it reads.
#ifndef KN_OPS_TAPS_PLAN_H
#define KN_OPS_TAPS_PLAN_H

#include "ops/shared/tail.h"
#include "ops/taps/taps.h"

enum {
    KN_TAP_FROM,
    KN_TAP_TO,
    KN_TAP_INDICES
};

typedef enum kn_tap_method {
    KN_ALONG_CHANNELS,
    KN_WINDOWS_ALONG_CHANNELS,
    KN_ALONG_OUTPUTS,
    KN_ALONG_TAPS
} kn_tap_method;

// Where a result goes: to its tensor, or to a tile in scratch space and on from there.
typedef struct kn_tap_target {
    int64_t strides[KN_IMAGE_AXES];
    bool is_staged;
    int64_t tile_at;
} kn_tap_target;

typedef struct kn_tap_plan {
    kilnn_plan base;
    kn_tap_block block; // what all blocks share
    int64_t most_taps[KN_TAP_AXES];
    int tensor_axes[KN_IMAGE_AXES];
    int64_t sizes[KN_IMAGE_AXES]; // of the output
    int64_t input_width, src_strides[KN_IMAGE_AXES];
    kn_tap_target values, indices;
    // Small planar images may be transposed into scratch space, and src_strides are then the
    // copy's.
    struct {
        bool is_staged;
        int64_t tile_at, sizes[KN_IMAGE_AXES], strides[KN_IMAGE_AXES]; // of the tensor
    } source;
    kn_tail tail;

    kn_tap_method method;
    const kn_tap_table *kernel;
    // Whether a block's planes are images with all their channels, or single channels.
    bool is_interleaved;
    // The width is cut into strips, and the other axes into tiles.
    int64_t strip, strips;
    kn_tiling tiling;
    int64_t rows_at, vectors_at, pieces_at, picks_at;
    kn_taps tables[]; // and then the weights
} kn_tap_plan;

int64_t kn_tap_table_bytes(const kn_tap_problem *problem);
// Sets the block's axes, and most_taps.
void kn_fill_tap_tables(kn_tap_plan *plan, const kn_tap_problem *problem);

void kn_reserve_picks(kn_tap_plan *plan);
// For the block's strip.
const kn_pick_vector *kn_list_picks(const kn_tap_plan *plan, const kn_tap_block *block,
                                    char *scratch);

void kn_taps_run(const kn_run *run);

#endif
