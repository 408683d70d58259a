// Memory descriptors and names, beside oneDNN.
#include "dnnl/support/problem.h"

// One descriptor on each side: oneDNN's, then ours. Null where it was refused.
typedef struct pair {
    dnnl_memory_desc_t md[2];
    dnnl_status_t status[2];
} pair;

static const side *const sides[] = {&real, &ours};

// `md` in the arguments is that side's half of `from`.
#define ON_BOTH(result, from, name, ...)                                         \
    for (int i = 0; i < 2; i++) {                                                \
        const_dnnl_memory_desc_t md = (from).md[i];                              \
        (void)md;                                                                \
        (result).status[i] = CALL(sides[i], name)(&(result).md[i], __VA_ARGS__); \
    }

static void release(pair *p) {
    for (int i = 0; i < 2; i++)
        assert_success(CALL(sides[i], memory_desc_destroy)(p->md[i]));
}

// Says whether both made one.
static bool assert_alike(const pair *p) {
    if (p->status[0] != p->status[1])
        fail_test("the status is %d, and oneDNN's %d", p->status[1], p->status[0]);
    if (p->status[0] != dnnl_success)
        return false;
    facts theirs = facts_of(&real, p->md[0]);
    const facts mine = facts_of(&ours, p->md[1]);
    // A region inside one block, or a single element broadcast, has a size only here.
    bool is_inside_block = false;
    for (int i = 0; i < mine.block_count; i++)
        is_inside_block |= mine.padded_dims[mine.block_axes[i]] % mine.blocks[i] != 0;
    if (is_inside_block || (theirs.bytes == 0 && mine.bytes == OURS(data_type_size)(mine.type)))
        theirs.bytes = mine.bytes;
    note_facts("oneDNN's", &theirs);
    note_facts("ours", &mine);
    assert_memory_equal(&theirs, &mine, sizeof mine);
    return true;
}

static dnnl_data_type_t any_type(void) {
    // The headers still name f4_e3m0, which the library has dropped.
    const dnnl_data_type_t type = random_int(dnnl_f16, dnnl_s64);
    return type == dnnl_f4_e3m0 || type == dnnl_boolean ? dnnl_f32 : type;
}

static pair tagged(kilnn_list shape, dnnl_data_type_t type, dnnl_format_tag_t tag) {
    pair made = {0};
    note("\n  %s %s", OURS(dt2str)(type), OURS(fmt_tag2str)(tag));
    note_list("dims", shape);
    ON_BOTH(made, made, memory_desc_create_with_tag, shape.count, shape.values, type, tag);
    return made;
}

static void every_tag_has_the_same_layout(void) {
    for (dnnl_format_tag_t tag = dnnl_a; tag < dnnl_format_tag_last; tag++) {
        kilnn_list shape = random_list(rank_of_tag(tag), 1, rank_of_tag(tag) > 6 ? 3 : 70);
        if (one_in(10))
            shape.values[random_int(0, shape.count - 1)] = 0;
        const dnnl_data_type_t type = any_type();
        // oneDNN wants rows of 4-bit elements to fill whole bytes.
        for (int axis = 0; axis < shape.count && type >= dnnl_s4; axis++)
            shape.values[axis] *= 2;
        pair made = tagged(shape, type, tag);
        assert_true(assert_alike(&made));
        release(&made);
        end_problem();
    }
}

static void odd_descriptors(void) {
    const int rank = (int)random_int(1, 4);
    kilnn_list shape = random_list(rank, one_in(8) ? -1 : 1, 4),
               strides = random_list(rank, 0, one_in(2) ? 4 : 40);
    const bool is_tagged = one_in(2);
    // Default strides outside a run-time size overflow in oneDNN.
    if (one_in(4))
        shape.values[is_tagged ? random_int(0, rank - 1) : 0] = DNNL_RUNTIME_DIM_VAL;
    pair made = {0};
    const dnnl_data_type_t type = one_in(20) ? dnnl_data_type_undef : random_type();
    if (is_tagged) {
        made =
            tagged(shape, type,
                   PICK(dnnl_format_tag_undef, dnnl_format_tag_any, dnnl_ab, dnnl_cba, dnnl_acdb));
    } else {
        const dnnl_dim_t *given = one_in(4) ? NULL : strides.values;
        note_list("dims", shape);
        note_list("strides", given ? strides : KILNN_EMPTY_LIST);
        ON_BOTH(made, made, memory_desc_create_with_strides, rank, shape.values, type, given);
    }
    assert_alike(&made);
    release(&made);
}

// Joins and splits axes at random, and adds some of size 1.
static kilnn_list regrouped(kilnn_list shape) {
    kilnn_list result = {0};
    for (int axis = 0; axis < shape.count; axis++) {
        const int64_t size = shape.values[axis];
        if (result.count && one_in(3))
            result.values[result.count - 1] *= size;
        else if (size % 2 == 0 && one_in(3))
            result = ref_append(ref_append(result, size / 2), 2);
        else
            result = ref_append(one_in(6) ? ref_append(result, 1) : result, size);
    }
    return result;
}

static pair random_view(const pair *parent, kilnn_list shape) {
    pair view = {0};
    const int kind = (int)random_int(0, 2);
    if (kind == 0) {
        kilnn_list sizes = shape, offsets = shape;
        for (int axis = 0; axis < shape.count; axis++) {
            offsets.values[axis] = one_in(2) ? 0
                                   : shape.values[axis] > 16
                                       ? 16
                                       : random_int(0, shape.values[axis] - 1);
            sizes.values[axis] =
                one_in(2) ? shape.values[axis] - offsets.values[axis]
                          : random_int(1, shape.values[axis] - offsets.values[axis] + one_in(20));
        }
        note_list("region", sizes);
        note_list("at", offsets);
        ON_BOTH(view, *parent, memory_desc_create_submemory, md, sizes.values, offsets.values);
    } else if (kind == 1) {
        const kilnn_list dims = regrouped(shape);
        note_list("reshaped", dims);
        ON_BOTH(view, *parent, memory_desc_reshape, md, dims.count, dims.values);
        // An axis of size 1 can keep oneDNN from joining its neighbours.
        for (int axis = 0; axis < shape.count && view.status[0] != dnnl_success; axis++)
            if (shape.values[axis] == 1)
                view.status[1] = view.status[0];
    } else {
        const kilnn_list order = random_permutation(shape.count);
        int permutation[DNNL_MAX_NDIMS];
        for (int axis = 0; axis < shape.count; axis++)
            permutation[axis] = one_in(30) ? 0 : (int)order.values[axis];
        ON_BOTH(view, *parent, memory_desc_permute_axes, md, permutation);
    }
    return view;
}

static void assert_survives_a_blob(const_dnnl_memory_desc_t md) {
    size_t bytes = 0;
    dnnl_memory_desc_t copy;
    assert_success(OURS(memory_desc_get_blob)(NULL, &bytes, md));
    uint8_t *blob = guarded_memory(bytes);
    assert_success(OURS(memory_desc_get_blob)(blob, &bytes, md));
    assert_success(OURS(memory_desc_create_with_blob)(&copy, blob));
    assert_true(OURS(memory_desc_equal)(md, copy));
    assert_success(OURS(memory_desc_destroy)(copy));
    blob[0] ^= 1;
    assert_int_equal(OURS(memory_desc_create_with_blob)(&copy, blob), dnnl_invalid_arguments);
}

static void views(void) {
    kilnn_list shape = random_image((int)random_int(1, 5));
    shape.values[0] += shape.values[0] == 0;
    pair parent = tagged(shape, dnnl_f32, random_tag(shape.count));
    pair view = random_view(&parent, shape),
         other = tagged(shape, dnnl_f32, random_tag(shape.count));
    if (assert_alike(&view)) {
        assert_survives_a_blob(view.md[1]);
        assert_int_equal(OURS(memory_desc_equal)(view.md[1], parent.md[1]),
                         CALL(&real, memory_desc_equal)(view.md[0], parent.md[0]));
    }
    assert_int_equal(OURS(memory_desc_equal)(other.md[1], parent.md[1]),
                     CALL(&real, memory_desc_equal)(other.md[0], parent.md[0]));
    release(&parent);
    release(&view);
    release(&other);
}

static void odd_descriptors_fare_alike(void) {
    for_each_seed(2000, odd_descriptors);
}

static void views_are_alike(void) {
    for_each_seed(4000, views);
}

#define ASSERT_SAME_NAMES(name, first, last) \
    for (int v = (first); v <= (last); v++)  \
    assert_string_equal(OURS(name##2str)(v), CALL(&real, name##2str)(v))

static void names_are_the_same(void) {
    ASSERT_SAME_NAMES(status, 0, 12);
    ASSERT_SAME_NAMES(dt, 0, dnnl_f4_e2m1);
    ASSERT_SAME_NAMES(dt, dnnl_s64, dnnl_data_type_max);
    ASSERT_SAME_NAMES(fpmath_mode, 0, 9);
    ASSERT_SAME_NAMES(accumulation_mode, 0, 9);
    ASSERT_SAME_NAMES(engine_kind, 0, 9);
    ASSERT_SAME_NAMES(sparse_encoding, 0, dnnl_coo);
    ASSERT_SAME_NAMES(fmt_tag, 0, dnnl_format_tag_last + 1);
    ASSERT_SAME_NAMES(prop_kind, 0, 200);
    ASSERT_SAME_NAMES(prim_kind, 0, dnnl_group_normalization);
    ASSERT_SAME_NAMES(alg_kind, 0, dnnl_lrn_within_channel);
    ASSERT_SAME_NAMES(alg_kind, dnnl_vanilla_rnn, dnnl_lbr_augru);
    ASSERT_SAME_NAMES(alg_kind, dnnl_binary_add, dnnl_softmax_log);
    ASSERT_SAME_NAMES(rnn_flags, 0, 3);
    ASSERT_SAME_NAMES(rnn_direction, 0, 9);
    ASSERT_SAME_NAMES(scratchpad_mode, 0, 3);
    ASSERT_SAME_NAMES(rounding_mode, 0, 3);
    ASSERT_SAME_NAMES(quantization_mode, 0, 9);
    ASSERT_SAME_NAMES(cpu_isa, 0, dnnl_cpu_isa_avx10_2_amx_2);
    ASSERT_SAME_NAMES(cpu_isa_hints, 0, 3);
    ASSERT_SAME_NAMES(runtime, 0, 2000);
    ASSERT_SAME_NAMES(fmt_kind, 0, dnnl_blocked);
    for (dnnl_data_type_t type = dnnl_f16; type <= dnnl_s64; type++)
        assert_int_equal(OURS(data_type_size)(type), CALL(&real, data_type_size)(type));
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(every_tag_has_the_same_layout),
                                       TEST(odd_descriptors_fare_alike), TEST(views_are_alike),
                                       TEST(names_are_the_same)};
    return RUN_ON_BOTH(tests);
}
