// Every operation, as X(name in a suite, dir, family). The family F is `F_family` in ops/F.c, and
// its oneDNN counterpart is `F_peer` in peer/ops/F.c.
#ifndef CLI_OPS_TABLE_H
#define CLI_OPS_TABLE_H

#define OPERATIONS(X)            \
    X("conv", "fwd", conv)       \
    X("deconv", "fwd", conv)     \
    X("matmul", "fwd", matmul)   \
    X("maxpool", "fwd", pool)    \
    X("avgpool", "fwd", pool)    \
    X("reorder", "fwd", reorder) \
    /* end of the table */

#endif
