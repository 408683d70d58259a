// Primitives: matching a call's memories with the descriptor's arguments, and running its program.
#include "log.h"
#include "program/program.h"

#include <stdio.h>

// Up to this many arguments, their table lives on the stack.
#define STACK_ARGUMENTS 64

struct dnnl_primitive {
    problem *pd;
};

typedef struct call {
    const_dnnl_memory_t *memories; // by argument
    char **data;                   // by slot
    const_dnnl_memory_t scratchpad;
} call;

dnnl_status_t dnnl_primitive_create(dnnl_primitive_t *primitive, const problem *primitive_desc) {
    REQUIRE(primitive && primitive_desc);
    *primitive = malloc(sizeof **primitive);
    if (!*primitive)
        return NO_MEMORY();
    return dnnl_primitive_desc_clone(&(*primitive)->pd, primitive_desc);
}

dnnl_status_t dnnl_primitive_destroy(dnnl_primitive_t primitive) {
    if (primitive)
        dnnl_primitive_desc_destroy(primitive->pd);
    free(primitive);
    return dnnl_success;
}

dnnl_status_t dnnl_primitive_get_primitive_desc(const_dnnl_primitive_t primitive,
                                                const problem **primitive_desc) {
    REQUIRE(primitive && primitive_desc);
    *primitive_desc = primitive->pd;
    return dnnl_success;
}

dnnl_status_t dnnl_primitive_get_cache_blob(const_dnnl_primitive_t primitive, size_t *size,
                                            uint8_t *cache_blob) {
    (void)cache_blob;
    REQUIRE(primitive && size);
    return UNIMPLEMENTED("cache blobs are for GPUs");
}

dnnl_status_t dnnl_primitive_create_from_cache_blob(dnnl_primitive_t *primitive,
                                                    const problem *primitive_desc, size_t size,
                                                    const uint8_t *cache_blob) {
    REQUIRE(primitive && primitive_desc && size && cache_blob);
    return UNIMPLEMENTED("cache blobs are for GPUs");
}

static bool is_passed(const argument *arg) {
    return arg->role == INPUT || arg->role == OUTPUT;
}

static bool fits(const argument *arg, const_dnnl_memory_t memory) {
    if (!arg->is_flat)
        return memory->fingerprint == arg->fingerprint || stands_in_for(&memory->md, &arg->md);
    return memory->bytes >= arg->bytes &&
           (memory->md.type == arg->md.type || arg->id == DNNL_ARG_WORKSPACE);
}

static dnnl_status_t refuse_argument(const problem *pd, const argument *arg, const char *fault) {
    log_refusal(dnnl_invalid_arguments, dnnl_prim_kind2str(pd->kind), "argument %d (%s) %s",
                arg->id, argument_name(arg->id), fault);
    return dnnl_invalid_arguments;
}

// In oneDNN, primitives without weights seldom need one, so programs that work there leave it out.
static bool lacks_scratchpad(const problem *pd, const_dnnl_memory_t scratchpad) {
    if (!pd->scratchpad.ndims ||
        (scratchpad && scratchpad->data && scratchpad->bytes >= pd->scratch_bytes))
        return false;
    return find_argument(pd, DNNL_ARG_WEIGHTS) || find_argument(pd, DNNL_ARG_DIFF_WEIGHTS);
}

static dnnl_status_t find_data(const problem *pd, const call *c) {
    for (int i = 0; i < pd->count; i++) {
        const argument *arg = &pd->arguments[i];
        const_dnnl_memory_t memory = c->memories[i];
        c->data[FIRST_ARGUMENT_SLOT + i] = memory ? memory->data : NULL;
        if (!arg->bytes || !is_passed(arg))
            continue;
        if (!memory || !memory->data)
            return refuse_argument(pd, arg, memory ? "has no buffer" : "is missing");
        if (!fits(arg, memory))
            return refuse_argument(pd, arg,
                                   "differs from the descriptor's in type, shape or layout");
    }
    if (lacks_scratchpad(pd, c->scratchpad))
        return INVALID("the scratchpad is missing, or has under %zu bytes", pd->scratch_bytes);
    return dnnl_success;
}

// kilnn checks some things only when it runs, such as overlaps and the range of a zero point. What
// it refuses then may still be possible by way of scratch space.
static dnnl_status_t run_staged(const problem *pd, staging first, const call *c, bool has_written) {
    char reason[512];
    snprintf(reason, sizeof reason, "%s", kilnn_last_error());
    for (staging next = first; next < STAGINGS && !has_written;) {
        program *staged = NULL;
        TRY(make_program(pd, next, &staged));
        const dnnl_status_t status = run_program(staged, c->data, c->scratchpad, &has_written);
        next = staged->staging + 1;
        destroy_program(staged);
        if (status != dnnl_invalid_arguments)
            return status;
    }
    return INVALID("%s", reason);
}

static dnnl_status_t run_or_stage(const problem *pd, const program *p, const call *c) {
    const double started = logs(LOG_EXECUTIONS) ? milliseconds() : 0;
    bool has_written = false;
    const dnnl_status_t first = run_program(p, c->data, c->scratchpad, &has_written);
    TRY(first == dnnl_invalid_arguments ? run_staged(pd, p->staging + 1, c, has_written) : first);
    if (started > 0)
        log_primitive("exec", pd, first == dnnl_success ? kernel_of(p) : "kilnn:replanned",
                      started);
    return dnnl_success;
}

static bool agrees(int64_t declared, int64_t actual) {
    return declared == DNNL_RUNTIME_DIM_VAL || declared == actual;
}

static bool is_instance(const desc *actual, const desc *declared) {
    if (actual->ndims != declared->ndims || actual->type != declared->type)
        return false;
    for (int axis = 0; axis < actual->ndims; axis++)
        if (!agrees(declared->dims[axis], actual->dims[axis]))
            return false;
    return true;
}

// Puts the call's own descriptors into a copy of the problem.
static dnnl_status_t specialise(problem *copy, const call *c) {
    for (int i = 0; i < copy->tensor_count; i++) {
        argument *arg = &copy->arguments[i];
        const_dnnl_memory_t memory = c->memories[i];
        if (arg->is_optional && !(memory && memory->data))
            arg->role = LISTED;
        if (!has_runtime_values(&arg->md))
            continue;
        if (arg->is_flat) {
            const desc *dst = desc_of(copy, DNNL_ARG_DST);
            for (int axis = 0; axis < dst->ndims; axis++)
                arg->md.dims[axis] = arg->md.dims[axis] == 1 ? 1 : dst->dims[axis];
            lay_out_channels_last(&arg->md);
        } else if (memory && is_instance(&memory->md, &arg->md)) {
            arg->md = memory->md;
        } else {
            return refuse_argument(copy, arg, "is missing, or differs in type or shape");
        }
    }
    copy->count = copy->tensor_count;
    add_coding_arguments(copy);
    return copy->status;
}

static dnnl_status_t plan_and_run(const problem *pd, const call *c) {
    problem copy;
    // The count of references, which other threads may be changing, is left out.
    const size_t shared = offsetof(problem, status);
    memcpy((char *)&copy + shared, (const char *)pd + shared, sizeof copy - shared);
    copy.arguments = duplicate(pd->arguments, (size_t)pd->count * sizeof(argument));
    if (!copy.arguments)
        return NO_MEMORY();
    program *made = NULL;
    dnnl_status_t status = specialise(&copy, c);
    if (status == dnnl_success)
        status = find_data(&copy, c);
    if (status == dnnl_success)
        status = make_program(&copy, DIRECT, &made);
    if (status == dnnl_success)
        status = run_or_stage(&copy, made, c);
    destroy_program(made);
    free(copy.arguments);
    return status;
}

// As in oneDNN, arguments that the primitive has no use for are ignored.
static dnnl_status_t execute(const problem *pd, int nargs, const dnnl_exec_arg_t *args, call *c) {
    for (int i = 0; i < nargs; i++) {
        const argument *arg = find_argument(pd, args[i].arg);
        if (arg && args[i].memory)
            c->memories[arg - pd->arguments] = args[i].memory;
        else if (args[i].arg == DNNL_ARG_SCRATCHPAD && pd->scratchpad.ndims)
            c->scratchpad = args[i].memory;
    }
    const int last = pd->own_count - 1;
    const bool omits =
        pd->arguments[last].is_optional && !(c->memories[last] && c->memories[last]->data);
    if (!pd->program || omits)
        return plan_and_run(pd, c);
    TRY(find_data(pd, c));
    return run_or_stage(pd, pd->program, c);
}

dnnl_status_t dnnl_primitive_execute(const_dnnl_primitive_t primitive, dnnl_stream_t stream,
                                     int nargs, const dnnl_exec_arg_t *args) {
    REQUIRE(primitive && stream && nargs >= 0 && (args || nargs == 0));
    const problem *pd = primitive->pd;
    const size_t count = (size_t)pd->count;
    if (count <= STACK_ARGUMENTS) {
        const_dnnl_memory_t memories[STACK_ARGUMENTS];
        char *data[FIRST_ARGUMENT_SLOT + STACK_ARGUMENTS];
        memset(memories, 0, count * sizeof(const_dnnl_memory_t));
        return execute(pd, nargs, args, &(call){memories, data, NULL});
    }
    call c = {calloc(count, sizeof(const_dnnl_memory_t)),
              calloc(FIRST_ARGUMENT_SLOT + count, sizeof(char *)), NULL};
    const dnnl_status_t status = c.memories && c.data ? execute(pd, nargs, args, &c) : NO_MEMORY();
    free(c.memories);
    free(c.data);
    return status;
}
