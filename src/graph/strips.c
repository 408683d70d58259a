// Planning and running a chain. Each thread takes whole strips, and passes each through all stages.
#include "graph/chains.h"

#include "base/plan.h"
#include "graph/rewrite.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct lines {
    int64_t begin, end;
} lines;

// The plan for `count` lines of a stage's result, with this padding above and below them.
typedef struct piece {
    struct piece *next;
    int64_t count, above, below;
    kilnn_plan *plan;
} piece;

typedef struct stage {
    kilnn_conv_args conv;                        // of the whole layer
    kilnn_tensor operands[KILNN_MAX_POST_STEPS]; // by step, broadcast to dst's shape
    char names[KILNN_MAX_POST_STEPS][12];
    piece *pieces;
    int64_t most_lines, buffer_at; // of its result, in a thread's scratch space
} stage;

typedef struct chain_plan {
    kilnn_plan base;
    int count;
    int64_t strips, scratch_bytes; // the pieces' scratch space comes first in a thread's
    stage stages[KN_MOST_STAGES];
} chain_plan;

// What a stage does for one strip. Of the lines that it must hold, it may have some already.
typedef struct step {
    lines held, fresh, read;
    int64_t above, below;
} step;

// Moves on to a strip from the one before it, or from zeroed steps.
static void advance(const chain_plan *plan, int64_t strip, step *steps) {
    const int64_t height = plan->stages[plan->count - 1].conv.dst.shape[KN_LINE_AXIS];
    lines wanted = {kn_split(height, plan->strips, strip),
                    kn_split(height, plan->strips, strip + 1)};
    for (int i = plan->count - 1; i >= 0; i--) {
        const kilnn_conv_args *conv = &plan->stages[i].conv;
        const lines fresh = {kn_max(wanted.begin, steps[i].held.end), wanted.end};
        const int64_t stride = kn_along_lines(&conv->stride), above = conv->padding.values[0];
        const int64_t top = fresh.begin * stride - above;
        const int64_t bottom =
            (fresh.end - 1) * stride - above + kn_lines_reached(conv, &conv->weights);
        const int64_t end = kn_min(bottom, conv->src.shape[KN_LINE_AXIS]);
        const lines read = {kn_clamp(top, 0, end), end};
        steps[i] = (step){wanted, fresh, read, read.begin - top, bottom - end};
        wanted = read;
    }
}

static int64_t count_of(lines range) {
    return range.end - range.begin;
}

static const piece *find_piece(const stage *s, const step *at) {
    const piece *p = s->pieces;
    while (p && (p->count != count_of(at->fresh) || p->above != at->above || p->below != at->below))
        p = p->next;
    return p;
}

static int64_t line_bytes(const kilnn_tensor *tensor) {
    return tensor->strides[KN_LINE_AXIS] * (int64_t)sizeof(float);
}

static const float *line_at(const kilnn_tensor *tensor, int64_t image, int64_t line) {
    return (const float *)tensor->data + image * tensor->strides[0] +
           line * tensor->strides[KN_LINE_AXIS];
}

static void run_piece(const chain_plan *plan, int i, const step *steps, int64_t image,
                      char *scratch) {
    const stage *s = &plan->stages[i];
    const step *at = &steps[i];
    kilnn_binding bindings[2 + KILNN_MAX_POST_STEPS] = {{"src", NULL}, {"dst", NULL}};
    bindings[0].data = i == 0 ? (const void *)line_at(&s->conv.src, image, at->read.begin)
                              : scratch + s[-1].buffer_at;
    bindings[1].data = i == plan->count - 1
                           ? (const void *)line_at(&s->conv.dst, image, at->fresh.begin)
                           : scratch + s->buffer_at +
                                 (at->fresh.begin - at->held.begin) * line_bytes(&s->conv.dst);
    int count = 2;
    for (int j = 0; j < s->conv.post.count; j++)
        if (s->operands[j].data)
            bindings[count++] =
                (kilnn_binding){s->names[j], line_at(&s->operands[j], image, at->fresh.begin)};
    // It cannot fail: its tensors are apart, and its scratch space was reserved.
    (void)kilnn_plan_run(
        find_piece(s, at)->plan,
        &(kilnn_plan_run_args){bindings, count, 1, NULL, scratch, (size_t)plan->scratch_bytes});
}

// Lines that two strips share move to the top of their buffer. Only a thread's first strip
// computes them again.
static void run_strips(const kn_task_range *range, const void *context) {
    const chain_plan *plan = context;
    step steps[KN_MOST_STAGES] = {0}, before[KN_MOST_STAGES];
    for (int64_t item = range->begin; item < range->end; item++) {
        if (item % plan->strips == 0)
            memset(steps, 0, sizeof steps);
        memcpy(before, steps, sizeof steps);
        advance(plan, item % plan->strips, steps);
        for (int i = 0; i < plan->count; i++) {
            const int64_t kept = steps[i].fresh.begin - steps[i].held.begin;
            const int64_t bytes = line_bytes(&plan->stages[i].conv.dst);
            char *buffer = range->scratch + plan->stages[i].buffer_at;
            if (kept > 0)
                memmove(buffer, buffer + (steps[i].held.begin - before[i].held.begin) * bytes,
                        (size_t)(kept * bytes));
            if (count_of(steps[i].fresh) > 0)
                run_piece(plan, i, steps, item / plan->strips, range->scratch);
        }
    }
}

static void run_chain(const kn_run *run) {
    const chain_plan *plan = (const chain_plan *)run->plan;
    kn_parallel(run, plan->stages[0].conv.src.shape[0] * plan->strips, run_strips, plan);
}

static void release(kilnn_plan *base) {
    const chain_plan *plan = (const chain_plan *)base;
    for (int i = 0; i < plan->count; i++)
        for (piece *p = plan->stages[i].pieces, *next; p; p = next) {
            next = p->next;
            kilnn_plan_destroy(p->plan);
            free(p);
        }
}

static kilnn_status bind_stage(kilnn_graph *graph, const kn_node *node, stage *s) {
    kilnn_conv_args *conv = &s->conv;
    *conv = *(const kilnn_conv_args *)node->args;
    conv->padding = kn_padding_by_end(conv);
    conv->src = *kn_tensor_of(graph, kn_input(node, 0));
    conv->weights = *kn_tensor_of(graph, kn_input(node, 1));
    conv->bias = *kn_tensor_of(graph, kn_input(node, 2));
    conv->dst = *kn_tensor_of(graph, kn_output(node));
    for (int i = 0, input = 3; i < conv->post.count; i++) {
        if (conv->post.steps[i].kind != KILNN_POST_BINARY)
            continue;
        KN_TRY(kilnn_broadcast(kn_tensor_of(graph, kn_input(node, input++)),
                               kn_shape_of(&conv->dst), &s->operands[i]));
        conv->post.steps[i].operand = &s->operands[i];
        (void)snprintf(s->names[i], sizeof s->names[i], "post[%d]", (uint8_t)i);
    }
    return kn_pack_weights(graph, node, conv);
}

static kilnn_tensor strip_of(kilnn_tensor tensor, lines range) {
    tensor.shape[0] = 1;
    tensor.shape[KN_LINE_AXIS] = count_of(range);
    return tensor;
}

static kilnn_status plan_piece(chain_plan *plan, stage *s, const step *at) {
    s->most_lines = kn_max(s->most_lines, count_of(at->held));
    if (count_of(at->fresh) == 0 || find_piece(s, at))
        return KILNN_OK;
    kilnn_conv_args conv = s->conv;
    kilnn_tensor operands[KILNN_MAX_POST_STEPS];
    conv.src = strip_of(conv.src, at->read);
    conv.dst = strip_of(conv.dst, at->fresh);
    conv.padding.values[0] = at->above;
    conv.padding.values[2] = at->below;
    for (int i = 0; i < conv.post.count; i++)
        if (s->operands[i].data) {
            operands[i] = strip_of(s->operands[i], at->fresh);
            conv.post.steps[i].operand = &operands[i];
        }
    piece *p = malloc(sizeof *p);
    if (!p)
        return KN_NO_MEMORY("graph", "out of memory");
    *p = (piece){s->pieces, count_of(at->fresh), at->above, at->below, NULL};
    s->pieces = p;
    KN_TRY(kilnn_conv_plan(&conv, &p->plan));
    plan->scratch_bytes =
        kn_max(plan->scratch_bytes, (int64_t)kilnn_plan_scratch_bytes(p->plan, 1));
    return KILNN_OK;
}

static kilnn_status plan_stages(kilnn_graph *graph, const kn_chain *chain, chain_plan *plan) {
    for (int i = 0; i < plan->count; i++)
        KN_TRY(bind_stage(graph, &chain->stages[i], &plan->stages[i]));
    // Any strip may be a thread's first, or follow another.
    for (int64_t first = 0; first < plan->strips; first++) {
        step steps[KN_MOST_STAGES] = {0};
        for (int64_t strip = first; strip < kn_min(first + 2, plan->strips); strip++) {
            advance(plan, strip, steps);
            for (int i = 0; i < plan->count; i++)
                KN_TRY(plan_piece(plan, &plan->stages[i], &steps[i]));
        }
    }
    kn_reserve(&plan->base.thread_bytes, plan->scratch_bytes, 1);
    for (stage *s = plan->stages; s < plan->stages + plan->count - 1; s++)
        s->buffer_at =
            kn_reserve(&plan->base.thread_bytes, s->most_lines, line_bytes(&s->conv.dst));
    return KILNN_OK;
}

kilnn_status kn_plan_chain(kilnn_graph *graph, const kn_chain *chain, kilnn_plan **plan) {
    kilnn_plan *base;
    KN_TRY(kn_plan_new("chain", sizeof(chain_plan), 2, &base));
    chain_plan *p = (chain_plan *)base;
    p->count = chain->count;
    p->strips = chain->strips;
    base->kernel = "strips";
    base->run = run_chain;
    base->release = release;
    base->flushes_denormals = true;
    const kilnn_status status = plan_stages(graph, chain, p);
    if (status != KILNN_OK) {
        kilnn_plan_destroy(base);
        return status;
    }
    for (int i = 0; i < p->count; i++)
        base->cycles += (double)kn_element_count(&p->stages[i].conv.dst);
    kn_plan_add(base, "src", &p->stages[0].conv.src, KN_INPUT);
    kn_plan_add(base, "dst", &p->stages[p->count - 1].conv.dst, KN_OUTPUT);
    return kn_plan_finish(base, plan);
}
