#include "precision.h"

#include "host.h"

#include <math.h>
#include <stdlib.h>

typedef struct range {
    float low, high;
} range;

// It holds 0, which padding and ReLU need exactly, and is never a single point.
static range range_of(const float *values, size_t count) {
    range found = {0, 1e-20f};
    for (size_t i = 0; i < count; i++) {
        found.low = values[i] < found.low ? values[i] : found.low;
        found.high = values[i] > found.high ? values[i] : found.high;
    }
    return found;
}

// A scale or a zero point. Tensors point to it, so the network keeps the struct too.
static const kilnn_tensor *new_parameter(network *net, kilnn_type type, kilnn_list shape) {
    kilnn_tensor *parameter = keep(net, allocate(sizeof *parameter));
    *parameter = with_memory(net, kilnn_dense(NULL, type, shape));
    return parameter;
}

static void calibrate(network *net, kilnn_tensor *image, const kilnn_tensor *seen) {
    size_t bytes = 0;
    check(kilnn_tensor_bytes(seen, &bytes));
    range values = range_of(seen->data, bytes / sizeof(float));
    float scale = (values.high - values.low) / UINT8_MAX;
    image->scale = new_parameter(net, KILNN_F32, KILNN_EMPTY_LIST);
    *(float *)image->scale->data = scale;
    if (values.low < 0) {
        image->zero_point = new_parameter(net, KILNN_U8, KILNN_EMPTY_LIST);
        *(uint8_t *)image->zero_point->data = (uint8_t)lrintf(-values.low / scale);
    }
}

kilnn_tensor new_image(network *net, kilnn_list shape) {
    kilnn_tensor image = with_memory(net, kilnn_channels_last(NULL, net->type, shape));
    if (net->type == KILNN_U8)
        calibrate(net, &image, &net->calibration->images[net->image_count]);
    return net->images[net->image_count++] = image;
}

kilnn_tensor narrow_weights(network *net, const kilnn_tensor *plain) {
    kilnn_tensor narrow = *plain;
    narrow.data = NULL;
    narrow.type = net->type == KILNN_U8 ? KILNN_S8 : net->type;
    if (narrow.type != KILNN_S8)
        return narrow;
    kilnn_list shape = {.count = plain->rank, .values = {plain->shape[0], 1, 1, 1}};
    narrow.scale = new_parameter(net, KILNN_F32, shape);
    float *scales = narrow.scale->data;
    for (int64_t channel = 0; channel < plain->shape[0]; channel++) {
        const float *filter = (const float *)plain->data + channel * plain->strides[0];
        range values = range_of(filter, (size_t)plain->strides[0]);
        scales[channel] = fmaxf(-values.low, values.high) / INT8_MAX;
    }
    return narrow;
}

// One value for each channel, which the caller frees.
static float *calibrated_means(const network *net, const kilnn_tensor *image) {
    int i = 0;
    while (net->images[i].data != image->data)
        i++;
    float *means = allocate((size_t)image->shape[1] * sizeof(float));
    kilnn_reduce_args reduce = {.kind = KILNN_REDUCE_MEAN,
                                .src = net->calibration->images[i],
                                .dst = kilnn_dense(means, KILNN_F32, KILNN_LIST(image->shape[1])),
                                .axes = KILNN_LIST(0, 2, 3)};
    check(kilnn_reduce(&reduce));
    return means;
}

void correct_bias(const network *net, const kilnn_tensor *src, const kilnn_tensor *plain,
                  const kilnn_tensor *narrow, float *bias) {
    if (narrow->type != KILNN_S8)
        return;
    float *means = calibrated_means(net, src);
    const float *weight = plain->data, *scales = narrow->scale->data;
    for (int64_t out = 0; out < plain->shape[0]; out++)
        for (int64_t in = 0; in < plain->shape[1]; in++)
            for (int64_t tap = 0; tap < plain->strides[1]; tap++, weight++)
                bias[out] += means[in] * (*weight - rintf(*weight / scales[out]) * scales[out]);
    free(means);
}

kilnn_tensor pack(network *net, const kilnn_tensor *plain, kilnn_tensor packed_form) {
    kilnn_reorder_args reorder = {.src = *plain, .dst = with_memory(net, packed_form)};
    check(kilnn_reorder(&reorder));
    return reorder.dst;
}
