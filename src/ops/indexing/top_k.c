#include "kernels/detection.h"
#include "kilnn/indexing.h"
#include "ops/array/values.h"
#include "ops/shared/lines.h"
#include "ops/shared/ranking.h"
#include "ops/shared/recode.h"

#include <inttypes.h>
#include <math.h>

enum {
    SRC,
    DST,
    INDICES,
    OPERANDS
};
enum {
    PIECE = 512
};

typedef struct top_k_plan {
    kilnn_plan base;
    int axis;
    int64_t k;
    bool smallest;
    kn_nest lines;
} top_k_plan;

// The best so far, which are a heap once there are k of them.
typedef struct leaders {
    kn_ranked *heap;
    int64_t count, k;
} leaders;

static void offer(leaders *best, kn_ranked entry) {
    if (best->count < best->k) {
        best->heap[best->count++] = entry;
        if (best->count == best->k)
            kn_make_heap(best->heap, best->k);
    } else if (entry.key > best->heap[0].key) {
        kn_sift(best->heap, best->k, 0, entry);
    }
}

// The number that has this key.
static float number_of(int64_t key) {
    const uint32_t bits = key < 0 ? (uint32_t)-key | 0x80000000U : (uint32_t)key;
    float number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

// Most elements lose to the lowest leader, and are passed over a vector at a time.
static void offer_floats(leaders *best, const float *values, int64_t first, int64_t count,
                         int64_t flip) {
    for (int64_t i = 0; i < count; i++) {
        if (best->count == best->k)
            i += kn_detection()->skip_losers(values + i, count - i,
                                             number_of(best->heap[0].key ^ flip), flip != 0);
        if (i < count)
            offer(best, (kn_ranked){kn_key_of(values[i]) ^ flip, first + i});
    }
}

static void find_leaders(const top_k_plan *plan, leaders *best, kn_coded line) {
    const kilnn_tensor *src = kn_plan_tensor(&plan->base, SRC);
    const int64_t size = src->shape[plan->axis], step = src->strides[plan->axis],
                  flip = -(int64_t)plan->smallest;
    const kilnn_type work =
        kn_is_in(src->type, KN_TYPE(KILNN_S32) | KN_TYPE(KILNN_S64)) ? KILNN_S64 : KILNN_F32;
    for (int64_t first = 0; first < size; first += PIECE) {
        union {
            int64_t integers[PIECE];
            float floats[PIECE];
        } piece;
        const int64_t count = kn_min(PIECE, size - first);
        kn_recode_line(count, (kn_coded){&piece, kn_plain_coding(work)}, 1,
                       kn_coded_at(line, first * step), step);
        if (work == KILNN_F32)
            offer_floats(best, piece.floats, first, count, flip);
        for (int64_t i = 0; work == KILNN_S64 && i < count; i++)
            offer(best, (kn_ranked){piece.integers[i] ^ flip, first + i});
    }
}

static void top_k_task(const kn_task_range *range, const void *context) {
    const top_k_plan *plan = context;
    const kilnn_tensor *src = kn_plan_tensor(&plan->base, SRC),
                       *dst = kn_plan_tensor(&plan->base, DST),
                       *indices = kn_plan_tensor(&plan->base, INDICES);
    void *const *data = range->run->data;
    kn_cursor at;
    kn_cursor_seek(&at, &plan->lines, 0, range->begin);
    for (int64_t line = range->begin; line < range->end;
         line++, kn_cursor_next(&at, &plan->lines, 0)) {
        leaders best = {(kn_ranked *)range->scratch, 0, plan->k};
        const kn_coded from = kn_coded_at(kn_plain(data[SRC], src->type), at.offset[SRC]);
        find_leaders(plan, &best, from);
        for (int64_t i = plan->k - 1; i >= 0; i--) {
            const int64_t place = kn_take_lowest(best.heap, i + 1).place;
            if (data[DST])
                memcpy(kn_element_at(data[DST], src->type,
                                     at.offset[DST] + i * dst->strides[plan->axis]),
                       kn_coded_at(from, place * src->strides[plan->axis]).data,
                       (size_t)kn_type_bytes(src->type));
            if (indices->type == KILNN_S64)
                ((int64_t *)data[INDICES])[at.offset[INDICES] + i * indices->strides[plan->axis]] =
                    place;
            if (indices->type == KILNN_S32)
                ((int32_t *)data[INDICES])[at.offset[INDICES] + i * indices->strides[plan->axis]] =
                    (int32_t)place;
        }
    }
}

static void run_top_k(const kn_run *run) {
    const top_k_plan *plan = (const top_k_plan *)run->plan;
    kn_parallel(run, kn_nest_volume(&plan->lines, 0), top_k_task, plan);
}

static kilnn_status check_src(const kilnn_top_k_args *args, kilnn_list *shape, int *axis) {
    KN_REQUIRE_POINTER("top_k", args);
    KN_REQUIRE_POINTER("top_k", shape);
    KN_TRY(kn_check_tensor("top_k", "src", &args->src, KN_ANY_TYPE));
    KN_TRY(kn_check_one_axis("top_k", &args->axis, -1, args->src.rank, axis));
    if (args->k < 0 || args->k > args->src.shape[*axis])
        return KN_INVALID("top_k",
                          "k is %" PRId64 ", but must be from 0 to the size of axis %d of src %s",
                          args->k, *axis, kn_shape_text(&args->src).text);
    *shape = kn_shape_of(&args->src);
    shape->values[*axis] = args->k;
    return KILNN_OK;
}

kilnn_status kilnn_top_k_shape(const kilnn_top_k_args *args, kilnn_list *shape) {
    int axis;
    return check_src(args, shape, &axis);
}

kilnn_status kilnn_top_k_plan(const kilnn_top_k_args *args, kilnn_plan **plan) {
    kilnn_list shape;
    int axis;
    KN_TRY(check_src(args, &shape, &axis));
    KN_REQUIRE_POINTER("top_k", plan);
    if (kn_is_given(&args->dst))
        KN_TRY(kn_check_shaped("top_k", "dst", &args->dst, KN_TYPE(args->src.type), &shape));
    if (kn_is_given(&args->indices))
        KN_TRY(kn_check_shaped(
            "top_k", "indices", &args->indices,
            args->src.shape[axis] > INT32_MAX ? KN_TYPE(KILNN_S64) : KN_INDEX_TYPES, &shape));
    kilnn_plan *base;
    KN_TRY(kn_plan_new("top_k", sizeof(top_k_plan), OPERANDS, &base));
    kn_plan_add(base, "src", &args->src, KN_INPUT);
    kn_plan_add(base, "dst", &args->dst, KN_OUTPUT);
    kn_plan_add(base, "indices", &args->indices, KN_OUTPUT);
    if (!kn_plan_is_empty(base)) {
        top_k_plan *made = (top_k_plan *)base;
        made->axis = axis;
        made->k = args->k;
        made->smallest = args->smallest;
        kn_nest_lines(&made->lines, base, OPERANDS, axis);
        kn_reserve(&base->thread_bytes, args->k, sizeof(kn_ranked));
        base->cycles =
            0.3 * (double)kn_element_count(&args->src) +
            20 * log2((double)args->k + 1) * (double)kn_volume(shape.count, shape.values);
        base->kernel = "heap";
        base->run = run_top_k;
    }
    return kn_plan_finish(base, plan);
}

KN_DEFINE_CALL(top_k)
