#include "kernels/tap_deep_lines.h"

// Elements that are widened are slow to load in part, unless that is free.
KN_INLINE bool has_parts(body k) {
    return VEC_PARTS_ARE_FREE || !widens(k);
}

#define DEFINE_LINES(name, method, kind)                                          \
    __attribute__((unused)) static bool name(const kn_pixel_line *l) {            \
        return do_line((body){method, .type = kind}, l);                          \
    }                                                                             \
    __attribute__((unused)) static bool partial_##name(const kn_pixel_line *l) {  \
        const body k = {method, kind, .is_partial = true};                        \
        return has_parts(k) && do_line(k, l);                                     \
    }                                                                             \
    __attribute__((unused)) static bool deep_##name(const kn_pixel_line *l) {     \
        const body k = {method, .type = kind};                                    \
        return do_deep_line((body){method, kind, .is_partial = has_parts(k)}, l); \
    }

#define WHOLE(name) (VEC_IS_PORTABLE ? partial_##name : (name))
#define ALL(name) \
    { WHOLE(name), partial_##name, deep_##name }
#define SHALLOW(name) \
    { WHOLE(name), partial_##name, NULL }
// For what is seldom used, or slow in any case.
#define COMPACT(name) \
    { partial_##name, partial_##name, NULL }
#if VEC_PARTS_ARE_FREE
#define WIDENED(name, deep) \
    { partial_##name, partial_##name, deep }
#else
#define WIDENED(name, deep) \
    { name, partial_##name, deep }
#endif

DEFINE_LINES(copy_words, KN_COPIED, KILNN_F32)
DEFINE_LINES(copy_halves, KN_COPIED, KILNN_BF16)
DEFINE_LINES(copy_bytes, KN_COPIED, KILNN_U8)
DEFINE_LINES(largest_f32, KN_LARGEST, KILNN_F32)
DEFINE_LINES(largest_halves, KN_LARGEST, KILNN_BF16)
DEFINE_LINES(largest_bytes, KN_LARGEST, KILNN_U8)
DEFINE_LINES(place_f32, KN_LOCATED, KILNN_F32)
DEFINE_LINES(place_s32, KN_LOCATED, KILNN_S32)
DEFINE_LINES(place_halves, KN_LOCATED, KILNN_BF16)
DEFINE_LINES(average_f32, KN_AVERAGE, KILNN_F32)
DEFINE_LINES(average_bf16, KN_AVERAGE, KILNN_BF16)
DEFINE_LINES(average_f16, KN_AVERAGE, KILNN_F16)
DEFINE_LINES(average_bytes, KN_AVERAGE, KILNN_U8)
DEFINE_LINES(weighted_f32, KN_WEIGHTED, KILNN_F32)
DEFINE_LINES(weighted_bf16, KN_WEIGHTED, KILNN_BF16)
DEFINE_LINES(weighted_f16, KN_WEIGHTED, KILNN_F16)
DEFINE_LINES(weighted_bytes, KN_WEIGHTED, KILNN_U8)
DEFINE_LINES(route_f32, KN_ROUTED, KILNN_F32)
DEFINE_LINES(route_bf16, KN_ROUTED, KILNN_BF16)
DEFINE_LINES(route_f16, KN_ROUTED, KILNN_F16)
DEFINE_LINES(route_wide_f32, KN_ROUTED_WIDE, KILNN_F32)
DEFINE_LINES(route_wide_bf16, KN_ROUTED_WIDE, KILNN_BF16)
DEFINE_LINES(route_wide_f16, KN_ROUTED_WIDE, KILNN_F16)

static kn_line_function *const bodies[KN_ROUTED_WIDE + 1][KILNN_S64 + 1][3] = {
    [KN_COPIED][KILNN_F32] = SHALLOW(copy_words),
    [KN_COPIED][KILNN_S32] = SHALLOW(copy_words),
    [KN_COPIED][KILNN_BF16] = SHALLOW(copy_halves),
    [KN_COPIED][KILNN_U8] = SHALLOW(copy_bytes),
    [KN_LARGEST][KILNN_F32] = ALL(largest_f32),
    [KN_LARGEST][KILNN_BF16] = ALL(largest_halves),
    [KN_LARGEST][KILNN_U8] = ALL(largest_bytes),
    [KN_LARGEST][KILNN_S32] = COMPACT(place_s32),
    [KN_LOCATED][KILNN_S32] = COMPACT(place_s32),
    [KN_LOCATED][KILNN_F32] = SHALLOW(place_f32),
    [KN_AVERAGE][KILNN_F32] = ALL(average_f32),
    [KN_WEIGHTED][KILNN_F32] = ALL(weighted_f32),
    [KN_ROUTED][KILNN_F32] = SHALLOW(route_f32),
    [KN_ROUTED_WIDE][KILNN_F32] = SHALLOW(route_wide_f32),
// With four lanes the arithmetic outweighs a conversion, and these would gain little.
#if VEC_LANES > 4
    [KN_LOCATED][KILNN_BF16] = COMPACT(place_halves),
    [KN_AVERAGE][KILNN_U8] = ALL(average_bytes),
    [KN_AVERAGE][KILNN_BF16] = ALL(average_bf16),
    [KN_AVERAGE][KILNN_F16] = WIDENED(average_f16, deep_average_f16),
    [KN_WEIGHTED][KILNN_U8] = WIDENED(weighted_bytes, NULL),
    [KN_WEIGHTED][KILNN_BF16] = SHALLOW(weighted_bf16),
    [KN_WEIGHTED][KILNN_F16] = WIDENED(weighted_f16, NULL),
    [KN_ROUTED][KILNN_BF16] = WIDENED(route_bf16, NULL),
    [KN_ROUTED][KILNN_F16] = WIDENED(route_f16, NULL),
    [KN_ROUTED_WIDE][KILNN_BF16] = WIDENED(route_wide_bf16, NULL),
    [KN_ROUTED_WIDE][KILNN_F16] = WIDENED(route_wide_f16, NULL),
#endif
};

static kn_line_functions functions(kn_pixel_method method, kilnn_type type) {
    const bool is_half = type == KILNN_F16 && method <= KN_LOCATED;
    const body k = {method, .type = type == KILNN_S8 ? KILNN_U8 : is_half ? KILNN_BF16 : type};
    kn_line_function *const *all = bodies[method][k.type];
    const int lanes = VEC_LANES * per_lane(k);
    return (kn_line_functions){all[0], all[1], all[2], lanes,
                               VEC_PARTS_ARE_FREE ? 1
                               : has_parts(k)     ? per_lane(k)
                                                  : lanes};
}

static bool compare_with_care(const kn_pixel_line *l) {
    return do_line((body){KN_LOCATED, KILNN_F32, true, true}, l);
}

KN_KERNELS(kn_tap_pixels) = {functions, compare_with_care};
