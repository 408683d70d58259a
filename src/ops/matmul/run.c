// The loops of a matrix product.
#include "kernels/gemm.h"
#include "ops/matmul/work.h"

#include <string.h>

enum {
    C = KN_MATMUL_C,
    A = KN_MATMUL_A,
    B = KN_MATMUL_B,
    MATRIX = KN_MATMUL_MATRIX
};

typedef kn_matmul_work work;

static kn_rows list_rows(const work *w, int operand) {
    if (w->rows.loops[1].size == 1)
        return (kn_rows){NULL, w->rows.loops[0].stride[operand]};
    int64_t *offsets = (int64_t *)kn_work_scratch(w, w->plan->at.rows) + operand * w->product.rows;
    kn_nest_offsets(&w->rows, operand, 0, w->product.rows, offsets);
    return (kn_rows){offsets, 0};
}

// Fills the last word of each staged row with what stands for zero.
static void pad_a(const work *w, int64_t rows, int64_t terms) {
    const kn_matmul_plan *plan = w->plan;
    const int64_t size = kn_type_bytes(plan->a.staged);
    char *word = (char *)kn_work_scratch(w, plan->at.a) + (terms - terms % plan->depth) * size;
    for (int64_t row = 0; row < rows; row++)
        memset(word + row * plan->a_pitch * size, (int)w->staged_a.zero_point, sizeof(int32_t));
}

// Stages the rows of one product, or of all the tile's.
static void copy_a(const work *w, int64_t offset, int64_t terms, const kn_nest *products) {
    const kn_matmul_plan *plan = w->plan;
    kn_nest nest;
    kn_nest_clear(&nest);
    kn_nest_add(&nest, (kn_loop){terms, {1, plan->terms.strides[A]}});
    int64_t rows = 1;
    for (int i = 0; i < w->rows.count + (products ? products->count : 0); i++) {
        const kn_loop *loop =
            i < w->rows.count ? &w->rows.loops[i] : &products->loops[i - w->rows.count];
        kn_nest_add(&nest, (kn_loop){loop->size, {rows * plan->a_pitch, loop->stride[A]}});
        rows *= loop->size;
    }
    if (terms % plan->depth)
        pad_a(w, rows, terms);
    kn_recode_nest((kn_coded){kn_work_scratch(w, plan->at.a), w->staged_a},
                   kn_coded_at(w->a, offset), &nest);
    if (plan->expands_to_words)
        kn_expand_bf16()->swap_halves(kn_work_scratch(w, plan->at.a), rows * plan->a_pitch / 2);
}

static bool stages_whole_tiles(const kn_matmul_plan *plan) {
    return plan->copies_a && plan->chunk >= plan->terms.size;
}

static void start_tile(work *w, const kn_tiling *tiling, int64_t tile) {
    const kn_matmul_plan *plan = w->plan;
    kn_tiling_box(tiling, tile, &w->box);
    w->staged_terms = 0;
    kn_nest_clear(&w->products);
    kn_nest_clear(&w->rows);
    int64_t tile_stride = plan->unit_columns;
    for (int i = tiling->rank - 1; i >= 0; i--) {
        const int64_t *strides = plan->axes[i].strides, start = w->box.start[i];
        w->c_strides[i] = plan->tail.writes_dst ? strides[C] : tile_stride;
        tile_stride *= w->box.size[i];
        kn_nest_add(
            i < plan->first_row_axis ? &w->products : &w->rows,
            (kn_loop){w->box.size[i], {w->c_strides[i], strides[A], strides[B], strides[MATRIX]}});
        for (int operand = plan->tail.writes_dst ? C : A; operand <= MATRIX; operand++)
            w->products.offset[operand] += start * strides[operand];
    }
    kn_nest_simplify(&w->rows);
    for (int operand = C; operand <= A; operand++) {
        w->products.offset[operand] += w->rows.offset[operand];
        w->rows.offset[operand] = 0;
    }
    w->product = (kn_product){.rows = kn_nest_volume(&w->rows, 0),
                              .a_step = plan->copies_a || plan->depth > 1 ? plan->depth
                                                                          : plan->terms.strides[A],
                              .segments = &w->segment,
                              .segment_count = 1,
                              .finish = w->finish,
                              .b_ahead = plan->b_ahead,
                              .goes_across = plan->goes_across};
    w->c_rows = list_rows(w, C);
    if (!plan->copies_a)
        w->a_rows = list_rows(w, A);
    if (stages_whole_tiles(plan))
        copy_a(w, w->products.offset[A], plan->terms.size, &w->products);
}

static void find_a(work *w, int64_t product) {
    const kn_matmul_plan *plan = w->plan;
    const int64_t offset = w->offsets[A] + w->term * plan->terms.strides[A];
    if (!plan->copies_a && !(plan->copies_end_of_a && w->terms % plan->depth)) {
        w->product.a_data =
            w->a.data ? kn_element_at(w->a.data, plan->a.given, offset) : w->scratch;
        w->product.a_rows = w->a_rows;
        return;
    }
    if (!stages_whole_tiles(plan)) {
        copy_a(w, offset, w->terms, NULL);
        product = 0;
    }
    w->product.a_data = kn_element_at(kn_work_scratch(w, plan->at.a), plan->a.staged,
                                      product * w->product.rows * plan->a_pitch);
    w->product.a_rows = (kn_rows){NULL, plan->a_pitch};
}

// Points the fused steps at the piece.
static void move_finish(kn_finish *finish, const kn_finish *first, int64_t offset, int64_t column) {
    *finish = *first;
    if (first->scales)
        finish->scales += column;
    if (first->bias)
        finish->bias += column;
    if (first->addend)
        finish->addend_data = kn_element_at(first->addend_data, first->addend_coding.type, offset);
}

static void find_c(work *w) {
    const kn_matmul_plan *plan = w->plan;
    kn_product *product = &w->product;
    const int64_t offset = w->offsets[C] + w->column;
    float *sums = (float *)kn_work_scratch(w, plan->at.sums) + (w->column - w->unit_column);
    product->partial = w->term == 0 ? NULL : sums;
    product->partial_step = plan->sums_pitch;
    product->prefetches_a = plan->prefetches_a && w->column == 0;
    if (w->term + w->terms < plan->terms.size) {
        product->c = sums;
        product->c_rows = (kn_rows){NULL, plan->sums_pitch};
        product->finish = kn_no_finish();
        return;
    }
    product->c_data = plan->tail.writes_dst
                          ? kn_element_at(w->run->data[plan->slots[C]],
                                          kn_plan_tensor(&plan->base, plan->slots[C])->type, offset)
                          : (float *)kn_work_scratch(w, plan->at.tile) + (offset - w->unit_column);
    product->c_rows = w->c_rows;
    move_finish(&product->finish, &w->finish, offset, w->column);
}

static int64_t columns_at_once(const work *w) {
    const kn_matmul_plan *plan = w->plan;
    const int64_t left = w->unit_end - w->column, rows = w->product.rows;
    if (left <= plan->width || kn_matmul_uses_dots(plan) ||
        (plan->method == KN_BY_GEMM && plan->b_source == KN_B_IN_PLACE) ||
        (plan->takes_whole_units && plan->b_source == KN_B_COPIED))
        return left;
    const bool takes_many =
        plan->method == KN_BY_EXPANDING
            ? kn_expands_in_registers(w)
            : plan->goes_across || (rows <= (plan->lists_zero_points ? 1 : KN_GEMM_FLAT_ROWS) &&
                                    plan->method != KN_BY_PAIRS);
    return takes_many && plan->b_source != KN_B_COPIED ? left & -plan->width : plan->width;
}

static void multiply_one(work *w, int64_t product) {
    static void (*const by_method[])(work *) = {
        [KN_BY_GEMM] = kn_multiply_floats, [KN_BY_PAIRS] = kn_multiply_pairs,
        [KN_BY_DOTS] = kn_multiply_floats, [KN_BY_NARROW_DOTS] = kn_multiply_narrow_dots,
        [KN_BY_WORDS] = kn_multiply_words, [KN_BY_EXPANDING] = kn_multiply_expanded};
    const kn_matmul_plan *plan = w->plan;
    w->term = 0;
    do {
        w->terms = kn_min(plan->chunk, plan->terms.size - w->term);
        w->segment.count = (w->terms + plan->depth - 1) >> __builtin_ctz((unsigned)plan->depth);
        find_a(w, product);
        for (w->column = w->unit_column; w->column < w->unit_end; w->column += w->product.columns) {
            w->product.columns = columns_at_once(w);
            find_c(w);
            by_method[plan->method](w);
        }
        w->term += w->terms;
    } while (w->term < plan->terms.size);
}

static void store_tile(const work *w) {
    const kn_matmul_plan *plan = w->plan;
    kn_box box;
    int64_t strides[KILNN_MAX_RANK];
    for (int axis = 0; axis < KILNN_MAX_RANK; axis++) {
        bool is_columns = axis == plan->columns.dst_axis;
        box.start[axis] = is_columns ? w->unit_column : 0;
        box.size[axis] = is_columns ? w->unit_end - w->unit_column : 1;
        strides[axis] = 1;
    }
    for (int i = 0; i < plan->tiling.rank; i++) {
        int axis = plan->axes[i].dst_axis;
        box.start[axis] = w->box.start[i];
        box.size[axis] = w->box.size[i];
        strides[axis] = w->c_strides[i];
    }
    kn_tail_store(&plan->tail, w->run, &box, kn_work_scratch(w, plan->at.tile), strides,
                  w->scratch);
}

// Has the kernel go on to the products that follow along the innermost axis.
static void plan_repeats(work *w, const kn_cursor *at) {
    const kn_matmul_plan *plan = w->plan;
    const int axis = plan->first_row_axis - 1;
    if (plan->products_at_once <= 1 || w->box.size[axis] == 1 || kn_has_zero_points(w))
        return;
    const int64_t *strides = w->products.loops[0].stride;
    const kilnn_type c_type =
        plan->tail.writes_dst ? kn_plan_tensor(&plan->base, plan->slots[C])->type : KILNN_F32;
    w->product.repeats = (struct kn_repeats){
        kn_min(plan->products_at_once, w->box.size[axis] - at->index[0]) - 1,
        (plan->copies_a ? w->product.rows * plan->a_pitch : strides[A]) *
            kn_type_bytes(plan->a.staged),
        strides[B] * (int64_t)sizeof(float), strides[C] * kn_type_bytes(c_type)};
}

static void do_unit(work *w, int64_t unit) {
    w->unit_column = unit * w->unit_columns;
    w->unit_end = kn_min(w->unit_column + w->unit_columns, w->plan->columns.size);
    kn_cursor at;
    kn_cursor_seek(&at, &w->products, 0, 0);
    w->offsets = at.offset;
    int64_t product = 0;
    do {
        plan_repeats(w, &at);
        multiply_one(w, product);
        product += w->product.repeats.count + 1;
        if (w->product.repeats.count)
            kn_cursor_seek(&at, &w->products, 0, product - 1);
    } while (kn_cursor_next(&at, &w->products, 0));
    w->offsets = NULL;
    if (!w->plan->tail.writes_dst)
        store_tile(w);
}

typedef struct job {
    kn_tiling tiling;
    int64_t unit_columns, units;
    const int32_t *zero_points;
} job;

static void matmul_task(const kn_task_range *range, const void *context) {
    const job *shared = context;
    const kn_matmul_plan *plan = (const kn_matmul_plan *)range->run->plan;
    work w;
    w.plan = plan;
    w.run = range->run;
    w.scratch = range->scratch;
    w.a = kn_unscaled_source(w.run, plan->slots[A]);
    w.staged_a = kn_staged_coding(&w.a.coding, plan->a.staged);
    w.zero_points = shared->zero_points;
    w.finish = kn_tail_finish(&plan->tail, w.run, 0, 0);
    w.segment = (kn_segment){0, 0, 0};
    w.b_copy_terms = w.b_copy_columns = 0;
    w.unit_columns = shared->unit_columns;
    const int64_t units = shared->units;
    for (int64_t item = range->begin; item < range->end; item++) {
        if (item == range->begin || item % units == 0)
            start_tile(&w, &shared->tiling, item / units);
        do_unit(&w, item % units);
    }
}

// Threads that share out a few rows would each read all of b, so they get narrower units instead.
// Those are whole groups of four vectors, on which no kernel's bits depend.
static int64_t columns_in_unit(const kn_matmul_plan *plan, int threads) {
    const int64_t columns = plan->columns.size, group = 4 * (int64_t)kn_gemm()->lanes;
    const int64_t units = kn_round_up(kn_ceil_div(columns, plan->unit_columns), threads);
    const int64_t even = kn_round_up(kn_ceil_div(columns, units), group);
    const bool is_even = kn_ceil_div(columns, even) == units;
    return kn_min(is_even ? even : kn_round_up(even / 2, group), plan->unit_columns);
}

static void share_out(job *shared, const kn_matmul_plan *plan, int threads) {
    int64_t sizes[KILNN_MAX_RANK];
    const bool shares_b =
        threads > 1 && plan->first_row_axis == 0 && kn_tiling_count(&plan->tiling) == 1;
    const int64_t rows = shares_b ? kn_tiling_largest(&plan->tiling, sizes) : INT64_MAX;
    shared->unit_columns =
        rows <= 2 * KN_MATMUL_FEW_ROWS ? columns_in_unit(plan, threads) : plan->unit_columns;
    shared->units = kn_ceil_div(plan->columns.size, shared->unit_columns);
    if (rows > KN_MATMUL_FEW_ROWS || shared->units < threads)
        kn_tiling_balance(&shared->tiling,
                          (double)plan->columns.size / (double)shared->unit_columns, threads);
}

void kn_matmul_run(const kn_run *run) {
    const kn_matmul_plan *plan = (const kn_matmul_plan *)run->plan;
    job shared = {.tiling = plan->tiling};
    share_out(&shared, plan, run->threads);
    kn_tail_start(&plan->tail, run);
    if (plan->lists_zero_points)
        shared.zero_points =
            kn_list_zero_points(run, plan->slots[B], &plan->tail.channels, plan->zero_points_at);
    kn_parallel(run, kn_tiling_count(&shared.tiling) * shared.units, matmul_task, &shared);
}
