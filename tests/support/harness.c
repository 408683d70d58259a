#include "support/harness.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pools/pool.h"
#include "support/far.h"
#include "support/memory.h"
#include "support/random.h"

// However low the scale, a generator still has to reach its methods.
#define FEWEST_SEEDS 12

static char notes[8192];
static char methods[1024]; // each name follows a space and precedes a comma
static struct {
    const test_case *test;
    uint64_t seed; // 0 outside for_each_seed
    int loops, results;
} current;

void start_test(void **state) {
    const test_case *test = *state;
    methods[0] = 0;
    current.test = test;
    current.seed = current.loops = 0;
    random_seed(0);
    assert_int_equal(kilnn_set_thread_pool(usual_pool()), KILNN_OK);
    allow_far(false);
    test->body();
    end_problem();
}

int finish_test(void **state) {
    (void)state;
    if (notes[0])
        print_error("The problem was:%s\n", notes);
    notes[0] = 0;
    release_memory();
    return kilnn_set_thread_pool(NULL) != KILNN_OK || kilnn_set_threads(0) != KILNN_OK;
}

bool cpu_lacks_requested_isa(void) {
    const char *requested = getenv("KILNN_MAX_ISA");
    kilnn_info info;
    return requested && kilnn_get_info(&info) == KILNN_OK && strcmp(info.isa, requested) != 0;
}

bool isa_has(const char *part) {
    kilnn_info info;
    assert_int_equal(kilnn_get_info(&info), KILNN_OK);
    return strstr(info.isa, part) != NULL;
}

void fail_test(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vprint_error(format, arguments);
    va_end(arguments);
    print_error("\n");
    fail();
    abort();
}

void note(const char *format, ...) {
    size_t used = strlen(notes);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(notes + used, sizeof notes - used, format, arguments);
    va_end(arguments);
}

static void note_values(const int64_t *values, int count) {
    note("(");
    for (int i = 0; i < count; i++)
        note("%s%" PRId64, i ? "," : "", values[i]);
    note(")");
}

void note_list(const char *name, kilnn_list list) {
    if (!list.count)
        return;
    note(" %s=", name);
    note_values(list.values, list.count);
}

void note_tensor(const char *name, const kilnn_tensor *tensor) {
    if (tensor->type == KILNN_NO_TYPE)
        return;
    note("\n  %s=%s", name, kilnn_type_name(tensor->type));
    note_values(tensor->shape, tensor->rank);
    note(" strides ");
    note_values(tensor->strides, tensor->rank);
    if (tensor->packing)
        note(" packed");
}

void end_problem(void) {
    if (!margins_are_intact())
        fail_test("memory just outside a buffer was written");
    release_memory();
    notes[0] = 0;
}

static double scale(void) {
    const char *text = getenv("KILNN_TEST_SCALE");
    if (!text)
        return 1;
    char *end;
    double value = strtod(text, &end);
    if (*end || !(value > 0 && value <= 1e5))
        fail_test("KILNN_TEST_SCALE is \"%s\", but must be above 0 and at most 1e5", text);
    return value;
}

void for_each_seed(int count, void (*problem)(void)) {
    const char *only = getenv("KILNN_TEST_SEED");
    uint64_t first = only ? strtoull(only, NULL, 10) : 1;
    uint64_t seeds = only ? 1 : (uint64_t)fmax(count * scale(), fmin(count, FEWEST_SEEDS));
    for (uint64_t seed = first; seed < first + seeds; seed++) {
        random_seed(seed);
        current.seed = seed;
        current.results = 0;
        note(" KILNN_TEST_SEED=%" PRIu64, seed);
        allow_far(true);
        problem();
        allow_far(false);
        end_problem();
    }
    current.seed = 0;
    current.loops++;
}

const char *next_result_name(void) {
    static char name[256];
    if (!current.seed)
        return NULL;
    (void)snprintf(name, sizeof name, "%s:%s:loop%d:seed%" PRIu64 ":result%d",
                   strrchr(current.test->file, '/') + 1, current.test->name, current.loops,
                   current.seed, current.results++);
    return name;
}

bool sweep_includes_next(void) {
    return random_real(0, 1) < scale();
}

void note_method(const kilnn_plan *plan) {
    char entry[64];
    (void)snprintf(entry, sizeof entry, " %s,", kilnn_plan_kernel(plan));
    note("\n  method:%s", entry);
    size_t used = strlen(methods);
    if (!strstr(methods, entry))
        (void)snprintf(methods + used, sizeof methods - used, "%s", entry);
}

void assert_reached(const char *prefix) {
    char entry[64];
    (void)snprintf(entry, sizeof entry, " %s", prefix);
    // A small sample of the problems may well miss a method, and far strides draw other problems.
    if (!strstr(methods, entry) && !getenv("KILNN_TEST_SEED") && !getenv("KILNN_TEST_FAR") &&
        scale() >= 0.5)
        fail_test("the problems reached%s but not %s", methods, prefix);
}
