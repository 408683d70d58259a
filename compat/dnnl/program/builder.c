#include "program/builder.h"

#include <stdio.h>

#define ALIGNMENT 64
// A place has its slot, plus one, above this many bits of offset.
#define OFFSET_BITS 47
#define MAX_OFFSET (INT64_C(1) << OFFSET_BITS)

_Static_assert(sizeof(void *) == 8, "a place needs 64 bits");

typedef struct allocation {
    struct allocation *next;
    max_align_t data[];
} allocation;

void fail(builder *b, kilnn_status status, const char *reason) {
    if (b->status != KILNN_OK)
        return;
    b->status = status;
    b->reason = reason;
}

bool succeeds(builder *b, kilnn_status status) {
    if (status != KILNN_OK && b->status == KILNN_OK) {
        const char *reason = kilnn_last_error();
        fail(b, status, keep(b, reason, strlen(reason) + 1));
    }
    return b->status == KILNN_OK;
}

// `array` is the address of a pointer, which keeps its value if there is no memory.
static bool resize(builder *b, void *array, size_t bytes) {
    void *memory;
    memcpy(&memory, array, sizeof memory);
    memory = b->status == KILNN_OK ? realloc(memory, bytes) : NULL;
    if (memory)
        memcpy(array, &memory, sizeof memory);
    else
        fail(b, KILNN_OUT_OF_MEMORY, "out of memory for a program");
    return memory != NULL;
}

static bool make_room(builder *b, void *array, int count, int *room, size_t size) {
    if (count < *room)
        return b->status == KILNN_OK;
    *room = 2 * count + 8;
    return resize(b, array, (size_t)*room * size);
}

void *keep(builder *b, const void *data, size_t bytes) {
    allocation *made = NULL;
    if (!resize(b, &made, sizeof *made + bytes))
        return NULL;
    made->next = b->kept;
    b->kept = made;
    return data ? memcpy(made->data, data, bytes) : memset(made->data, 0, bytes);
}

static void *place(int slot, int64_t offset) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it is never dereferenced
    return (void *)(((uintptr_t)(slot + 1) << OFFSET_BITS) + (uintptr_t)offset);
}

static void *reserve(builder *b, size_t bytes) {
    const int64_t offset = b->program->temporary_bytes;
    if (bytes >= (size_t)(MAX_OFFSET / 2 - offset))
        fail(b, KILNN_OUT_OF_MEMORY, "the scratch space would be past 2^46 bytes");
    else
        b->program->temporary_bytes += round_up((int64_t)bytes, ALIGNMENT);
    return place(SCRATCH_SLOT, offset);
}

void *place_of(builder *b, const argument *arg, int64_t offset) {
    if (arg->role == INTERNAL) {
        b->internal = b->internal ? b->internal : reserve(b, arg->bytes);
        return b->internal;
    }
    if (offset < 0 || offset >= MAX_OFFSET / 2 || arg->bytes >= (size_t)(MAX_OFFSET / 2))
        fail(b, KILNN_INVALID_ARGUMENT, "a tensor reaches past 2^46 bytes");
    return place(FIRST_ARGUMENT_SLOT + (int)(arg - b->pd->arguments), offset);
}

void *constants(builder *b, const void *values, size_t bytes) {
    const int64_t offset = b->constant_bytes;
    b->constant_bytes += (int64_t)bytes;
    if (bytes && resize(b, &b->program->constants, (size_t)b->constant_bytes))
        memcpy(b->program->constants + offset, values, bytes);
    return place(CONSTANTS_SLOT, offset);
}

const kilnn_tensor *constant_f32(builder *b, float value) {
    const kilnn_tensor tensor = {.data = constants(b, &value, sizeof value), .type = KILNN_F32};
    return keep(b, &tensor, sizeof tensor);
}

kilnn_tensor temporary(builder *b, const desc *md) {
    return tensor_of(md, reserve(b, dnnl_memory_desc_get_size(md)));
}

static void link_one(builder *b, const char *name, const char *suffix, const kilnn_tensor *tensor) {
    program *p = b->program;
    if (!tensor || tensor->type == KILNN_NO_TYPE)
        return;
    for (int axis = 0; axis < tensor->rank; axis++)
        if (tensor->shape[axis] == 0)
            return;
    if (!make_room(b, &p->links, p->link_count, &b->link_room, sizeof(link)))
        return;
    link *added = &p->links[p->link_count++];
    const size_t length = strlen(name);
    memcpy(added->name, name, length);
    memcpy(added->name + length, suffix, strlen(suffix) + 1);
    added->slot = (int)((uintptr_t)tensor->data >> OFFSET_BITS) - 1;
    added->offset = (int64_t)((uintptr_t)tensor->data % MAX_OFFSET);
}

void link_tensor(builder *b, const char *name, const kilnn_tensor *tensor) {
    link_one(b, name, "", tensor);
    link_one(b, name, ".scale", tensor->scale);
    link_one(b, name, ".zero_point", tensor->zero_point);
}

void link_element(builder *b, const char *array, int index, const char *field,
                  const kilnn_tensor *tensor) {
    char name[sizeof((link){0}.name) - sizeof ".zero_point"];
    if (tensor && tensor->type != KILNN_NO_TYPE) {
        snprintf(name, sizeof name, "%s[%d]%s", array, index, field);
        link_tensor(b, name, tensor);
    }
}

void link_tail(builder *b, const kilnn_post *post) {
    for (int i = 0; i < post->count; i++)
        link_element(b, "post", i, "", post->steps[i].operand);
}

static bool links_an_output(const builder *b) {
    for (int i = b->first_link; i < b->program->link_count; i++) {
        const int index = b->program->links[i].slot - FIRST_ARGUMENT_SLOT;
        if (index >= 0 && b->pd->arguments[index].role == OUTPUT)
            return true;
    }
    return false;
}

void add_step(builder *b, kilnn_status planned, kilnn_plan **plan) {
    program *p = b->program;
    if (!succeeds(b, planned) ||
        !make_room(b, &p->steps, p->step_count, &b->step_room, sizeof(step))) {
        kilnn_plan_destroy(*plan);
        return;
    }
    const int links = p->link_count - b->first_link;
    p->steps[p->step_count++] = (step){*plan, links, links_an_output(b)};
    p->most_links = links > p->most_links ? links : p->most_links;
    p->plans_need_scratch |= kilnn_plan_scratch_bytes(*plan, 1) > 0;
    b->first_link = p->link_count;
}

void copy(builder *b, kilnn_tensor src, kilnn_tensor dst) {
    const kilnn_reorder_args args = {src, dst};
    STEP(reorder, LINK(src), LINK(dst));
}

void clear(builder *b, kilnn_tensor dst) {
    dst.scale = dst.zero_point = NULL;
    const kilnn_fill_args args = {.dst = dst};
    STEP(fill, LINK(dst));
}

// "kilnn:", and the kernels of the steps for as long as they fit.
static void name_kernels(program *p) {
    char *end = stpcpy(p->kernel, p->step_count ? "kilnn" : "kilnn:none");
    for (int i = 0; i < p->step_count; i++) {
        const char *name = kilnn_plan_kernel(p->steps[i].plan);
        if (end + strlen(name) + 1 >= p->kernel + sizeof p->kernel)
            return;
        *end++ = i ? '+' : ':';
        end = stpcpy(end, name);
    }
}

static bool writes_anything(const problem *pd) {
    for (int i = 0; i < pd->count; i++)
        if (pd->arguments[i].role == OUTPUT && pd->arguments[i].bytes)
            return true;
    return false;
}

static bool multiplies_bytes(const problem *pd) {
    return type_bits(desc_of(pd, DNNL_ARG_WEIGHTS)->type) <= 8 &&
           find_argument(pd, DNNL_ARG_WEIGHTS) &&
           type_bits(desc_of(pd, is_forward(pd) || pd->kind == dnnl_matmul ? DNNL_ARG_SRC
                                                                           : DNNL_ARG_DIFF_DST)
                         ->type) == 8;
}

static kilnn_status attempt(const problem *pd, staging how, bool reports, program **result) {
    builder b = {.pd = pd, .program = duplicate(&(program){0}, sizeof(program)), .staging = how};
    if (!b.program)
        fail(&b, KILNN_OUT_OF_MEMORY, "out of memory for a program");
    else if (writes_anything(pd))
        pd->translate(&b);
    finish_outputs(&b);
    if (b.status == KILNN_OK) {
        b.program->staging = how;
        name_kernels(b.program);
        *result = b.program;
    } else {
        destroy_program(b.program);
        if (reports || b.status == KILNN_OUT_OF_MEMORY)
            log_refusal(status_of(b.status), dnnl_prim_kind2str(pd->kind), "%s", b.reason);
    }
    for (allocation *next; b.kept; b.kept = next) {
        next = b.kept->next;
        free(b.kept);
    }
    return b.status;
}

dnnl_status_t make_program(const problem *pd, staging first, program **result) {
    kilnn_status status = KILNN_UNSUPPORTED;
    for (staging how = first; how < STAGINGS; how++) {
        if (widens(how) && !multiplies_bytes(pd))
            continue;
        status = attempt(pd, how, how == STAGES_ALL, result);
        if (status == KILNN_OK || status == KILNN_OUT_OF_MEMORY)
            break;
    }
    return status_of(status);
}

void destroy_program(program *p) {
    if (!p)
        return;
    for (int i = 0; i < p->step_count; i++)
        kilnn_plan_destroy(p->steps[i].plan);
    free(p->steps);
    free(p->links);
    free(p->constants);
    free(p);
}
