// A session's memory: its blocks, and the gaps between its values.
#include "graph/gaps.h"
#include "graph/model.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#if defined(__APPLE__)
#include <malloc/malloc.h>
#define SIZE_OF_BLOCK malloc_size
#elif defined(_WIN32)
#include <malloc.h>
#define SIZE_OF_BLOCK _msize
#else
#include <malloc.h>
#define SIZE_OF_BLOCK malloc_usable_size
#endif

// Windows aligns even large blocks to just 16 bytes.
static void a_block_has_room_for_any_alignment(void **state) {
    (void)state;
    kn_space space = {0};
    for (size_t bytes = 64; bytes <= 16 << 20; bytes *= 2) {
        assert_int_equal(kn_space_reserve(&space, bytes), KILNN_OK);
        assert_int_equal((uintptr_t)space.memory % KN_CACHE_LINE, 0);
        assert_true(SIZE_OF_BLOCK(space.block) >= bytes + KN_CACHE_LINE - 16);
    }
    free(space.block);
}

static void a_shredded_arena_keeps_its_largest_gaps(void **state) {
    (void)state;
    enum {
        VALUES = 8 * KN_MOST_GAPS
    };
    static kn_gap list[VALUES + 2] = {{0, INT64_MAX}};
    kn_gaps gaps = {list, 1};
    assert_int_equal(kn_take_gap(&gaps, 1000), 0);
    for (int64_t i = 0; i < VALUES; i++)
        assert_int_equal(kn_take_gap(&gaps, 1), 1000 + i);
    kn_leave_gap(&gaps, 0, 1000);
    for (int64_t i = 1; i < VALUES - 1; i += 2)
        kn_leave_gap(&gaps, 1000 + i, 1);
    assert_int_equal(gaps.count, KN_MOST_GAPS);
    assert_int_equal(kn_take_gap(&gaps, 1000), 0);
    assert_int_equal(kn_take_gap(&gaps, 2), 1000 + VALUES);
    assert_int_equal(kn_take_gap(&gaps, 1) % 2, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_block_has_room_for_any_alignment),
                                       cmocka_unit_test(a_shredded_arena_keeps_its_largest_gaps)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
