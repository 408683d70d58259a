// Digests of random problems' results, which scripts/test compares between builds.
#ifndef TESTS_SUPPORT_DIGEST_H
#define TESTS_SUPPORT_DIGEST_H

#include <kilnn/kilnn.h>

// Appends a line to a file in the folder that KILNN_TEST_DIGESTS names, if it is set. All NaNs
// count as one.
void record_digest(const kilnn_tensor *outputs, int count);

#endif
