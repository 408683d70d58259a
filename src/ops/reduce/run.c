// Running a reduction: chunks are folded into 64-bit totals, which are merged in a fixed order.
#include "kernels/totals.h"
#include "ops/reduce/layout.h"

#include <math.h>
#include <string.h>

enum {
    TOTAL_BYTES = 8,
    PART_GRANULE = 64
};

typedef struct job {
    const kn_reduction *r;
    char *dst;
    const char *src;
    int64_t src_bytes, dst_bytes;
    kn_coding to, from;
    kn_fold fold;
    kn_sweep sweep;
    bool is_integer, finds_place;
    const kn_totals_kernels_table *kernels;
    const kn_merges *merges;
} job;

// A block of outputs on one thread.
typedef struct block {
    int64_t lines, src_offset, dst_offset;
    bool has_totals;
    kn_totals totals, later;
    float *folded, *found;
    void *stage;
    int64_t held; // terms that wait in the stage, when rows are joined
} block;

static kn_fold fold_of(const kn_reduction *r) {
    switch (r->kind) {
    case KILNN_REDUCE_PRODUCT:
        return KN_FOLD_PRODUCT;
    case KILNN_REDUCE_MIN:
    case KILNN_REDUCE_ARGMIN:
        return KN_FOLD_MIN;
    case KILNN_REDUCE_MAX:
    case KILNN_REDUCE_ARGMAX:
        return KN_FOLD_MAX;
    default:
        return kn_takes_power(r->kind) && isinf(r->p) ? KN_FOLD_MAX : KN_FOLD_SUM;
    }
}

static kn_sweep sweep_of(const kn_reduction *r) {
    static const kn_sweep plain[] = {KN_SWEEP_SUM, KN_SWEEP_PRODUCT, KN_SWEEP_MIN, KN_SWEEP_MAX};
    if (!kn_takes_power(r->kind))
        return plain[fold_of(r)];
    if (r->p == 1 || r->p == 2)
        return r->p == 1 ? KN_SWEEP_ABS_SUM : KN_SWEEP_SQUARE_SUM;
    return isinf(r->p) ? KN_SWEEP_ABS_MAX : KN_SWEEP_POWER_SUM;
}

static block open_block(const kn_reduction *r, int64_t index, char *scratch) {
    const kn_loop *loop = r->kept.loops;
    const int64_t first = index % r->blocks_per_loop * r->block, size = kn_line_capacity(r);
    kn_cursor at;
    kn_cursor_seek(&at, &r->kept, 1, index / r->blocks_per_loop);
    int64_t *work = (int64_t *)(scratch + r->work_offset);
    return (block){.lines = kn_min(r->block, loop->size - first),
                   .src_offset = at.offset[KN_REDUCE_SRC] + first * loop->stride[KN_REDUCE_SRC],
                   .dst_offset = at.offset[KN_REDUCE_DST] + first * loop->stride[KN_REDUCE_DST],
                   .totals = {work, work + size},
                   .later = {work + 2 * size, work + 3 * size},
                   .folded = (float *)(work + 4 * size),
                   .found = (float *)(work + 4 * size) + size,
                   .stage = work + KN_WORK_ARRAYS * size};
}

static void copy_totals(const job *j, kn_totals to, kn_totals from, int64_t lines) {
    memcpy(to.values, from.values, (size_t)lines * TOTAL_BYTES);
    if (j->finds_place)
        memcpy(to.places, from.places, (size_t)lines * TOTAL_BYTES);
}

static void merge(const job *j, const block *b, kn_totals later) {
    if (j->finds_place)
        j->merges->places(b->totals, later, b->lines, j->fold == KN_FOLD_MAX, j->r->last_place);
    else
        j->merges->values[j->fold](b->totals.values, later.values, b->lines);
}

static void stage_rows(const job *j, const block *b, int64_t at, const char *src, kn_row_copy c) {
    const int64_t bytes = j->is_integer ? sizeof(int64_t) : sizeof(float);
    char *to = (char *)b->stage + at * bytes;
    kn_converter *convert = (j->is_integer ? j->kernels->to_s64 : j->kernels->to_f32)[j->from.type];
    if (!convert || j->from.is_scaled) {
        kn_recode_rows(kn_plain(to, KILNN_F32), (kn_coded){(void *)src, j->from}, c);
        return;
    }
    for (int64_t i = 0; i < c.rows; i++)
        convert(to + i * c.dst_row * bytes, 1, src + i * c.src_row * j->src_bytes, c.src_step,
                c.count);
}

// Where the kernels find `count` terms of `lines` lines, each term `spacing` after the last.
static kn_sheet load_terms(const job *j, const block *b, const char *src, int64_t lines,
                           int64_t count, int64_t spacing) {
    const kn_reduction *r = j->r;
    const int64_t line_step = r->kept.loops[0].stride[KN_REDUCE_SRC];
    const int64_t step = r->reduced.loops[0].stride[KN_REDUCE_SRC] * spacing;
    const int64_t pitch = r->along_rows ? line_step : step;
    if (!r->is_staged)
        return (kn_sheet){(float *)src, pitch};
    const int64_t rows = r->along_rows ? lines : count, width = r->along_rows ? count : lines;
    stage_rows(j, b, 0, src,
               (kn_row_copy){rows, width, width, 1, pitch, r->along_rows ? step : line_step});
    return (kn_sheet){b->stage, width};
}

static void fold_integers(const job *j, const kn_sweep_panel *terms, kn_totals out, int64_t first) {
    const kn_integer_panel panel = {terms->lines, terms->count, terms->along_rows,
                                    (const void *)terms->x.data, terms->x.pitch};
    j->kernels->fold_integers[j->fold](&panel, out.values);
    if (j->finds_place)
        j->kernels->find_integers(&panel, out, first, j->r->last_place);
}

static void fold_reals(const job *j, const block *b, kn_sweep_panel *terms, kn_totals out,
                       int64_t first) {
    terms->totals = b->folded;
    terms->p = j->r->p;
    terms->type = j->r->is_staged ? KILNN_F32 : j->from.type;
    kn_sweep_kernels()->sweep(j->sweep, terms);
    j->kernels->f32_to_real(out.values, 1, b->folded, 1, terms->lines);
    if (!j->finds_place)
        return;
    terms->u = b->folded;
    terms->totals = b->found;
    terms->p = j->r->last_place ? 1 : -1;
    kn_sweep_kernels()->sweep(KN_SWEEP_PLACE, terms);
    j->kernels->offset_places(out.places, b->found, terms->lines, first);
}

// The first of the terms has the place `first`.
static void fold_panel(const job *j, block *b, kn_sweep_panel *terms, int64_t first) {
    const kn_totals out = b->has_totals ? b->later : b->totals;
    if (j->is_integer)
        fold_integers(j, terms, out, first);
    else
        fold_reals(j, b, terms, out, first);
    for (int64_t half = terms->lines / 2; half >= b->lines; half /= 2)
        j->merges->values[j->fold](out.values, (char *)out.values + half * TOTAL_BYTES, half);
    if (b->has_totals)
        merge(j, b, out);
    b->has_totals = true;
}

// Takes up to `count` terms, and returns how many.
static int64_t fold_chunk(const job *j, block *b, const char *src, int64_t count, int64_t first) {
    const int64_t widening = j->r->is_widened && count >= KN_WIDENING ? KN_WIDENING : 1;
    kn_sweep_panel terms = {.lines = b->lines * widening,
                            .count = widening > 1 ? count / KN_WIDENING : count,
                            .along_rows = j->r->along_rows};
    terms.x = load_terms(j, b, src, terms.lines, terms.count, widening);
    fold_panel(j, b, &terms, first);
    return terms.count * widening;
}

// Folds the terms in the stage, which end before the place `end`.
static void fold_held(const job *j, block *b, int64_t end) {
    kn_sweep_panel terms = {.lines = 1, .count = b->held, .along_rows = true, .x = {b->stage, 0}};
    fold_panel(j, b, &terms, end - b->held);
    b->held = 0;
}

static void hold_row(const job *j, block *b, const char *src, int64_t count, int64_t first) {
    if (b->held + count > KN_STAGE_ELEMENTS)
        fold_held(j, b, first);
    stage_rows(j, b, b->held, src,
               (kn_row_copy){1, count, 0, 1, 0, j->r->reduced.loops[0].stride[KN_REDUCE_SRC]});
    b->held += count;
}

static int64_t part_start(const kn_reduction *r, int64_t part) {
    if (part == 0 || part == r->parts)
        return part ? r->terms : 0;
    return kn_split(r->terms / PART_GRANULE, r->parts, part) * PART_GRANULE;
}

static void fold_part(const job *j, block *b, int64_t part) {
    const kn_reduction *r = j->r;
    const kn_loop *loop = r->reduced.loops;
    int64_t place = part_start(r, part), inner = place % loop->size;
    kn_cursor at;
    kn_cursor_seek(&at, &r->reduced, 1, place / loop->size);
    for (const int64_t end = part_start(r, part + 1); place < end;) {
        int64_t count = kn_min(r->chunk, kn_min(loop->size - inner, end - place));
        int64_t offset =
            b->src_offset + at.offset[KN_REDUCE_SRC] + inner * loop->stride[KN_REDUCE_SRC];
        if (r->joins_rows)
            hold_row(j, b, j->src + offset * j->src_bytes, count, place);
        else
            count = fold_chunk(j, b, j->src + offset * j->src_bytes, count, place);
        place += count;
        inner += count;
        if (inner == loop->size) {
            inner = 0;
            kn_cursor_next(&at, &r->reduced, 1);
        }
    }
    if (b->held)
        fold_held(j, b, place);
}

static void fill_identity(const job *j, const block *b) {
    const kilnn_type type = j->r->dst_type;
    const int64_t top = type == KILNN_S64 ? INT64_MAX : type == KILNN_S32 ? INT32_MAX : 1;
    const int64_t integers[] = {0, 1, top, type == KILNN_BOOL ? 0 : -top - 1};
    const double reals[] = {0, 1, INFINITY, kn_takes_power(j->r->kind) ? 0 : -INFINITY};
    const void *identity = j->is_integer ? (const void *)&integers[j->fold] : &reals[j->fold];
    for (int64_t i = 0; i < b->lines; i++)
        memcpy((char *)b->totals.values + i * TOTAL_BYTES, identity, TOTAL_BYTES);
}

static void finish_reals(const job *j, const block *b) {
    const kn_reduction *r = j->r;
    const bool is_norm = r->kind == KILNN_REDUCE_NORM || r->kind == KILNN_REDUCE_NORM_FLOORED;
    const bool adds = r->kind == KILNN_REDUCE_NORM || r->kind == KILNN_REDUCE_POWER_SUM;
    if (r->is_scaled && !r->is_staged) {
        const double zero = j->from.zero_point;
        j->kernels->finish(b->totals.values, b->lines, 1, -zero * (double)r->terms, -INFINITY, 1);
        j->kernels->finish(b->totals.values, b->lines, j->from.scale, 0, -INFINITY, 1);
    }
    if (r->kind == KILNN_REDUCE_MEAN)
        j->kernels->finish(b->totals.values, b->lines, 1 / (double)r->terms, 0, -INFINITY, 1);
    else if (kn_takes_power(r->kind))
        j->kernels->finish(b->totals.values, b->lines, 1, adds ? r->epsilon : 0, r->epsilon,
                           is_norm && !isinf(r->p) ? r->p : 1);
}

// An s32 does not go through f32, which would round a long sum of bytes.
static void store_reals(const job *j, const block *b, void *dst, int64_t step) {
    const double *totals = b->totals.values;
    finish_reals(j, b);
    if (j->to.type == KILNN_F32 && !j->to.is_scaled) {
        j->kernels->real_to_f32(dst, step, totals, 1, b->lines);
    } else if (j->to.type == KILNN_S32 && !j->to.is_scaled) {
        for (int64_t i = 0; i < b->lines; i++)
            ((int32_t *)dst)[i * step] =
                isnan(totals[i]) ? 0 : (int32_t)fmax(fmin(rint(totals[i]), INT32_MAX), INT32_MIN);
    } else {
        j->kernels->real_to_f32(b->folded, 1, totals, 1, b->lines);
        kn_recode_line(b->lines, (kn_coded){dst, j->to}, step, kn_plain(b->folded, KILNN_F32), 1);
    }
}

static void store_block(const job *j, const block *b) {
    char *dst = j->dst + b->dst_offset * j->dst_bytes;
    const int64_t step = j->r->kept.loops[0].stride[KN_REDUCE_DST];
    if (!b->has_totals)
        fill_identity(j, b);
    if (j->is_integer || j->finds_place)
        j->kernels->from_s64[j->to.type](
            dst, step, j->finds_place ? b->totals.places : b->totals.values, 1, b->lines);
    else
        store_reals(j, b, dst, step);
}

static kn_totals part_totals(const kn_reduction *r, const kn_run *run, int64_t index,
                             int64_t part) {
    int64_t *all = (int64_t *)(run->shared + r->parts_offset);
    int64_t *own = all + (part * r->blocks + index) * r->block * 2;
    return (kn_totals){own, own + r->block};
}

static void fold_items(const kn_task_range *range, const void *context) {
    const job *j = context;
    const kn_reduction *r = j->r;
    for (int64_t item = range->begin; item < range->end; item++) {
        const int64_t index = item % r->blocks, part = item / r->blocks;
        block b = open_block(r, index, range->scratch);
        fold_part(j, &b, part);
        if (r->parts == 1)
            store_block(j, &b);
        else
            copy_totals(j, part_totals(r, range->run, index, part), b.totals, b.lines);
    }
}

static void merge_parts(const kn_task_range *range, const void *context) {
    const job *j = context;
    for (int64_t index = range->begin; index < range->end; index++) {
        block b = open_block(j->r, index, range->scratch);
        b.totals = part_totals(j->r, range->run, index, 0);
        b.has_totals = true;
        for (int64_t part = 1; part < j->r->parts; part++)
            merge(j, &b, part_totals(j->r, range->run, index, part));
        store_block(j, &b);
    }
}

void kn_reduction_run_coded(const kn_reduction *r, const kn_run *run, kn_coded dst, kn_coded src) {
    job j = {.r = r,
             .dst = dst.data,
             .to = dst.coding,
             .src = src.data,
             .from = src.coding,
             .src_bytes = kn_type_bytes(r->src_type),
             .dst_bytes = kn_type_bytes(r->dst_type),
             .fold = fold_of(r),
             .sweep = sweep_of(r),
             .is_integer = kn_folds_integers(r->kind, r->src_type),
             .finds_place = kn_finds_place(r->kind),
             .kernels = kn_totals_kernels()};
    j.merges = j.is_integer ? &j.kernels->integers : &j.kernels->reals;
    kn_parallel(run, r->blocks * r->parts, fold_items, &j);
    // The parts' totals are few: merging them is quicker than waking the threads again.
    if (r->parts > 1)
        merge_parts(&(kn_task_range){run, 0, r->blocks, run->per_thread}, &j);
}

void kn_reduction_run(const kn_reduction *r, const kn_run *run, void *dst, const void *src) {
    kn_reduction_run_coded(r, run, kn_plain(dst, r->dst_type), kn_plain(src, r->src_type));
}
