// Finding the chains that are worth running in strips.
#include "graph/chains.h"

#include "base/runtime.h"
#include "base/threads.h"
#include "graph/rewrite.h"

#include <string.h>

enum {
    LEAST_PIXELS = 64,        // of a strip, which reads all the weights
    FLOPS_OF_WAITING = 750000 // about what a thread could do while it waits and exchanges lines
};

static int64_t bytes_of(const kilnn_graph *graph, kilnn_value value) {
    return kn_element_count(kn_tensor_of(graph, value)) * (int64_t)sizeof(float);
}

static bool is_plain_f32(const kilnn_graph *graph, kn_port port) {
    return !port.value || (kn_tensor_of(graph, port.value)->type == KILNN_F32 && !port.scale &&
                           !port.zero_point && bytes_of(graph, port.value) > 0);
}

// These add the same terms in the same order at any size, and each of their windows reaches src.
static bool is_stage(const kilnn_graph *graph, const kn_node *node) {
    if (!node || node->kind != KN_CONV || !node->is_described ||
        !is_plain_f32(graph, node->outputs[0]))
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (!is_plain_f32(graph, node->inputs[i]))
            return false;
    const kilnn_conv_args *conv = node->args;
    const kn_value *weights = kn_value_of(graph, kn_input(node, 1));
    const int64_t *shape = weights->tensor.shape;
    const kilnn_list padding = kn_padding_by_end(conv);
    const bool pads_to_same = padding.values[0] < 0;
    if (!weights->is_constant || weights->tensor.rank != 4 || conv->transposed || pads_to_same)
        return false;
    // Of such a layer only the inner strips would take the 3x3 kernel, which has other bits.
    const int64_t most_padding = kn_max(padding.values[0], padding.values[2]);
    const bool is_uneven = shape[2] == 3 && kn_along_lines(&conv->stride) == 2 && most_padding == 2;
    // For a single channel the method, and so the bits, would depend on a strip's height.
    const bool is_depthwise = shape[1] == 1 && shape[0] == conv->groups && conv->groups > 1;
    return !is_uneven && (shape[2] * shape[3] == 1 || is_depthwise) &&
           most_padding < kn_lines_reached(conv, &weights->tensor);
}

// A chain is wide in the middle: no value inside it is smaller than its result.
static kn_node *stage_before(const kilnn_graph *graph, const kn_node *node, int64_t result_bytes) {
    const kn_value *src = kn_value_of(graph, kn_input(node, 0));
    const bool is_link = src->holds == 1 && bytes_of(graph, kn_input(node, 0)) >= result_bytes;
    return is_link && is_stage(graph, src->producer) ? src->producer : NULL;
}

// Values that fit the caches still gain from a strip for each thread: the threads then neither wait
// for each other between the stages, nor exchange the lines at their borders.
static int64_t strips_for_threads(const kilnn_graph *graph, const kn_chain *chain,
                                  const int64_t *shape, int threads) {
    const int64_t strips = threads / kn_gcd(threads, shape[0]);
    double line_flops = 0, repeated = 0;
    for (int i = 0; i < chain->count; i++) {
        const kn_node *stage = &chain->stages[i];
        const kilnn_conv_args *conv = stage->args;
        const int64_t shared = kn_lines_reached(conv, kn_tensor_of(graph, kn_input(stage, 1))) -
                               kn_along_lines(&conv->stride);
        const int64_t *lines = kn_tensor_of(graph, kn_output(stage))->shape;
        repeated += line_flops * (double)(kn_max(shared, 0) * kn_min(strips - 1, 2)) / 2;
        line_flops += kn_flops(graph, stage) / (double)(lines[0] * lines[KN_LINE_AXIS]);
    }
    const int64_t pixels = shape[KN_LINE_AXIS] / strips * shape[KN_LINE_AXIS + 1];
    return threads > 1 && pixels >= LEAST_PIXELS && repeated <= FLOPS_OF_WAITING ? strips : 0;
}

// How many strips to cut each image into, or 0 if whole layers are as fast. Every strip reads all
// the weights, so they must stay in the cache beside it.
static int64_t count_strips(const kilnn_graph *graph, const kn_chain *chain) {
    const int64_t cache = kn_process.cpu.l2_bytes;
    const int threads = kn_choose_team(graph->run.threads, graph->run.pool).threads;
    int64_t between = 0, weights = 0;
    for (int i = 0; i < chain->count; i++) {
        between += i ? bytes_of(graph, kn_input(&chain->stages[i], 0)) : 0;
        weights += bytes_of(graph, kn_input(&chain->stages[i], 1));
    }
    const int64_t *shape = kn_tensor_of(graph, kn_output(&chain->stages[chain->count - 1]))->shape;
    if (weights > cache / 4)
        return 0;
    if (between < cache * threads)
        return strips_for_threads(graph, chain, shape, threads);
    int64_t strips = kn_ceil_div(between / shape[0], cache / 2);
    if (shape[0] % threads != 0)
        strips = kn_round_up(strips, threads);
    return strips <= shape[KN_LINE_AXIS] ? strips : 0;
}

// The last stage's node becomes the chain, and takes over the others' holds on what they read.
static void join(kilnn_graph *graph, kn_node *last, const kn_chain *chain) {
    size_t most = 0;
    for (int i = 0; i < chain->count; i++)
        most += (size_t)chain->stages[i].input_count;
    kn_port *inputs = kn_graph_allocate(graph, NULL, most * sizeof *inputs);
    kn_chain *args = kn_graph_allocate(graph, chain, sizeof *chain);
    if (!inputs || !args)
        return;
    last->kind = KN_CHAIN;
    last->label = chain->stages[0].label;
    last->args = args;
    last->inputs = inputs;
    last->input_count = 0;
    for (int i = 0; i < chain->count; i++)
        for (int j = i > 0; j < chain->stages[i].input_count; j++)
            inputs[last->input_count++] = chain->stages[i].inputs[j];
    for (int i = 1; i < chain->count; i++) {
        kn_value *link = kn_value_of(graph, kn_input(&chain->stages[i], 0));
        link->tensor = kilnn_channels_last(NULL, KILNN_F32, kn_shape_of(&link->tensor));
        kn_unlink(graph, link->producer);
    }
}

void kn_join_chains(kilnn_graph *graph) {
    for (kn_node *last = graph->last; last && !kn_is_stopped(graph); last = last->previous) {
        kn_chain chain = {0};
        for (const kn_node *node = is_stage(graph, last) ? last : NULL;
             node && chain.count < KN_MOST_STAGES;
             node = stage_before(graph, node, bytes_of(graph, kn_output(last)))) {
            memmove(chain.stages + 1, chain.stages, (size_t)chain.count++ * sizeof *node);
            chain.stages[0] = *node;
        }
        chain.strips = chain.count > 1 ? count_strips(graph, &chain) : 0;
        if (chain.strips)
            join(graph, last, &chain);
    }
}
