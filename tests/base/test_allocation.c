// The library's use of the heap, seen by standing in for glibc's allocator.
#include "support/conv_problem.h"
#include "support/graphs.h"
#include "support/testing.h"

#if defined(__GLIBC__) && !TEST_SANITIZED
#include <errno.h>
#include <malloc.h>

void *glibc_memalign(size_t alignment, size_t size) __asm__("__libc_memalign");

static volatile int allocations;
static volatile bool exhausted;

void *aligned_alloc(size_t alignment, size_t size) {
    allocations++;
    return exhausted ? NULL : glibc_memalign(alignment, size);
}

void *malloc(size_t size) {
    return aligned_alloc(_Alignof(max_align_t), size);
}

void *calloc(size_t nmemb, size_t size) {
    void *memory = aligned_alloc(_Alignof(max_align_t), nmemb * size);
    return memory ? memset(memory, 0, nmemb * size) : NULL;
}

int posix_memalign(void **memptr, size_t alignment, size_t size) {
    *memptr = aligned_alloc(alignment, size);
    return *memptr ? 0 : ENOMEM;
}

static kilnn_conv_args conv_of(int64_t channels, int64_t width) {
    return make_conv(&(conv_problem){.batch = 1,
                                     .in = channels,
                                     .out = channels,
                                     .size = KILNN_LIST(14, width),
                                     .kernel = KILNN_LIST(3, 3),
                                     .tail = true});
}

static void a_run_with_scratch_allocates_nothing(void) {
    for (int64_t channels = 2; channels <= 128; channels *= 2) {
        kilnn_conv_args args = conv_of(channels, 30);
        kilnn_thread_pool pool = reversed_pool(3, NULL);
        kilnn_plan *plan;
        allocations = 0;
        assert_ok(kilnn_conv_plan(&args, &plan));
        assert_true(allocations > 0);
        kilnn_plan_run_args run = {.pool = &pool,
                                   .scratch_bytes = kilnn_plan_scratch_bytes(plan, 3)};
        run.scratch = guarded_memory(run.scratch_bytes);
        allocations = 0;
        assert_ok(kilnn_plan_run(plan, &run));
        assert_int_equal(allocations, 0);
        kilnn_plan_destroy(plan);
    }
}

static void a_repeated_run_of_a_model_allocates_nothing(void) {
    runner r = new_runner(small_network());
    const kilnn_tensor image = random_f32(KILNN_LIST(2, 8, 20, 20), DENSE, false);
    allocations = 0;
    RUN(&r, image);
    assert_true(allocations > 0);
    allocations = 0;
    RUN(&r, image);
    assert_int_equal(allocations, 0);
    end_runner(&r);
}

static void a_session_outlives_running_out_of_memory(void) {
    runner r = new_runner(small_network());
    const kilnn_feed feed = {"x", random_f32(KILNN_LIST(1, 8, 9, 9), DENSE, false)};
    exhausted = true;
    const kilnn_status status = kilnn_session_run(r.session, &feed, 1);
    exhausted = false;
    assert_int_equal(status, KILNN_OUT_OF_MEMORY);
    assert_ok(kilnn_session_run(r.session, &feed, 1));
    end_runner(&r);
}

static size_t heap_bytes(void) {
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static size_t heap_after_sizes(runner *r, const kilnn_tensor *image, int count) {
    for (int i = 0; i < count; i++) {
        kilnn_tensor part = *image;
        part.shape[2] -= i % 20, part.shape[3] -= i / 20;
        RUN(r, part);
    }
    return heap_bytes();
}

static void a_session_stays_flat_over_hundreds_of_sizes(void) {
    runner r = new_runner(small_network());
    const kilnn_tensor image = random_f32(KILNN_LIST(1, 8, 24, 24), DENSE, false);
    const size_t warm = heap_after_sizes(&r, &image, 20);
    assert_in_range(heap_after_sizes(&r, &image, 400), 0, warm + 200000);
    end_runner(&r);
}

static void running_out_of_memory_is_an_error(void) {
    kilnn_conv_args args = conv_of(256, 14);
    snapshot before = take_snapshot(&args.dst);
    exhausted = true;
    kilnn_status status = kilnn_conv(&args);
    exhausted = false;
    assert_int_equal(status, KILNN_OUT_OF_MEMORY);
    assert_mentions(kilnn_last_error(), "conv");
    assert_matches(&before, "a failed call");
}

static size_t heap_after_shapes(int64_t first_width, int64_t last_width) {
    for (int64_t width = first_width; width <= last_width; width++)
        for (int64_t channels = 1; channels <= 34; channels++) {
            if (!sweep_includes_next())
                continue;
            kilnn_conv_args args = conv_of(channels, width);
            assert_ok(kilnn_conv(&args));
            args.groups = -1;
            assert_invalid(kilnn_conv(&args), "groups");
            end_problem();
        }
    return heap_bytes();
}

static void memory_stays_flat_over_thousands_of_shapes(void) {
    assert_ok(kilnn_set_threads(1));
    size_t warm = heap_after_shapes(3, 12);
    // The slack is for the freed blocks that glibc caches.
    assert_in_range(heap_after_shapes(13, 72), 0, warm + 200000);
}

// The overlap is found once the scratch space has been allocated.
static void a_refused_run_frees_its_scratch_space(void) {
    kilnn_conv_args args = conv_of(256, 14);
    args.dst.data = args.weights.data;
    const size_t before = heap_bytes();
    for (int i = 0; i < 50; i++)
        assert_invalid(kilnn_conv(&args), "overlap");
    assert_in_range(heap_bytes(), 0, before + 200000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_run_with_scratch_allocates_nothing),
        TEST(a_repeated_run_of_a_model_allocates_nothing),
        TEST(a_session_outlives_running_out_of_memory),
        TEST(a_session_stays_flat_over_hundreds_of_sizes),
        TEST(running_out_of_memory_is_an_error),
        TEST(a_refused_run_frees_its_scratch_space),
        TEST(memory_stays_flat_over_thousands_of_shapes),
    };
    return RUN_TESTS(tests);
}
#else
int main(void) {
    return 77;
}
#endif
