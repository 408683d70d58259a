// A block is a vector of narrow elements. bf16 and bytes are spread over several vectors of f32 by
// shifts within each lane, in an order that does not matter to a map.
#include "kernels/map_narrow.h"

#include "kernels/pairs.h"
#include "kernels/vecmath_activations.h"
#include "simd/level.h"

enum {
    BLOCK = sizeof(vec),
    MOST_PARTS = 4
};

// Added to a whole number, it leaves that in the low bits.
#define LOW_BITS 0x1.8p23F

// Offset i of row r is at data + r * row_step + (i & moves), in bytes.
typedef struct input {
    const char *data;
    int64_t row_step, moves;
    uint32_t flip; // makes bytes unsigned
    float bias, scale, factor;
} input;

// Rows have at least a block.
typedef struct job {
    int64_t rows, bytes;
    char *dst;
    int64_t dst_row;
    float inverse, bias, low, high;
    int inputs;
    input src[KN_MAX_NARROW_INPUTS];
} job;

typedef vec formula(vec x, vec y, vec alpha, vec beta);

// Constant in each use. Without a formula it is a sum.
typedef struct recipe {
    formula *f;
    int inputs;
    bool rounds; // unless results are bf16 already
    kn_narrow_form form;
} recipe;

KN_INLINE int parts_of(kn_narrow_form form) {
    return form == KN_FORM_BYTES ? 4 : 2;
}

KN_INLINE void load_block(vec *parts, const input *in, const char *from, kn_narrow_form form) {
    if (form == KN_FORM_BF16) {
        load_pairs(parts, from);
        return;
    }
    const uvec words = (uvec)vec_load_words(from, VEC_LANES);
    FOR_UP_TO (k, parts_of(form), MOST_PARTS) {
        if (form == KN_FORM_F16)
            parts[k] = vec_load_f16(from + k * BLOCK / 2, VEC_LANES);
        else
            parts[k] = ((vec)(((words ^ in->flip) >> 8 * k & 0xff) | (uvec)vec_splat(LOW_BITS)) -
                        in->bias) *
                       in->scale;
    }
}

// A NaN passes the clamp, and has 0 in its low byte.
KN_INLINE uvec byte_bits(vec value, const job *j) {
    return (uvec)vec_clamp(vec_round(value * j->inverse) + j->bias, vec_splat(j->low),
                           vec_splat(j->high));
}

KN_INLINE void store_block(char *to, const vec *parts, const job *j, recipe r) {
    if (r.form == KN_FORM_F16) {
        vec_store_f16(to, parts[0], VEC_LANES);
        vec_store_f16(to + BLOCK / 2, parts[1], VEC_LANES);
    } else if (r.form == KN_FORM_BF16) {
        store_pairs(to, parts, r.rounds);
    } else {
        const uvec low = (byte_bits(parts[0], j) & 0xff) | byte_bits(parts[1], j) << 8;
        const uvec high = (byte_bits(parts[2], j) & 0xff) | byte_bits(parts[3], j) << 8;
        vec_store_words(to, (vec)((low & 0xffff) | high << 16), VEC_LANES);
    }
}

KN_INLINE void compute_block(vec *x, const job *j, const char *const *rows, int64_t at, recipe r) {
    vec y[MOST_PARTS];
    load_block(x, &j->src[0], rows[0] + (at & j->src[0].moves), r.form);
    if (r.f) {
        if (r.inputs > 1)
            load_block(y, &j->src[1], rows[1] + (at & j->src[1].moves), r.form);
        FOR_UP_TO (k, parts_of(r.form), MOST_PARTS)
            x[k] = r.f(x[k], (r.inputs > 1 ? y : x)[k], vec_splat(j->src[0].factor),
                       vec_splat(j->src[1].factor));
        return;
    }
    FOR_UP_TO (k, parts_of(r.form), MOST_PARTS)
        x[k] *= j->src[0].factor;
    KN_NO_UNROLL
    for (int i = 1; i < j->inputs; i++) {
        load_block(y, &j->src[i], rows[i] + (at & j->src[i].moves), r.form);
        FOR_UP_TO (k, parts_of(r.form), MOST_PARTS)
            x[k] = vec_fma(y[k], vec_splat(j->src[i].factor), x[k]);
    }
}

// Where an input's row is. One that repeats an element gets a block of those.
KN_INLINE const char *open_row(const input *in, int64_t row, uvec *repeated, kn_narrow_form form) {
    const char *from = in->data + row * in->row_step;
    if (in->moves)
        return from;
    *repeated = (uvec){0} + (form == KN_FORM_BYTES ? *(const uint8_t *)from * 0x01010101U
                                                   : *(const uint16_t *)from * 0x10001U);
    return (const char *)repeated;
}

// A row's last block overlaps the one before. So that dst may be an input, it is computed first,
// and set aside until the end.
KN_INLINE void map_blocks(const job *given, recipe r) {
    const job j = *given;
    const int64_t last = j.bytes - BLOCK;
    for (int64_t row = 0; row < j.rows; row++) {
        uvec repeated[KN_MAX_NARROW_INPUTS], aside;
        const char *rows[KN_MAX_NARROW_INPUTS];
        FOR_UP_TO (i, r.f ? r.inputs : j.inputs, KN_MAX_NARROW_INPUTS)
            rows[i] = open_row(&j.src[i], row, &repeated[i], r.form);
        char *dst = j.dst + row * j.dst_row, *to = (char *)&aside;
        for (int64_t at = last, next = 0; next < j.bytes;
             at = next, to = dst + next, next += BLOCK) {
            vec parts[MOST_PARTS];
            KN_OPAQUE(at);
            compute_block(parts, &j, rows, at, r);
            store_block(to, parts, &j, r);
        }
        memcpy(dst + last, &aside, BLOCK);
    }
}

// Where bytes keep their coding, a clamp needs no floats.
static void clamp_bytes(const job *given) {
    const job j = *given;
    const uvec flip = (uvec){0} + j.src->flip;
    uvec bounds[2];
    FOR_EACH (i, 2)
        bounds[i] = (byte_bits(vec_splat(j.src[i].factor), &j) & 0xff) * 0x01010101 ^ flip;
    for (int64_t row = 0; row < j.rows; row++) {
        for (int64_t next = 0; next < j.bytes; next += BLOCK) {
            const int64_t at = kn_min(next, j.bytes - BLOCK);
            const uvec x =
                (uvec)vec_load_words(j.src->data + row * j.src->row_step + at, VEC_LANES) ^ flip;
            const uvec clamped = ~vec_max_u8(~vec_max_u8(x, bounds[0]), ~bounds[1]);
            vec_store_words(j.dst + row * j.dst_row + at, (vec)(clamped ^ flip), VEC_LANES);
        }
    }
}

#define DEFINE_FORMULA(name, expression)                              \
    KN_INLINE vec name##_formula(vec x, vec y, vec alpha, vec beta) { \
        (void)y, (void)alpha, (void)beta;                             \
        return expression;                                            \
    }

DEFINE_FORMULA(clamp, vec_clamp(x, alpha, beta))
DEFINE_FORMULA(gelu, vec_gelu(x))
DEFINE_FORMULA(gelu_tanh, vec_gelu_tanh(x))
DEFINE_FORMULA(sigmoid, vec_sigmoid(x))
DEFINE_FORMULA(swish, vec_swish(x, (-alpha * x)))
DEFINE_FORMULA(add, x + y)
DEFINE_FORMULA(add_clamped, vec_clamp(x + y, alpha, beta))
DEFINE_FORMULA(multiply, (x * y))
DEFINE_FORMULA(prelu, vec_select(vec_lt(vec_zero(), x), x, (x * y)))
DEFINE_FORMULA(relu_gradient, vec_select(vec_le(x, vec_zero()), vec_zero(), y))

#define IN_BF16(X, ...) X(BF16, __VA_ARGS__)
#define IN_FLOATS(X, ...) X(BF16, __VA_ARGS__) X(F16, __VA_ARGS__)
#define IN_ALL(X, ...) IN_FLOATS(X, __VA_ARGS__) X(BYTES, __VA_ARGS__)

#define LOOPS(X)                                                 \
    IN_ALL(X, CLAMP, clamp_formula, 1, false)                    \
    IN_BF16(X, GELU, gelu_formula, 1, true)                      \
    IN_BF16(X, GELU_TANH, gelu_tanh_formula, 1, true)            \
    IN_BF16(X, SIGMOID, sigmoid_formula, 1, true)                \
    IN_BF16(X, SWISH, swish_formula, 1, true)                    \
    IN_ALL(X, ADD, add_formula, 2, true)                         \
    IN_ALL(X, ADD_CLAMPED, add_clamped_formula, 2, true)         \
    IN_ALL(X, MULTIPLY, multiply_formula, 2, true)               \
    IN_ALL(X, PRELU, prelu_formula, 2, true)                     \
    IN_FLOATS(X, RELU_GRADIENT, relu_gradient_formula, 2, false) \
    IN_ALL(X, SUM, NULL, 0, true)

#define DEFINE_LOOP(form, name, ...)                          \
    static void loop_##name##_##form(const job *j) {          \
        map_blocks(j, (recipe){__VA_ARGS__, KN_FORM_##form}); \
    }
#define ENTRY(form, name, ...) [KN_NARROW_##name][KN_FORM_##form] = loop_##name##_##form,

typedef void loop(const job *j);

LOOPS(DEFINE_LOOP)
static loop *const loops[KN_NARROW_COUNT][KN_FORM_COUNT] = {LOOPS(ENTRY)};

static bool has(kn_narrow_form form, kn_narrow_formula name) {
    return !VEC_IS_PORTABLE && loops[name][form];
}

// A clamp's bounds are rounded here, so that its results need not be.
static float factor_for(float given, bool is_bf16_bound) {
    if (is_bf16_bound)
        return ((vec)(vec_round_to_bf16(vec_splat(given)) & 0xffff0000))[0];
    return isnan(given) ? NAN : given;
}

static void describe(job *j, const kn_narrow_map *m, int bytes, bool has_bf16_bounds) {
    j->rows = m->rows;
    j->bytes = m->count * bytes;
    j->dst = (char *)m->dst.data;
    j->dst_row = m->dst.row_step * bytes;
    j->inverse = m->to.inverse;
    j->bias = LOW_BITS + m->to.zero_point;
    j->low = LOW_BITS + kn_lowest_of(m->to.type);
    j->high = LOW_BITS + kn_highest_of(m->to.type);
    j->inputs = m->inputs;
    KN_NO_UNROLL
    for (int i = 0; i < m->inputs; i++) {
        const bool is_signed = m->from[i].type == KILNN_S8;
        j->src[i] = (input){(const char *)m->src[i].data,
                            m->src[i].row_step * bytes,
                            -m->src[i].step,
                            is_signed ? 0x80808080 : 0,
                            LOW_BITS + m->from[i].zero_point + (is_signed ? 128.0F : 0),
                            m->from[i].scale,
                            0};
    }
    KN_NO_UNROLL
    for (int i = 0; i < kn_max(m->inputs, 2); i++)
        j->src[i].factor = factor_for(m->factors[i], has_bf16_bounds);
}

// Each row is copied into a whole block.
static void map_short_rows(loop *run, const job *given, int bytes) {
    uvec blocks[KN_MAX_NARROW_INPUTS] = {{0}}, results;
    job j = *given;
    j.rows = 1;
    j.bytes = BLOCK;
    j.dst = (char *)&results;
    for (int64_t row = 0; row < given->rows; row++) {
        KN_NO_UNROLL
        for (int i = 0; i < given->inputs; i++) {
            const input *in = &given->src[i];
            j.src[i].data = memcpy(&blocks[i], in->data + row * in->row_step,
                                   (size_t)(in->moves ? given->bytes : bytes));
        }
        run(&j);
        memcpy(given->dst + row * given->dst_row, &results, (size_t)given->bytes);
    }
}

static bool keeps_bytes(const kn_narrow_map *m) {
    return kn_same_coding(&m->to, m->from) && m->src->step && m->to.scale > 0x1p-64F &&
           m->to.scale < 0x1p64F && fabsf(m->to.zero_point) <= 256;
}

static void map(kn_narrow_form form, kn_narrow_formula name, const kn_narrow_map *m) {
    if (!has(form, name))
        return;
    const int bytes = form == KN_FORM_BYTES ? 1 : 2;
    const bool clamps = name == KN_NARROW_CLAMP;
    loop *run = clamps && bytes == 1 && keeps_bytes(m) ? clamp_bytes : loops[name][form];
    job j;
    describe(&j, m, bytes, clamps && form == KN_FORM_BF16);
    if (j.bytes >= BLOCK)
        run(&j);
    else
        map_short_rows(run, &j, bytes);
}

KN_KERNELS(kn_narrow_maps) = {BLOCK, has, map};
