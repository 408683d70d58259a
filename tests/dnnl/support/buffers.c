// Operands in memory. Elements are found from a descriptor's queries, without either side's help.
#include "problem.h"

// oneDNN's kernels may read a little past the end.
#define SPARE_BYTES 4096

dnnl_memory_desc_t make_desc(const side *s, const operand *o, bool hides_sizes) {
    dnnl_memory_desc_t md = NULL, parent;
    kilnn_list dims = o->shape;
    if (o->is_on_host) {
        assert_success(CALL(s, memory_desc_create_host_scalar)(&md, o->type));
        return md;
    }
    for (int axis = 0; axis < dims.count; axis++) {
        dims.values[axis] += 2 * ref_value_or(o->margin, axis, 0);
        if (hides_sizes && o->runtime_axes >> axis & 1)
            dims.values[axis] = DNNL_RUNTIME_DIM_VAL;
    }
    assert_success(
        CALL(s, memory_desc_create_with_tag)(&parent, dims.count, dims.values, o->type, o->tag));
    if (!o->margin.count)
        return parent;
    assert_success(
        CALL(s, memory_desc_create_submemory)(&md, parent, o->shape.values, o->margin.values));
    assert_success(CALL(s, memory_desc_destroy)(parent));
    return md;
}

static int bits_of(dnnl_data_type_t type) {
    return kilnn_type_bits(kilnn_type_of(type));
}

static size_t buffer_bytes(const facts *f) {
    return f->bytes + (size_t)(f->offset * bits_of(f->type) / 8);
}

static void put(unsigned char *data, kilnn_type type, int64_t offset, double number) {
    const int bits = kilnn_type_bits(type), shift = (int)(offset % 2) * 4;
    unsigned char *element = data + offset * bits / 8;
    if (bits == 4)
        *element = (unsigned char)((*element & ~(15 << shift)) | ((int)number & 15) << shift);
    else
        store(&(cursor){&(kilnn_tensor){.type = type}, .element = element}, number);
}

static double get(unsigned char *data, kilnn_type type, int64_t offset) {
    const int bits = kilnn_type_bits(type);
    unsigned char *element = data + offset * bits / 8;
    if (bits > 4)
        return load(&(cursor){&(kilnn_tensor){.type = type}, .element = element});
    const int nibble = *element >> offset % 2 * 4 & 15;
    return type == KILNN_S4 && nibble > 7 ? nibble - 16 : nibble;
}

// Steps `at` through the padded shape in row-major order, and says if it is still inside it.
static bool step(const facts *f, int64_t *at) {
    for (int axis = f->ndims - 1; axis >= 0; axis--) {
        if (++at[axis] < f->padded_dims[axis])
            return true;
        at[axis] = 0;
    }
    return false;
}

static bool is_padding(const facts *f, const int64_t *at) {
    for (int axis = 0; axis < f->ndims; axis++)
        if (at[axis] >= f->dims[axis])
            return true;
    return false;
}

static void write_numbers(unsigned char *data, const facts *f, const ref_array *numbers) {
    const kilnn_type type = kilnn_type_of(f->type);
    dnnl_dims_t at = {0};
    int64_t i = 0;
    for (bool is_inside = numbers->count > 0; is_inside; is_inside = step(f, at))
        put(data, type, offset_in(f, at), is_padding(f, at) ? 0 : numbers->values[i++]);
}

static dnnl_memory_t new_memory(const side *s, const_dnnl_memory_desc_t md,
                                const ref_array *numbers) {
    const facts f = facts_of(s, md);
    const size_t bytes = buffer_bytes(&f);
    unsigned char *data = NULL;
    if (bytes && s == &ours) {
        data = guarded_memory((bytes + 3) / 4 * 4);
    } else if (bytes) {
        data = zeroed_memory(bytes + SPARE_BYTES);
        data += -(uintptr_t)data % 64;
    }
    if (numbers && data)
        write_numbers(data, &f, numbers);
    dnnl_memory_t memory;
    assert_success(f.kind == dnnl_format_kind_host_scalar
                       ? CALL(s, memory_create_host_scalar)(&memory, md, data)
                       : CALL(s, memory_create)(&memory, md, s->engine, data));
    return memory;
}

static bool reorder(const side *s, dnnl_memory_t from, dnnl_memory_t to,
                    const_dnnl_primitive_attr_t attr) {
    const_dnnl_memory_desc_t from_md, to_md;
    dnnl_primitive_desc_t pd;
    dnnl_primitive_t primitive = NULL;
    assert_success(CALL(s, memory_get_memory_desc)(from, &from_md));
    assert_success(CALL(s, memory_get_memory_desc)(to, &to_md));
    if (CALL(s, reorder_primitive_desc_create)(&pd, from_md, s->engine, to_md, s->engine, attr))
        return false;
    const bool is_made = create_primitive(s, &primitive, pd) == dnnl_success;
    const dnnl_exec_arg_t args[] = {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}};
    if (is_made)
        assert_success(CALL(s, primitive_execute)(primitive, s->stream, 2, args));
    assert_success(CALL(s, primitive_destroy)(primitive));
    assert_success(CALL(s, primitive_desc_destroy)(pd));
    return is_made;
}

// As a user would: from a row-major tensor, and an RNN's s8 weights from f32.
static dnnl_memory_t reordered_memory(run *r, const operand *o, const_dnnl_memory_desc_t md) {
    const side *s = r->side;
    operand plain = *o;
    dnnl_primitive_attr_t attr = NULL;
    plain.tag = row_major(o->shape.count);
    if (o->rnn_scales) {
        plain.type = dnnl_f32;
        plain.stored = rnn_weights_of(o);
        assert_success(CALL(s, primitive_attr_clone)(&attr, r->attr));
        assert_success(
            CALL(s, primitive_attr_set_scratchpad_mode)(attr, dnnl_scratchpad_mode_library));
    }
    dnnl_memory_desc_t plain_md = make_desc(s, &plain, false);
    dnnl_memory_t from = new_memory(s, plain_md, &plain.stored), to = new_memory(s, md, NULL);
    r->lacks_a_reorder |= !reorder(s, from, to, attr);
    assert_success(CALL(s, memory_destroy)(from));
    assert_success(CALL(s, memory_desc_destroy)(plain_md));
    assert_success(CALL(s, primitive_attr_destroy)(attr));
    return to;
}

ref_array rnn_weights_of(const operand *o) {
    ref_array values = copy_of(&o->stored);
    const int64_t period = o->mask ? ref_count(ref_axes(o->shape, 3, o->shape.count)) : 1;
    for (int64_t i = 0; i < values.count; i++)
        values.values[i] /= o->rnn_scales[i % period];
    return values;
}

dnnl_memory_t make_memory(run *r, const operand *o) {
    const side *s = r->side;
    if (o->tag == dnnl_format_tag_any) {
        const_dnnl_memory_desc_t md =
            CALL(s, primitive_desc_query_md)(r->pd, dnnl_query_exec_arg_md, o->id);
        return o->use == WRITTEN ? new_memory(s, md, NULL) : reordered_memory(r, o, md);
    }
    dnnl_memory_desc_t md = make_desc(s, o, false);
    dnnl_memory_t memory = new_memory(s, md, o->use == WRITTEN ? NULL : &o->stored);
    assert_success(CALL(s, memory_desc_destroy)(md));
    return memory;
}

ref_array read_memory(const run *r, const operand *o, dnnl_memory_t memory) {
    const_dnnl_memory_desc_t md;
    void *data;
    assert_success(CALL(r->side, memory_get_memory_desc)(memory, &md));
    assert_success(CALL(r->side, memory_get_data_handle)(memory, &data));
    const facts f = facts_of(r->side, md);
    const kilnn_type type = kilnn_type_of(f.type);
    ref_array numbers = ref_zeros(o->shape);
    dnnl_dims_t at = {0};
    int64_t i = 0;
    assert_int_equal(f.kind, dnnl_blocked);
    for (bool is_inside = numbers.count > 0; is_inside; is_inside = step(&f, at)) {
        const int64_t offset = offset_in(&f, at);
        const double number = get(data, type, offset);
        if (!is_padding(&f, at))
            numbers.values[i++] = number;
        else if (number != 0 && r->side == &ours)
            fail_test("argument %d has %g in its padding", o->id, number);
        if (o->margin.count)
            memset((char *)data + offset * bits_of(f.type) / 8, POISON,
                   (size_t)bits_of(f.type) / 8);
    }
    if (o->margin.count && r->side == &ours && numbers.count && !is_poison(data, buffer_bytes(&f)))
        fail_test("memory around the sub-memory of argument %d was written", o->id);
    return numbers;
}
