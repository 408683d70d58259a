// The copy between any two strided layouts. In its nest, operand 0 is dst and operand 1 is src.
#ifndef KN_OPS_SHARED_COPY_H
#define KN_OPS_SHARED_COPY_H

#include "base/plan.h"
#include "kernels/move.h"
#include "ops/shared/nest.h"

// Estimates, in cycles per element, for copies that stay in cache.
#define KN_COPY_CYCLES 0.12
#define KN_CONVERT_CYCLES 0.12
#define KN_TRANSPOSE_CYCLES 0.3

typedef enum kn_copy_method {
    KN_COPY_ROWS,
    KN_COPY_INTERLEAVE,
    KN_COPY_TRANSPOSE
} kn_copy_method;

// The copy is cut into blocks of a plane, whose x runs along dst, under the outer loops.
typedef struct kn_copy {
    kn_copy_method method;
    int element_bytes;
    kn_nest x, y, outer;
    int64_t x_size, y_size, x_block, y_block, x_blocks, y_blocks;
    int64_t blocks;
} kn_copy;

// The nest is simplified in place.
void kn_copy_prepare(kn_copy *copy, kn_nest *nest, int element_bytes);
void kn_copy_blocks(const kn_copy *copy, void *dst, const void *src, int64_t begin, int64_t end);
void kn_copy_in_parallel(const kn_copy *copy, const kn_run *run, void *dst, const void *src);
const char *kn_copy_name(const kn_copy *copy);

// What the blocks of a copy go between, and how.
typedef struct kn_mover {
    void *dst;
    const void *src;
    int dst_bytes, src_bytes;
    // Null for a plain copy. It gets `block` to transpose, and otherwise `rows`.
    void (*move)(const void *context, kn_copy_method method, void *dst, const void *src,
                 const kn_row_copy *rows, const kn_transposition *block);
    const void *context;
} kn_mover;

void kn_move_blocks(const kn_copy *copy, const kn_mover *mover, int64_t begin, int64_t end);
void kn_move_in_parallel(const kn_copy *copy, const kn_run *run, const kn_mover *mover);

// Both steps at once, on this thread.
void kn_copy_elements(void *dst, const void *src, kn_nest *nest, int element_bytes);

#endif
