// Asking oneDNN again. If another of its implementations, or the same numbers in a simpler layout,
// give what the references expect, then the first answer was a fault and not another meaning.
#include "problem.h"

#define MOST_IMPLEMENTATIONS 12

typedef dnnl_format_tag_t tag_by_rank(int rank);

// Without `tag_of`, the layouts stay as they are.
static problem *restated(const problem *p, tag_by_rank *tag_of) {
    problem *copy = zeroed_memory(sizeof *copy);
    *copy = *p;
    for (operand *o = copy->operands; o < copy->operands + copy->count; o++) {
        const bool is_rnn_weights = p->direction && o->shape.count > 3;
        o->home = NULL;
        if (!tag_of)
            continue;
        o->margin.count = 0;
        o->is_on_host = false;
        if (!o->is_parameter && !is_rnn_weights && o->tag != dnnl_format_tag_any)
            o->tag = tag_of(o->shape.count);
    }
    return copy;
}

static bool some_implementation_agrees(const run *mine, tag_by_rank *tag_of) {
    problem *p = restated(mine->problem, tag_of);
    run *runs = zeroed_memory(2 * sizeof *runs), *forward = p->forward ? &runs[1] : NULL;
    dnnl_status_t status =
        forward ? start_run(forward, &real, restated(p->forward, tag_of), NULL) : dnnl_success;
    bool agrees = false;
    for (; status == dnnl_success && !agrees && p->skipped_implementations < MOST_IMPLEMENTATIONS;
         p->skipped_implementations++) {
        status = start_run(runs, &real, p, forward);
        agrees = status == dnnl_success && results_agree(runs, mine, NULL, 0);
        end_run(runs);
    }
    end_run(&runs[1]);
    return agrees;
}

static const char *ask_again(const run *mine) {
    if (some_implementation_agrees(mine, NULL))
        return "another of its implementations agrees with them";
    if (some_implementation_agrees(mine, row_major) ||
        some_implementation_agrees(mine, channels_last))
        return "it agrees with them in a simpler layout";
    return NULL;
}

// While the first implementation is in oneDNN's cache, it is also the next one, without end.
const char *self_contradiction(const run *mine) {
    // Its later fused convolutions do not describe their depthwise weights.
    if (find(mine->problem, DNNL_ARG_ATTR_POST_OP_DW | DNNL_ARG_WEIGHTS))
        return NULL;
    int capacity;
    assert_success(CALL(&real, get_primitive_cache_capacity)(&capacity));
    assert_success(CALL(&real, set_primitive_cache_capacity)(0));
    const char *how = ask_again(mine);
    assert_success(CALL(&real, set_primitive_cache_capacity)(capacity));
    return how;
}
