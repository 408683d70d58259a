// The loops of a matrix product.
#include "kernels/dot.h"
#include "kernels/gemm.h"
#include "ops/matmul/plan.h"
#include "ops/shared/copy.h"

enum {
    C = KN_MATMUL_C,
    A = KN_MATMUL_A,
    B = KN_MATMUL_B
};

// One thread's place in the work.
typedef struct work {
    const kn_matmul_plan *plan;
    const kn_run *run;
    char *scratch;
    kn_box box;
    int64_t c_strides[KILNN_MAX_RANK]; // in dst or in the tile, by tiled axis
    kn_nest products, rows;
    kn_product block; // the rows of one product, without data
    int64_t column, columns;
    // The copy of a panel of b, which is prepared again only when its size changes.
    kn_copy b_copy;
    int64_t b_copy_terms, b_copy_columns;
} work;

static float *scratch_at(const work *w, int64_t offset) {
    return (float *)(w->scratch + offset);
}

static const float *operand_at(const work *w, int operand, int64_t offset) {
    const float *data = w->run->data[w->plan->slots[operand]];
    return data ? data + offset : scratch_at(w, 0);
}

static kn_rows list_rows(const work *w, int operand) {
    if (w->rows.loops[1].size == 1)
        return (kn_rows){NULL, w->rows.loops[0].stride[operand]};
    int64_t *offsets = (int64_t *)(w->scratch + w->plan->at.rows) + operand * w->block.rows;
    kn_nest_offsets(&w->rows, operand, 0, w->block.rows, offsets);
    return (kn_rows){offsets, 0};
}

static void start_tile(work *w, const kn_tiling *tiling, int64_t tile) {
    const kn_matmul_plan *plan = w->plan;
    kn_tiling_box(tiling, tile, &w->box);
    kn_nest_clear(&w->products);
    kn_nest_clear(&w->rows);
    int64_t tile_stride = plan->unit_columns;
    for (int i = tiling->rank - 1; i >= 0; i--) {
        const int64_t *strides = plan->axes[i].strides, start = w->box.start[i];
        w->c_strides[i] = plan->tail.writes_dst ? strides[C] : tile_stride;
        tile_stride *= w->box.size[i];
        kn_nest_add(i < plan->first_row_axis ? &w->products : &w->rows,
                    (kn_loop){w->box.size[i], {w->c_strides[i], strides[A], strides[B]}});
        w->products.offset[C] += plan->tail.writes_dst ? start * strides[C] : 0;
        w->products.offset[A] += start * strides[A];
        w->products.offset[B] += start * strides[B];
    }
    kn_nest_simplify(&w->rows);
    for (int operand = C; operand <= A; operand++) {
        w->products.offset[operand] += w->rows.offset[operand];
        w->rows.offset[operand] = 0;
    }
    w->block = (kn_product){.rows = kn_nest_volume(&w->rows, 0),
                            .a_step = plan->copies_a ? 1 : plan->terms.strides[A],
                            .segment_count = 1,
                            .partial_step = plan->unit_columns};
    w->block.c_rows = list_rows(w, C);
    w->block.a_rows = plan->copies_a ? (kn_rows){NULL, kn_odd_pitch(plan->chunk)} : list_rows(w, A);
}

static const float *copy_a(const work *w, const float *a, int64_t terms) {
    kn_nest nest;
    kn_nest_clear(&nest);
    kn_nest_add(&nest, (kn_loop){terms, {1, w->plan->terms.strides[A]}});
    int64_t stride = w->block.a_rows.step;
    for (int i = 0; i < w->rows.count; stride *= w->rows.loops[i++].size)
        kn_nest_add(&nest, (kn_loop){w->rows.loops[i].size, {stride, w->rows.loops[i].stride[A]}});
    kn_copy_nest(scratch_at(w, w->plan->at.a), a, &nest);
    return scratch_at(w, w->plan->at.a);
}

static void copy_b(work *w, kn_product *product, int64_t terms) {
    const kn_matmul_plan *plan = w->plan;
    product->b_step = plan->uses_dots ? kn_odd_pitch(terms) : product->columns;
    if (terms != w->b_copy_terms || product->columns != w->b_copy_columns) {
        kn_nest nest;
        kn_nest_clear(&nest);
        kn_nest_add(
            &nest,
            (kn_loop){terms, {plan->uses_dots ? 1 : product->b_step, plan->terms.strides[B]}});
        kn_nest_add(&nest,
                    (kn_loop){product->columns,
                              {plan->uses_dots ? product->b_step : 1, plan->columns.strides[B]}});
        kn_copy_prepare(&w->b_copy, &nest, sizeof(float));
        w->b_copy_terms = terms;
        w->b_copy_columns = product->columns;
    }
    kn_copy_blocks(&w->b_copy, scratch_at(w, plan->at.b), product->b, 0, w->b_copy.blocks);
    product->b = scratch_at(w, plan->at.b);
}

// Points the product at terms [term, term + terms) of b from `column` on.
static void find_b(work *w, kn_product *product, int64_t matrix, int64_t column, int64_t term,
                   int64_t terms) {
    const kn_matmul_plan *plan = w->plan;
    if (plan->b_source == KN_B_PACKED) {
        int64_t width = kn_min(product->columns, kn_gemm()->panel_columns);
        int64_t at = column * plan->terms.size + term * width;
        int64_t floats = terms * width, total = plan->terms.size * plan->columns.size;
        product->b = operand_at(w, B, matrix + at);
        product->b_step = width;
        product->b_panel_step = width * plan->terms.size;
        if (product->rows > kn_gemm()->tile_rows &&
            total * (int64_t)sizeof(float) > kn_process.cpu.l2_bytes / 4) {
            product->prefetch = operand_at(w, B, matrix + (at + floats) % total);
            product->prefetch_bytes = floats * (int64_t)sizeof(float);
        }
        return;
    }
    product->b = operand_at(
        w, B, matrix + column * plan->columns.strides[B] + term * plan->terms.strides[B]);
    product->b_step = plan->uses_dots ? plan->columns.strides[B] : plan->terms.strides[B];
    if (plan->b_source == KN_B_COPIED)
        copy_b(w, product, terms);
}

static void find_c(const work *w, kn_product *product, int64_t matrix, int64_t column,
                   bool is_first, bool is_last) {
    const kn_matmul_plan *plan = w->plan;
    float *sums = is_first && is_last ? NULL : scratch_at(w, plan->at.sums) + column - w->column;
    product->partial = is_first ? NULL : sums;
    if (!is_last) {
        product->c = sums;
        product->c_rows = (kn_rows){NULL, plan->unit_columns};
        product->finish = kn_no_finish();
        return;
    }
    product->c = plan->tail.writes_dst ? (float *)w->run->data[plan->slots[C]] + matrix + column
                                       : scratch_at(w, plan->at.tile) + matrix + column - w->column;
    product->c_rows = w->block.c_rows;
    product->finish = kn_tail_finish(&plan->tail, w->run, matrix + column, column);
}

static int64_t columns_at_once(const work *w, int64_t left) {
    const int64_t width = kn_gemm()->panel_columns;
    if (w->plan->b_source == KN_B_IN_PLACE || left <= width)
        return left;
    return w->plan->b_source == KN_B_PACKED && w->block.rows == 1 ? left - left % width : width;
}

static void multiply_one(work *w, kn_product *product, kn_segment *segment,
                         const int64_t *offsets) {
    const kn_matmul_plan *plan = w->plan;
    const int64_t all_terms = plan->terms.size, end = w->column + w->columns;
    int64_t term = 0;
    do {
        segment->count = kn_min(plan->chunk, all_terms - term);
        product->a = operand_at(w, A, offsets[A] + term * plan->terms.strides[A]);
        if (plan->copies_a)
            product->a = copy_a(w, product->a, segment->count);
        for (int64_t column = w->column; column < end; column += product->columns) {
            product->columns = columns_at_once(w, end - column);
            find_b(w, product, offsets[B], column, term, segment->count);
            find_c(w, product, offsets[C], column, term == 0, term + segment->count == all_terms);
            (plan->uses_dots ? kn_dot()->multiply : kn_gemm()->multiply)(product);
        }
        term += segment->count;
    } while (term < all_terms);
}

static void store_tile(const work *w) {
    const kn_matmul_plan *plan = w->plan;
    kn_box box;
    int64_t strides[KILNN_MAX_RANK];
    for (int axis = 0; axis < KILNN_MAX_RANK; axis++) {
        bool is_columns = axis == plan->columns.dst_axis;
        box.start[axis] = is_columns ? w->column : 0;
        box.size[axis] = is_columns ? w->columns : 1;
        strides[axis] = 1;
    }
    for (int i = 0; i < plan->tiling.rank; i++) {
        int axis = plan->axes[i].dst_axis;
        box.start[axis] = w->box.start[i];
        box.size[axis] = w->box.size[i];
        strides[axis] = w->c_strides[i];
    }
    kn_tail_store(&plan->tail, w->run, &box, scratch_at(w, plan->at.tile), strides, w->scratch);
}

static void do_unit(work *w, int64_t unit) {
    w->column = unit * w->plan->unit_columns;
    w->columns = kn_min(w->plan->unit_columns, w->plan->columns.size - w->column);
    kn_segment segment = {0, 0, 0};
    kn_product product = w->block;
    product.segments = &segment;
    kn_cursor at;
    kn_cursor_seek(&at, &w->products, 0, 0);
    do
        multiply_one(w, &product, &segment, at.offset);
    while (kn_cursor_next(&at, &w->products, 0));
    if (!w->plan->tail.writes_dst)
        store_tile(w);
}

static int64_t unit_count(const kn_matmul_plan *plan) {
    return kn_ceil_div(plan->columns.size, plan->unit_columns);
}

static void matmul_task(const kn_task_range *range, const void *tiling) {
    work w;
    w.plan = (const kn_matmul_plan *)range->run->plan;
    w.run = range->run;
    w.scratch = range->scratch;
    w.b_copy_terms = w.b_copy_columns = 0;
    const int64_t units = unit_count(w.plan);
    for (int64_t item = range->begin; item < range->end; item++) {
        if (item == range->begin || item % units == 0)
            start_tile(&w, tiling, item / units);
        do_unit(&w, item % units);
    }
}

void kn_matmul_run(const kn_run *run) {
    const kn_matmul_plan *plan = (const kn_matmul_plan *)run->plan;
    kn_tiling tiling = plan->tiling;
    kn_tiling_balance(&tiling, (double)plan->columns.size / (double)plan->unit_columns,
                      run->threads);
    kn_parallel(run, kn_tiling_count(&tiling) * unit_count(plan), matmul_task, &tiling);
}
