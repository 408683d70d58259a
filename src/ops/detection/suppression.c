// Non-maximum suppression. Each class of each image lists its boxes in shared scratch space.
#include "kernels/detection.h"
#include "kilnn/detection.h"
#include "ops/shared/ranking.h"
#include "ops/shared/recode.h"

#include <inttypes.h>
#include <math.h>

enum {
    BOXES,
    SCORES,
    SELECTED,
    COUNT,
    OPERANDS
};

static const char name[] = "non_max_suppression";

typedef struct suppression_plan {
    kilnn_plan base;
    int64_t lists, most; // a list is its length, and then room for `most` boxes
    float iou_threshold, score_threshold;
    bool has_score_threshold, centred;
    int64_t scores_at, heap_at, kept_at, corners_at;
} suppression_plan;

static void measure_box(float *box, const float *given, bool centred) {
    for (int axis = 0; axis < 2; axis++) {
        const float first = centred ? given[axis] - given[2 + axis] / 2 : given[axis];
        const float second = centred ? given[axis] + given[2 + axis] / 2 : given[2 + axis];
        box[KN_LOW + axis] = first < second ? first : second;
        box[KN_HIGH + axis] = first < second ? second : first;
    }
    box[KN_AREA] = (box[KN_HIGH] - box[KN_LOW]) * (box[KN_HIGH + 1] - box[KN_LOW + 1]);
}

// Keys and places are inverted, so that the best is the heap's lowest.
static int64_t rank_boxes(const kn_task_range *range, int64_t image, int64_t class,
                          kn_ranked *heap) {
    const suppression_plan *plan = (const suppression_plan *)range->run->plan;
    const kilnn_tensor *given = kn_plan_tensor(&plan->base, SCORES);
    float *scores = (float *)(range->scratch + plan->scores_at);
    kn_recode_line(given->shape[2], kn_plain(scores, KILNN_F32), 1,
                   kn_coded_at(kn_coded_operand(range->run, SCORES),
                               image * given->strides[0] + class * given->strides[1]),
                   given->strides[2]);
    int64_t count = 0;
    for (int64_t i = 0; i < given->shape[2]; i++) {
        if (plan->has_score_threshold)
            i += kn_detection()->skip_losers(scores + i, given->shape[2] - i, plan->score_threshold,
                                             false);
        if (i < given->shape[2] && !isnan(scores[i]) &&
            (!plan->has_score_threshold || scores[i] > plan->score_threshold))
            heap[count++] = (kn_ranked){~kn_key_of(scores[i]), ~i};
    }
    kn_make_heap(heap, count);
    return count;
}

static void suppress_task(const kn_task_range *range, const void *context) {
    const suppression_plan *plan = context;
    const kilnn_tensor *boxes = kn_plan_tensor(&plan->base, BOXES);
    const int64_t classes = kn_plan_tensor(&plan->base, SCORES)->shape[1];
    kn_ranked *heap = (kn_ranked *)(range->scratch + plan->heap_at);
    float *kept = (float *)(range->scratch + plan->kept_at),
          *corners = (float *)(range->scratch + plan->corners_at);
    for (int64_t item = range->begin; item < range->end; item++) {
        const int64_t image = item / classes;
        if (item == range->begin || item % classes == 0)
            kn_recode_box(
                2, boxes->shape + 1, kn_plain(corners, KILNN_F32), (int64_t[]){4, 1},
                kn_coded_at(kn_coded_operand(range->run, BOXES), image * boxes->strides[0]),
                boxes->strides + 1);
        int64_t *list = (int64_t *)range->run->shared + item * (1 + plan->most), count = 0;
        for (int64_t left = rank_boxes(range, image, item % classes, heap);
             left > 0 && count < plan->most; left--) {
            const int64_t place = ~kn_take_lowest(heap, left).place;
            float box[KN_BOX_VALUES];
            measure_box(box, corners + 4 * place, plan->centred);
            if (kn_detection()->is_suppressed(box, kept, plan->most, count, plan->iou_threshold))
                continue;
            for (int v = 0; v < KN_BOX_VALUES; v++)
                kept[v * plan->most + count] = box[v];
            list[++count] = place;
        }
        list[0] = count;
    }
}

static void run_suppression(const kn_run *run) {
    const suppression_plan *plan = (const suppression_plan *)run->plan;
    const int64_t classes = kn_plan_tensor(run->plan, SCORES)->shape[1],
                  *strides = kn_plan_tensor(run->plan, SELECTED)->strides;
    kn_parallel(run, plan->lists, suppress_task, plan);
    int64_t count = 0, *selected = run->data[SELECTED];
    for (int64_t item = 0; item < plan->lists; item++) {
        const int64_t *list = (const int64_t *)run->shared + item * (1 + plan->most);
        for (int64_t i = 1; i <= list[0]; i++, count++) {
            selected[count * strides[0]] = item / classes;
            selected[count * strides[0] + strides[1]] = item % classes;
            selected[count * strides[0] + 2 * strides[1]] = list[i];
        }
    }
    *(int64_t *)run->data[COUNT] = count;
}

kilnn_status kilnn_non_max_suppression_shape(const kilnn_non_max_suppression_args *args,
                                             kilnn_list *shape) {
    KN_REQUIRE_POINTER(name, args);
    KN_REQUIRE_POINTER(name, shape);
    const int64_t *sizes = args->scores.shape;
    KN_TRY(kn_check_tensor(name, "scores", &args->scores, KN_FLOATS));
    if (args->scores.rank != 3)
        return KN_INVALID(name, "scores has shape %s, but must be (images, classes, boxes)",
                          kn_shape_text(&args->scores).text);
    KN_TRY(kn_check_shaped(name, "boxes", &args->boxes, KN_FLOATS,
                           &KILNN_LIST(sizes[0], sizes[2], 4)));
    if (args->most_per_class < 0)
        return KN_INVALID(name, "most_per_class is %" PRId64 ", but must be 0 or more",
                          args->most_per_class);
    if (!(args->iou_threshold >= 0 && args->iou_threshold <= 1))
        return KN_INVALID(name, "iou_threshold is %g, but must be from 0 to 1",
                          args->iou_threshold);
    *shape = KILNN_LIST(sizes[0] * sizes[1] * kn_min(sizes[2], args->most_per_class), 3);
    return KILNN_OK;
}

kilnn_status kilnn_non_max_suppression_plan(const kilnn_non_max_suppression_args *args,
                                            kilnn_plan **plan) {
    kilnn_list shape;
    KN_TRY(kilnn_non_max_suppression_shape(args, &shape));
    KN_REQUIRE_POINTER(name, plan);
    KN_TRY(kn_check_shaped(name, "selected", &args->selected, KN_TYPE(KILNN_S64), &shape));
    KN_TRY(kn_check_shaped(name, "count", &args->count, KN_TYPE(KILNN_S64), &KILNN_EMPTY_LIST));
    kilnn_plan *base;
    KN_TRY(kn_plan_new(name, sizeof(suppression_plan), OPERANDS, &base));
    kn_plan_add(base, "boxes", &args->boxes, KN_INPUT);
    kn_plan_add(base, "scores", &args->scores, KN_INPUT);
    kn_plan_add(base, "selected", &args->selected, KN_OUTPUT);
    kn_plan_add(base, "count", &args->count, KN_OUTPUT);
    suppression_plan *made = (suppression_plan *)base;
    const int64_t boxes = shape.values[0] ? args->scores.shape[2] : 0;
    made->most = kn_min(boxes, args->most_per_class);
    made->lists = made->most ? shape.values[0] / made->most : 0;
    made->iou_threshold = args->iou_threshold;
    made->score_threshold = args->score_threshold;
    made->has_score_threshold = args->has_score_threshold;
    made->centred = args->centred;
    kn_reserve(&base->shared_bytes, made->lists * (1 + made->most), sizeof(int64_t));
    made->scores_at = kn_reserve(&base->thread_bytes, boxes, sizeof(float));
    made->corners_at = kn_reserve(&base->thread_bytes, boxes, 4 * sizeof(float));
    made->heap_at = kn_reserve(&base->thread_bytes, boxes, sizeof(kn_ranked));
    made->kept_at = kn_reserve(&base->thread_bytes, made->most, KN_BOX_VALUES * sizeof(float));
    base->cycles = 10 * (double)made->lists * (double)boxes;
    base->kernel = "greedy";
    base->run = run_suppression;
    return kn_plan_finish(base, plan);
}

KN_DEFINE_CALL(non_max_suppression)
