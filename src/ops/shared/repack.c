#include "ops/shared/repack.h"

#include "kernels/expand.h"
#include "kernels/gemm.h"
#include "kernels/panels.h"
#include "kernels/words.h"

// Plain weights as axes in the packed order, innermost first: (size, stride) each.
typedef struct packed_order {
    int64_t columns, column_stride, width;
    int inner_count, count; // the panel axis stands after the inner ones
    int64_t size[KILNN_MAX_RANK], stride[KILNN_MAX_RANK];
} packed_order;

static void add_axis(packed_order *order, int64_t size, int64_t stride) {
    order->size[order->count] = size;
    order->stride[order->count++] = stride;
}

static packed_order matrix_order(const kilnn_tensor *plain, kn_packing packing) {
    int k_axis = (int)kn_max(plain->rank - 2, 0);
    packed_order order = {.columns = 1, .width = packing.width, .inner_count = 1};
    if (plain->rank > 1) {
        order.columns = plain->shape[plain->rank - 1];
        order.column_stride = kn_stride(plain, plain->rank - 1);
    }
    for (int axis = k_axis; axis >= 0; axis--)
        add_axis(&order, plain->shape[axis], kn_stride(plain, axis));
    return order;
}

static packed_order conv_order(const kilnn_tensor *plain, kn_packing packing) {
    const int64_t per_group = plain->shape[0] / packing.groups;
    const int64_t sizes[] = {per_group, plain->shape[1]};
    const int in = packing.transposed ? 0 : 1, out = 1 - in;
    packed_order order = {.columns = sizes[out], .column_stride = kn_stride(plain, out)};
    if (packing.form == KN_PACKED_CHANNELWISE) {
        order.columns = packing.groups;
        order.column_stride = kn_stride(plain, 0);
    }
    const bool has_panels = packing.form == KN_PACKED_PANELS || packing.form == KN_PACKED_LINEAR;
    order.width = has_panels ? packing.width : order.columns;
    if (has_panels)
        add_axis(&order, sizes[in], kn_stride(plain, in));
    for (int axis = plain->rank - 1; axis >= 2; axis--)
        add_axis(&order, plain->shape[axis], kn_stride(plain, axis));
    if (packing.form == KN_PACKED_SCATTER)
        add_axis(&order, sizes[in], kn_stride(plain, in));
    order.inner_count = order.count;
    if (packing.form != KN_PACKED_CHANNELWISE)
        add_axis(&order, packing.groups, per_group * kn_stride(plain, 0));
    return order;
}

static void add_loop(kn_nest *nest, bool unpacks, int64_t size, int64_t packed, int64_t plain) {
    kn_nest_add(nest, (kn_loop){size, {unpacks ? plain : packed, unpacks ? packed : plain}});
}

static bool goes_by_panel(const kn_repack *repack) {
    return repack->depth > 1 || repack->kind == KN_PACKS_PANELS;
}

// Adds the copy for panels of one width; or, by panel, for one of them.
static void add_copy(kn_repack *repack, const packed_order *order, int64_t first_column,
                     int64_t panels, int64_t width) {
    const bool unpacks = repack->kind == KN_UNPACKS;
    kn_nest nest;
    kn_nest_clear(&nest);
    add_loop(&nest, unpacks, width, 1, order->column_stride);
    int64_t rows = 1;
    for (int i = 0; i < order->inner_count; rows *= order->size[i++])
        add_loop(&nest, unpacks, order->size[i], rows * width, order->stride[i]);
    if (!goes_by_panel(repack)) {
        add_loop(&nest, unpacks, panels, rows * width, width * order->column_stride);
        nest.offset[unpacks] = first_column * rows;
        nest.offset[!unpacks] = first_column * order->column_stride;
        for (int i = order->inner_count; i < order->count; rows *= order->size[i++])
            add_loop(&nest, unpacks, order->size[i], rows * order->columns, order->stride[i]);
    }
    kn_recode_prepare(&repack->copies[repack->count++], &nest,
                      unpacks ? repack->type : repack->stored,
                      unpacks ? repack->stored : repack->type);
}

static void list_matrices(kn_repack *repack, const packed_order *order) {
    kn_nest_clear(&repack->matrices);
    for (int i = order->inner_count; i < order->count; i++)
        kn_nest_add(&repack->matrices, (kn_loop){order->size[i], {order->stride[i]}});
    repack->column_stride = order->column_stride;
}

static void prepare_nibbles(kn_repack *repack, const packed_order *order) {
    list_matrices(repack, order);
    repack->copies->method = KN_COPY_TRANSPOSE;
    kn_nest_clear(&repack->terms);
    for (int i = 0; i < order->inner_count; i++)
        kn_nest_add(&repack->terms, (kn_loop){order->size[i], {order->stride[i]}});
}

static void prepare_by_panel(kn_repack *repack, kilnn_plan *plan, const packed_order *order) {
    list_matrices(repack, order);
    const int64_t terms = repack->shape.runs * repack->shape.run_terms;
    repack->row_stride =
        order->column_stride == 1 && order->size[0] == terms ? order->stride[0] : 0;
    if (repack->depth > 1 && !repack->row_stride)
        repack->rows_at =
            kn_reserve(&plan->thread_bytes, terms,
                       kn_min(order->width, order->columns) * kn_type_bytes(repack->type));
}

void kn_repack_prepare(kn_repack *repack, kilnn_plan *plan, const kilnn_tensor *plain,
                       kn_packing packing, kn_repack_kind kind) {
    const packed_order order = packing.form == KN_PACKED_MATRIX ? matrix_order(plain, packing)
                                                                : conv_order(plain, packing);
    const int64_t panels = order.columns / order.width, rest = order.columns % order.width;
    repack->kind = kind;
    repack->type = plain->type;
    repack->stored = packing.stored ? packing.stored : plain->type;
    repack->width = packing.width;
    repack->depth = packing.depth;
    repack->shape = kn_packed_shape_of(plain, packing);
    repack->count = 0;
    if (kn_is_in(plain->type, KN_NIBBLES)) {
        prepare_nibbles(repack, &order);
        return;
    }
    if (panels)
        add_copy(repack, &order, 0, panels, order.width);
    if (rest)
        add_copy(repack, &order, order.columns - rest, 1, rest);
    if (goes_by_panel(repack))
        prepare_by_panel(repack, plan, &order);
}

// Between a panel of words, and its terms as rows.
static void join_or_part(const kn_repack *repack, char *panel, void *rows, int64_t row_step,
                         int64_t columns) {
    const kn_packed_shape *s = &repack->shape;
    const int64_t padded = kn_round_up(columns, kn_gemm()->lanes),
                  run_bytes = s->run_words * s->word_bytes * padded;
    for (int64_t run = 0; run < s->runs; run++) {
        kn_wording wording = {repack->type,
                              repack->depth,
                              s->run_terms,
                              columns,
                              row_step,
                              kn_element_at(rows, repack->type, run * s->run_terms * row_step),
                              panel + run * run_bytes,
                              NULL};
        if (kn_is_in(repack->type, KN_BYTES))
            wording.sums = (int32_t *)(panel + s->runs * run_bytes) + run * padded;
        (repack->kind == KN_UNPACKS ? kn_words()->part : kn_words()->join)(&wording);
    }
}

static void move_nibbles(const kn_repack *repack, uint32_t *words, kn_nibbles plain) {
    enum {
        PIECE = 512
    };
    const int64_t terms = repack->shape.run_terms;
    int64_t offsets[PIECE];
    for (int64_t term = 0; term < terms; term += PIECE) {
        plain.rows = kn_min(terms - term, PIECE);
        if (repack->terms.count == 1) {
            plain.row_offsets.step = repack->terms.loops[0].stride[0];
            plain.offset += term ? PIECE * plain.row_offsets.step : 0;
        } else {
            kn_nest_offsets(&repack->terms, 0, term, plain.rows, offsets);
            plain.row_offsets.offsets = offsets;
        }
        uint32_t *piece =
            words + term / KN_NIBBLES_IN_WORD * kn_round_up(plain.columns, kn_gemm()->lanes);
        if (repack->kind == KN_UNPACKS)
            kn_panels()->part_nibbles(&plain, piece);
        else
            kn_panels()->join_nibbles(piece, &plain);
    }
}

static void move_panel(const kn_repack *repack, void *packed, void *plain, int64_t matrix,
                       int64_t panel, char *scratch) {
    const int64_t first = panel * repack->width,
                  columns = kn_min(repack->width, repack->shape.columns - first);
    kn_cursor at;
    kn_cursor_seek(&at, &repack->matrices, 0, matrix);
    const int64_t offset = at.offset[0] + first * repack->column_stride;
    if (kn_is_in(repack->type, KN_NIBBLES)) {
        move_nibbles(repack, packed,
                     (kn_nibbles){plain, offset, 0, columns, {0}, repack->column_stride});
        return;
    }
    const kn_copy *copy = &repack->copies[columns < repack->width ? repack->count - 1 : 0];
    plain = kn_element_at(plain, repack->type, offset);
    if (repack->depth <= 1) {
        kn_recode_blocks(copy, kn_plain(packed, repack->stored), kn_plain(plain, repack->type), 0,
                         copy->blocks);
    } else if (repack->row_stride) {
        join_or_part(repack, packed, plain, repack->row_stride, columns);
    } else {
        char *rows = scratch + repack->rows_at;
        if (repack->kind != KN_UNPACKS)
            kn_copy_blocks(copy, rows, plain, 0, copy->blocks);
        join_or_part(repack, packed, rows, columns, columns);
        if (repack->kind == KN_UNPACKS)
            kn_copy_blocks(copy, plain, rows, 0, copy->blocks);
    }
}

void kn_pack_panel(const kn_repack *repack, void *dst, const void *plain, int64_t matrix,
                   int64_t panel, char *scratch) {
    move_panel(repack, dst, (void *)plain, matrix, panel, scratch);
}

typedef struct repack_job {
    const kn_repack *repack;
    char *packed;
    void *plain;
    int64_t panels;
} repack_job;

static void repack_task(const kn_task_range *range, const void *context) {
    const repack_job *job = context;
    const kn_repack *repack = job->repack;
    for (int64_t item = range->begin; item < range->end; item++) {
        const int64_t matrix = item / job->panels, panel = item % job->panels;
        move_panel(repack,
                   job->packed + kn_panel_offset(&repack->shape, matrix, panel * repack->width),
                   job->plain, matrix, panel, range->scratch);
    }
}

void kn_repack_run(const kn_repack *repack, const kn_run *run, void *dst, const void *src) {
    const bool unpacks = repack->kind == KN_UNPACKS;
    if (goes_by_panel(repack)) {
        const repack_job job = {repack, unpacks ? (void *)src : dst, unpacks ? dst : (void *)src,
                                kn_ceil_div(repack->shape.columns, repack->width)};
        // Plain 4-bit elements of two panels may share a byte.
        kn_run own = *run;
        own.threads = unpacks && kn_is_in(repack->type, KN_NIBBLES) ? 1 : run->threads;
        kn_parallel(&own, repack->shape.matrices * job.panels, repack_task, &job);
        return;
    }
    for (int i = 0; i < repack->count; i++)
        kn_recode_in_parallel(&repack->copies[i], run,
                              kn_plain(dst, unpacks ? repack->type : repack->stored),
                              kn_plain(src, unpacks ? repack->stored : repack->type));
}
