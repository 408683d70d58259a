#include "ops/trial.h"

#include "base/plan.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define MOST_WORK 2e7
#define MOST_SCRATCH_BYTES (128 << 20)

// An operand's memory. One that has a host has no block of its own.
typedef struct buffer {
    kilnn_tensor drawn;
    kn_extent extent;
    char *block, *original;
    int64_t bytes;
    elements before, after;
} buffer;

static buffer buffers[MAX_OPERANDS];

#define FOR_EACH_OPERAND(i) for (int i = 0; i < problem.count; i++)

static void run_backwards(void *state, int count, void (*task)(void *, int), void *argument) {
    (void)state;
    while (count-- > 0)
        task(argument, count);
}

const kilnn_thread_pool serial_pool = {run_backwards, NULL, 3};

#ifdef WRAPS_PLANS
kilnn_status __real_kn_plan_finish(kilnn_plan *plan, kilnn_plan **result);

// So that the plans inside scripts and sessions share their work too.
kilnn_status __wrap_kn_plan_finish(kilnn_plan *plan, kilnn_plan **result) {
    KN_TRY(__real_kn_plan_finish(plan, result));
    plan->useful_threads = (int)kn_max(plan->useful_threads, serial_pool.threads);
    return KILNN_OK;
}
#endif

bool is_verbose(void) {
    return kn_process.verbose;
}

void show_tensor(const char *label, const kilnn_tensor *tensor) {
    if (is_verbose())
        fprintf(stderr, "  %s: %s%s strides %s packing %" PRIx64 "%s%s\n", label,
                kilnn_type_name(tensor->type), kn_shape_text(tensor).text,
                kn_values_text(tensor->rank, tensor->strides).text, tensor->packing,
                tensor->scale ? " scale" : "", tensor->zero_point ? " zero_point" : "");
}

bool accepted(kilnn_status status) {
    if (status == KILNN_OK)
        return true;
    const char *message = kilnn_last_error();
    if (is_verbose())
        fprintf(stderr, "  refused: %s\n", message);
    REQUIRE(status <= KILNN_OUT_OF_MEMORY && strlen(message) > 10 && !strstr(message, "get_info"),
            "status %d has the message \"%s\"", (int)status, message);
    // So that the next refusal cannot pass with this one's message.
    kilnn_get_info(NULL);
    return false;
}

kilnn_list result_shape(const operation *calls, const void *args) {
    kilnn_list shape = {0};
    if (!accepted(calls->shape(args, &shape)))
        REQUIRE(shape.count == 0 && shape.values[0] == 0, "a refusal wrote a shape");
    REQUIRE(shape.count >= 0 && shape.count <= KILNN_MAX_RANK, "the rank is %d", shape.count);
    for (int i = 0; i < shape.count; i++)
        REQUIRE(shape.values[i] >= 0, "a size is negative");
    return shape;
}

static bool measure_operand(const kilnn_tensor *tensor, kn_extent *extent) {
    if (!tensor->packing)
        return measure(tensor, extent);
    const kilnn_tensor plain = kilnn_dense(NULL, tensor->type, kn_shape_of(tensor));
    size_t bytes = 0;
    if (!measure(&plain, extent) || !accepted(kilnn_tensor_bytes(tensor, &bytes)))
        return false;
    *extent = (kn_extent){0, (int64_t)bytes};
    return bytes < 1 << 24;
}

static int64_t guest_offset(const operand *guest) {
    return guest->offset * kn_max(kn_type_bytes(guest->tensor->type), 1);
}

// Widens each host's extent to hold its guests.
static bool measure_all(void) {
    FOR_EACH_OPERAND(i) {
        operand *o = &problem.operands[i];
        buffers[i].extent = (kn_extent){0, 0};
        if (o->host && (!o->host->tensor->type || o->host->tensor->packing || o->tensor->packing))
            o->host = NULL;
        if (o->tensor->type && !measure_operand(o->tensor, &buffers[i].extent))
            return false;
    }
    FOR_EACH_OPERAND(i) {
        const operand *guest = &problem.operands[i];
        if (!guest->host || !guest->tensor->type)
            continue;
        kn_extent *shared = &buffers[guest->host - problem.operands].extent;
        const int64_t low = kn_min(shared->low, buffers[i].extent.low + guest_offset(guest));
        *shared = (kn_extent){kn_floor_div(low, 8) * 8,
                              kn_max(shared->high, buffers[i].extent.high + guest_offset(guest))};
    }
    return problem.work <= MOST_WORK;
}

static bool unpack(const kilnn_tensor *packed, kilnn_tensor *plain) {
    *plain = kilnn_dense(NULL, packed->type, kn_shape_of(packed));
    plain->scale = packed->scale;
    plain->zero_point = packed->zero_point;
    return give_memory(plain, &(operand){0}) &&
           accepted(kilnn_reorder(&(kilnn_reorder_args){*packed, *plain}));
}

// Fills packed weights from plain ones, and checks the way back.
static void pack(const operand *o, buffer *b) {
    kilnn_tensor plain = *o->tensor;
    plain.packing = 0;
    if (o->plain.type)
        memcpy(plain.strides, o->plain.strides, sizeof plain.strides);
    if (!give_memory(&plain, o) ||
        !accepted(kilnn_reorder(&(kilnn_reorder_args){plain, *o->tensor}))) {
        allow(ANY_RESULTS);
        return;
    }
    b->before = read_elements(&plain);
    REQUIRE(unpack(o->tensor, &plain), "no unpacking");
    require_close("unpacked weights", b->before, read_elements(&plain), 0);
}

static void give_all_memory(void) {
    FOR_EACH_OPERAND(i) {
        const operand *o = &problem.operands[i];
        buffer *b = &buffers[i];
        if (!o->tensor->type || o->host)
            continue;
        b->bytes = b->extent.high - b->extent.low;
        b->block = allocate(b->bytes);
        fill(b->block, b->bytes, o->tensor->type, o);
        o->tensor->data = b->block - b->extent.low;
    }
    FOR_EACH_OPERAND(i) {
        const operand *o = &problem.operands[i];
        if (o->tensor->type && o->host)
            o->tensor->data = (char *)o->host->tensor->data + guest_offset(o);
    }
    FOR_EACH_OPERAND(i) {
        const operand *o = &problem.operands[i];
        buffer *b = &buffers[i];
        if (o->tensor->packing && b->block)
            pack(o, b);
        else if (o->tensor->type)
            b->before = read_elements(o->tensor);
        b->original = b->block ? memcpy(allocate(b->bytes), b->block, (size_t)b->bytes) : NULL;
    }
    FOR_EACH_OPERAND(i) {
        const operand *o = &problem.operands[i];
        if (o->is_null)
            o->tensor->data = NULL;
        else if (o->is_misaligned && o->tensor->data && kn_type_bytes(o->tensor->type) > 1)
            o->tensor->data = (char *)o->tensor->data + 1;
    }
}

static bool is_result(const operand *o) {
    return o->role != READ && o->tensor->type;
}

static elements read_result(const kilnn_tensor *result) {
    if (!result->packing)
        return read_elements(result);
    kilnn_tensor unpacked;
    REQUIRE(unpack(result, &unpacked), "no unpacking");
    return read_elements(&unpacked);
}

static void require_untouched(void) {
    FOR_EACH_OPERAND(i) {
        const buffer *b = &buffers[i];
        REQUIRE(!b->block || memcmp(b->block, b->original, (size_t)b->bytes) == 0,
                "the memory of operand %d has changed where it should not", i);
    }
}

// Keeps the results, and puts back what was there.
static void take_results(void) {
    FOR_EACH_OPERAND(i)
    if (is_result(&problem.operands[i]))
        buffers[i].after = read_result(problem.operands[i].tensor);
    FOR_EACH_OPERAND(i) {
        const operand *o = &problem.operands[i];
        if (is_result(o) && o->tensor->packing)
            memcpy(buffers[i].block, buffers[i].original, (size_t)buffers[i].bytes);
        else if (is_result(o))
            write_elements(o->tensor, buffers[i].before);
    }
    require_untouched();
}

// The plan was made with each operand's own address as its data.
static void run_on_three_threads(kilnn_plan *plan) {
    kilnn_binding bindings[MAX_OPERANDS * 3];
    kilnn_plan_run_args run = {.bindings = bindings, .pool = &serial_pool};
    for (int i = 0; i < plan->operand_count; i++) {
        const operand *o = plan->operands[i].tensor.data;
        if (o)
            bindings[run.binding_count++] =
                (kilnn_binding){plan->operands[i].name, o->tensor->data};
    }
    FOR_EACH_OPERAND(i) {
        const operand *o = &problem.operands[i];
        if (is_result(o) && o->role == WRITTEN && !o->host)
            fill(buffers[i].block, buffers[i].bytes, o->tensor->type, o);
    }
    // Problems as small as these would stay on one thread.
    plan->useful_threads = serial_pool.threads;
    run.scratch_bytes = kilnn_plan_scratch_bytes(plan, serial_pool.threads);
    run.scratch = memset(allocate((int64_t)run.scratch_bytes), 0xFF, run.scratch_bytes);
    REQUIRE(accepted(kilnn_plan_run(plan, &run)), "the plan refuses what the call took");
    FOR_EACH_OPERAND(i)
    if (is_result(&problem.operands[i]))
        require_same_bits("on 1 and 3 threads", buffers[i].after,
                          read_result(problem.operands[i].tensor));
}

static double tolerance_for(elements results) {
    if (problem.likeness == SAME_VALUES)
        return 0;
    bool has_halves = false;
    FOR_EACH_OPERAND(i)
    has_halves |= kn_is_in(buffers[i].before.type, KN_FLOATS & ~KN_F32);
    return (has_halves ? 0.03 : 0.001) * (1 + largest_magnitude(results)) +
           !kn_is_in(results.type, KN_FLOATS);
}

static void compare_with_dense(const operation *calls, const void *args) {
    const bool is_tame = !problem.has_wild_values && !has_flaws();
    if (problem.likeness > (is_tame ? CLOSE_VALUES : SAME_VALUES))
        return;
    FOR_EACH_OPERAND(i) {
        const operand *o = &problem.operands[i];
        if (!o->tensor->type)
            continue;
        if (o->host && o->host->tensor->type != o->tensor->type && o->role == UPDATED)
            return;
        const kilnn_tensor dense = kilnn_dense(NULL, o->tensor->type, kn_shape_of(o->tensor));
        memcpy(o->tensor->strides, dense.strides, sizeof dense.strides);
        o->tensor->packing = 0;
        REQUIRE(give_memory(o->tensor, o), "operand %d is too large", i);
        write_elements(o->tensor, buffers[i].before);
    }
    REQUIRE(accepted(calls->call(args)), "dense tensors are refused");
    FOR_EACH_OPERAND(i)
    if (is_result(&problem.operands[i]))
        require_close("as drawn and dense", buffers[i].after,
                      read_result(problem.operands[i].tensor), tolerance_for(buffers[i].after));
}

static void run(const operation *calls, const void *args, kilnn_plan *plan) {
    const size_t scratch = kilnn_plan_scratch_bytes(plan, 1);
    REQUIRE(scratch <= MOST_SCRATCH_BYTES, "small tensors need %zu bytes of scratch", scratch);
    give_all_memory();
    const bool has_run = accepted(calls->call(args));
    if (!has_run || plan->is_empty) {
        require_untouched();
        return;
    }
    take_results();
    run_on_three_threads(plan);
    compare_with_dense(calls, args);
}

static void try_null_pointers(const operation *calls, const void *args) {
    kilnn_plan *plan;
    kilnn_list shape;
    REQUIRE(!accepted(calls->call(NULL)) && !accepted(calls->plan(NULL, &plan)) &&
                !accepted(calls->plan(args, NULL)),
            "a null pointer is accepted");
    REQUIRE(!calls->shape ||
                (!accepted(calls->shape(NULL, &shape)) && !accepted(calls->shape(args, NULL))),
            "a null pointer is accepted");
}

// Past the limit, tables must be refused at once.
static bool has_long_tables(void) {
    bool is_long = false;
    FOR_EACH_OPERAND(i) {
        const kilnn_tensor *tensor = problem.operands[i].tensor;
        for (int axis = 2; axis < kn_min(tensor->rank, KILNN_MAX_RANK); axis++) {
            if (problem.operands[i].role != READ && tensor->shape[axis] > INT32_MAX)
                return false;
            is_long |= tensor->shape[axis] > 1 << 16;
        }
    }
    return problem.has_tables && is_long;
}

void try_operation(const operation *calls, const void *args) {
    spoil_operands();
    FOR_EACH_OPERAND(i) {
        operand *o = &problem.operands[i];
        show_tensor(o->role == READ ? "input" : o->host ? "guest" : "output", o->tensor);
        o->tensor->data = o->tensor->type ? o : NULL;
        buffers[i] = (buffer){.drawn = *o->tensor};
    }
    if (flawed())
        try_null_pointers(calls, args);
    if (calls->shape)
        result_shape(calls, args);
    if (has_long_tables())
        return;
    kilnn_plan *plan = NULL;
    if (!accepted(calls->plan(args, &plan))) {
        REQUIRE(!plan, "a refusal wrote a plan");
        return;
    }
    REQUIRE(kilnn_plan_scratch_bytes(plan, KILNN_MAX_THREADS) < UINT64_C(1) << 60 &&
                *kilnn_plan_kernel(plan),
            "the plan has no sane size or name");
    if (measure_all())
        run(calls, args, plan);
    kilnn_plan_destroy(plan);
    FOR_EACH_OPERAND(i)
    *problem.operands[i].tensor = buffers[i].drawn;
}
