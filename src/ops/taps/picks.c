// The loads and permutations that bring each lane of a row of outputs its taps.
#include "ops/taps/plan.h"

#include <math.h>
#include <string.h>

// The next tap of one lane.
typedef struct lane {
    int64_t offset, left, place;
    const float *weight;
} lane;

typedef struct lister {
    const kn_tap_block *block;
    int lanes, reach;        // the second of a piece
    int64_t stride;          // from tap to tap
    int64_t lowest, highest; // offsets in a row of src
    kn_piece *piece;
    kn_pick *pick;
    lane next[KN_MOST_LANES];
} lister;

static int64_t pixel_channels(const kn_tap_plan *plan) {
    return plan->is_interleaved ? plan->sizes[KN_CHANNEL] : 1;
}

// In instructions for a strip, roughly.
static double cost_of_pieces(const kn_tap_plan *plan, int vectors) {
    const int64_t lanes = kn_tap_picks()->lanes, taps = plan->most_taps[KN_TAP_WIDTH];
    const int64_t channels = pixel_channels(plan),
                  stride = kn_max(kn_abs(plan->src_strides[KN_WIDTH]), 1);
    const double advance =
        (double)(plan->input_width * stride) / (double)(plan->sizes[KN_WIDTH] * channels);
    const double window =
        (double)(taps - 1) * (double)(plan->block.axes[KN_TAP_WIDTH].step * stride);
    const double reach = (double)(vectors * lanes),
                 fitting = floor((reach - 1 - window) / advance) + 1;
    const bool is_single = 2 * fitting > (double)lanes;
    const double outputs = is_single ? fmin(fitting, (double)lanes) : (double)lanes;
    const double pieces = is_single ? 1 : ceil((outputs * advance + window) / reach);
    const int64_t pick = vectors == 2 && lanes < KN_MOST_LANES ? 5 : 3;
    const double piece =
        (double)(plan->most_taps[0] * plan->most_taps[1] * (2 * vectors + 1) + taps * pick + 3);
    return ceil((double)(plan->strip * channels) / outputs) * (pieces * piece + 6);
}

void kn_reserve_picks(kn_tap_plan *plan) {
    const int lanes = kn_tap_picks()->lanes;
    const int64_t row =
        (plan->input_width - 1) * kn_abs(plan->src_strides[KN_WIDTH]) + pixel_channels(plan);
    plan->block.has_wide_pieces = row > lanes && cost_of_pieces(plan, 2) < cost_of_pieces(plan, 1);
    int64_t *bytes = &plan->base.thread_bytes, outputs = plan->strip * pixel_channels(plan);
    int64_t taps = outputs * plan->most_taps[KN_TAP_WIDTH];
    plan->vectors_at = kn_reserve(bytes, kn_ceil_div(outputs, lanes / 2), sizeof(kn_pick_vector));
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
        const int32_t place = (int32_t)(at->offset - piece->offset);
        pick->lanes[i] = place < l->lanes ? place : place + 2 * l->lanes - piece->count;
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
    int64_t offset = sign > 0 ? behind : -behind - (l->reach - 1);
    piece->offset = kn_clamp(offset, l->lowest, l->highest - (l->reach - 1));
    piece->count = (int)kn_min(l->highest - piece->offset + 1, l->reach);
    piece->picks = l->pick;
    while (add_pick(l, piece)) {
    }
    piece->picks_end = l->pick;
    return true;
}

// If most of the lanes have all their taps in one piece, the others wait for the next vector.
static int keep_fitting_lanes(lister *l, int count) {
    int64_t low = INT64_MAX, high = INT64_MIN;
    int kept = 0;
    for (const lane *at = l->next; kept < count; kept++, at++) {
        if (!at->left)
            continue;
        const int64_t last = at->offset + (at->left - 1) * l->stride;
        low = kn_min(low, kn_min(at->offset, last));
        high = kn_max(high, kn_max(at->offset, last));
        if (high - low >= l->reach)
            break;
    }
    kept = 2 * kept > l->lanes ? kept : count;
    for (int i = kept; i < count; i++)
        l->next[i].left = 0;
    return kept;
}

// Returns how many lanes have an output, from value `first` of the strip on.
static int start_lanes(lister *l, int64_t first, int64_t stride, float *divisors) {
    const kn_tap_block *b = l->block;
    const int count = (int)kn_min(b->size[KN_TAP_WIDTH] * b->channels - first, l->lanes);
    const kn_taps *taps = b->axes[KN_TAP_WIDTH].taps + b->start[KN_TAP_WIDTH] + first / b->channels;
    int64_t channel = first % b->channels;
    for (int i = count; i < l->lanes; i++)
        divisors[i] = 1;
    for (int i = 0; i < count; i++) {
        divisors[i] = taps->divisor;
        l->next[i] =
            (lane){taps->first * stride + channel, taps->count, taps->first, taps->weights};
        if (++channel == b->channels) {
            channel = 0;
            taps++;
        }
    }
    return count;
}

const kn_pick_vector *kn_list_picks(const kn_tap_plan *plan, const kn_tap_block *block,
                                    char *scratch) {
    const kn_tap_axis *width = &block->axes[KN_TAP_WIDTH];
    const int64_t stride = plan->src_strides[KN_WIDTH], last = (plan->input_width - 1) * stride;
    lister l = {.block = block,
                .lanes = kn_tap_picks()->lanes,
                .reach = kn_tap_picks()->lanes * (1 + block->has_wide_pieces),
                .stride = plan->most_taps[KN_TAP_WIDTH] > 1 ? stride * width->step : stride,
                .lowest = kn_min(last, 0),
                .highest = kn_max(last, 0) + block->channels - 1,
                .piece = (kn_piece *)(scratch + plan->pieces_at),
                .pick = (kn_pick *)(scratch + plan->picks_at)};
    kn_pick_vector *vectors = (kn_pick_vector *)(scratch + plan->vectors_at);
    kn_pick_vector *vector = vectors;
    for (int64_t x = 0; x < block->size[KN_TAP_WIDTH] * block->channels; x += vector++->outputs) {
        vector->outputs = keep_fitting_lanes(&l, start_lanes(&l, x, stride, vector->divisors));
        vector->pieces = l.piece;
        while (add_piece(&l)) {
        }
        vector->pieces_end = l.piece;
    }
    return vectors;
}
