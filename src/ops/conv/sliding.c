#include "ops/conv/sliding.h"

void kn_cut_channels(kn_sliding_plan *plan, int64_t groups, int64_t channels, int64_t most) {
    plan->unit_channels = kn_min(channels, most);
    plan->units = groups * kn_ceil_div(channels, plan->unit_channels);
    if (groups == 1)
        plan->last_unit_lacks =
            (double)plan->units - (double)channels / (double)plan->unit_channels;
    kn_tail_fuse(&plan->tail, &plan->base, 1,
                 (kn_is_channels_last(plan->geometry.dst_strides) || plan->unit_channels == 1) &&
                     !plan->needs_tile);
}

void kn_reserve_target(kn_sliding_plan *plan) {
    if (plan->tail.writes_dst)
        return;
    int64_t sizes[KN_PLACE_AXES];
    int64_t floats = kn_tiling_largest(&plan->tiling, sizes) * plan->unit_channels;
    plan->at.tile = kn_reserve(&plan->base.thread_bytes, floats, sizeof(float));
    kn_tail_reserve(&plan->tail, &plan->base, floats);
}

void kn_lay_out(kn_image *image, const int64_t *in_place, const kn_box *box, int64_t pitch) {
    image->strides[KN_CHANNEL] = pitch ? 1 : in_place[KN_CHANNEL];
    for (int a = KN_WIDTH; a >= 0; a--)
        image->strides[a] = !pitch          ? in_place[a]
                            : a == KN_WIDTH ? pitch
                                            : image->strides[a + 1] * box->size[a + 1];
    image->origin = pitch ? -kn_place_offset(box->start, image->strides) : 0;
}

static void start_tile(kn_sliding_work *work, const kn_tiling *tiling, int64_t tile) {
    const kn_sliding_plan *plan = work->plan;
    kn_tiling_box(tiling, tile, &work->box);
    kn_find_source(work);
    kn_lay_out(&work->target, plan->geometry.dst_strides, &work->box,
               plan->tail.writes_dst ? 0 : plan->unit_channels);
    if (kn_looks_ahead(plan))
        kn_look_ahead(work);
    if (plan->method->start_tile)
        plan->method->start_tile(work);
}

void kn_open_target(kn_sliding_work *work, int64_t channel) {
    const kn_sliding_plan *plan = work->plan;
    int64_t offset = channel * plan->geometry.dst_strides[KN_CHANNEL];
    work->target.elements = plan->tail.writes_dst ? kn_element_at(work->run->data[KN_SLOT_DST],
                                                                  kn_target_type(plan), offset)
                                                  : work->scratch + plan->at.tile;
    work->finish = kn_tail_finish(&plan->tail, work->run, offset, channel);
}

void kn_store_tile(const kn_sliding_work *work, int64_t channel, int64_t count, float *tile,
                   const int64_t *strides) {
    kn_box box;
    int64_t tile_strides[KN_IMAGE_AXES];
    for (int a = 0; a < KN_IMAGE_AXES; a++) {
        int axis = kn_tensor_axis(&work->plan->geometry, a);
        if (axis < 0)
            continue;
        box.start[axis] = a == KN_CHANNEL ? channel : work->box.start[a];
        box.size[axis] = a == KN_CHANNEL ? count : work->box.size[a];
        tile_strides[axis] = strides[a];
    }
    kn_tail_store(&work->plan->tail, work->run, &box, tile, tile_strides, work->scratch);
}

void kn_close_target(const kn_sliding_work *work, int64_t channel, int64_t count) {
    if (!work->plan->tail.writes_dst)
        kn_store_tile(work, channel, count, work->target.data, work->target.strides);
}

typedef struct sliding_job {
    kn_tiling tiling;
    kn_conv_operands operands;
} sliding_job;

static void sliding_task(const kn_task_range *range, const void *context) {
    const sliding_job *job = context;
    kn_sliding_work work;
    work.plan = (const kn_sliding_plan *)range->run->plan;
    work.run = range->run;
    work.scratch = range->scratch;
    work.operands = &job->operands;
    const int64_t units = work.plan->units;
    int64_t tile = range->begin / units, unit = range->begin % units;
    for (int64_t item = range->begin; item < range->end; tile++, unit = 0) {
        start_tile(&work, &job->tiling, tile);
        for (; unit < units && item < range->end; unit++, item++) {
            work.items_done = item - range->begin;
            work.plan->method->do_unit(&work, unit);
        }
    }
}

static void run_method(const kn_run *run) {
    const kn_sliding_plan *plan = (const kn_sliding_plan *)run->plan;
    sliding_job job;
    job.tiling = plan->tiling;
    job.operands.src = kn_unscaled_source(run, KN_SLOT_SRC);
    // With no input channels src has no data, but its addresses are still formed.
    if (!job.operands.src.data)
        job.operands.src.data = run->shared;
    job.operands.staged = kn_staged_coding(&job.operands.src.coding, plan->kernel_type);
    kn_start_weights(run, &job.operands);
    kn_tail_start(&plan->tail, run);
    kn_tiling_balance(&job.tiling, (double)plan->units - plan->last_unit_lacks, run->threads);
    kn_parallel(run, kn_tiling_count(&job.tiling) * plan->units, sliding_task, &job);
}

kilnn_status kn_sliding_new(const char *operation, const kn_geometry *geometry, bool is_gradient,
                            const kilnn_tensor *src, const kilnn_tensor *dst, int more,
                            bool repacks, kn_sliding_plan **plan) {
    size_t bytes = sizeof(kn_sliding_plan) + (repacks ? sizeof(kn_repack) : 0);
    kilnn_plan *base;
    KN_TRY(kn_plan_new(operation, bytes, 2 + more, &base));
    kn_plan_add(base, is_gradient ? "dst_grad" : "src", src, KN_INPUT);
    kn_plan_add(base, is_gradient ? "src_grad" : "dst", dst, KN_OUTPUT);
    base->run = run_method;
    *plan = (kn_sliding_plan *)base;
    (*plan)->geometry = *geometry;
    kn_image_strides(geometry, dst, (*plan)->geometry.dst_strides);
    return KILNN_OK;
}
