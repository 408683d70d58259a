// Compiling a graph, and checking what it is fed.
#include "graph/model.h"

#include "graph/rewrite.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void mark_only_packed(const kilnn_graph *graph) {
    for (const kn_node *node = graph->first; node; node = node->next) {
        if (node->kind != KN_CONV && node->kind != KN_MATMUL)
            continue;
        const kn_value *weights = kn_value_of(graph, kn_input(node, 1));
        if (weights->storage && weights->holds == 1 &&
            atomic_load(&weights->storage->references) == 1 &&
            kn_element_count(&weights->tensor) > 1)
            weights->storage->is_only_packed = true;
    }
}

static bool lacks_batch(const kn_terminals *inputs) {
    for (int i = 0; i < inputs->count; i++)
        if (inputs->signatures[i].rank != 0 &&
            (inputs->signatures[i].rank < 0 || inputs->signatures[i].shape[0] != 1))
            return false;
    return true;
}

static kilnn_status compile(kilnn_graph *graph, kilnn_model **model) {
    KN_TRY(kilnn_graph_status(graph));
    KN_REQUIRE_POINTER("compile", model);
    if (graph->outputs.count == 0)
        return KN_INVALID("compile", "the graph has no outputs");
    for (int i = 0; i < graph->inputs.count; i++)
        if (graph->inputs.signatures[i].type == KILNN_NO_TYPE)
            return KN_INVALID("compile", "input \"%.200s\" has no type",
                              graph->inputs.signatures[i].name);
    graph->lacks_batch = lacks_batch(&graph->inputs);
    kn_fold_weights(graph);
    KN_TRY(kilnn_graph_status(graph));
    mark_only_packed(graph);
    *model = malloc(sizeof **model);
    if (!*model)
        return KN_NO_MEMORY("compile", "out of memory");
    (*model)->graph = graph;
    return KILNN_OK;
}

kilnn_status kilnn_graph_compile(kilnn_graph *graph, kilnn_model **model) {
    const kilnn_status status = compile(graph, model);
    if (status != KILNN_OK)
        kilnn_graph_destroy(graph);
    return status;
}

void kilnn_model_destroy(kilnn_model *model) {
    if (model)
        kilnn_graph_destroy(model->graph);
    free(model);
}

static const kilnn_signature *signatures_of(const kn_terminals *terminals, int *count) {
    if (count)
        *count = terminals ? terminals->count : 0;
    return terminals ? terminals->signatures : NULL;
}

const kilnn_signature *kilnn_model_inputs(const kilnn_model *model, int *count) {
    return signatures_of(model ? &model->graph->inputs : NULL, count);
}

const kilnn_signature *kilnn_model_outputs(const kilnn_model *model, int *count) {
    return signatures_of(model ? &model->graph->outputs : NULL, count);
}

// Cuts what does not fit.
static void append(kn_text *text, const char *more) {
    const size_t used = strlen(text->text), count = strnlen(more, sizeof text->text - 1 - used);
    memcpy(text->text + used, more, count);
    text->text[used + count] = '\0';
}

// "(batch,3,?,224)"
static kn_text shape_text(const kilnn_signature *signature) {
    if (signature->rank == KILNN_ANY_SIZE)
        return (kn_text){"of any shape"};
    kn_text text = {"("};
    for (int i = 0; i < signature->rank; i++) {
        const char *symbol = signature->symbols[i] ? signature->symbols[i] : "?";
        append(&text, i ? "," : "");
        append(&text,
               signature->shape[i] < 0 ? symbol : kn_sizes_text(1, &signature->shape[i]).text);
    }
    append(&text, ")");
    return text;
}

static kilnn_status check_feed(const kilnn_signature *wanted, const kilnn_tensor *given) {
    const kilnn_status status =
        kn_check_tensor("run", "the input", given, KN_ANY_TYPE | KN_NIBBLES);
    KN_TRY(kn_labelled(wanted->name, status));
    bool fits = given->type == wanted->type &&
                (wanted->rank == KILNN_ANY_SIZE || wanted->rank == given->rank);
    for (int i = 0; fits && i < wanted->rank; i++)
        fits = wanted->shape[i] == KILNN_ANY_SIZE || wanted->shape[i] == given->shape[i];
    if (!fits)
        return KN_INVALID("run", "input \"%.200s\" is %s %s, but the model expects %s %s",
                          wanted->name, kilnn_type_name(given->type), kn_shape_text(given).text,
                          kilnn_type_name(wanted->type), shape_text(wanted).text);
    return KILNN_OK;
}

// A feed without a name keeps its own place.
static kilnn_status find_input(const kn_terminals *inputs, const char *name, int *place) {
    if (name)
        *place = kn_find_terminal(inputs, name);
    if (*place >= 0 && *place < inputs->count)
        return KILNN_OK;
    kn_text names = {""};
    for (int i = 0; i < inputs->count; i++) {
        append(&names, i ? ", " : "");
        append(&names, inputs->signatures[i].name);
    }
    if (!name)
        return KN_INVALID("run", "there are more feeds than the model's inputs: %s", names.text);
    return KN_INVALID("run", "the model has no input \"%.200s\"; its inputs are: %s", name,
                      names.text);
}

kilnn_status kn_match_feeds(const kilnn_model *model, const kilnn_feed *feeds, int feed_count,
                            kilnn_tensor *inputs) {
    const kn_terminals *wanted = &model->graph->inputs;
    if (feed_count < 0 || (feed_count && !feeds))
        return KN_INVALID("run", "feed_count is %d, but feeds is %s", feed_count,
                          feeds ? "an array" : "null");
    for (int i = 0; i < wanted->count; i++)
        inputs[i].type = KILNN_NO_TYPE;
    for (int i = 0; i < feed_count; i++) {
        int place = i;
        KN_TRY(find_input(wanted, feeds[i].name, &place));
        if (inputs[place].type != KILNN_NO_TYPE)
            return KN_INVALID("run", "input \"%.200s\" is given twice",
                              wanted->signatures[place].name);
        KN_TRY(check_feed(&wanted->signatures[place], &feeds[i].tensor));
        inputs[place] = feeds[i].tensor;
    }
    for (int i = 0; i < wanted->count; i++) {
        const kilnn_signature *signature = &wanted->signatures[i];
        if (inputs[i].type == KILNN_NO_TYPE)
            return KN_INVALID("run", "input \"%.200s\" is missing; the model expects %s %s",
                              signature->name, kilnn_type_name(signature->type),
                              shape_text(signature).text);
    }
    return KILNN_OK;
}
