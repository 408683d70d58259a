// Running a program.
#include "program/program.h"

#include <pthread.h>

#define ALIGNMENT 64
#define STACK_BINDINGS 64

// Each calling thread keeps the largest scratch space that it has needed, until it ends: freeing
// it after each call would have the system clear its pages again for the next.
static _Thread_local struct {
    char *memory;
    size_t bytes;
} own_scratch;
static pthread_key_t scratch_key;

static void free_own_scratch(void *memory) {
    free(memory);
    own_scratch.bytes = 0;
    own_scratch.memory = NULL;
}

__attribute__((constructor)) static void create_scratch_key(void) {
    pthread_key_create(&scratch_key, free_own_scratch);
}

static char *thread_scratch(size_t bytes) {
    if (bytes > own_scratch.bytes) {
        free(own_scratch.memory);
        own_scratch.memory = malloc(bytes);
        own_scratch.bytes = own_scratch.memory ? bytes : 0;
        pthread_setspecific(scratch_key, own_scratch.memory);
    }
    return own_scratch.memory;
}

static size_t plans_scratch_bytes(const program *p) {
    size_t most = 0;
    for (int i = 0; i < p->step_count && p->plans_need_scratch; i++) {
        const size_t bytes = kilnn_plan_scratch_bytes(p->steps[i].plan, 0);
        most = bytes > most ? bytes : most;
    }
    return most;
}

static size_t with_temporaries(const program *p, size_t bytes) {
    return bytes + (p->temporary_bytes ? (size_t)p->temporary_bytes + ALIGNMENT : 0);
}

size_t scratch_bytes_of(const program *p) {
    return with_temporaries(p, plans_scratch_bytes(p));
}

static dnnl_status_t run_steps(const program *p, char *const *data, kilnn_binding *bindings,
                               kilnn_plan_run_args *args, bool *has_written) {
    const link *next = p->links;
    args->bindings = bindings;
    for (const step *s = p->steps; s < p->steps + p->step_count; s++) {
        for (int i = 0; i < s->link_count; i++, next++)
            bindings[i] = (kilnn_binding){next->name, data[next->slot] + next->offset};
        args->binding_count = s->link_count;
        TRY(status_of(kilnn_plan_run(s->plan, args)));
        *has_written |= s->touches_output;
    }
    return dnnl_success;
}

dnnl_status_t run_program(const program *p, char **data, const_dnnl_memory_t scratchpad,
                          bool *has_written) {
    kilnn_plan_run_args args = {.scratch_bytes = plans_scratch_bytes(p)};
    const size_t bytes = with_temporaries(p, args.scratch_bytes);
    data[CONSTANTS_SLOT] = p->constants;
    if (bytes) {
        // A scratchpad is too small if the number of threads has grown since it was queried.
        char *scratch = scratchpad && scratchpad->data && scratchpad->bytes >= bytes
                            ? scratchpad->data
                            : thread_scratch(bytes);
        if (!scratch)
            return NO_MEMORY();
        data[SCRATCH_SLOT] = scratch + -(uintptr_t)scratch % ALIGNMENT;
        args.scratch = scratch + (bytes - args.scratch_bytes);
    }
    if (p->most_links <= STACK_BINDINGS) {
        kilnn_binding bindings[STACK_BINDINGS];
        return run_steps(p, data, bindings, &args, has_written);
    }
    kilnn_binding *bindings = malloc((size_t)p->most_links * sizeof *bindings);
    const dnnl_status_t status =
        bindings ? run_steps(p, data, bindings, &args, has_written) : NO_MEMORY();
    free(bindings);
    return status;
}
