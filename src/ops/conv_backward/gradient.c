// Parts and their boxes: cutting the work, sharing it out, and adding up.
#include "ops/conv_backward/gradient.h"

#include "kernels/correlate.h"

enum {
    MOST_PARTS = 64,
    MOST_EXTRA_FLOATS = 1 << 24,
    ADDING_BLOCK = 16384
};

// A further part costs about half a cycle per weight, and they may add a few percent together.
static bool affords(const kn_gradient_plan *plan, int64_t parts) {
    double extra = (double)(parts - 1) * (double)kn_weight_count(&plan->geometry);
    return extra <= MOST_EXTRA_FLOATS && 20 * extra + 10000 * (double)parts <= plan->base.cycles;
}

void kn_gradient_cut(kn_gradient_plan *plan, int64_t *sizes) {
    const kn_geometry *g = &plan->geometry;
    const int64_t most =
        kn_clamp(kn_tiling_count(&plan->tiling), plan->units < 4 ? 2 : 1, MOST_PARTS);
    int parts = 1;
    while (2 * parts <= most && affords(plan, 2 * parts))
        parts *= 2;
    // Boxes keep their size, unless that would leave two threads unequal shares.
    if (plan->units % 2 || parts > 2)
        kn_tiling_balance(&plan->tiling, 1, (int)kn_min(parts, 2));
    plan->parts = kn_min(parts, kn_tiling_count(&plan->tiling));

    int64_t *shared = &plan->base.shared_bytes;
    plan->later_sums_at = kn_reserve(shared, (plan->parts - 1) * kn_weight_count(g), sizeof(float));
    if (plan->sums_bias)
        plan->bias_sums_at = kn_reserve(shared, plan->parts * kn_coarse_channels(g), sizeof(float));
    const double box_bytes =
        (double)kn_tiling_largest(&plan->tiling, sizes) * kn_bytes_per_pixel(plan);
    plan->fetches = kn_exceeds_caches(plan) && box_bytes < 1.1 * (double)kn_process.cpu.l2_bytes &&
                    kn_input_pixels(g) <= 1.2 * kn_output_pixels(g) * (double)kn_tap_count(g);
    plan->at.segments =
        kn_reserve(&plan->base.thread_bytes, kn_volume(KN_WIDTH, sizes), sizeof(kn_segment));
}

void kn_for_each_box(kn_gradient_work *work, kn_gradient_step *step) {
    const kn_gradient_plan *plan = work->plan;
    const int64_t boxes = kn_tiling_count(&plan->tiling);
    const int64_t first = kn_split(boxes, plan->parts, work->part);
    for (int64_t box = first; box < kn_split(boxes, plan->parts, work->part + 1); box++) {
        kn_tiling_box(&plan->tiling, box, &work->box);
        work->adds = box > first;
        if (plan->fetches && 2 * (work->end_unit - work->first_unit) + 1 >= plan->units) {
            kn_fetch_pixels(work, KN_SLOT_COARSE);
            kn_fetch_pixels(work, KN_SLOT_FINE);
        }
        step(work);
    }
}

void kn_add_to_bias(const kn_gradient_work *work, const kn_pixels *coarse, int64_t channel,
                    int64_t count) {
    if (!work->plan->sums_bias)
        return;
    float *sums = work->bias_sums + channel;
    kn_product rows = {.columns = count, .b_data = coarse->elements, .c = sums};
    rows.finish.addend = work->adds ? sums : NULL;
    kn_walk walk = kn_coarse_walk(coarse, &work->box);
    kn_list_rows(work, work->box.size, &walk, &walk, &rows);
    kn_correlate()->sum_rows(&rows, work->plan->pixel_type);
}

static float *shared_floats(const kn_run *run, int64_t at) {
    return (float *)(run->shared + at);
}

static void sum_parts(const kn_task_range *range, const void *first_sums) {
    const kn_gradient_plan *plan = (const kn_gradient_plan *)range->run->plan;
    const kn_geometry *g = &plan->geometry;
    kn_gradient_work work = {.plan = plan, .run = range->run, .scratch = range->scratch};
    for (int64_t item = range->begin; item < range->end; item += work.end_unit - work.first_unit) {
        work.part = item / plan->units;
        work.first_unit = item % plan->units;
        work.end_unit = kn_min(plan->units, work.first_unit + range->end - item);
        work.sums = (float *)first_sums;
        if (work.part > 0)
            work.sums =
                shared_floats(work.run, plan->later_sums_at) + (work.part - 1) * kn_weight_count(g);
        if (plan->sums_bias)
            work.bias_sums =
                shared_floats(work.run, plan->bias_sums_at) + work.part * kn_coarse_channels(g);
        kn_for_each_box(&work, plan->add_box);
        if (plan->end_part)
            plan->end_part(&work);
    }
}

void kn_add_rows(kilnn_type type, float *sums, const float *rows, int64_t step, int64_t count,
                 int64_t columns) {
    const kn_product product = {.columns = columns,
                                .b = rows,
                                .b_step = step,
                                .segments = &(kn_segment){0, 0, count},
                                .segment_count = 1,
                                .c = sums,
                                .finish.addend = sums};
    kn_correlate()->sum_rows(&product, type);
}

static void add_up_weights(const kn_task_range *range, const void *first_sums) {
    const kn_gradient_plan *plan = (const kn_gradient_plan *)range->run->plan;
    const int64_t count = kn_weight_count(&plan->geometry), first = range->begin * ADDING_BLOCK;
    kn_add_rows(plan->sums_type, (float *)first_sums + first,
                shared_floats(range->run, plan->later_sums_at) + first, count, plan->parts - 1,
                kn_min(count, range->end * ADDING_BLOCK) - first);
}

void kn_gradient_run(const kn_run *run, float *sums) {
    const kn_gradient_plan *plan = (const kn_gradient_plan *)run->plan;
    kn_parallel(run, plan->parts * plan->units, sum_parts, sums);
    if (plan->parts == 1)
        return;
    kn_parallel(run, kn_ceil_div(kn_weight_count(&plan->geometry), ADDING_BLOCK), add_up_weights,
                sums);
    if (plan->sums_bias) {
        const int64_t channels = kn_coarse_channels(&plan->geometry);
        float *bias = shared_floats(run, plan->bias_sums_at);
        kn_add_rows(plan->sums_type, bias, bias + channels, channels, plan->parts - 1, channels);
    }
}
