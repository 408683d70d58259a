// Non-maximum suppression and RoIAlign, against naive loops.
#include "support/testing.h"

static double overlap(const double *a, const double *b, bool centred) {
    double shared = 1, areas[] = {1, 1};
    for (int axis = 0; axis < 2; axis++) {
        double low[2], high[2];
        for (int i = 0; i < 2; i++) {
            const double *box = i ? b : a;
            low[i] = centred ? box[axis] - box[axis + 2] / 2 : fmin(box[axis], box[axis + 2]);
            high[i] = centred ? box[axis] + box[axis + 2] / 2 : fmax(box[axis], box[axis + 2]);
            areas[i] *= high[i] - low[i];
        }
        shared *= fmax(fmin(high[0], high[1]) - fmax(low[0], low[1]), 0);
    }
    return shared > 0 ? shared / (areas[0] + areas[1] - shared) : 0;
}

// Marks the scores that it has been through, and returns the number of boxes kept.
static int64_t suppress(const kilnn_non_max_suppression_args *args, const double *boxes,
                        double *scores, double *rows) {
    int64_t kept = 0;
    while (kept < args->most_per_class) {
        int64_t best = -1;
        for (int64_t i = 0; i < args->scores.shape[2]; i++)
            if (!isnan(scores[i]) && (best < 0 || scores[i] > scores[best]))
                best = i;
        if (best < 0 || (args->has_score_threshold && scores[best] <= args->score_threshold))
            break;
        scores[best] = NAN;
        bool is_apart = true;
        for (int64_t i = 0; i < kept; i++)
            is_apart &= overlap(boxes + 4 * best, boxes + 4 * (int64_t)rows[3 * i + 2],
                                args->centred) <= args->iou_threshold;
        if (is_apart)
            rows[3 * kept++ + 2] = (double)best;
    }
    return kept;
}

DEFINE_RUN(non_max_suppression)

static void suppression_problem(void) {
    const int64_t images = random_int(1, 2), classes = random_int(1, 3),
                  count = one_in(10) ? 0 : random_int(1, 120);
    // Whole coordinates and a threshold in eighths keep the comparisons exact.
    kilnn_non_max_suppression_args args = {
        .boxes = new_tensor(random_float_type(), KILNN_LIST(images, count, 4), ANY_OUTPUT),
        .scores = new_tensor(random_float_type(), KILNN_LIST(images, classes, count), ANY_INPUT),
        .count = new_tensor(KILNN_S64, KILNN_EMPTY_LIST, DENSE),
        .most_per_class = one_in(2) ? INT64_MAX : random_int(0, 9),
        .iou_threshold = (float)random_int(0, 8) / 8,
        .has_score_threshold = one_in(2),
        .score_threshold = 12,
        .centred = one_in(2)};
    fill_integers(&args.boxes, 0, 12);
    for (cursor c = first_of(&args.scores); c.index < c.count; advance(&c))
        store(&c, one_in(40) ? NAN : (double)random_int(-20, 20));
    kilnn_list shape;
    assert_ok(kilnn_non_max_suppression_shape(&args, &shape));
    args.selected = new_tensor(KILNN_S64, shape, ANY_OUTPUT);
    const ref_array boxes = values_of(&args.boxes), scores = values_of(&args.scores),
                    expected = values_of(&args.selected);
    int64_t total = 0;
    for (int64_t image = 0; image < images; image++) {
        for (int64_t class = 0; class < classes; class ++) {
            int64_t kept = suppress(&args, boxes.values + image * count * 4,
                                    scores.values + (image * classes + class) * count,
                                    expected.values + 3 * total);
            for (; kept > 0; kept--, total++) {
                expected.values[3 * total] = (double)image;
                expected.values[3 * total + 1] = (double)class;
            }
        }
    }
    run_non_max_suppression(&args, (kilnn_tensor[]){args.selected, args.count}, 2);
    assert_values(&args.count, (double)total);
    assert_close(&args.selected, &expected);
}

static void suppression_keeps_the_best_boxes(void) {
    for_each_seed(150, suppression_problem);
}

static double sample(const double *plane, const int64_t *sizes, const double *place,
                     bool takes_maximum) {
    double result = takes_maximum ? -INFINITY : 0;
    for (int corner = 0; corner < 4; corner++) {
        double weight = 1;
        int64_t offset = 0;
        for (int axis = 0; axis < 2; axis++) {
            if (place[axis] < -1 || place[axis] > (double)sizes[axis])
                return 0;
            const double last = (double)sizes[axis] - 1, inside = fmin(fmax(place[axis], 0), last),
                         low = floor(inside);
            weight *= corner >> axis & 1 ? inside - low : 1 - (inside - low);
            offset = offset * sizes[axis] + (int64_t)fmin(low + (corner >> axis & 1), last);
        }
        result =
            takes_maximum ? fmax(result, weight * plane[offset]) : result + weight * plane[offset];
    }
    return result;
}

static double pool_bin(const kilnn_roi_align_args *args, const double *plane, const double *region,
                       const int64_t *bin) {
    double start[2], length[2], result = -INFINITY, sum = 0;
    int64_t samples[2];
    for (int axis = 0; axis < 2; axis++) {
        const double whole = (region[3 - axis] - region[1 - axis]) * args->scale;
        length[axis] =
            (args->half_pixel ? whole : fmax(whole, 1)) / (double)args->size.values[axis];
        start[axis] = region[1 - axis] * args->scale - (args->half_pixel ? 0.5 : 0) +
                      (double)bin[axis] * length[axis];
        samples[axis] = args->samples ? args->samples : (int64_t)fmax(ceil(length[axis]), 0);
    }
    for (int64_t i = 0; i < samples[0] * samples[1]; i++) {
        const int64_t index[] = {i / samples[1], i % samples[1]};
        double place[2];
        for (int axis = 0; axis < 2; axis++)
            place[axis] =
                start[axis] + ((double)index[axis] + 0.5) * length[axis] / (double)samples[axis];
        const double value = sample(plane, args->src.shape + 2, place, args->takes_maximum);
        result = fmax(result, value);
        sum += value;
    }
    return result == -INFINITY   ? 0
           : args->takes_maximum ? result
                                 : sum / (double)(samples[0] * samples[1]);
}

DEFINE_RUN(roi_align)

static kilnn_roi_align_args random_regions(int64_t regions) {
    const kilnn_list image = KILNN_LIST(2, one_in(3) ? random_int(60, 80) : random_int(1, 20),
                                        random_int(1, 9), random_int(1, 9));
    const layout order = one_in(2) ? CHANNELS_LAST : ANY_INPUT;
    kilnn_roi_align_args args = {
        .src = random_coded(one_in(2) ? KILNN_F32 : random_float_type(), image, order),
        .regions = new_tensor(KILNN_F32, KILNN_LIST(regions, 4), ANY_OUTPUT),
        .images = new_tensor(one_in(2) ? KILNN_S32 : KILNN_S64, KILNN_LIST(regions), ANY_INPUT),
        .size = random_list(2, 1, 3),
        .scale = 0.5F,
        .samples = (int32_t)random_int(0, 2),
        .half_pixel = one_in(2),
        .takes_maximum = one_in(3)};
    for (cursor c = first_of(&args.regions); c.index < c.count; advance(&c))
        store(&c, c.at[1] < 2 ? random_real(one_in(4) ? -40 : -4, 10)
                              : random_real(6, one_in(4) ? 60 : 22));
    fill_integers(&args.images, 0, 1);
    kilnn_list shape;
    assert_ok(kilnn_roi_align_shape(&args, &shape));
    args.dst = new_tensor(random_float_type(), shape, ANY_OUTPUT);
    return args;
}

static void roi_problem(void) {
    const kilnn_roi_align_args args = random_regions(random_int(0, 3));
    const ref_array src = values_of(&args.src), regions = values_of(&args.regions),
                    images = values_of(&args.images);
    ref_array expected = ref_zeros(shape_of(&args.dst));
    for (int64_t i = 0; i < expected.count; i++) {
        const kilnn_list at = ref_coordinates(expected.shape, i);
        const int64_t plane =
            (int64_t)images.values[at.values[0]] * args.src.shape[1] + at.values[1];
        expected.values[i] =
            pool_bin(&args, src.values + plane * args.src.shape[2] * args.src.shape[3],
                     regions.values + 4 * at.values[0], at.values + 2);
    }
    // A sample's place is rounded to f32, at up to 32 pixels from the origin.
    set_errors(&expected, 1e-5);
    run_roi_align(&args, &args.dst, 1);
    assert_close(&args.dst, &expected);
}

static void roi_align_samples_each_bin(void) {
    for_each_seed(150, roi_problem);
}

static void bad_regions_are_refused(void) {
    const kilnn_roi_align_args args = random_regions(2);
    const snapshot before = take_snapshot(&args.dst);
    fill(&args.images, 2);
    assert_invalid(kilnn_roi_align(&args), "images", "2");
    *f32_at(&args.regions, KILNN_LIST(1, 2)) = INFINITY;
    assert_invalid(kilnn_roi_align(&args), "regions[1, 2]", "inf");
    assert_matches(&before, "a refused call");
}

static void a_nan_reaches_its_bin(void) {
    for (int i = 0; i < 8; i++) {
        kilnn_roi_align_args args = {.src = random_f32(KILNN_LIST(1, 1, 2, 2), DENSE, false),
                                     .regions =
                                         f32_of(KILNN_LIST(1, 4), (const float[]){0, 0, 1, 1}),
                                     .images = new_tensor(KILNN_S32, KILNN_LIST(1), DENSE),
                                     .dst = random_f32(KILNN_LIST(1, 1, 1, 1), DENSE, false),
                                     .size = KILNN_LIST(1, 1),
                                     .scale = 1,
                                     .takes_maximum = i >= 4};
        fill(&args.images, 0);
        ((float *)args.src.data)[i % 4] = NAN;
        assert_ok(kilnn_roi_align(&args));
        assert_true(isnan(*(float *)args.dst.data));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(suppression_keeps_the_best_boxes),
                                       TEST(roi_align_samples_each_bin),
                                       TEST(bad_regions_are_refused), TEST(a_nan_reaches_its_bin)};
    return RUN_KERNEL_TESTS(tests);
}
