// Checking and planning softmax. No cut depends on the number of threads.
#include "kilnn/softmax.h"

#include "kernels/softmax_rows.h"
#include "ops/shared/order.h"
#include "ops/softmax/plan.h"

#define FORWARD_TYPES (KN_FLOATS | KN_BYTES | KN_SCALED)

enum {
    TILE_ELEMENTS = 2048,
    COLUMN_LINES = 64,
    SHORT_ROW = 32, // forward, shorter rows are quicker when transposed into columns
    SHORT_GRADIENT_ROW = 8,
    PIPELINED_ROW = 96, // forward, shorter rows are quicker side by side
    PIPELINED_LOG_ROW = 512,
    LONG_TILE = 65536,
    ROW_CHUNK = 8192,
    STAGED_ROW = 65536, // the longest that waits in the stage, rather than be measured twice
    COLUMN_CHUNK = 1024,
    FEW_LINES = 8,
    SMALL_TILE = 256,
    WANTED_ITEMS = 64,
    LEAST_PART = 16384 // elements
};

static void order_axes(kn_softmax_plan *plan, const kilnn_tensor *in) {
    int axes[KILNN_MAX_RANK];
    kn_order_axes(in, axes);
    for (int i = 0; i < in->rank; i++) {
        if (axes[i] == plan->axis || in->shape[axes[i]] == 1)
            continue;
        plan->order[plan->tiling.rank] = axes[i];
        kn_tiling_add(&plan->tiling, in->shape[axes[i]], 1);
    }
}

// How many lines in a row are evenly spaced.
static int64_t even_run(const kn_softmax_plan *plan, const kilnn_tensor *in) {
    const int last = plan->tiling.rank - 1;
    int64_t run = 1;
    for (int i = last; i >= 0; i--) {
        if (in->strides[plan->order[i]] != in->strides[plan->order[last]] * run)
            break;
        run *= in->shape[plan->order[i]];
    }
    return run;
}

static bool suits_row_kernels(const kn_softmax_plan *plan, const kilnn_tensor *in) {
    const int64_t lines = kn_element_count(in) / plan->length;
    // A few long rows are better shared out in chunks.
    if (!plan->along_rows || plan->length > (lines < FEW_LINES ? ROW_CHUNK : STAGED_ROW) ||
        plan->tail.count ||
        (!plan->is_backward && (plan->length < (plan->log ? PIPELINED_LOG_ROW : PIPELINED_ROW) ||
                                !kn_softmax_kernels()->forward)))
        return false;
    for (int slot = 0; slot < KN_SOFTMAX_GRAD + plan->is_backward; slot++) {
        const kilnn_tensor *tensor = kn_plan_tensor(&plan->base, slot);
        if (tensor->type != in->type || tensor->strides[plan->axis] != 1 ||
            even_run(plan, tensor) < lines ||
            (kn_is_in(tensor->type, KN_BYTES) ? plan->log : kn_is_scaled(tensor)))
            return false;
    }
    return true;
}

static void cut_lines(kn_softmax_plan *plan, const kilnn_tensor *in) {
    kn_tiling *tiling = &plan->tiling;
    const int64_t run = even_run(plan, in);
    const int64_t pitch = kn_round_up(plan->chunk, KN_SWEEP_GRANULE);
    int64_t limit;
    if (plan->is_in_place) // long, since a tile's first and last rows overlap nothing
        limit = kn_max(kn_min(run / FEW_LINES, LONG_TILE / pitch), kn_min(run / 2, FEW_LINES));
    else if (plan->along_rows && plan->is_backward)
        limit = kn_max(ROW_CHUNK / pitch, 1);
    else if (plan->along_rows)
        limit = kn_max(TILE_ELEMENTS / pitch,
                       kn_clamp(2 * (int64_t)TILE_ELEMENTS / pitch, 1, KN_SWEEP_GRANULE));
    else
        limit = kn_round_up(TILE_ELEMENTS / plan->chunk, COLUMN_LINES);
    limit = kn_max(limit, plan->is_in_place ? kn_ceil_div(ROW_CHUNK, pitch) : 1);
    // A tile within one run needs no copying.
    if (run * plan->chunk >= SMALL_TILE && (plan->along_rows || run >= FEW_LINES))
        limit = kn_min(limit, run);
    const int64_t row_granule = plan->is_in_place          ? 1
                                : limit < KN_SWEEP_GRANULE ? 4
                                                           : KN_SWEEP_GRANULE;
    const int64_t granule = plan->along_rows ? row_granule : COLUMN_LINES;
    if (tiling->rank > 0 && limit >= granule && tiling->axes[tiling->rank - 1].size > limit) {
        tiling->rank--;
        kn_tiling_add(tiling, tiling->axes[tiling->rank].size, granule);
        limit /= granule;
    }
    kn_tiling_limit(tiling, limit, NULL);
    int64_t sizes[KILNN_MAX_RANK];
    plan->most_lines = kn_tiling_largest(tiling, sizes);
    plan->tiles = kn_tiling_count(tiling);
}

static void reserve(kn_softmax_plan *plan) {
    kilnn_plan *base = &plan->base;
    const int64_t padded_lines = kn_round_up(plan->most_lines, KN_SWEEP_GRANULE);
    plan->stage_elements = plan->along_rows ? (plan->is_in_place ? 1 : plan->most_lines) *
                                                  kn_round_up(plan->chunk, KN_SWEEP_GRANULE)
                                            : padded_lines * plan->chunk;
    plan->stages_offset = kn_reserve(&base->thread_bytes, 2 * plan->stage_elements, sizeof(float));
    plan->lines_offset = kn_reserve(&base->thread_bytes, 2 * padded_lines, sizeof(float));
    if (plan->parts > 1)
        plan->measures_offset =
            kn_reserve(&base->shared_bytes, plan->tiles * plan->parts * plan->most_lines,
                       sizeof(kn_line_measure));
    else if (plan->chunks > 1)
        plan->measures_offset =
            kn_reserve(&base->thread_bytes, plan->most_lines, sizeof(kn_line_measure));
    if (plan->chunks > 1 && !plan->log && !plan->is_backward)
        plan->peaks_offset = kn_reserve(
            &base->shared_bytes, plan->tiles * plan->chunks * plan->most_lines, sizeof(float));
    kn_tail_reserve(&plan->tail, base, plan->stage_elements);
}

static void prepare(kn_softmax_plan *plan) {
    kilnn_plan *base = &plan->base;
    const kilnn_tensor *in = kn_plan_tensor(base, KN_SOFTMAX_IN);
    const int64_t elements = kn_element_count(in);
    plan->length = in->shape[plan->axis];
    plan->along_rows = elements / plan->length < FEW_LINES ||
                       (in->strides[plan->axis] == 1 &&
                        plan->length >= (plan->is_backward ? SHORT_GRADIENT_ROW : SHORT_ROW));
    order_axes(plan, in);
    plan->is_in_place = suits_row_kernels(plan, in);
    const bool waits =
        plan->is_in_place || (!plan->is_backward && plan->length <= STAGED_ROW &&
                              !kn_is_plain_f32(kn_plan_tensor(base, KN_SOFTMAX_OUT)));
    const int64_t most = !plan->along_rows ? COLUMN_CHUNK : waits ? STAGED_ROW : ROW_CHUNK;
    plan->chunk = kn_min(plan->length, most);
    plan->chunks = kn_ceil_div(plan->length, plan->chunk);
    cut_lines(plan, in);
    const int64_t worthwhile = kn_min(plan->chunks, plan->length * plan->most_lines / LEAST_PART);
    plan->parts = kn_clamp(worthwhile, 1, kn_ceil_div(WANTED_ITEMS, plan->tiles));
    base->cycles = (plan->is_backward ? 0.3 : 0.6) * (double)elements;
    reserve(plan);
    static const char *const names[2][2] = {{"columns", "chunked-columns"},
                                            {"rows", "chunked-rows"}};
    base->kernel = plan->is_in_place ? "whole-rows" : names[plan->along_rows][plan->chunks > 1];
    base->run = kn_softmax_run;
}

static kilnn_status check_src(const kilnn_softmax_args *args, kilnn_list *shape, int *axis) {
    KN_REQUIRE_POINTER("softmax", args);
    KN_REQUIRE_POINTER("softmax", shape);
    KN_TRY(kn_check_tensor("softmax", "src", &args->src, FORWARD_TYPES));
    KN_TRY(kn_check_one_axis("softmax", &args->axis, -1, args->src.rank, axis));
    *shape = kn_shape_of(&args->src);
    return KILNN_OK;
}

kilnn_status kilnn_softmax_shape(const kilnn_softmax_args *args, kilnn_list *shape) {
    int axis;
    return check_src(args, shape, &axis);
}

kilnn_status kilnn_softmax_plan(const kilnn_softmax_args *args, kilnn_plan **plan) {
    kilnn_list shape;
    int axis;
    KN_TRY(check_src(args, &shape, &axis));
    KN_REQUIRE_POINTER("softmax", plan);
    KN_TRY(kn_check_shaped("softmax", "dst", &args->dst, FORWARD_TYPES, &shape));
    KN_TRY(kn_check_post("softmax", &args->post, &shape));
    kilnn_plan *base;
    KN_TRY(kn_plan_new("softmax", sizeof(kn_softmax_plan), 2 + args->post.count, &base));
    kn_softmax_plan *made = (kn_softmax_plan *)base;
    kn_plan_add(base, "src", &args->src, KN_INPUT_IN_PLACE);
    kn_plan_add(base, "dst", &args->dst, KN_OUTPUT);
    kn_tail_init(&made->tail, base, &args->post, KN_SOFTMAX_OUT, KN_NO_SLOT, 0);
    made->axis = axis;
    made->log = args->log;
    // No byte can tell a denormal result from 0, and products that give one are slow.
    base->flushes_denormals = kn_is_in(args->src.type, KN_BYTES) &&
                              kn_is_in(args->dst.type, KN_BYTES) && !args->post.count;
    made->masked_gives_zeros = args->masked_gives_zeros;
    if (!kn_plan_is_empty(base))
        prepare(made);
    return kn_plan_finish(base, plan);
}

KN_DEFINE_CALL(softmax)

kilnn_status kilnn_softmax_backward_plan(const kilnn_softmax_backward_args *args,
                                         kilnn_plan **plan) {
    const char *operation = "softmax_backward";
    KN_REQUIRE_POINTER(operation, args);
    KN_REQUIRE_POINTER(operation, plan);
    int axis;
    KN_TRY(kn_check_tensor(operation, "dst", &args->dst, KN_FLOATS));
    KN_TRY(kn_check_one_axis(operation, &args->axis, -1, args->dst.rank, &axis));
    const kilnn_list shape = kn_shape_of(&args->dst);
    KN_TRY(kn_check_shaped(operation, "dst_grad", &args->dst_grad, KN_FLOATS, &shape));
    KN_TRY(kn_check_shaped(operation, "src_grad", &args->src_grad, KN_FLOATS, &shape));
    kilnn_plan *base;
    KN_TRY(kn_plan_new(operation, sizeof(kn_softmax_plan), 3, &base));
    kn_softmax_plan *made = (kn_softmax_plan *)base;
    kn_plan_add(base, "dst", &args->dst, KN_INPUT_IN_PLACE);
    kn_plan_add(base, "src_grad", &args->src_grad, KN_OUTPUT);
    kn_plan_add(base, "dst_grad", &args->dst_grad, KN_INPUT_IN_PLACE);
    kn_tail_init(&made->tail, base, &(const kilnn_post){0}, KN_SOFTMAX_OUT, KN_NO_SLOT, 0);
    made->axis = axis;
    made->log = args->log;
    made->is_backward = true;
    if (!kn_plan_is_empty(base))
        prepare(made);
    return kn_plan_finish(base, plan);
}

KN_DEFINE_CALL(softmax_backward)
