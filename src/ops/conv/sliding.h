// The plan of a convolution, and the pieces of work that all its methods do.
//
// A method cuts the output's places into tiles and its channels into units. For each pair it reads
// src, in place or staged in scratch space, and writes to a target: dst, or a tile for the tail.
#ifndef KN_OPS_CONV_SLIDING_H
#define KN_OPS_CONV_SLIDING_H

#include "ops/conv/winograd_axes.h"
#include "ops/shared/repack.h"
#include "ops/shared/tail.h"
#include "ops/shared/word_product.h"

enum {
    KN_SLOT_SRC,
    KN_SLOT_DST,
    KN_SLOT_WEIGHTS,
    KN_SLOT_BIAS
};

typedef struct kn_sliding_plan kn_sliding_plan;
typedef struct kn_sliding_work kn_sliding_work;

typedef struct kn_sliding_method {
    void (*start_tile)(kn_sliding_work *work); // optional
    void (*do_unit)(kn_sliding_work *work, int64_t unit);
    bool opens_panels; // a unit is one panel, which it gets from kn_open_panel
} kn_sliding_method;

// See lines.h.
typedef struct kn_lines {
    int axis;
    int64_t period, input_step, jump;
    double cycles;
} kn_lines;

struct kn_sliding_plan {
    kilnn_plan base;
    kn_geometry geometry;
    kn_tail tail;

    const kn_sliding_method *method;
    kn_tiling tiling;
    int64_t units;
    double last_unit_lacks;  // this share of a whole unit's work
    int64_t unit_channels;   // the most output channels in a unit
    bool needs_tile;         // whatever dst's layout
    bool lists_all_rows;     // of a cell, even if they are evenly spaced
    bool twins_rows;         // of a cell, for a product that is one vector wide
    int64_t staged_pitch;    // the elements from one pixel to the next, if they are channels-last
    int64_t staged_channels; // 0 if src is read in place
    int padded_axes; // along this many of the last axes, the staged source includes the padding
    // Offsets in a thread's scratch space. `state` is the method's own struct.
    struct {
        int64_t state, staged, tile, cells, segments;
        int64_t products;   // results of the GEMM that are not yet outputs
        int64_t dense;      // the source, where it is staged twice
        int64_t first_sums; // that make up for zero points
    } at;

    int64_t prefetched_spans[2]; // the bytes of src and dst, or 0 for one that is not prefetched

    kn_packing packing;
    kn_packed_shape shape;
    const kn_word_gemm *words; // null unless the weights are packed in words
    kilnn_type kernel_type;    // in which the kernels read src
    int64_t zero_points_at;
    bool flips_kernel;
    kn_lines lines;
    int64_t chunks; // into which the direct method cuts each sum
    struct kn_winograd_blocks {
        kn_winograd_shape shape;
        int64_t chunk; // input channels per product
        bool keeps_filters;
        int64_t inputs_at, filters_at, products_at, flags_at, parts_at, segments_at;
    } winograd;
    // Plain weights are packed into scratch space: all at once for every thread, or by each thread
    // a panel at a time.
    bool packs_by_panel;
    bool streams_weights;     // set by a method that packs them itself, with kn_stream_piece
    bool reads_plain_weights; // set by one that needs no packing
    int64_t packed_at;
    kn_repack repack[]; // present for plain weights
};

// Pixel p is at data[origin + p . strides]. Channels are adjacent, unless src is read sparsely.
typedef struct kn_image {
    union {
        float *data;
        void *elements; // of any type
    };
    int64_t origin, strides[KN_IMAGE_AXES];
} kn_image;

// What a run works out before its threads start.
typedef struct kn_conv_operands {
    kn_coded src;               // without its scale
    kn_coding staged;           // what the kernels read
    const void *weights;        // packed, unless that is done by panel
    const int32_t *zero_points; // of weights in words; optional
} kn_conv_operands;

// One thread's place in the work.
struct kn_sliding_work {
    const kn_sliding_plan *plan;
    const kn_run *run;
    char *scratch;
    const kn_conv_operands *operands;
    int64_t items_done; // by this thread, which takes the units of each tile in turn
    kn_box box;         // the tile's output places
    kn_box input_box;   // what they read; may be empty
    kn_image source, target;
    int64_t source_channel; // the first that `source` holds, or -1
    kn_finish finish;
    struct kn_stretch {
        const char *data;
        int64_t bytes;
    } ahead[2]; // what the next tile is likely to need of src and dst
};

static inline const kilnn_tensor *kn_sliding_weights(const kn_sliding_plan *plan) {
    return kn_plan_tensor(&plan->base, KN_SLOT_WEIGHTS);
}

static inline bool kn_is_padded(const kn_sliding_plan *plan, int axis) {
    return axis >= KN_PLACE_AXES - plan->padded_axes;
}

static inline bool kn_looks_ahead(const kn_sliding_plan *plan) {
    return plan->prefetched_spans[KN_SLOT_SRC] || plan->prefetched_spans[KN_SLOT_DST];
}

static inline kilnn_type kn_src_type(const kn_sliding_plan *plan) {
    return kn_plan_tensor(&plan->base, KN_SLOT_SRC)->type;
}

// Methods that differ in their bits are judged on this, so that the batch's size cannot decide.
static inline kn_geometry kn_one_image(const kn_geometry *geometry) {
    kn_geometry one = *geometry;
    one.axes[KN_BATCH].input = one.axes[KN_BATCH].output = 1;
    return one;
}

// Of what the kernels write, as far as its width goes.
static inline kilnn_type kn_target_type(const kn_sliding_plan *plan) {
    return plan->tail.writes_dst ? kn_plan_tensor(&plan->base, KN_SLOT_DST)->type : KILNN_F32;
}

// Whether the kernels cannot read src in place, whatever its layout.
bool kn_must_stage(const kn_sliding_plan *plan);
// Sets the strides of an image: in scratch space if there is a pitch, and otherwise in place.
void kn_lay_out(kn_image *image, const int64_t *in_place, const kn_box *box, int64_t pitch);
// Sets the work's input box and the layout of its source, for a new tile.
void kn_find_source(kn_sliding_work *work);

// Allocates a plan with src and dst, and room for `more` operands.
kilnn_status kn_sliding_new(const char *operation, const kn_geometry *geometry, bool is_gradient,
                            const kilnn_tensor *src, const kilnn_tensor *dst, int more,
                            bool repacks, kn_sliding_plan **plan);

// Planning, for methods with vectors along the channels. First: cut each group's channels into
// units of at most `most`, and fuse the tail. Then, once the tiling is set, reserve the source and
// the target.
void kn_cut_channels(kn_sliding_plan *plan, int64_t groups, int64_t channels, int64_t most);
void kn_reserve_source(kn_sliding_plan *plan, int64_t channels);
// For a method that stages whatever src's layout, with this pitch.
void kn_reserve_staged_source(kn_sliding_plan *plan, int64_t channels, int64_t pitch);
void kn_reserve_target(kn_sliding_plan *plan);

// Running. The layouts of source and target are set before start_tile, and their data by these.
void kn_open_source(kn_sliding_work *work, int64_t channel, int64_t count);
void kn_open_target(kn_sliding_work *work, int64_t channel);
void kn_close_target(const kn_sliding_work *work, int64_t channel, int64_t count);
// Takes the tile's results for some channels through the tail to dst.
void kn_store_tile(const kn_sliding_work *work, int64_t channel, int64_t count, float *tile,
                   const int64_t *strides);

// Some output channels of one group, and where their packed weights are.
typedef struct kn_panel {
    union {
        const float *data;
        const void *words;
    };
    const int32_t *sums; // of the columns, for bytes in words
    int64_t channel, columns;
    int64_t tap_step, channel_step;
} kn_panel;

// For weights that are not empty, once the method is planned.
void kn_plan_weights(kn_sliding_plan *plan);
void kn_start_weights(const kn_run *run, kn_conv_operands *operands);

kn_panel kn_panel_at(const kn_sliding_work *work, int64_t group, int64_t index);
// kn_panel_at for the methods that allow packing by panel.
kn_panel kn_open_panel(const kn_sliding_work *work, int64_t group, int64_t index);
// What kn_open_panel gives, but not yet packed.
kn_panel kn_empty_panel(const kn_sliding_work *work, int64_t group, int64_t index);

// For a method whose products have no weights to prefetch: once the tiling is set; for each tile;
// and for each product, which does this share of the panel's work from `first` on.
void kn_plan_lookahead(kn_sliding_plan *plan, bool has_many_products);
void kn_look_ahead(kn_sliding_work *work);
void kn_prefetch_ahead(kn_product *product, const kn_sliding_work *work, const kn_panel *panel,
                       double first, double share);

// How plain weights lie within an output channel, if they can be streamed.
typedef enum kn_weight_order {
    KN_NOT_STREAMED,
    KN_CHANNELS_INSIDE, // the order of the terms
    KN_TAPS_INSIDE
} kn_weight_order;

// Input channels of all the taps. With KN_CHANNELS_INSIDE it may also be terms, as if of one tap.
typedef struct kn_piece {
    int64_t first, count, taps;
} kn_piece;

// The weights that are needed next, or null: for each tap and step, a run as long as the piece.
typedef struct kn_upcoming {
    const float *data;
    int64_t tap_step, step;
} kn_upcoming;

kn_weight_order kn_streamed_order(const kn_sliding_plan *plan);
// Packs a piece of an empty panel, and describes it as a panel of its own.
kn_panel kn_stream_piece(const kn_sliding_work *work, const kn_panel *panel, kn_piece piece);
kn_upcoming kn_piece_after(const kn_sliding_work *work, const kn_panel *panel, kn_piece piece);

#endif
