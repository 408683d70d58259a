#include "ops/shared/channel_values.h"

bool kn_is_by_channel(const kilnn_tensor *weights, const kilnn_tensor *parameter,
                      const kn_channels *channels) {
    for (int axis = 0; axis < weights->rank; axis++) {
        const int64_t count = axis == channels->axes[0]   ? channels->counts[0]
                              : axis == channels->axes[1] ? channels->counts[1]
                                                          : 1;
        const int64_t size = kn_parameter_size(weights, parameter, axis);
        if (size > 1 && count % size != 0)
            return false;
    }
    return true;
}

void kn_list_by_channel(kn_coded dst, kn_coded values, const kilnn_tensor *weights,
                        const kilnn_tensor *parameter, const kn_channels *channels) {
    kn_nest nest;
    kn_nest_clear(&nest);
    // Empty weights may have an empty parameter. Their sums are 0 whatever is listed.
    if (parameter && kn_element_count(parameter) == 0) {
        float zero = 0;
        kn_nest_add(&nest, (kn_loop){channels->counts[0] * channels->counts[1], {1, 0}});
        kn_recode_nest(dst, kn_plain(&zero, KILNN_F32), &nest);
        return;
    }
    int64_t step = 1;
    for (int i = 1; i >= 0; step *= channels->counts[i--]) {
        const int axis = channels->axes[i];
        const int64_t size = axis < 0 ? 1 : kn_max(kn_parameter_size(weights, parameter, axis), 1);
        const int64_t repeats = channels->counts[i] / size;
        kn_nest_add(&nest, (kn_loop){repeats, {step, 0}});
        if (size > 1)
            kn_nest_add(&nest,
                        (kn_loop){size,
                                  {step * repeats,
                                   parameter->strides[axis - weights->rank + parameter->rank]}});
    }
    if (nest.count == 1 && nest.loops[0].stride[1] == 1)
        kn_recode_run(dst, values, step);
    else
        kn_recode_nest(dst, values, &nest);
}
