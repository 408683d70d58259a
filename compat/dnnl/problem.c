#include "problem.h"

#include "log.h"
#include "program/program.h"

dnnl_status_t start_problem(problem **pd, dnnl_primitive_kind_t kind, dnnl_prop_kind_t propagation,
                            dnnl_engine_t engine, const_dnnl_primitive_attr_t attr, int most) {
    REQUIRE(engine);
    start_kilnn();
    const size_t room = (size_t)most + (attr ? 2 * attr->post_ops.count + attr->coding_count : 0);
    problem *made = malloc(sizeof *made + room * sizeof(argument));
    if (!made)
        return NO_MEMORY();
    *made = (problem){.references = 1,
                      .engine = engine,
                      .kind = kind,
                      .propagation = propagation,
                      .arguments = (argument *)(made + 1),
                      .queries = propagation ? QUERY_BIT(prop_kind) : 0};
    made->status = copy_attr(&made->attr, attr);
    *pd = made;
    return dnnl_success;
}

desc *add_optional(problem *pd, int id, argument_role role, const desc *md) {
    static _Thread_local desc left_out;
    if (!is_given(md))
        return memset(&left_out, 0, sizeof left_out);
    argument *added = &pd->arguments[pd->count++];
    memset(added, 0, offsetof(argument, md));
    added->id = added->coding_id = id;
    added->role = role;
    added->md = *md;
    (void)EXPECT_OR(dnnl_unimplemented, pd, kilnn_type_of(md->type) != KILNN_NO_TYPE,
                    "%s has type %s, which is not supported", argument_name(id),
                    dnnl_dt2str(md->type));
    return &added->md;
}

desc *add_argument(problem *pd, int id, argument_role role, const desc *md) {
    CHECK(pd, is_given(md), "%s has no descriptor", argument_name(id));
    return add_optional(pd, id, role, md);
}

void add_vector(problem *pd, int id, argument_role role, int64_t size, dnnl_data_type_t type) {
    desc md = {.ndims = 1, .type = type, .dims = {size}};
    lay_out_row_major(&md);
    add_argument(pd, id, role, &md);
}

void add_workspace(problem *pd, const desc *md, const problem *hint) {
    if (!is_forward(pd)) {
        const desc *saved = hint ? desc_of(hint, DNNL_ARG_WORKSPACE) : &zero_desc;
        if (!EXPECT(pd, hint && hint->kind == pd->kind && same_dims(saved, md),
                    "the hint must be the same problem's forward_training descriptor"))
            return;
        md = saved;
    }
    add_optional(pd, DNNL_ARG_WORKSPACE, is_forward(pd) ? OUTPUT : INPUT, md);
    pd->arguments[pd->count - 1].is_flat = true;
}

argument *find_argument(const problem *pd, int id) {
    // The sources of a sum or a concat may be many, and come first.
    const int source = id - DNNL_ARG_MULTIPLE_SRC;
    if (source >= 0 && source < pd->count && pd->arguments[source].id == id)
        return &pd->arguments[source];
    for (int i = 0; i < pd->count; i++)
        if (pd->arguments[i].id == id)
            return &pd->arguments[i];
    return NULL;
}

const desc *desc_of(const problem *pd, int id) {
    const argument *arg = find_argument(pd, id);
    return arg ? &arg->md : &zero_desc;
}

void resolve(desc *md, const desc *model) {
    if (is_any(md))
        lay_out_like(md, model ? model : &zero_desc);
}

void resolve_row_major(desc *md) {
    if (is_any(md))
        lay_out_row_major(md);
}

desc plain_like(const desc *md, dnnl_data_type_t type) {
    desc plain = {.ndims = md->ndims, .type = type};
    memcpy(plain.dims, md->dims, sizeof plain.dims);
    lay_out_like(&plain, is_plain(md) ? md : &zero_desc);
    return plain;
}

static bool is_backward(const problem *pd) {
    return pd->propagation && !is_forward(pd);
}

void add_data(problem *pd, const desc *src, const desc *dst, const desc *model) {
    const bool back = is_backward(pd);
    desc *in = add_argument(pd, back ? DNNL_ARG_DIFF_DST : DNNL_ARG_SRC, INPUT, back ? dst : src);
    desc *out = add_argument(pd, back ? DNNL_ARG_DIFF_SRC : DNNL_ARG_DST, OUTPUT, back ? src : dst);
    resolve(in, model && !is_any(model) ? model : out);
    resolve(out, in);
}

const desc *src_of(const problem *pd) {
    return desc_of(pd, is_backward(pd) ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC);
}

const desc *dst_of(const problem *pd) {
    return desc_of(pd, is_backward(pd) ? DNNL_ARG_DIFF_DST : DNNL_ARG_DST);
}

void expect_same_shape(problem *pd, const desc *a, const desc *b) {
    CHECK(pd, same_dims(a, b), "two tensors that must have one shape differ");
}

static void check_scope(problem *pd) {
    (void)EXPECT_OR(dnnl_unimplemented, pd, !pd->attr.dropout.is_set, "dropout is not supported");
    (void)EXPECT_OR(dnnl_unimplemented, pd, !pd->attr.stochastic_outputs,
                    "stochastic rounding is not supported");
    (void)EXPECT_OR(dnnl_unimplemented, pd, !pd->attr.post_ops.count || pd->takes & TAKES_POST_OPS,
                    "it takes no post-ops");
}

static bool waits_for_runtime_values(problem *pd) {
    for (int i = 0; i < pd->count; i++)
        if (has_runtime_values(&pd->arguments[i].md))
            return EXPECT_OR(dnnl_unimplemented, pd, pd->takes & TAKES_RUNTIME_VALUES,
                             "%s has run-time values, which only matmul and reorder take",
                             argument_name(pd->arguments[i].id));
    return false;
}

static void plan_problem(problem *pd) {
    pd->status = make_program(pd, DIRECT, &pd->program);
    if (pd->status != dnnl_success)
        return;
    pd->scratch_bytes = scratch_bytes_of(pd->program);
    if (pd->attr.scratchpad_mode == dnnl_scratchpad_mode_user && pd->scratch_bytes) {
        pd->scratchpad = (desc){.ndims = 1, .type = dnnl_u8, .dims = {(int64_t)pd->scratch_bytes}};
        lay_out_row_major(&pd->scratchpad);
    }
}

dnnl_status_t finish_problem(problem *pd, dnnl_primitive_desc_t *result) {
    const double started = logs(LOG_CREATIONS) ? milliseconds() : 0;
    CHECK(pd, result, "the pointer for the result is null");
    check_scope(pd);
    pd->own_count = pd->count;
    if (pd->status == dnnl_success)
        add_post_op_arguments(pd);
    pd->tensor_count = pd->count;
    const bool waits = waits_for_runtime_values(pd);
    if (pd->status == dnnl_success)
        add_coding_arguments(pd);
    if (pd->status == dnnl_success && !waits)
        plan_problem(pd);
    const dnnl_status_t status = pd->status;
    if (status != dnnl_success) {
        dnnl_primitive_desc_destroy(pd);
        return status;
    }
    if (logs(LOG_CREATIONS))
        log_primitive("create:cache_miss", pd, kernel_of(pd->program), started);
    *result = pd;
    return dnnl_success;
}

dnnl_status_t dnnl_primitive_desc_clone(dnnl_primitive_desc_t *primitive_desc,
                                        const problem *existing_primitive_desc) {
    REQUIRE(primitive_desc && existing_primitive_desc);
    *primitive_desc = (problem *)existing_primitive_desc;
    (*primitive_desc)->references++;
    return dnnl_success;
}

dnnl_status_t dnnl_primitive_desc_destroy(dnnl_primitive_desc_t primitive_desc) {
    if (primitive_desc && --primitive_desc->references == 0) {
        destroy_program(primitive_desc->program);
        release_attr(&primitive_desc->attr);
        free(primitive_desc->term_scales);
        free(primitive_desc);
    }
    return dnnl_success;
}

dnnl_status_t dnnl_primitive_desc_next_impl(dnnl_primitive_desc_t primitive_desc) {
    REQUIRE(primitive_desc);
    return dnnl_last_impl_reached;
}

dnnl_status_t dnnl_primitive_desc_get_attr(const problem *primitive_desc,
                                           const_dnnl_primitive_attr_t *attr) {
    REQUIRE(primitive_desc && attr);
    *attr = &primitive_desc->attr;
    return dnnl_success;
}
