#include "photo.h"

#include "host.h"
#include "picture.h"

#include <math.h>
#include <stdlib.h>

static const double crop_share = 0.95;
static const float channel_mean[3] = {0.485f, 0.456f, 0.406f};
static const float channel_deviation[3] = {0.229f, 0.224f, 0.225f};

// The model was trained on Pillow's resizing, whose weights have 22 fractional bits and whose
// passes round to bytes. Doing likewise gives the network the very input that it has in PyTorch.
static const double weight_unit = 1 << 22;

// One axis of the picture, on its way from `length` pixels to the middle of `resized` pixels.
typedef struct axis_map {
    int64_t length, resized;
} axis_map;

// The source pixels [begin, end) that make one pixel of the crop.
typedef struct window {
    int64_t begin, end;
    double centre, stretch;
} window;

static window window_of(axis_map axis, int64_t index) {
    double scale = (double)axis.length / (double)axis.resized;
    double margin = rint((double)(axis.resized - PHOTO_SIDE) / 2);
    // The filter widens when the picture shrinks, so that fine detail does not alias.
    window w = {.centre = (margin + (double)index + 0.5) * scale, .stretch = fmax(scale, 1)};
    w.begin = (int64_t)fmax(w.centre - 2 * w.stretch + 0.5, 0);
    w.end = (int64_t)fmin(w.centre + 2 * w.stretch + 0.5, (double)axis.length);
    return w;
}

// The Catmull-Rom cubic.
static double cubic(window w, int64_t position) {
    double x = fabs(((double)position + 0.5 - w.centre) / w.stretch);
    if (x < 1)
        return (1.5 * x - 2.5) * x * x + 1;
    return x < 2 ? ((2.5 - 0.5 * x) * x - 4) * x + 2 : 0;
}

static double *weights_of(window w) {
    double total = 0;
    for (int64_t at = w.begin; at < w.end; at++)
        total += cubic(w, at);
    double *weights = allocate((size_t)(w.end - w.begin) * sizeof *weights);
    for (int64_t at = w.begin; at < w.end; at++)
        weights[at - w.begin] = round(cubic(w, at) / total * weight_unit) / weight_unit;
    return weights;
}

static uint8_t weighted_sum(const uint8_t *values, int64_t step, const double *weights,
                            int64_t count) {
    double sum = 0.5;
    for (int64_t i = 0; i < count; i++)
        sum += weights[i] * values[i * step];
    return (uint8_t)fmin(fmax(sum, 0), 255);
}

// Resizes and crops each row of (rows, columns, 3) pixels, and returns them transposed, as new
// (PHOTO_SIDE, rows, 3) pixels. The first column of `src` is pixel `first` of the axis.
static kilnn_tensor resize_rows(const kilnn_tensor *src, axis_map axis, int64_t first) {
    int64_t rows = src->shape[0];
    uint8_t *resized = allocate((size_t)(PHOTO_SIDE * rows * 3)), *out = resized;
    for (int64_t index = 0; index < PHOTO_SIDE; index++) {
        window w = window_of(axis, index);
        double *weights = weights_of(w);
        const uint8_t *column = (const uint8_t *)src->data + (w.begin - first) * src->strides[1];
        for (int64_t row = 0; row < rows; row++)
            for (int channel = 0; channel < 3; channel++)
                *out++ = weighted_sum(column + row * src->strides[0] + channel, src->strides[1],
                                      weights, w.end - w.begin);
        free(weights);
    }
    return kilnn_dense(resized, KILNN_U8, KILNN_LIST(PHOTO_SIDE, rows, 3));
}

// Only what the crop keeps is computed, so a long thin picture costs no more than a square one.
static uint8_t *resize_and_crop(kilnn_tensor pixels) {
    int64_t height = pixels.shape[0], width = pixels.shape[1];
    int64_t shorter = height < width ? height : width;
    int64_t target = (int64_t)(PHOTO_SIDE / crop_share);
    axis_map down = {height, height * target / shorter}, across = {width, width * target / shorter};

    int64_t top = window_of(down, 0).begin, bottom = window_of(down, PHOTO_SIDE - 1).end;
    check(kilnn_slice(&pixels, 0, top, bottom, 1, &pixels));
    kilnn_tensor columns = resize_rows(&pixels, across, 0);
    kilnn_tensor crop = resize_rows(&columns, down, top);
    free(columns.data);
    return crop.data;
}

void read_photo(const char *path, float *input) {
    picture image = read_picture(path);
    uint8_t *crop = resize_and_crop(image.pixels);
    for (int i = 0; i < PHOTO_SIDE * PHOTO_SIDE * 3; i++)
        input[i] = ((float)crop[i] / 255 - channel_mean[i % 3]) / channel_deviation[i % 3];
    free(crop);
    free_picture(&image);
}
