#include "large/confine.h"

#include <sys/resource.h>

#include "support/child.h"
#include "support/testing.h"

#ifdef __linux__
#define CONFINES_MEMORY (!TEST_SANITIZED)
#else
#define CONFINES_MEMORY 0
#endif

static void (*confined_body)(void);

static void confine_and_run(void) {
    assert_int_equal(setrlimit(RLIMIT_CPU, &(struct rlimit){CONFINED_SECONDS, CONFINED_SECONDS}),
                     0);
    if (CONFINES_MEMORY)
        assert_int_equal(setrlimit(RLIMIT_AS, &(struct rlimit){CONFINED_BYTES, CONFINED_BYTES}), 0);
    assert_ok(kilnn_set_threads(1));
    confined_body();
}

void run_confined(void (*body)(void)) {
    confined_body = body;
    (void)run_in_child(confine_and_run);
}

void skip_unless_memory_is_confined(void) {
    if (!CONFINES_MEMORY)
        skip();
}
