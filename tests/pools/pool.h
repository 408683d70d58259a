// The pool that every test starts with. The CMake option KILNN_TEST_POOL chooses one of this
// folder's.
#ifndef TESTS_POOLS_POOL_H
#define TESTS_POOLS_POOL_H

#include <kilnn/kilnn.h>

#ifdef __cplusplus
extern "C" {
#endif

// Null for the library's own threads.
const kilnn_thread_pool *usual_pool(void);

#ifdef __cplusplus
}
#endif

#endif
