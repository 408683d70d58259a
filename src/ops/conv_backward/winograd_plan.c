// Choosing which axes Winograd's method tiles, and how its work is cut.
#include "kernels/gemm.h"
#include "ops/conv_backward/winograd.h"

#include <math.h>

enum {
    CHUNK = KN_GRADIENT_CHUNK,
    BOX_TILES = 100,
    SLAB_PLANES = 1000, // of a chunk each, which the last cache holds
    MOST_BLOCKS = 128,
    MOST_STEP = 64
};

int64_t kn_gradient_tiles(const kn_gradient_form *form, const int64_t *sizes) {
    int64_t tiles = 1;
    for (int a = 0; a < KN_PLACE_AXES; a++)
        tiles *= kn_piece_count(form->tiles[a], sizes[a]);
    return tiles;
}

// The fine image's planes are kept only if there are further panels to use them.
kn_plane_layout kn_lay_out_planes(const kn_gradient_plan *plan, int64_t tiles) {
    const kn_geometry *g = &plan->geometry;
    const kn_gradient_form *form = &plan->winograd;
    const int64_t width =
        kn_round_up(kn_ceil_div(g->out_channels, kn_panels_per_group(g)), kn_gemm()->lanes);
    kn_plane_layout l = {.width = width,
                         .fine_step = kn_odd_pitch(tiles * CHUNK),
                         .coarse_step = kn_odd_pitch(tiles * width),
                         .product_step = kn_odd_pitch(CHUNK * width)};
    const int64_t kept = form->block_count * kn_ceil_div(form->slab_channels, CHUNK);
    l.products_at = form->planes * l.coarse_step;
    l.fine_at = l.products_at + form->planes * l.product_step;
    l.floats = l.fine_at + (kn_panels_per_group(g) > 1 ? kept : 1) * form->planes * l.fine_step;
    return l;
}

static bool can_tile(const kn_axis *axis) {
    return axis->kernel > 1 && axis->stride <= MOST_STEP && axis->dilation <= MOST_STEP;
}

// Slabs are also cut to give two threads equal shares, where that repeats little.
static void choose_slabs(kn_gradient_form *form, const kn_geometry *g) {
    const int64_t chunks = kn_ceil_div(g->in_channels, CHUNK), panels = kn_panels_per_group(g);
    const int64_t planes = form->block_count * form->planes;
    form->slabs = kn_ceil_div(chunks, kn_max(SLAB_PLANES / planes, 1));
    if (g->groups * panels % 2 && (panels == 1 || chunks * form->block_count >= 8))
        form->slabs = kn_min(kn_round_up(form->slabs, 2), chunks);
    form->slab_channels = kn_min(kn_ceil_div(chunks, form->slabs) * CHUNK, g->in_channels);
}

// `row_axis` is the batch if the tiles are lines.
static bool make_form(kn_gradient_form *form, const kn_geometry *g, int row_axis, int column_axis) {
    *form = (kn_gradient_form){.axes = {row_axis, column_axis}, .planes = 1, .block_count = 1};
    for (int a = 0; a < KN_PLACE_AXES; a++) {
        const kn_axis *axis = &g->axes[a];
        form->tiles[a] = form->blocks[a] = (kn_pieces){1, 1};
        if (a != KN_BATCH && (a == row_axis || a == column_axis)) {
            const int64_t common = kn_gcd(axis->stride, axis->dilation);
            form->tiles[a] = (kn_pieces){KN_GRADIENT_TILE, axis->dilation / common};
            form->blocks[a] = (kn_pieces){KN_GRADIENT_TAPS, axis->stride / common};
            form->planes *= KN_GRADIENT_POINTS;
        }
        form->block_count =
            kn_saturating_mul(form->block_count, kn_piece_count(form->blocks[a], axis->kernel));
    }
    if (form->block_count > MOST_BLOCKS)
        return false;
    choose_slabs(form, g);
    return true;
}

static double form_cycles(const kn_gradient_form *form, const kn_geometry *g) {
    double tiles = 1, products = 1;
    for (int a = 0; a < KN_PLACE_AXES; a++) {
        const kn_axis *axis = &g->axes[a];
        tiles *= (double)kn_piece_count(form->tiles[a], axis->output);
        products *= (double)(axis->kernel + (form->tiles[a].side - 1) *
                                                kn_piece_count(form->blocks[a], axis->kernel));
    }
    const int64_t lanes = kn_gemm()->lanes, panels = kn_panels_per_group(g);
    const double boxes = ceil(tiles / BOX_TILES), planes = (double)form->planes;
    const double out_vectors = (double)kn_ceil_div(g->out_channels, lanes);
    const double in_vectors = (double)kn_ceil_div(g->in_channels, lanes);
    const double chunks = (double)kn_ceil_div(g->in_channels, CHUNK);
    const double gathering =
        kn_weight_count(g) > kn_process.cpu.l2_bytes / (int64_t)sizeof(float) ? 6 : 3.5;
    const double multiplying =
        products * (fmax((double)g->in_channels * out_vectors, 8 * (double)panels) *
                        (tiles * (out_vectors > 1 ? 0.52 : 0.65) + gathering * boxes) +
                    60 * boxes * chunks * (double)panels);
    const double fine =
        tiles * (3.5 * products * in_vectors + 12 * (double)(form->block_count * form->slabs));
    const double coarse =
        tiles * (3.5 * planes * out_vectors + 12) * (double)(panels > 1 ? form->slabs : 1);
    const double listing = 400 * boxes * (double)(form->block_count * form->slabs * panels);
    return (double)g->groups * (multiplying + fine + coarse + listing) + kn_staging_cycles(g);
}

static double choose_form(kn_gradient_form *best, const kn_geometry *g) {
    double least = INFINITY;
    for (int columns = KN_WIDTH; columns > KN_BATCH; columns--) {
        for (int rows = KN_BATCH; rows < columns && can_tile(&g->axes[columns]); rows++) {
            kn_gradient_form form;
            if ((rows != KN_BATCH && !can_tile(&g->axes[rows])) ||
                !make_form(&form, g, rows, columns))
                continue;
            const double cycles = form_cycles(&form, g);
            if (cycles < least) {
                least = cycles;
                *best = form;
            }
        }
    }
    return least;
}

double kn_winograd_gradient_cycles(const kn_geometry *g) {
    return choose_form(&(kn_gradient_form){0}, g);
}

void kn_winograd_gradient_plan(kn_gradient_plan *plan) {
    const kn_geometry *g = &plan->geometry;
    const kn_gradient_form *form = &plan->winograd;
    choose_form(&plan->winograd, g);
    plan->units = g->groups * form->slabs * kn_panels_per_group(g);
    int64_t interleaved = 1, sizes[KN_PLACE_AXES], *bytes = &plan->base.thread_bytes;
    for (int a = 0; a < KN_PLACE_AXES; a++) {
        const kn_pieces tiles = form->tiles[a];
        kn_tiling_add(&plan->tiling, g->axes[a].output, tiles.side * tiles.spacing);
        interleaved *= tiles.spacing;
    }
    kn_tiling_limit(&plan->tiling, kn_max(BOX_TILES / interleaved, 1), NULL);
    kn_gradient_cut(plan, sizes);
    const int64_t tiles = kn_gradient_tiles(form, sizes);
    const kn_plane_layout layout = kn_lay_out_planes(plan, tiles);
    kn_reserve_channels_last(plan, sizes, form->slab_channels, layout.width);
    plan->at.state = kn_reserve(bytes, tiles, sizeof(kn_gradient_patch));
    plan->at.margins = kn_reserve(bytes, plan->units * kn_tap_count(g), sizeof(float));
    plan->at.planes = kn_reserve(bytes, layout.floats, sizeof(float));
    plan->add_box = kn_winograd_gradient_add_box;
    plan->end_part = kn_winograd_gradient_end_part;
    plan->base.kernel = form->axes[0] == KN_BATCH ? "winograd4_lines" : "winograd4_squares";
}
