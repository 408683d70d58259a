#include "failures.h"

#include <pthread.h>
#include <unistd.h>

static FILE *log_file;
static int usual_output;

void arm_ours(void) {
    log_file = log_file ? log_file : tmpfile();
    assert_non_null(log_file);
    fflush(stdout);
    usual_output = dup(STDOUT_FILENO);
    dup2(fileno(log_file), STDOUT_FILENO);
    assert_success(OURS(set_verbose)(1));
    arm_heap();
}

static const char *take_log(void) {
    static char text[4096];
    assert_success(OURS(set_verbose)(0));
    fflush(stdout);
    const ssize_t length = pread(STDOUT_FILENO, text, sizeof text - 1, 0);
    const bool is_cleared = !ftruncate(STDOUT_FILENO, 0) && !lseek(STDOUT_FILENO, 0, SEEK_SET);
    dup2(usual_output, STDOUT_FILENO);
    close(usual_output);
    assert_true(length >= 0 && is_cleared);
    text[length] = '\0';
    return text;
}

bool ours_ran_out_of_memory(dnnl_status_t status, const char *call) {
    const bool has_failed = disarm_heap();
    const char *log = take_log();
    if (status != (has_failed ? dnnl_out_of_memory : dnnl_success) ||
        (has_failed && !strstr(log, "out of memory")))
        fail_test("%s gave %s with%s a failed allocation, and logged:\n%s", call,
                  OURS(status2str)(status), has_failed ? "" : "out", log);
    return has_failed;
}

void fail_in_creation(const run *r) {
    run *again = zeroed_memory(sizeof *again);
    *again = *r;
    FOR_EACH_FAILURE (f) {
        again->pd = NULL;
        const bool has_failed = OURS_FAILS(r->problem->create(again, r->problem));
        assert_int_equal(again->pd == NULL, has_failed);
        dnnl_primitive_t primitive = NULL;
        if (!has_failed)
            OURS_RETRIED(OURS(primitive_create)(&primitive, again->pd));
        assert_success(OURS(primitive_destroy)(primitive));
        assert_success(OURS(primitive_desc_destroy)(again->pd));
    }
}

typedef struct execution {
    __typeof__(&dnnl_primitive_execute) execute;
    dnnl_primitive_t primitive;
    int count;
    const dnnl_exec_arg_t *args;
    dnnl_status_t status;
} execution;

static void *execute(void *argument) {
    execution *e = argument;
    e->status = e->execute(e->primitive, ours.stream, e->count, e->args);
    return NULL;
}

// A new thread has no scratch space yet, and frees its own when it ends.
static dnnl_status_t execute_on_new_thread(execution e) {
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, execute, &e), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
    return e.status;
}

static snapshot snapshot_of(dnnl_exec_arg_t arg) {
    kilnn_tensor bytes = kilnn_dense(NULL, KILNN_U8, KILNN_LIST(0));
    if (arg.memory && arg.arg != DNNL_ARG_SCRATCHPAD) {
        const_dnnl_memory_desc_t md;
        assert_success(OURS(memory_get_memory_desc)(arg.memory, &md));
        const facts f = facts_of(&ours, md);
        if (f.kind != dnnl_format_kind_host_scalar && f.bytes) {
            assert_success(OURS(memory_get_data_handle)(arg.memory, &bytes.data));
            bytes.shape[0] = (int64_t)f.bytes + f.offset * (int64_t)OURS(data_type_size)(f.type);
        }
    }
    return take_snapshot(&bytes);
}

void fail_in_execution(dnnl_primitive_t primitive, int count, const dnnl_exec_arg_t *args) {
    const execution e = {OURS(primitive_execute), primitive, count, args, dnnl_success};
    snapshot *before = zeroed_memory((size_t)count * sizeof *before);
    for (int i = 0; i < count; i++)
        before[i] = snapshot_of(args[i]);
    FOR_EACH_FAILURE (f) {
        const bool has_failed = OURS_FAILS(execute_on_new_thread(e));
        for (int i = 0; has_failed && i < count; i++)
            assert_matches(&before[i], "a call that ran out of memory");
    }
}
