// A piece of a product of f32 and narrow weights, with the scales and zero points of its terms.
#include "kernels/gemm.h"
#include "kernels/panels.h"
#include "ops/matmul/work.h"

enum {
    B = KN_MATMUL_B
};

// A scale or a zero point, at one of the weights' matrices. Each index serves `span` of its axis.
typedef struct parameter {
    void *data;
    kilnn_type type;
    int64_t offset;
    struct parameter_axis {
        int64_t span, stride;
    } terms, columns;
} parameter;

static struct parameter_axis axis_of(const kilnn_tensor *weights, const kilnn_tensor *values,
                                     int axis) {
    const int64_t size = axis < weights->rank ? kn_parameter_size(weights, values, axis) : 1;
    if (size == 1)
        return (struct parameter_axis){1, 0};
    return (struct parameter_axis){weights->shape[axis] / size,
                                   values->strides[axis - weights->rank + values->rank]};
}

static parameter find_parameter(const kn_matmul_work *w, int slot) {
    const kilnn_tensor *weights = kn_plan_tensor(&w->plan->base, w->plan->slots[B]),
                       *values = kn_plan_tensor(&w->plan->base, slot);
    const int k_axis = (int)kn_max(weights->rank - 2, 0);
    parameter p = {w->run->data[slot], values->type, 0, axis_of(weights, values, k_axis),
                   axis_of(weights, values, k_axis + 1)};
    int64_t matrix = w->offsets[KN_MATMUL_MATRIX];
    for (int axis = k_axis - 1; axis >= 0; matrix /= weights->shape[axis--]) {
        const struct parameter_axis along = axis_of(weights, values, axis);
        p.offset += matrix % weights->shape[axis] / along.span * along.stride;
    }
    return p;
}

// Converts sizes[0] rows of sizes[1] values.
static void convert_box(const kn_matmul_work *w, float *dst, const parameter *p, int64_t offset,
                        const int64_t *sizes) {
    const int64_t dst_strides[] = {w->plan->sums_pitch, 1},
                  strides[] = {p->terms.stride, p->columns.stride};
    if (!kn_is_in(p->type, KN_NIBBLES)) {
        kn_recode_box(2, sizes, kn_plain(dst, KILNN_F32), dst_strides,
                      kn_coded_at(kn_plain(p->data, p->type), offset), strides);
        return;
    }
    // They are widened in their own order.
    const int inner = strides[0] == 1 && sizes[0] > 1 ? 0 : 1, outer = 1 - inner;
    float *spare = kn_work_scratch(w, w->plan->at.spare_parameters);
    int64_t spare_strides[2] = {1, 1};
    spare_strides[outer] = kn_round_up(sizes[inner], kn_gemm()->lanes);
    const kn_nibbles plain = {
        p->data, offset, sizes[outer], sizes[inner], {NULL, strides[outer]}, strides[inner]};
    kn_panels()->widen_nibbles(spare, spare_strides[outer], &plain, p->type == KILNN_S4);
    kn_recode_box(2, sizes, kn_plain(dst, KILNN_F32), dst_strides, kn_plain(spare, KILNN_F32),
                  spare_strides);
}

// Gives each of the unit's columns its own copy of the value that it shares with others.
static void spread_columns(const kn_matmul_work *w, float *row, int64_t span) {
    for (int64_t column = w->unit_end - 1; column >= w->unit_column; column--)
        row[column - w->unit_column] = row[column / span - w->unit_column / span];
}

// The values that are staged after these. The hardware's prefetchers would not find them in time.
static struct kn_next_list next_list(const kn_matmul_work *w, const parameter *p) {
    const int64_t group = w->plan->group_terms, term = w->term + w->terms, width = w->plan->width;
    const struct kn_next_list none = {(uintptr_t)w, 0, 0};
    int64_t offset, row_step = p->terms.stride;
    if (p->columns.span != 1 || p->terms.span != group)
        return none;
    if (p->columns.stride == 1) {
        offset =
            term < w->plan->terms.size ? term / group * row_step + w->unit_column : w->unit_end;
    } else if (p->terms.stride == 1) {
        // Those of the next panel, as one run.
        offset = w->unit_end * p->columns.stride + w->term / group * width;
        row_step = width;
    } else {
        return none;
    }
    const int64_t halves = kilnn_type_bits(p->type) / 4;
    return (struct kn_next_list){(uintptr_t)p->data +
                                     (uintptr_t)((p->offset + offset) * halves / 2),
                                 (uintptr_t)(row_step * halves / 2), (uintptr_t)(halves + 1) / 2};
}

// For the chunk's groups and the unit's columns.
static kn_group_list stage_parameter(const kn_matmul_work *w, float *dst, int slot) {
    const kn_matmul_plan *plan = w->plan;
    const parameter p = find_parameter(w, slot);
    const int64_t group = plan->group_terms, first = w->term / group,
                  groups = p.terms.stride ? (w->term + w->terms - 1) / group - first + 1 : 1;
    const int64_t column = w->unit_column / p.columns.span;
    // The other parameter may have smaller groups.
    const int64_t sizes[] = {p.terms.span == group ? groups : 1,
                             (w->unit_end - 1) / p.columns.span - column + 1};
    for (int64_t i = 0; i < groups; i += sizes[0])
        convert_box(w, dst + i * plan->sums_pitch, &p,
                    p.offset + (first + i) * group / p.terms.span * p.terms.stride +
                        column * p.columns.stride,
                    sizes);
    for (int64_t i = 0; i < groups && p.columns.span > 1; i++)
        spread_columns(w, dst + i * plan->sums_pitch, p.columns.span);
    return (kn_group_list){dst, p.terms.stride ? plan->sums_pitch : 0, 1, next_list(w, &p)};
}

// A list that repeats one value.
static kn_group_list repeat(float *dst, float value) {
    for (int i = 0; i < KN_MOST_EXPANDED_COLUMNS; i++)
        dst[i] = value;
    return (kn_group_list){dst, 0, 0, {(uintptr_t)dst, 0, 0}};
}

static void start_chunk(kn_matmul_work *w) {
    const kn_matmul_plan *plan = w->plan;
    const kn_operand *weights = &plan->base.operands[plan->slots[B]];
    kn_narrow_block *block = &w->narrow;
    block->type = plan->b.given;
    block->terms = w->terms;
    block->ahead_bytes = 0;
    block->group_terms = plan->group_terms;
    block->first_group_terms = plan->group_terms - (w->term ? w->term % plan->group_terms : 0);
    if (kn_is_in(block->type, KN_FLOATS))
        return;
    block->has_exact_products = plan->expands_zero_points &&
                                kilnn_type_bits(weights->tensor.zero_point->type) <= 8 &&
                                (!plan->expands_scales || weights->tensor.scale->type != KILNN_F32);
    float *scales = kn_work_scratch(w, plan->at.scales),
          *zero_points = kn_work_scratch(w, plan->at.zero_points);
    block->scales =
        plan->expands_scales ? stage_parameter(w, scales, weights->scale_slot) : repeat(scales, 1);
    block->zero_points = plan->expands_zero_points
                             ? stage_parameter(w, zero_points, weights->zero_point_slot)
                             : repeat(zero_points, kn_coding_of(w->run, plan->slots[B]).zero_point);
}

static void move_list(kn_group_list *list, int64_t columns) {
    list->values += columns * list->column_step;
    list->next.address += (uintptr_t)columns * list->next.column_bytes;
}

static int64_t piece_bytes(const kn_matmul_work *w, int64_t terms) {
    return terms * w->plan->width * kilnn_type_bits(w->plan->b.given) / 8;
}

// Weights that may be in the last cache come faster without prefetching, unless they are 4-bit.
static int64_t distance_ahead(const kn_matmul_work *w) {
    enum {
        AHEAD_BYTES = 32768
    };
    const kn_matmul_plan *plan = w->plan;
    const bool is_far = plan->packed.matrix_bytes > 8 * kn_process.cpu.l2_bytes ||
                        kn_is_in(plan->b.given, KN_NIBBLES);
    if (!is_far || !kn_expands_in_registers(w))
        return 0;
    // Short pieces look to the same panel's next, or at the end to its place in the next unit.
    const int64_t bytes = piece_bytes(w, w->terms);
    if (plan->chunk == plan->terms.size || bytes > 2 * AHEAD_BYTES)
        return AHEAD_BYTES;
    return w->term + w->terms < plan->terms.size
               ? bytes
               : plan->unit_columns * plan->packed.column_bytes - piece_bytes(w, w->term);
}

static void find_elements(kn_matmul_work *w, kn_narrow_block *block) {
    const kn_matmul_plan *plan = w->plan;
    const bool has_words = kn_is_in(block->type, KN_NIBBLES);
    const int64_t size = kn_type_bytes(block->type), lanes = kn_gemm()->lanes,
                  width = kn_min(block->columns, plan->width);
    if (plan->b_source == KN_B_IN_PLACE) {
        block->data = kn_plain_b(w);
        block->row_bytes = plan->terms.strides[B] * size;
        block->panel_bytes = plan->width * size;
        return;
    }
    block->row_bytes = has_words ? ((width + lanes - 1) & -lanes) * 4 : width * size;
    if (plan->b_source == KN_B_PACKED) {
        block->data = kn_packed_panel(w) +
                      (has_words ? w->term / KN_NIBBLES_IN_WORD : w->term) * block->row_bytes;
        block->panel_bytes = plan->width * plan->packed.column_bytes;
        block->ahead_bytes = distance_ahead(w);
        return;
    }
    void *copy = kn_work_scratch(w, plan->at.b);
    block->data = copy;
    if (has_words)
        kn_panels()->join_nibbles(copy, &(kn_nibbles){w->run->data[plan->slots[B]],
                                                      kn_plain_b_offset(w),
                                                      w->terms,
                                                      width,
                                                      {NULL, plan->terms.strides[B]},
                                                      plan->columns.strides[B]});
    else
        kn_copy_b(w, copy, width, 1);
}

static float *sums_of(const kn_matmul_work *w) {
    return (float *)kn_work_scratch(w, w->plan->at.sums) + (w->column - w->unit_column);
}

// For the kernels that leave plain sums: a product without terms finishes them.
static void finish_sums(const kn_matmul_work *w) {
    if (w->term + w->terms < w->plan->terms.size)
        return;
    kn_product product = w->product;
    product.partial = product.b = sums_of(w);
    product.segment_count = product.prefetch_bytes = 0;
    kn_gemm()->multiply(&product);
}

static void multiply_in_registers(const kn_matmul_work *w) {
    kn_product product = w->product;
    product.c = sums_of(w);
    kn_expand()->multiply(&product, &w->narrow);
    finish_sums(w);
}

static void multiply_as_words(const kn_matmul_work *w, float *expanded) {
    kn_product product = w->product;
    product.c = sums_of(w);
    product.c_rows = (kn_rows){NULL, w->plan->sums_pitch};
    product.finish = kn_no_finish();
    kn_expand_bf16()->join_panel(expanded, w->terms);
    kn_gemm_bf16()->multiply(&product);
    finish_sums(w);
}

// The same terms of the next panel, or else the next terms of the unit's first.
static void prefetch_next_piece(kn_matmul_work *w) {
    const kn_narrow_block *block = &w->narrow;
    const int64_t bytes = piece_bytes(w, w->terms);
    int64_t step = block->panel_bytes;
    if (w->column + block->columns == w->unit_end)
        step = bytes - (w->term + w->terms == w->plan->terms.size
                            ? 0
                            : (w->column - w->unit_column) * w->plan->packed.column_bytes);
    kn_prefetch_piece(w, block->data, step, bytes);
}

void kn_multiply_expanded(kn_matmul_work *w) {
    const kn_matmul_plan *plan = w->plan;
    kn_narrow_block *block = &w->narrow;
    if (w->column == w->unit_column) {
        start_chunk(w);
    } else if (!kn_is_in(block->type, KN_FLOATS)) {
        move_list(&block->scales, block->columns);
        move_list(&block->zero_points, block->columns);
    }
    block->columns = w->product.columns;
    find_elements(w, block);
    if (kn_expands_in_registers(w) && block->columns >= plan->width) {
        multiply_in_registers(w);
        return;
    }
    float *expanded = kn_work_scratch(w, plan->at.expanded);
    kn_expand()->expand(expanded, block);
    if (plan->b_source == KN_B_PACKED)
        prefetch_next_piece(w);
    w->product.b = expanded;
    w->product.b_step = plan->width;
    if (plan->expands_to_words)
        multiply_as_words(w, expanded);
    else
        kn_multiply_by_gemm(w);
}
