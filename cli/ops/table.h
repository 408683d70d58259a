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
    X("gelu", "fwd", gelu)                      \
    X("gelu", "bwd_d", gelu)                    \
    X("unary", "fwd", unary)                    \
    X("unary", "bwd_d", unary)                  \
    X("binary", "fwd", binary)                  \
    X("select", "fwd", select)                  \
    X("sum", "fwd", sum)                        \
    X("prelu", "fwd", prelu)                    \
    X("prelu", "bwd_d", prelu)                  \
    X("linear", "fwd", linear)                  \
    X("linear", "bwd_d", linear)                \
    X("linear", "bwd_w", linear)                \
    X("rnn", "fwd", rnn)                        \
    X("rnn", "bwd", rnn)                        \
    X("lstm", "fwd", rnn)                       \
    X("lstm", "bwd", rnn)                       \
    X("gru", "fwd", rnn)                        \
    X("gru", "bwd", rnn)                        \
    X("lbr_gru", "fwd", rnn)                    \
    X("lbr_gru", "bwd", rnn)                    \
    X("batchnorm", "fwd", norm)                 \
    X("batchnorm", "bwd_d", norm)               \
    X("instancenorm", "fwd", norm)              \
    X("instancenorm", "bwd_d", norm)            \
    X("groupnorm", "fwd", norm)                 \
    X("groupnorm", "bwd_d", norm)               \
    X("layernorm", "fwd", norm)                 \
    X("layernorm", "bwd_d", norm)               \
    X("rmsnorm", "fwd", norm)                   \
    X("rmsnorm", "bwd_d", norm)                 \
    X("lrn", "fwd", lrn)                        \
    X("lrn", "bwd_d", lrn)                      \
    X("reduce", "fwd", reduce)                  \
    X("softmax", "fwd", softmax)                \
    X("softmax", "bwd_d", softmax)              \
    X("logsoftmax", "fwd", softmax)             \
    X("logsoftmax", "bwd_d", softmax)           \
    /* end of the table */

#endif
