// Running sums, on tiles of some steps of several lines.
#include "kilnn/indexing.h"
#include "ops/shared/lines.h"
#include "ops/shared/recode.h"

enum {
    DST,
    SRC,
    OPERANDS
};
enum {
    TILE = 2048,
    MOST_LINES = 64
};

typedef struct cumsum_plan {
    kilnn_plan base;
    kn_nest lines;
    kn_loop steps;
    int64_t blocks; // of lines, along the nest's first loop
    bool exclusive;
} cumsum_plan;

typedef struct tile {
    int64_t steps, lines;
    union {
        float floats[TILE];
        uint64_t integers[TILE];
    };
    union {
        double floats[MOST_LINES];
        uint64_t integers[MOST_LINES];
    } sums;
} tile;

static void add_up(tile *t, bool are_floats, bool exclusive) {
    for (int64_t at = 0; at < t->steps * t->lines; at += t->lines) {
        for (int64_t i = 0; i < t->lines && are_floats; i++) {
            const double before = t->sums.floats[i];
            t->sums.floats[i] += t->floats[at + i];
            t->floats[at + i] = (float)(exclusive ? before : t->sums.floats[i]);
        }
        for (int64_t i = 0; i < t->lines && !are_floats; i++) {
            const uint64_t before = t->sums.integers[i];
            t->sums.integers[i] += t->integers[at + i];
            t->integers[at + i] = exclusive ? before : t->sums.integers[i];
        }
    }
}

static void cumsum_task(const kn_task_range *range, const void *context) {
    const cumsum_plan *plan = context;
    const kn_loop *across = plan->lines.loops, *along = &plan->steps;
    const bool are_floats = kn_is_in(kn_plan_tensor(&plan->base, DST)->type, KN_FLOATS);
    tile t;
    const kn_coded values = kn_plain(t.floats, are_floats ? KILNN_F32 : KILNN_S64);
    for (int64_t item = range->begin; item < range->end; item++) {
        const int64_t line = item % plan->blocks * MOST_LINES;
        kn_cursor at;
        kn_cursor_seek(&at, &plan->lines, 1, item / plan->blocks);
        t.lines = kn_min(MOST_LINES, across->size - line);
        for (int i = 0; i < MOST_LINES; i++)
            t.sums.integers[i] = 0;
        for (int64_t step = 0; step < along->size; step += t.steps) {
            t.steps = kn_min(TILE / t.lines, along->size - step);
            const int64_t sizes[] = {t.steps, t.lines}, strides[] = {t.lines, 1};
            kn_coded ends[OPERANDS];
            for (int i = 0; i < OPERANDS; i++)
                ends[i] =
                    kn_coded_at(kn_coded_operand(range->run, i),
                                at.offset[i] + line * across->stride[i] + step * along->stride[i]);
            kn_recode_box(2, sizes, values, strides, ends[SRC],
                          (int64_t[]){along->stride[SRC], across->stride[SRC]});
            add_up(&t, are_floats, plan->exclusive);
            kn_recode_box(2, sizes, ends[DST], (int64_t[]){along->stride[DST], across->stride[DST]},
                          values, strides);
        }
    }
}

static void run_cumsum(const kn_run *run) {
    const cumsum_plan *plan = (const cumsum_plan *)run->plan;
    kn_parallel(run, plan->blocks * kn_nest_volume(&plan->lines, 1), cumsum_task, plan);
}

static void plan_work(cumsum_plan *plan, int axis, bool reverse) {
    kn_nest_lines(&plan->lines, &plan->base, OPERANDS, axis);
    plan->blocks = kn_ceil_div(plan->lines.loops[0].size, MOST_LINES);
    for (int i = 0; i < OPERANDS; i++) {
        const kilnn_tensor *tensor = kn_plan_tensor(&plan->base, i);
        plan->steps.size = tensor->shape[axis];
        plan->steps.stride[i] = reverse ? -tensor->strides[axis] : tensor->strides[axis];
        plan->lines.offset[i] += reverse ? (tensor->shape[axis] - 1) * tensor->strides[axis] : 0;
    }
    plan->base.cycles = 2 * (double)kn_element_count(kn_plan_tensor(&plan->base, DST));
    plan->base.kernel = "scan";
    plan->base.run = run_cumsum;
}

kilnn_status kilnn_cumsum_plan(const kilnn_cumsum_args *args, kilnn_plan **plan) {
    KN_REQUIRE_POINTER("cumsum", args);
    KN_REQUIRE_POINTER("cumsum", plan);
    int axis;
    KN_TRY(kn_check_tensor("cumsum", "src", &args->src, KN_ANY_TYPE));
    KN_TRY(kn_check_axis("cumsum", "axis", args->axis, args->src.rank, &axis));
    const kilnn_list shape = kn_shape_of(&args->src);
    KN_TRY(kn_check_shaped("cumsum", "dst", &args->dst,
                           kn_is_in(args->src.type, KN_FLOATS) ? KN_FLOATS
                                                               : KN_ANY_TYPE & ~KN_TYPE(KILNN_BOOL),
                           &shape));
    kilnn_plan *base;
    KN_TRY(kn_plan_new("cumsum", sizeof(cumsum_plan), OPERANDS, &base));
    kn_plan_add(base, "dst", &args->dst, KN_OUTPUT);
    kn_plan_add(base, "src", &args->src, KN_INPUT_IN_PLACE);
    ((cumsum_plan *)base)->exclusive = args->exclusive;
    if (!kn_plan_is_empty(base))
        plan_work((cumsum_plan *)base, axis, args->reverse);
    return kn_plan_finish(base, plan);
}

KN_DEFINE_CALL(cumsum)
