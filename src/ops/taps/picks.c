// The loads and permutations that bring each lane of a row of outputs its taps.
#include "ops/taps/plan.h"

#include <string.h>

// The next tap of one lane.
typedef struct lane {
    int64_t offset, left, place;
    const float *weight;
} lane;

typedef struct lister {
    const kn_tap_block *block;
    int lanes;
    int64_t stride;          // from tap to tap
    int64_t lowest, highest; // offsets in a row of src
    kn_piece *piece;
    kn_pick *pick;
    lane next[KN_MOST_LANES];
} lister;

static int64_t pixel_channels(const kn_tap_plan *plan) {
    return plan->is_interleaved ? plan->sizes[KN_CHANNEL] : 1;
}

void kn_reserve_picks(kn_tap_plan *plan) {
    int64_t *bytes = &plan->base.thread_bytes, outputs = plan->strip * pixel_channels(plan);
    int64_t taps = outputs * plan->most_taps[KN_TAP_WIDTH];
    plan->vectors_at =
        kn_reserve(bytes, kn_ceil_div(outputs, kn_tap_picks()->lanes), sizeof(kn_pick_vector));
    plan->pieces_at = kn_reserve(bytes, taps, sizeof(kn_piece));
    plan->picks_at = kn_reserve(bytes, taps, sizeof(kn_pick));
}

// Gives each lane its next tap, if that is in the piece. Returns whether some lane has yet another.
static bool add_pick(lister *l, const kn_piece *piece) {
    const kn_tap_axis *width = &l->block->axes[KN_TAP_WIDTH];
    kn_pick *pick = l->pick++;
    memset(pick->lanes, -1, sizeof pick->lanes);
    memset(pick->weights, 0, sizeof pick->weights);
    bool has_more = false;
    for (int i = 0; i < l->lanes; i++) {
        lane *at = &l->next[i];
        if (!at->left || (uint64_t)(at->offset - piece->offset) >= (uint64_t)piece->count)
            continue;
        pick->lanes[i] = (int32_t)(at->offset - piece->offset);
        if (l->block->kind == KN_TAP_ARGMAX)
            pick->places[i] = (int32_t)at->place;
        else
            pick->weights[i] = *at->weight;
        if (--at->left == 0)
            continue;
        at->offset += l->stride;
        at->place += width->step;
        at->weight += width->weight_step;
        has_more |= (uint64_t)(at->offset - piece->offset) < (uint64_t)piece->count;
    }
    return has_more;
}

// The next piece starts at the tap that is furthest behind. Returns false if none is left.
static bool add_piece(lister *l) {
    const int64_t sign = l->stride < 0 ? -1 : 1;
    int64_t behind = INT64_MAX;
    for (int i = 0; i < l->lanes; i++)
        if (l->next[i].left)
            behind = kn_min(behind, sign * l->next[i].offset);
    if (behind == INT64_MAX)
        return false;
    kn_piece *piece = l->piece++;
    // At the end of a row the piece moves back, since whole loads are the fastest.
    int64_t offset = sign > 0 ? behind : -behind - (l->lanes - 1);
    piece->offset = kn_clamp(offset, l->lowest, l->highest - (l->lanes - 1));
    piece->count = (int)kn_min(l->highest - piece->offset + 1, l->lanes);
    piece->picks = l->pick;
    while (add_pick(l, piece)) {
    }
    piece->picks_end = l->pick;
    return true;
}

const kn_pick_vector *kn_list_picks(const kn_tap_plan *plan, const kn_tap_block *block,
                                    char *scratch) {
    const kn_tap_axis *width = &block->axes[KN_TAP_WIDTH];
    const int64_t stride = plan->src_strides[KN_WIDTH], last = (plan->input_width - 1) * stride;
    lister l = {.block = block,
                .lanes = kn_tap_picks()->lanes,
                .stride = plan->most_taps[KN_TAP_WIDTH] > 1 ? stride * width->step : stride,
                .lowest = kn_min(last, 0),
                .highest = kn_max(last, 0) + block->channels - 1,
                .piece = (kn_piece *)(scratch + plan->pieces_at),
                .pick = (kn_pick *)(scratch + plan->picks_at)};
    kn_pick_vector *vectors = (kn_pick_vector *)(scratch + plan->vectors_at);
    const kn_taps *taps = width->taps + block->start[KN_TAP_WIDTH];
    const kn_taps *end = taps + block->size[KN_TAP_WIDTH];
    int64_t channel = 0;
    for (kn_pick_vector *vector = vectors; taps < end; vector++) {
        for (int i = 0; i < l.lanes; i++) {
            vector->divisors[i] = taps < end ? taps->divisor : 1;
            if (taps == end)
                continue;
            l.next[i] =
                (lane){taps->first * stride + channel, taps->count, taps->first, taps->weights};
            if (++channel == block->channels) {
                channel = 0;
                taps++;
            }
        }
        vector->pieces = l.piece;
        while (add_piece(&l)) {
        }
        vector->pieces_end = l.piece;
    }
    return vectors;
}
