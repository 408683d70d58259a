// Taking each tile through a kernel.
#include "ops/taps/plan.h"

#include <math.h>

// The image axes from the outermost of a tile to its innermost, planar and interleaved.
static const int orders[2][KN_IMAGE_AXES] = {{KN_BATCH, KN_CHANNEL, KN_DEPTH, KN_HEIGHT, KN_WIDTH},
                                             {KN_BATCH, KN_DEPTH, KN_HEIGHT, KN_WIDTH, KN_CHANNEL}};

typedef struct job {
    kn_tiling tiling;
    kn_tap_codings codings;
} job;

// One operand as the kernel sees it for a tile.
typedef struct view {
    char *data;
    const int64_t *strides;
} view;

typedef struct tile {
    const kn_tap_plan *plan;
    const kn_task_range *range;
    const kn_tap_codings *codings;
    const kn_tap_block *block;
    int64_t moved;          // the source, by folds
    kn_tap_span width_span; // of the strip
    int64_t span_strides[KN_IMAGE_AXES];
    kn_box box;                     // by image axis
    int64_t strides[KN_IMAGE_AXES]; // of what is staged
} tile;

static void find_tile(tile *t, const kn_tiling *tiling, int64_t strip, int64_t index) {
    const kn_tap_plan *plan = t->plan;
    kn_box cut;
    kn_tiling_box(tiling, index, &cut);
    t->box.start[KN_WIDTH] = strip * plan->strip;
    t->box.size[KN_WIDTH] =
        kn_min(plan->strip, kn_unfolded_size(plan, KN_WIDTH) - strip * plan->strip);
    int64_t volume = 1;
    for (int i = KN_IMAGE_AXES - 1, next = tiling->rank; i >= 0; i--) {
        int a = orders[plan->is_interleaved][i];
        if (a != KN_WIDTH) {
            t->box.start[a] = cut.start[--next];
            t->box.size[a] = cut.size[next];
        }
        t->strides[a] = volume;
        volume *= t->box.size[a];
    }
}

static view read_view(const tile *t, int slot, const int64_t *strides, int64_t bytes) {
    // An empty tensor has no taps, but its address is still formed.
    static const int64_t nothing[KN_MOST_LANES];
    char *data = t->range->run->data[slot];
    if (!data)
        return (view){(char *)nothing, nothing};
    const int64_t *start = t->box.start;
    const int64_t plane =
        start[KN_BATCH] * strides[KN_BATCH] + start[KN_CHANNEL] * strides[KN_CHANNEL];
    return (view){data + (plane + t->moved) * bytes, strides};
}

static void copy_source(const tile *t, const int64_t *sizes, int64_t offset, view to) {
    const kn_coding coding = t->codings->src;
    const view from =
        read_view(t, KN_TAP_FROM, t->plan->source.strides, kn_type_bytes(coding.type));
    kn_recode_box(KN_IMAGE_AXES, sizes, kn_plain(to.data, KILNN_F32), to.strides,
                  kn_coded_at((kn_coded){from.data, coding}, offset), from.strides);
}

static view transposed_images(const tile *t) {
    const kn_tap_plan *plan = t->plan;
    const int64_t *image = plan->source.sizes;
    const int64_t sizes[KN_IMAGE_AXES] = {1, image[KN_DEPTH], image[KN_HEIGHT], image[KN_WIDTH],
                                          t->box.size[KN_CHANNEL]};
    const view to = {t->range->scratch + plan->source.tile_at, plan->src_strides};
    copy_source(t, sizes, 0, to);
    return to;
}

// The view starts where the planes' first pixels would be.
static view converted_spans(tile *t) {
    const kn_tap_plan *plan = t->plan;
    int64_t sizes[KN_IMAGE_AXES], volume = 1, source_offset = 0, skipped = 0;
    for (int i = KN_IMAGE_AXES - 1; i >= 0; i--) {
        const int a = orders[plan->is_interleaved][i];
        kn_tap_span span = {0, t->box.size[a]};
        if (a == KN_WIDTH)
            span = t->width_span;
        else if (a != KN_BATCH && a != KN_CHANNEL)
            span = kn_span_read(plan, a - KN_DEPTH, t->block->start[a - KN_DEPTH], t->box.size[a]);
        source_offset += span.start * plan->source.strides[a];
        skipped += span.start * volume;
        t->span_strides[a] = volume;
        volume *= sizes[a] = span.end - span.start;
    }
    view to = {t->range->scratch + plan->source.tile_at, t->span_strides};
    if (volume)
        copy_source(t, sizes, source_offset, to);
    to.data -= skipped * (int64_t)sizeof(float);
    return to;
}

static view source_view(tile *t) {
    if (t->plan->source.copy == KN_NOT_COPIED)
        return read_view(t, KN_TAP_FROM, t->plan->src_strides, sizeof(float));
    return t->plan->source.copy == KN_CONVERTED_SPANS ? converted_spans(t) : transposed_images(t);
}

static view tensor_view(const tile *t, int slot, const int64_t *strides, int64_t bytes) {
    view result = {t->range->run->data[slot], strides};
    for (int a = 0; a < KN_IMAGE_AXES; a++)
        result.data += t->box.start[a] * strides[a] * bytes;
    return result;
}

static view written_view(const tile *t, int slot, const kn_tap_target *target, int64_t bytes) {
    if (target->is_staged)
        return (view){t->range->scratch + target->tile_at, t->strides};
    return tensor_view(t, slot, target->strides, bytes);
}

static void *place(const tile *t, view v, int64_t image, int64_t bytes, kn_tap_strides *strides) {
    *strides = (kn_tap_strides){v.strides[t->plan->is_interleaved ? KN_BATCH : KN_CHANNEL],
                                {v.strides[KN_DEPTH], v.strides[KN_HEIGHT], v.strides[KN_WIDTH]}};
    return v.data + image * v.strides[KN_BATCH] * bytes;
}

static void compute(tile *t, kn_tap_block *b) {
    const kn_tap_plan *plan = t->plan;
    const view src = source_view(t);
    const view dst = written_view(t, KN_TAP_TO, &plan->values, sizeof(float));
    const kn_tap_codings floats = {kn_plain_coding(KILNN_F32), kn_plain_coding(KILNN_F32)};
    view indices = {0};
    if (b->kind == KN_TAP_ROUTE)
        indices = read_view(t, KN_TAP_INDICES, plan->indices.strides, b->index_bytes);
    else if (b->kind == KN_TAP_ARGMAX)
        indices = written_view(t, KN_TAP_INDICES, &plan->indices, b->index_bytes);
    for (int64_t i = 0; i < (plan->is_interleaved ? 1 : t->box.size[KN_BATCH]); i++) {
        b->src = place(t, src, i, sizeof(float), &b->src_strides);
        b->dst = place(t, dst, i, sizeof(float), &b->dst_strides);
        if (indices.data)
            b->indices = place(t, indices, i, b->index_bytes, &b->index_strides);
        if (plan->kernel)
            plan->kernel->run[b->kind](b);
        else
            kn_run_pixels(plan, b, &floats, t->range->scratch);
    }
}

static void store_without_tail(const tile *t) {
    const kn_tap_target *target = &t->plan->values;
    const kn_coding coding = t->codings->dst;
    const view to = tensor_view(t, KN_TAP_TO, target->strides, kn_type_bytes(coding.type));
    kn_recode_box(KN_IMAGE_AXES, t->box.size, (kn_coded){to.data, coding}, to.strides,
                  kn_plain(t->range->scratch + target->tile_at, KILNN_F32), t->strides);
}

static void store_through_tail(const tile *t) {
    const kn_tap_plan *plan = t->plan;
    kn_box box;
    int64_t strides[KN_IMAGE_AXES];
    for (int a = 0; a < KN_IMAGE_AXES; a++) {
        int axis = plan->tensor_axes[a];
        if (axis < 0)
            continue;
        box.start[axis] = t->box.start[a];
        box.size[axis] = t->box.size[a];
        strides[axis] = t->strides[a];
    }
    char *scratch = t->range->scratch;
    kn_tail_store(&plan->tail, t->range->run, &box, (float *)(scratch + plan->values.tile_at),
                  strides, scratch);
}

static void store_indices(const tile *t) {
    const kn_tap_target *target = &t->plan->indices;
    const int bytes = t->plan->block.index_bytes;
    kn_nest nest;
    kn_nest_clear(&nest);
    for (int a = 0; a < KN_IMAGE_AXES; a++)
        kn_nest_add(&nest, (kn_loop){t->box.size[a], {target->strides[a], t->strides[a]}});
    kn_copy_elements(tensor_view(t, KN_TAP_INDICES, target->strides, bytes).data,
                     t->range->scratch + target->tile_at, &nest, bytes);
}

static void task(const kn_task_range *range, const void *context) {
    const job *work = context;
    const kn_tiling *tiling = &work->tiling;
    const kn_tap_plan *plan = (const kn_tap_plan *)range->run->plan;
    const int64_t tiles = kn_tiling_count(tiling);
    kn_tap_block block = plan->block;
    tile t = {.plan = plan, .range = range, .codings = &work->codings, .block = &block};
    block.rows = (kn_tap_row *)(range->scratch + plan->rows_at);
    for (int64_t item = range->begin; item < range->end; item++) {
        find_tile(&t, tiling, item / tiles, item % tiles);
        block.planes = t.box.size[plan->is_interleaved ? KN_BATCH : KN_CHANNEL];
        block.channels = plan->is_interleaved ? t.box.size[KN_CHANNEL] : 1;
        t.moved = kn_place_block(plan, &t.box, &block);
        const bool starts_strip = item == range->begin || item % tiles == 0;
        if (starts_strip && plan->source.copy == KN_CONVERTED_SPANS)
            t.width_span =
                kn_span_read(plan, KN_TAP_WIDTH, block.start[KN_TAP_WIDTH], t.box.size[KN_WIDTH]);
        if (starts_strip && plan->method == KN_ALONG_OUTPUTS)
            block.vectors = kn_list_picks(plan, &block, range->scratch);
        compute(&t, &block);
        if (plan->tail.count)
            store_through_tail(&t);
        else if (plan->values.is_staged)
            store_without_tail(&t);
        if (plan->indices.is_staged)
            store_indices(&t);
    }
}

static kn_tap_codings codings_of(const kn_run *run) {
    kn_coding src = kn_coding_of(run, KN_TAP_FROM), dst = kn_coding_of(run, KN_TAP_TO);
    if (!((const kn_tap_plan *)run->plan)->tail.count)
        kn_cancel_shared_scale(&src, &dst);
    return (kn_tap_codings){src, dst};
}

void kn_taps_run(const kn_run *run) {
    const kn_tap_plan *plan = (const kn_tap_plan *)run->plan;
    job work = {plan->tiling, codings_of(run)};
    if (plan->has_narrow_kernel && kn_try_narrow_kernel(run, &work.codings))
        return;
    kn_tiling_balance(&work.tiling, (double)plan->strips, run->threads);
    kn_parallel(run, kn_tiling_count(&work.tiling) * plan->strips, task, &work);
}
