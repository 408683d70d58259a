#include "support/failures.h"

#include "support/graphs.h"
#include "support/testing.h"

failing_heap *heap_under_test;
static long refusals_when_armed;

static failure start_round(long round) {
    heap_under_test->is_armed = false;
    heap_under_test->granted_first = round / 2;
    heap_under_test->stays_exhausted = round % 2;
    return (failure){round, heap_under_test->blocks, heap_under_test->refusals, false};
}

failure first_failure(void) {
    return start_round(0);
}

void next_failure(failure *f) {
    if (heap_under_test->blocks != f->blocks)
        fail_test("%ld blocks leaked when allocation %ld failed",
                  heap_under_test->blocks - f->blocks, f->round / 2);
    if (heap_under_test->refusals == f->refusals)
        f->is_over = true;
    else
        *f = start_round(f->round + 1);
}

void arm_heap(void) {
    replace_last_error();
    refusals_when_armed = heap_under_test->refusals;
    heap_under_test->is_armed = true;
}

bool disarm_heap(void) {
    heap_under_test->is_armed = false;
    return heap_under_test->refusals > refusals_when_armed;
}

bool ran_out_of_memory(kilnn_status status, const char *file, int line) {
    const bool has_failed = disarm_heap();
    check_status(status, has_failed ? KILNN_OUT_OF_MEMORY : KILNN_OK,
                 has_failed ? WORDS("out of memory") : NULL, file, line);
    return has_failed;
}

void fail_in_call(kilnn_status (*call)(const void *args), const void *args,
                  const kilnn_tensor *outputs, int output_count) {
    snapshot before[MAX_OUTPUTS];
    assert_in_range(output_count, 1, MAX_OUTPUTS);
    for (int i = 0; i < output_count; i++)
        before[i] = take_snapshot(&outputs[i]);
    FOR_EACH_FAILURE (f) {
        const bool has_failed = FAILS(call(args));
        for (int i = 0; has_failed && i < output_count; i++)
            assert_matches(&before[i], "a call that ran out of memory");
    }
}

static const kilnn_feed *feeds_of(const model_problem *p, int run) {
    return p->feeds + run * p->feed_count;
}

// By run, then by output.
static const kilnn_tensor *usual_results(const model_problem *p, int *output_count) {
    runner r;
    assert_ok(p->make(p->recipe, &r.model));
    assert_ok(kilnn_session_create(r.model, &p->options, &r.session));
    kilnn_model_outputs(r.model, output_count);
    kilnn_tensor *results = zeroed_memory((size_t)(p->run_count * *output_count) * sizeof *results);
    for (int run = 0, at = 0; run < p->run_count; run++) {
        assert_ok(kilnn_session_run(r.session, feeds_of(p, run), p->feed_count));
        for (int i = 0; i < *output_count; i++, at++) {
            results[at] = *kilnn_session_output(r.session, i);
            results[at].data = take_snapshot(&results[at]).copy;
        }
    }
    end_runner(&r);
    return results;
}

static void check_runs(const model_problem *p, kilnn_session *session, const kilnn_tensor *expected,
                       int output_count) {
    for (int run = 0; run < p->run_count; run++) {
        if (FAILS(kilnn_session_run(session, feeds_of(p, run), p->feed_count))) {
            assert_null(kilnn_session_output(session, 0));
            assert_ok(kilnn_session_run(session, feeds_of(p, run), p->feed_count));
        }
        for (int i = 0; i < output_count; i++, expected++) {
            const kilnn_tensor *actual = kilnn_session_output(session, i);
            assert_list_equal(shape_of(actual), shape_of(expected));
            assert_int_equal(actual->type, expected->type);
            const span bytes = span_of(expected);
            assert_true(!bytes.bytes || memcmp(actual->data, bytes.start, bytes.bytes) == 0);
        }
    }
}

void fail_in_model(const model_problem *p) {
    const uint64_t seed = random_bits();
    int output_count;
    random_seed(seed);
    const kilnn_tensor *expected = usual_results(p, &output_count);
    const void *mark = memory_mark();
    FOR_EACH_FAILURE (f) {
        runner r = {0};
        random_seed(seed);
        if (FAILS(p->make(p->recipe, &r.model))) {
            assert_null(r.model); // the later rounds make it again
        } else {
            RETRIED(kilnn_session_create(r.model, &p->options, &r.session));
            check_runs(p, r.session, expected, output_count);
        }
        end_runner(&r);
        release_memory_since(mark);
    }
}
