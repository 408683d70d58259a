// RoIAlign. A sample's weights are a product of one for each axis, so each axis lists its own, and
// a bin takes every pair of them.
#include "kernels/detection.h"
#include "kilnn/detection.h"
#include "ops/array/values.h"
#include "ops/shared/recode.h"

#include <math.h>

enum {
    SRC,
    REGIONS,
    IMAGES,
    DST,
    OPERANDS
};
enum {
    MOST_SAMPLES = 1024,
    MOST_COORDINATE = 1 << 20,
    PIXELS_AT_ONCE = 64
};

typedef struct roi_plan {
    kilnn_plan base;
    float scale;
    int32_t samples;
    bool half_pixel, takes_maximum;
    int64_t lists_at[2], results_at;
    int64_t image_size[2]; // 0 if src is empty
} roi_plan;

// One bin along one axis.
typedef struct side {
    kn_weighted *pixels;
    int64_t count, samples;
    bool leaves_image;
} side;

// The first corner and the second, in pixels: each as x, y.
static void read_region(const kn_run *run, int64_t region, float *corners) {
    const roi_plan *plan = (const roi_plan *)run->plan;
    const int64_t *strides = kn_plan_tensor(run->plan, REGIONS)->strides;
    kn_recode_line(4, kn_plain(corners, KILNN_F32), 1,
                   kn_coded_at(kn_coded_operand(run, REGIONS), region * strides[0]), strides[1]);
    for (int i = 0; i < 4; i++)
        corners[i] = corners[i] * plan->scale - (plan->half_pixel ? 0.5F : 0);
}

static kilnn_status check_regions(const kn_run *run) {
    const int64_t images = kn_plan_tensor(run->plan, SRC)->shape[0];
    for (int64_t region = 0; region < kn_plan_tensor(run->plan, REGIONS)->shape[0]; region++) {
        float corners[4];
        read_region(run, region, corners);
        for (int i = 0; i < 4; i++)
            if (!(fabsf(corners[i]) <= MOST_COORDINATE))
                return KN_INVALID("roi_align",
                                  "regions[%lld, %d] is at %g pixels, but must be within 2^20",
                                  (long long)region, i, corners[i]);
    }
    return kn_check_indices(run, IMAGES, 0, images - 1, 0, images);
}

// For an average, neighbouring samples share their pixels.
static void add_pixel(side *s, int64_t offset, float weight, bool merges) {
    for (int64_t i = kn_max(s->count - 2, 0); merges && i < s->count; i++) {
        if (s->pixels[i].offset == offset) {
            s->pixels[i].weight += weight;
            return;
        }
    }
    s->pixels[s->count++] = (kn_weighted){offset, weight};
}

// `axis` is 0 for the height.
static void list_side(side *s, const roi_plan *plan, const float *corners, int axis, int64_t bin) {
    const kilnn_tensor *src = kn_plan_tensor(&plan->base, SRC);
    const int64_t size = plan->image_size[axis], stride = src->strides[2 + axis];
    const float start = corners[1 - axis], given = corners[3 - axis] - start;
    const float length = (plan->half_pixel ? given : fmaxf(given, 1)) /
                         (float)kn_plan_tensor(&plan->base, DST)->shape[2 + axis];
    const float origin = start + (float)bin * length;
    s->samples = plan->samples ? plan->samples : (int64_t)fmaxf(ceilf(length), 0);
    s->count = 0;
    int64_t first = 0, end = size ? s->samples : 0;
    // The samples of a long bin are about a pixel apart, so only few of them can be in the image.
    if (!plan->samples && end > 2) {
        const double density = (double)s->samples / length;
        first = kn_clamp((int64_t)((-2.0 - origin) * density) - 1, 0, end);
        end = kn_clamp((int64_t)(((double)size + 1 - origin) * density) + 1, first, end);
    }
    s->leaves_image = end - first < s->samples || s->samples == 0;
    for (int64_t i = first; i < end; i++) {
        const float place = origin + ((float)i + 0.5F) * length / (float)s->samples;
        if (place < -1 || place > (float)size) {
            s->leaves_image = true;
            continue;
        }
        const int64_t low = kn_min((int64_t)fmaxf(place, 0), size - 1),
                      high = kn_min(low + 1, size - 1);
        const float share = low == high ? 0 : fmaxf(place, 0) - (float)low;
        add_pixel(s, low * stride, 1 - share, !plan->takes_maximum);
        add_pixel(s, high * stride, share, !plan->takes_maximum);
    }
}

static void pool_bin(const roi_plan *plan, float *results, kn_coded image, const side *sides) {
    const kilnn_tensor *src = kn_plan_tensor(&plan->base, SRC);
    const bool starts_low = plan->takes_maximum && !sides[0].leaves_image && !sides[1].leaves_image;
    for (int64_t c = 0; c < src->shape[1]; c++)
        results[c] = starts_low ? -INFINITY : 0;
    const float share =
        plan->takes_maximum ? 1 : 1 / (float)kn_max(sides[0].samples * sides[1].samples, 1);
    kn_weighted pixels[PIXELS_AT_ONCE];
    int64_t count = 0, left = sides[0].count * sides[1].count;
    for (const kn_weighted *y = sides[0].pixels; y < sides[0].pixels + sides[0].count; y++) {
        for (const kn_weighted *x = sides[1].pixels; x < sides[1].pixels + sides[1].count; x++) {
            pixels[count++] = (kn_weighted){y->offset + x->offset, y->weight * x->weight * share};
            if (--left > 0 && count < PIXELS_AT_ONCE)
                continue;
            kn_detection()->add_pixels(results, src->shape[1], image.data, src->type,
                                       src->strides[1], pixels, count, plan->takes_maximum);
            count = 0;
        }
    }
}

// An item is one line of a region's bins.
static void roi_task(const kn_task_range *range, const void *context) {
    const roi_plan *plan = context;
    const kn_run *run = range->run;
    const kilnn_tensor *src = kn_plan_tensor(run->plan, SRC), *dst = kn_plan_tensor(run->plan, DST),
                       *images = kn_plan_tensor(run->plan, IMAGES);
    const int64_t channels = dst->shape[1], width = dst->shape[3];
    float *results = (float *)(range->scratch + plan->results_at), corners[4];
    side sides[2];
    for (int axis = 0; axis < 2; axis++)
        sides[axis].pixels = (kn_weighted *)(range->scratch + plan->lists_at[axis]);
    for (int64_t item = range->begin; item < range->end; item++) {
        const int64_t region = item / dst->shape[2], y = item % dst->shape[2];
        const int64_t index =
            kn_load_integer(run->data[IMAGES], images->type, region * images->strides[0]);
        kn_coded image = kn_coded_operand(run, SRC);
        if (image.data)
            image = kn_coded_at(image, index * src->strides[0]);
        read_region(run, region, corners);
        list_side(&sides[0], plan, corners, 0, y);
        for (int64_t x = 0; x < width; x++) {
            list_side(&sides[1], plan, corners, 1, x);
            pool_bin(plan, results + x * channels, image, sides);
        }
        kn_recode_box(
            2, (int64_t[]){width, channels},
            kn_coded_at(kn_coded_operand(run, DST), region * dst->strides[0] + y * dst->strides[2]),
            (int64_t[]){dst->strides[3], dst->strides[1]}, kn_plain(results, KILNN_F32),
            (int64_t[]){channels, 1});
    }
}

static void run_roi_align(const kn_run *run) {
    const int64_t *sizes = kn_plan_tensor(run->plan, DST)->shape;
    kn_parallel(run, sizes[0] * sizes[2], roi_task, run->plan);
}

kilnn_status kilnn_roi_align_shape(const kilnn_roi_align_args *args, kilnn_list *shape) {
    KN_REQUIRE_POINTER("roi_align", args);
    KN_REQUIRE_POINTER("roi_align", shape);
    KN_TRY(kn_check_tensor("roi_align", "src", &args->src, KN_FLOATS));
    if (args->src.rank != 4)
        return KN_INVALID("roi_align",
                          "src has shape %s, but must be (images, channels, height, width)",
                          kn_shape_text(&args->src).text);
    const int64_t regions = args->regions.rank > 0 ? args->regions.shape[0] : 0;
    KN_TRY(kn_check_shaped("roi_align", "regions", &args->regions, KN_FLOATS,
                           &KILNN_LIST(regions, 4)));
    if (args->size.count != 2 || args->size.values[0] < 1 || args->size.values[1] < 1)
        return KN_INVALID("roi_align", "size is %s, but must be two numbers of 1 or more",
                          kn_values_text(args->size.count, args->size.values).text);
    const kilnn_list result =
        KILNN_LIST(regions, args->src.shape[1], args->size.values[0], args->size.values[1]);
    KN_TRY(kn_check_sizes("roi_align", "the output", result.count, result.values));
    *shape = result;
    return KILNN_OK;
}

kilnn_status kilnn_roi_align_plan(const kilnn_roi_align_args *args, kilnn_plan **plan) {
    kilnn_list shape;
    KN_TRY(kilnn_roi_align_shape(args, &shape));
    KN_REQUIRE_POINTER("roi_align", plan);
    KN_TRY(kn_check_shaped("roi_align", "images", &args->images, KN_INDEX_TYPES,
                           &KILNN_LIST(shape.values[0])));
    KN_TRY(kn_check_shaped("roi_align", "dst", &args->dst, KN_FLOATS, &shape));
    if (!(args->scale > 0 && args->scale < INFINITY))
        return KN_INVALID("roi_align", "scale is %g, but must be finite and above 0", args->scale);
    if (args->samples < 0 || args->samples > MOST_SAMPLES)
        return KN_INVALID("roi_align", "samples is %d, but must be from 0 to %d", args->samples,
                          MOST_SAMPLES);
    kilnn_plan *base;
    KN_TRY(kn_plan_new("roi_align", sizeof(roi_plan), OPERANDS, &base));
    kn_plan_add(base, "src", &args->src, KN_INPUT);
    kn_plan_add(base, "regions", &args->regions, KN_INPUT);
    kn_plan_add(base, "images", &args->images, KN_INPUT);
    kn_plan_add(base, "dst", &args->dst, KN_OUTPUT);
    roi_plan *made = (roi_plan *)base;
    made->scale = args->scale;
    made->samples = args->samples;
    made->half_pixel = args->half_pixel;
    made->takes_maximum = args->takes_maximum;
    for (int axis = 0; axis < 2; axis++) {
        made->image_size[axis] = kn_element_count(&args->src) ? args->src.shape[2 + axis] : 0;
        // By default, samples are more than half a pixel apart.
        made->lists_at[axis] = kn_reserve(
            &base->thread_bytes, args->samples ? args->samples : 2 * made->image_size[axis] + 10,
            2 * sizeof(kn_weighted));
    }
    made->results_at =
        kn_reserve(&base->thread_bytes, shape.values[1] * shape.values[3], sizeof(float));
    base->cycles = (double)kn_element_count(&args->dst);
    base->kernel = "bilinear";
    base->check_data = check_regions;
    base->run = run_roi_align;
    return kn_plan_finish(base, plan);
}

KN_DEFINE_CALL(roi_align)
