// The plan of a weight gradient, and the pieces of work that all its methods do.
//
// The window slides over the fine image and gives the coarse one. These are src and dst_grad, or
// for a transposed convolution the other way round. A weight's gradient is the sum, over the coarse
// pixels, of each one times the fine pixel under the weight's tap.
//
// The coarse pixels are cut into boxes, and the boxes into parts, by the problem alone. Each part
// has sums of its own, which are added up at the end. Threads share out the parts, and the units of
// channels within them.
//
// Sums are f32, or s32 for s16 images, and are typed as floats either way. Narrow floats are
// converted as they are staged, unless the method has kernels for them.
#ifndef KN_OPS_CONV_BACKWARD_GRADIENT_H
#define KN_OPS_CONV_BACKWARD_GRADIENT_H

#include "base/plan.h"
#include "kernels/correlate_taps.h"
#include "kernels/gemm_words.h"
#include "ops/reduce/reduction.h"
#include "ops/shared/image_tiles.h"
#include "ops/shared/tiling.h"

enum {
    KN_SLOT_FINE,
    KN_SLOT_COARSE,
    KN_SLOT_WEIGHTS_GRAD,
    KN_SLOT_BIAS_GRAD
};

#define KN_STAGED_ROWS 264 // of the GEMM, at a time

// The sums have no gaps, and one of two orders. All groups' coarse channels are one axis.
typedef enum kn_sums_order {
    KN_COARSE_LAST, // tap, fine channel, coarse channel
    KN_FINE_LAST    // coarse channel, tap, fine channel
} kn_sums_order;

// See winograd.h.
typedef struct kn_gradient_form {
    int axes[2]; // of a tile's rows and its columns; the first is the batch if tiles are lines
    kn_pieces tiles[KN_PLACE_AXES], blocks[KN_PLACE_AXES];
    int64_t planes, block_count, slabs, slab_channels;
} kn_gradient_form;

typedef struct kn_gradient_work kn_gradient_work;
typedef void kn_gradient_step(kn_gradient_work *work);

typedef struct kn_gradient_plan {
    kilnn_plan base;
    kn_geometry geometry; // from the fine image to the coarse one
    kn_sums_order order;
    kilnn_type pixel_type, sums_type; // the first is that in which the method reads both images
    const kn_word_gemm *words;        // optional
    bool reorders;                    // weights_grad has another type or order than the sums
    bool sums_bias; // the coarse image's channels are summed too; a method may decline

    kn_gradient_step *add_box;
    kn_gradient_step *end_part; // optional
    kn_tiling tiling;
    int64_t parts, units;
    int64_t unit_groups;        // for methods whose units are whole groups
    int64_t tile_rows;          // if not 0, the GEMM writes weights_grad itself, from tiles of sums
    bool joins_taps, cuts_rows; // for the GEMM
    struct {
        const kn_tap_shape *shape;
        int64_t step, cached_lines; // the groups and the lines that are taken at once
        bool spreads, prefetches;
    } depthwise;
    kn_gradient_form winograd;
    bool stages_fine, stages_coarse, fetches;
    // Offsets in a thread's scratch space. `state` and `planes` are the method's own.
    struct {
        int64_t fine, coarse, segments, state, planes, margins, tile, row_words, panel_words;
    } at;
    int64_t later_sums_at, bias_sums_at; // in shared scratch space
} kn_gradient_plan;

// One thread's place in the work.
struct kn_gradient_work {
    const kn_gradient_plan *plan;
    const kn_run *run;
    char *scratch;
    int64_t part, first_unit, end_unit;
    float *sums, *bias_sums; // the part's
    kn_box box;
    bool adds; // false for the part's first box, which overwrites the sums
};

// Channel c of pixel p is at data[origin + p . strides + c * strides[KN_CHANNEL]].
typedef struct kn_pixels {
    union {
        const float *data;
        const void *elements; // of the plan's pixel_type
    };
    int64_t origin, strides[KN_IMAGE_AXES];
} kn_pixels;

// The methods. Each estimate is of the whole job, in cycles, and infinite if it does not apply.
// Only the GEMM has both orders, and takes words.
double kn_gemm_gradient_cycles(const kn_geometry *geometry, kn_sums_order order,
                               const kn_word_gemm *words, bool converts);
void kn_gemm_gradient_plan(kn_gradient_plan *plan);
double kn_winograd_gradient_cycles(const kn_geometry *geometry);
void kn_winograd_gradient_plan(kn_gradient_plan *plan);
double kn_depthwise_gradient_cycles(const kn_geometry *geometry, kilnn_type type);
void kn_depthwise_gradient_plan(kn_gradient_plan *plan);
void kn_depthwise_gradient_add_box(kn_gradient_work *work);
double kn_planar_gradient_cycles(const kn_geometry *geometry);
void kn_planar_gradient_plan(kn_gradient_plan *plan);

// Some of one group's sums, for every tap. Rows and columns count channels.
typedef struct kn_channel_block {
    int64_t group, row, rows, column, columns;
} kn_channel_block;

// The GEMM on one box, also for another method to fall back on. `broadcast` starts at the block's
// first row.
void kn_gemm_gradient_add_block(const kn_gradient_work *work, const kn_channel_block *block,
                                const kn_pixels *broadcast);

// The GEMM in words (words.c). It takes a product of single pixels, whose rows are adjacent or
// listed, and adds it to the sums as the work says.
void kn_reserve_words(kn_gradient_plan *plan, const int64_t *sizes, int64_t rows);
void kn_multiply_in_words(const kn_gradient_work *work, const kn_product *product);

// The sums of each channel of an operand (bias.c).
typedef struct kn_bias_sum {
    int slot;
    kn_reduction reduction; // for floats
    kn_tiling tiling;
    int64_t pixels_at;
} kn_bias_sum;

void kn_bias_sum_prepare(kn_bias_sum *sum, kilnn_plan *plan, int slot);
void kn_bias_sum_run(const kn_bias_sum *sum, const kn_run *run, float *sums);

// Planning (gradient.c). Once the tiling and units are set, this chooses the parts, reserves their
// sums and a box's segments, and gives the largest box's sizes.
void kn_gradient_cut(kn_gradient_plan *plan, int64_t *sizes);

static inline int64_t kn_coarse_channels(const kn_geometry *geometry) {
    return geometry->groups * geometry->out_channels;
}

static inline int64_t kn_weight_count(const kn_geometry *geometry) {
    return kn_coarse_channels(geometry) * geometry->in_channels * kn_tap_count(geometry);
}

// Running (gradient.c). The bias gradient is left at the plan's bias_sums_at.
void kn_gradient_run(const kn_run *run, float *sums);
void kn_for_each_box(kn_gradient_work *work, kn_gradient_step *step);
// Adds the box's pixels to the bias's sums, if the plan has them. `coarse` starts at `channel`.
void kn_add_to_bias(const kn_gradient_work *work, const kn_pixels *coarse, int64_t channel,
                    int64_t count);

// Adds rows of f32 or s32 to the sums.
void kn_add_rows(kilnn_type type, float *sums, const float *rows, int64_t step, int64_t count,
                 int64_t columns);

static inline bool kn_converts(const kn_gradient_plan *plan, int slot) {
    return kn_plan_tensor(&plan->base, slot)->type != plan->pixel_type;
}

// Reading the images (pixels.c). The result starts at `channel`.
kn_pixels kn_pixels_in_place(const kn_gradient_work *work, int slot, int64_t channel);
// The same with `count` adjacent channels, for the box or the fine pixels that it reads. They are
// staged if the plan says so.
kn_pixels kn_open_pixels(const kn_gradient_work *work, int slot, int64_t channel, int64_t count);
// Reads the box's part of a dense channels-last image in order, to bring it into the second cache.
// The methods walk a few channels of each pixel, which is slow from main memory.
void kn_fetch_pixels(const kn_gradient_work *work, int slot);
// Of both images, for each coarse pixel.
double kn_bytes_per_pixel(const kn_gradient_plan *plan);
bool kn_exceeds_caches(const kn_gradient_plan *plan);
// Has the plan stage an image for kn_open_pixels.
void kn_reserve_pixels(kn_gradient_plan *plan, int slot, const int64_t *sizes, int64_t channels);
// The same for both, if their channels are not adjacent or must be converted.
void kn_reserve_channels_last(kn_gradient_plan *plan, const int64_t *sizes, int64_t fine_channels,
                              int64_t coarse_channels);

// The fine pixels that a box reads, padding included.
void kn_window_region(const kn_geometry *geometry, const kn_box *box, kn_box *region);
// The same without the padding.
kn_box kn_inside_region(const kn_geometry *geometry, const kn_box *box);
int64_t kn_padded_pixels(const kn_geometry *geometry, const int64_t *sizes);
bool kn_reads_padding(const kn_geometry *geometry);
// Roughly, of all the taps of all the pixels.
double kn_inside_share(const kn_geometry *geometry);
// The cost of kn_open_pixels over a whole image, if it stages.
double kn_pixel_staging_cycles(const kn_geometry *geometry, int slot, int64_t channels);
// Narrow a box to the pixels whose tap at `place` is inside the fine image: along axis `a`, or all.
void kn_clip_to_tap(const kn_axis *axis, int64_t place, kn_box *box, int a);
kn_box kn_pixels_under(const kn_geometry *geometry, const int64_t *place, const kn_box *box);

// Copies a region, of places and channels, to `to`, which has these strides and `room` in elements.
// Its columns are `column_step` apart in the image, and what lies outside the image becomes zero.
kn_pixels kn_stage_region(const kn_gradient_work *work, int slot, const kn_box *region,
                          int64_t column_step, void *to, const int64_t *strides, int64_t room);

// A walk over a box of coarse pixels, or over the fine pixels under one of their taps.
typedef struct kn_walk {
    int64_t first, steps[KN_PLACE_AXES];
} kn_walk;

kn_walk kn_coarse_walk(const kn_pixels *coarse, const kn_box *box);
// Under the first tap, which may be in the padding.
kn_walk kn_fine_walk(const kn_geometry *geometry, const kn_pixels *fine, const kn_box *box);
// Fills in the product's terms: the rows of a box of these sizes, joined where they follow on.
void kn_list_rows(const kn_gradient_work *work, const int64_t *sizes, const kn_walk *a,
                  const kn_walk *b, kn_product *product);

// Steps to the next tap in row-major order. `place` is how far a tap is from the first.
static inline void kn_next_tap(const kn_geometry *geometry, int64_t *place) {
    for (int a = KN_WIDTH; a > KN_BATCH; a--) {
        place[a] += geometry->axes[a].dilation;
        if (place[a] < kn_reach(&geometry->axes[a]))
            return;
        place[a] = 0;
    }
}

#endif
