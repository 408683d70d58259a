// Readying large products for matmul's paired terms, on the CPUs where those are faster.
#include "graph/rewrite.h"

#include "base/overlap.h"
#include "kilnn/matmul.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum {
    ASSUMED_ROWS = 256 // until the shapes are known
};

static bool would_pair(kilnn_graph *graph, int64_t rows, int64_t terms, int64_t columns) {
    kilnn_matmul_args args = {.src = kilnn_dense(NULL, KILNN_F32, KILNN_LIST(1, rows, terms)),
                              .weights = kilnn_dense(NULL, KILNN_F32, KILNN_LIST(terms, columns)),
                              .dst = kilnn_dense(NULL, KILNN_F32, KILNN_LIST(1, rows, columns)),
                              .may_pair_terms = true};
    kilnn_tensor packed;
    kilnn_plan *plan = NULL;
    if (kilnn_matmul_packed_layout(&args, &packed) != KILNN_OK)
        return false;
    args.weights = packed;
    // The model's bits must not depend on how much memory there was while it was compiled.
    const kilnn_status status = kilnn_matmul_plan(&args, &plan);
    if (status == KILNN_OUT_OF_MEMORY)
        kn_graph_check(graph, status);
    const bool pairs = strcmp(kilnn_plan_kernel(plan), "gemm_paired") == 0;
    kilnn_plan_destroy(plan);
    return pairs;
}

static kilnn_value column_norms(kilnn_graph *graph, kilnn_value weights, float p) {
    const kilnn_reduce_args by_column = {.kind = KILNN_REDUCE_NORM, .axes = KILNN_LIST(0), .p = p};
    return kilnn_graph_reduce(graph, weights, &by_column);
}

// Whether every column is finite, of moderate size, and spread over enough terms. The square of its
// 1-norm over its 2-norm counts the terms that carry it.
static bool suit_pairing(const kilnn_tensor *sums, const kilnn_tensor *norms, float terms) {
    if (!sums || !norms)
        return false;
    const float least_ratio = sqrtf(fmaxf(4, terms / 32));
    for (int64_t i = 0; i < sums->shape[0]; i++) {
        const float sum = ((const float *)sums->data)[i], norm = ((const float *)norms->data)[i];
        if (!(norm < 0x1p20F && sum >= least_ratio * norm && sum <= terms * norm + FLT_MIN))
            return false;
    }
    return true;
}

// The product of src and a constant (terms, columns), whose columns are brought to one size in
// place. None if they do not suit. A column of zeros has a scale of 0, which leaves just the bias.
static kilnn_value paired_product(kilnn_graph *graph, const kn_node *node, kilnn_value src,
                                  kilnn_value weights) {
    const float terms = (float)kn_tensor_of(graph, weights)->shape[0];
    const kilnn_value sums = column_norms(graph, weights, 1);
    const kilnn_value norms = column_norms(graph, weights, 2);
    if (!suit_pairing(kilnn_graph_read(graph, sums), kilnn_graph_read(graph, norms), terms))
        return KILNN_NO_VALUE;
    const kilnn_value sizes = kilnn_graph_unary(graph, KILNN_AFFINE, norms,
                                                1 / (sqrtf(terms) * KILNN_PAIRED_WEIGHT_SIZE), 0);
    const kilnn_value divisors = kilnn_graph_unary(graph, KILNN_CLAMP, sizes, FLT_MIN, FLT_MAX);
    if (kn_is_stopped(graph))
        return KILNN_NO_VALUE;
    const kilnn_tensor *matrix = kn_tensor_of(graph, weights);
    kn_graph_check(graph, kilnn_binary(&(kilnn_binary_args){.function = KILNN_DIVIDE,
                                                            .a = *matrix,
                                                            .b = *kn_tensor_of(graph, divisors),
                                                            .dst = *matrix}));
    const kilnn_value inputs[] = {src, kilnn_graph_scaled(graph, weights, sizes, 0),
                                  kn_input(node, 2)};
    return kn_add(graph, KN_MATMUL, &(kilnn_matmul_args){.may_pair_terms = true}, inputs, 3);
}

bool kn_is_pointwise(const kn_node *node, const kilnn_tensor *weights) {
    const kilnn_conv_args *conv = node->args;
    const int axes = weights->rank - 2;
    if (axes < 1 || axes > 3 || kn_volume(axes, weights->shape + 2) != 1 || conv->transposed ||
        conv->groups < 0 || conv->groups > 1 || conv->algorithm != KILNN_CONV_AUTO ||
        conv->output_padding.count)
        return false;
    const kilnn_list *lists[] = {&conv->stride, &conv->dilation, &conv->padding};
    for (int i = 0; i < KN_COUNT_OF(lists); i++) {
        const int count = lists[i]->count;
        if (count && count != axes && !(i == 2 && count == 2 * axes))
            return false;
        for (int j = 0; j < count; j++)
            if (i == 2 ? lists[i]->values[j] != 0 : lists[i]->values[j] < 1)
                return false;
    }
    return true;
}

// A 1x1 convolution is a product over the channels, once those come last.
static kilnn_value paired_conv(kilnn_graph *graph, const kn_node *node) {
    const kilnn_list *stride = &((const kilnn_conv_args *)node->args)->stride;
    const kilnn_tensor *weights = kn_tensor_of(graph, kn_input(node, 1));
    const int rank = weights->rank;
    kilnn_list last = {.count = rank}, back = {.count = rank};
    for (int i = 1; i < rank; i++) {
        last.values[i] = i % (rank - 1) + 1;
        back.values[last.values[i]] = i;
    }
    kilnn_value src = kilnn_graph_permute(graph, kn_input(node, 0), last);
    for (int i = 0; i < stride->count; i++)
        if (stride->values[i] > 1)
            src = kilnn_graph_slice(graph, src, 1 + i, 0, INT64_MAX, stride->values[i]);
    const kilnn_value rows =
        kilnn_graph_reshape(graph, kn_input(node, 1), KILNN_LIST(weights->shape[0], -1));
    const kilnn_value product =
        paired_product(graph, node, src, kilnn_graph_permute(graph, rows, KILNN_EMPTY_LIST));
    return product ? kilnn_graph_permute(graph, product, back) : KILNN_NO_VALUE;
}

static bool has_channel_bias(const kilnn_graph *graph, const kn_node *conv, int64_t channels) {
    const kilnn_tensor *bias = kilnn_graph_describe(graph, kn_input(conv, 2));
    return !kn_input(conv, 2) || (bias && bias->rank == 1 && bias->shape[0] == channels);
}

static bool may_change(const kn_value *constant) {
    return constant->holds == 1 && constant->storage &&
           atomic_load(&constant->storage->references) == 1 &&
           kn_elements_are_distinct(&constant->tensor);
}

// PyTorch's attention layers put the sequence first, so that the batch would count as rows.
static bool batch_has_moved(const kilnn_graph *graph, kilnn_value src) {
    const kn_node *permute = kn_made_by(graph, src, KN_PERMUTE);
    const kilnn_list *axes = permute ? permute->args : NULL;
    return !graph->lacks_batch && axes && (axes->count == 0 || axes->values[0] % axes->count != 0);
}

// GPT-2 flattens the batch into the rows around each product, and such rows are never paired.
bool kn_keep_batch_axis(kilnn_graph *graph, kn_node *node) {
    const kn_node *reshape = node->kind == KN_MATMUL && node->is_described && !graph->lacks_batch
                                 ? kn_made_by(graph, kn_input(node, 0), KN_RESHAPE)
                                 : NULL;
    if (!reshape || batch_has_moved(graph, kn_input(reshape, 0)))
        return false;
    const kilnn_tensor *rows = kn_tensor_of(graph, kn_input(node, 0));
    const kilnn_tensor *batch = kn_tensor_of(graph, kn_input(reshape, 0));
    const kn_port weights = node->inputs[1];
    const kilnn_tensor *matrix = kilnn_graph_read(graph, weights.value);
    if (rows->rank != 2 || batch->rank < 3 || batch->shape[batch->rank - 1] != rows->shape[1] ||
        rows->shape[1] == 0 || rows->type != KILNN_F32 || node->inputs->scale ||
        node->inputs->zero_point || !matrix || matrix->rank != 2 ||
        kn_tensor_of(graph, kn_input(node, 2))->rank > 1)
        return false;
    kn_node same = *node;
    same.inputs = (kn_port[]){{.value = kn_input(reshape, 0)}, weights, node->inputs[2]};
    const kn_node *product = kn_add_node(graph, &same);
    const kilnn_list shape = kn_shape_of(kn_tensor_of(graph, kn_output(node)));
    return product &&
           kn_replace(graph, node, kilnn_graph_reshape(graph, kn_output(product), shape));
}

bool kn_ready_for_pairing(kilnn_graph *graph, kn_node *node) {
    const bool is_conv = node->kind == KN_CONV;
    if ((!is_conv && node->kind != KN_MATMUL) || !kn_is_plain(node) ||
        batch_has_moved(graph, kn_input(node, 0)))
        return false;
    const kilnn_tensor *weights = kilnn_graph_read(graph, kn_input(node, 1));
    if (!weights || weights->type != KILNN_F32 ||
        !may_change(kn_value_of(graph, kn_input(node, 1))) ||
        (is_conv
             ? !kn_is_pointwise(node, weights) || !has_channel_bias(graph, node, weights->shape[0])
             : weights->rank != 2))
        return false;
    const int64_t terms = weights->shape[is_conv], columns = weights->shape[!is_conv];
    const kilnn_tensor *dst = kn_tensor_of(graph, kn_output(node));
    const int first = !graph->lacks_batch;
    const int64_t rows = node->is_described
                             ? kn_volume(dst->rank - first, dst->shape + first) / kn_max(columns, 1)
                             : ASSUMED_ROWS;
    if (!would_pair(graph, rows, terms, columns))
        return false;
    const int first_value = graph->value_count;
    const kilnn_value result =
        is_conv ? paired_conv(graph, node)
                : paired_product(graph, node, kn_input(node, 0), kn_input(node, 1));
    for (int value = first_value; value < graph->value_count; value++)
        kn_collect(graph, value);
    return result && kn_replace(graph, node, result);
}
