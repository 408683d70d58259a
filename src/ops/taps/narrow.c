// Taking tensors of a narrow type through a kernel as they are.
#include "ops/taps/plan.h"

#include <math.h>

enum {
    CHANNEL_GRANULE = 64
};

typedef struct job {
    kn_tiling tiling; // by image axis
    const kn_tap_codings *codings;
} job;

static bool has_adjacent_channels(const kn_tap_plan *plan) {
    return plan->source.strides[KN_CHANNEL] == 1 && plan->values.strides[KN_CHANNEL] == 1 &&
           (!plan->block.index_bytes || plan->indices.strides[KN_CHANNEL] == 1);
}

static int64_t places_spanned(const kn_tap_plan *plan) {
    int64_t places = 0;
    for (int axis = 0; axis < KN_TAP_AXES; axis++)
        places += (plan->most_taps[axis] - 1) * plan->block.axes[axis].step *
                  plan->block.axes[axis].pitch;
    return places;
}

void kn_choose_narrow_kernel(kn_tap_plan *plan) {
    const kilnn_type type = kn_plan_tensor(&plan->base, KN_TAP_FROM)->type;
    const kn_pixel_method method = plan->pixel_method;
    const int64_t channels = plan->sizes[KN_CHANNEL];
    if (type == KILNN_F32 || type != kn_plan_tensor(&plan->base, KN_TAP_TO)->type ||
        plan->tail.count || !kn_choose_pixel_kernels(plan, type, channels, &plan->narrow))
        return;
    // s32 would not be exact otherwise, and is taken one channel at a time if need be.
    if (type != KILNN_S32 && method < KN_ROUTED &&
        (!has_adjacent_channels(plan) || plan->method != KN_ALONG_CHANNELS ||
         (method == KN_LOCATED && places_spanned(plan) > UINT16_MAX)))
        return;
    plan->has_narrow_kernel = true;
    plan->base.kernel = "taps_narrow";
}

// A tensor that is written starts at the box, and one that is read at its first plane.
static char *place(const kn_run *run, int slot, const int64_t *strides, const kn_box *box,
                   kn_tap_strides *placed) {
    const bool is_read = run->plan->operands[slot].use == KN_INPUT;
    int64_t offset = 0;
    for (int a = 0; a < KN_IMAGE_AXES; a++)
        if (!is_read || a == KN_BATCH || a == KN_CHANNEL)
            offset += box->start[a] * strides[a];
    *placed = (kn_tap_strides){strides[KN_BATCH],
                               {strides[KN_DEPTH], strides[KN_HEIGHT], strides[KN_WIDTH]}};
    return kn_element_at(run->data[slot], kn_plan_tensor(run->plan, slot)->type, offset);
}

static void task(const kn_task_range *range, const void *context) {
    const job *work = context;
    const kn_run *run = range->run;
    const kn_tap_plan *plan = (const kn_tap_plan *)run->plan;
    kn_tap_block b = plan->block;
    b.rows = (kn_tap_row *)(range->scratch + plan->rows_at);
    for (int64_t item = range->begin; item < range->end; item++) {
        kn_box box;
        kn_tiling_box(&work->tiling, item, &box);
        b.planes = box.size[KN_BATCH];
        b.channels = has_adjacent_channels(plan) ? box.size[KN_CHANNEL] : 1;
        const int64_t moved =
            kn_place_block(plan, &box, &b) * kn_type_bytes(work->codings->src.type);
        for (int64_t c = 0; c < box.size[KN_CHANNEL];
             c += b.channels, box.start[KN_CHANNEL] += b.channels) {
            b.src_bytes =
                place(run, KN_TAP_FROM, plan->source.strides, &box, &b.src_strides) + moved;
            b.dst_bytes = place(run, KN_TAP_TO, plan->values.strides, &box, &b.dst_strides);
            if (b.index_bytes)
                b.indices =
                    place(run, KN_TAP_INDICES, plan->indices.strides, &box, &b.index_strides);
            kn_run_pixels(plan, &b, work->codings, range->scratch);
        }
    }
}

static bool has_inner_zero_point(const kn_coding *bytes) {
    const float lowest = bytes->type == KILNN_S8 ? INT8_MIN : 0;
    return bytes->zero_point >= lowest && bytes->zero_point <= lowest + UINT8_MAX;
}

static bool codings_suit(kn_pixel_method method, const kn_coding *src, const kn_coding *dst) {
    if (kn_is_in(src->type, KN_FLOATS))
        return !src->is_scaled && !dst->is_scaled;
    if (method <= KN_LOCATED)
        return kn_same_coding(src, dst);
    const float ratio = fabsf(src->scale / dst->scale);
    return has_inner_zero_point(src) && has_inner_zero_point(dst) && ratio > 0x1p-40F &&
           ratio < 0x1p40F;
}

bool kn_try_narrow_kernel(const kn_run *run, const kn_tap_codings *codings) {
    const kn_tap_plan *plan = (const kn_tap_plan *)run->plan;
    if (!codings_suit(plan->pixel_method, &codings->src, &codings->dst))
        return false;
    job work = {.codings = codings};
    const int64_t channels = plan->sizes[KN_CHANNEL];
    const int64_t granule =
        channels % CHANNEL_GRANULE % plan->narrow.line.granule ? channels : CHANNEL_GRANULE;
    for (int a = 0; a < KN_IMAGE_AXES; a++)
        kn_tile_unfolded(&work.tiling, plan, a, a == KN_CHANNEL ? granule : 1);
    kn_tiling_balance(&work.tiling, 1, run->threads);
    kn_parallel(run, kn_tiling_count(&work.tiling), task, &work);
    return true;
}
