// What the fuzzers of files share.
#ifndef TESTS_FUZZ_FILES_H
#define TESTS_FUZZ_FILES_H

#include "fuzz.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

static inline FILE *file_of(const uint8_t *data, size_t size) {
    FILE *file = tmpfile();
    REQUIRE(file && fwrite(data, 1, size, file) == size, "cannot write a temporary file");
    rewind(file);
    return file;
}

// A mutator's next choice, from 0 to count - 1.
static inline size_t choose(uint64_t *state, size_t count) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return count ? (size_t)(*state >> 33) % count : 0;
}

#define ONE_OF(state, array) ((array)[choose(state, COUNT_OF(array))])

// Mostly small, so that problems stay valid and quick; now and then near a power of two.
static inline int64_t choose_size(uint64_t *state) {
    static const int powers[] = {4, 4, 5, 5, 6, 6, 7, 8, 10, 12, 15, 16, 20, 30, 31, 32, 56, 62};
    const size_t kind = choose(state, 8);
    if (kind < 6)
        return (int64_t)choose(state, kind < 4 ? 5 : 20);
    const int64_t power = INT64_C(1) << ONE_OF(state, powers);
    return power + (int64_t)choose(state, 3) - 1;
}

#endif
