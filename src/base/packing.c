#include "base/packing.h"

enum {
    TRANSPOSED_BIT = 3,
    TILE_BIT = 4,
    WIDTH_BIT = 7,
    STORED_BIT = 10,
    DEPTH_BIT = 14,
    LANES_BIT = 16,
    JOINS_BIT = 19,
    GROUPS_BIT = 20
};

kn_packing kn_packing_of(const kilnn_tensor *packed) {
    uint64_t code = packed->packing;
    return (kn_packing){.form = (kn_packed_form)(code & 7),
                        .transposed = code >> TRANSPOSED_BIT & 1,
                        .winograd_form = (int)(code >> TILE_BIT & 7),
                        .width = 1 << (code >> WIDTH_BIT & 7),
                        .groups = (int64_t)(code >> GROUPS_BIT),
                        .stored = (kilnn_type)(code >> STORED_BIT & 15),
                        .depth = 1 << (code >> DEPTH_BIT & 3),
                        .lanes = 1 << (code >> LANES_BIT & 7),
                        .joins_taps = code >> JOINS_BIT & 1};
}

static uint64_t exponent(int power) {
    return power ? (uint64_t)__builtin_ctz((unsigned)power) : 0;
}

kilnn_tensor kn_packed_like(const kilnn_tensor *weights, kn_packing p) {
    kilnn_tensor packed = kilnn_dense(NULL, weights->type, kn_shape_of(weights));
    packed.scale = weights->scale;
    packed.zero_point = weights->zero_point;
    packed.packing = (uint64_t)p.form | (uint64_t)p.transposed << TRANSPOSED_BIT |
                     (uint64_t)p.winograd_form << TILE_BIT | exponent(p.width) << WIDTH_BIT |
                     (uint64_t)p.stored << STORED_BIT | exponent(p.depth) << DEPTH_BIT |
                     exponent(p.lanes) << LANES_BIT | (uint64_t)p.joins_taps << JOINS_BIT |
                     (uint64_t)p.groups << GROUPS_BIT;
    return packed;
}

static void measure_matrices(kn_packed_shape *s, const kilnn_tensor *weights, kn_packing p) {
    const int rank = weights->rank;
    const int64_t *sizes = weights->shape;
    s->matrices = s->columns = s->runs = s->run_terms = 1;
    if (p.form == KN_PACKED_MATRIX && rank > 0) {
        s->matrices = kn_volume(rank - 2, sizes);
        s->run_terms = sizes[kn_max(rank - 2, 0)];
        s->columns = rank > 1 ? sizes[rank - 1] : 1;
    } else if (rank > 1) {
        s->matrices = kn_max(p.groups, 1);
        s->columns = p.transposed ? sizes[1] : sizes[0] / s->matrices;
        s->run_terms = p.transposed ? sizes[0] / s->matrices : sizes[1];
        const int last = p.form == KN_PACKED_LINEAR ? 2 : rank - (p.joins_taps && rank > 2);
        s->runs = kn_volume(last - 2, sizes + 2);
        s->run_terms *= kn_volume(rank - last, sizes + last);
    }
}

kn_packed_shape kn_packed_shape_of(const kilnn_tensor *weights, kn_packing p) {
    kn_packed_shape s;
    measure_matrices(&s, weights, p);
    const int64_t depth = kn_max(p.depth, 1);
    const bool has_sums = depth > 1 && kn_is_in(weights->type, KN_BYTES);
    s.run_words = kn_ceil_div(s.run_terms, depth);
    s.word_bytes = depth * kilnn_type_bits(p.stored ? p.stored : weights->type) / 8;
    s.column_bytes = kn_saturating_mul(s.runs, s.run_words * s.word_bytes + (has_sums ? 4 : 0));
    s.matrix_bytes = kn_saturating_mul(kn_round_up(s.columns, kn_max(p.lanes, 1)), s.column_bytes);
    return s;
}

int64_t kn_packed_bytes(const kilnn_tensor *packed) {
    const kn_packing p = kn_packing_of(packed);
    const kn_packed_shape s = kn_packed_shape_of(packed, p);
    return kn_round_up(kn_min(kn_saturating_mul(s.matrices, s.matrix_bytes), INT64_MAX / 4), 4);
}
