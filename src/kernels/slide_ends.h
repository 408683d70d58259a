// The finish and the stores of a tile of slide_tiles.h, which includes this.
#ifndef KN_KERNELS_SLIDE_ENDS_H
#define KN_KERNELS_SLIDE_ENDS_H

KN_INLINE void store_pixel(const kn_finish *finish, vec scale, vec bias, kilnn_type type, char *to,
                           vec sums, int lanes) {
    if (SLIDE_TYPE == KILNN_U8)
        sums = vec_from_ints((ivec)sums);
    // The steps that are often absent stay branches: copies of the loop would not repay their size.
    bool scales = SLIDE_TYPE == KILNN_U8 && finish->scales, caps = finish->high < __builtin_inff();
    KN_OPAQUE(scales);
    KN_OPAQUE(caps);
    if (SLIDE_TYPE == KILNN_U8 && scales)
        sums = vec_held(sums * scale);
    sums = vec_max(vec_splat(finish->low), sums + bias);
    if (caps)
        sums = vec_held(vec_min(vec_splat(finish->high), sums));
    store_vector(&finish->coding, type, to, sums, lanes);
}

KN_INLINE vec sum_of(const slide_state *state, int r) {
    return (vec)((uvec)state->sums[r] - (uvec)state->surplus);
}

KN_INLINE vec load_factor(const float *values, float otherwise, const slide_tile *tile,
                          bool is_shared) {
    if (!values)
        return vec_splat(otherwise);
    return is_shared ? vec_splat(values[tile->channel])
                     : vec_load_words(values + tile->channel, tile->lanes);
}

KN_INLINE void store_sums(const kn_slide *s, const slide_tile *tile, const vec *sums,
                          kilnn_type type, int lanes) {
    const kn_finish finish = s->finish;
    const bool is_shared = kn_slides_rows(s->lanes);
    const vec scale = load_factor(finish.scales, 1, tile, is_shared),
              bias = load_factor(finish.bias, -0.0F, tile, is_shared);
    const int64_t step = s->dst_step;
    void *dst = s->dst;
    for (int64_t r = 0, count = tile->outputs, at = tile->dst; r < count; r++, at += step) {
        char *to = kn_element_at(dst, type, at);
        // With an addend, that takes the place of the bias, which has been added before it.
        if (SLIDES_F32 && finish.addend)
            store_pixel(&finish, scale, vec_load_words(finish.addend + at, lanes), type, to,
                        sums[r] * scale + bias, lanes);
        else if (type == KILNN_S32)
            vec_store_words(to, sums[r], lanes);
        else
            store_pixel(&finish, scale, bias, type, to, SLIDES_F32 ? sums[r] * scale : sums[r],
                        lanes);
    }
}

KN_INLINE void store_as(const kn_slide *s, const slide_tile *tile, const vec *sums,
                        kilnn_type type) {
    if (!VEC_IS_PORTABLE && tile->lanes == VEC_LANES)
        store_sums(s, tile, sums, type, VEC_LANES);
    else
        store_sums(s, tile, sums, type, tile->lanes);
}

static __attribute__((noinline)) void end_in_memory(const kn_slide *s, const slide_tile *tile,
                                                    const vec *sums) {
    if (SLIDE_TYPE == KILNN_U8 && s->finish.coding.type == KILNN_NO_TYPE)
        store_as(s, tile, sums, KILNN_S32);
    else if (!SLIDES_F32 && s->finish.coding.type != KILNN_F32)
        store_as(s, tile, sums, SLIDE_TYPE); // NOLINT(bugprone-branch-clone)
    else
        store_as(s, tile, sums, KILNN_F32);
}

// Without branches: absent steps are there as ones that change nothing.
KN_INLINE void end_in_registers(const kn_slide *s, const slide_tile *tile, slide_form form,
                                const slide_state *state, kilnn_type type) {
    const int outputs = tile->outputs,
              lanes = VEC_PARTS_ARE_FREE && form.partial ? tile->lanes : VEC_LANES;
    const kn_coding coding = s->finish.coding;
    // NOLINTNEXTLINE(clang-analyzer-deadcode.DeadStores): only bytes are scaled
    const vec scale = SLIDE_TYPE == KILNN_U8
                          ? load_factor(s->finish.scales, 1, tile, kn_slides_rows(form.lanes))
                          : vec_zero(),
              bias = load_factor(s->finish.bias, -0.0F, tile, kn_slides_rows(form.lanes)),
              low = vec_splat(s->finish.low), high = vec_splat(s->finish.high);
    const int64_t step = s->dst_step * kn_type_bytes(type);
    char *to = kn_element_at(s->dst, type, tile->dst);
    FOR_EACH (r, SLIDE_OUTPUTS) {
        if (r > 0 && r == outputs)
            return;
        to += r ? step : 0;
        KN_OPAQUE(to);
        vec sums = sum_of(state, r);
        if (SLIDE_TYPE == KILNN_U8)
            sums = vec_held(vec_from_ints((ivec)sums) * scale);
        store_vector(&coding, type, to, vec_clamp(sums + bias, low, high), lanes);
    }
}

KN_INLINE void end_slide(const kn_slide *s, const slide_tile *tile, slide_form form,
                         const slide_state *state) {
    const kilnn_type type = SLIDES_F32 ? KILNN_F32 : s->finish.coding.type;
    const bool masks = VEC_PARTS_ARE_FREE && form.partial;
    const bool is_rare = SLIDES_F32 ? s->finish.scales || s->finish.addend : type == KILNN_NO_TYPE;
    if (is_rare || VEC_IS_PORTABLE || (!SLIDES_F32 && kn_slides_rows(form.lanes)) ||
        (!masks && tile->lanes < VEC_LANES)) {
        vec kept[SLIDE_OUTPUTS];
        FOR_EACH (r, SLIDE_OUTPUTS)
            kept[r] = sum_of(state, r);
        end_in_memory(s, tile, kept);
    } else if (type == KILNN_F32) { // NOLINT(bugprone-branch-clone)
        end_in_registers(s, tile, form, state, KILNN_F32);
    } else {
        end_in_registers(s, tile, form, state, SLIDE_TYPE);
    }
}

#endif
