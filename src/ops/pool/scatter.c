// The gradient of max pooling as a scatter: each slab of channels is cleared, and while it is in
// cache each output's gradient is added at its index.
#include "ops/pool/windows.h"
#include "ops/shared/copy.h"

enum {
    DST_GRAD,
    INDICES,
    SRC_GRAD
};
enum {
    SLAB_FLOATS = 4096,
    LINE_FLOATS = KN_CACHE_LINE / sizeof(float)
};

typedef struct scatter_plan {
    kilnn_plan base;
    int64_t sizes[KN_IMAGE_AXES], strides[3][KN_IMAGE_AXES]; // the sizes are src_grad's
    kn_nest outputs;                                         // of one channel
    int64_t places;
    bool is_flat; // whether place p of a channel is at p * place_stride
    int64_t place_stride;
    int64_t slab, slabs; // channels, and slabs in an image
} scatter_plan;

typedef struct channel {
    const float *dst_grad;
    const char *indices;
    float *src_grad;
} channel;

static int64_t offset_of_place(const scatter_plan *plan, int64_t place) {
    int64_t offset = 0;
    for (int a = KN_WIDTH; a >= KN_DEPTH; a--) {
        offset += place % plan->sizes[a] * plan->strides[SRC_GRAD][a];
        place /= plan->sizes[a];
    }
    return offset;
}

// Inlined so that the tests of `is_wide` and `is_flat` leave the loop.
static inline __attribute__((always_inline)) void scatter_row(const scatter_plan *plan, channel row,
                                                              bool is_wide, bool is_flat) {
    const kn_loop loop = plan->outputs.loops[0];
    const int64_t places = plan->places, stride = plan->place_stride;
    for (int64_t i = 0; i < loop.size; i++) {
        int64_t at = i * loop.stride[INDICES];
        int64_t place =
            is_wide ? ((const int64_t *)row.indices)[at] : ((const int32_t *)row.indices)[at];
        if ((uint64_t)place < (uint64_t)places)
            row.src_grad[is_flat ? place * stride : offset_of_place(plan, place)] +=
                row.dst_grad[i * loop.stride[DST_GRAD]];
    }
}

static void scatter_channel(const scatter_plan *plan, channel c, int64_t index_bytes) {
    kn_cursor at;
    kn_cursor_seek(&at, &plan->outputs, 1, 0);
    do {
        channel row = {c.dst_grad + at.offset[DST_GRAD],
                       c.indices + at.offset[INDICES] * index_bytes, c.src_grad};
        if (!plan->is_flat)
            scatter_row(plan, row, index_bytes == 8, false);
        else if (index_bytes == 8)
            scatter_row(plan, row, true, true);
        else
            scatter_row(plan, row, false, true);
    } while (kn_cursor_next(&at, &plan->outputs, 1));
}

static void *channel_data(const kn_run *run, int slot, int64_t image, int64_t number) {
    const int64_t *strides = ((const scatter_plan *)run->plan)->strides[slot];
    return (char *)run->data[slot] + (image * strides[KN_BATCH] + number * strides[KN_CHANNEL]) *
                                         kn_type_bytes(kn_plan_tensor(run->plan, slot)->type);
}

static void task(const kn_task_range *range, const void *context) {
    static const float zero = 0;
    static const int64_t no_strides[KN_IMAGE_AXES];
    const scatter_plan *plan = context;
    const kn_run *run = range->run;
    const int64_t index_bytes = kn_type_bytes(kn_plan_tensor(run->plan, INDICES)->type);
    for (int64_t item = range->begin; item < range->end; item++) {
        const int64_t image = item / plan->slabs, first = item % plan->slabs * plan->slab;
        const int64_t count = kn_min(plan->slab, plan->sizes[KN_CHANNEL] - first);
        const int64_t sizes[KN_IMAGE_AXES] = {1, plan->sizes[KN_DEPTH], plan->sizes[KN_HEIGHT],
                                              plan->sizes[KN_WIDTH], count};
        kn_copy_box(KN_IMAGE_AXES, sizes, channel_data(run, SRC_GRAD, image, first),
                    plan->strides[SRC_GRAD], &zero, no_strides);
        for (int64_t c = first; c < first + count && run->data[DST_GRAD]; c++)
            scatter_channel(plan,
                            (channel){channel_data(run, DST_GRAD, image, c),
                                      channel_data(run, INDICES, image, c),
                                      channel_data(run, SRC_GRAD, image, c)},
                            index_bytes);
    }
}

static void run_scatter(const kn_run *run) {
    const scatter_plan *plan = (const scatter_plan *)run->plan;
    kn_parallel(run, plan->sizes[KN_BATCH] * plan->slabs, task, plan);
}

static void describe_channel(scatter_plan *plan, const kn_geometry *g) {
    plan->places = 1;
    plan->is_flat = true;
    for (int a = KN_WIDTH; a >= KN_DEPTH; a--) {
        const int64_t stride = plan->strides[SRC_GRAD][a];
        if (plan->places == 1)
            plan->place_stride = stride;
        plan->is_flat &= plan->sizes[a] == 1 || stride == plan->places * plan->place_stride;
        plan->places *= plan->sizes[a];
        kn_nest_add(&plan->outputs,
                    (kn_loop){kn_max(g->axes[a].output, 1),
                              {plan->strides[DST_GRAD][a], plan->strides[INDICES][a]}});
    }
    kn_nest_simplify(&plan->outputs);
}

kilnn_status kn_pool_scatter_plan(const kilnn_pool_backward_args *args, const kn_geometry *geometry,
                                  kilnn_plan **result) {
    kilnn_plan *base;
    KN_TRY(kn_plan_new("pool_backward", sizeof(scatter_plan), 3, &base));
    scatter_plan *plan = (scatter_plan *)base;
    kn_plan_add(base, "dst_grad", &args->dst_grad, KN_INPUT);
    kn_plan_add(base, "indices", &args->indices, KN_INPUT);
    kn_plan_add(base, "src_grad", &args->src_grad, KN_OUTPUT);
    for (int slot = 0; slot <= SRC_GRAD; slot++)
        kn_image_strides(geometry, kn_plan_tensor(base, slot), plan->strides[slot]);
    for (int a = 0; a < KN_IMAGE_AXES; a++)
        plan->sizes[a] = a == KN_CHANNEL ? geometry->groups : geometry->axes[a].input;
    describe_channel(plan, geometry);
    // Threads must not share the cache lines of a channels-last tensor.
    plan->slab = kn_is_channels_last(plan->strides[SRC_GRAD])
                     ? LINE_FLOATS
                     : kn_ceil_div(SLAB_FLOATS, plan->places);
    plan->slabs = kn_ceil_div(geometry->groups, plan->slab);
    base->cycles = 0.15 * (double)kn_element_count(&args->src_grad) +
                   2 * (double)kn_element_count(&args->dst_grad);
    base->kernel = "scatter";
    base->run = run_scatter;
    return kn_plan_finish(base, result);
}
