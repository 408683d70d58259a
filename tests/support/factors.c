#include "support/factors.h"

#include "support/testing.h"

kilnn_tensor as_nibbles(const kilnn_tensor *bytes) {
    kilnn_tensor nibbles = *bytes;
    nibbles.type = bytes->type == KILNN_S8 ? KILNN_S4 : KILNN_U4;
    const span all = span_of(bytes);
    if (!all.bytes)
        return nibbles;
    const int64_t below = (unsigned char *)bytes->data - all.start, skipped = below % 2;
    const size_t size = (all.bytes + (size_t)skipped + 1) / 2;
    const kilnn_tensor islands = islands_of(bytes);
    const bool is_far = ref_count(shape_of(&islands)) > 1;
    unsigned char *memory = is_far ? sparse_memory(size) : guarded_memory(size);
    for (cursor c = first_of(bytes); c.index < c.count; advance(&c)) {
        const int64_t at = c.element - all.start + skipped, shift = at % 2 * 4;
        memory[at / 2] =
            (unsigned char)((memory[at / 2] & ~(15 << shift)) | (*c.element & 15) << shift);
    }
    nibbles.data = memory + (below + skipped) / 2;
    return nibbles;
}

static int64_t random_divisor(int64_t size) {
    int64_t divisor = size ? random_int(1, one_in(4) ? size : (size + 15) / 16) : 0;
    while (divisor && size % divisor)
        divisor--;
    return divisor;
}

// Of a parameter that may follow the axes in `whole`, and have groups along those in `grouped`.
static kilnn_list parameter_shape(kilnn_list shape, unsigned whole, unsigned grouped) {
    for (int axis = 0; axis < shape.count; axis++) {
        if (grouped >> axis & 1 && !one_in(4))
            shape.values[axis] = random_divisor(shape.values[axis]);
        else if (!(whole >> axis & 1) || one_in(4))
            shape.values[axis] = 1;
    }
    while (shape.count && shape.values[0] == 1 && one_in(2))
        shape = ref_axes(shape, 1, shape.count);
    return shape;
}

static const kilnn_tensor *random_scale(kilnn_list shape, double size) {
    const kilnn_tensor scale = new_tensor(random_float_type(), shape, ANY_INPUT);
    fill_uniform(&scale, size / 2, size);
    return kept(scale);
}

static kilnn_tensor integers_in(kilnn_type type, kilnn_list shape, layout order, int64_t lowest,
                                int bits) {
    const kilnn_tensor tensor = new_tensor(type, shape, order);
    fill_integers(&tensor, lowest, lowest + (1 << bits) - 1);
    return tensor;
}

static int64_t lowest_of(kilnn_type type, int bits) {
    return type == KILNN_U8 ? 0 : -(1 << (bits - 1));
}

static kilnn_type random_byte_type(void) {
    return one_in(2) ? KILNN_S8 : KILNN_U8;
}

static kilnn_tensor random_integers(kilnn_type type, kilnn_list shape, layout order, int bits) {
    return integers_in(type, shape, order, lowest_of(type, bits), bits);
}

static const kilnn_tensor *random_zero_point(kilnn_type owner, kilnn_list shape, int bits) {
    const kilnn_type type = one_in(2) ? owner : one_in(2) ? KILNN_S32 : KILNN_S16;
    return kept(integers_in(type, shape, ANY_INPUT, lowest_of(owner, bits), bits));
}

static void quantise_weights(factors *f, const factor_shapes *s) {
    const int bits = one_in(3) ? 8 : 4;
    const unsigned whole = s->weights_columns | s->weights_batch,
                   grouped = s->weights_groups | (one_in(8) ? whole : 0);
    kilnn_tensor *w = &f->readable;
    *w = random_integers(random_byte_type(), s->weights, s->weights_order, bits);
    kilnn_list shape = parameter_shape(s->weights, whole, grouped);
    if (!one_in(8))
        w->scale = random_scale(shape, 1.0 / (1 << bits));
    if (one_in(3))
        shape = parameter_shape(s->weights, whole, grouped);
    if (one_in(5)) {
        const kilnn_tensor points = new_tensor(random_float_type(), shape, ANY_INPUT);
        fill_uniform(&points, 0.2, 0.8);
        w->zero_point = kept(points);
    } else if (!one_in(3)) {
        w->zero_point = random_zero_point(w->type, shape, bits);
    }
    f->weights = bits == 4 ? as_nibbles(w) : *w;
    if (bits == 4 && w->zero_point && w->zero_point->type == w->type)
        f->weights.zero_point = kept(as_nibbles(w->zero_point));
}

static void make_integers(factors *f, factor_family family, const factor_shapes *s) {
    const bool are_bytes = family == BYTE_FACTORS;
    const int bits = are_bytes ? 8 : 16;
    f->src =
        random_integers(are_bytes ? random_byte_type() : KILNN_S16, s->src, s->src_order, bits);
    f->weights = random_integers(are_bytes ? random_byte_type() : KILNN_S16, s->weights,
                                 s->weights_order, bits);
    if (are_bytes && one_in(2))
        f->src.zero_point = random_zero_point(f->src.type, KILNN_EMPTY_LIST, bits);
    if (are_bytes && one_in(3))
        f->weights.zero_point = random_zero_point(
            f->weights.type, parameter_shape(s->weights, s->weights_columns, 0), bits);
}

static void add_scales(factors *f, const factor_shapes *s, double size) {
    const bool vary = one_in(3);
    f->src.scale = random_scale(parameter_shape(s->src, vary ? s->src_rows : 0, 0), size);
    f->weights.scale = random_scale(
        parameter_shape(s->weights, s->weights_columns | (vary ? s->weights_batch : 0), 0), size);
}

factors random_factors(factor_family family, const factor_shapes *s, bool are_scaled) {
    factors f;
    if (family == FLOAT_FACTORS || family == QUANTISED_WEIGHTS) {
        const bool are_bf16 = one_in(3);
        f.src = random_coded(are_bf16 ? KILNN_BF16 : random_float_type(), s->src, s->src_order);
        if (family == QUANTISED_WEIGHTS) {
            quantise_weights(&f, s);
            return f;
        }
        f.weights =
            random_coded(are_bf16 ? KILNN_BF16 : random_float_type(), s->weights, s->weights_order);
        if (are_scaled && one_in(6))
            add_scales(&f, s, 1);
    } else {
        make_integers(&f, family, s);
        if (are_scaled && family == S16_FACTORS) {
            fill_integers(&f.src, -200, 200);
            fill_integers(&f.weights, -200, 200);
        }
        if (are_scaled)
            add_scales(&f, s, 1.0 / 128);
    }
    f.readable = f.weights;
    return f;
}

kilnn_tensor random_bias(kilnn_list shape) {
    if (one_in(6))
        return integers_in(one_in(2) ? KILNN_S32 : KILNN_S16, shape, ANY_INPUT, -2, 2);
    return random_coded(one_in(2) ? KILNN_F32 : random_float_or_byte_type(), shape, ANY_INPUT);
}

kilnn_tensor new_result(kilnn_list shape, layout order, double range) {
    if (one_in(10))
        return new_tensor(one_in(2) ? KILNN_S32 : KILNN_S16, shape, order);
    return new_coded(random_float_or_byte_type(), shape, order, range);
}

void wrap_to_s32(ref_array *expected) {
    for (int64_t i = 0; i < expected->count; i++)
        expected->values[i] = (int32_t)(uint32_t)(int64_t)expected->values[i];
    set_errors(expected, 0);
}
