// What plans and their scratch space take as each axis in turn grows. bench/growth.py has the
// times.
#include "large/confine.h"
#include "large/families.h"
#include "support/graphs.h"
#include "support/testing.h"

#include <ctype.h>

// For two threads. A long product of bytes on the portable kernels comes nearest, at 17 MB.
#define BOUND (20 << 20)

static size_t scratch_of(const family *f, member m, int axis, int64_t factor) {
    m.sizes[axis] *= factor;
    kilnn_plan *plan;
    if (f->plan(&m, &plan) != KILNN_OK)
        fail_test("%s, %c times %lld: %s", f->name, f->axes[axis], (long long)factor,
                  kilnn_last_error());
    const size_t bytes = kilnn_plan_scratch_bytes(plan, 2);
    kilnn_plan_destroy(plan);
    return bytes;
}

static void check_axis(const family *f, member m, int axis) {
    const char letter = f->axes[axis];
    // The kernel's size has a limit, and tables for an axis are meant to grow with it.
    const int64_t most = f->has_tables || isupper(letter) || letter == 'k' ? 1000 : 1000000000;
    for (int64_t factor = 10; factor <= most; factor *= factor < 1000 ? 10 : 1000) {
        const size_t bytes = scratch_of(f, m, axis, factor);
        if (bytes > (size_t)(isupper(letter) ? BOUND / 2 * factor : BOUND))
            fail_test("%s of %s, %c times %lld, takes %zu bytes of scratch space", f->name,
                      kilnn_type_name(m.type), letter, (long long)factor, bytes);
    }
}

// The confinement holds the plans' own memory, and the time to make them.
static void plan_every_family(void) {
    const kilnn_type types[] = {KILNN_F32, KILNN_BF16, KILNN_U8};
    for (const family *f = families; f->name; f++)
        for (int form = 0; form < (f->takes_bytes ? 6 : 4); form++) {
            member m = {.type = types[form / 2], .is_channels_last = form % 2};
            memcpy(m.sizes, f->usual, sizeof m.sizes);
            for (int axis = 0; f->axes[axis]; axis++)
                if (f->axes[axis] != '-')
                    check_axis(f, m, axis);
        }
}

static void scratch_space_is_bounded(void) {
    run_confined(plan_every_family);
}

static size_t scratch_of_concat(int count) {
    kilnn_tensor *parts = zeroed_memory((size_t)count * sizeof *parts);
    for (int i = 0; i < count; i++)
        parts[i] = kilnn_dense(NULL, KILNN_F32, KILNN_LIST(64, 64));
    kilnn_plan *plan;
    assert_ok(kilnn_concat_plan(
        &(kilnn_concat_args){parts, count,
                             kilnn_dense(NULL, KILNN_F32, KILNN_LIST(64, INT64_C(64) * count)), 1},
        &plan));
    const size_t bytes = kilnn_plan_scratch_bytes(plan, 2);
    kilnn_plan_destroy(plan);
    return bytes;
}

static void a_concat_takes_a_pointer_for_each_input(void) {
    assert_true(scratch_of_concat(10000) <= scratch_of_concat(10) + 10100 * sizeof(void *));
}

static size_t arena_of_chain(int layers) {
    kilnn_graph *graph = new_graph();
    kilnn_value x = any_input(graph, "x", KILNN_F32, 2);
    for (int i = 0; i < layers; i++)
        x = kilnn_graph_binary(graph, KILNN_ADD, x, kilnn_graph_softmax(graph, x, NULL));
    runner r = new_runner(compile_with(graph, x));
    RUN(&r, random_f32(KILNN_LIST(8, 32), DENSE, false));
    const size_t bytes = kilnn_session_arena_bytes(r.session);
    end_runner(&r);
    return bytes;
}

static void an_arena_does_not_grow_with_depth(void) {
    assert_int_equal(arena_of_chain(3000), arena_of_chain(30));
}

// All the branches are alive at once, and the concat takes them in another order.
static void a_wide_graph_keeps_its_values_apart(void) {
    enum {
        BRANCHES = 3000
    };
    kilnn_graph *graph = new_graph();
    const kilnn_value x = any_input(graph, "x", KILNN_F32, 1);
    kilnn_value wide[BRANCHES], narrow[BRANCHES];
    for (int i = 0; i < BRANCHES; i++) {
        const kilnn_value part = kilnn_graph_slice(graph, x, 0, 0, 1 + i % 50, 1);
        wide[i] = kilnn_graph_unary(graph, KILNN_AFFINE, part, 0, (float)i);
    }
    for (int i = 0; i < BRANCHES; i++)
        narrow[i] =
            kilnn_graph_reduce(graph, wide[i * 7 % BRANCHES],
                               &(kilnn_reduce_args){.kind = KILNN_REDUCE_SUM, .keep_axes = true});
    runner r = new_runner(compile_with(graph, kilnn_graph_concat(graph, narrow, BRANCHES, 0)));
    const float *sums = RUN(&r, random_f32(KILNN_LIST(50), DENSE, false))->data;
    for (int i = 0; i < BRANCHES; i++) {
        const int branch = i * 7 % BRANCHES;
        assert_true(sums[i] == (float)(branch * (1 + branch % 50)));
    }
    end_runner(&r);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(scratch_space_is_bounded), TEST(a_concat_takes_a_pointer_for_each_input),
        TEST(an_arena_does_not_grow_with_depth), TEST(a_wide_graph_keeps_its_values_apart)};
    return RUN_KERNEL_TESTS(tests);
}
