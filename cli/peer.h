// oneDNN, loaded at run time, as the rest of the command sees it.
#ifndef CLI_PEER_H
#define CLI_PEER_H

#include "job.h"

struct peer;

// `path` is libdnnl or the prefix that holds it.
bool peer_load(const char *path, int threads);
const char *peer_version(void);

// Makes oneDNN's primitives for a filled job, which must outlive them. Null on failure.
struct peer *peer_create(struct job *job);
// Runs the timed primitives of a `struct peer`.
bool peer_run(void *state);
// Copies the results into the job's outputs.
bool peer_fetch_outputs(struct peer *peer);
const char *peer_kernel(const struct peer *peer);
// Null is allowed.
void peer_destroy(struct peer *peer);

#endif
