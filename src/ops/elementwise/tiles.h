// What the elementwise operations share: a walk over all their operands together, tile by tile.
//
// Within a tile every operand is a few rows of the work type, with a step of 1 or 0. One that is
// not like that in memory (another order, another type, very short rows) is staged in scratch
// space. This is the only place that touches the caller's tensors.
#ifndef KN_OPS_ELEMENTWISE_TILES_H
#define KN_OPS_ELEMENTWISE_TILES_H

#include "base/plan.h"
#include "kernels/map_narrow.h"
#include "ops/shared/recode.h"

// Staged operands beyond this many share the last buffer, so they must be used one at a time.
#define KN_STAGING_BUFFERS 6

// An operand along the axes of the walk, which are listed innermost first.
typedef struct kn_walked {
    int64_t offset, strides[KILNN_MAX_RANK];
    int64_t bytes; // of an element
    kilnn_type type;
    kilnn_type tile_type; // the work type, unless the planner sets it to the operand's own
    bool converts;
    bool is_dense;                  // within any tile
    bool is_one_column, is_one_row; // what is staged of a tile, where the rest repeats it
    int buffer;                     // -1 unless it is staged
} kn_walked;

typedef struct kn_tile kn_tile;

// An elementwise operation's plan begins with this.
typedef struct kn_elementwise {
    kilnn_plan base;
    kilnn_type work_type; // f32; or s64 or bool, whose tiles are always one dense row
    bool needs_spare;
    // Writes a tile of the operand `lead`, whose memory sets the order of the walk.
    void (*compute)(kn_tile *tile);
    int lead;
    // Optional: what `compute` calls, for narrow types to pass through if no formula suits.
    kn_map_kernel *kernel;
    kilnn_unary_function function;
    // Set by kn_elementwise_offer.
    kn_narrow_formula formula;
    kn_narrow_form form;
    int narrow_inputs;
    float factors[KN_MAX_NARROW_INPUTS];
    // Set by kn_elementwise_prepare.
    int rank;
    int row_axes, tile_axes; // how many of the first axes make up a row, and a tile
    int64_t size[KILNN_MAX_RANK], extent[KILNN_MAX_RANK], parts[KILNN_MAX_RANK];
    int64_t tiles, tile_elements;
    int64_t buffer_offsets[KN_STAGING_BUFFERS], raw_offset, spare_offset;
    kn_walked *operands;
} kn_elementwise;

struct kn_tile {
    const kn_elementwise *plan;
    const kn_run *run;
    char *scratch;
    int64_t part[KILNN_MAX_RANK], size[KILNN_MAX_RANK];
    int64_t rows, count;
    // What each buffer holds, so that a broadcast operand is staged once for many tiles.
    struct kn_staged {
        const void *source;
        int64_t rows, count, first_size;
    } staged[KN_STAGING_BUFFERS];
};

// kn_plan_new for a struct that begins with a kn_elementwise.
kilnn_status kn_elementwise_new(const char *operation, size_t bytes, int operands,
                                kn_elementwise **plan);
// Says that `compute` is this formula of the other operands, which are all added. If their types
// suit it, a kernel for them takes its place, and tiles are not converted.
void kn_elementwise_offer(kn_elementwise *plan, kn_narrow_formula formula, const float *factors,
                          int count);
// Plans the walk, once the operands are added. They all broadcast to the lead, which is not empty.
// `cycles` is per element.
void kn_elementwise_prepare(kn_elementwise *plan, double cycles);
// The same unless the plan is empty, with `compute` run on every tile; and then kn_plan_finish.
kilnn_status kn_elementwise_finish(kn_elementwise *plan, double cycles, kilnn_plan **result);

void kn_tile_begin(kn_tile *tile, const kn_task_range *range);
// Sets the sizes of the tile that `part` names.
void kn_tile_measure(kn_tile *tile);
// The address of the tile's first element in an operand.
void *kn_tile_origin(const kn_tile *tile, int slot);

kn_lines kn_tile_read(kn_tile *tile, int slot);
// Where to put an output's values, which kn_tile_commit then delivers.
kn_lines kn_tile_target(const kn_tile *tile, int slot);
void kn_tile_commit(const kn_tile *tile, int slot);

// Room for intermediate values, if the plan asked for it.
static inline kn_lines kn_tile_spare(const kn_tile *tile) {
    return (kn_lines){(float *)(tile->scratch + tile->plan->spare_offset), tile->count, 1};
}

static inline int64_t *kn_integers(kn_lines lines) {
    return (int64_t *)(void *)lines.data;
}

static inline uint8_t *kn_bytes(kn_lines lines) {
    return (uint8_t *)lines.data;
}

#endif
