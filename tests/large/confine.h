// Running part of a test as under `ulimit -v` and `ulimit -t`.
#ifndef TESTS_LARGE_CONFINE_H
#define TESTS_LARGE_CONFINE_H

enum {
    CONFINED_BYTES = 256 << 20,
    CONFINED_SECONDS = 20
};

// As run_in_child, on one thread. Sanitizers need terabytes of addresses, so under them only the
// time is limited.
void run_confined(void (*body)(void));
// For a body that needs the limit on memory.
void skip_unless_memory_is_confined(void);

#endif
