// The arguments that attributes add to a primitive, and all arguments' names.
#include "problem.h"

const char *argument_name(int id) {
    static const char *const names[] = {[DNNL_ARG_SRC] = "src",
                                        [DNNL_ARG_SRC_1] = "src_1",
                                        [DNNL_ARG_SRC_2] = "src_2",
                                        [DNNL_ARG_SRC_3] = "src_3",
                                        [DNNL_ARG_DST] = "dst",
                                        [DNNL_ARG_DST_1] = "dst_1",
                                        [DNNL_ARG_DST_2] = "dst_2",
                                        [DNNL_ARG_WEIGHTS] = "wei",
                                        [DNNL_ARG_WEIGHTS_1] = "wei_1",
                                        [DNNL_ARG_WEIGHTS_2] = "wei_2",
                                        [DNNL_ARG_WEIGHTS_3] = "wei_3",
                                        [DNNL_ARG_BIAS] = "bia",
                                        [DNNL_ARG_MEAN] = "mean",
                                        [DNNL_ARG_VARIANCE] = "variance",
                                        [DNNL_ARG_SCALE] = "scale",
                                        [DNNL_ARG_SHIFT] = "shift",
                                        [DNNL_ARG_WORKSPACE] = "ws",
                                        [DNNL_ARG_DIFF_SRC] = "diff_src",
                                        [DNNL_ARG_DIFF_SRC_1] = "diff_src_1",
                                        [DNNL_ARG_DIFF_SRC_2] = "diff_src_2",
                                        [DNNL_ARG_DIFF_SRC_3] = "diff_src_3",
                                        [DNNL_ARG_DIFF_DST] = "diff_dst",
                                        [DNNL_ARG_DIFF_DST_1] = "diff_dst_1",
                                        [DNNL_ARG_DIFF_DST_2] = "diff_dst_2",
                                        [DNNL_ARG_DIFF_WEIGHTS] = "diff_wei",
                                        [DNNL_ARG_DIFF_WEIGHTS_1] = "diff_wei_1",
                                        [DNNL_ARG_DIFF_WEIGHTS_2] = "diff_wei_2",
                                        [DNNL_ARG_DIFF_WEIGHTS_3] = "diff_wei_3",
                                        [DNNL_ARG_DIFF_BIAS] = "diff_bia",
                                        [DNNL_ARG_DIFF_SCALE] = "diff_scale",
                                        [DNNL_ARG_DIFF_SHIFT] = "diff_shift"};
    if (id >= DNNL_ARG_ATTR_MULTIPLE_POST_OP_BASE)
        return "post_op";
    if (id & (DNNL_ARG_ATTR_SCALES | DNNL_ARG_ATTR_ZERO_POINTS))
        return id & DNNL_ARG_ATTR_SCALES ? "scales" : "zero_points";
    if (id & DNNL_ARG_ATTR_POST_OP_DW)
        return "fused";
    if (id >= DNNL_ARG_MULTIPLE_SRC)
        return "src";
    return id >= 0 && id < COUNT_OF(names) && names[id] ? names[id] : "unknown";
}

// One value for each place along the axes that the mask names.
static desc masked(const desc *owner, int mask, dnnl_data_type_t type) {
    desc md = {.ndims = owner->ndims, .type = type};
    for (int axis = 0; axis < md.ndims; axis++)
        md.dims[axis] = mask >> axis & 1 ? owner->dims[axis] : 1;
    return md;
}

static void add_flat(problem *pd, int id, const desc *md) {
    add_optional(pd, id, INPUT, md);
    pd->arguments[pd->count - 1].is_flat = true;
}

static void add_operand(problem *pd, int id, desc *md, const desc *dst) {
    CHECK(pd, md->ndims == dst->ndims || md->kind == dnnl_format_kind_host_scalar,
          "a post-op's operand has %d axes, but dst has %d", md->ndims, dst->ndims);
    if (is_any(md))
        lay_out_like(md, is_plain(dst) ? dst : &zero_desc);
    add_argument(pd, id, INPUT, md);
}

void add_post_op_arguments(problem *pd) {
    // Until a depthwise post-op, the post-ops apply to the tensor that it reads.
    const desc *dst = desc_of(pd, DNNL_ARG_DST);
    const desc *target =
        pd->takes & TAKES_DEPTHWISE ? desc_of(pd, DNNL_ARG_ATTR_POST_OP_DW | DNNL_ARG_SRC) : dst;
    for (int i = 0; i < pd->attr.post_ops.count && pd->status == dnnl_success; i++) {
        post_op *op = &pd->attr.post_ops.ops[i];
        const int base = DNNL_ARG_ATTR_MULTIPLE_POST_OP(i);
        if (op->kind == dnnl_binary) {
            add_operand(pd, base | DNNL_ARG_SRC_1, &op->operand, target);
            if (op->algorithm == dnnl_binary_select)
                add_operand(pd, base | DNNL_ARG_SRC_2, &op->condition, target);
        } else if (op->kind == dnnl_prelu) {
            desc slopes = masked(target, op->mask, dnnl_f32);
            lay_out_channels_last(&slopes);
            add_flat(pd, base | DNNL_ARG_WEIGHTS, &slopes);
        } else if (op->kind == dnnl_sum) {
            CHECK(pd, !op->type || type_bits(op->type) == type_bits(target->type),
                  "a sum's type, %s, must be as wide as dst's", dnnl_dt2str(op->type));
            (void)EXPECT_OR(dnnl_unimplemented, pd,
                            target == dst && (!op->type || kilnn_type_of(op->type)),
                            "a sum comes before a depthwise post-op, or has an unsupported type");
        } else if (op->kind == dnnl_convolution) {
            (void)EXPECT_OR(dnnl_unimplemented, pd, target != dst,
                            "only a 2-D convolution takes a depthwise post-op, and only one");
            target = dst;
        }
    }
}

static const argument *owner_in(const problem *pd, const coding *entry) {
    for (int i = 0; i < pd->own_count; i++)
        if (pd->arguments[i].coding_id == owner_of(entry))
            return &pd->arguments[i];
    return NULL;
}

static void divide_into_groups(problem *pd, desc *md, const coding *entry) {
    for (int axis = 0; axis < md->ndims; axis++) {
        const int i = axis + 2 - md->ndims;
        if (i < 0 || !(entry->mask >> axis & 1) || md->dims[axis] == DNNL_RUNTIME_DIM_VAL)
            continue;
        CHECK(pd, md->dims[axis] % entry->groups[i] == 0,
              "groups of %" PRId64 " do not divide axis %d, of size %" PRId64, entry->groups[i],
              axis, md->dims[axis]);
        md->dims[axis] /= entry->groups[i];
    }
}

// A convolution's weights have one value, or one per output channel, whatever bits say so.
static int mask_of(const problem *pd, const coding *entry, const argument *owner) {
    const bool convolves = pd->kind == dnnl_convolution || pd->kind == dnnl_deconvolution;
    if (!convolves || !entry->mask || (owner->id & ~DNNL_ARG_ATTR_POST_OP_DW) != DNNL_ARG_WEIGHTS)
        return entry->mask;
    return owner->md.ndims > desc_of(pd, DNNL_ARG_SRC)->ndims ? 3 : 1;
}

static void add_coding(problem *pd, const coding *entry) {
    const argument *owner = owner_in(pd, entry);
    const unsigned needed = entry->id & DNNL_ARG_ATTR_SCALES ? TAKES_SCALES : TAKES_ZERO_POINTS;
    if (!EXPECT_OR(dnnl_unimplemented, pd, owner && pd->takes & needed, "it takes no %s for %s",
                   argument_name(entry->id), argument_name(owner_of(entry))) ||
        !EXPECT_OR(dnnl_unimplemented, pd, !entry->is_dynamic,
                   "scales that the primitive finds itself are not supported"))
        return;
    desc md = masked(&owner->md, mask_of(pd, entry, owner), entry->type);
    divide_into_groups(pd, &md, entry);
    lay_out_row_major(&md);
    add_flat(pd, entry->id, &md);
}

void add_coding_arguments(problem *pd) {
    for (int i = 0; i < pd->attr.coding_count; i++)
        add_coding(pd, &pd->attr.codings[i]);
    for (argument *arg = pd->arguments; arg < pd->arguments + pd->count; arg++) {
        CHECK(pd, !is_any(&arg->md), "%s cannot have the format `any`", argument_name(arg->id));
        arg->bytes = dnnl_memory_desc_get_size(&arg->md);
        arg->fingerprint = fingerprint_of(&arg->md);
    }
}
