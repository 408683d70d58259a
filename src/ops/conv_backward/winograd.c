// The weight gradient of 3x3 kernels with a stride of 1, by Winograd's method.
//
// Both images are transformed tile by tile, and each plane is a GEMM whose terms are a box's tiles.
// The products go back to taps after each box, so that only a chunk of them ever exists. Taps along
// the depth are further fine channels, and a dilated kernel is a dense one on every dilation-th
// pixel. A unit for which the transforms were unsafe is done again by the plain GEMM.
#include "kernels/gemm.h"
#include "kernels/winograd_gradient.h"
#include "ops/conv_backward/gradient.h"
#include "ops/shared/copy.h"
#include "ops/shared/view.h"

#include <float.h>
#include <math.h>

enum {
    SIDE = KN_GRADIENT_TILE,
    PLANES = (SIDE + 2) * (SIDE + 2),
    TAPS = KN_WINOGRAD_TAPS * KN_WINOGRAD_TAPS,
    BOX_TILES = 100,
    MOST_ROWS = 8192,
    MOST_DILATION = 64
};
#define CHUNK 16 // fine channels in a product; whole vectors

// Rounding errors are in proportion to the root of the products' energy, and reach every tap. Each
// tap must hold this share of that energy; even data gives 1/40.
#define SAFE_SHARE (1.0F / 2048)

// A thread's planes, for boxes of up to some number of tiles. Offsets and steps count floats.
typedef struct plane_layout {
    int64_t fine_step, coarse_step, product_step;
    int64_t coarse_at, products_at, fine_at, floats;
} plane_layout;

static int64_t panel_width(const kn_geometry *g) {
    return kn_round_up(kn_min(g->out_channels, kn_gemm()->panel_columns), kn_gemm()->lanes);
}

// The fine image's planes are kept only if there are further panels to use them.
static plane_layout lay_out(const kn_geometry *g, int64_t tiles) {
    plane_layout l = {.fine_step = kn_odd_pitch(tiles * CHUNK),
                      .coarse_step = kn_odd_pitch(tiles * panel_width(g)),
                      .product_step = kn_odd_pitch(CHUNK * panel_width(g))};
    int64_t chunks = g->axes[KN_DEPTH].kernel * kn_ceil_div(g->in_channels, CHUNK);
    l.products_at = PLANES * l.coarse_step;
    l.fine_at = l.products_at + PLANES * l.product_step;
    l.floats = l.fine_at + (kn_panels_per_group(g) > 1 ? chunks : 1) * PLANES * l.fine_step;
    return l;
}

static int64_t tile_count(const kn_geometry *g, const int64_t *sizes) {
    return sizes[KN_BATCH] * sizes[KN_DEPTH] *
           kn_tiles_along(&g->axes[KN_HEIGHT], SIDE, sizes[KN_HEIGHT]) *
           kn_tiles_along(&g->axes[KN_WIDTH], SIDE, sizes[KN_WIDTH]);
}

// Places a patch along the height or width, for the box's tile `index` on that axis.
static void place_patch(const kn_gradient_work *work, const kn_pixels *image, bool is_fine, int a,
                        int64_t index, kn_patch *patch) {
    const kn_axis *axis = &work->plan->geometry.axes[a];
    const int64_t dilation = axis->dilation;
    const int64_t offset = index / dilation * SIDE * dilation + index % dilation;
    int64_t start = work->box.start[a] + offset, first = 0;
    int64_t end = kn_min(SIDE, kn_ceil_div(work->box.size[a] - offset, dilation));
    if (is_fine) {
        start -= axis->before;
        first = kn_clamp(kn_ceil_div(-start, dilation), 0, end + 2);
        end = kn_clamp(kn_ceil_div(axis->input - start, dilation), 0, end + 2);
    }
    patch->origin += start * image->strides[a];
    patch->step[a - KN_HEIGHT] = dilation * image->strides[a];
    patch->first[a - KN_HEIGHT] = (int)first;
    patch->end[a - KN_HEIGHT] = (int)end;
}

// The coarse image's patches for a negative depth_tap, and otherwise the fine image's.
static void list_patches(const kn_gradient_work *work, const kn_pixels *image, int64_t depth_tap,
                         kn_patch *patches) {
    const kn_axis *axes = work->plan->geometry.axes, *depth = &axes[KN_DEPTH];
    const kn_box *box = &work->box;
    const bool is_fine = depth_tap >= 0;
    const int64_t rows = kn_tiles_along(&axes[KN_HEIGHT], SIDE, box->size[KN_HEIGHT]);
    const int64_t columns = kn_tiles_along(&axes[KN_WIDTH], SIDE, box->size[KN_WIDTH]);
    for (int64_t slice = 0; slice < box->size[KN_BATCH] * box->size[KN_DEPTH]; slice++) {
        int64_t n = box->start[KN_BATCH] + slice / box->size[KN_DEPTH];
        int64_t d = box->start[KN_DEPTH] + slice % box->size[KN_DEPTH];
        if (is_fine)
            d = d * depth->stride - depth->before + depth_tap * depth->dilation;
        const bool exists = !is_fine || (d >= 0 && d < depth->input);
        for (int64_t row = 0; row < rows; row++) {
            kn_patch start = {.origin = image->origin + n * image->strides[KN_BATCH] +
                                        (exists ? d : 0) * image->strides[KN_DEPTH]};
            if (exists)
                place_patch(work, image, is_fine, KN_HEIGHT, row, &start);
            for (int64_t column = 0; column < columns; column++) {
                *patches = start;
                place_patch(work, image, is_fine, KN_WIDTH, column, patches++);
            }
        }
    }
}

static kn_gradient_energy *energies_of(const kn_gradient_work *work) {
    return (kn_gradient_energy *)(work->scratch + work->plan->at.state);
}

static kn_patch *patches_of(const kn_gradient_work *work) {
    return (kn_patch *)(energies_of(work) + work->plan->units);
}

static void multiply_planes(const kn_geometry *g, const plane_layout *l, float *planes,
                            const float *fine_planes, int64_t tiles, int64_t rows,
                            int64_t columns) {
    kn_product product = {.rows = rows,
                          .columns = kn_round_up(columns, kn_gemm()->lanes),
                          .a = fine_planes,
                          .a_rows = {NULL, 1},
                          .a_step = CHUNK,
                          .b = planes + l->coarse_at,
                          .b_step = panel_width(g),
                          .segments = &(kn_segment){0, 0, tiles},
                          .segment_count = 1,
                          .c = planes + l->products_at,
                          .c_rows = {NULL, panel_width(g)},
                          .finish = kn_no_finish()};
    for (int plane = 0; plane < PLANES; plane++) {
        kn_gemm()->multiply(&product);
        product.a += l->fine_step;
        product.b += l->coarse_step;
        product.c += l->product_step;
    }
}

// `fine` is null if its planes are there from the previous unit.
static void add_unit(const kn_gradient_work *work, int64_t unit, const kn_pixels *fine) {
    const kn_geometry *g = &work->plan->geometry;
    const int64_t panels = kn_panels_per_group(g), first = unit % panels * kn_gemm()->panel_columns;
    const int64_t channel = unit / panels * g->out_channels + first;
    const int64_t columns = kn_min(kn_gemm()->panel_columns, g->out_channels - first);
    const int64_t tiles = tile_count(g, work->box.size), row_step = kn_coarse_channels(g);
    const plane_layout l = lay_out(g, tiles);
    float *planes = (float *)(work->scratch + work->plan->at.planes);
    float *fine_planes = planes + l.fine_at;
    kn_patch *patches = patches_of(work);

    kn_pixels coarse = kn_open_pixels(work, KN_SLOT_COARSE, channel, columns);
    kn_add_to_bias(work, &coarse, channel, columns);
    list_patches(work, &coarse, -1, patches);
    kn_winograd_gradient()->coarse(
        planes + l.coarse_at, coarse.data,
        &(kn_tile_block){patches, tiles, columns, l.coarse_step, panel_width(g)});
    for (int64_t depth_tap = 0; depth_tap < g->axes[KN_DEPTH].kernel; depth_tap++) {
        if (fine)
            list_patches(work, fine, depth_tap, patches);
        for (int64_t row = 0; row < g->in_channels; row += CHUNK) {
            const int64_t rows = kn_min(CHUNK, g->in_channels - row);
            if (fine)
                kn_winograd_gradient()->fine(
                    fine_planes, fine->data + row,
                    &(kn_tile_block){patches, tiles, rows, l.fine_step, CHUNK});
            multiply_planes(g, &l, planes, fine_planes, tiles, rows, columns);
            kn_filter_block block = {rows,     columns,        g->in_channels * row_step,
                                     row_step, l.product_step, panel_width(g)};
            float *sums = work->sums + depth_tap * TAPS * block.tap_step + row * row_step + channel;
            kn_winograd_gradient()->taps(sums, planes + l.products_at, &block, work->adds,
                                         &energies_of(work)[unit]);
            fine_planes += panels > 1 ? PLANES * l.fine_step : 0;
        }
    }
}

static void add_box(kn_gradient_work *work) {
    const kn_geometry *g = &work->plan->geometry;
    const int64_t panels = kn_panels_per_group(g);
    for (int64_t unit = work->first_unit; unit < work->end_unit; unit++) {
        if (!work->adds)
            energies_of(work)[unit] = (kn_gradient_energy){0};
        if (unit > work->first_unit && unit % panels > 0) {
            add_unit(work, unit, NULL);
            continue;
        }
        kn_pixels fine =
            kn_open_pixels(work, KN_SLOT_FINE, unit / panels * g->in_channels, g->in_channels);
        add_unit(work, unit, &fine);
    }
}

static bool is_safe(const kn_gradient_energy *energy) {
    for (int tap = 0; tap < TAPS; tap++)
        if (!(energy->taps[tap] <= FLT_MAX && energy->taps[tap] >= energy->products * SAFE_SHARE))
            return false;
    return true;
}

static void redo_unsafe_units(kn_gradient_work *work) {
    for (int64_t unit = work->first_unit; unit < work->end_unit; unit++) {
        if (is_safe(&energies_of(work)[unit]))
            continue;
        kn_gradient_work alone = *work;
        alone.first_unit = unit;
        alone.end_unit = unit + 1;
        kn_for_each_box(&alone, kn_gemm_gradient_add_box);
    }
}

double kn_winograd_gradient_cycles(const kn_geometry *g) {
    for (const kn_axis *axis = g->axes + KN_HEIGHT; axis <= g->axes + KN_WIDTH; axis++)
        if (axis->stride != 1 || axis->kernel != KN_WINOGRAD_TAPS || axis->dilation > MOST_DILATION)
            return INFINITY;
    const int64_t depth_taps = g->axes[KN_DEPTH].kernel, lanes = kn_gemm()->lanes;
    if (g->in_channels > MOST_ROWS / depth_taps)
        return INFINITY;
    int64_t sizes[KN_PLACE_AXES];
    for (int a = 0; a < KN_PLACE_AXES; a++)
        sizes[a] = g->axes[a].output;
    const double tiles = (double)tile_count(g, sizes), boxes = ceil(tiles / BOX_TILES);
    const double out_vectors = (double)kn_ceil_div(g->out_channels, lanes);
    const double in_vectors = (double)(depth_taps * kn_ceil_div(g->in_channels, lanes));
    const double filters = (double)(depth_taps * g->in_channels) * out_vectors;
    double multiplying = filters * (tiles * (out_vectors > 1 ? 0.52 : 0.65) + 4 * boxes);
    double transforming = tiles * (4.5 * in_vectors + 3.5 * out_vectors + 2) + 80 * boxes;
    return (double)g->groups * PLANES * (multiplying + transforming) + kn_staging_cycles(g);
}

void kn_winograd_gradient_plan(kn_gradient_plan *plan) {
    const kn_geometry *g = &plan->geometry;
    plan->units = g->groups * kn_panels_per_group(g);
    for (int a = 0; a < KN_PLACE_AXES; a++)
        kn_tiling_add(&plan->tiling, g->axes[a].output,
                      a < KN_HEIGHT ? 1 : SIDE * g->axes[a].dilation);
    const int64_t interleaved = g->axes[KN_HEIGHT].dilation * g->axes[KN_WIDTH].dilation;
    kn_tiling_limit(&plan->tiling, kn_max(BOX_TILES / interleaved, 1), NULL);
    int64_t sizes[KN_PLACE_AXES], *bytes = &plan->base.thread_bytes;
    kn_gradient_cut(plan, sizes);
    const int64_t tiles = tile_count(g, sizes);
    kn_reserve_channels_last(plan, sizes, g->in_channels, panel_width(g));
    plan->at.state = kn_reserve(bytes, 1,
                                plan->units * (int64_t)sizeof(kn_gradient_energy) +
                                    tiles * (int64_t)sizeof(kn_patch));
    plan->at.planes = kn_reserve(bytes, lay_out(g, tiles).floats, sizeof(float));
    plan->add_box = add_box;
    plan->end_part = redo_unsafe_units;
    plan->base.kernel = "winograd4";
}
