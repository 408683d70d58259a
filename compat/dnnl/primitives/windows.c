#include "primitives/windows.h"

static int64_t reach_of(const windows *w, int axis) {
    return (w->kernel[axis] - 1) * (w->dilations[axis] + 1) + 1;
}

static bool is_within(int64_t value, int64_t low) {
    return value >= low && value <= INT32_MAX;
}

static void check_axis(problem *pd, int axis, int64_t image, int64_t grid) {
    const windows *w = &pd->windows;
    if (!EXPECT(pd,
                is_within(w->kernel[axis], 1) && is_within(w->strides[axis], 1) &&
                    is_within(w->dilations[axis], 0) && is_within(w->before[axis], 0) &&
                    is_within(w->after[axis], -w->strides[axis]),
                "spatial axis %d has a kernel, stride, dilation or padding out of range", axis) ||
        !EXPECT_OR(dnnl_unimplemented, pd, image >= 0 && grid >= 0, "it takes no run-time values"))
        return;
    const int64_t count =
        (image + w->before[axis] + w->after[axis] - reach_of(w, axis)) / w->strides[axis] + 1;
    CHECK(pd, count == grid, "spatial axis %d has %" PRId64 " windows, but a size of %" PRId64,
          axis, count, grid);
}

void set_windows(problem *pd, window_lists lists, const desc *image, const desc *grid) {
    if (!EXPECT(pd, lists.kernel && lists.strides && lists.before, "a list is null") ||
        !EXPECT(pd,
                image->ndims >= 3 && image->ndims <= 5 && grid->ndims == image->ndims &&
                    grid->dims[0] == image->dims[0],
                "source and destination must have 3, 4 or 5 axes alike, and one batch size"))
        return;
    windows *w = &pd->windows;
    pd->queries |= QUERY_BIT(alg_kind) | QUERY_BIT(strides) | QUERY_BIT(dilations) |
                   QUERY_BIT(padding_l) | QUERY_BIT(padding_r);
    for (int axis = 0; axis < image->ndims - 2; axis++) {
        w->kernel[axis] = lists.kernel[axis];
        w->strides[axis] = lists.strides[axis];
        w->dilations[axis] = lists.dilations ? lists.dilations[axis] : 0;
        w->before[axis] = lists.before[axis];
        w->after[axis] = lists.after ? lists.after[axis] : lists.before[axis];
        check_axis(pd, axis, image->dims[axis + 2], grid->dims[axis + 2]);
    }
}

geometry geometry_of(const problem *pd, const desc *image, const desc *grid) {
    const windows *w = &pd->windows;
    const int count = image->ndims - 2;
    geometry g = {list_of(w->kernel, count),
                  list_of(w->strides, count),
                  {.count = count},
                  {.count = 2 * count},
                  {.count = count}};
    for (int axis = 0; axis < count; axis++) {
        const int64_t needed = (grid->dims[axis + 2] - 1) * w->strides[axis] + reach_of(w, axis) -
                               w->before[axis] - image->dims[axis + 2];
        const int64_t given = w->after[axis] > 0 ? w->after[axis] : 0;
        const int64_t after = given > needed ? given : needed;
        g.dilation.values[axis] = w->dilations[axis] + 1;
        g.padding.values[axis] = w->before[axis];
        g.padding.values[count + axis] = after;
        g.unused.values[axis] = after - needed;
    }
    return g;
}

kilnn_tensor without_unused_end(builder *b, kilnn_tensor image, geometry *g, bool clears) {
    for (int axis = 0; axis < g->unused.count; axis++) {
        const int64_t size = image.shape[axis + 2], kept = size - g->unused.values[axis];
        if (g->unused.values[axis] < g->stride.values[axis])
            continue;
        const int64_t stop = kept + g->stride.values[axis] - 1;
        if (clears)
            clear(b, sliced(b, image, axis + 2, stop > 0 ? stop : 0, size));
        image = sliced(b, image, axis + 2, 0, stop > 0 ? stop : 0);
        g->unused.values[axis] = g->stride.values[axis] - 1;
    }
    return image;
}
