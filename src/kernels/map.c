#include "kernels/map.h"

#include "kernels/vecmath.h"

typedef vec formula(vec a, vec b, vec alpha, vec beta);

// Unit steps get a loop of their own; the general one also takes each row's last few elements.
KN_INLINE void apply(formula *f, bool has_b, const kn_map *map) {
    const kn_map m = *map;
    const vec alpha = vec_splat(m.alpha), beta = vec_splat(m.beta);
    const bool is_dense = m.dst.step == 1 && m.a.step == 1 && (!has_b || m.b.step == 1);
    for (int64_t r = 0; r < m.rows; r++) {
        float *dst = m.dst.data + r * m.dst.row_step;
        const float *a = m.a.data + r * m.a.row_step;
        const float *b = has_b ? m.b.data + r * m.b.row_step : a;
        int64_t i = 0;
        for (; is_dense && i + VEC_LANES <= m.count; i += VEC_LANES)
            vec_store(dst + i, f(vec_load(a + i), vec_load(b + i), alpha, beta));
        for (; i < m.count; i += VEC_LANES) {
            int lanes = (int)kn_min(m.count - i, VEC_LANES);
            vec x = vec_load_strided(a + i * m.a.step, m.a.step, lanes);
            vec y = has_b ? vec_load_strided(b + i * m.b.step, m.b.step, lanes) : x;
            vec_store_strided(dst + i * m.dst.step, m.dst.step, f(x, y, alpha, beta), lanes);
        }
    }
}

// Defines the loop `name` over an expression in x, y, alpha and beta.
#define DEFINE_MAP(name, has_b, expression)                           \
    KN_INLINE vec name##_formula(vec x, vec y, vec alpha, vec beta) { \
        (void)y, (void)alpha, (void)beta;                             \
        return expression;                                            \
    }                                                                 \
    static void name(const kn_map *map) {                             \
        apply(name##_formula, has_b, map);                            \
    }

KN_INLINE vec hard_gate(vec x, vec alpha, vec beta) {
    return vec_clamp(vec_fma(x, alpha, beta), vec_zero(), vec_splat(1));
}

KN_INLINE vec if_negative(vec x, vec otherwise) {
    return vec_select(vec_lt(x, vec_zero()), otherwise, x);
}

DEFINE_MAP(map_relu, false, if_negative(x, vec_gated(x, alpha)))
DEFINE_MAP(map_clamp, false, vec_clamp(x, alpha, beta))
DEFINE_MAP(map_linear, false, vec_fma(x, alpha, beta))
DEFINE_MAP(map_gelu, false, vec_gelu(x))
DEFINE_MAP(map_gelu_tanh, false, vec_gelu_tanh(x))
DEFINE_MAP(map_sigmoid, false, vec_sigmoid(x))
DEFINE_MAP(map_tanh, false, vec_tanh(x))
DEFINE_MAP(map_swish, false, vec_gated(x, vec_sigmoid(alpha *x)))
DEFINE_MAP(map_hard_sigmoid, false, hard_gate(x, alpha, beta))
DEFINE_MAP(map_hard_swish, false, vec_gated(x, hard_gate(x, alpha, beta)))
DEFINE_MAP(map_elu, false, if_negative(x, alpha *vec_expm1_bounded(vec_min(vec_zero(), x))))
DEFINE_MAP(map_add, true, x + y)
DEFINE_MAP(map_multiply, true, x *y)
DEFINE_MAP(add_scaled, true, vec_fma(y, alpha, x))

static void unary(kilnn_unary_function function, const kn_map *map) {
    static void (*const loops[])(const kn_map *) = {
        [KILNN_RELU] = map_relu,
        [KILNN_CLAMP] = map_clamp,
        [KILNN_LINEAR] = map_linear,
        [KILNN_GELU] = map_gelu,
        [KILNN_GELU_TANH] = map_gelu_tanh,
        [KILNN_SIGMOID] = map_sigmoid,
        [KILNN_TANH] = map_tanh,
        [KILNN_SWISH] = map_swish,
        [KILNN_HARD_SIGMOID] = map_hard_sigmoid,
        [KILNN_HARD_SWISH] = map_hard_swish,
        [KILNN_ELU] = map_elu,
    };
    loops[function](map);
}

static void binary(kilnn_binary_function function, const kn_map *map) {
    (function == KILNN_ADD ? map_add : map_multiply)(map);
}

KN_KERNELS(kn_map_kernels) = {unary, binary, add_scaled};
