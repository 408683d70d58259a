#include "kernels/tap_deep_lines.h"
#include "kernels/tap_lines.h"

// clang keeps the loop over the fixed counts in some bodies, at no measurable cost.
#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed"
#endif

#define DEFINE_LINES(name, method, kind)                                              \
    __attribute__((unused)) static bool name(const kn_pixel_line *l) {                \
        return do_line((body){method, .type = kind}, l);                              \
    }                                                                                 \
    __attribute__((unused)) static bool partial_##name(const kn_pixel_line *l) {      \
        return do_line((body){method, kind, .is_partial = true}, l);                  \
    }                                                                                 \
    __attribute__((unused)) static bool deep_##name(const kn_pixel_line *l) {         \
        return do_deep_line((body){method, .type = kind}, l);                         \
    }                                                                                 \
    __attribute__((unused)) static bool partial_deep_##name(const kn_pixel_line *l) { \
        return do_deep_line((body){method, kind, .is_partial = true}, l);             \
    }

#define PAIR(name) \
    { VEC_IS_PORTABLE ? partial_##name : (name), partial_##name }
// For what is seldom used, or gains little from whole vectors.
#define ONLY_PARTIAL(name) \
    { partial_##name, partial_##name }
#if VEC_PARTS_ARE_FREE
#define WIDENED(name) ONLY_PARTIAL(name)
// Masked loads are slow where their data is not in cache.
#define WIDENED_PAIR(name) PAIR(name)
#else
#define WIDENED(name) \
    { name, NULL } // slow to load in part
#define WIDENED_PAIR(name) WIDENED(name)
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

static const kn_line_pair bodies[KN_ROUTED_WIDE + 1][KILNN_S64 + 1][2] = {
    [KN_COPIED][KILNN_F32] = {PAIR(copy_words)},
    [KN_COPIED][KILNN_S32] = {PAIR(copy_words)},
    [KN_COPIED][KILNN_BF16] = {PAIR(copy_halves)},
    [KN_COPIED][KILNN_U8] = {PAIR(copy_bytes)},
    [KN_LARGEST][KILNN_F32] = {PAIR(largest_f32), PAIR(deep_largest_f32)},
    [KN_LARGEST][KILNN_BF16] = {PAIR(largest_halves), ONLY_PARTIAL(deep_largest_halves)},
    [KN_LARGEST][KILNN_U8] = {PAIR(largest_bytes), ONLY_PARTIAL(deep_largest_bytes)},
    [KN_LARGEST][KILNN_S32] = {ONLY_PARTIAL(place_s32)},
    [KN_LOCATED][KILNN_S32] = {ONLY_PARTIAL(place_s32)},
    [KN_LOCATED][KILNN_F32] = {PAIR(place_f32)},
    [KN_AVERAGE][KILNN_F32] = {PAIR(average_f32), PAIR(deep_average_f32)},
    [KN_WEIGHTED][KILNN_F32] = {PAIR(weighted_f32), ONLY_PARTIAL(deep_weighted_f32)},
    [KN_ROUTED][KILNN_F32] = {PAIR(route_f32)},
    [KN_ROUTED_WIDE][KILNN_F32] = {PAIR(route_wide_f32)},
// With four lanes the arithmetic outweighs a conversion, and these would gain little.
#if VEC_LANES > 4
    [KN_LOCATED][KILNN_BF16] = {ONLY_PARTIAL(place_halves)},
    [KN_AVERAGE][KILNN_U8] = {PAIR(average_bytes), PAIR(deep_average_bytes)},
    [KN_AVERAGE][KILNN_BF16] = {PAIR(average_bf16), PAIR(deep_average_bf16)},
    [KN_AVERAGE][KILNN_F16] = {WIDENED_PAIR(average_f16), WIDENED(deep_average_f16)},
    [KN_WEIGHTED][KILNN_U8] = {WIDENED_PAIR(weighted_bytes)},
    [KN_WEIGHTED][KILNN_BF16] = {PAIR(weighted_bf16)},
    [KN_WEIGHTED][KILNN_F16] = {WIDENED_PAIR(weighted_f16)},
    [KN_ROUTED][KILNN_BF16] = {WIDENED_PAIR(route_bf16)},
    [KN_ROUTED][KILNN_F16] = {WIDENED_PAIR(route_f16)},
    [KN_ROUTED_WIDE][KILNN_BF16] = {WIDENED(route_wide_bf16)},
    [KN_ROUTED_WIDE][KILNN_F16] = {WIDENED(route_wide_f16)},
#endif
};

static kn_line_functions functions(kn_pixel_method method, kilnn_type type) {
    const bool is_half = type == KILNN_F16 && method <= KN_LOCATED;
    const body k = {method, .type = type == KILNN_S8 ? KILNN_U8 : is_half ? KILNN_BF16 : type};
    const kn_line_pair *all = bodies[method][k.type];
    const int lanes = VEC_LANES * per_lane(k);
    return (kn_line_functions){all[0], all[1], lanes,
                               VEC_PARTS_ARE_FREE ? 1
                               : all->partial     ? per_lane(k)
                                                  : lanes};
}

static bool compare_with_care(const kn_pixel_line *l) {
    return do_line((body){KN_LOCATED, KILNN_F32, true, true}, l);
}

static void end_streams(void) {
    vec_end_streams();
}

KN_KERNELS(kn_tap_pixels) = {functions, compare_with_care, end_streams};
