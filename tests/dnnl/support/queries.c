// Comparing the two sides' answers about one primitive descriptor.
#include "problem.h"

#define MOST_INDICES 5

// Those whose answers are the implementation's own.
static bool is_private(dnnl_query_t what) {
    return what == dnnl_query_impl_info_str || what == dnnl_query_memory_consumption_s64;
}

static bool gives_engine(dnnl_query_t what) {
    return what == dnnl_query_engine || what == dnnl_query_scratchpad_engine ||
           what == dnnl_query_reorder_src_engine || what == dnnl_query_reorder_dst_engine;
}

typedef struct answer {
    dnnl_status_t status;
    dnnl_dims_t values;
} answer;

static answer ask(const run *r, dnnl_query_t what) {
    union {
        dnnl_dim_t number;
        const void *pointer;
    } result = {0};
    answer a = {.status = CALL(r->side, primitive_desc_query)(r->pd, what, 0, &result)};
    const size_t axes = (size_t)r->problem->operands[0].shape.count - 2;
    if (a.status != dnnl_success || is_private(what))
        return a;
    if ((what >= dnnl_query_strides && what <= dnnl_query_padding_r) || what == dnnl_query_kernel)
        memcpy(a.values, result.pointer, axes * sizeof(dnnl_dim_t));
    else if (what == dnnl_query_factors)
        memcpy(a.values, result.pointer, axes * sizeof(float));
    else
        a.values[0] = gives_engine(what) ? result.pointer == r->side->engine : result.number;
    return a;
}

static bool has_workspace(const run *r) {
    return facts_of(r->side,
                    CALL(r->side, primitive_desc_query_md)(r->pd, dnnl_query_workspace_md, 0))
               .ndims > 0;
}

static void compare_parameters(const run *theirs, const run *mine) {
    for (dnnl_query_t what = dnnl_query_engine; what <= dnnl_query_group_size_s64; what++) {
        answer a = ask(theirs, what), b = ask(mine, what);
        // Only one side may have a workspace.
        if (what == dnnl_query_num_of_inputs_s32 || what == dnnl_query_num_of_outputs_s32) {
            const bool counts =
                (what == dnnl_query_num_of_inputs_s32) == (mine->problem->forward != NULL);
            a.values[0] -= counts && has_workspace(theirs);
            b.values[0] -= counts && has_workspace(mine);
        }
        // Each side resolves this algorithm in its own way.
        if (what == dnnl_query_alg_kind && mine->problem->algorithm == dnnl_convolution_auto)
            assert_in_range(b.values[0], dnnl_convolution_direct, dnnl_convolution_winograd);
        else if (a.status != b.status || memcmp(a.values, b.values, sizeof a.values) != 0)
            fail_test("query %d gives status %d and %lld, but oneDNN's status %d and %lld", what,
                      b.status, (long long)b.values[0], a.status, (long long)a.values[0]);
    }
}

static bool has_any(const problem *p) {
    for (int i = 0; i < p->count; i++)
        if (p->operands[i].tag == dnnl_format_tag_any)
            return true;
    return false;
}

static void compare_descs(const run *theirs, const run *mine, dnnl_query_t what, int index,
                          bool compares_layouts) {
    const facts a = facts_of(&real, CALL(&real, primitive_desc_query_md)(theirs->pd, what, index));
    const facts b = facts_of(&ours, OURS(primitive_desc_query_md)(mine->pd, what, index));
    if (a.ndims == b.ndims && a.type == b.type && memcmp(a.dims, b.dims, sizeof a.dims) == 0 &&
        (!compares_layouts || memcmp(&a, &b, sizeof a) == 0))
        return;
    note_facts("oneDNN's", &a);
    note_facts("ours", &b);
    fail_test("the descriptors for query %d with index %d differ", what, index);
}

void compare_queries(const run *theirs, const run *mine) {
    const problem *p = mine->problem;
    compare_parameters(theirs, mine);
    for (dnnl_query_t what = dnnl_query_src_md; what <= dnnl_query_diff_dst_md; what++)
        for (int index = 0; index < MOST_INDICES; index++)
            compare_descs(theirs, mine, what, index, !has_any(p));
    for (const operand *o = p->operands; o < p->operands + p->count; o++)
        compare_descs(theirs, mine, dnnl_query_exec_arg_md, o->id,
                      o->tag != dnnl_format_tag_any && !o->is_parameter);
}
