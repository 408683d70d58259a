#include "kernels/norm_rows.h"
#include "ops/norm/engine.h"

#include <math.h>
#include <string.h>

static void add_moments(kn_norm_walk *walk, const kn_norm_place *at, int64_t seen) {
    const kn_norm_plan *plan = walk->plan;
    const int64_t c = at->channel - walk->channel;
    kn_norm_tile tile = kn_norm_tile_at(walk, at);
    kn_norm_expect(walk, KN_NORM_DST, at, &tile);
    walk->plan->tiles->add_moments(&tile, plan->kind != KILNN_NORM_RMS, seen, walk->ch.first + c,
                                   walk->ch.second + c);
}

static void join_parts(const kn_norm_walk *walk) {
    const kn_norm_plan *plan = walk->plan;
    double *mean = walk->ch.first, *squares = walk->ch.second, seen = 0;
    for (int64_t part = 0; part < plan->parts; part++) {
        const double *kept = kn_norm_part_sums(walk, part);
        const double values = (double)kn_norm_part_depth(plan, part);
        const double share = values / (seen + values);
        for (int64_t c = 0; c < walk->ch.count; c++) {
            double move = kept[c] - mean[c];
            mean[c] += move * share;
            squares[c] += kept[plan->slab_channels + c] + move * move * (share * seen);
        }
        seen += values;
    }
}

// Gives each channel the moments of its whole group.
static void join_groups(const kn_norm_walk *walk) {
    const int64_t group = walk->plan->group;
    const double depth = (double)kn_norm_depth(walk->plan);
    for (int64_t c = 0; c < walk->ch.count; c += group) {
        double *means = walk->ch.first + c, *squares = walk->ch.second + c, mean = 0, total = 0;
        for (int64_t i = 0; i < group; i++)
            mean += means[i];
        mean /= (double)group;
        for (int64_t i = 0; i < group; i++)
            total += squares[i] + (means[i] - mean) * (means[i] - mean) * depth;
        for (int64_t i = 0; i < group; i++) {
            means[i] = mean;
            squares[i] = total;
        }
    }
}

static void write_statistic(const kn_norm_walk *walk, kn_norm_slot slot, const float *channels) {
    if (!walk->run->data[slot])
        return;
    float *values = kn_norm_array(walk->run, slot) + kn_norm_first_statistic(walk);
    const int64_t count = walk->ch.count, group = walk->plan->group;
    if (group == 1)
        memcpy(values, channels, (size_t)count * sizeof(float));
    else
        for (int64_t c = 0; c < count; c += group)
            *values++ = channels[c];
}

static void update_running(const kn_norm_walk *walk, kn_norm_slot slot, const float *channels) {
    if (!walk->run->data[slot])
        return;
    float *running = kn_norm_array(walk->run, slot) + walk->channel;
    const double momentum = walk->plan->momentum, depth = (double)kn_norm_depth(walk->plan);
    const double weight = slot == KN_NORM_RUNNING_MEAN ? momentum : momentum * depth / (depth - 1);
    for (int64_t c = 0; c < walk->ch.count; c++)
        running[c] = (float)((1 - momentum) * running[c] + weight * channels[c]);
}

static void write_statistics(const kn_norm_walk *walk) {
    write_statistic(walk, KN_NORM_MEAN, walk->ch.centre);
    write_statistic(walk, KN_NORM_VARIANCE, walk->ch.variance);
    write_statistic(walk, KN_NORM_INVERSE_DEVIATION, walk->ch.inverse_deviation);
    update_running(walk, KN_NORM_RUNNING_MEAN, walk->ch.centre);
    update_running(walk, KN_NORM_RUNNING_VARIANCE, walk->ch.variance);
}

static void compute_statistics(kn_norm_walk *walk) {
    const kn_norm_plan *plan = walk->plan;
    if (plan->parts > 1)
        join_parts(walk);
    else
        kn_norm_each_tile(walk, 0, add_moments);
    if (plan->group > 1)
        join_groups(walk);
    kn_norm_kernels()->settle_moments(&walk->ch, plan->group * kn_norm_depth(plan));
    kn_norm_kernels()->invert_deviation(&walk->ch, plan->epsilon);
}

static void settle_slab(kn_norm_walk *walk, int64_t slab) {
    kn_norm_enter(walk, slab);
    if (!walk->plan->uses_given_statistics)
        compute_statistics(walk);
    kn_norm_kernels()->settle_map(&walk->ch, kn_norm_by_channel(walk, KN_NORM_SCALE),
                                  kn_norm_by_channel(walk, KN_NORM_SHIFT));
}

static void normalize(kn_norm_walk *walk, const kn_norm_place *at, int64_t seen) {
    (void)seen;
    const kn_tail *tail = &walk->plan->tail;
    kn_norm_tile tile = kn_norm_tile_at(walk, at);
    tile.out = kn_norm_sheet(walk, KN_NORM_DST, at);
    const char *dst = walk->run->data[KN_NORM_DST];
    const int64_t bytes = walk->plan->type == KILNN_BF16 ? 2 : 4;
    if (tail->fused_count)
        tile.finish = kn_tail_finish(
            tail, walk->run, tail->writes_dst ? ((char *)tile.out.data - dst) / bytes : 0, 0);
    walk->plan->tiles->normalize(&tile);
    if (!tail->writes_dst)
        kn_norm_write(walk, KN_NORM_DST, at, tile.out);
}

static void normalize_parts(const kn_task_range *range, const void *context) {
    (void)context;
    kn_norm_walk walk = kn_norm_start(range);
    const kn_norm_plan *plan = walk.plan;
    for (int64_t i = range->begin; i < range->end; i++) {
        const int64_t item = kn_norm_item(range, i);
        const int64_t slab = item / plan->parts, part = item % plan->parts;
        if (slab != walk.slab)
            settle_slab(&walk, slab);
        if (part == 0 && !plan->uses_given_statistics)
            write_statistics(&walk);
        kn_norm_each_tile(&walk, part, normalize);
    }
}

static void normalize_whole_rows(const kn_task_range *range, const void *context) {
    const kn_norm_plan *plan = context;
    const kn_run *run = range->run;
    const int64_t first = range->begin, x_step = plan->access[KN_NORM_SRC].channel_stride,
                  out_step = plan->access[KN_NORM_DST].channel_stride;
    const kn_coded x = kn_coded_at(kn_coded_operand(run, KN_NORM_SRC), first * x_step),
                   out = kn_coded_at(kn_coded_operand(run, KN_NORM_DST), first * out_step);
    kn_norm_row_kernels()->normalize(&(kn_norm_rows){
        range->end - first, plan->positions.size, x.data, out.data, x_step, out_step, x.coding,
        out.coding, plan->kind != KILNN_NORM_RMS, plan->epsilon, kn_norm_array(run, KN_NORM_SCALE),
        kn_norm_array(run, KN_NORM_SHIFT), kn_norm_array_from(run, KN_NORM_MEAN, first),
        kn_norm_array_from(run, KN_NORM_VARIANCE, first),
        kn_norm_array_from(run, KN_NORM_INVERSE_DEVIATION, first)});
}

static void run_whole_rows(const kn_run *run) {
    const kn_norm_plan *plan = (const kn_norm_plan *)run->plan;
    kn_norm_gather_arrays(run);
    kn_parallel(run, plan->channels.size, normalize_whole_rows, plan);
    kn_norm_scatter_arrays(run);
}

static void run_forward(const kn_run *run) {
    const kn_norm_plan *plan = (const kn_norm_plan *)run->plan;
    if (!run->data[KN_NORM_SRC]) {
        for (int slot = KN_NORM_MEAN; slot < KN_NORM_SCALE; slot++)
            kn_norm_fill(run, slot, NAN);
        return;
    }
    kn_norm_gather_arrays(run);
    if (plan->parts > 1 && !plan->uses_given_statistics)
        kn_norm_sum_parts(run, add_moments);
    kn_parallel(run, plan->slabs * plan->parts, normalize_parts, NULL);
    kn_norm_scatter_arrays(run);
}

static kilnn_status read_problem(const kilnn_norm_args *args, kn_norm_problem *problem) {
    KN_REQUIRE_POINTER("norm", args);
    *problem = (kn_norm_problem){.operation = "norm",
                                 .kind = args->kind,
                                 .inner_axes = args->inner_axes,
                                 .groups = args->groups,
                                 .epsilon = args->epsilon,
                                 .uses_given_statistics = args->uses_given_statistics,
                                 .tensors = {
                                     [KN_NORM_SRC] = &args->src,
                                     [KN_NORM_DST] = &args->dst,
                                     [KN_NORM_MEAN] = &args->mean,
                                     [KN_NORM_VARIANCE] = &args->variance,
                                     [KN_NORM_INVERSE_DEVIATION] = &args->inverse_deviation,
                                     [KN_NORM_SCALE] = &args->scale,
                                     [KN_NORM_SHIFT] = &args->shift,
                                     [KN_NORM_RUNNING_MEAN] = &args->running_mean,
                                     [KN_NORM_RUNNING_VARIANCE] = &args->running_variance,
                                 }};
    return kn_norm_check_src(problem);
}

static kilnn_status check_running(const kilnn_norm_args *args) {
    const bool has_variance = kn_is_given(&args->running_variance);
    if (!has_variance && !kn_is_given(&args->running_mean))
        return KILNN_OK;
    if (args->kind != KILNN_NORM_BATCH || args->uses_given_statistics)
        return KN_INVALID("norm",
                          "%s is given, but only a batch norm that computes its statistics "
                          "updates it; for inference, give mean and variance",
                          has_variance ? "running_variance" : "running_mean");
    if (!isfinite(args->momentum) || args->momentum == 0)
        return KN_INVALID("norm",
                          "momentum is %g, but must be finite and not 0; to keep the running "
                          "statistics as they are, leave them out",
                          args->momentum);
    if (has_variance && args->src.shape[1] && kn_element_count(&args->src) == args->src.shape[1])
        return KN_INVALID("norm",
                          "src %s has 1 value per channel, but running_variance needs at least 2",
                          kn_shape_text(&args->src).text);
    return KILNN_OK;
}

static void plan_work(kn_norm_plan *plan, const kn_norm_problem *problem) {
    kn_tail if_direct = plan->tail;
    if_direct.stores = KN_STORES_FLOATS;
    kn_tail_fuse(&if_direct, &plan->base, -1, true);
    kn_norm_choose_blocks(plan, problem, !if_direct.writes_dst, if_direct.writes_dst);
    if (!plan->tail.count && kn_norm_choose_whole_rows(plan)) {
        plan->base.run = run_whole_rows;
        plan->base.thread_bytes = 0;
        return;
    }
    plan->tail.stores = plan->type == KILNN_BF16 ? KN_STORES_FLOATS : KN_STORES_F32;
    kn_norm_access *dst = &plan->access[KN_NORM_DST];
    kn_tail_fuse(&plan->tail, &plan->base, -1, dst->is_direct);
    if (dst->is_direct && !plan->tail.writes_dst)
        *dst = (kn_norm_access){.copy_offset = kn_norm_reserve_tile(plan)};
    // Each tile of results may replace the copy of src that it comes from.
    if (!dst->is_direct && !plan->access[KN_NORM_SRC].is_direct)
        dst->copy_offset = plan->access[KN_NORM_SRC].copy_offset;
    kn_tail_reserve(&plan->tail, &plan->base, plan->channels.block * plan->positions.block);
}

kilnn_status kilnn_norm_shape(const kilnn_norm_args *args, kilnn_list *shape) {
    KN_REQUIRE_POINTER("norm", shape);
    kn_norm_problem problem;
    KN_TRY(read_problem(args, &problem));
    *shape = problem.shape;
    return KILNN_OK;
}

kilnn_status kilnn_norm_statistics_shape(const kilnn_norm_args *args, kilnn_list *shape) {
    KN_REQUIRE_POINTER("norm", shape);
    kn_norm_problem problem;
    KN_TRY(read_problem(args, &problem));
    *shape = problem.statistics_shape;
    return KILNN_OK;
}

kilnn_status kilnn_norm_plan(const kilnn_norm_args *args, kilnn_plan **plan) {
    KN_REQUIRE_POINTER("norm", plan);
    kn_norm_problem problem;
    KN_TRY(read_problem(args, &problem));
    KN_TRY(check_running(args));
    KN_TRY(kn_norm_check_operands(&problem));
    KN_TRY(kn_check_post("norm", &args->post, &problem.shape));
    kn_norm_plan *norm;
    KN_TRY(kn_norm_new(&problem, args->post.count, &norm));
    norm->momentum = args->momentum;
    norm->base.run = run_forward;
    kn_tail_init(&norm->tail, &norm->base, &args->post, KN_NORM_DST, KN_NO_SLOT, 0);
    if (kn_element_count(&args->src))
        plan_work(norm, &problem);
    return kn_plan_finish(&norm->base, plan);
}

KN_DEFINE_CALL(norm)
