// The memory that a convolution's next tile needs. The hardware does not fetch it far enough ahead,
// since a kernel reads several pixels side by side, and so each product prefetches a share.
#include "ops/conv/sliding.h"

static const int64_t *strides_of(const kn_sliding_plan *plan, int slot) {
    return slot == KN_SLOT_SRC ? plan->geometry.src_strides : plan->geometry.dst_strides;
}

static int64_t size_along(const kn_sliding_plan *plan, int slot, int a) {
    const kn_axis *axis = &plan->geometry.axes[a];
    return slot == KN_SLOT_SRC ? axis->input : axis->output;
}

// From the first pixel to past the last, if they are channels-last and in order; otherwise 0.
static int64_t span_of(const kn_sliding_plan *plan, int slot) {
    const kn_geometry *g = &plan->geometry;
    const int64_t *strides = strides_of(plan, slot);
    int64_t span = g->groups * (slot == KN_SLOT_SRC ? g->in_channels : g->out_channels);
    for (int a = KN_WIDTH; a >= 0; a--) {
        if (size_along(plan, slot, a) > 1 && (strides[a] < span || strides[a] > 4 * span))
            return 0;
        span += (size_along(plan, slot, a) - 1) * strides[a];
    }
    return kn_is_channels_last(strides)
               ? span * kn_type_bytes(kn_plan_tensor(&plan->base, slot)->type)
               : 0;
}

// Stores stall a kernel less than loads do, so dst must be larger to count. A tile of few products
// has room for only one of the two.
void kn_plan_lookahead(kn_sliding_plan *plan, bool has_many_products) {
    if (kn_tiling_count(&plan->tiling) == 1)
        return;
    const int64_t src = span_of(plan, KN_SLOT_SRC), dst = span_of(plan, KN_SLOT_DST);
    bool fetches_dst = dst > 4 * kn_process.cpu.l2_bytes;
    const bool fetches_src =
        src > kn_process.cpu.l2_bytes / 2 && (has_many_products || !fetches_dst || src > dst / 5);
    fetches_dst &= has_many_products || !fetches_src;
    plan->prefetched_spans[KN_SLOT_SRC] = fetches_src ? src : 0;
    plan->prefetched_spans[KN_SLOT_DST] = fetches_dst ? dst : 0;
}

// Tiles are mostly whole rows, so the next one starts where this one ends, and is as long.
static struct kn_stretch next_stretch(const kn_sliding_work *work, int slot) {
    const kn_sliding_plan *plan = work->plan;
    const int64_t span = plan->prefetched_spans[slot];
    if (!span)
        return (struct kn_stretch){0};
    const kn_box *box = slot == KN_SLOT_SRC ? &work->input_box : &work->box;
    const int64_t *strides = strides_of(plan, slot);
    int64_t end = strides[KN_WIDTH], length = 0;
    for (int a = 0; a < KN_PLACE_AXES; a++) {
        const int64_t size = size_along(plan, slot, a), outputs = plan->geometry.axes[a].output;
        end += kn_clamp(box->start[a] + box->size[a] - 1, 0, size - 1) * strides[a];
        if (work->box.size[a] > 1)
            length = kn_max(length, (int64_t)((double)(size * strides[a]) *
                                              (double)work->box.size[a] / (double)outputs));
    }
    const int64_t bytes = kn_type_bytes(kn_plan_tensor(&plan->base, slot)->type);
    end = kn_clamp(end * bytes, 0, span);
    return (struct kn_stretch){(const char *)work->run->data[slot] + end,
                               kn_min(length * bytes, span - end)};
}

void kn_look_ahead(kn_sliding_work *work) {
    work->ahead[KN_SLOT_SRC] = next_stretch(work, KN_SLOT_SRC);
    work->ahead[KN_SLOT_DST] = next_stretch(work, KN_SLOT_DST);
}

// A product has room for one stream. Those of src come last, so that their lines are the fresher.
void kn_prefetch_ahead(kn_product *product, const kn_sliding_work *work, const kn_panel *panel,
                       double first, double share) {
    const kn_geometry *g = &work->plan->geometry;
    const struct kn_stretch *src = &work->ahead[KN_SLOT_SRC], *dst = &work->ahead[KN_SLOT_DST];
    const double per_channel =
        (double)(src->bytes + dst->bytes) / (double)(g->groups * g->out_channels);
    const int64_t at =
        (int64_t)(per_channel * ((double)panel->channel + first * (double)panel->columns));
    product->prefetch =
        at < dst->bytes || !src->data ? dst->data + at : src->data + (at - dst->bytes);
    product->prefetch_bytes = (int64_t)(per_channel * share * (double)panel->columns);
}
