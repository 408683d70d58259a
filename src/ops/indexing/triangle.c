#include "kilnn/indexing.h"
#include "ops/shared/copy.h"

enum {
    DST,
    SRC,
    OPERANDS
};

// If dst is column-major, the rows here are its columns.
typedef struct triangle_plan {
    kilnn_plan base;
    kn_nest rows; // the first loop is along one matrix
    kn_loop row;
    int64_t diagonal;
    bool lower;
} triangle_plan;

static void triangle_task(const kn_task_range *range, const void *context) {
    static const int64_t zero;
    const triangle_plan *plan = context;
    const kilnn_type type = kn_plan_tensor(&plan->base, DST)->type;
    const int64_t size = plan->row.size, *steps = plan->row.stride;
    void *const *data = range->run->data;
    kn_cursor at;
    kn_cursor_seek(&at, &plan->rows, 0, range->begin);
    for (int64_t item = range->begin; item < range->end;
         item++, kn_cursor_next(&at, &plan->rows, 0)) {
        const int64_t cuts[] = {0, kn_clamp(at.index[0] + plan->diagonal + plan->lower, 0, size),
                                size};
        for (int part = 0; part < 2; part++) {
            const bool keeps = part != plan->lower;
            const kn_row_copy copy = {1, cuts[part + 1] - cuts[part], 0, steps[DST],
                                      0, keeps ? steps[SRC] : 0};
            if (copy.count > 0 && !(keeps && data[DST] == data[SRC]))
                kn_move()->copy_rows(
                    kn_element_at(data[DST], type, at.offset[DST] + cuts[part] * steps[DST]),
                    keeps ? kn_element_at(data[SRC], type, at.offset[SRC] + cuts[part] * steps[SRC])
                          : &zero,
                    &copy, (int)kn_type_bytes(type));
        }
    }
}

static void run_triangle(const kn_run *run) {
    const triangle_plan *plan = (const triangle_plan *)run->plan;
    kn_parallel(run, kn_nest_volume(&plan->rows, 0), triangle_task, plan);
}

static kn_loop loop_along(const kilnn_plan *plan, int axis) {
    const kilnn_tensor *dst = kn_plan_tensor(plan, DST);
    return (kn_loop){dst->shape[axis],
                     {dst->strides[axis], kn_plan_tensor(plan, SRC)->strides[axis]}};
}

static void plan_work(triangle_plan *plan, const kilnn_triangle_args *args) {
    const kilnn_tensor *dst = kn_plan_tensor(&plan->base, DST);
    const int last = dst->rank - 1;
    const bool swaps = kn_abs(dst->strides[last - 1]) == 1;
    plan->row = loop_along(&plan->base, last - swaps);
    plan->rows.loops[plan->rows.count++] = loop_along(&plan->base, last - !swaps);
    for (int axis = last - 2; axis >= 0; axis--)
        kn_nest_add(&plan->rows, loop_along(&plan->base, axis));
    plan->diagonal =
        kn_clamp(args->diagonal, -KILNN_MAX_ELEMENTS, KILNN_MAX_ELEMENTS) * (swaps ? -1 : 1);
    plan->lower = args->lower != swaps;
    plan->base.cycles = 0.25 * (double)kn_element_count(dst);
    plan->base.kernel = "rows";
    plan->base.run = run_triangle;
}

kilnn_status kilnn_triangle_plan(const kilnn_triangle_args *args, kilnn_plan **plan) {
    KN_REQUIRE_POINTER("triangle", args);
    KN_REQUIRE_POINTER("triangle", plan);
    KN_TRY(kn_check_tensor("triangle", "src", &args->src, KN_ANY_TYPE));
    if (args->src.rank < 2)
        return KN_INVALID("triangle", "src has shape %s, but must have at least 2 axes",
                          kn_shape_text(&args->src).text);
    const kilnn_list shape = kn_shape_of(&args->src);
    KN_TRY(kn_check_shaped("triangle", "dst", &args->dst, KN_TYPE(args->src.type), &shape));
    kilnn_plan *base;
    KN_TRY(kn_plan_new("triangle", sizeof(triangle_plan), OPERANDS, &base));
    kn_plan_add(base, "dst", &args->dst, KN_OUTPUT);
    kn_plan_add(base, "src", &args->src, KN_INPUT_IN_PLACE);
    if (!kn_plan_is_empty(base))
        plan_work((triangle_plan *)base, args);
    return kn_plan_finish(base, plan);
}

KN_DEFINE_CALL(triangle)
