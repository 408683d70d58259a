// Copying, filling and reversing a run of adjacent bytes. For kernel files only.
//
// A run moves in pieces of a constant size, of which the last may overlap the one before. That
// needs no masks, and so serves every element type.
#ifndef KN_KERNELS_RUNS_H
#define KN_KERNELS_RUNS_H

#include "simd/vec.h"

#define VEC_BYTES ((int)sizeof(vec))

typedef uint64_t vec_of_pairs __attribute__((vector_size(sizeof(vec))));

// Calls `body` with a constant last argument: the largest piece that fits in `bytes`.
#define WITH_PIECE(bytes, body, ...)                                      \
    ((bytes) >= VEC_BYTES              ? body(__VA_ARGS__, VEC_BYTES)     \
     : (bytes) >= 32 && VEC_BYTES > 32 ? body(__VA_ARGS__, VEC_BYTES / 2) \
     : (bytes) >= 16 && VEC_BYTES > 16 ? body(__VA_ARGS__, 16)            \
     : (bytes) >= 8                    ? body(__VA_ARGS__, 8)             \
     : (bytes) >= 4                    ? body(__VA_ARGS__, 4)             \
     : (bytes) >= 2                    ? body(__VA_ARGS__, 2)             \
                                       : body(__VA_ARGS__, 1))

// Runs this long are worth a first piece that aligns the stores of the rest.
#define LONG_RUN (8 * VEC_BYTES)

KN_INLINE void move_piece(char *to, const char *from, int piece) {
    if (piece == VEC_BYTES) {
        vec value;
        memcpy(&value, from, sizeof value);
        memcpy(to, &value, sizeof value);
    } else {
        memcpy(to, from, (size_t)piece);
    }
}

// `from` moves on with `to` if pace is 1. If it is 0, it is a vector that repeats one element.
KN_INLINE void move_run(char *to, const char *from, int pace, int64_t bytes, int piece) {
    const int64_t last = bytes - piece;
    move_piece(to, from, piece);
    if (piece == VEC_BYTES) {
        int64_t at = VEC_BYTES - (bytes >= LONG_RUN ? (int64_t)((uintptr_t)to % VEC_BYTES) : 0);
        for (; at + VEC_BYTES < last; at += 2 * VEC_BYTES) {
            move_piece(to + at, from + at * pace, piece);
            move_piece(to + at + VEC_BYTES, from + (at + VEC_BYTES) * pace, piece);
        }
        if (at < last)
            move_piece(to + at, from + at * pace, piece);
    }
    if (last)
        move_piece(to + last, from + last * pace, piece);
}

KN_INLINE vec repeat_element(const char *element, int bytes) {
    uint64_t pair;
    KN_UNROLL
    for (int at = 0; at < 8; at += bytes)
        memcpy((char *)&pair + at, element, (size_t)bytes);
    return (vec)((vec_of_pairs){0} + pair);
}

KN_INLINE vec reverse_elements(vec value, int bytes) {
    ivec places = (VEC_LANES - 1 - vec_lane_numbers()) ^ (bytes == 8);
    uvec words = (uvec)vec_permute(value, places);
    if (bytes <= 2)
        words = words << 16 | words >> 16;
    if (bytes == 1)
        words = (words & 0x00ff00ff) << 8 | (words >> 8 & 0x00ff00ff);
    return (vec)words;
}

// The source ends at `end`, and is at least a vector long.
KN_INLINE void reverse_run(char *to, const char *end, int64_t bytes, int element_bytes) {
    for (int64_t next = 0; next < bytes; next += VEC_BYTES) {
        int64_t at = kn_min(next, bytes - VEC_BYTES);
        vec value;
        memcpy(&value, end - at - VEC_BYTES, sizeof value);
        value = reverse_elements(value, element_bytes);
        memcpy(to + at, &value, sizeof value);
    }
}

#endif
