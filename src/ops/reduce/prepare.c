// Cutting a reduction into blocks, parts and chunks. No cut depends on the number of threads.
#include "ops/reduce/layout.h"

enum {
    MAX_BLOCK = 1024,
    ROW_CHUNK = 32768,
    STREAMED_ROWS = 32, // of a wide block: more would outrun the hardware's prefetchers
    ITEM_TERMS = 32768, // enough to hide an item's overheads
    WANTED_ITEMS = 64,
    LEAST_PART = 128, // terms for each total that a part leaves in memory
    SMALL_PANEL = 32,
    SHORT_ROW = 128,
    FEW_COLUMNS = 8,
    NARROW_BLOCK = 32
};

static void add_loops(kn_reduction *r, const kilnn_tensor *src, unsigned axes,
                      const int64_t *dst_strides) {
    const bool is_empty = kn_element_count(src) == 0;
    kn_nest_clear(&r->kept);
    kn_nest_clear(&r->reduced);
    r->terms = 1;
    for (int axis = src->rank - 1; axis >= 0; axis--) {
        const int64_t size = src->shape[axis], stride = is_empty ? 0 : kn_stride(src, axis);
        if (axes & KN_AXIS(axis)) {
            int64_t order = kn_finds_place(r->kind) ? r->terms : stride;
            kn_nest_add(&r->reduced, (kn_loop){kn_max(size, 1), {order, stride}});
            r->terms *= size;
        } else {
            kn_nest_add(&r->kept, (kn_loop){size, {stride, stride, dst_strides[axis]}});
        }
    }
}

static void bring_longest_first(kn_nest *nest) {
    for (int i = 1; i < nest->count; i++) {
        const kn_loop loop = nest->loops[i];
        if (loop.size > nest->loops[0].size) {
            nest->loops[i] = nest->loops[0];
            nest->loops[0] = loop;
        }
    }
}

// Gathering along a long loop beats calling a kernel for a handful of terms.
static void avoid_small_panels(kn_reduction *r) {
    const kn_loop *lines = r->kept.loops, *terms = r->reduced.loops;
    if (lines->size * terms->size < SMALL_PANEL && !kn_finds_place(r->kind))
        bring_longest_first(&r->reduced);
    if (lines->size * terms->size < SMALL_PANEL)
        bring_longest_first(&r->kept);
}

// A sum of bytes is exact, so their scale and zero point can wait until its end.
static bool is_read_as_it_is(const kn_reduction *r) {
    if (r->is_scaled)
        return kn_is_in(r->src_type, KN_BYTES) &&
               (r->kind == KILNN_REDUCE_SUM || r->kind == KILNN_REDUCE_MEAN);
    if (kn_folds_integers(r->kind, r->src_type))
        return r->src_type == KILNN_S64;
    return kn_is_in(r->src_type, KN_FLOATS | KN_BYTES);
}

static void choose_direction(kn_reduction *r) {
    const kn_loop *lines = r->kept.loops, *terms = r->reduced.loops;
    const int64_t line_step = lines->stride[KN_REDUCE_SRC], step = terms->stride[KN_REDUCE_SRC];
    const bool is_integer = kn_folds_integers(r->kind, r->src_type);
    r->along_rows = lines->size == 1 || (terms->size > 1 && kn_abs(step) < line_step);
    // Only the f32 kernels are good at short rows.
    if (terms->size < kn_min(lines->size, KN_SWEEP_GRANULE) &&
        (kn_is_in(r->src_type, KN_WHOLE_TERMS) || step != 1))
        r->along_rows = false;
    r->is_widened = !r->along_rows && !kn_finds_place(r->kind) && lines->size <= NARROW_BLOCK &&
                    terms->size >= 4 * (int64_t)KN_WIDENING && step == lines->size * line_step;
    // The integer kernels keep the totals of columns in memory, where a few wait for each other.
    if (is_integer && !r->is_widened && lines->size < FEW_COLUMNS &&
        terms->size >= KN_SWEEP_GRANULE)
        r->along_rows = true;
    r->joins_rows = lines->size == 1 && terms->size < kn_min(r->terms, SHORT_ROW);
    r->is_staged = r->joins_rows || (r->along_rows ? step : line_step) != 1 || !is_read_as_it_is(r);
}

static void choose_blocks(kn_reduction *r) {
    const int64_t lines = r->kept.loops[0].size;
    const int64_t row_chunk = r->is_staged ? KN_STAGE_ELEMENTS : ROW_CHUNK;
    const int64_t row = kn_min(r->reduced.loops[0].size, row_chunk);
    int64_t most = r->is_staged ? MAX_BLOCK / 8 : MAX_BLOCK;
    if (r->along_rows && r->is_staged)
        most = kn_min(KN_STAGE_ELEMENTS / row, MAX_BLOCK);
    else if (r->along_rows)
        most = kn_min(kn_round_up(ITEM_TERMS / row, KN_SWEEP_GRANULE), MAX_BLOCK);
    const int64_t even = kn_ceil_div(lines, kn_ceil_div(lines, most));
    r->block = kn_min(kn_round_up(even, KN_SWEEP_GRANULE), kn_min(most, lines));
    r->blocks_per_loop = kn_ceil_div(lines, r->block);
    r->blocks = r->blocks_per_loop * kn_nest_volume(&r->kept, 1);
    if (r->along_rows)
        r->chunk = row_chunk;
    else if (r->is_staged)
        r->chunk = KN_STAGE_ELEMENTS / r->block / KN_WIDENING * KN_WIDENING;
    else
        r->chunk = r->is_widened ? MAX_BLOCK : STREAMED_ROWS * kn_clamp(256 / r->block, 1, 8);
    const int64_t worthwhile = kn_ceil_div(r->terms, kn_max(ITEM_TERMS / r->block, LEAST_PART));
    r->parts = kn_clamp(worthwhile, 1, kn_ceil_div(WANTED_ITEMS, r->blocks));
}

void kn_reduction_prepare(kn_reduction *r, kilnn_plan *plan, kilnn_reduce_kind kind,
                          const kilnn_tensor *src, unsigned axes, const int64_t *dst_strides) {
    *r = (kn_reduction){.kind = kind, .src_type = src->type, .dst_type = src->type};
    r->is_scaled = kn_is_scaled(src);
    add_loops(r, src, axes, dst_strides);
    const int64_t outputs = kn_nest_volume(&r->kept, 0);
    if (outputs == 0)
        return;
    kn_nest_simplify(&r->kept);
    kn_nest_simplify(&r->reduced);
    avoid_small_panels(r);
    choose_direction(r);
    choose_blocks(r);

    const int64_t stage = r->is_staged ? KN_STAGE_ELEMENTS : 0;
    r->work_offset = kn_reserve(&plan->thread_bytes, KN_WORK_ARRAYS * kn_line_capacity(r) + stage,
                                sizeof(int64_t));
    if (r->parts > 1)
        r->parts_offset =
            kn_reserve(&plan->shared_bytes, r->blocks * r->parts * r->block * 2, sizeof(int64_t));
    plan->cycles +=
        (double)outputs * ((r->along_rows ? 5 : 1) + (double)r->terms * (r->is_staged ? 0.5 : 0.1));
}

const char *kn_reduction_name(const kn_reduction *r) {
    if (r->joins_rows)
        return "joined-rows";
    if (r->is_staged)
        return r->along_rows ? "staged-rows" : "staged-columns";
    if (r->is_widened)
        return "narrow-columns";
    return r->along_rows ? "rows" : "columns";
}
