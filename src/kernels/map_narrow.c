#include "kernels/map_narrow_loops.h"
#include "kernels/vecmath_activations.h"
#include "simd/level.h"

#define DEFINE_FORMULA(name, expression)                              \
    KN_INLINE vec name##_formula(vec x, vec y, vec alpha, vec beta) { \
        (void)y, (void)alpha, (void)beta;                             \
        return expression;                                            \
    }

DEFINE_FORMULA(clamp, vec_clamp(x, alpha, beta))
DEFINE_FORMULA(hard_swish, vec_gated(x, vec_hard_sigmoid(x, alpha, beta)))
DEFINE_FORMULA(root, vec_sqrt(x))
DEFINE_FORMULA(add, x + y)
DEFINE_FORMULA(add_clamped, vec_clamp(x + y, alpha, beta))
DEFINE_FORMULA(multiply, (x * y))
DEFINE_FORMULA(divide, x / y)
DEFINE_FORMULA(minimum, vec_min_nan(x, y))
DEFINE_FORMULA(maximum, vec_max_nan(x, y))
DEFINE_FORMULA(less, vec_truth(vec_lt((x * alpha), (y * alpha))))
DEFINE_FORMULA(less_equal, vec_truth(vec_le((x * alpha), (y * alpha))))
DEFINE_FORMULA(prelu, vec_select(vec_lt(vec_zero(), x), x, (x * y)))
DEFINE_FORMULA(clamp_gradient,
               vec_select(vec_both(vec_le(alpha, x), vec_le(x, beta)), y, vec_zero()))
DEFINE_FORMULA(relu_gradient, vec_select(vec_le(x, vec_zero()), vec_zero(), y))

// Here the store does any clamping, and alpha's sign is spread over both halves.
#define SIGNED(steps) ((vec_s16)(steps) ^ (vec_s16)((ivec)alpha >> 31))
DEFINE_FORMULA(same_steps, x)
DEFINE_FORMULA(add_steps, (vec)((vec_s16)x + (vec_s16)y))
DEFINE_FORMULA(minimum_steps, (vec)vec_min_s16((uvec)x, (uvec)y))
DEFINE_FORMULA(maximum_steps, (vec)vec_max_s16((uvec)x, (uvec)y))
DEFINE_FORMULA(less_steps, (vec)(-(SIGNED(x) < SIGNED(y))))
DEFINE_FORMULA(less_equal_steps, (vec)(-(SIGNED(x) <= SIGNED(y))))

#define IN_BF16(X, ...) X(KN_FORM_BF16, __VA_ARGS__)
#define IN_FLOATS(X, ...) X(KN_FORM_BF16, __VA_ARGS__) X(KN_FORM_F16, __VA_ARGS__)
#define IN_ALL(X, ...) IN_FLOATS(X, __VA_ARGS__) X(KN_FORM_BYTES, __VA_ARGS__)

#define LOOPS(X)                                                 \
    IN_ALL(X, CLAMP, clamp_formula, 1, false)                    \
    IN_BF16(X, HARD_SWISH, hard_swish_formula, 1, true)          \
    IN_BF16(X, SQRT, root_formula, 1, true)                      \
    IN_BF16(X, CLAMP_GRADIENT, clamp_gradient_formula, 2, false) \
    IN_ALL(X, ADD, add_formula, 2, true)                         \
    IN_ALL(X, ADD_CLAMPED, add_clamped_formula, 2, true)         \
    IN_ALL(X, MULTIPLY, multiply_formula, 2, true)               \
    IN_ALL(X, PRELU, prelu_formula, 2, true)                     \
    IN_FLOATS(X, RELU_GRADIENT, relu_gradient_formula, 2, false) \
    IN_ALL(X, KERNEL, NULL, 0, true)                             \
    IN_ALL(X, SUM, NULL, 0, true)                                \
    IN_ALL(X, DIVIDE, divide_formula, 2, true)                   \
    IN_ALL(X, MINIMUM, minimum_formula, 2, false)                \
    IN_ALL(X, MAXIMUM, maximum_formula, 2, false)                \
    IN_ALL(X, LESS, less_formula, 2, false)                      \
    IN_ALL(X, LESS_EQUAL, less_equal_formula, 2, false)          \
    X(FORM_STEPS, CLAMP, same_steps_formula, 1, false)           \
    X(FORM_STEPS, ADD, add_steps_formula, 2, false)              \
    X(FORM_STEPS, MINIMUM, minimum_steps_formula, 2, false)      \
    X(FORM_STEPS, MAXIMUM, maximum_steps_formula, 2, false)      \
    X(FORM_STEPS, LESS, less_steps_formula, 2, false)            \
    X(FORM_STEPS, LESS_EQUAL, less_equal_steps_formula, 2, false)

#define DEFINE_LOOP(form, name, ...)                    \
    static void loop_##name##_##form(const job *j) {    \
        if (KN_NARROW_##name == KN_NARROW_KERNEL)       \
            call_kernel(j, form);                       \
        else                                            \
            map_blocks(j, (recipe){__VA_ARGS__, form}); \
    }
#define ENTRY(form, name, ...) [KN_NARROW_##name][form] = loop_##name##_##form,

typedef void loop(const job *j);

LOOPS(DEFINE_LOOP)
static loop *const loops[KN_NARROW_COUNT][ALL_FORMS] = {LOOPS(ENTRY)};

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
    j->coding = byte_coding_of(&m->to, m->to.inverse);
    j->inputs = m->inputs;
    j->kernel = m->kernel;
    j->function = m->function;
    KN_NO_UNROLL
    for (int i = 0; i < m->inputs; i++)
        j->src[i] = (input){.data = (const char *)m->src[i].data,
                            .row_step = m->src[i].row_step * bytes,
                            .moves = -m->src[i].step,
                            .coding = byte_coding_of(&m->from[i], m->from[i].scale)};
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

// Whether all share one scale, of a size at which floats would count their steps exactly too.
static bool counts_steps(const kn_narrow_map *m, bool is_predicate) {
    const float scale = m->to.scale;
    bool suits = scale > 0x1p-64F && scale < 0x1p64F && fabsf(m->to.zero_point) <= 256 &&
                 (!is_predicate || scale == 1);
    for (int i = 0; i < m->inputs; i++)
        suits &= m->from[i].scale == scale && fabsf(m->from[i].zero_point) <= 256;
    return suits;
}

static uint32_t in_both_halves(float whole) {
    return (uint16_t)(int)whole * 0x10001U;
}

static void describe_steps(job *j, kilnn_type type, bool clamps) {
    uint32_t bounds[2];
    for (int i = 0; i < 2; i++) {
        const vec bound = vec_splat(clamps ? j->src[i].factor : i ? INFINITY : -INFINITY);
        const vec stored = vec_round(bound * j->coding.factor) + j->coding.zero;
        bounds[i] = in_both_halves(
            vec_clamp(stored, vec_splat(kn_lowest_of(type)), vec_splat(kn_highest_of(type)))[0]);
    }
    for (input *in = j->src; in < j->src + j->inputs; in++) {
        in->flip = in->coding.is_signed ? 0x80808080 : 0;
        in->zeros = in_both_halves(in->coding.zero + (in->coding.is_signed ? 128.0F : 0));
    }
    j->zeros = in_both_halves(j->coding.zero);
    j->lows = bounds[0];
    j->highs = bounds[1];
}

static void map(kn_narrow_form form, kn_narrow_formula name, const kn_narrow_map *m) {
    if (!has(form, name))
        return;
    const int bytes = form == KN_FORM_BYTES ? 1 : 2;
    const bool clamps = name == KN_NARROW_CLAMP;
    loop *run = loops[name][form];
    loop *in_steps = loops[name == KN_NARROW_ADD_CLAMPED ? KN_NARROW_ADD : name][FORM_STEPS];
    job j;
    describe(&j, m, bytes, clamps && form == KN_FORM_BF16);
    if (bytes == 1 && in_steps &&
        counts_steps(m, name == KN_NARROW_LESS || name == KN_NARROW_LESS_EQUAL)) {
        describe_steps(&j, m->to.type, clamps || name == KN_NARROW_ADD_CLAMPED);
        run = in_steps;
    }
    if (j.bytes >= BLOCK)
        run(&j);
    else
        map_short_rows(run, &j, bytes);
}

typedef uint8_t half_of_bytes __attribute__((vector_size(BLOCK / 2)));

// All ones for each element of a block whose condition is 0.
KN_INLINE uvec unless(const char *condition, int bytes) {
    if (bytes == 1)
        return (uvec)((vec_u8)vec_load_words(condition, VEC_LANES) == 0);
    half_of_bytes half;
    memcpy(&half, condition, sizeof half);
    return (uvec)(__builtin_convertvector(half, vec_u16) == 0);
}

KN_INLINE void select_rows(const kn_narrow_map *m, int bytes) {
    const int64_t count = m->count, each = BLOCK / bytes;
    for (int64_t row = 0; row < m->rows; row++) {
        char *to = (char *)m->dst.data + row * m->dst.row_step * bytes;
        uvec repeated[3];
        const char *from[3];
        int64_t moves[3], i = 0;
        FOR_EACH (k, 3) {
            const int64_t size = k ? bytes : 1;
            const input in = {.data = (const char *)m->src[k].data,
                              .row_step = m->src[k].row_step * size,
                              .moves = moves[k] = -m->src[k].step};
            from[k] = open_row(&in, row, &repeated[k], size == 1 ? KN_FORM_BYTES : KN_FORM_BF16);
        }
        for (; i + each <= count; i += each) {
            const vec a = vec_load_words(from[1] + (i & moves[1]) * bytes, VEC_LANES),
                      b = vec_load_words(from[2] + (i & moves[2]) * bytes, VEC_LANES);
            const uvec mask = unless(from[0] + (i & moves[0]), bytes);
            vec_store_words(to + i * bytes, (vec)vec_select_bits(mask, (uvec)b, (uvec)a),
                            VEC_LANES);
        }
        KN_NO_UNROLL
        for (; i < count; i++) {
            const char *a = from[1] + (i & moves[1]) * bytes, *b = from[2] + (i & moves[2]) * bytes;
            memmove(to + i * bytes, from[0][i & moves[0]] ? a : b, (size_t)bytes);
        }
    }
}

static void select_bits(const kn_narrow_map *m) {
    if (kn_type_bytes(m->to.type) == 1)
        select_rows(m, 1);
    else
        select_rows(m, 2);
}

KN_KERNELS(kn_narrow_maps) = {BLOCK, has, map, select_bits};
