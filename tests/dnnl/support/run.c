// Running a problem on one side.
#include "failures.h"

const_dnnl_memory_desc_t desc_in(const run *r, int id) {
    const operand *o = find(r->problem, id);
    return o ? r->descs[o - r->problem->operands] : NULL;
}

const char *implementation(const run *r) {
    const char *name = "";
    assert_success(CALL(r->side, primitive_desc_query)(r->pd, dnnl_query_impl_info_str, 0, &name));
    return name;
}

// Null if the primitive needs none.
static dnnl_memory_t queried_memory(const run *r, dnnl_query_t what) {
    const side *s = r->side;
    const_dnnl_memory_desc_t md = CALL(s, primitive_desc_query_md)(r->pd, what, 0);
    const size_t bytes = CALL(s, memory_desc_get_size)(md);
    dnnl_memory_t memory = NULL;
    if (bytes)
        assert_success(CALL(s, memory_create)(
            &memory, md, s->engine, s == &ours ? guarded_memory(bytes) : DNNL_MEMORY_ALLOCATE));
    return memory;
}

static bool fails_allocations(const run *r) {
    return heap_under_test && r->side == &ours && !r->problem->forgotten_id;
}

static dnnl_status_t execute(run *r, dnnl_primitive_t primitive, const run *forward) {
    const problem *p = r->problem;
    dnnl_exec_arg_t args[MAX_OPERANDS + 2];
    for (int i = 0; i < p->count; i++) {
        const operand *o = &p->operands[i];
        r->memories[i] = o->home ? NULL : make_memory(r, o);
    }
    for (int i = 0; i < p->count; i++) {
        const operand *o = &p->operands[i];
        args[i] = (dnnl_exec_arg_t){o->id == p->forgotten_id ? DNNL_ARG_UNDEF : o->id,
                                    r->memories[o->home ? o->home - p->operands : i]};
    }
    if (r->lacks_a_reorder)
        return dnnl_unimplemented;
    r->workspace = forward ? NULL : queried_memory(r, dnnl_query_workspace_md);
    dnnl_memory_t scratchpad = queried_memory(r, dnnl_query_scratchpad_md);
    args[p->count] =
        (dnnl_exec_arg_t){DNNL_ARG_WORKSPACE, forward ? forward->workspace : r->workspace};
    args[p->count + 1] = (dnnl_exec_arg_t){DNNL_ARG_SCRATCHPAD, scratchpad};
    dnnl_status_t status = dnnl_success;
    if (fails_allocations(r))
        fail_in_execution(primitive, p->count + 2, args);
    else
        status = CALL(r->side, primitive_execute)(primitive, r->side->stream, p->count + 2, args);
    assert_success(CALL(r->side, stream_wait)(r->side->stream));
    assert_success(CALL(r->side, memory_destroy)(scratchpad));
    for (int i = 0; i < p->count && status == dnnl_success; i++)
        if (p->operands[i].use != READ)
            r->results[i] = read_memory(r, &p->operands[i], args[i].memory);
    return status;
}

static dnnl_status_t create_and_execute(run *r, const run *forward) {
    const side *s = r->side;
    const problem *p = r->problem;
    for (int i = 0; i < p->count; i++)
        r->descs[i] = make_desc(s, &p->operands[i], true);
    dnnl_primitive_t primitive = NULL;
    dnnl_status_t status = make_attr(r);
    if (status == dnnl_success)
        status = p->create(r, p);
    if (status == dnnl_success && fails_allocations(r))
        fail_in_creation(r);
    for (int i = 0; i < p->skipped_implementations && status == dnnl_success; i++)
        status = CALL(s, primitive_desc_next_impl)(r->pd);
    if (status == dnnl_success)
        note("\n  %s: %s", s == &real ? "oneDNN" : "ours", implementation(r));
    if (status == dnnl_success && s == &real && crashes_onednn(p, implementation(r)))
        status = dnnl_unimplemented;
    if (status == dnnl_success)
        status = create_primitive(s, &primitive, r->pd);
    if (status == dnnl_success)
        status = execute(r, primitive, forward);
    assert_success(CALL(s, primitive_destroy)(primitive));
    return status;
}

dnnl_status_t start_run(run *r, const side *s, const problem *p, const run *forward) {
    *r = (run){s, p, .hint = forward ? forward->pd : NULL};
    if (s == &ours)
        return create_and_execute(r, forward);
    if (!enter_onednn())
        return dnnl_unimplemented;
    const dnnl_status_t status = create_and_execute(r, forward);
    leave_onednn();
    return status;
}

void end_run(run *r) {
    const side *s = r->side;
    if (!s)
        return;
    for (int i = 0; i < r->problem->count; i++) {
        assert_success(CALL(s, memory_desc_destroy)(r->descs[i]));
        assert_success(CALL(s, memory_destroy)(r->memories[i]));
    }
    assert_success(CALL(s, memory_destroy)(r->workspace));
    assert_success(CALL(s, primitive_desc_destroy)(r->pd));
    assert_success(CALL(s, primitive_attr_destroy)(r->attr));
}
