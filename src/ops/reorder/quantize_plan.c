// Ordering, joining and cutting the axes of a quantization.
#include "ops/reorder/quantize.h"

enum {
    TILE = 4096,
    LONG_ROW = 1024,
    CODED_ROW = 1536,
    TRANSPOSED_SIDE = 64,
    GRANULE = 32
};

static bool has_floats(const kilnn_tensor *tensor) {
    return tensor->scale || kn_is_in(tensor->type, KN_FLOATS) ||
           (tensor->zero_point && kn_is_in(tensor->zero_point->type, KN_FLOATS));
}

// Whether f32 would round what must be exact.
static bool shifts_wide_integers(const kilnn_tensor *dst, const kilnn_tensor *src) {
    return !has_floats(dst) && !has_floats(src) && (dst->zero_point || src->zero_point) &&
           kn_max(kn_type_bytes(dst->type), kn_type_bytes(src->type)) >= 4;
}

static bool is_beyond_codings(const kilnn_tensor *tensor) {
    return kn_is_in(tensor->type, KN_NIBBLES) || kn_varies(tensor->scale) ||
           kn_varies(tensor->zero_point);
}

bool kn_needs_quantization(const kilnn_tensor *dst, const kilnn_tensor *src) {
    return is_beyond_codings(dst) || is_beyond_codings(src) || shifts_wide_integers(dst, src);
}

static void move_axis(kn_quantization *q, int from, int to) {
    const kn_grouped_axis moved = q->axes[from];
    for (; from > to; from--)
        q->axes[from] = q->axes[from - 1];
    q->axes[to] = moved;
}

// So that dst is walked forwards through memory.
static void add_axis(kn_quantization *q, const kilnn_tensor *const *tensors, int axis) {
    const kilnn_tensor *dst = tensors[KN_Q_DST];
    kn_grouped_axis *added = &q->axes[q->rank];
    added->size = dst->shape[axis];
    for (int i = 0; i < KN_Q_OPERANDS; i++) {
        const int64_t size = kn_parameter_size(dst, tensors[i], axis);
        const int64_t stride =
            size > 1 ? tensors[i]->strides[axis - dst->rank + tensors[i]->rank] : 0;
        const bool reverses = dst->strides[axis] < 0;
        added->group[i] = stride ? added->size / size : 1;
        added->stride[i] = reverses ? -stride : stride;
        q->offsets[i] += reverses ? (size - 1) * stride : 0;
    }
    int place = q->rank;
    while (place > 0 && q->axes[place - 1].stride[KN_Q_DST] > added->stride[KN_Q_DST])
        place--;
    move_axis(q, q->rank++, place);
}

static bool continues(const kn_grouped_axis *inner, const kn_grouped_axis *outer) {
    for (int i = 0; i < KN_Q_OPERANDS; i++)
        if (outer->group[i] != 1 ||
            outer->stride[i] != inner->stride[i] * (inner->size / inner->group[i]))
            return false;
    return true;
}

static void choose_axes(kn_quantization *q, const kilnn_tensor *const *tensors) {
    for (int axis = 0; axis < tensors[KN_Q_DST]->rank; axis++)
        if (tensors[KN_Q_DST]->shape[axis] > 1)
            add_axis(q, tensors, axis);
    int kept = 0;
    for (int i = 0; i < q->rank; i++) {
        if (kept && continues(&q->axes[kept - 1], &q->axes[i]))
            q->axes[kept - 1].size *= q->axes[i].size;
        else
            q->axes[kept++] = q->axes[i];
    }
    for (; kept < 2; kept++)
        q->axes[kept] = (kn_grouped_axis){.size = 1, .group = {1, 1, 1, 1, 1, 1}};
    q->rank = kept;
}

static int fastest_in_src(const kn_quantization *q) {
    int best = 0;
    for (int i = 1; i < q->rank; i++) {
        const int64_t stride = kn_abs(q->axes[i].stride[KN_Q_SRC]);
        if (stride && stride < kn_abs(q->axes[best].stride[KN_Q_SRC]))
            best = i;
    }
    return best;
}

static bool has_row_codings(const kn_grouped_axis *x) {
    for (int i = 0; i < KN_Q_OPERANDS; i++)
        if (x->stride[i] != (i <= KN_Q_SRC))
            return false;
    return x->size >= CODED_ROW;
}

// Rows come in powers of two, which the usual groups are multiples of.
static void cut_tiles(kn_quantization *q, bool crosses) {
    kn_grouped_axis *x = q->axes, *y = x + 1;
    q->has_row_codings = has_row_codings(x);
    const int64_t least = q->has_row_codings ? TILE : crosses ? TRANSPOSED_SIDE : LONG_ROW;
    const int64_t most = kn_max(least, TILE / y->size / GRANULE * GRANULE);
    const int64_t even = kn_ceil_div(x->size, kn_ceil_div(x->size, most));
    x->extent = kn_min(kn_round_up(even, GRANULE), x->size);
    y->extent = y->size <= TILE / x->extent ? y->size : 1;
    while (y->extent < y->size && 2 * y->extent * x->extent <= TILE)
        y->extent *= 2;
    q->tiles = 1;
    for (int i = 0; i < q->rank; i++) {
        q->axes[i].extent = i < 2 ? q->axes[i].extent : 1;
        q->axes[i].parts = kn_ceil_div(q->axes[i].size, q->axes[i].extent);
        q->tiles *= q->axes[i].parts;
    }
}

// Whether a run of 4-bit elements in some tile may begin in the middle of a byte of another's.
static bool tiles_share_bytes(const kn_quantization *q) {
    const int64_t row_step = q->axes[1].stride[KN_Q_DST];
    for (const kn_grouped_axis *axis = q->axes; axis < q->axes + q->rank; axis++) {
        const int64_t stride = axis->stride[KN_Q_DST];
        if (axis->parts > 1 && ((axis->extent & stride & 1) || (stride < row_step && row_step % 2)))
            return true;
    }
    return q->offsets[KN_Q_DST] % 2 != 0;
}

// A coding takes a zero point that does not vary, and then a scale that does not.
static void choose_parameters(const kilnn_tensor *tensor, bool is_exact, const kilnn_tensor **scale,
                              const kilnn_tensor **zero_point) {
    *zero_point = is_exact || kn_varies(tensor->zero_point) ? tensor->zero_point : NULL;
    *scale = *zero_point || kn_varies(tensor->scale) ? tensor->scale : NULL;
}

static void reserve_buffers(kn_quantization *q, kilnn_plan *plan) {
    const int64_t elements = q->axes[0].extent * q->axes[1].extent;
    for (int i = 0; i < KN_Q_OPERANDS; i++)
        if (q->types[i])
            q->buffers_at[i] =
                kn_reserve(&plan->thread_bytes, elements, kn_type_bytes(q->work_type));
    q->bytes_at = kn_reserve(&plan->thread_bytes, elements, 1);
}

void kn_quantization_prepare(kn_quantization *q, kilnn_plan *plan, const kilnn_tensor *dst,
                             int dst_slot, const kilnn_tensor *src, int src_slot) {
    const bool is_exact = shifts_wide_integers(dst, src);
    const kilnn_tensor *tensors[KN_Q_OPERANDS] = {dst, src};
    choose_parameters(src, is_exact, &tensors[KN_Q_SRC_SCALE], &tensors[KN_Q_SRC_ZERO_POINT]);
    choose_parameters(dst, is_exact, &tensors[KN_Q_DST_SCALE], &tensors[KN_Q_DST_ZERO_POINT]);
    *q = (kn_quantization){.work_type = is_exact ? KILNN_S64 : KILNN_F32};
    for (int i = 0; i < KN_Q_OPERANDS; i++) {
        q->types[i] = tensors[i] ? tensors[i]->type : KILNN_NO_TYPE;
        if (!tensors[i] || i <= KN_Q_SRC)
            continue;
        const kn_operand *owner = &plan->operands[i <= KN_Q_SRC_SCALE ? src_slot : dst_slot];
        q->slots[i] =
            i == KN_Q_SRC_SCALE || i == KN_Q_DST_SCALE ? owner->scale_slot : owner->zero_point_slot;
    }
    choose_axes(q, tensors);
    const int crossing = fastest_in_src(q);
    if (crossing)
        move_axis(q, crossing, 1);
    cut_tiles(q, crossing);
    q->shares_bytes = kn_is_in(dst->type, KN_NIBBLES) && tiles_share_bytes(q);
    reserve_buffers(q, plan);
}
