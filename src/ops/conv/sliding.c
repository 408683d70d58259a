#include "ops/conv/sliding.h"

#include <string.h>

void kn_reserve_source(kn_sliding_plan *plan, int64_t channels) {
    const kn_geometry *g = &plan->geometry;
    if (channels == 0 ||
        (!plan->padded_axes && (kn_is_channels_last(g->src_strides) || channels == 1)))
        return;
    int64_t sizes[KN_PLACE_AXES], floats = kn_pixel_pitch(channels);
    kn_tiling_largest(&plan->tiling, sizes);
    for (int a = 0; a < KN_PLACE_AXES; a++)
        floats =
            kn_saturating_mul(floats, kn_is_padded(plan, a) ? kn_window_span(&g->axes[a], sizes[a])
                                                            : kn_inputs_for(g, a, sizes[a]));
    plan->staged_channels = channels;
    plan->at.staged = kn_reserve(&plan->base.thread_bytes, floats, sizeof(float));
}

void kn_cut_channels(kn_sliding_plan *plan, int64_t groups, int64_t channels, int64_t most) {
    plan->unit_channels = kn_min(channels, most);
    plan->units = groups * kn_ceil_div(channels, plan->unit_channels);
    if (groups == 1)
        plan->last_unit_lacks =
            (double)plan->units - (double)channels / (double)plan->unit_channels;
    kn_tail_fuse(&plan->tail, &plan->base, 1,
                 kn_is_channels_last(plan->geometry.dst_strides) || plan->unit_channels == 1);
}

void kn_reserve_target(kn_sliding_plan *plan) {
    if (plan->tail.writes_dst)
        return;
    int64_t sizes[KN_PLACE_AXES];
    int64_t floats = kn_tiling_largest(&plan->tiling, sizes) * plan->unit_channels;
    plan->at.tile = kn_reserve(&plan->base.thread_bytes, floats, sizeof(float));
    kn_tail_reserve(&plan->tail, &plan->base, floats);
}

static void find_inputs(const kn_sliding_plan *plan, const kn_box *box, kn_box *inputs) {
    const kn_geometry *geometry = &plan->geometry;
    for (int a = 0; a < KN_PLACE_AXES; a++) {
        const kn_axis *axis = &geometry->axes[a];
        int64_t first = box->start[a], last = first + box->size[a] - 1;
        if (geometry->transposed) {
            first = kn_ceil_div(first + axis->before - (kn_reach(axis) - 1), axis->stride);
            last = (last + axis->before) / axis->stride;
        } else {
            first = first * axis->stride - axis->before;
            last = last * axis->stride - axis->before + kn_reach(axis) - 1;
        }
        inputs->start[a] = first;
        inputs->size[a] = last + 1 - first;
        if (!kn_is_padded(plan, a))
            kn_clip_to_input(inputs, geometry, a);
    }
}

// In scratch space if there is a pitch, and otherwise in place.
static void lay_out(kn_image *image, const int64_t *in_place, const kn_box *box, int64_t pitch) {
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
    find_inputs(plan, &work->box, &work->input_box);
    lay_out(&work->source, plan->geometry.src_strides, &work->input_box,
            plan->staged_channels ? kn_pixel_pitch(plan->staged_channels) : 0);
    lay_out(&work->target, plan->geometry.dst_strides, &work->box,
            plan->tail.writes_dst ? 0 : plan->unit_channels);
    work->source_channel = -1;
    if (plan->method->start_tile)
        plan->method->start_tile(work);
}

// With no input channels src and the weights have no data, but their addresses are still formed.
static float *data_or_nothing(void *data) {
    static const float nothing;
    return data ? data : (float *)&nothing;
}

void kn_open_source(kn_sliding_work *work, int64_t channel, int64_t count) {
    if (work->source_channel == channel)
        return;
    work->source_channel = channel;
    const int64_t *strides = work->plan->geometry.src_strides;
    float *src = data_or_nothing(work->run->data[KN_SLOT_SRC]) + channel * strides[KN_CHANNEL];
    work->source.data = src;
    if (!work->plan->staged_channels)
        return;
    work->source.data = (float *)(work->scratch + work->plan->at.staged);
    kn_box box = work->input_box;
    if (work->plan->padded_axes) {
        memset(work->source.data, 0,
               (size_t)(box.size[KN_BATCH] * work->source.strides[KN_BATCH]) * sizeof(float));
        for (int a = 0; a < KN_PLACE_AXES; a++)
            kn_clip_to_input(&box, &work->plan->geometry, a);
    }
    box.size[KN_CHANNEL] = count;
    if (kn_volume(KN_PLACE_AXES, box.size) > 0)
        kn_copy_box(KN_IMAGE_AXES, box.size,
                    work->source.data +
                        (work->source.origin + kn_place_offset(box.start, work->source.strides)),
                    work->source.strides, src + kn_place_offset(box.start, strides), strides);
}

void kn_open_target(kn_sliding_work *work, int64_t channel) {
    const kn_sliding_plan *plan = work->plan;
    int64_t offset = channel * plan->geometry.dst_strides[KN_CHANNEL];
    work->target.data = plan->tail.writes_dst ? (float *)work->run->data[KN_SLOT_DST] + offset
                                              : (float *)(work->scratch + plan->at.tile);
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
    const float *weights;
} sliding_job;

static void sliding_task(const kn_task_range *range, const void *context) {
    const sliding_job *job = context;
    kn_sliding_work work;
    work.plan = (const kn_sliding_plan *)range->run->plan;
    work.run = range->run;
    work.scratch = range->scratch;
    work.weights = job->weights;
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
    sliding_job job = {plan->tiling, NULL};
    void *weights = run->data[KN_SLOT_WEIGHTS];
    if (weights && !kn_plan_tensor(run->plan, KN_SLOT_WEIGHTS)->packing && !plan->packs_by_panel) {
        kn_repack_run(plan->repack, run, run->shared + plan->packed_at, weights);
        weights = run->shared + plan->packed_at;
    }
    job.weights = data_or_nothing(weights);
    kn_tiling_balance(&job.tiling, (double)plan->units - plan->last_unit_lacks, run->threads);
    kn_parallel(run, kn_tiling_count(&job.tiling) * plan->units, sliding_task, &job);
}

kilnn_status kn_sliding_new(const char *operation, const kn_geometry *geometry,
                            const kilnn_tensor *src, const kilnn_tensor *dst, int more,
                            bool repacks, kn_sliding_plan **plan) {
    size_t bytes = sizeof(kn_sliding_plan) + (repacks ? sizeof(kn_repack) : 0);
    kilnn_plan *base;
    KN_TRY(kn_plan_new(operation, bytes, 2 + more, &base));
    kn_plan_add(base, "src", src, KN_INPUT);
    kn_plan_add(base, "dst", dst, KN_OUTPUT);
    base->run = run_method;
    *plan = (kn_sliding_plan *)base;
    (*plan)->geometry = *geometry;
    kn_image_strides(geometry, dst, (*plan)->geometry.dst_strides);
    return KILNN_OK;
}
