// Array operations and views.
#include "ops/problems.h"

OPERATION(fill);
SHAPED_OPERATION(concat);
SHAPED_OPERATION(pad);
SHAPED_OPERATION(gather);
SHAPED_OPERATION(shuffle);
OPERATION(shuffle_backward);
SHAPED_OPERATION(sequence_mask);

void try_fill(void) {
    kilnn_fill_args args = {.value = draw_scalar()};
    output(&args.dst, KN_ANY_TYPE, draw_shape(draw_rank(0, 4)));
    try_operation(&fill_calls, &args);
}

void try_concat(void) {
    const int count = 1 + below(one_in(8) ? 70 : 4);
    kilnn_tensor *parts = allocate(count * (int64_t)sizeof *parts);
    kilnn_concat_args args = {.src = parts, .src_count = count};
    kilnn_list shape = draw_shape(draw_rank(1, 4));
    args.axis = draw_axis(shape.count);
    for (int i = 0; i < count; i++) {
        input(&parts[i], KN_ANY_TYPE | KN_SCALED, shape);
        if (one_in(2))
            shape.values[place_of(args.axis, shape.count)] = draw_size();
    }
    output(&args.dst, KN_ANY_TYPE | KN_SCALED, result_shape(&concat_calls, &args));
    maybe_in_place(&args.dst, &parts[0]);
    if (flawed())
        args.src_count = -below(2);
    if (flawed())
        args.src = NULL;
    try_operation(&concat_calls, &args);
}

void draw_pad_settings(kilnn_pad_args *args, int rank) {
    const int64_t least = one_in(3) ? -2 : 0, most = rank <= 2 ? 20 : 3;
    args->before = optional_list(rank, least, most);
    args->after = optional_list(rank, least, most);
    args->mode = integer32(KILNN_PAD_CONSTANT, KILNN_PAD_WRAP);
    if (args->mode == KILNN_PAD_CONSTANT || flawed())
        args->value = draw_scalar();
}

void try_pad(void) {
    kilnn_pad_args args = {0};
    input(&args.src, KN_ANY_TYPE, draw_shape(draw_rank(0, 4)));
    draw_pad_settings(&args, args.src.rank);
    output(&args.dst, KN_TYPE(args.src.type), result_shape(&pad_calls, &args));
    try_operation(&pad_calls, &args);
}

void try_gather(void) {
    kilnn_gather_args args = {0};
    input(&args.src, KN_ANY_TYPE, draw_shape(draw_rank(1, 4)));
    args.axis = draw_axis(args.src.rank);
    const int64_t size = args.src.shape[place_of(args.axis, args.src.rank)];
    scale_budget(8);
    index_input(&args.indices, draw_shape(draw_rank(0, 2)), -size, size - 1);
    output(&args.dst, KN_TYPE(args.src.type), result_shape(&gather_calls, &args));
    try_operation(&gather_calls, &args);
}

static void draw_shuffle(kilnn_tensor *src, kilnn_tensor *dst, kilnn_list *axis, int64_t *groups) {
    *groups = flawed() ? wild_integer() : draw_size();
    kilnn_list shape = draw_shape(draw_rank(1, 4));
    *axis = optional_list(1, -shape.count, shape.count - 1);
    int64_t *channels = &shape.values[place_of(axis->count ? axis->values[0] : 1, shape.count)];
    *channels = times(*channels, *groups);
    input(src, KN_ANY_TYPE, shape);
    output(dst, KN_TYPE(src->type), shape);
}

void try_shuffle(void) {
    kilnn_shuffle_args args = {0};
    draw_shuffle(&args.src, &args.dst, &args.axis, &args.groups);
    try_operation(&shuffle_calls, &args);
}

void try_shuffle_backward(void) {
    kilnn_shuffle_backward_args args = {0};
    draw_shuffle(&args.dst_grad, &args.src_grad, &args.axis, &args.groups);
    try_operation(&shuffle_backward_calls, &args);
}

void try_sequence_mask(void) {
    kilnn_sequence_mask_args args = {.value = draw_scalar()};
    const kilnn_list shape = draw_shape(draw_rank(2, 4));
    args.axis = draw_axis(shape.count);
    args.batch_axis = draw_axis(shape.count);
    input(&args.src, KN_ANY_TYPE, shape);
    index_input(&args.lengths, KILNN_LIST(shape.values[place_of(args.batch_axis, shape.count)]), 0,
                shape.values[place_of(args.axis, shape.count)]);
    output(&args.dst, KN_TYPE(args.src.type), shape);
    maybe_in_place(&args.dst, &args.src);
    try_operation(&sequence_mask_calls, &args);
}

kilnn_list draw_permutation(int rank) {
    kilnn_list axes = {.count = rank};
    for (int i = 0; i < rank; i++) {
        const int other = i - below(i + 1);
        axes.values[i] = axes.values[other];
        axes.values[other] = one_in(4) ? i - rank : i;
    }
    if (flawed()) {
        const int place = below(KILNN_MAX_RANK);
        axes.values[place] = wild_integer();
    }
    return axes;
}

// Joins or splits an axis or two.
kilnn_list draw_reshaping(kilnn_list shape) {
    for (int changes = 1 + below(2); changes > 0 && shape.count > 0; changes--) {
        const int axis = below(shape.count), factor = 1 + below(4);
        const kilnn_list before = part(shape, 0, axis);
        const int64_t size = shape.values[axis];
        if (axis + 1 < shape.count && one_in(2))
            shape = joined(joined(before, KILNN_LIST(times(size, shape.values[axis + 1]))),
                           part(shape, axis + 2, shape.count));
        else if (size % factor == 0)
            shape = joined(joined(before, KILNN_LIST(factor, size / factor)),
                           part(shape, axis + 1, shape.count));
    }
    if (one_in(4) && volume(shape) > 0)
        shape.values[below((int)kn_max(shape.count, 1))] = -1;
    if (flawed())
        shape.values[0] = wild_integer();
    return spoiled(shape);
}

static kilnn_status draw_view(kilnn_tensor *view, bool *keeps_order) {
    const int rank = (int)kn_clamp(view->rank, 0, KILNN_MAX_RANK), kind = below(4);
    kilnn_list sizes = {.count = rank};
    for (int i = 0; i < rank; i++)
        sizes.values[i] = view->shape[i];
    *keeps_order = kind == 0;
    if (kind == 0)
        return kilnn_reshape(view, draw_reshaping(sizes), view);
    if (kind == 1)
        return kilnn_permute(view, spoiled(draw_permutation(rank)), view);
    if (kind == 2)
        return kilnn_broadcast(view, spoiled(joined(draw_shape(below(3)), sizes)), view);
    const int axis = draw_axis(rank);
    const int64_t start = integer(-9, 9);
    const int64_t stop = integer(-9, 40);
    return kilnn_slice(view, axis, start, stop, integer(-3, 3), view);
}

// Each view is read, which shows whether it stays inside its source's memory.
void try_views(void) {
    kilnn_tensor view;
    const operand *source =
        input(&view, KN_ANY_TYPE | KN_NIBBLES | KN_SCALED, draw_shape(draw_rank(0, 4)));
    spoil_operands();
    const bool has_data = !view.packing && give_memory(&view, source);
    for (int count = 1 + below(4); count > 0; count--) {
        show_tensor("view", &view);
        const kilnn_tensor before = view;
        kn_extent extent, old_extent;
        size_t bytes;
        bool keeps_order;
        const bool is_sound = accepted(kilnn_tensor_bytes(&view, &bytes));
        if (!accepted(draw_view(&view, &keeps_order)))
            return;
        REQUIRE(is_sound && accepted(kilnn_tensor_bytes(&view, &bytes)), "a view is unsound");
        if (!has_data || !measure(&view, &extent))
            continue;
        REQUIRE((int64_t)bytes == extent.high - extent.low, "the size is not %zu bytes", bytes);
        const elements values = read_elements(&view);
        if (keeps_order && measure(&before, &old_extent))
            require_same_bits("reshaped", read_elements(&before), values);
    }
}
