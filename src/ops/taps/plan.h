// The plan for a kn_tap_problem, in whichever direction. Its inputs are what it reads.
#ifndef KN_OPS_TAPS_PLAN_H
#define KN_OPS_TAPS_PLAN_H

#include "kernels/coding.h"
#include "kernels/tap_pixels.h"
#include "ops/shared/tail.h"
#include "ops/taps/taps.h"

enum {
    KN_TAP_FROM,
    KN_TAP_TO,
    KN_TAP_INDICES
};

typedef enum kn_tap_method {
    KN_ALONG_CHANNELS,
    KN_ALONG_OUTPUTS,
    KN_ALONG_TAPS
} kn_tap_method;

// How a line is taken with vectors along the channels.
typedef enum kn_window_order {
    KN_BY_WINDOWS, // for short sums
    // Each column is reduced once for several windows, which must be in order and neither empty nor
    // dilated. For KN_LARGEST, and short sums of f32.
    KN_BY_COLUMNS,
    KN_BY_ROWS // with the deep function
} kn_window_order;

// The kernels along the channels for one type.
typedef struct kn_pixel_kernels {
    kn_window_order order;
    kn_line_functions line, columns;
} kn_pixel_kernels;

typedef struct kn_tap_codings {
    kn_coding src, dst;
} kn_tap_codings;

enum {
    KN_TAP_SLICE = 1024 // bytes of a pixel whose columns go through the room together
};

// Where a result goes: to its tensor, or to a tile in scratch space and on from there.
typedef struct kn_tap_target {
    int64_t strides[KN_IMAGE_AXES];
    bool is_staged;
    int64_t tile_at;
} kn_tap_target;

typedef enum kn_tap_copy {
    KN_NOT_COPIED,
    KN_TRANSPOSED_IMAGES, // small planar ones, whole
    KN_CONVERTED_SPANS    // what a tile reads of a source that is not f32
} kn_tap_copy;

// The inputs along one axis from `start` up to `end`.
typedef struct kn_tap_span {
    int64_t start, end;
} kn_tap_span;

typedef struct kn_tap_plan {
    kilnn_plan base;
    kn_tap_block block; // what all blocks share
    int64_t most_taps[KN_TAP_AXES];
    int tensor_axes[KN_IMAGE_AXES];
    kn_fold folds[KN_TAP_AXES];   // the sizes below leave their repeats out
    int64_t sizes[KN_IMAGE_AXES]; // of the output
    int64_t input_width, src_strides[KN_IMAGE_AXES];
    kn_tap_target values, indices;
    // If the source is copied to scratch space, src_strides are the copy's.
    struct {
        kn_tap_copy copy;
        int64_t tile_at, sizes[KN_IMAGE_AXES], strides[KN_IMAGE_AXES]; // of the tensor
    } source;
    // If a run's codings allow it, the tensors are taken as they are, and no tile is staged.
    bool has_narrow_kernel;
    bool has_large_source; // which may well come from main memory
    bool streams;          // whether the result is too large to stay in cache
    kn_pixel_method pixel_method;
    kn_pixel_kernels floats, narrow;
    kn_tail tail;

    kn_tap_method method;
    const kn_tap_table *kernel; // unless it goes along the channels
    // Whether a block's planes are images with all their channels, or single channels.
    bool is_interleaved;
    // The width is cut into strips, and the other axes into tiles.
    int64_t strip, strips;
    kn_tiling tiling;
    int64_t rows_at, vectors_at, pieces_at, picks_at, room_at;
    kn_taps tables[]; // and then the weights
} kn_tap_plan;

kilnn_status kn_check_tap_tables(const kn_tap_problem *problem);
int64_t kn_tap_table_bytes(const kn_tap_problem *problem);
// Sets the block's axes, and most_taps.
void kn_fill_tap_tables(kn_tap_plan *plan, const kn_tap_problem *problem);

// What a kernel may read for `count` outputs from `first` on, along one of the block's axes.
kn_tap_span kn_span_read(const kn_tap_plan *plan, int axis, int64_t first, int64_t count);

// Along one of the output's image axes.
int64_t kn_unfolded_size(const kn_tap_plan *plan, int axis);
// Adds that axis, in tiles that its table has room for.
void kn_tile_unfolded(kn_tiling *tiling, const kn_tap_plan *plan, int axis, int64_t granule);
// Sets the block's start and size for a box of the output. Returns how far the source moves, in
// elements.
int64_t kn_place_block(const kn_tap_plan *plan, const kn_box *box, kn_tap_block *block);

void kn_reserve_picks(kn_tap_plan *plan);
// For the block's strip.
const kn_pick_vector *kn_list_picks(const kn_tap_plan *plan, const kn_tap_block *block,
                                    char *scratch);

kn_pixel_method kn_pixel_method_of(const kn_tap_plan *plan);
// Returns whether there are any, as there always are for f32.
bool kn_choose_pixel_kernels(const kn_tap_plan *plan, kilnn_type type, int64_t channels,
                             kn_pixel_kernels *kernels);
void kn_run_pixels(const kn_tap_plan *plan, const kn_tap_block *block,
                   const kn_tap_codings *codings, char *scratch);

void kn_choose_narrow_kernel(kn_tap_plan *plan);
// Returns false, having done nothing, if the run's scales and zero points do not suit that kernel.
bool kn_try_narrow_kernel(const kn_run *run, const kn_tap_codings *codings);

void kn_taps_run(const kn_run *run);

#endif
