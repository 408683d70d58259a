// The checks that pooling and resampling share.
#include "ops/taps/taps.h"

kilnn_status kn_check_per_axis(const char *operation, const char *list_name, const kilnn_list *list,
                               const char *name, const kilnn_tensor *image) {
    const int rank = image->rank - 2;
    if (list->count != rank)
        return KN_INVALID(operation, "%s has %d %s, but %s %s has %d spatial %s", list_name,
                          list->count, kn_plural(list->count, "value", "values"), name,
                          kn_shape_text(image).text, rank, kn_plural(rank, "axis", "axes"));
    return KILNN_OK;
}

kilnn_status kn_resizing_geometry(kn_geometry *geometry, const char *operation, const char *name,
                                  const kilnn_tensor *image, const char *sizes_name,
                                  const kilnn_list *sizes) {
    KN_TRY(kn_check_per_axis(operation, sizes_name, sizes, name, image));
    const int rank = sizes->count;
    *geometry = (kn_geometry){
        .spatial_rank = rank, .groups = image->shape[1], .in_channels = 1, .out_channels = 1};
    for (int a = 0; a < KN_PLACE_AXES; a++) {
        int64_t size = a == KN_BATCH ? image->shape[0] : 1;
        geometry->axes[a] = (kn_axis){size, size, 1, 1, 1, 0, 0};
    }
    for (int i = 0; i < rank; i++) {
        kn_axis *axis = &geometry->axes[KN_PLACE_AXES - rank + i];
        axis->input = image->shape[2 + i];
        axis->output = sizes->values[i];
        if (axis->output < 0 || axis->output > INT32_MAX)
            return KN_INVALID(operation, "%s is %s, but each value must be from 0 to %d",
                              sizes_name, kn_values_text(rank, sizes->values).text, INT32_MAX);
        if (axis->input == 0 && axis->output > 0)
            return KN_INVALID(operation, "%s has shape %s, but spatial axis %d must not be empty",
                              name, kn_shape_text(image).text, i);
    }
    return KILNN_OK;
}
