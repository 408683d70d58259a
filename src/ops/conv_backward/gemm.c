// Running the GEMM of a weight gradient.
#include "ops/conv_backward/gemm.h"

#include "ops/shared/recode.h"

// A block's sums: the first, and the steps from tap to tap and from row to row.
typedef struct block_sums {
    float *data;
    int64_t tap_step, row_step;
} block_sums;

static void multiply(const kn_gradient_work *work, kn_product *product, float *sums) {
    product->c = sums;
    if (work->plan->words) {
        kn_multiply_in_words(work, product);
        return;
    }
    product->finish = kn_no_finish();
    product->finish.addend = work->adds ? sums : NULL;
    kn_gemm()->multiply(product);
}

// Has a box walked along its longest axis.
static void lengthen_rows(int64_t *sizes, kn_walk *first, kn_walk *second) {
    int longest = KN_WIDTH;
    for (int a = KN_HEIGHT; a >= 0; a--)
        longest = sizes[a] > sizes[longest] ? a : longest;
    int64_t *const lists[] = {sizes, first->steps, second->steps};
    for (int i = 0; i < KN_COUNT_OF(lists); i++) {
        const int64_t kept = lists[i][longest];
        lists[i][longest] = lists[i][KN_WIDTH];
        lists[i][KN_WIDTH] = kept;
    }
}

// The images and the sums start at the block's first channels.
static void multiply_each_tap(const kn_gradient_work *work, const kn_pixels *fine,
                              const kn_pixels *coarse, const kn_channel_block *block,
                              block_sums sums) {
    const kn_geometry *g = &work->plan->geometry;
    const bool coarse_last = work->plan->order == KN_COARSE_LAST;
    const int64_t taps = kn_tap_count(g);
    const kn_pixels *a = coarse_last ? fine : coarse, *b = coarse_last ? coarse : fine;
    kn_product product = {.rows = block->rows,
                          .columns = block->columns,
                          .a_data = a->elements,
                          .a_rows = {NULL, a->strides[KN_CHANNEL]},
                          .b_data = b->elements,
                          .c_rows = {NULL, sums.row_step}};

    int64_t place[KN_PLACE_AXES] = {0};
    for (int64_t tap = 0; tap < taps; tap++, kn_next_tap(g, place)) {
        kn_box box = kn_pixels_under(g, place, &work->box);
        product.segment_count = 0;
        if (kn_volume(KN_PLACE_AXES, box.size) > 0) {
            kn_walk on_fine = kn_fine_walk(g, fine, &box), on_coarse = kn_coarse_walk(coarse, &box);
            on_fine.first += kn_place_offset(place, fine->strides);
            if (kn_has_short_rows(g))
                lengthen_rows(box.size, &on_fine, &on_coarse);
            kn_list_rows(work, box.size, coarse_last ? &on_fine : &on_coarse,
                         coarse_last ? &on_coarse : &on_fine, &product);
        }
        multiply(work, &product, sums.data + tap * sums.tap_step);
    }
}

static void list_joined_rows(const kn_gradient_work *work, const kn_pixels *fine) {
    const kn_geometry *g = &work->plan->geometry;
    int64_t *offsets = (int64_t *)(work->scratch + work->plan->at.state),
            place[KN_PLACE_AXES] = {0};
    for (int64_t tap = 0, taps = kn_tap_count(g); tap < taps; tap++, kn_next_tap(g, place)) {
        for (int64_t channel = 0; channel < g->in_channels; channel++)
            *offsets++ =
                kn_place_offset(place, fine->strides) + channel * fine->strides[KN_CHANNEL];
    }
}

static void multiply_joined(const kn_gradient_work *work, const kn_pixels *fine,
                            const kn_pixels *coarse, const kn_channel_block *block,
                            block_sums sums) {
    const kn_geometry *g = &work->plan->geometry;
    kn_product product = {.rows = kn_tap_count(g) * g->in_channels,
                          .columns = block->columns,
                          .a_data = fine->elements,
                          .a_rows = {(const int64_t *)(work->scratch + work->plan->at.state), 0},
                          .b_data = coarse->elements,
                          .c_rows = {NULL, sums.row_step}};
    kn_walk on_fine = kn_fine_walk(g, fine, &work->box);
    kn_walk on_coarse = kn_coarse_walk(coarse, &work->box);
    kn_list_rows(work, work->box.size, &on_fine, &on_coarse, &product);
    multiply(work, &product, sums.data);
}

// The block's first channels: the fine one within its group, and the coarse one among all.
static void first_channels(const kn_gradient_plan *plan, const kn_channel_block *block,
                           int64_t *fine, int64_t *coarse) {
    const bool coarse_last = plan->order == KN_COARSE_LAST;
    *fine = coarse_last ? block->row : block->column;
    *coarse =
        block->group * plan->geometry.out_channels + (coarse_last ? block->column : block->row);
}

static block_sums sums_of(const kn_gradient_work *work, const kn_channel_block *block) {
    const kn_gradient_plan *plan = work->plan;
    const int64_t taps = kn_tap_count(&plan->geometry), in = plan->geometry.in_channels;
    const int64_t all = kn_coarse_channels(&plan->geometry);
    int64_t fine, coarse;
    first_channels(plan, block, &fine, &coarse);
    if (plan->tile_rows)
        return (block_sums){(float *)(work->scratch + plan->at.tile), block->rows * block->columns,
                            block->columns};
    if (plan->order == KN_COARSE_LAST)
        return (block_sums){work->sums + fine * all + coarse, in * all, all};
    return (block_sums){work->sums + coarse * taps * in + fine, in, taps * in};
}

static void store_tile(const kn_gradient_work *work, const kn_channel_block *block,
                       block_sums sums) {
    const kilnn_tensor *weights = kn_plan_tensor(&work->plan->base, KN_SLOT_WEIGHTS_GRAD);
    const int row_axis = work->plan->order == KN_COARSE_LAST;
    int64_t sizes[KILNN_MAX_RANK], strides[KILNN_MAX_RANK], step = sums.tap_step, fine, coarse;
    for (int axis = weights->rank - 1; axis >= 2; step *= sizes[axis--])
        sizes[axis] = weights->shape[axis], strides[axis] = step;
    sizes[row_axis] = block->rows, strides[row_axis] = sums.row_step;
    sizes[!row_axis] = block->columns, strides[!row_axis] = 1;
    first_channels(work->plan, block, &fine, &coarse);
    const kn_coded to = kn_coded_at(kn_coded_operand(work->run, KN_SLOT_WEIGHTS_GRAD),
                                    coarse * weights->strides[0] + fine * weights->strides[1]);
    kn_recode_box(weights->rank, sizes, to, weights->strides,
                  kn_plain(sums.data, work->plan->sums_type), strides);
}

void kn_gemm_gradient_add_block(const kn_gradient_work *work, const kn_channel_block *block,
                                const kn_pixels *broadcast) {
    const kn_gradient_plan *plan = work->plan;
    const block_sums sums = sums_of(work, block);
    int64_t in, out;
    first_channels(plan, block, &in, &out);
    if (plan->order == KN_FINE_LAST) {
        const kn_pixels fine = kn_open_pixels(
            work, KN_SLOT_FINE, block->group * plan->geometry.in_channels + in, block->columns);
        multiply_each_tap(work, &fine, broadcast, block, sums);
        if (in == 0)
            kn_add_to_bias(work, broadcast, out, block->rows);
    } else {
        const kn_pixels coarse = kn_open_pixels(work, KN_SLOT_COARSE, out, block->columns);
        (plan->joins_taps ? multiply_joined : multiply_each_tap)(work, broadcast, &coarse, block,
                                                                 sums);
        if (in == 0)
            kn_add_to_bias(work, &coarse, out, block->columns);
    }
    if (plan->tile_rows)
        store_tile(work, block, sums);
}

// Takes some rows through vectors of columns [first, end), which are numbered across the groups.
static void add_rows(const kn_gradient_work *work, kn_channel_block block, int64_t first,
                     int64_t end) {
    const kn_geometry *g = &work->plan->geometry;
    const kn_sums_order order = work->plan->order;
    const int64_t vectors = kn_column_vectors(g, order), lanes = kn_gemm()->lanes;
    const int64_t widest = kn_block_panels(work->plan->words) * kn_gemm()->panel_columns;
    kn_pixels broadcast;
    for (int64_t vector = first; vector < end; vector += kn_ceil_div(block.columns, lanes)) {
        block.group = vector / vectors;
        block.column = vector % vectors * lanes;
        block.columns = kn_min(kn_min(widest, (end - vector) * lanes),
                               kn_column_channels(g, order) - block.column);
        if (vector == first || block.column == 0)
            broadcast =
                kn_open_pixels(work, order == KN_COARSE_LAST ? KN_SLOT_FINE : KN_SLOT_COARSE,
                               block.group * kn_row_channels(g, order) + block.row, block.rows);
        if (vector == first && work->plan->joins_taps)
            list_joined_rows(work, &broadcast);
        kn_gemm_gradient_add_block(work, &block, &broadcast);
    }
}

// A unit is a vector of columns, or if the plan cuts rows, a few rows of every column.
void kn_gemm_gradient_add_box(kn_gradient_work *work) {
    const kn_gradient_plan *plan = work->plan;
    int64_t row = 0, end_row = kn_row_channels(&plan->geometry, plan->order);
    int64_t first = work->first_unit, end = work->end_unit;
    if (plan->cuts_rows) {
        row = first * KN_UNIT_ROWS;
        end_row = kn_min(end * KN_UNIT_ROWS, end_row);
        first = 0;
        end = kn_column_vectors(&plan->geometry, plan->order);
    }
    const bool are_staged = plan->order == KN_COARSE_LAST ? plan->stages_fine : plan->stages_coarse;
    const int64_t step = plan->tile_rows             ? plan->tile_rows
                         : are_staged || plan->words ? KN_STAGED_ROWS
                                                     : end_row;
    for (; row < end_row; row += step)
        add_rows(work, (kn_channel_block){.row = row, .rows = kn_min(step, end_row - row)}, first,
                 end);
}
