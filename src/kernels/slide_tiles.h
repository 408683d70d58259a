// A tile of slide.h, in a kernel file that has first defined:
//
//   SLIDE_TYPE                  of src; KILNN_U8 stands for both bytes
//   add_words(sums, a, b)
//
// and that then defines start_tile and add_pass, which are declared here.
#ifndef KN_KERNELS_SLIDE_TILES_H
#define KN_KERNELS_SLIDE_TILES_H

#include "kernels/finish_coded.h"
#include "kernels/slide.h"
#include "simd/row_lanes.h"

enum {
    SLIDES_F32 = SLIDE_TYPE == KILNN_F32, // NOLINT(misc-redundant-expression)
    SLIDE_OUTPUTS = VEC_IS_PORTABLE ? 4 : VEC_REGISTERS > 16 ? 16 : SLIDES_F32 ? 10 : 8,
    SLIDE_TAPS = VEC_IS_PORTABLE ? 3 : VEC_REGISTERS > 16 ? 7 : 5,
    SLIDE_INPUTS = SLIDE_OUTPUTS + SLIDE_TAPS - 1
};

// These are constants where a body is inlined.
typedef struct slide_form {
    kn_slide_lanes lanes;
    bool partial; // some lanes of an input must not be read
} slide_form;

// Some outputs of one vector of columns.
typedef struct slide_tile {
    int64_t first;
    int outputs;
    int read_lanes, lanes;
    int64_t src, weights, dst;
    int64_t channel; // of the first lane
    int64_t place;   // in a row, beyond that which the first column reads
} slide_tile;

// A tile's registers.
typedef struct slide_state {
    vec sums[SLIDE_OUTPUTS];
    int64_t src_bytes, tap_step; // from one input and one tap to the next
    uint32_t present, needed;    // a bit for each input of the run
    vec_part parts[2];
    ivec places;
    // For bytes: what turns them into the instruction's, the zero point, and its share of each sum.
    ivec flip, row_flip; // the second gives lanes outside a row the zero point
    vec zero, surplus;
    bool has_surplus;
    const char *padding;
} slide_state;

KN_INLINE void start_tile(const kn_slide *s, slide_state *state, vec *padding);
KN_INLINE void add_pass(slide_form form, int taps, const char *from, const float *weights,
                        slide_state *state);

KN_INLINE int64_t src_unit_bytes(slide_form form) {
    return kn_slides_rows(form.lanes) ? 4 : kn_type_bytes(SLIDE_TYPE);
}

KN_INLINE vec load_input(slide_form form, const char *from, const slide_state *state) {
    const vec value = vec_load_if(form.partial, (const float *)from, state->parts[0]);
#ifdef VEC_HAS_ROW_LANES
    if (form.lanes == KN_SLIDE_ROW_BY_2)
        return vec_evens(
            value, vec_load_if(form.partial, (const float *)from + VEC_LANES, state->parts[1]));
#endif
    if (SLIDE_TYPE == KILNN_U8 && kn_slides_rows(form.lanes))
        return (vec)((ivec)value ^ state->row_flip);
    if (form.lanes != KN_SLIDE_GROUPS)
        return vec_held(value);
    return (vec)((ivec)vec_permute(value, state->places) ^ state->flip);
}

// A pass in which each word is one input.
KN_INLINE void add_taps(slide_form form, int taps, const char *from, const float *weights,
                        slide_state *state) {
    vec kept[SLIDE_TAPS];
    FOR_UP_TO (t, taps, SLIDE_TAPS) {
        kept[t] = kn_slides_rows(form.lanes)
                      ? vec_splat(*weights)
                      : vec_load_if(form.partial && form.lanes == KN_SLIDE_CHANNELS, weights,
                                    state->parts[0]);
        weights += state->tap_step;
        KN_OPAQUE(weights);
    }
    if (SLIDE_TYPE == KILNN_U8 && state->has_surplus)
        FOR_UP_TO (t, taps, SLIDE_TAPS)
            state->surplus = add_words(state->surplus, state->zero, kept[t]);
    uint32_t present = state->present, needed = SLIDE_TYPE == KILNN_U8 ? state->needed : present;
    KN_OPAQUE(present);
    KN_OPAQUE(needed);
    FOR_UP_TO (i, SLIDE_OUTPUTS + taps - 1, SLIDE_INPUTS) {
        from += i ? state->src_bytes : 0;
        KN_OPAQUE(from);
        vec value = state->zero;
        if (__builtin_expect(present >> i & 1, 1))
            value = load_input(form, from, state);
        else if (needed < 1U << i)
            return;
        else if (!state->has_surplus)
            continue;
        FOR_UP_TO (t, taps, SLIDE_TAPS)
            if (i >= t && i - t < SLIDE_OUTPUTS)
                state->sums[i - t] = add_words(state->sums[i - t], value, kept[t]);
    }
}

// Whether a vector's groups have too many inputs for one load, which then moves with the channel.
KN_INLINE bool has_wide_groups(const kn_slide *s) {
    return s->groups * s->in_channels > VEC_LANES;
}

// The inner loop reads the same cache lines again and again.
KN_INLINE void add_group_pass(const kn_slide *s, slide_form form, int taps, const char *from,
                              const float *weights, slide_state *state) {
    const ivec places = state->places;
    const bool moves = has_wide_groups(s);
    for (int64_t left = s->in_channels; left > 0; left--, weights += s->channel_step) {
        add_pass(form, taps, from, weights, state);
        from += moves * sizeof(float);
        state->places += !moves;
    }
    state->places = places;
}

KN_INLINE void add_run(const kn_slide *s, const slide_tile *tile, slide_form form, int taps,
                       const kn_tap_run *run, slide_state *state) {
    if (taps > SLIDE_TAPS)
        return;
    const int64_t bytes = src_unit_bytes(form);
    const char *from = (const char *)s->src + (tile->src + run->src) * bytes;
    const float *weights = s->weights + tile->weights + run->weights;
    const kn_tap_pass *end = s->passes + s->pass_count;
    for (int64_t left = kn_slides_rows(form.lanes) ? s->in_channels : 1; left > 0; left--) {
        for (const kn_tap_pass *pass = s->passes; pass < end; pass++) {
#ifdef VEC_HAS_ROW_LANES
            FOR_UP_TO (half, kn_slides_rows(form.lanes) && form.partial ? 2 : 0, 2)
                state->parts[half] = vec_inside(
                    state->places + (int32_t)pass->place + half * VEC_LANES, (int32_t)s->row_size);
            if (SLIDE_TYPE == KILNN_U8 && kn_slides_rows(form.lanes))
                state->row_flip =
                    (ivec)vec_select((vec_mask)state->parts[0], (vec)state->flip, state->zero);
#endif
            if (form.lanes == KN_SLIDE_GROUPS)
                add_group_pass(s, form, taps, from + pass->src * bytes, weights + pass->weights,
                               state);
            else
                add_pass(form, taps, from + pass->src * bytes, weights + pass->weights, state);
        }
        weights += s->channel_step;
        from += s->src_channel_step * bytes;
    }
}

#include "kernels/slide_ends.h"

KN_INLINE void multiply_tile(const kn_slide *s, const slide_tile *tile, slide_form form,
                             const ivec *places) {
    slide_state state = {
        .src_bytes = s->src_step * src_unit_bytes(form),
        .tap_step = s->tap_step,
        .parts = {vec_first(tile->read_lanes)},
        .places = kn_slides_rows(form.lanes) ? vec_lane_numbers() + (int32_t)tile->place : *places};
    vec padding;
    start_tile(s, &state, &padding);
    for (const kn_tap_run *run = s->runs; run < s->runs + s->run_count; run++) {
        const int64_t needed = tile->outputs + run->taps - 1,
                      first = kn_max(run->first - tile->first, 0),
                      end = kn_min(run->end - tile->first, needed);
        if (first >= end)
            continue;
        state.present = (1U << end) - (1U << first);
        state.needed = (1U << needed) - 1;
        if (run->taps == 3)
            add_run(s, tile, form, 3, run, &state);
        else if (run->taps == 2)
            add_run(s, tile, form, 2, run, &state);
        else if (run->taps == 1)
            add_run(s, tile, form, 1, run, &state);
        else if (run->taps == 5)
            add_run(s, tile, form, 5, run, &state);
        else if (run->taps == 4)
            add_run(s, tile, form, 4, run, &state);
        else
            add_run(s, tile, form, 7, run, &state);
    }
    end_slide(s, tile, form, &state);
}

#endif
