#include "kernels/map_loop.h"
#include "kernels/vecmath_activations.h"
#include "simd/types.h"

KN_INLINE vec softsign(vec x) {
    x = vec_clamp(x, vec_splat(-0x1p30F), vec_splat(0x1p30F));
    return x / (1 + vec_abs(x));
}

KN_INLINE vec is_false(vec x) {
    return vec_truth(vec_eq(x, vec_zero()));
}

#define UNARY_FORMULAS(X)                                                \
    X(RELU, vec_leaky_relu(x, alpha))                                    \
    X(CLAMP, vec_clamp(x, alpha, beta))                                  \
    X(AFFINE, vec_fma(x, alpha, beta))                                   \
    X(GELU, vec_gelu(x))                                                 \
    X(GELU_TANH, vec_gelu_tanh(x))                                       \
    X(SIGMOID, vec_sigmoid(x))                                           \
    X(TANH, vec_tanh(x))                                                 \
    X(SWISH, vec_swish(x, -alpha *x))                                    \
    X(HARD_SIGMOID, vec_hard_sigmoid(x, alpha, beta))                    \
    X(HARD_SWISH, vec_gated(x, vec_hard_sigmoid(x, alpha, beta)))        \
    X(ELU, vec_elu(x, alpha))                                            \
    X(SELU, vec_elu(x, alpha) * beta)                                    \
    X(SOFTPLUS, vec_softplus(x, alpha))                                  \
    X(SOFTSIGN, softsign(x))                                             \
    X(MISH, vec_mish(x))                                                 \
    X(EXP, vec_exp(x))                                                   \
    X(EXPM1, vec_expm1(x))                                               \
    X(LOG, vec_natural_log(x))                                           \
    X(LOG1P, vec_log1p(x))                                               \
    X(SCALED_POWER, vec_pow_uniform(x, beta) * alpha)                    \
    X(SQRT, vec_sqrt(x))                                                 \
    X(RSQRT, 1 / vec_sqrt(x))                                            \
    X(RECIPROCAL, 1 / x)                                                 \
    X(ERF, vec_erf(x))                                                   \
    X(SIN, vec_sine_and_cosine(x).sine)                                  \
    X(COS, vec_sine_and_cosine(x).cosine)                                \
    X(TAN, vec_tan(x))                                                   \
    X(ASIN, vec_flip_sign(vec_incline(vec_abs(x), vec_other_leg(x)), x)) \
    X(ACOS, vec_acos(x))                                                 \
    X(ATAN, vec_flip_sign(vec_incline(vec_abs(x), vec_splat(1)), x))     \
    X(SINH, vec_sinh(x))                                                 \
    X(COSH, vec_cosh(x))                                                 \
    X(THRESHOLD, vec_select(vec_le(x, alpha), beta, x))                  \
    X(SQUARE, (x * x))                                                   \
    X(ABS, vec_abs(x))                                                   \
    X(NEGATE, -x)                                                        \
    X(SIGN, vec_signum(x))                                               \
    X(FLOOR, vec_round_down(x))                                          \
    X(CEIL, -vec_round_down(-x))                                         \
    X(ROUND, vec_round(x))                                               \
    X(TRUNCATE, vec_truncate(x))                                         \
    X(NOT, is_false(x))                                                  \
    X(IS_NAN, 1 - vec_truth(vec_eq(x, x)))                               \
    X(IS_INFINITE, vec_truth(vec_eq(vec_abs(x), vec_splat(INFINITY))))

#define BINARY_FORMULAS(X)                                  \
    X(ADD, x + y)                                           \
    X(MULTIPLY, (x * y))                                    \
    X(SUBTRACT, x - y)                                      \
    X(DIVIDE, x / y)                                        \
    X(MINIMUM, vec_min_nan(x, y))                           \
    X(MAXIMUM, vec_max_nan(x, y))                           \
    X(POWER, vec_pow(x, y))                                 \
    X(FLOOR_DIVIDE, vec_floor_divide(x, y))                 \
    X(REMAINDER, vec_remainder(x, y))                       \
    X(FMOD, vec_fmod(x, y))                                 \
    X(PRELU, vec_select(vec_lt(vec_zero(), x), x, (x * y))) \
    X(EQUAL, vec_truth(vec_eq(x, y)))                       \
    X(NOT_EQUAL, 1 - vec_truth(vec_eq(x, y)))               \
    X(LESS, vec_truth(vec_lt(x, y)))                        \
    X(LESS_EQUAL, vec_truth(vec_le(x, y)))                  \
    X(GREATER, vec_truth(vec_lt(y, x)))                     \
    X(GREATER_EQUAL, vec_truth(vec_le(y, x)))               \
    X(AND, 1 - vec_max(is_false(x), is_false(y)))           \
    X(OR, 1 - vec_min(is_false(x), is_false(y)))            \
    X(XOR, vec_abs(is_false(x) - is_false(y)))

#define DEFINE_UNARY(function, expression) \
    DEFINE_MAP(map_##function, 1, KILNN_##function <= KILNN_AFFINE, expression)
#define DEFINE_BINARY(function, expression) \
    DEFINE_MAP(map_##function, 2,           \
               KILNN_##function < KILNN_POWER || KILNN_##function == KILNN_PRELU, expression)
#define ENTRY(function, expression) [KILNN_##function] = map_##function,

UNARY_FORMULAS(DEFINE_UNARY)
BINARY_FORMULAS(DEFINE_BINARY)
DEFINE_MAP(map_add_scaled, 2, true, vec_fma(y, alpha, x))
DEFINE_MAP(map_add_both_scaled, 2, true, vec_fma(y, beta, (x * alpha)))
DEFINE_MAP(map_add_clamped, 2, true, vec_clamp(x + y, alpha, beta))

enum {
    PIECE = 256
};

static bool is_streamed(const kn_lines *input) {
    return input->step == 0 || input->step == 1;
}

// Part of a row, with a step that the loops take.
static kn_lines piece_of(const kn_lines *input, int64_t row, int64_t first, int64_t count,
                         float *spare) {
    float *from = input->data + row * input->row_step + first * input->step;
    if (is_streamed(input))
        return (kn_lines){from, 0, input->step};
    for (int64_t i = 0; i < count; i += VEC_LANES)
        vec_store(spare + i, vec_load_strided(from + i * input->step, input->step,
                                              (int)kn_min(count - i, VEC_LANES)));
    return (kn_lines){spare, 0, 1};
}

// Other steps go through buffers, here and not in every formula's loop.
static __attribute__((noinline)) void apply_in_pieces(map_loop *loop, bool has_b, const kn_map *m) {
    _Alignas(vec) float a[PIECE], b[PIECE], results[PIECE];
    for (int64_t row = 0; row < m->rows; row++) {
        for (int64_t first = 0; first < m->count; first += PIECE) {
            float *dst = m->dst.data + row * m->dst.row_step + first * m->dst.step;
            kn_map piece = *m;
            piece.rows = 1;
            piece.count = kn_min(m->count - first, PIECE);
            piece.dst = (kn_lines){m->dst.step == 1 ? dst : results, 0, 1};
            piece.a = piece_of(&m->a, row, first, piece.count, a);
            if (has_b)
                piece.b = piece_of(&m->b, row, first, piece.count, b);
            loop(&piece, NULL);
            for (int64_t i = 0; i < piece.count && piece.dst.data == results; i++)
                dst[i * m->dst.step] = results[i];
        }
    }
}

KN_INLINE void apply(map_loop *loop, bool has_b, const kn_map *map) {
    if (map->dst.step == 1 && is_streamed(&map->a) && (!has_b || is_streamed(&map->b)))
        loop(map, NULL);
    else
        apply_in_pieces(loop, has_b, map);
}

static void unary(kilnn_unary_function function, const kn_map *map) {
    static map_loop *const loops[] = {UNARY_FORMULAS(ENTRY)};
    apply(loops[function], false, map);
}

static void binary(kilnn_binary_function function, const kn_map *map) {
    static map_loop *const loops[] = {BINARY_FORMULAS(ENTRY)};
    apply(loops[function], true, map);
}

static void add_scaled(const kn_map *map) {
    apply(map_add_scaled, true, map);
}

static void add_both_scaled(const kn_map *map) {
    apply(map_add_both_scaled, true, map);
}

static void add_clamped(const kn_map *map) {
    apply(map_add_clamped, true, map);
}

KN_INLINE void select_vector(const kn_map *m, ivec condition, int64_t row, int64_t i, bool partial,
                             vec_part part) {
    vec a = map_load(&m->a, row, i, partial, part), b = map_load(&m->b, row, i, partial, part);
    vec chosen = vec_select(vec_eq(vec_from_ints(condition), vec_zero()), b, a);
    vec_store_if(partial, m->dst.data + row * m->dst.row_step + i, chosen, part);
}

static void map_select(const kn_map *map, const uint8_t *condition, int64_t row_step,
                       int64_t step) {
    const kn_map m = *map;
    const int64_t whole = m.count & -VEC_LANES;
    const vec_part rest = vec_first((int)(m.count - whole));
    for (int64_t row = 0; row < m.rows; row++) {
        const uint8_t *bytes = condition + row * row_step;
        const ivec same = (ivec){0} + *bytes;
        for (int64_t i = 0; i < whole; i += VEC_LANES)
            select_vector(&m, step ? vec_load_bits(bytes + i, 1, VEC_LANES) : same, row, i, false,
                          rest);
        if (whole == m.count)
            continue;
        const int count = (int)(m.count - whole);
        select_vector(&m, step ? vec_load_bits(bytes + whole, 1, count) : same, row, whole, true,
                      rest);
    }
}

KN_KERNELS(kn_map_kernels) = {unary, binary, add_scaled, add_both_scaled, add_clamped, map_select};
