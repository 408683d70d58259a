// Tests and their problems. A test is a function without arguments that works through one or more
// problems. A problem owns its memory, and its notes are printed if it fails or crashes.
#ifndef TESTS_SUPPORT_HARNESS_H
#define TESTS_SUPPORT_HARNESS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

// cmocka 2 deprecates names for which cmocka 1 has no others.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#include <cmocka.h>
#include <kilnn/kilnn.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

typedef struct test_case {
    void (*body)(void);
    const char *file, *name;
} test_case;

// An entry of the array that main gives to RUN_TESTS.
#define TEST(body)                                           \
    {                                                        \
#body, start_test, NULL, finish_test, &(test_case) { \
            body, __FILE__, #body                            \
        }                                                    \
    }
#define RUN_TESTS(tests) cmocka_run_group_tests(tests, NULL, NULL)
// The same, but exits as skipped if the CPU lacks the instruction set in KILNN_MAX_ISA.
#define RUN_KERNEL_TESTS(tests) (cpu_lacks_requested_isa() ? 77 : RUN_TESTS(tests))

void start_test(void **state);
int finish_test(void **state);
bool cpu_lacks_requested_isa(void);
// Whether the name of the instruction set in use holds this text.
bool isa_has(const char *part);

_Noreturn void fail_test(const char *format, ...) __attribute__((format(__printf__, 1, 2)));

void note(const char *format, ...) __attribute__((format(__printf__, 1, 2)));
// These two note nothing for an empty list or a tensor that is left out.
void note_list(const char *name, kilnn_list list);
void note_tensor(const char *name, const kilnn_tensor *tensor);

// Frees the problem's memory and forgets its notes. The end of a test does so too.
void end_problem(void);

// Runs `problem` on about `count` seeds; see KILNN_TEST_SCALE and KILNN_TEST_SEED.
void for_each_seed(int count, void (*problem)(void));
// Within for_each_seed, a name that the problem's next result has in every build; otherwise null.
const char *next_result_name(void);
// True for all the problems of a sweep, or for a random share if KILNN_TEST_SCALE is below 1.
bool sweep_includes_next(void);

// Records the plan's method; then, fails unless this test has met one that starts with `prefix`.
void note_method(const kilnn_plan *plan);
void assert_reached(const char *prefix);

#endif
