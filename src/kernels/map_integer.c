// The vector layer has floats alone, so these are plain loops that the compiler vectorises.
#include "kernels/map_integer.h"

#include "simd/vec.h"

static int64_t wrapped_negative(int64_t a) {
    return (int64_t)(0 - (uint64_t)a);
}

static int64_t wrapped_product(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a * (uint64_t)b);
}

// C leaves a divisor of 0 undefined, and INT64_MIN over -1.
static int64_t quotient(int64_t a, int64_t b) {
    if (b == -1)
        return wrapped_negative(a);
    return b == 0 ? 0 : a / b;
}

static int64_t rest(int64_t a, int64_t b) {
    return b == 0 || b == -1 ? 0 : a % b;
}

// Whether rounding the quotient down differs from rounding it towards zero.
static bool rounds_down(int64_t a, int64_t b) {
    return rest(a, b) != 0 && (a < 0) != (b < 0);
}

static int64_t power(int64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1)
        return 0;
    int64_t result = 1;
    for (uint64_t bits = (uint64_t)(exponent < 0 ? exponent & 1 : exponent); bits; bits >>= 1) {
        if (bits & 1)
            result = wrapped_product(result, base);
        base = wrapped_product(base, base);
    }
    return result;
}

#define UNARY_CASE(function, expression)      \
    case KILNN_##function:                    \
        for (int64_t i = 0; i < count; i++) { \
            const int64_t x = src[i];         \
            dst[i] = expression;              \
        }                                     \
        break

static void unary(kilnn_unary_function function, int64_t *dst, const int64_t *src, int64_t count,
                  int64_t low, int64_t high) {
    switch (function) {
        UNARY_CASE(CLAMP, kn_clamp(x, low, high));
        UNARY_CASE(SQUARE, wrapped_product(x, x));
        UNARY_CASE(ABS, x < 0 ? wrapped_negative(x) : x);
        UNARY_CASE(NEGATE, wrapped_negative(x));
        UNARY_CASE(SIGN, kn_clamp(x, -1, 1));
        UNARY_CASE(NOT, x == 0);
    case KILNN_IS_NAN:
    case KILNN_IS_INFINITE:
        for (int64_t i = 0; i < count; i++)
            dst[i] = 0;
        break;
    default: // the ways of rounding
        for (int64_t i = 0; i < count; i++)
            dst[i] = src[i];
    }
}

#define BINARY_CASE(function, expression)     \
    case KILNN_##function:                    \
        for (int64_t i = 0; i < count; i++) { \
            const int64_t x = a[i], y = b[i]; \
            dst[i] = expression;              \
        }                                     \
        break

static void binary(kilnn_binary_function function, int64_t *dst, const int64_t *a, const int64_t *b,
                   int64_t count) {
    switch (function) {
        BINARY_CASE(ADD, (int64_t)((uint64_t)x + (uint64_t)y));
        BINARY_CASE(MULTIPLY, wrapped_product(x, y));
        BINARY_CASE(SUBTRACT, (int64_t)((uint64_t)x - (uint64_t)y));
        BINARY_CASE(DIVIDE, quotient(x, y));
        BINARY_CASE(MINIMUM, kn_min(x, y));
        BINARY_CASE(MAXIMUM, kn_max(x, y));
        BINARY_CASE(POWER, power(x, y));
        BINARY_CASE(FLOOR_DIVIDE, quotient(x, y) - rounds_down(x, y));
        BINARY_CASE(REMAINDER, rest(x, y) + (rounds_down(x, y) ? y : 0));
        BINARY_CASE(FMOD, rest(x, y));
        BINARY_CASE(PRELU, x > 0 ? x : wrapped_product(x, y));
        BINARY_CASE(EQUAL, x == y);
        BINARY_CASE(NOT_EQUAL, x != y);
        BINARY_CASE(LESS, x < y);
        BINARY_CASE(LESS_EQUAL, x <= y);
        BINARY_CASE(GREATER, x > y);
        BINARY_CASE(GREATER_EQUAL, x >= y);
        BINARY_CASE(AND, (x != 0) & (y != 0));
        BINARY_CASE(OR, (x | y) != 0);
        BINARY_CASE(XOR, (x != 0) != (y != 0));
    }
}

static void choose(int64_t *dst, const uint8_t *condition, const int64_t *a, const int64_t *b,
                   int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        const int64_t x = a[i], y = b[i];
        dst[i] = condition[i] ? x : y;
    }
}

static void logic(const int64_t truths[4], uint8_t *dst, const uint8_t *a, const uint8_t *b,
                  int64_t count) {
    const uint8_t neither = truths[0] != 0, only_b = truths[1] != 0;
    const uint8_t only_a = truths[2] != 0, both = truths[3] != 0;
    for (int64_t i = 0; i < count; i++) {
        const uint8_t with_a = b[i] ? both : only_a, without_a = b[i] ? only_b : neither;
        dst[i] = a[i] ? with_a : without_a;
    }
}

#define CONVERT(to, from, test)         \
    for (int64_t i = 0; i < count; i++) \
    ((to *)dst)[i] = (to)(((const from *)src)[i] test)

static void convert(void *restrict dst, kilnn_type dst_type, const void *restrict src,
                    kilnn_type src_type, int64_t count) {
    if (dst_type == KILNN_F32)
        CONVERT(float, uint8_t, != 0);
    else if (dst_type == KILNN_S64 && src_type == KILNN_S32)
        CONVERT(int64_t, int32_t, );
    else if (dst_type == KILNN_S64)
        CONVERT(int64_t, uint8_t, != 0);
    else if (dst_type == KILNN_S32)
        CONVERT(uint32_t, int64_t, );
    else if (src_type == KILNN_S64)
        CONVERT(uint8_t, int64_t, != 0);
    else
        CONVERT(uint8_t, float, != 0);
}

static ivec load_s32(kn_lines lines, int64_t row, int64_t at, int count) {
    return (ivec)vec_load_strided(lines.data + row * lines.row_step + at * lines.step, lines.step,
                                  count);
}

static void add_or_rectify(const kn_map *map, bool adds) {
    const kn_map m = *map;
    for (int64_t row = 0; row < m.rows; row++) {
        for (int64_t i = 0; i < m.count; i += VEC_LANES) {
            const int count = (int)kn_min(m.count - i, VEC_LANES);
            const ivec a = load_s32(m.a, row, i, count);
            const ivec result =
                adds ? (ivec)((uvec)a + (uvec)load_s32(m.b, row, i, count)) : a & ~(a >> 31);
            vec_store_strided(m.dst.data + row * m.dst.row_step + i * m.dst.step, m.dst.step,
                              (vec)result, count);
        }
    }
}

KN_KERNELS(kn_integer_kernels) = {unary, binary, choose, logic, convert, add_or_rectify};
