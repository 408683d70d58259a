// Operations that pick, place or count, and those of detectors.
#include "ops/problems.h"

SHAPED_OPERATION(top_k);
SHAPED_OPERATION(gather_elements);
SHAPED_OPERATION(gather_nd);
OPERATION(scatter_elements);
OPERATION(scatter_nd);
OPERATION(nonzero);
OPERATION(cumsum);
OPERATION(arange);
OPERATION(triangle);
SHAPED_OPERATION(non_max_suppression);
SHAPED_OPERATION(roi_align);

#define S64 KN_TYPE(KILNN_S64)

static kilnn_list draw_source(kilnn_tensor *src, int least_rank) {
    input(src, KN_ANY_TYPE, draw_shape(draw_rank(least_rank, 4)));
    return kn_shape_of(src);
}

static void draw_copy(kilnn_tensor *dst, const kilnn_tensor *src) {
    output(dst, KN_TYPE(src->type), kn_shape_of(src));
    maybe_in_place(dst, src);
}

void try_top_k(void) {
    kilnn_top_k_args args = {0};
    const kilnn_list shape = draw_source(&args.src, 1);
    args.axis = optional_list(1, -shape.count, shape.count - 1);
    const int64_t size =
        shape.values[place_of(args.axis.count ? args.axis.values[0] : -1, shape.count)];
    args.k = one_in(4) ? size : integer(0, size);
    args.smallest = one_in(2);
    const kilnn_list kept = result_shape(&top_k_calls, &args);
    optional_output(&args.dst, KN_TYPE(args.src.type), kept);
    optional_output(&args.indices, INDEX_TYPES, kept);
    try_operation(&top_k_calls, &args);
}

static kilnn_list draw_places(kilnn_tensor *indices, kilnn_list shape, int32_t *axis) {
    *axis = draw_axis(shape.count);
    const int place = place_of(*axis, shape.count);
    const int64_t size = shape.values[place];
    for (int i = 0; i < shape.count; i++)
        if (one_in(3))
            shape.values[i] = i == place ? draw_size() : kn_ceil_div(shape.values[i], 2);
    index_input(indices, shape, -size, size - 1);
    return shape;
}

// Returns the shape of what the coordinates pick.
static kilnn_list draw_coordinates(kilnn_tensor *indices, kilnn_list shape, int batch_axes) {
    const int end = batch_axes + 1 + below(shape.count - batch_axes);
    int64_t least = INT32_MAX;
    for (int i = batch_axes; i < end; i++)
        least = kn_min(least, shape.values[i]);
    const kilnn_list outer = joined(part(shape, 0, batch_axes), draw_shape(draw_rank(0, 2)));
    index_input(indices, joined(outer, KILNN_LIST(flawed() ? 0 : end - batch_axes)), -least,
                least - 1);
    return joined(outer, part(shape, end, shape.count));
}

void try_gather_elements(void) {
    kilnn_gather_elements_args args = {0};
    const kilnn_list shape = draw_places(&args.indices, draw_source(&args.src, 1), &args.axis);
    output(&args.dst, KN_TYPE(args.src.type), shape);
    try_operation(&gather_elements_calls, &args);
}

void try_gather_nd(void) {
    kilnn_gather_nd_args args = {0};
    const kilnn_list shape = draw_source(&args.src, 1);
    args.batch_axes = integer32(0, shape.count - 1);
    draw_coordinates(&args.indices, shape, place_of(args.batch_axes, shape.count));
    output(&args.dst, KN_TYPE(args.src.type), result_shape(&gather_nd_calls, &args));
    try_operation(&gather_nd_calls, &args);
}

kilnn_binary_function draw_combination(void) {
    return one_in(2) ? integer32(KILNN_ADD, KILNN_MAXIMUM) : 0;
}

void try_scatter_elements(void) {
    kilnn_scatter_elements_args args = {.combine = draw_combination()};
    const kilnn_list shape = draw_places(&args.indices, draw_source(&args.src, 1), &args.axis);
    input(&args.updates, KN_TYPE(args.src.type), shape);
    draw_copy(&args.dst, &args.src);
    try_operation(&scatter_elements_calls, &args);
}

void try_scatter_nd(void) {
    kilnn_scatter_nd_args args = {.combine = draw_combination()};
    const kilnn_list shape = draw_coordinates(&args.indices, draw_source(&args.src, 1), 0);
    input(&args.updates, KN_TYPE(args.src.type), shape);
    draw_copy(&args.dst, &args.src);
    try_operation(&scatter_nd_calls, &args);
}

void try_nonzero(void) {
    kilnn_nonzero_args args = {0};
    const kilnn_list shape = draw_source(&args.src, 0);
    scale_budget(64);
    if (!one_in(4))
        output(&args.indices, S64, KILNN_LIST(shape.count, draw_size()))->role = UPDATED;
    output(&args.count, S64, KILNN_EMPTY_LIST);
    try_operation(&nonzero_calls, &args);
}

void try_cumsum(void) {
    kilnn_cumsum_args args = {0};
    const kilnn_list shape = draw_source(&args.src, 1);
    args.axis = draw_axis(shape.count);
    args.exclusive = one_in(2);
    args.reverse = one_in(2);
    output(&args.dst, KN_ANY_TYPE, shape);
    maybe_in_place(&args.dst, &args.src);
    try_operation(&cumsum_calls, &args);
}

void try_arange(void) {
    kilnn_arange_args args = {.start = draw_scalar()};
    args.step = draw_scalar();
    output(&args.dst, KN_ANY_TYPE, draw_shape(1));
    try_operation(&arange_calls, &args);
}

void try_triangle(void) {
    kilnn_triangle_args args = {.diagonal = integer(-9, 9)};
    args.lower = one_in(2);
    draw_source(&args.src, 2);
    draw_copy(&args.dst, &args.src);
    try_operation(&triangle_calls, &args);
}

void draw_suppression_settings(kilnn_non_max_suppression_args *args) {
    args->most_per_class = one_in(4) ? INT64_MAX : integer(0, 40);
    args->iou_threshold = real(0.5F);
    args->has_score_threshold = one_in(2);
    args->score_threshold = real(0);
    args->centred = one_in(2);
}

void try_non_max_suppression(void) {
    kilnn_non_max_suppression_args args = {0};
    draw_suppression_settings(&args);
    const kilnn_list scores = draw_shape(3);
    input(&args.boxes, KN_FLOATS, KILNN_LIST(scores.values[0], scores.values[2], 4));
    input(&args.scores, KN_FLOATS, scores);
    output(&args.selected, S64, result_shape(&non_max_suppression_calls, &args))->role = UPDATED;
    output(&args.count, S64, KILNN_EMPTY_LIST);
    problem.work = volume(scores) * (double)scores.values[2];
    try_operation(&non_max_suppression_calls, &args);
}

void draw_roi_settings(kilnn_roi_align_args *args) {
    args->size = draw_list(2, 1, 5);
    args->scale = real(1);
    args->samples = integer32(0, 4);
    args->half_pixel = one_in(2);
    args->takes_maximum = one_in(2);
}

void try_roi_align(void) {
    kilnn_roi_align_args args = {0};
    allow(CLOSE_VALUES);
    draw_roi_settings(&args);
    input(&args.src, KN_FLOATS, draw_shape(4));
    const int64_t count = draw_size();
    operand *regions = input(&args.regions, KN_FLOATS, KILNN_LIST(count, 4));
    regions->contents = one_in(2) ? ANY_VALUES : WHOLE_NUMBERS;
    regions->low = -3;
    regions->high = 20;
    index_input(&args.images, KILNN_LIST(count), 0, args.src.shape[0] - 1);
    const kilnn_list shape = result_shape(&roi_align_calls, &args);
    output(&args.dst, KN_FLOATS, shape);
    const double samples = args.samples ? args.samples : 16;
    problem.work = 16 * volume(shape) * samples * samples;
    try_operation(&roi_align_calls, &args);
}
