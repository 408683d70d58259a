// The checks of the gathers and scatters by element and by coordinates.
#include "ops/array/values.h"
#include "ops/indexing/lookups.h"

#include <inttypes.h>

static kilnn_status check_by_element(const char *operation, const kilnn_tensor *src,
                                     const kilnn_tensor *indices, int axis, kn_lookups *lookups,
                                     kilnn_list *shape) {
    KN_TRY(kn_check_tensor(operation, "src", src, KN_ANY_TYPE));
    KN_TRY(kn_check_tensor(operation, "indices", indices, KN_INDEX_TYPES));
    KN_TRY(kn_check_axis(operation, "axis", axis, src->rank, &axis));
    bool fits = indices->rank == src->rank;
    for (int i = 0; fits && i < src->rank; i++)
        fits = i == axis || indices->shape[i] <= src->shape[i];
    if (!fits)
        return KN_INVALID(operation,
                          "indices has shape %s, but must have the rank of src %s, and be no "
                          "larger along any axis but %d",
                          kn_shape_text(indices).text, kn_shape_text(src).text, axis);
    *lookups = (kn_lookups){
        .first_axis = axis, .axis_count = 1, .tuple_axes = src->rank, .shared_axes = src->rank};
    *shape = kn_shape_of(indices);
    return KILNN_OK;
}

static kilnn_status check_by_coordinates(const char *operation, const kilnn_tensor *src,
                                         const kilnn_tensor *indices, int batch_axes,
                                         kn_lookups *lookups, kilnn_list *shape) {
    KN_TRY(kn_check_tensor(operation, "src", src, KN_ANY_TYPE));
    KN_TRY(kn_check_tensor(operation, "indices", indices, KN_INDEX_TYPES));
    if (batch_axes < 0 || batch_axes >= indices->rank || batch_axes > src->rank)
        return KN_INVALID(
            operation,
            "indices %s must have an axis of coordinates after the %d that it shares with src %s",
            kn_shape_text(indices).text, batch_axes, kn_shape_text(src).text);
    const int64_t count = indices->shape[indices->rank - 1];
    if (count > src->rank - batch_axes)
        return KN_INVALID(
            operation, "indices %s has %" PRId64 " coordinates, but src %s has %d axes for them",
            kn_shape_text(indices).text, count, kn_shape_text(src).text, src->rank - batch_axes);
    for (int i = 0; i < batch_axes; i++)
        if (indices->shape[i] != src->shape[i])
            return KN_INVALID(operation, "indices %s and src %s differ along batch axis %d",
                              kn_shape_text(indices).text, kn_shape_text(src).text, i);
    kilnn_list result = kn_shape_of(indices);
    result.count--;
    for (int i = batch_axes + (int)count; i < src->rank; i++, result.count++)
        if (result.count < KILNN_MAX_RANK)
            result.values[result.count] = src->shape[i];
    KN_TRY(kn_check_sizes(operation, "the gathered tensor", result.count, result.values));
    *lookups = (kn_lookups){.first_axis = batch_axes,
                            .axis_count = (int)count,
                            .tuple_axes = indices->rank - 1,
                            .shared_axes = batch_axes,
                            .has_coordinates = true};
    *shape = result;
    return KILNN_OK;
}

static kilnn_status plan_gather(const char *operation, const kn_lookups *lookups,
                                const kilnn_list *shape, const kilnn_tensor *const *tensors,
                                kilnn_plan **plan) {
    KN_TRY(kn_check_shaped(operation, "dst", tensors[KN_LISTED], KN_TYPE(tensors[KN_INDEXED]->type),
                           shape));
    return kn_plan_lookups(operation, lookups, tensors, plan);
}

static kilnn_status plan_scatter(const char *operation, kn_lookups lookups, const kilnn_list *shape,
                                 kilnn_binary_function combine, const kilnn_tensor *const *tensors,
                                 kilnn_plan **plan) {
    const kilnn_tensor *src = tensors[KN_SCATTER_SRC];
    const kilnn_list src_shape = kn_shape_of(src);
    if (combine && combine != KILNN_ADD && combine != KILNN_MULTIPLY && combine != KILNN_MINIMUM &&
        combine != KILNN_MAXIMUM)
        return KN_INVALID(operation,
                          "combine is %d, but must be 0, KILNN_ADD, KILNN_MULTIPLY, KILNN_MINIMUM "
                          "or KILNN_MAXIMUM",
                          (int)combine);
    if (combine)
        KN_TRY(kn_check_tensor(operation, "src", src, KN_FLOATS | KN_INDEX_TYPES));
    KN_TRY(kn_check_shaped(operation, "updates", tensors[KN_LISTED], KN_TYPE(src->type), shape));
    KN_TRY(kn_check_shaped(operation, "dst", tensors[KN_INDEXED], KN_TYPE(src->type), &src_shape));
    // A plan with an empty dst never runs, and so would not look at the indices.
    if (kn_element_count(src) == 0 && kn_element_count(tensors[KN_LISTED]) > 0)
        return KN_INVALID(operation, "src has shape %s, so every index is out of range",
                          kn_shape_text(src).text);
    lookups.scatters = true;
    lookups.combine = combine;
    return kn_plan_lookups(operation, &lookups, tensors, plan);
}

#define GATHER_TENSORS(args) \
    ((const kilnn_tensor *[]){&(args)->dst, &(args)->indices, &(args)->src})
#define SCATTER_TENSORS(args) \
    ((const kilnn_tensor *[]){&(args)->updates, &(args)->indices, &(args)->dst, &(args)->src})

kilnn_status kilnn_gather_elements_shape(const kilnn_gather_elements_args *args,
                                         kilnn_list *shape) {
    KN_REQUIRE_POINTER("gather_elements", args);
    KN_REQUIRE_POINTER("gather_elements", shape);
    return check_by_element("gather_elements", &args->src, &args->indices, args->axis,
                            &(kn_lookups){0}, shape);
}

kilnn_status kilnn_gather_elements_plan(const kilnn_gather_elements_args *args, kilnn_plan **plan) {
    KN_REQUIRE_POINTER("gather_elements", args);
    kn_lookups lookups;
    kilnn_list shape;
    KN_TRY(check_by_element("gather_elements", &args->src, &args->indices, args->axis, &lookups,
                            &shape));
    return plan_gather("gather_elements", &lookups, &shape, GATHER_TENSORS(args), plan);
}

kilnn_status kilnn_gather_nd_shape(const kilnn_gather_nd_args *args, kilnn_list *shape) {
    KN_REQUIRE_POINTER("gather_nd", args);
    KN_REQUIRE_POINTER("gather_nd", shape);
    return check_by_coordinates("gather_nd", &args->src, &args->indices, args->batch_axes,
                                &(kn_lookups){0}, shape);
}

kilnn_status kilnn_gather_nd_plan(const kilnn_gather_nd_args *args, kilnn_plan **plan) {
    KN_REQUIRE_POINTER("gather_nd", args);
    kn_lookups lookups;
    kilnn_list shape;
    KN_TRY(check_by_coordinates("gather_nd", &args->src, &args->indices, args->batch_axes, &lookups,
                                &shape));
    return plan_gather("gather_nd", &lookups, &shape, GATHER_TENSORS(args), plan);
}

kilnn_status kilnn_scatter_elements_plan(const kilnn_scatter_elements_args *args,
                                         kilnn_plan **plan) {
    KN_REQUIRE_POINTER("scatter_elements", args);
    kn_lookups lookups;
    kilnn_list shape;
    KN_TRY(check_by_element("scatter_elements", &args->src, &args->indices, args->axis, &lookups,
                            &shape));
    return plan_scatter("scatter_elements", lookups, &shape, args->combine, SCATTER_TENSORS(args),
                        plan);
}

kilnn_status kilnn_scatter_nd_plan(const kilnn_scatter_nd_args *args, kilnn_plan **plan) {
    KN_REQUIRE_POINTER("scatter_nd", args);
    kn_lookups lookups;
    kilnn_list shape;
    KN_TRY(check_by_coordinates("scatter_nd", &args->src, &args->indices, 0, &lookups, &shape));
    return plan_scatter("scatter_nd", lookups, &shape, args->combine, SCATTER_TENSORS(args), plan);
}

KN_DEFINE_CALL(gather_elements)
KN_DEFINE_CALL(gather_nd)
KN_DEFINE_CALL(scatter_elements)
KN_DEFINE_CALL(scatter_nd)
