// What the planning and the running of a reduction agree on.
#ifndef KN_OPS_REDUCE_LAYOUT_H
#define KN_OPS_REDUCE_LAYOUT_H

#include "kernels/sweep.h"
#include "ops/reduce/reduction.h"

// The operands of both nests. The terms of an ARGMIN or ARGMAX are ordered by their places.
enum {
    KN_REDUCE_ORDER,
    KN_REDUCE_SRC,
    KN_REDUCE_DST
};

enum {
    // A few columns without gaps are taken as this many times as many, to fill the vectors.
    KN_WIDENING = 16,
    // A thread's scratch space: arrays of kn_line_capacity 8-byte items, and then a stage, to which
    // terms are copied if they need converting or gathering.
    KN_WORK_ARRAYS = 5,
    KN_STAGE_ELEMENTS = 2048
};

static inline int64_t kn_line_capacity(const kn_reduction *r) {
    return kn_round_up(r->block * (r->is_widened ? KN_WIDENING : 1), KN_SWEEP_GRANULE);
}

static inline bool kn_finds_place(kilnn_reduce_kind kind) {
    return kind == KILNN_REDUCE_ARGMIN || kind == KILNN_REDUCE_ARGMAX;
}

static inline bool kn_takes_power(kilnn_reduce_kind kind) {
    return kind >= KILNN_REDUCE_NORM;
}

// The types whose terms are never staged through a coding.
#define KN_WHOLE_TERMS (KN_TYPE(KILNN_S32) | KN_TYPE(KILNN_S64) | KN_TYPE(KILNN_BOOL))

static inline bool kn_folds_integers(kilnn_reduce_kind kind, kilnn_type type) {
    return kn_is_in(type, KN_WHOLE_TERMS) && kind != KILNN_REDUCE_MEAN && !kn_takes_power(kind);
}

#endif
