// Copies between any two layouts that also convert, and the codings of a plan's operands.
#ifndef KN_OPS_SHARED_RECODE_H
#define KN_OPS_SHARED_RECODE_H

#include "kernels/coding.h"
#include "ops/shared/copy.h"

// Memory, and what its elements stand for.
typedef struct kn_coded {
    void *data;
    kn_coding coding;
} kn_coded;

static inline kn_coded kn_plain(const void *data, kilnn_type type) {
    return (kn_coded){(void *)data, kn_plain_coding(type)};
}

static inline kn_coded kn_coded_at(kn_coded coded, int64_t offset) {
    coded.data = kn_element_at(coded.data, coded.coding.type, offset);
    return coded;
}

// An operand's type, and its scale and zero point, leaving out any that has several elements.
kn_coding kn_coding_of(const kn_run *run, int slot);

static inline kn_coded kn_coded_operand(const kn_run *run, int slot) {
    return (kn_coded){run->data[slot], kn_coding_of(run, slot)};
}

// As the functions of copy.h, to which they come down if the codings are the same. No type may be
// a 4-bit one.
void kn_recode_prepare(kn_copy *copy, kn_nest *nest, kilnn_type dst, kilnn_type src);
void kn_recode_blocks(const kn_copy *copy, kn_coded dst, kn_coded src, int64_t begin, int64_t end);
void kn_recode_in_parallel(const kn_copy *copy, const kn_run *run, kn_coded dst, kn_coded src);
void kn_recode_nest(kn_coded dst, kn_coded src, kn_nest *nest);
// A box has sizes of at least 1.
void kn_recode_box(int rank, const int64_t *sizes, kn_coded dst, const int64_t *dst_strides,
                   kn_coded src, const int64_t *src_strides);
// The same for two axes, with less to work out first.
void kn_recode_rows(kn_coded dst, kn_coded src, kn_row_copy rows);
void kn_recode_line(int64_t count, kn_coded dst, int64_t dst_step, kn_coded src, int64_t src_step);
// Adjacent elements. dst may be src exactly.
void kn_recode_run(kn_coded dst, kn_coded src, int64_t count);

#endif
