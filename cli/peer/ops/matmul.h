// oneDNN's matmul, which linear needs too: only that primitive expands integer weights.
#ifndef CLI_PEER_OPS_MATMUL_H
#define CLI_PEER_OPS_MATMUL_H

#include "peer/builder.h"

// The weights' view is (..., k, n). Their scale is (groups, n), or the reverse if `transposed`.
bool add_matmul(struct peer *peer, const struct job *job, bool transposed);

#endif
