// Reorder, concat and shuffle, beside oneDNN.
#include "dnnl/support/problem.h"
#include "reference/arrange.h"

static dnnl_status_t create_reorder(run *r, const problem *p) {
    (void)p;
    return CALL(r->side, reorder_primitive_desc_create)(&r->pd, MD(FROM), r->side->engine, MD(TO),
                                                        r->side->engine, r->attr);
}

static void add_reorder_attributes(problem *p, kilnn_list shape) {
    const int mask = one_in(2) ? 0 : (int)random_int(0, (1 << shape.count) - 1);
    maybe_scale(p, DNNL_ARG_FROM, mask);
    maybe_scale(p, DNNL_ARG_TO, mask);
    maybe_zero_point(p, DNNL_ARG_FROM, one_in(3) ? mask : 0);
    maybe_zero_point(p, DNNL_ARG_TO, 0);
    add_post_ops(p, SUMS, shape);
}

static void reorder(void) {
    problem *p = new_problem(create_reorder);
    const kilnn_list shape = random_image((int)random_int(1, 6));
    const dnnl_data_type_t type = random_type();
    operand *src = add(p, DNNL_ARG_FROM, READ, type, shape, random_tag(shape.count));
    const dnnl_data_type_t dst_type = one_in(2) ? type : random_type();
    operand *dst = add(p, DNNL_ARG_TO, WRITTEN, dst_type, shape, random_tag(shape.count));
    if (one_in(10) && blocks_of_tag(src->tag) * blocks_of_tag(dst->tag) == 1) {
        src->runtime_axes = dst->runtime_axes = (unsigned)random_int(1, (1 << shape.count) - 1);
    } else {
        maybe_sub_memory(p, DNNL_ARG_FROM);
        maybe_sub_memory(p, DNNL_ARG_TO);
    }
    if (one_in(2))
        add_reorder_attributes(p, shape);
    expect_result(p, meaning(p, DNNL_ARG_FROM));
    check(p);
}

static void reorder_of_nibbles(void) {
    problem *p = new_problem(create_reorder);
    const int64_t rows = 32 * random_int(1, 2);
    const kilnn_list shape = KILNN_LIST(rows, 2 * random_int(1, 20));
    const dnnl_data_type_t nibbles = PICK(dnnl_s4, dnnl_u4),
                           other = mostly(random_float(), nibbles);
    const bool packs = one_in(2);
    add(p, DNNL_ARG_FROM, READ, packs ? other : nibbles, shape, PICK(dnnl_ab, dnnl_ba));
    add(p, DNNL_ARG_TO, WRITTEN, packs ? nibbles : other, shape,
        PICK(dnnl_ab, dnnl_ba, dnnl_BA16a16b2a));
    if (!packs && other != nibbles && one_in(2)) {
        const dnnl_dim_t groups[] = {32, 1};
        add_coding(p, DNNL_ARG_ATTR_SCALES | DNNL_ARG_FROM, shape, 3, random_float(), groups);
        add_coding(p, DNNL_ARG_ATTR_ZERO_POINTS | DNNL_ARG_FROM, shape, 3, mostly(nibbles, dnnl_s8),
                   groups);
    }
    expect_result(p, meaning(p, DNNL_ARG_FROM));
    check(p);
}

// Every named layout, once read and once written, with sizes that leave padding.
static void reorder_with_each_tag(void) {
    static dnnl_format_tag_t next;
    const dnnl_format_tag_t tag = dnnl_a + next++ % (dnnl_format_tag_last - dnnl_a);
    const int rank = rank_of_tag(tag);
    kilnn_list shape = random_list(rank, 1, rank > 6 ? 2 : 3);
    const char *blocks = OURS(fmt_tag2str)(tag) + rank;
    if (*blocks)
        shape.values[blocks[strlen(blocks) - 1] - 'a'] = random_int(1, 20);
    problem *p = new_problem(create_reorder), *back = new_problem(create_reorder);
    add(p, DNNL_ARG_FROM, READ, dnnl_f32, shape, row_major(rank));
    add(p, DNNL_ARG_TO, WRITTEN, dnnl_f32, shape, tag);
    expect_result(p, meaning(p, DNNL_ARG_FROM));
    add(back, DNNL_ARG_FROM, READ, dnnl_f32, shape, tag);
    add(back, DNNL_ARG_TO, WRITTEN, dnnl_f32, shape, row_major(rank));
    expect_result(back, meaning(back, DNNL_ARG_FROM));
    back->forward = p;
    check(back);
}

static dnnl_status_t create_concat(run *r, const problem *p) {
    return CREATE(concat, MD(DST), (int)p->size, p->axis, (const_dnnl_memory_desc_t *)r->descs);
}

static void concat(void) {
    problem *p = new_problem(create_concat);
    const dnnl_data_type_t type = random_type();
    kilnn_list shape = random_image((int)random_int(1, 5));
    ref_array parts[4];
    int64_t total = 0;
    p->size = random_int(1, COUNT_OF(parts));
    p->axis = shape.count > 1 && one_in(2) ? 1 : (int)random_int(0, shape.count - 1);
    for (int i = 0; i < p->size; i++) {
        total += shape.values[p->axis] = one_in(2) ? 16 : random_int(0, 6);
        add_data(p, DNNL_ARG_MULTIPLE_SRC + i, READ, type, shape);
    }
    shape.values[p->axis] = total;
    add_free(p, DNNL_ARG_DST, WRITTEN, mostly(type, random_type()), shape);
    const bool scales = one_in(4);
    for (int i = 0; i < p->size; i++) {
        if (scales)
            maybe_scale(p, DNNL_ARG_MULTIPLE_SRC + i, 0);
        parts[i] = meaning(p, DNNL_ARG_MULTIPLE_SRC + i);
    }
    p->crashes_onednn = ref_count(shape) == 0;
    expect_result(p, ref_concat(parts, (int)p->size, p->axis));
    check(p);
}

static dnnl_status_t create_shuffle(run *r, const problem *p) {
    if (!p->forward)
        return CREATE(shuffle_forward, p->propagation, MD(SRC), MD(DST), p->axis, p->size);
    return CREATE(shuffle_backward, MD(DIFF_SRC), MD(DIFF_DST), p->axis, p->size, r->hint);
}

static void shuffle(void) {
    problem *p = new_problem(create_shuffle);
    const dnnl_data_type_t type = random_type();
    kilnn_list shape = random_image((int)random_int(1, 5));
    const int64_t groups = random_int(1, 4);
    p->axis = shape.count > 1 && one_in(2) ? 1 : (int)random_int(0, shape.count - 1);
    p->size = random_int(1, 8);
    shape.values[p->axis] = groups * p->size;
    const operand *src = add_data(p, DNNL_ARG_SRC, READ, type, shape);
    add_free(p, DNNL_ARG_DST, WRITTEN, type, shape);
    expect_result(p, ref_shuffle(&src->stored, p->axis, groups));
    if (is_training(p)) {
        p = backward_of(p, dnnl_backward_data);
        expect(p, DNNL_ARG_DIFF_SRC,
               ref_shuffle(&find(p, DNNL_ARG_DIFF_DST)->stored, p->axis, p->size));
    }
    check(p);
}

DEFINE_TEST(reorder, 1600)
DEFINE_TEST(reorder_of_nibbles, 200)
DEFINE_TEST(reorder_with_each_tag, dnnl_format_tag_last - dnnl_a)
DEFINE_TEST(concat, 600)
DEFINE_TEST(shuffle, 400)

int main(void) {
    const struct CMUnitTest tests[] = {TEST(reorder_agrees), TEST(reorder_of_nibbles_agrees),
                                       TEST(reorder_with_each_tag_agrees), TEST(concat_agrees),
                                       TEST(shuffle_agrees)};
    return RUN_ON_BOTH(tests);
}
