// A block is a vector of narrow elements, which is spread over several of f32 in an order that does
// not matter to a map.
#include "kernels/map_narrow.h"

#include "kernels/pairs.h"
#include "kernels/quads.h"
#include "kernels/vecmath_activations.h"
#include "simd/level.h"

enum {
    BLOCK = sizeof(vec),
    MOST_PARTS = 4,
    PIECE = 32, // vectors
    // Bytes that share their scale need no floats for some formulas: their parts are then s16.
    FORM_STEPS = KN_FORM_COUNT,
    ALL_FORMS
};

// Offset i of row r is at data + r * row_step + (i & moves), in bytes.
typedef struct input {
    const char *data;
    int64_t row_step, moves;
    byte_coding coding;
    uint32_t flip,
        zeros; // for steps: what makes bytes unsigned, and then their zero point in each half
    float factor;
} input;

// Rows have at least a block.
typedef struct job {
    int64_t rows, bytes;
    char *dst;
    int64_t dst_row;
    byte_coding coding;
    uint32_t zeros, lows, highs; // for steps, in each half
    int inputs;
    kn_map_kernel *kernel;
    kilnn_unary_function function;
    input src[KN_MAX_NARROW_INPUTS];
} job;

typedef vec formula(vec x, vec y, vec alpha, vec beta);

// Constant in each use. Without a formula it is a sum.
typedef struct recipe {
    formula *f;
    int inputs;
    bool rounds; // unless results are bf16 already
    int form;
} recipe;

KN_INLINE int parts_of(int form) {
    return form == KN_FORM_BYTES ? 4 : 2;
}

KN_INLINE void load_block(vec *parts, const input *in, const char *from, int form) {
    if (form == KN_FORM_BF16) {
        load_pairs(parts, from);
        return;
    }
    if (form == KN_FORM_BYTES) {
        load_quad(parts, from, &in->coding);
        return;
    }
    const uvec words = (uvec)vec_load_words(from, VEC_LANES);
    FOR_UP_TO (k, parts_of(form), MOST_PARTS) {
        if (form == KN_FORM_F16)
            parts[k] = vec_load_f16(from + k * BLOCK / 2, VEC_LANES);
        else
            parts[k] = (vec)((vec_s16)((words ^ in->flip) >> 8 * k & 0x00ff00ff) -
                             (vec_s16)((uvec){0} + in->zeros));
    }
}

KN_INLINE uvec step_bits(vec steps, const job *j) {
    const uvec none = {0}, moved = (uvec)((vec_s16)steps + (vec_s16)(none + j->zeros));
    return vec_min_s16(vec_max_s16(moved, none + j->lows), none + j->highs);
}

KN_INLINE void store_block(char *to, const vec *parts, const job *j, recipe r) {
    if (r.form == KN_FORM_F16) {
        vec_store_f16(to, parts[0], VEC_LANES);
        vec_store_f16(to + BLOCK / 2, parts[1], VEC_LANES);
    } else if (r.form == KN_FORM_BF16) {
        store_pairs(to, parts, r.rounds);
    } else if (r.form == FORM_STEPS) {
        const uvec odd = (uvec)((vec_u16)step_bits(parts[1], j) << 8);
        vec_store_words(to, (vec)((step_bits(parts[0], j) & 0x00ff00ff) | odd), VEC_LANES);
    } else {
        store_quad(to, parts, &j->coding);
    }
}

KN_INLINE void add_term(vec *sums, const input *in, const char *row, int64_t at, int form) {
    vec term[MOST_PARTS];
    load_block(term, in, row + (at & in->moves), form);
    FOR_UP_TO (k, parts_of(form), MOST_PARTS)
        sums[k] = vec_fma(term[k], vec_splat(in->factor), sums[k]);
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
    if (r.form == KN_FORM_BYTES) {
        KN_NO_UNROLL
        for (int i = 1; i < j->inputs; i++)
            add_term(x, &j->src[i], rows[i], at, r.form);
        return;
    }
    FOR_UP_TO (i, j->inputs - 1, KN_MAX_NARROW_INPUTS - 1)
        add_term(x, &j->src[i + 1], rows[i + 1], at, r.form);
}

// Where an input's row is. One that repeats an element gets a block of those.
KN_INLINE const char *open_row(const input *in, int64_t row, uvec *repeated, int form) {
    const char *from = in->data + row * in->row_step;
    if (in->moves)
        return from;
    *repeated = (uvec){0} + (form >= KN_FORM_BYTES ? *(const uint8_t *)from * 0x01010101U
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
        const char *rows[KN_MAX_NARROW_INPUTS] = {0};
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

// Any other function: a few blocks at a time pass through its kernel for f32. They are so few that
// the loads, the arithmetic and the stores still overlap.
KN_INLINE void call_kernel(const job *given, int form) {
    const job j = *given;
    const int parts = parts_of(form);
    const int64_t most = PIECE / parts * BLOCK, last = j.bytes - BLOCK;
    vec values[2][PIECE + MOST_PARTS];
    const kn_lines a = {(float *)values[0], 0, 1}, b = {(float *)values[1], 0, 1};
    kn_map piece = {1, 0, a, a, b, j.src[0].factor, j.src[1].factor};
    for (int64_t row = 0; row < j.rows; row++) {
        // A row's last two blocks may overlap, and so go together.
        for (int64_t first = 0, end; first < j.bytes; first = end) {
            end = first + most > last ? j.bytes : first + most;
            KN_NO_UNROLL
            for (int i = 0; i < j.inputs; i++) {
                uvec repeated;
                const input in = given->src[i];
                const char *from = open_row(&in, row, &repeated, form);
                vec *to = values[i];
                for (int64_t at = first; at < end; at += BLOCK, to += parts)
                    load_block(to, &in, from + (kn_min(at, last) & in.moves), form);
                piece.count = (to - values[i]) * VEC_LANES;
            }
            j.kernel(j.function, &piece);
            const vec *results = values[0];
            for (int64_t at = first; at < end; at += BLOCK, results += parts)
                store_block(j.dst + row * j.dst_row + kn_min(at, last), results, &j,
                            (recipe){.rounds = true, .form = form});
        }
    }
}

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
