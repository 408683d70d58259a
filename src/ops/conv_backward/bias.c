// The bias gradient by itself, for when the weight gradient's method does not sum it. Floats take
// a reduction, and s16 a walk of its own, whose sums wrap.
#include "kernels/correlate.h"
#include "ops/conv_backward/gradient.h"
#include "ops/shared/recode.h"

#include <string.h>

enum {
    BLOCK_CHANNELS = 32,
    BLOCK_PIXELS = 512
};

void kn_bias_sum_prepare(kn_bias_sum *sum, kilnn_plan *plan, int slot) {
    const kilnn_tensor *image = kn_plan_tensor(plan, slot);
    sum->slot = slot;
    if (image->type != KILNN_S16) {
        kn_reduction_prepare(&sum->reduction, plan, KILNN_REDUCE_SUM, image, ~KN_AXIS(1),
                             (int64_t[KILNN_MAX_RANK]){[1] = 1});
        sum->reduction.dst_type = KILNN_F32;
    } else if (kn_element_count(image) > 0) {
        for (int axis = 0; axis < image->rank; axis++)
            kn_tiling_add(&sum->tiling, axis == 1 ? 1 : image->shape[axis], 1);
        kn_tiling_limit(&sum->tiling, BLOCK_PIXELS, NULL);
        sum->pixels_at =
            kn_reserve(&plan->thread_bytes, BLOCK_PIXELS, BLOCK_CHANNELS * sizeof(int32_t));
        plan->cycles += KN_TRANSPOSE_CYCLES * (double)kn_element_count(image);
    }
}

typedef struct bias_job {
    const kn_bias_sum *sum;
    float *sums;
} bias_job;

static void add_box(const kn_task_range *range, const bias_job *job, const kn_box *box) {
    const kilnn_tensor *image = kn_plan_tensor(range->run->plan, job->sum->slot);
    const int64_t channels = box->size[1];
    int64_t strides[KN_IMAGE_AXES] = {[1] = 1}, pixels = 1, offset = 0;
    for (int axis = image->rank - 1; axis >= 0; axis--) {
        offset += box->start[axis] * image->strides[axis];
        if (axis != 1) {
            strides[axis] = pixels * channels;
            pixels *= box->size[axis];
        }
    }
    float *staged = (float *)(range->scratch + job->sum->pixels_at);
    kn_recode_box(image->rank, box->size, kn_plain(staged, KILNN_S32), strides,
                  kn_coded_at(kn_coded_operand(range->run, job->sum->slot), offset),
                  image->strides);
    kn_add_rows(KILNN_S32, job->sums + box->start[1], staged, channels, pixels, channels);
}

static void sum_channels(const kn_task_range *range, const void *context) {
    const bias_job *job = context;
    const int64_t channels = kn_plan_tensor(range->run->plan, job->sum->slot)->shape[1];
    for (int64_t index = 0; index < kn_tiling_count(&job->sum->tiling); index++) {
        kn_box box;
        kn_tiling_box(&job->sum->tiling, index, &box);
        for (int64_t block = range->begin; block < range->end; block++) {
            box.start[1] = block * BLOCK_CHANNELS;
            box.size[1] = kn_min(BLOCK_CHANNELS, channels - box.start[1]);
            add_box(range, job, &box);
        }
    }
}

void kn_bias_sum_run(const kn_bias_sum *sum, const kn_run *run, float *sums) {
    const kilnn_tensor *image = kn_plan_tensor(run->plan, sum->slot);
    if (image->type != KILNN_S16) {
        kn_reduction_run(&sum->reduction, run, sums, run->data[sum->slot]);
        return;
    }
    memset(sums, 0, (size_t)image->shape[1] * sizeof *sums);
    if (run->data[sum->slot])
        kn_parallel(run, kn_ceil_div(image->shape[1], BLOCK_CHANNELS), sum_channels,
                    &(bias_job){sum, sums});
}
