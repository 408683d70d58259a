// Takes the place of peer/ in a build without oneDNN's headers.
#include "peer.h"

#ifndef KILNN_WITH_PEER

static bool refuse(void) {
    return fail("this build has no oneDNN support. Install oneDNN, for instance with\n"
                "  micromamba create -p DIR -c conda-forge 'onednn=3.13.4=omp*'\n"
                "then configure kilnn with -DKILNN_DNNL_ROOT=DIR and build it again");
}

bool peer_load(const char *path, int threads) {
    (void)path;
    (void)threads;
    return refuse();
}

const char *peer_version(void) {
    return "";
}

struct peer *peer_create(struct job *job) {
    (void)job;
    refuse();
    return NULL;
}

bool peer_run(void *state) {
    (void)state;
    return refuse();
}

bool peer_fetch_outputs(struct peer *peer) {
    (void)peer;
    return refuse();
}

const char *peer_kernel(const struct peer *peer) {
    (void)peer;
    return "";
}

void peer_destroy(struct peer *peer) {
    (void)peer;
}

#endif
