// Taking tensors of a narrow type through a kernel as they are.
#include "ops/taps/plan.h"

enum {
    CHANNEL_GRANULE = 64,
    FEW_LINES = 4
};

typedef struct job {
    kn_tiling tiling; // by image axis
    const kn_tap_codings *codings;
} job;

static bool has_adjacent_channels(const kn_tap_plan *plan) {
    return plan->source.strides[KN_CHANNEL] == 1 && plan->values.strides[KN_CHANNEL] == 1 &&
           (!plan->block.index_bytes || plan->indices.strides[KN_CHANNEL] == 1);
}

static bool only_copies(const kn_tap_plan *plan) {
    for (int axis = 0; axis < KN_TAP_AXES; axis++) {
        const kn_taps *taps = plan->block.axes[axis].taps;
        for (int64_t i = 0; i < plan->sizes[KN_DEPTH + axis]; i++)
            if (taps[i].count != 1 || taps[i].weights[0] != 1)
                return false;
    }
    return plan->block.kind == KN_TAP_BLEND;
}

static kn_narrow_method method_of(const kn_tap_plan *plan) {
    const kn_tap_kind kind = plan->block.kind;
    return kind == KN_TAP_ARGMAX                     ? KN_LOCATED
           : kind == KN_TAP_MAX || only_copies(plan) ? KN_LARGEST
           : plan->block.divides                     ? KN_AVERAGE
                                                     : KN_WEIGHTED;
}

static int64_t places_spanned(const kn_tap_plan *plan) {
    int64_t places = 0;
    for (int axis = 0; axis < KN_TAP_AXES; axis++)
        places += (plan->most_taps[axis] - 1) * plan->block.axes[axis].step *
                  plan->block.axes[axis].pitch;
    return places;
}

static bool windows_suit(const kn_tap_plan *plan, kilnn_type type) {
    const int64_t taps = kn_volume(KN_TAP_AXES, plan->most_taps);
    switch (plan->narrow_method) {
    case KN_LOCATED:
        return places_spanned(plan) <= UINT16_MAX;
    case KN_AVERAGE:
        return taps <= (kn_is_in(type, KN_BYTES) ? KN_MOST_BYTE_TAPS : KN_SHORT_SUM);
    case KN_WEIGHTED: // a blend of f32 shares its columns, and gains where this kernel wastes work
        return taps <= KN_SHORT_SUM && (plan->block.kind != KN_TAP_BLEND ||
                                        (plan->sizes[KN_CHANNEL] >= 2 * kn_tap_channels()->lanes &&
                                         kn_volume(KN_WIDTH, plan->sizes) >= FEW_LINES));
    default:
        return true;
    }
}

void kn_choose_narrow_kernel(kn_tap_plan *plan) {
    const kilnn_type type = kn_plan_tensor(&plan->base, KN_TAP_FROM)->type;

    if (type == KILNN_F32 || type != kn_plan_tensor(&plan->base, KN_TAP_TO)->type ||
        plan->tail.count || plan->block.kind == KN_TAP_ROUTE)
        return;
    // s32 would not be exact otherwise, and is taken one channel at a time if need be.
    if (type != KILNN_S32 && !has_adjacent_channels(plan))
        return;
    plan->narrow_method = method_of(plan);
    plan->has_narrow_kernel =
        kn_tap_narrow()->takes(plan->narrow_method, type, plan->sizes[KN_CHANNEL]) &&
        (type == KILNN_S32 || windows_suit(plan, type));
    if (plan->has_narrow_kernel)
        plan->base.kernel = "taps_narrow";
}

// A tensor that is written starts at the box, and one that is read at its first plane.
static char *place(const kn_run *run, int slot, const int64_t *strides, const kn_box *box,
                   kn_tap_strides *placed) {
    int64_t offset = 0;
    for (int a = 0; a < KN_IMAGE_AXES; a++)
        if (slot != KN_TAP_FROM || a == KN_BATCH || a == KN_CHANNEL)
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
        for (int axis = 0; axis < KN_TAP_AXES; axis++) {
            b.start[axis] = box.start[KN_DEPTH + axis];
            b.size[axis] = box.size[KN_DEPTH + axis];
        }
        for (int64_t c = 0; c < box.size[KN_CHANNEL];
             c += b.channels, box.start[KN_CHANNEL] += b.channels) {
            b.src_bytes = place(run, KN_TAP_FROM, plan->source.strides, &box, &b.src_strides);
            b.dst_bytes = place(run, KN_TAP_TO, plan->values.strides, &box, &b.dst_strides);
            if (b.index_bytes)
                b.indices =
                    place(run, KN_TAP_INDICES, plan->indices.strides, &box, &b.index_strides);
            kn_tap_narrow()->run(plan->narrow_method, &b, work->codings);
        }
    }
}

bool kn_try_narrow_kernel(const kn_run *run, const kn_tap_codings *codings) {
    const kn_tap_plan *plan = (const kn_tap_plan *)run->plan;
    const bool is_scaled = codings->src.is_scaled || codings->dst.is_scaled;
    if (is_scaled && kn_is_in(codings->src.type, KN_FLOATS))
        return false;
    if (plan->narrow_method <= KN_LOCATED && !kn_same_coding(&codings->src, &codings->dst))
        return false;
    job work = {.codings = codings};
    const int64_t channels = plan->sizes[KN_CHANNEL];
    const int64_t granule = channels % CHANNEL_GRANULE ? channels : CHANNEL_GRANULE;
    for (int a = 0; a < KN_IMAGE_AXES; a++)
        kn_tiling_add(&work.tiling, plan->sizes[a], a == KN_CHANNEL ? granule : 1);
    kn_tiling_balance(&work.tiling, 1, run->threads);
    kn_parallel(run, kn_tiling_count(&work.tiling), task, &work);
    return true;
}
