#include "support/norm_problem.h"

#include "support/codings.h"
#include "support/testing.h"

kilnn_list random_norm_shape(bool is_large) {
    if (!is_large) {
        kilnn_list shape = random_shape_of_rank(2, 5, 15, 5);
        resize_an_axis(&shape, 1, 90);
        return shape;
    }
    const kilnn_list shapes[] = {KILNN_LIST(2, 3, 100, 110), KILNN_LIST(70, 1100),
                                 KILNN_LIST(3, 36, 20, 24),  KILNN_LIST(90, 40, 3, 5),
                                 KILNN_LIST(1, 2, 35000),    KILNN_LIST(2, 5000, 2, 3)};
    kilnn_list shape = shapes[random_int(0, COUNT_OF(shapes) - 1)];
    for (int i = 0; i < shape.count; i++)
        shape.values[i] += random_int(0, shape.values[i] / 8);
    return shape;
}

kilnn_type norm_type(const norm_problem *p) {
    return p->types == ANY_FLOATS ? random_float_type()
           : p->types == ALL_BF16 ? KILNN_BF16
           : p->types == ALL_F16  ? KILNN_F16
                                  : KILNN_F32;
}

static ref_array optional_input(kilnn_type type, kilnn_tensor *tensor, kilnn_list shape,
                                double otherwise) {
    kilnn_tensor made = random_coded(type, shape, one_in(2) ? DENSE : ANY_INPUT);
    if (one_in(4))
        fill(&made, otherwise);
    else
        *tensor = made;
    return values_of(&made);
}

static int64_t random_divisor(int64_t number) {
    int64_t divisor = one_in(4) ? 1 : random_int(1, number ? number : 3);
    while (number % divisor)
        divisor--;
    return divisor;
}

norm_problem random_norm(kilnn_norm_kind kind, kilnn_list shape, norm_types types) {
    norm_problem p = {.types = types, .args = {.kind = kind, .epsilon = one_in(2) ? 1e-5F : 0.1F}};
    p.input = p.output = one_in(2) ? DENSE : CHANNELS_LAST;
    if (one_in(2)) {
        p.input = ANY_INPUT;
        p.output = ANY_OUTPUT;
    }
    if (kind == KILNN_NORM_GROUP)
        p.args.groups = random_divisor(shape.values[1]);
    if (kind >= KILNN_NORM_LAYER)
        p.args.inner_axes = (int32_t)random_int(0, shape.count);
    p.args.src = random_coded(norm_type(&p), shape, p.input);
    if (one_in(4) && p.args.src.type == KILNN_F32)
        fill_uniform(&p.args.src, 1e4 - 1, 1e4 + 1);
    p.reference = (ref_norm){.kind = kind,
                             .inner_axes = p.args.inner_axes ? p.args.inner_axes : 1,
                             .groups = p.args.groups,
                             .epsilon = p.args.epsilon};
    kilnn_list scale_shape = ref_norm_scale_shape(&p.reference, shape);
    p.reference.scale = optional_input(norm_type(&p), &p.args.scale, scale_shape, 1);
    p.reference.shift = optional_input(norm_type(&p), &p.args.shift, scale_shape, 0);
    update_reference(&p);
    note("kind %d, inner_axes %d, groups %d", kind, p.args.inner_axes, (int)p.args.groups);
    note_tensor("src", &p.args.src);
    return p;
}

void update_reference(norm_problem *p) {
    p->reference.src = values_of(&p->args.src);
    // Bytes are decoded in f32.
    for (int64_t i = 0; i < p->reference.src.count; i++)
        p->reference.src.values[i] = (float)p->reference.src.values[i];
    ref_norm_statistics(&p->reference);
}

// The values rounded to the type, in place too.
static kilnn_tensor tensor_of(kilnn_type type, ref_array *array) {
    kilnn_tensor tensor = new_tensor(type, array->shape, one_in(2) ? DENSE : ANY_OUTPUT);
    for (cursor c = first_of(&tensor); c.index < c.count; advance(&c))
        store(&c, array->values[c.index]);
    *array = values_of(&tensor);
    return tensor;
}

void give_statistics(norm_problem *p) {
    ref_norm *reference = &p->reference;
    for (int64_t i = 0; i < reference->variance.count && reference->constant_statistics; i++)
        reference->variance.values[i] += 0.5;
    if (p->args.kind != KILNN_NORM_RMS)
        p->args.mean = tensor_of(norm_type(p), &reference->mean);
    ref_array inverse = ref_inverse_deviation(reference);
    if (one_in(2))
        p->args.variance = tensor_of(norm_type(p), &reference->variance);
    else
        p->args.inverse_deviation = tensor_of(KILNN_F32, &inverse);
}

kilnn_tensor optional_output(norm_problem *p, kilnn_list shape, layout order) {
    if (one_in(3))
        return (kilnn_tensor){0};
    return p->outputs[p->output_count++] = new_tensor(norm_type(p), shape, order);
}

void assert_close_if_given(const kilnn_tensor *actual, const ref_array *expected) {
    if (actual->type != KILNN_NO_TYPE)
        assert_close(actual, expected);
}
