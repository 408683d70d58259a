// Running Winograd's method for the weight gradient.
#include "ops/conv_backward/winograd.h"

#include "kernels/gemm.h"

#include <float.h>
#include <string.h>

enum {
    CHUNK = KN_GRADIENT_CHUNK,
    POINTS = KN_GRADIENT_POINTS,
    WHOLE_LINE = (1 << POINTS) - 1
};

// Along each axis: the tap in a block's first slot, and which slots hold a tap, and a live one. A
// live tap falls inside the image for some pixel of the box.
typedef struct tap_block {
    int64_t first[KN_PLACE_AXES];
    unsigned held[KN_PLACE_AXES], live[KN_PLACE_AXES];
} tap_block;

typedef struct unit_work {
    const kn_gradient_work *work;
    const kn_gradient_transforms *transforms;
    kn_gradient_patch *patches;
    float *planes;
    kn_plane_layout layout;
    int64_t tiles, unit;
    kn_channel_block channels;
} unit_work;

static int64_t piece_start(kn_pieces pieces, int64_t index) {
    if (pieces.spacing == 1)
        return index * pieces.side;
    return index / pieces.spacing * pieces.side * pieces.spacing + index % pieces.spacing;
}

// A bit for each of the first `most` steps from `start` that is below `end`.
static unsigned steps_below(int64_t start, int64_t step, int64_t most, int64_t end) {
    if (start >= end)
        return 0;
    return (1U << (start + (most - 1) * step < end ? most : kn_ceil_div(end - start, step))) - 1;
}

// Returns whether any tap is live. A lone tap takes the middle slot, which needs the fewest points.
static bool find_block(const kn_gradient_work *work, int64_t index, tap_block *block) {
    bool is_live = true;
    for (int a = KN_WIDTH; a >= 0; a--) {
        const kn_axis *axis = &work->plan->geometry.axes[a];
        const kn_pieces blocks = work->plan->winograd.blocks[a];
        const int64_t count = kn_piece_count(blocks, axis->kernel);
        block->first[a] = piece_start(blocks, index % count);
        block->held[a] = steps_below(block->first[a], blocks.spacing, blocks.side, axis->kernel);
        index /= count;
        if (blocks.side > 1 && block->held[a] == 1) {
            block->first[a] -= blocks.spacing;
            block->held[a] = 2;
        }
        block->live[a] = 0;
        for (int slot = 0; slot < blocks.side; slot++) {
            kn_box box = work->box;
            kn_clip_to_tap(axis, (block->first[a] + slot * blocks.spacing) * axis->dilation, &box,
                           a);
            block->live[a] |= block->held[a] & (unsigned)(box.size[a] > 0) << slot;
        }
        is_live &= block->live[a] != 0;
    }
    return is_live;
}

// The grid that has these bits along axis `a`, and everything along the others.
static kn_grid along(const kn_gradient_form *form, int a, unsigned bits) {
    if (form->tiles[a].side == 1)
        return bits ? ~0U : 0;
    return ~((WHOLE_LINE & ~bits) << (a == form->axes[0] ? POINTS : 0));
}

// The pixels of a tile along one axis: the coarse ones, or those under a block's live taps.
static kn_gradient_patch place_patch(const kn_gradient_work *work, const tap_block *block, int a,
                                     int64_t index) {
    const kn_axis *axis = &work->plan->geometry.axes[a];
    const kn_pieces tiles = work->plan->winograd.tiles[a];
    const int64_t offset = piece_start(tiles, index), start = work->box.start[a] + offset;
    const unsigned coarse = steps_below(offset, tiles.spacing, tiles.side, work->box.size[a]);
    if (!block)
        return (kn_gradient_patch){start, coarse};
    const int64_t first = start * axis->stride - axis->before + block->first[a] * axis->dilation;
    const int64_t step = tiles.spacing * axis->stride, pixels = tiles.side > 1 ? POINTS : 1;
    const unsigned live = block->live[a];
    const unsigned read = coarse * (live & 1) | coarse * (live & 2) | coarse * (live & 4);
    const unsigned exists =
        read & steps_below(first, step, pixels, axis->input) & ~steps_below(first, step, pixels, 0);
    return (kn_gradient_patch){exists ? first : 0, exists};
}

// Each axis in turn repeats the list so far, once for each of its tiles.
static kn_tile_block list_patches(const unit_work *u, const kn_pixels *image,
                                  const tap_block *block) {
    const kn_gradient_form *form = &u->work->plan->winograd;
    kn_gradient_patch *patches = u->patches;
    kn_tile_block list = {.patches = patches, .tiles = 1};
    patches[0] = (kn_gradient_patch){image->origin, ~0U};
    for (int a = KN_WIDTH; a >= 0; a--) {
        const int64_t count = kn_piece_count(form->tiles[a], u->work->box.size[a]);
        for (int64_t index = count - 1; index >= 0; index--) {
            const kn_gradient_patch place = place_patch(u->work, block, a, index);
            const kn_grid exists = along(form, a, place.exists);
            for (int64_t i = 0; i < list.tiles; i++)
                patches[index * list.tiles + i] =
                    (kn_gradient_patch){patches[i].origin + place.origin * image->strides[a],
                                        patches[i].exists & exists};
        }
        list.tiles *= count;
    }
    for (int i = 0; i < 2; i++) {
        const int a = form->axes[i];
        list.steps[i] = image->strides[a] * form->tiles[a].spacing *
                        (block ? u->work->plan->geometry.axes[a].stride : 1);
    }
    return list;
}

static void transform_coarse(const unit_work *u) {
    const kn_channel_block *c = &u->channels;
    const int64_t channel = c->group * u->work->plan->geometry.out_channels + c->column;
    const kn_pixels coarse = kn_open_pixels(u->work, KN_SLOT_COARSE, channel, c->columns);
    if (c->row == 0)
        kn_add_to_bias(u->work, &coarse, channel, c->columns);
    kn_tile_block list = list_patches(u, &coarse, NULL);
    list.channels = c->columns;
    list.plane_step = u->layout.coarse_step;
    list.pitch = u->layout.width;
    u->transforms->coarse(u->planes, coarse.data, &list);
}

static void multiply_planes(const unit_work *u, const float *fine_planes, const kn_sums_block *b) {
    const kn_plane_layout *l = &u->layout;
    const int planes = (int)u->work->plan->winograd.planes, rows = planes / POINTS;
    kn_product product = {.rows = b->channels,
                          .columns = kn_round_up(b->columns, kn_gemm()->lanes),
                          .a_rows = {NULL, 1},
                          .a_step = CHUNK,
                          .b_step = l->width,
                          .segments = &(kn_segment){0, 0, u->tiles},
                          .segment_count = 1,
                          .c_rows = {NULL, l->width},
                          .finish = kn_no_finish()};
    for (int column = 0, plane = 0; column < POINTS; column++) {
        for (int row = 0; row < rows; row++, plane++) {
            if (!kn_has_column(b->points, column) || !kn_has_row(b->points, row))
                continue;
            product.a = fine_planes + plane * l->fine_step;
            product.b = u->planes + plane * l->coarse_step;
            product.c = u->planes + l->products_at + plane * l->product_step;
            kn_gemm()->multiply(&product);
        }
    }
}

static float *margins_of(const kn_gradient_work *work, int64_t unit) {
    return (float *)(work->scratch + work->plan->at.margins) +
           unit * kn_tap_count(&work->plan->geometry);
}

static kn_sums_block describe_sums(const unit_work *u, const tap_block *block) {
    const kn_geometry *g = &u->work->plan->geometry;
    const kn_gradient_form *form = &u->work->plan->winograd;
    kn_sums_block b = {.columns = u->channels.columns,
                       .plane_step = u->layout.product_step,
                       .pitch = u->layout.width,
                       .tap_step = g->in_channels * kn_coarse_channels(g),
                       .channel_step = kn_coarse_channels(g),
                       .taps = ~0U,
                       .points = ~0U,
                       .adds = u->work->adds,
                       .margins = margins_of(u->work, u->unit)};
    int64_t step = 1;
    for (int a = KN_WIDTH; a > KN_BATCH; step *= g->axes[a--].kernel) {
        const unsigned live = block->live[a], middle = WHOLE_LINE >> 2 << 1;
        b.first_tap += block->first[a] * step;
        b.taps &= along(form, a, live);
        b.points &= along(form, a, (live & 1) | middle | live >> 2 << (POINTS - 1));
        if (form->tiles[a].side > 1)
            b.steps[a == form->axes[1]] = form->blocks[a].spacing * step;
    }
    return b;
}

// Of the unit's first channels.
static float *sums_of(const unit_work *u) {
    const kn_geometry *g = &u->work->plan->geometry;
    const kn_channel_block *c = &u->channels;
    return u->work->sums + c->row * kn_coarse_channels(g) + c->group * g->out_channels + c->column;
}

// `fine` is null if its planes are there from the previous unit. Returns the next block's.
static float *add_block(const unit_work *u, const tap_block *block, const kn_pixels *fine,
                        float *fine_planes) {
    const kn_gradient_plan *plan = u->work->plan;
    kn_sums_block sums = describe_sums(u, block);
    kn_tile_block list = fine ? list_patches(u, fine, block) : (kn_tile_block){0};
    list.plane_step = u->layout.fine_step;
    list.pitch = CHUNK;
    list.points = sums.points;
    for (int64_t row = 0; row < u->channels.rows; row += CHUNK) {
        list.channels = sums.channels = kn_min(CHUNK, u->channels.rows - row);
        if (fine)
            u->transforms->fine(fine_planes, fine->data + row, &list);
        float *to = sums_of(u) + row * sums.channel_step;
        multiply_planes(u, fine_planes, &sums);
        u->transforms->taps(to, u->planes + u->layout.products_at, &sums);
        if (kn_panels_per_group(&plan->geometry) > 1)
            fine_planes += plan->winograd.planes * u->layout.fine_step;
    }
    return fine_planes;
}

// A part's first box overwrites the sums of its live taps, and this those of the others.
static void start_unit(const unit_work *u) {
    const kn_geometry *g = &u->work->plan->geometry;
    int64_t place[KN_PLACE_AXES] = {0};
    for (int64_t tap = 0, taps = kn_tap_count(g); tap < taps; tap++, kn_next_tap(g, place)) {
        margins_of(u->work, u->unit)[tap] = 0;
        const kn_box box = kn_pixels_under(g, place, &u->work->box);
        for (int64_t row = 0; !kn_volume(KN_PLACE_AXES, box.size) && row < u->channels.rows; row++)
            memset(sums_of(u) + (tap * g->in_channels + row) * kn_coarse_channels(g), 0,
                   (size_t)u->channels.columns * sizeof(float));
    }
}

static kn_channel_block channels_of(const kn_gradient_plan *plan, int64_t unit) {
    const kn_geometry *g = &plan->geometry;
    const int64_t panels = kn_panels_per_group(g), panel = unit % panels;
    const int64_t lanes = kn_gemm()->lanes, vectors = kn_ceil_div(g->out_channels, lanes);
    const int64_t slabs = plan->winograd.slabs, slab = unit / panels % slabs;
    const int64_t chunks = kn_ceil_div(g->in_channels, CHUNK);
    kn_channel_block c = {.group = unit / panels / slabs,
                          .row = kn_split(chunks, slabs, slab) * CHUNK,
                          .column = kn_split(vectors, panels, panel) * lanes};
    c.rows = kn_min(kn_split(chunks, slabs, slab + 1) * CHUNK, g->in_channels) - c.row;
    c.columns = kn_min(kn_split(vectors, panels, panel + 1) * lanes, g->out_channels) - c.column;
    return c;
}

void kn_winograd_gradient_add_box(kn_gradient_work *work) {
    const kn_gradient_plan *plan = work->plan;
    const kn_geometry *g = &plan->geometry;
    const kn_winograd_gradient_table *table = kn_winograd_gradient();
    unit_work u = {.work = work,
                   .transforms = plan->winograd.planes == POINTS ? &table->line : &table->square,
                   .patches = (kn_gradient_patch *)(work->scratch + plan->at.state),
                   .planes = (float *)(work->scratch + plan->at.planes),
                   .tiles = kn_gradient_tiles(&plan->winograd, work->box.size)};
    u.layout = kn_lay_out_planes(plan, u.tiles);
    for (u.unit = work->first_unit; u.unit < work->end_unit; u.unit++) {
        const kn_channel_block last = u.channels, c = u.channels = channels_of(plan, u.unit);
        const bool is_new = u.unit == work->first_unit || c.group != last.group;
        if (!work->adds)
            start_unit(&u);
        if (is_new || c.column != last.column)
            transform_coarse(&u);
        kn_pixels fine = {0};
        if (is_new || c.row != last.row)
            fine = kn_open_pixels(work, KN_SLOT_FINE, c.group * g->in_channels + c.row, c.rows);
        float *fine_planes = u.planes + u.layout.fine_at;
        tap_block block;
        for (int64_t index = 0; index < plan->winograd.block_count; index++)
            if (find_block(work, index, &block))
                fine_planes = add_block(&u, &block, fine.data ? &fine : NULL, fine_planes);
    }
}

static bool is_safe(const kn_gradient_work *work, int64_t unit) {
    const float *margins = margins_of(work, unit);
    for (int64_t tap = 0, taps = kn_tap_count(&work->plan->geometry); tap < taps; tap++)
        if (!(margins[tap] >= 0 && margins[tap] <= FLT_MAX))
            return false;
    return true;
}

static void add_directly(kn_gradient_work *work) {
    const kn_channel_block c = channels_of(work->plan, work->first_unit);
    const kn_pixels fine = kn_open_pixels(
        work, KN_SLOT_FINE, c.group * work->plan->geometry.in_channels + c.row, c.rows);
    kn_gemm_gradient_add_block(work, &c, &fine);
}

void kn_winograd_gradient_end_part(kn_gradient_work *work) {
    kn_gradient_work alone = *work;
    for (; alone.first_unit < work->end_unit; alone.first_unit++)
        if (!is_safe(work, alone.first_unit))
            kn_for_each_box(&alone, add_directly);
}
