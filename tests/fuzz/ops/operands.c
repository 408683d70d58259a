#include "ops/operands.h"

problem_state problem;

enum layout {
    DENSE,
    CHANNELS_LAST,
    PERMUTED,
    WITH_GAPS,
    MIRRORED,
    ANY_STRIDES, // in an input
    LAYOUTS
};

void start_problem(void) {
    problem.count = 0;
    problem.usual_type = one_in(2) ? (kilnn_type)(KILNN_F32 + below(KILNN_BOOL)) : KILNN_F32;
    problem.usual_layout = below(2);
    problem.has_wild_values = one_in(4);
    problem.seed = (uint64_t)below(256);
    problem.likeness = SAME_VALUES;
    problem.work = 0;
    problem.has_tables = false;
}

void allow(likeness least) {
    if (least > problem.likeness)
        problem.likeness = least;
}

static kilnn_type draw_type(unsigned types) {
    kilnn_type members[KILNN_U4];
    int count = 0;
    for (int type = KILNN_F32; type <= KILNN_U4; type++)
        if (types & KN_TYPE(type))
            members[count++] = (kilnn_type)type;
    const int choice = below(256);
    if (choice < 208 && kn_is_in(problem.usual_type, types))
        return problem.usual_type;
    return count == 0 ? KILNN_F32 : members[choice < 208 && types & KN_F32 ? 0 : choice % count];
}

static void draw_strides(kilnn_tensor *tensor, int layout, role use) {
    int order[KILNN_MAX_RANK] = {0};
    for (int i = 0; i < tensor->rank; i++)
        order[i] = tensor->rank - 1 - i;
    const bool is_permuted = layout == PERMUTED || one_in(2);
    for (int i = 1; i < tensor->rank && is_permuted; i++) {
        const int other = below(i + 1), axis = order[i];
        order[i] = order[other];
        order[other] = axis;
    }
    int64_t stride = layout == WITH_GAPS ? 1 + below(3) : 1;
    for (int i = 0; i < tensor->rank; i++) {
        int64_t *step = &tensor->strides[order[i]];
        *step = layout == MIRRORED && one_in(2) ? times(stride, -1) : stride;
        if (layout == ANY_STRIDES && use == READ && one_in(2))
            *step = one_in(2) ? 0 : below(9) - 3;
        // This stride is never used.
        if (tensor->shape[order[i]] == 1 && one_in(4))
            *step = wild_integer();
        stride = times(stride, kn_max(tensor->shape[order[i]], 1));
        stride = plus(stride, layout == WITH_GAPS ? below(4) : 0);
    }
}

static operand *add(kilnn_tensor *tensor, unsigned types, kilnn_list shape, role use) {
    REQUIRE(problem.count < MAX_OPERANDS, "too many operands");
    operand *added = &problem.operands[problem.count++];
    *added = (operand){.tensor = tensor ? tensor : &added->own, .role = use};
    tensor = added->tensor;
    const kilnn_type type = draw_type(types);
    const int layout = one_in(3) ? below(LAYOUTS) : problem.usual_layout;
    *tensor = (layout == CHANNELS_LAST ? kilnn_channels_last : kilnn_dense)(NULL, type, shape);
    if (layout > CHANNELS_LAST)
        draw_strides(tensor, layout, use);
    if (types & KN_SCALED && one_in(kn_is_in(type, KN_BYTES) ? 2 : 8)) {
        const unsigned axes = (types & KN_SCALED_BY_AXIS) == KN_SCALED_BY_AXIS ? ALL_AXES : 0;
        draw_scale(tensor, axes, true);
        draw_zero_point(tensor, KN_INTEGERS | (use == READ ? KN_FLOATS : 0), axes, true);
    }
    return added;
}

operand *input(kilnn_tensor *tensor, unsigned types, kilnn_list shape) {
    return add(tensor, types, shape, READ);
}

operand *output(kilnn_tensor *tensor, unsigned types, kilnn_list shape) {
    return add(tensor, types, shape, WRITTEN);
}

void optional_input(kilnn_tensor *tensor, unsigned types, kilnn_list shape) {
    if (one_in(2))
        input(tensor, types, shape);
}

void optional_output(kilnn_tensor *tensor, unsigned types, kilnn_list shape) {
    if (one_in(2))
        output(tensor, types, shape);
}

operand *index_input(kilnn_tensor *tensor, kilnn_list shape, int64_t low, int64_t high) {
    operand *indices = input(tensor, INDEX_TYPES, shape);
    indices->contents = WHOLE_NUMBERS;
    indices->low = kn_clamp(low, INT32_MIN, INT32_MAX);
    indices->high = kn_clamp(high, indices->low, INT32_MAX);
    // One too many, or anything at all.
    if (flawed())
        indices->has_wild_values = true;
    return indices;
}

operand *operand_of(const kilnn_tensor *tensor) {
    for (int i = 0; i < problem.count; i++)
        if (problem.operands[i].tensor == tensor)
            return &problem.operands[i];
    REQUIRE(false, "the tensor is not an operand");
}

static kilnn_list parameter_shape(const kilnn_tensor *tensor, unsigned axes, bool has_groups) {
    if (flawed())
        axes = ALL_AXES;
    if (!axes || !one_in(2))
        return one_in(4) ? KILNN_LIST(1) : KILNN_EMPTY_LIST;
    kilnn_list shape = kn_shape_of(tensor);
    for (int i = 0; i < shape.count; i++) {
        const int64_t group = has_groups && one_in(2) ? 2 << below(7) : 1;
        if (!(axes >> i & 1) || one_in(3))
            shape.values[i] = 1;
        else if (shape.values[i] % group == 0)
            shape.values[i] /= group;
    }
    return one_in(4) ? part(shape, 1, shape.count) : shape;
}

void draw_scale(kilnn_tensor *tensor, unsigned axes, bool has_groups) {
    if (one_in(4))
        return;
    operand *scale = input(NULL, KN_FLOATS, parameter_shape(tensor, axes, has_groups));
    scale->contents = POWERS_OF_TWO;
    scale->has_wild_values = flawed();
    tensor->scale = scale->tensor;
}

void draw_zero_point(kilnn_tensor *tensor, unsigned types, unsigned axes, bool has_groups) {
    if (!one_in(2))
        return;
    operand *zero = input(NULL, types, parameter_shape(tensor, axes, has_groups));
    zero->contents = WHOLE_NUMBERS;
    zero->high = 7;
    zero->has_wild_values = flawed();
    tensor->zero_point = zero->tensor;
}

void maybe_in_place(kilnn_tensor *dst, const kilnn_tensor *src) {
    if (!one_in(4) || !src->type || !dst->type || dst->rank != src->rank)
        return;
    for (int i = 0; i < src->rank; i++)
        dst->strides[i] = src->strides[i];
    operand_of(dst)->host = operand_of(src);
}

void draw_function(kilnn_unary_function *function, float *alpha, float *beta) {
    *function = one_in(3) ? KILNN_RELU : integer32(KILNN_RELU, KILNN_IS_INFINITE);
    *alpha = real(*function == KILNN_RELU || *function == KILNN_CLAMP ? 0 : 1);
    *beta = real(6);
}

static void draw_step(kilnn_post_step *step, kilnn_tensor *dst) {
    step->kind = integer32(KILNN_POST_UNARY, KILNN_POST_ACCUMULATE);
    if (step->kind == KILNN_POST_ACCUMULATE) {
        step->alpha = real(1);
        operand_of(dst)->role = UPDATED;
    } else if (step->kind == KILNN_POST_BINARY) {
        step->function = one_in(2) ? integer32(KILNN_ADD, KILNN_XOR) : KILNN_ADD;
        const kilnn_list shape = narrowed(kn_shape_of(dst));
        step->operand = flawed() ? NULL : input(NULL, KN_ANY_TYPE | KN_SCALED, shape)->tensor;
        if (step->operand && one_in(4))
            maybe_in_place(dst, step->operand);
    } else {
        kilnn_unary_function function;
        draw_function(&function, &step->alpha, &step->beta);
        step->function = (int32_t)function;
    }
}

void draw_tail(kilnn_post *post, kilnn_tensor *dst) {
    if (!one_in(2))
        return;
    post->count = 1 + below(one_in(16) ? KILNN_MAX_POST_STEPS : 3);
    for (int i = 0; i < post->count; i++) {
        draw_step(&post->steps[i], dst);
        // Other functions than ReLU and addition may magnify a rounding error without bound.
        if (problem.likeness == CLOSE_VALUES && (post->steps[i].function > 1 || i > 2))
            allow(ANY_RESULTS);
    }
    if (flawed())
        post->count = (int32_t)wild_integer();
}

void use_packed(kilnn_tensor *weights, const kilnn_tensor *packed) {
    operand_of(weights)->plain = *weights;
    *weights = *packed;
}

static void spoil(operand *victim) {
    kilnn_tensor *tensor = victim->tensor;
    const int axis = below((int)kn_clamp(tensor->rank, 1, KILNN_MAX_RANK));
    operand *other = &problem.operands[below(problem.count)];
    switch (below(14)) {
    case 0:
        *tensor = (kilnn_tensor){0};
        break;
    case 1:
        tensor->type = (kilnn_type)below(KILNN_U4 + 2);
        break;
    case 2:
        tensor->type = (kilnn_type)wild_integer();
        break;
    case 3:
        tensor->rank = (int32_t)plus(tensor->rank, one_in(2) ? 1 : -1);
        break;
    case 4:
        tensor->rank = (int32_t)wild_integer();
        break;
    case 5:
        tensor->shape[axis] = plus(tensor->shape[axis], one_in(2) ? 1 : -1);
        break;
    case 6:
        tensor->shape[axis] = wild_integer();
        break;
    case 7:
        tensor->strides[axis] = wild_integer();
        break;
    case 8:
        tensor->scale = other->tensor;
        break;
    case 9:
        tensor->zero_point = other->tensor;
        break;
    case 10:
        tensor->packing ^= UINT64_C(1) << below(one_in(4) ? 64 : 22);
        break;
    case 11:
        victim->is_null = true;
        break;
    case 12:
        victim->is_misaligned = true;
        break;
    default:
        if (victim->role != READ && other->role == READ) {
            victim->host = other;
            victim->offset = below(64);
        }
    }
}

void spoil_operands(void) {
    while (problem.count > 0 && !one_in(4) && spend_flaw())
        spoil(&problem.operands[below(problem.count)]);
}
