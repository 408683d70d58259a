// Random operands.
#include "problem.h"

#define LARGEST_BLOCK 512

problem *new_problem(dnnl_status_t (*create)(run *r, const problem *p)) {
    problem *p = zeroed_memory(sizeof *p);
    p->create = create;
    p->owns_scratchpad = one_in(3);
    p->propagation = PICK(dnnl_forward_inference, dnnl_forward_training);
    return p;
}

problem *backward_of(const problem *forward, dnnl_prop_kind_t propagation) {
    problem *p = zeroed_memory(sizeof *p);
    *p = *forward;
    p->forward = forward;
    p->propagation = propagation;
    p->count = p->post_op_count = 0;
    const operand *src = find(forward, DNNL_ARG_SRC), *dst = find(forward, DNNL_ARG_DST);
    add(p, DNNL_ARG_DIFF_DST, READ, dst->type, dst->shape,
        one_in(4) ? dnnl_format_tag_any : dst->tag);
    add(p, DNNL_ARG_DIFF_SRC, WRITTEN, src->type, src->shape,
        one_in(4) ? dnnl_format_tag_any : src->tag);
    return p;
}

operand *find(const problem *p, int id) {
    for (int i = 0; i < p->count; i++)
        if (p->operands[i].id == id)
            return (operand *)&p->operands[i];
    return NULL;
}

bool is_integer(dnnl_data_type_t type) {
    return type != dnnl_f32 && type != dnnl_bf16 && type != dnnl_f16;
}

bool is_training(const problem *p) {
    return p->propagation == dnnl_forward_training;
}

kilnn_type kilnn_type_of(dnnl_data_type_t type) {
    for (kilnn_type t = KILNN_F32; t <= KILNN_U4; t++)
        if (strcmp(kilnn_type_name(t), OURS(dt2str)(type)) == 0)
            return t;
    fail_test("kilnn has no type %d", type);
}

dnnl_data_type_t random_float(void) {
    return PICK(dnnl_f32, dnnl_f32, dnnl_f32, dnnl_bf16, dnnl_bf16, dnnl_f16);
}

dnnl_data_type_t random_type(void) {
    return one_in(3) ? (dnnl_data_type_t)PICK(dnnl_s8, dnnl_u8, dnnl_s8, dnnl_u8, dnnl_s32)
                     : random_float();
}

dnnl_data_type_t mostly(dnnl_data_type_t type, dnnl_data_type_t other) {
    return one_in(4) ? other : type;
}

dnnl_format_tag_t row_major(int rank) {
    return dnnl_a + rank - 1;
}

dnnl_format_tag_t channels_last(int rank) {
    static const dnnl_format_tag_t tags[] = {dnnl_a, dnnl_ab, dnnl_acb, dnnl_acdb, dnnl_acdeb};
    return rank <= COUNT_OF(tags) ? tags[rank - 1] : row_major(rank);
}

dnnl_format_tag_t random_tag(int rank) {
    static const dnnl_format_tag_t blocked[][2] = {
        {dnnl_aBc8b, dnnl_aBc16b}, {dnnl_aBcd8b, dnnl_aBcd16b}, {dnnl_aBcde8b, dnnl_aBcde16b}};
    if (one_in(3))
        return row_major(rank);
    if (one_in(2))
        return channels_last(rank);
    if (rank >= 3 && rank <= 5 && one_in(2))
        return blocked[rank - 3][one_in(2)];
    const bool is_plain = one_in(2);
    for (;;) {
        const dnnl_format_tag_t tag = random_int(dnnl_a, dnnl_format_tag_last - 1);
        if (rank_of_tag(tag) == rank && blocks_of_tag(tag) <= (is_plain ? 1 : LARGEST_BLOCK))
            return tag;
    }
}

kilnn_list random_image(int rank) {
    kilnn_list shape = random_list(rank, 1, rank > 4 ? 4 : 8);
    shape.values[0] = one_in(60) ? 0 : random_int(1, 3);
    if (rank > 1)
        shape.values[1] = one_in(3) ? 16 * random_int(1, 2) : random_int(1, 20);
    return shape;
}

static void fill_numbers(operand *o) {
    const bool is_unsigned = o->type == dnnl_u8 || o->type == dnnl_u4;
    const int64_t most = o->type == dnnl_s4 || o->type == dnnl_u4 ? 7 : 16;
    for (int64_t i = 0; i < o->stored.count; i++) {
        const double number = (double)(random_int(-most, most) + (is_unsigned ? most : 0));
        o->stored.values[i] = is_integer(o->type) ? number : number / 8;
    }
}

operand *add(problem *p, int id, operand_use use, dnnl_data_type_t type, kilnn_list shape,
             dnnl_format_tag_t tag) {
    assert_true(p->count < MAX_OPERANDS);
    operand *o = &p->operands[p->count++];
    *o = (operand){id, use, type, shape, tag, .stored = ref_zeros(shape)};
    fill_numbers(o);
    return o;
}

operand *add_data(problem *p, int id, operand_use use, dnnl_data_type_t type, kilnn_list shape) {
    if (!p->usual_tag)
        p->usual_tag = random_tag(shape.count);
    const bool is_usual = rank_of_tag(p->usual_tag) == shape.count && !one_in(8);
    return add(p, id, use, type, shape, is_usual ? p->usual_tag : random_tag(shape.count));
}

operand *add_free(problem *p, int id, operand_use use, dnnl_data_type_t type, kilnn_list shape) {
    operand *o = add_data(p, id, use, type, shape);
    o->tag = one_in(3) ? dnnl_format_tag_any : o->tag;
    return o;
}

operand *add_copy(problem *p, int id, const operand *source) {
    operand *o = add(p, id, READ, source->type, source->shape, source->tag);
    const ref_array *numbers = source->use == READ ? &source->stored : &source->expected;
    for (int64_t i = 0; i < numbers->count; i++)
        o->stored.values[i] = nearest_in(kilnn_type_of(o->type), numbers->values[i]);
    return o;
}

void fill_between(operand *o, double low, double high) {
    const kilnn_type type = kilnn_type_of(o->type);
    for (int64_t i = 0; i < o->stored.count; i++)
        o->stored.values[i] = nearest_in(type, random_real(low, high));
}

static bool is_same_list(kilnn_list a, kilnn_list b) {
    return a.count == b.count &&
           memcmp(a.values, b.values, (size_t)a.count * sizeof *a.values) == 0;
}

void maybe_in_place(problem *p, int output, int input) {
    operand *out = find(p, output);
    const operand *in = find(p, input);
    if (one_in(3) && out->use == WRITTEN && out->type == in->type && out->tag == in->tag &&
        out->tag != dnnl_format_tag_any && is_same_list(out->shape, in->shape) &&
        !out->margin.count && !in->margin.count)
        out->home = in;
}

void maybe_sub_memory(problem *p, int id) {
    operand *o = find(p, id);
    if (one_in(8) && o->tag != dnnl_format_tag_any && blocks_of_tag(o->tag) == 1 &&
        kilnn_type_bits(kilnn_type_of(o->type)) >= 8)
        o->margin = random_list(o->shape.count, 0, 1);
}

ref_array copy_of(const ref_array *array) {
    ref_array copy = ref_zeros(array->shape);
    for (int64_t i = 0; i < array->count; i++) {
        copy.values[i] = array->values[i];
        copy.errors[i] = array->errors[i];
    }
    return copy;
}

ref_array reshaped(ref_array array, kilnn_list shape) {
    assert_int_equal(array.count, ref_count(shape));
    array.shape = shape;
    return array;
}

ref_array permuted(const ref_array *array, kilnn_list order) {
    kilnn_list shape = order;
    for (int i = 0; i < order.count; i++)
        shape.values[i] = array->shape.values[order.values[i]];
    ref_array result = ref_zeros(shape);
    for (int64_t from = 0; from < array->count; from++) {
        const kilnn_list at = ref_coordinates(array->shape, from);
        int64_t to = 0;
        for (int i = 0; i < order.count; i++)
            to = to * shape.values[i] + at.values[order.values[i]];
        result.values[to] = array->values[from];
        result.errors[to] = array->errors[from];
    }
    return result;
}
