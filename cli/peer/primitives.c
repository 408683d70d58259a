// Gives oneDNN's primitives their memory, and runs them.
#include "state.h"

#include <stdio.h>
#include <string.h>

static bool execute(const struct peer *peer, const struct step *step) {
    return peer_succeeded(
        peer->execute(step->primitive, peer_stream, step->argument_count, step->arguments), "run");
}

bool peer_run(void *state) {
    const struct peer *peer = state;
    for (int i = 0; i < peer->step_count; i++)
        if (!execute(peer, &peer->steps[i]))
            return false;
    return peer_succeeded(peer->wait(peer_stream), "finish");
}

// Without `data`, it is allocated as our own tensors are.
static dnnl_memory_t make_memory(struct peer *peer, const_dnnl_memory_desc_t layout, void *data) {
    dnnl_memory_t memory = NULL;
    if (!data)
        data = job_allocate(peer->job, DNNL(memory_desc_get_size)(layout));
    if (data)
        peer_succeeded(DNNL(memory_create)(&memory, layout, peer_engine, data), "make a memory");
    return peer_own(peer, MEMORY, memory);
}

static bool add_argument(struct step *step, int index, dnnl_memory_t memory) {
    if (step->argument_count == MAX_ARGUMENTS)
        return fail("a primitive has more than %d arguments", MAX_ARGUMENTS);
    step->arguments[step->argument_count++] = (dnnl_exec_arg_t){index, memory};
    return memory != NULL;
}

static const_dnnl_memory_desc_t layout_of(const_dnnl_primitive_desc_t descriptor, int argument) {
    return DNNL(primitive_desc_query_md)(descriptor, dnnl_query_exec_arg_md, argument);
}

// Completes the step with its primitive and scratchpad, and runs it or queues it.
static bool schedule(struct peer *peer, enum peer_phase phase, dnnl_primitive_desc_t descriptor,
                     struct step *step) {
    const_dnnl_memory_desc_t scratchpad = layout_of(descriptor, DNNL_ARG_SCRATCHPAD);
    if (DNNL(memory_desc_get_size)(scratchpad) > 0 &&
        !add_argument(step, DNNL_ARG_SCRATCHPAD, make_memory(peer, scratchpad, NULL)))
        return false;
    if (!peer_succeeded(DNNL(primitive_create)(&step->primitive, descriptor), "make the primitive"))
        return false;
    peer_own(peer, PRIMITIVE, step->primitive);
    if (phase == PEER_BEFORE)
        return execute(peer, step) && peer_succeeded(peer->wait(peer_stream), "finish");
    if (peer->step_count == MAX_STEPS)
        return fail("the peer has more than %d primitives", MAX_STEPS);
    peer->steps[peer->step_count++] = *step;
    return true;
}

static bool convert(struct peer *peer, enum peer_phase phase, const struct buffer *from,
                    const struct buffer *to) {
    dnnl_primitive_desc_t descriptor = NULL;
    dnnl_status_t status = DNNL(reorder_primitive_desc_create)(
        &descriptor, from->layout, peer_engine, to->layout, peer_engine, peer_attributes(peer));
    struct step step = {0};
    return peer_succeeded(status, "convert a layout") &&
           add_argument(&step, DNNL_ARG_FROM, from->memory) &&
           add_argument(&step, DNNL_ARG_TO, to->memory) &&
           schedule(peer, phase, peer_own(peer, DESCRIPTOR, descriptor), &step);
}

// The operand in the job's own memory.
static struct buffer plain_buffer(struct peer *peer, const struct operand *operand) {
    const_dnnl_memory_desc_t layout = peer_plain(peer, operand->name);
    void *data = peer->views[operand - peer->job->operands].data;
    return (struct buffer){operand->name, layout, make_memory(peer, layout, data)};
}

static const struct buffer *latest_buffer(const struct peer *peer, const char *name) {
    for (int i = peer->buffer_count - 1; i >= 0; i--)
        if (strcmp(peer->buffers[i].name, name) == 0)
            return &peer->buffers[i];
    return NULL;
}

// The named tensor in this layout. An input is converted now, and what an earlier primitive wrote
// is converted in the phase of the primitive that needs it.
static dnnl_memory_t memory_for(struct peer *peer, enum peer_phase phase, const char *name,
                                const_dnnl_memory_desc_t layout) {
    const struct buffer *earlier = latest_buffer(peer, name);
    if (earlier && DNNL(memory_desc_equal)(earlier->layout, layout))
        return earlier->memory;
    const struct operand *operand = job_operand(peer->job, name);
    struct buffer plain = operand ? plain_buffer(peer, operand) : (struct buffer){0};
    bool is_plain = operand && DNNL(memory_desc_equal)(plain.layout, layout);
    struct buffer made =
        is_plain ? plain : (struct buffer){name, layout, make_memory(peer, layout, NULL)};
    if (!made.memory)
        return NULL;
    peer->buffers[peer->buffer_count++] = made;
    bool filled = operand && operand->role != ROLE_OUTPUT
                      ? is_plain || convert(peer, PEER_BEFORE, &plain, &made)
                      : !earlier || convert(peer, phase, earlier, &made);
    return filled ? made.memory : NULL;
}

static void note_kernel(struct peer *peer, const_dnnl_primitive_desc_t descriptor) {
    const char *name = "unknown";
    DNNL(primitive_desc_query)(descriptor, dnnl_query_impl_info_str, 0, (void *)&name);
    size_t used = strlen(peer->kernel);
    snprintf(peer->kernel + used, sizeof peer->kernel - used, "%s%s", used ? " " : "", name);
}

static bool add_parameter(struct peer *peer, struct step *step, int index,
                          const struct operand *parameter) {
    if (!parameter)
        return true;
    const kilnn_tensor view = peer_view(peer, parameter->name);
    const kilnn_tensor dense =
        kilnn_dense(NULL, view.type, (kilnn_list){view.rank, {view.shape[0], view.shape[1]}});
    const_dnnl_memory_desc_t layout = peer_describe(peer, &dense, false);
    return add_argument(step, index, memory_for(peer, PEER_BEFORE, parameter->name, layout));
}

static bool add_parameters(struct peer *peer, struct step *step, struct peer_argument argument) {
    const struct operand *operand = job_operand(peer->job, argument.name);
    return !operand ||
           (add_parameter(peer, step, DNNL_ARG_ATTR_SCALES | argument.index, operand->scale) &&
            add_parameter(peer, step, DNNL_ARG_ATTR_ZERO_POINTS | argument.index,
                          operand->zero_point));
}

bool peer_add(struct peer *peer, enum peer_phase phase, dnnl_status_t status,
              dnnl_primitive_desc_t descriptor, const struct peer_argument *arguments) {
    if (!peer_succeeded(status, "do this problem"))
        return false;
    peer_own(peer, DESCRIPTOR, descriptor);
    if (phase == PEER_HINT)
        return true;
    if (phase == PEER_TIMED)
        note_kernel(peer, descriptor);
    struct step step = {0};
    for (const struct peer_argument *next = arguments; next->name; next++) {
        const_dnnl_memory_desc_t layout = layout_of(descriptor, next->index);
        // An argument that this primitive does without, such as an unneeded workspace, is empty.
        if (DNNL(memory_desc_get_size)(layout) > 0 &&
            !(add_argument(&step, next->index, memory_for(peer, phase, next->name, layout)) &&
              add_parameters(peer, &step, *next)))
            return false;
    }
    return schedule(peer, phase, descriptor, &step);
}

bool peer_fetch_outputs(struct peer *peer) {
    for (int i = 0; i < peer->job->operand_count; i++) {
        const struct operand *output = &peer->job->operands[i];
        if (output->role == ROLE_OUTPUT &&
            !memory_for(peer, PEER_BEFORE, output->name, peer_plain(peer, output->name)))
            return false;
    }
    return true;
}
