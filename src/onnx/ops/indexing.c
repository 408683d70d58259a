// Operators that pick, place or search for elements.
#include "onnx/operators.h"

static int axis_of(const kn_call *c, int64_t otherwise) {
    return kn_axis(c, kn_int(c, "axis", otherwise), kn_shape(c, c->in[0])->rank);
}

kilnn_value kn_lower_gather(const kn_call *c) {
    const int axis = axis_of(c, 0);
    const kilnn_tensor *indices = kilnn_graph_read(c->graph, c->in[1]);
    if (indices && indices->rank == 0 && indices->type == KILNN_S64) {
        const int64_t index = *(const int64_t *)indices->data;
        const int64_t size = kn_shape(c, c->in[0])->shape[axis];
        if (index >= -size && index < size)
            return kn_pick(c, c->in[0], axis, index < 0 ? index + size : index);
    }
    return kilnn_graph_gather(c->graph, c->in[0], c->in[1], axis);
}

kilnn_value kn_lower_gather_elements(const kn_call *c) {
    return kilnn_graph_gather_elements(c->graph, c->in[0], c->in[1], axis_of(c, 0));
}

kilnn_value kn_lower_gather_nd(const kn_call *c) {
    const int batch_axes = (int)kn_clamp(kn_int(c, "batch_dims", 0), INT32_MIN, INT32_MAX);
    return kilnn_graph_gather_nd(c->graph, c->in[0], c->in[1], batch_axes);
}

// Exporters place whole rows by stretching their indices over the other axes.
static bool places_rows(const kn_call *c) {
    const kilnn_tensor *indices = kilnn_graph_read(c->graph, c->in[1]), *x = kn_shape(c, c->in[0]);
    if (!indices || indices->rank != x->rank || axis_of(c, 0) != 0 ||
        kn_element_count(indices) == 0)
        return false;
    for (int i = 1; i < x->rank; i++)
        if (indices->shape[i] != x->shape[i] || kn_stride(indices, i) != 0)
            return false;
    return true;
}

// The variant is 1 for ScatterND.
kilnn_value kn_lower_scatter(const kn_call *c) {
    static const kilnn_binary_function functions[] = {0, KILNN_ADD, KILNN_MULTIPLY, KILNN_MINIMUM,
                                                      KILNN_MAXIMUM};
    const kilnn_binary_function combine =
        functions[kn_choice(c, "reduction", "none add mul min max")];
    kilnn_value indices = c->in[1];
    const bool by_rows = !c->variant && places_rows(c);
    for (int axis = kn_shape(c, indices)->rank - 1; by_rows && axis > 0; axis--)
        indices = kn_pick(c, indices, axis, 0);
    if (c->variant || by_rows)
        return kilnn_graph_scatter_nd(c->graph, c->in[0],
                                      by_rows ? kn_unsqueeze(c, indices, 1) : indices, c->in[2],
                                      &(kilnn_scatter_nd_args){.combine = combine});
    const kilnn_scatter_elements_args args = {.axis = axis_of(c, 0), .combine = combine};
    return kilnn_graph_scatter_elements(c->graph, c->in[0], c->in[1], c->in[2], &args);
}

kilnn_value kn_lower_top_k(const kn_call *c) {
    const kilnn_top_k_args args = {.k = kn_read_int(c, c->in[1], kn_int(c, "k", -1)),
                                   .axis = KILNN_LIST(axis_of(c, -1)),
                                   .smallest = !kn_int(c, "largest", 1)};
    return kilnn_graph_top_k(c->graph, c->in[0], &args, &c->out[1]);
}

kilnn_value kn_lower_nonzero(const kn_call *c) {
    return kilnn_graph_nonzero(c->graph, c->in[0]);
}

kilnn_value kn_lower_compress(const kn_call *c) {
    const bool has_axis = kn_attribute(c, "axis");
    const kilnn_value x =
        has_axis ? c->in[0] : kilnn_graph_reshape(c->graph, c->in[0], KILNN_LIST(-1));
    const kilnn_value places =
        kilnn_graph_reshape(c->graph, kilnn_graph_nonzero(c->graph, c->in[1]), KILNN_LIST(-1));
    return kilnn_graph_gather(c->graph, x, places, has_axis ? axis_of(c, 0) : 0);
}

kilnn_value kn_lower_cumsum(const kn_call *c) {
    const kilnn_cumsum_args args = {
        .axis = kn_axis(c, kn_read_int(c, c->in[1], 0), kn_shape(c, c->in[0])->rank),
        .exclusive = kn_int(c, "exclusive", 0),
        .reverse = kn_int(c, "reverse", 0)};
    return kilnn_graph_cumsum(c->graph, c->in[0], &args);
}

kilnn_value kn_lower_trilu(const kn_call *c) {
    const kilnn_triangle_args args = {.diagonal = kn_read_int(c, c->in[1], 0),
                                      .lower = !kn_int(c, "upper", 1)};
    return kilnn_graph_triangle(c->graph, c->in[0], &args);
}

kilnn_value kn_lower_non_max_suppression(const kn_call *c) {
    const kilnn_non_max_suppression_args args = {.most_per_class =
                                                     kn_max(kn_read_int(c, c->in[2], 0), 0),
                                                 .iou_threshold = kn_read_float(c, c->in[3], 0),
                                                 .has_score_threshold = c->in[4],
                                                 .score_threshold = kn_read_float(c, c->in[4], 0),
                                                 .centred = kn_int(c, "center_point_box", 0)};
    return kilnn_graph_non_max_suppression(c->graph, c->in[0], c->in[1], &args);
}

kilnn_value kn_lower_roi_align(const kn_call *c) {
    const kilnn_roi_align_args args = {
        .size = KILNN_LIST(kn_int(c, "output_height", 1), kn_int(c, "output_width", 1)),
        .scale = kn_float(c, "spatial_scale", 1),
        .samples = (int32_t)kn_clamp(kn_int(c, "sampling_ratio", 0), 0, INT32_MAX),
        .half_pixel = c->opset >= 16 && !kn_choice(c, "coordinate_transformation_mode",
                                                   "half_pixel output_half_pixel"),
        .takes_maximum = kn_choice(c, "mode", "avg max")};
    return kilnn_graph_roi_align(c->graph, c->in[0], c->in[1], c->in[2], &args);
}
