// Choosing the order of the walk, the shape of a tile, and the operands to stage.
#include "ops/elementwise/tiles.h"

// In elements.
enum {
    BUFFERED_TILE = 2048, // a few of these stay in the first cache
    DIRECT_TILE = 8192,
    TRANSPOSED_SIDE = 64,
    SHORT_ROW = 16,
    SMALL_PLANE = 256
};

kilnn_status kn_elementwise_new(const char *operation, size_t bytes, int operands,
                                kn_elementwise **plan) {
    kilnn_plan *base;
    bytes = (size_t)kn_round_up((int64_t)bytes, _Alignof(kn_walked));
    KN_TRY(kn_plan_new(operation, bytes + (size_t)operands * sizeof(kn_walked), operands, &base));
    *plan = (kn_elementwise *)base;
    (*plan)->operands = (kn_walked *)((char *)base + bytes);
    (*plan)->work_type = KILNN_F32;
    return KILNN_OK;
}

#define FOR_EACH(operand, plan)                 \
    for (kn_walked *operand = (plan)->operands; \
         operand < (plan)->operands + (plan)->base.operand_count; operand++)

// Moves an axis inwards, to the place `to`.
static void move_axis(kn_elementwise *plan, int from, int to) {
    for (int i = from; i > to; i--) {
        int64_t size = plan->size[i];
        plan->size[i] = plan->size[i - 1];
        plan->size[i - 1] = size;
        FOR_EACH (operand, plan) {
            int64_t stride = operand->strides[i];
            operand->strides[i] = operand->strides[i - 1];
            operand->strides[i - 1] = stride;
        }
    }
}

// Adds one of the lead's axes, so that the lead is walked forwards through memory.
static void add_axis(kn_elementwise *plan, const kilnn_tensor *lead, int axis) {
    const int added = plan->rank++;
    const bool reverses = lead->strides[axis] < 0;
    plan->size[added] = lead->shape[axis];
    for (int slot = 0; slot < plan->base.operand_count; slot++) {
        const kilnn_tensor *tensor = kn_plan_tensor(&plan->base, slot);
        const int own = axis - (lead->rank - tensor->rank);
        const int64_t stride = own >= 0 ? tensor->strides[own] : 0;
        plan->operands[slot].strides[added] = reverses ? -stride : stride;
        plan->operands[slot].offset += reverses ? (lead->shape[axis] - 1) * stride : 0;
    }
    const int64_t *strides = plan->operands[plan->lead].strides;
    int place = added;
    while (place > 0 && strides[place - 1] > strides[added])
        place--;
    move_axis(plan, added, place);
}

static bool continues(const kn_elementwise *plan, int inner, int outer) {
    FOR_EACH (operand, plan) {
        if (operand->strides[outer] != operand->strides[inner] * plan->size[inner])
            return false;
    }
    return true;
}

static void join_axes(kn_elementwise *plan) {
    int last = 0;
    for (int i = 1; i < plan->rank; i++) {
        if (continues(plan, last, i)) {
            plan->size[last] *= plan->size[i];
            continue;
        }
        plan->size[++last] = plan->size[i];
        FOR_EACH (operand, plan) {
            operand->strides[last] = operand->strides[i];
        }
    }
    plan->rank = last + 1;
}

static void choose_axes(kn_elementwise *plan) {
    const kilnn_tensor *lead = kn_plan_tensor(&plan->base, plan->lead);
    plan->size[0] = 1;
    for (int axis = lead->rank - 1; axis >= 0; axis--)
        if (lead->shape[axis] > 1)
            add_axis(plan, lead, axis);
    join_axes(plan);
}

// The axis along which an operand in another order than the lead's runs, or 0 if there is none.
static int crossing_axis(const kn_elementwise *plan) {
    int best = 0;
    FOR_EACH (operand, plan) {
        for (int i = 1; i < plan->rank; i++)
            if (operand->strides[i] && kn_abs(operand->strides[i]) < kn_abs(operand->strides[best]))
                best = i;
        if (best)
            break;
    }
    return best;
}

// Near-equal parts of at most about `most`, in whole vectors if they are long enough.
static void cut_axis(kn_elementwise *plan, int axis, int64_t most) {
    int64_t extent = plan->size[axis], parts = 1;
    if (extent > most) {
        extent = kn_ceil_div(extent, kn_ceil_div(extent, most));
        const int64_t granule =
            plan->formula && axis == 0 && most >= KN_CACHE_LINE ? KN_CACHE_LINE : SHORT_ROW;
        extent =
            most >= 2 * SHORT_ROW ? kn_min(kn_round_up(extent, granule), plan->size[axis]) : extent;
        parts = kn_ceil_div(plan->size[axis], extent);
    }
    plan->extent[axis] = extent;
    plan->parts[axis] = parts;
    plan->tiles *= parts;
    plan->tile_elements *= extent;
}

static void cut_tiles(kn_elementwise *plan, int64_t limit, bool crosses, bool is_flat) {
    plan->tiles = plan->tile_elements = 1;
    // Both orders must get runs of some length.
    const int64_t across = crosses ? kn_min(plan->size[1], limit / TRANSPOSED_SIDE) : 1;
    for (int axis = 0; axis < plan->rank; axis++) {
        const bool is_open = axis < 2 || (is_flat && plan->tiles == 1);
        const int64_t room = limit / (axis ? plan->tile_elements : across);
        cut_axis(plan, axis, is_open ? kn_max(room, 1) : 1);
        if (axis == 0 || plan->extent[axis] > 1)
            plan->tile_axes = axis + 1;
    }
    plan->row_axes = is_flat ? plan->tile_axes : 1;
}

// Whether the operand has this step from each element to the next, through the first axes.
static bool has_step(const kn_elementwise *plan, const kn_walked *operand, int axes, int64_t step) {
    for (int axis = 0; axis < axes; axis++) {
        if (plan->size[axis] > 1 && operand->strides[axis] != step)
            return false;
        if (axis + 1 < axes && step && plan->parts[axis] > 1)
            return false;
        step *= plan->size[axis];
    }
    return true;
}

// Returns how many operands are staged.
static int assign_buffers(kn_elementwise *plan) {
    int staged = 0;
    FOR_EACH (operand, plan) {
        const bool may_repeat = plan->work_type == KILNN_F32;
        operand->is_one_column =
            may_repeat && plan->size[0] > 1 && has_step(plan, operand, plan->row_axes, 0);
        operand->is_one_row =
            may_repeat && plan->tile_axes > plan->row_axes && !operand->strides[1];
        bool is_direct = has_step(plan, operand, plan->row_axes, 1) || operand->is_one_column;
        is_direct = operand->type == KILNN_NO_TYPE || (is_direct && !operand->converts);
        operand->is_dense = has_step(plan, operand, plan->tile_axes, 1);
        operand->buffer = is_direct ? -1 : (int)kn_min(staged++, KN_STAGING_BUFFERS - 1);
    }
    return staged;
}

static void reserve_scratch(kn_elementwise *plan, int staged) {
    int64_t *bytes = &plan->base.thread_bytes, raw_bytes = 0;
    for (int i = 0; i < staged && i < KN_STAGING_BUFFERS; i++)
        plan->buffer_offsets[i] =
            kn_reserve(bytes, plan->tile_elements,
                       plan->formula ? plan->operands->bytes : kn_type_bytes(plan->work_type));
    FOR_EACH (operand, plan) {
        if (operand->converts && !operand->is_dense && plan->work_type != KILNN_F32)
            raw_bytes = kn_max(raw_bytes, operand->bytes);
    }
    if (raw_bytes)
        plan->raw_offset = kn_reserve(bytes, plan->tile_elements, raw_bytes);
    if (plan->needs_spare)
        plan->spare_offset = kn_reserve(bytes, plan->tile_elements, sizeof(float));
}

void kn_elementwise_prepare(kn_elementwise *plan, double cycles) {
    for (int slot = 0; slot < plan->base.operand_count; slot++) {
        kn_walked *operand = &plan->operands[slot];
        operand->type = kn_plan_tensor(&plan->base, slot)->type;
        operand->bytes = kn_type_bytes(operand->type);
        if (operand->tile_type == KILNN_NO_TYPE)
            operand->tile_type = plan->work_type;
        operand->converts = operand->type != operand->tile_type ||
                            (!plan->formula && kn_is_scaled(kn_plan_tensor(&plan->base, slot)));
    }
    choose_axes(plan);
    const int crossing = crossing_axis(plan);
    move_axis(plan, crossing, 1);
    // Short rows are run together into one, at the price of staging what is broadcast over them.
    const int64_t per_float = !plan->formula ? 1 : plan->form == KN_FORM_BYTES ? 4 : 2;
    const int64_t short_row = plan->formula == KN_NARROW_KERNEL ? SMALL_PLANE
                              : plan->formula ? kn_narrow_maps()->least_bytes * per_float / 4
                                              : SHORT_ROW;
    const bool is_flat = plan->work_type != KILNN_F32 || plan->size[0] < short_row ||
                         (plan->rank > 2 && plan->size[0] * plan->size[1] < SMALL_PLANE);
    const bool is_buffered = is_flat || plan->needs_spare;
    const bool is_large = !is_buffered || plan->work_type == KILNN_BOOL;
    cut_tiles(plan, per_float * (is_large ? DIRECT_TILE : BUFFERED_TILE), crossing, is_flat);
    int staged = assign_buffers(plan);
    if (staged && !is_buffered) {
        cut_tiles(plan, per_float * DIRECT_TILE / 2, crossing, is_flat);
        staged = assign_buffers(plan);
    }
    reserve_scratch(plan, staged);
    plan->base.kernel = crossing        ? "transposed"
                        : staged        ? "staged"
                        : plan->formula ? "narrow"
                                        : "direct";
    plan->base.cycles = (cycles + 0.25 * staged) * (double)kn_volume(plan->rank, plan->size);
}

static void compute_tiles(const kn_task_range *range, const void *context) {
    const kn_elementwise *plan = context;
    kn_tile tile;
    kn_tile_begin(&tile, range);
    int64_t rest = range->begin;
    for (int axis = 0; rest > 0; rest /= plan->parts[axis++])
        tile.part[axis] = rest % plan->parts[axis];
    for (int64_t i = range->begin; i < range->end; i++) {
        kn_tile_measure(&tile);
        plan->compute(&tile);
        kn_tile_commit(&tile, plan->lead);
        for (int axis = 0; axis < plan->rank && ++tile.part[axis] == plan->parts[axis]; axis++)
            tile.part[axis] = 0;
    }
}

static void run_tiles(const kn_run *run) {
    const kn_elementwise *plan = (const kn_elementwise *)run->plan;
    kn_parallel(run, plan->tiles, compute_tiles, plan);
}

kilnn_status kn_elementwise_finish(kn_elementwise *plan, double cycles, kilnn_plan **result) {
    if (!kn_plan_is_empty(&plan->base)) {
        kn_elementwise_prepare(plan, cycles);
        plan->base.run = run_tiles;
    }
    return kn_plan_finish(&plan->base, result);
}
