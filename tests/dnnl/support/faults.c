// The kinds of problem on which oneDNN 3.13 was seen to contradict its own manual, or to crash.
// Those that its other implementations expose need no entry: opinions.c finds them.
#include "problem.h"

static bool is_by(const char *implementation, const char *part) {
    return strstr(implementation, part) != NULL;
}

static bool has_post_op(const problem *p, dnnl_alg_kind_t first, dnnl_alg_kind_t last) {
    for (const post_op *op = p->post_ops; op < p->post_ops + p->post_op_count; op++)
        if (op->algorithm >= first && op->algorithm <= last)
            return true;
    return false;
}

static bool has_gaps(int mask) {
    return mask && ((mask + (mask & -mask)) & mask) != 0;
}

static const char *fault_with(const problem *p, const operand *o, dnnl_primitive_kind_t kind) {
    const bool is_dst_scale = o->id == (DNNL_ARG_ATTR_SCALES | DNNL_ARG_DST);
    if (kind == dnnl_matmul && o->margin.count)
        return "a matmul ignores a sub-memory's offset";
    if (kind == dnnl_matmul && is_dst_scale && o->mask)
        return "a matmul reads only the first dst scale";
    if (kind == dnnl_reorder && o->mask && (has_gaps(o->mask) || o->id & DNNL_ARG_ATTR_ZERO_POINTS))
        return "a reorder's mask with gaps, or of zero points";
    if (kind == dnnl_reorder && is_dst_scale && p->post_op_count && o->shape.count == 1)
        return "the simple reorder does not divide a sum by dst's scale";
    if (kind == dnnl_convolution && o->id >= DNNL_ARG_ATTR_MULTIPLE_POST_OP_BASE &&
        !o->is_parameter && o->tag != dnnl_format_tag_any && blocks_of_tag(o->tag) > 1)
        return "a post-op's operand in blocks";
    if (o->use != READ && (o->type == dnnl_s4 || o->type == dnnl_u4))
        return "a direct copy to 4 bits";
    return NULL;
}

static const char *fault_of_rnn(const problem *p) {
    const operand *src = find(p, DNNL_ARG_SRC), *attention = find(p, DNNL_ARG_AUGRU_ATTENTION);
    if (p->forward && attention)
        return "the gradient of an AUGRU";
    if (p->forward && (!find(p, DNNL_ARG_SRC_ITER) || !find(p, DNNL_ARG_DST_ITER)))
        return "an RNN's gradient without state tensors";
    if (src->tag == dnnl_ntc || (attention && attention->tag == dnnl_ntc))
        return "an RNN's input with the batch first";
    if (src->type == dnnl_s8)
        return "an RNN of signed bytes";
    return src->type == dnnl_u8 && p->direction == dnnl_bidirectional_sum &&
                   find(p, DNNL_ARG_DST)->type == dnnl_f32
               ? "a sum of two directions saturates on its way to f32"
               : NULL;
}

// Some implementations take it for granted that all their data has the first operand's layout.
static bool mixes_layouts(const problem *p) {
    const operand *first = p->operands;
    for (const operand *o = first; o < first + p->count; o++)
        if (o->shape.count == first->shape.count && o->tag != first->tag && !o->is_parameter &&
            o->tag != dnnl_format_tag_any)
            return true;
    return false;
}

static const char *fault_of_kind(const problem *p, dnnl_primitive_kind_t kind) {
    const operand *weights = find(p, DNNL_ARG_WEIGHTS);
    const dnnl_cpu_isa_t isa = CALL(&real, get_effective_cpu_isa)();
    if (kind == dnnl_rnn)
        return fault_of_rnn(p);
    if (kind == dnnl_layer_normalization && p->forward && p->flags & dnnl_rms_norm)
        return "the gradient of an RMS norm";
    if (kind == dnnl_pooling && !p->forward && p->algorithm == dnnl_pooling_max &&
        find(p, DNNL_ARG_DST)->type == dnnl_u8 && p->post_op_count)
        return "a maximum starts from the lowest value of dst's type";
    if (kind == dnnl_prelu && p->forward && weights->shape.count > 3 &&
        weights->shape.values[2] > 1 && weights->shape.values[weights->shape.count - 1] == 1)
        return "PReLU's gradient with slopes along some spatial axes";
    if (weights && weights->type == dnnl_s8 && isa != dnnl_cpu_isa_avx2_vnni &&
        isa < dnnl_cpu_isa_avx512_core_vnni)
        return "products of bytes without VNNI";
    return NULL;
}

const char *known_fault(const problem *p, dnnl_primitive_kind_t kind) {
    for (const operand *o = p->operands; o < p->operands + p->count; o++)
        if (fault_with(p, o, kind))
            return fault_with(p, o, kind);
    return p->known_fault ? p->known_fault : fault_of_kind(p, kind);
}

// Other crashes are survived too, but each costs a restart.
bool crashes_onednn(const problem *p, const char *implementation) {
    return (is_by(implementation, "ref_fused") &&
            has_post_op(p, dnnl_binary_select, dnnl_binary_select)) ||
           (is_by(implementation, "gemm:jit") && find(p, DNNL_ARG_SRC) &&
            find(p, DNNL_ARG_SRC)->type == dnnl_bf16 &&
            has_post_op(p, dnnl_binary_ge, dnnl_binary_ne)) ||
           (is_by(implementation, "brg_matmul") && find(p, DNNL_ARG_DST) &&
            find(p, DNNL_ARG_DST)->tag == dnnl_cabd &&
            has_post_op(p, dnnl_binary_add, dnnl_binary_select)) ||
           (is_by(implementation, "lrn_jit") && p->size == 1) ||
           (p->forward && p->algorithm >= dnnl_softmax_accurate && mixes_layouts(p));
}
