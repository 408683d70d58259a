// A matrix product as c = a b, where vectors run along one axis of dst, the columns. Usually a is
// src and b is the weights; they change places when that suits the layouts better.
//
// dst's other axes are cut into tiles. Those along which b stays the same make up the rows of one
// product, so that a batch with shared weights is as fast as one tall matrix.
#ifndef KN_OPS_MATMUL_PLAN_H
#define KN_OPS_MATMUL_PLAN_H

#include "ops/shared/tail.h"

enum {
    KN_MATMUL_C,
    KN_MATMUL_A,
    KN_MATMUL_B
};

typedef struct kn_matmul_axis {
    int dst_axis; // -1 if dst lacks it
    int64_t size, strides[3];
} kn_matmul_axis;

typedef enum kn_b_source {
    KN_B_IN_PLACE,
    KN_B_PACKED,
    KN_B_COPIED // into scratch space, a panel at a time
} kn_b_source;

typedef struct kn_matmul_plan {
    kilnn_plan base;
    kn_tail tail;
    int slots[3];
    kn_matmul_axis columns, terms;
    // The tiled axes: first those with a b of their own, then the rows.
    kn_matmul_axis axes[KILNN_MAX_RANK];
    int first_row_axis;
    kn_tiling tiling;

    bool uses_dots, copies_a;
    kn_b_source b_source;
    int64_t unit_columns, chunk; // the columns and terms that are done at a time
    struct {
        int64_t rows, a, b, sums, tile;
    } at; // offsets in a thread's scratch space
} kn_matmul_plan;

// Chooses the kernel and the blocks, given the batch axes, m and n with src as a.
void kn_matmul_block(kn_matmul_plan *plan, kn_matmul_axis *axes, int count);
void kn_matmul_run(const kn_run *run);

// Whether so few columns are better done as dot products.
bool kn_matmul_is_narrow(int64_t columns, int64_t terms);

#endif
