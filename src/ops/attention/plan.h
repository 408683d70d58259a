// Attention is computed for one block of queries at a time, which meets the keys a block at a time.
//
// The queries are the columns of every matrix in scratch space. The softmax then needs no sums
// across lanes, and key and value are only ever broadcast, so the GEMM kernel reads them in place
// with any strides. A few queries would leave most lanes empty: those are rows instead.
// Key and value of other types than f32 are converted a block at a time, unless the CPU's bf16
// kernels take them.
#ifndef KN_OPS_ATTENTION_PLAN_H
#define KN_OPS_ATTENTION_PLAN_H

#include "base/plan.h"
#include "kilnn/attention.h"

enum {
    KN_QUERY,
    KN_KEY,
    KN_VALUE,
    KN_MASK,
    KN_ATTENDED,
    KN_LOG_SUM_EXP,
    KN_ATTENTION_OPERANDS
};

// No panel of the GEMM kernel is wider.
#define KN_MAX_QUERY_BLOCK 64
// Each run of this many keys is summed by itself, which keeps rounding errors small. It is a whole
// number of blocks.
#define KN_KEY_RUN 8192

typedef struct kn_attention_plan {
    kilnn_plan base;
    int outer_rank; // the axes before the last two; the last of them is the heads
    int64_t queries, keys, depth, value_depth;
    float scale;
    int64_t reach;          // query i sees keys below i + reach
    kilnn_tensor mask;      // broadcast
    bool has_word_scores;   // query and key are multiplied as words of two bf16
    bool reads_bf16_values; // in place
    bool prefetches;        // the operands outgrow the second cache
    bool gathers_values;    // into a block of their own, whatever their type
    bool has_rows;          // a query is a row
    // A block is some of the queries of one head, or all those of several that share their keys.
    int64_t sharing_heads, head_block, head_blocks, query_blocks, key_block;
    int64_t blocks;
    struct {
        int64_t queries, scores, sums, earlier_sums, mask, bools, bias, staged;
    } at; // in a thread's scratch space
} kn_attention_plan;

void kn_run_attention(const kn_run *run);

#endif
