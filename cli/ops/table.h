// Every operation, as X(name in a suite, dir, family). The family F is `F_family` in ops/F.c, and
// its oneDNN counterpart is `F_peer` in peer/ops/F.c.
#ifndef CLI_OPS_TABLE_H
#define CLI_OPS_TABLE_H

#define OPERATIONS(X)                           \
    X("conv", "fwd", conv)                      \
    X("conv", "bwd_d", conv_backward_src)       \
    X("conv", "bwd_w", conv_backward_weights)   \
    X("deconv", "fwd", conv)                    \
    X("deconv", "bwd_d", conv_backward_src)     \
    X("deconv", "bwd_w", conv_backward_weights) \
    X("matmul", "fwd", matmul)                  \
    X("maxpool", "fwd", pool)                   \
    X("maxpool", "bwd_d", pool_backward)        \
    X("avgpool", "fwd", pool)                   \
    X("avgpool", "bwd_d", pool_backward)        \
    X("resample", "fwd", resample)              \
    X("resample", "bwd_d", resample_backward)   \
    X("reorder", "fwd", reorder)                \
    X("concat", "fwd", concat)                  \
    X("pad", "fwd", pad)                        \
    X("gather", "fwd", gather)                  \
    X("fill", "fwd", fill)                      \
    X("seqmask", "fwd", sequence_mask)          \
    X("shuffle", "fwd", shuffle)                \
    X("shuffle", "bwd_d", shuffle_backward)     \
    X("attention", "fwd", attention)            \
    /* end of the table */

#endif
