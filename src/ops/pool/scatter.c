// The gradient of max pooling as a scatter: each slab of channels is cleared, and while it is in
// cache each output's gradient is added at its index. A gradient that is not f32 has a copy of the
// slab that is.
#include "ops/pool/windows.h"
#include "ops/shared/recode.h"

enum {
    DST_GRAD,
    INDICES,
    SRC_GRAD
};
enum {
    SLAB_FLOATS = 4096,
    MOST_COPIED_FLOATS = 1 << 17, // unless one channel has more
    LINE_FLOATS = KN_CACHE_LINE / sizeof(float)
};

// How the scatter sees an operand.
typedef struct access {
    int64_t sizes[KN_IMAGE_AXES], strides[KN_IMAGE_AXES];
    bool is_copied;
    int64_t copy_at, tensor_strides[KN_IMAGE_AXES];
} access;

typedef struct scatter_plan {
    kilnn_plan base;
    access operands[3];
    kn_nest outputs; // of one channel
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
    const access *image = &plan->operands[SRC_GRAD];
    int64_t offset = 0;
    for (int a = KN_WIDTH; a >= KN_DEPTH; a--) {
        offset += place % image->sizes[a] * image->strides[a];
        place /= image->sizes[a];
    }
    return offset;
}

// Inlined so that the tests of `is_wide` and `is_flat` leave the loop, as do constant strides.
static inline __attribute__((always_inline)) void scatter_row(const scatter_plan *plan, channel row,
                                                              kn_loop loop, int64_t stride,
                                                              bool is_wide, bool is_flat) {
    const int64_t places = plan->places;
#pragma GCC unroll 2
    for (int64_t i = 0; i < loop.size; i++) {
        int64_t at = i * loop.stride[INDICES];
        int64_t place =
            is_wide ? ((const int64_t *)row.indices)[at] : ((const int32_t *)row.indices)[at];
        if ((uint64_t)place < (uint64_t)places)
            row.src_grad[(is_flat ? place * stride : offset_of_place(plan, place)) +
                         i * loop.stride[SRC_GRAD]] += row.dst_grad[i * loop.stride[DST_GRAD]];
    }
}

static inline __attribute__((always_inline)) void
scatter_flat_row(const scatter_plan *plan, channel row, kn_loop loop, bool is_wide) {
    const bool is_dense = loop.stride[DST_GRAD] == 1 && loop.stride[INDICES] == 1;
    if (is_dense && loop.stride[SRC_GRAD] == 1)
        scatter_row(plan, row, (kn_loop){loop.size, {1, 1, 1}}, plan->place_stride, is_wide, true);
    else if (is_dense && plan->place_stride == 1)
        scatter_row(plan, row, (kn_loop){loop.size, {1, 1, 0}}, 1, is_wide, true);
    else
        scatter_row(plan, row, loop, plan->place_stride, is_wide, true);
}

// Several channels are taken in the innermost loop, and must then be adjacent.
static void scatter_channels(const scatter_plan *plan, channel c, int64_t count,
                             int64_t index_bytes) {
    const int outer = count == 1;
    const kn_loop loop = outer ? plan->outputs.loops[0] : (kn_loop){count, {1, 1, 1}};
    kn_cursor at;
    kn_cursor_seek(&at, &plan->outputs, outer, 0);
    do {
        channel row = {c.dst_grad + at.offset[DST_GRAD],
                       c.indices + at.offset[INDICES] * index_bytes, c.src_grad};
        if (!plan->is_flat)
            scatter_row(plan, row, loop, 0, index_bytes == 8, false);
        else if (index_bytes == 8)
            scatter_flat_row(plan, row, loop, true);
        else
            scatter_flat_row(plan, row, loop, false);
    } while (kn_cursor_next(&at, &plan->outputs, outer));
}

// Some channels of one image.
typedef struct slab {
    const scatter_plan *plan;
    const kn_task_range *range;
    int64_t image, first, count;
} slab;

static kn_coded in_tensor(const slab *s, int slot) {
    const int64_t *strides = s->plan->operands[slot].tensor_strides;
    return kn_coded_at(kn_coded_operand(s->range->run, slot),
                       s->image * strides[KN_BATCH] + s->first * strides[KN_CHANNEL]);
}

static kn_coded as_scattered(const slab *s, int slot) {
    const access *a = &s->plan->operands[slot];
    return a->is_copied ? kn_plain(s->range->scratch + a->copy_at, KILNN_F32) : in_tensor(s, slot);
}

static void move_slab(const slab *s, int slot, kn_coded to, const int64_t *to_strides,
                      kn_coded from, const int64_t *from_strides) {
    const int64_t *image = s->plan->operands[slot].sizes;
    const int64_t sizes[] = {1, image[KN_DEPTH], image[KN_HEIGHT], image[KN_WIDTH], s->count};
    kn_recode_box(KN_IMAGE_AXES, sizes, to, to_strides, from, from_strides);
}

static void add_gradients(const slab *s, float *sums) {
    const access *a = s->plan->operands;
    const kn_coded terms = as_scattered(s, DST_GRAD), indices = in_tensor(s, INDICES);
    if (a[DST_GRAD].is_copied)
        move_slab(s, DST_GRAD, terms, a[DST_GRAD].strides, in_tensor(s, DST_GRAD),
                  a[DST_GRAD].tensor_strides);
    bool are_adjacent = s->count >= LINE_FLOATS / 2;
    for (int slot = 0; slot <= SRC_GRAD; slot++)
        are_adjacent &= a[slot].strides[KN_CHANNEL] == 1;
    const int64_t together = are_adjacent ? s->count : 1;
    for (int64_t c = 0; c < s->count; c += together)
        scatter_channels(s->plan,
                         (channel){kn_coded_at(terms, c * a[DST_GRAD].strides[KN_CHANNEL]).data,
                                   kn_coded_at(indices, c * a[INDICES].strides[KN_CHANNEL]).data,
                                   sums + c * a[SRC_GRAD].strides[KN_CHANNEL]},
                         together, kn_type_bytes(indices.coding.type));
}

static void task(const kn_task_range *range, const void *context) {
    static const float zero = 0;
    static const int64_t no_strides[KN_IMAGE_AXES];
    const scatter_plan *plan = context;
    const access *result = &plan->operands[SRC_GRAD];
    for (int64_t item = range->begin; item < range->end; item++) {
        const int64_t first = item % plan->slabs * plan->slab;
        const slab s = {plan, range, item / plan->slabs, first,
                        kn_min(plan->slab, result->sizes[KN_CHANNEL] - first)};
        const kn_coded sums = as_scattered(&s, SRC_GRAD);
        move_slab(&s, SRC_GRAD, sums, result->strides, kn_plain(&zero, KILNN_F32), no_strides);
        if (range->run->data[DST_GRAD])
            add_gradients(&s, sums.data);
        if (result->is_copied)
            move_slab(&s, SRC_GRAD, in_tensor(&s, SRC_GRAD), result->tensor_strides, sums,
                      result->strides);
    }
}

static void run_scatter(const kn_run *run) {
    const scatter_plan *plan = (const scatter_plan *)run->plan;
    kn_parallel(run, plan->operands[SRC_GRAD].sizes[KN_BATCH] * plan->slabs, task, plan);
}

static void describe_channel(scatter_plan *plan) {
    const access *from = &plan->operands[DST_GRAD], *to = &plan->operands[SRC_GRAD];
    plan->places = 1;
    plan->is_flat = true;
    for (int a = KN_WIDTH; a >= KN_DEPTH; a--) {
        const int64_t stride = to->strides[a];
        if (plan->places == 1)
            plan->place_stride = stride;
        plan->is_flat &= to->sizes[a] == 1 || stride == plan->places * plan->place_stride;
        plan->places *= to->sizes[a];
        kn_nest_add(&plan->outputs,
                    (kn_loop){kn_max(from->sizes[a], 1),
                              {from->strides[a], plan->operands[INDICES].strides[a]}});
    }
    kn_nest_simplify(&plan->outputs);
}

static void describe_operand(scatter_plan *plan, int slot, const kn_geometry *g) {
    const kilnn_tensor *tensor = kn_plan_tensor(&plan->base, slot);
    access *to = &plan->operands[slot];
    kn_image_strides(g, tensor, to->tensor_strides);
    kn_image_strides(g, tensor, to->strides);
    to->sizes[KN_CHANNEL] = g->groups;
    for (int a = 0; a < KN_PLACE_AXES; a++)
        to->sizes[a] = slot == SRC_GRAD ? g->axes[a].input : g->axes[a].output;
    to->is_copied = slot != INDICES && tensor->type != KILNN_F32;
    int64_t floats = 1;
    for (int a = KN_WIDTH; to->is_copied && a >= KN_DEPTH; a--) {
        to->strides[a] = floats;
        to->strides[KN_CHANNEL] = floats *= to->sizes[a];
    }
}

static void choose_slabs(scatter_plan *plan) {
    const access *result = &plan->operands[SRC_GRAD];
    // Threads must not share the cache lines of a channels-last tensor.
    plan->slab = kn_is_channels_last(result->tensor_strides)
                     ? LINE_FLOATS * kn_clamp(result->sizes[KN_BATCH] * result->sizes[KN_CHANNEL] /
                                                  (2 * LINE_FLOATS),
                                              1, 4)
                     : kn_ceil_div(SLAB_FLOATS, plan->places);
    for (access *a = plan->operands; a <= result; a++)
        if (a->is_copied)
            plan->slab =
                kn_clamp(MOST_COPIED_FLOATS / kn_max(a->strides[KN_CHANNEL], 1), 1, plan->slab);
    for (access *a = plan->operands; a <= result; a++)
        if (a->is_copied)
            a->copy_at = kn_reserve(&plan->base.thread_bytes, plan->slab * a->strides[KN_CHANNEL],
                                    sizeof(float));
    plan->slabs = kn_ceil_div(result->sizes[KN_CHANNEL], plan->slab);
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
        describe_operand(plan, slot, geometry);
    describe_channel(plan);
    choose_slabs(plan);
    base->cycles = 0.15 * (double)kn_element_count(&args->src_grad) +
                   2 * (double)kn_element_count(&args->dst_grad);
    base->kernel = "scatter";
    base->run = run_scatter;
    return kn_plan_finish(base, result);
}
