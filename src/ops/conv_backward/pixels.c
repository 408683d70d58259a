// Reading the two images of a weight gradient, in place or staged in scratch space.
#include "ops/conv_backward/gradient.h"
#include "ops/shared/recode.h"

#include <math.h>
#include <string.h>

static int64_t image_size(const kn_geometry *g, int slot, int axis) {
    return slot == KN_SLOT_FINE ? g->axes[axis].input : g->axes[axis].output;
}

void kn_window_region(const kn_geometry *g, const kn_box *box, kn_box *region) {
    for (int a = 0; a < KN_PLACE_AXES; a++) {
        region->start[a] = box->start[a] * g->axes[a].stride - g->axes[a].before;
        region->size[a] = kn_window_span(&g->axes[a], box->size[a]);
    }
}

kn_box kn_inside_region(const kn_geometry *g, const kn_box *box) {
    kn_box region = {0};
    kn_window_region(g, box, &region);
    for (int a = 0; a < KN_PLACE_AXES; a++)
        kn_clip_to_input(&region, g, a);
    return region;
}

int64_t kn_padded_pixels(const kn_geometry *g, const int64_t *sizes) {
    int64_t pixels = 1;
    for (int a = 0; a < KN_PLACE_AXES; a++)
        pixels = kn_saturating_mul(pixels, kn_window_span(&g->axes[a], sizes[a]));
    return pixels;
}

void kn_clip_to_tap(const kn_axis *axis, int64_t place, kn_box *box, int a) {
    int64_t first = axis->before - place, end = first + axis->input;
    if (axis->stride > 1) {
        first = kn_ceil_div(first, axis->stride);
        end = kn_ceil_div(end, axis->stride);
    }
    end = kn_min(end, box->start[a] + box->size[a]);
    box->start[a] = kn_max(first, box->start[a]);
    box->size[a] = kn_max(end - box->start[a], 0);
}

kn_box kn_pixels_under(const kn_geometry *g, const int64_t *place, const kn_box *box) {
    kn_box inside = *box;
    for (int a = KN_DEPTH; a < KN_PLACE_AXES; a++)
        kn_clip_to_tap(&g->axes[a], place[a], &inside, a);
    return inside;
}

bool kn_reads_padding(const kn_geometry *g) {
    for (const kn_axis *axis = g->axes; axis < g->axes + KN_PLACE_AXES; axis++)
        if (axis->before > 0 || kn_window_span(axis, axis->output) > axis->input)
            return true;
    return false;
}

double kn_inside_share(const kn_geometry *g) {
    double share = 1;
    for (const kn_axis *axis = g->axes; axis < g->axes + KN_PLACE_AXES; axis++) {
        const double outputs = (double)kn_ceil_div(axis->before, axis->stride);
        const double taps = (double)kn_ceil_div(axis->before, axis->dilation);
        const double outside = outputs * taps + fmax(outputs, taps); // at both ends
        share *= fmax(1 - outside / (double)axis->kernel / (double)axis->output, 0.3);
    }
    return share;
}

double kn_pixel_staging_cycles(const kn_geometry *g, int slot, int64_t channels) {
    const bool is_fine = slot == KN_SLOT_FINE;
    const int64_t *strides = is_fine ? g->src_strides : g->dst_strides;
    const double pixels = is_fine ? kn_input_pixels(g) : kn_output_pixels(g);
    if (kn_is_channels_last(strides) && strides[KN_WIDTH] == channels)
        return pixels * (double)channels * KN_CONVERT_CYCLES;
    if (kn_is_channels_last(strides))
        return pixels * fmax((double)channels * KN_CONVERT_CYCLES,
                             2 + 60 / (double)image_size(g, slot, KN_WIDTH));
    const double per_element = KN_TRANSPOSE_CYCLES * (strides[KN_WIDTH] == 1 ? 1 : 4);
    return pixels * ((double)channels + 4) * per_element;
}

kn_pixels kn_pixels_in_place(const kn_gradient_work *work, int slot, int64_t channel) {
    const kn_geometry *g = &work->plan->geometry;
    kn_pixels pixels = {0};
    memcpy(pixels.strides, slot == KN_SLOT_FINE ? g->src_strides : g->dst_strides,
           sizeof pixels.strides);
    pixels.elements =
        kn_element_at(work->run->data[slot], kn_plan_tensor(&work->plan->base, slot)->type,
                      channel * pixels.strides[KN_CHANNEL]);
    return pixels;
}

kn_pixels kn_stage_region(const kn_gradient_work *work, int slot, const kn_box *region,
                          int64_t column_step, void *to, const int64_t *strides, int64_t room) {
    kn_pixels from = kn_pixels_in_place(work, slot, region->start[KN_CHANNEL]);
    int64_t sizes[KN_IMAGE_AXES] = {[KN_CHANNEL] = region->size[KN_CHANNEL]}, to_offset = 0;
    bool has_padding = false;
    for (int a = 0; a < KN_PLACE_AXES; a++) {
        const int64_t step = a == KN_WIDTH ? column_step : 1, start = region->start[a];
        const int64_t skipped = start < 0 ? kn_ceil_div(-start, step) : 0;
        const int64_t end = kn_ceil_div(image_size(&work->plan->geometry, slot, a) - start, step);
        sizes[a] = kn_max(kn_min(end, region->size[a]) - skipped, 0);
        has_padding |= sizes[a] < region->size[a];
        if (sizes[a] == 0)
            break;
        from.origin += (start + skipped * step) * from.strides[a];
        from.strides[a] *= sizes[a] > 1 ? step : 0;
        to_offset += skipped * strides[a];
    }
    const kilnn_type type = work->plan->pixel_type;
    const kn_coded image = kn_plain(from.elements, kn_plan_tensor(&work->plan->base, slot)->type);
    if (has_padding)
        memset(to, 0, (size_t)(room * kn_type_bytes(type)));
    if (kn_volume(KN_PLACE_AXES, sizes) > 0)
        kn_recode_box(KN_IMAGE_AXES, sizes, kn_coded_at(kn_plain(to, type), to_offset), strides,
                      kn_coded_at(image, from.origin), from.strides);
    kn_pixels staged = {.elements = to, .origin = -kn_place_offset(region->start, strides)};
    memcpy(staged.strides, strides, sizeof staged.strides);
    return staged;
}

kn_pixels kn_open_pixels(const kn_gradient_work *work, int slot, int64_t channel, int64_t count) {
    const kn_gradient_plan *plan = work->plan;
    const bool is_fine = slot == KN_SLOT_FINE;
    if (!(is_fine ? plan->stages_fine : plan->stages_coarse))
        return kn_pixels_in_place(work, slot, channel);
    kn_box region = work->box;
    if (is_fine && plan->joins_taps)
        kn_window_region(&plan->geometry, &work->box, &region);
    else if (is_fine)
        region = kn_inside_region(&plan->geometry, &work->box);
    region.start[KN_CHANNEL] = channel;
    region.size[KN_CHANNEL] = count;
    int64_t strides[KN_IMAGE_AXES] = {[KN_CHANNEL] = 1}, room = kn_pixel_pitch(count);
    for (int a = KN_WIDTH; a >= 0; a--) {
        strides[a] = room;
        room *= region.size[a];
    }
    char *to = work->scratch + (is_fine ? plan->at.fine : plan->at.coarse);
    return kn_stage_region(work, slot, &region, 1, to, strides, room);
}

void kn_reserve_pixels(kn_gradient_plan *plan, int slot, const int64_t *sizes, int64_t channels) {
    const kn_geometry *g = &plan->geometry;
    const bool is_fine = slot == KN_SLOT_FINE;
    int64_t pixels = 1;
    for (int a = 0; a < KN_PLACE_AXES; a++)
        pixels *=
            is_fine ? kn_min(kn_window_span(&g->axes[a], sizes[a]), g->axes[a].input) : sizes[a];
    if (is_fine && plan->joins_taps)
        pixels = kn_padded_pixels(g, sizes);
    const int64_t most_pitch = channels < 256 ? channels : channels + 16;
    *(is_fine ? &plan->stages_fine : &plan->stages_coarse) = true;
    *(is_fine ? &plan->at.fine : &plan->at.coarse) =
        kn_reserve(&plan->base.thread_bytes, pixels, most_pitch * kn_type_bytes(plan->pixel_type));
}

void kn_reserve_channels_last(kn_gradient_plan *plan, const int64_t *sizes, int64_t fine_channels,
                              int64_t coarse_channels) {
    if (!kn_is_channels_last(plan->geometry.src_strides) || kn_converts(plan, KN_SLOT_FINE))
        kn_reserve_pixels(plan, KN_SLOT_FINE, sizes, fine_channels);
    if (!kn_is_channels_last(plan->geometry.dst_strides) || kn_converts(plan, KN_SLOT_COARSE))
        kn_reserve_pixels(plan, KN_SLOT_COARSE, sizes, coarse_channels);
}

kn_walk kn_coarse_walk(const kn_pixels *coarse, const kn_box *box) {
    kn_walk walk = {.first = coarse->origin + kn_place_offset(box->start, coarse->strides)};
    memcpy(walk.steps, coarse->strides, sizeof walk.steps);
    return walk;
}

kn_walk kn_fine_walk(const kn_geometry *g, const kn_pixels *fine, const kn_box *box) {
    kn_walk walk = {.first = fine->origin};
    for (int a = 0; a < KN_PLACE_AXES; a++) {
        walk.first += (box->start[a] * g->axes[a].stride - g->axes[a].before) * fine->strides[a];
        walk.steps[a] = box->size[a] > 1 ? g->axes[a].stride * fine->strides[a] : 0;
    }
    return walk;
}

void kn_list_rows(const kn_gradient_work *work, const int64_t *sizes, const kn_walk *a,
                  const kn_walk *b, kn_product *product) {
    kn_segment *first = (kn_segment *)(work->scratch + work->plan->at.segments), *next = first;
    const int64_t a_step = a->steps[KN_WIDTH], b_step = b->steps[KN_WIDTH];
    int64_t at[KN_PLACE_AXES] = {0};
    for (at[KN_BATCH] = 0; at[KN_BATCH] < sizes[KN_BATCH] && sizes[KN_WIDTH]; at[KN_BATCH]++) {
        for (at[KN_DEPTH] = 0; at[KN_DEPTH] < sizes[KN_DEPTH]; at[KN_DEPTH]++) {
            kn_segment row = {a->first + kn_place_offset(at, a->steps),
                              b->first + kn_place_offset(at, b->steps), sizes[KN_WIDTH]};
            for (int64_t h = 0; h < sizes[KN_HEIGHT]; h++) {
                if (next > first && row.a == next[-1].a + next[-1].count * a_step &&
                    row.b == next[-1].b + next[-1].count * b_step)
                    next[-1].count += row.count;
                else
                    *next++ = row;
                row.a += a->steps[KN_HEIGHT];
                row.b += b->steps[KN_HEIGHT];
            }
        }
    }
    product->segments = first;
    product->segment_count = next - first;
    product->a_step = a_step;
    product->b_step = b_step;
}

static int64_t channels_of(const kn_geometry *g, int slot) {
    return g->groups * (slot == KN_SLOT_FINE ? g->in_channels : g->out_channels);
}

double kn_bytes_per_pixel(const kn_gradient_plan *plan) {
    const kn_geometry *g = &plan->geometry;
    const double fine = (double)channels_of(g, KN_SLOT_FINE) * kn_input_pixels(g);
    return (fine / kn_output_pixels(g) + (double)kn_coarse_channels(g)) *
           (double)kn_type_bytes(kn_plan_tensor(&plan->base, KN_SLOT_COARSE)->type);
}

bool kn_exceeds_caches(const kn_gradient_plan *plan) {
    return kn_output_pixels(&plan->geometry) * kn_bytes_per_pixel(plan) >
           (double)(8 * kn_process.cpu.l2_bytes);
}

void kn_fetch_pixels(const kn_gradient_work *work, int slot) {
    const kn_geometry *g = &work->plan->geometry;
    const kn_pixels image = kn_pixels_in_place(work, slot, 0);
    const int64_t channels = channels_of(g, slot);
    if (image.strides[KN_WIDTH] != channels || !kn_is_channels_last(image.strides))
        return;
    const kn_box box = slot == KN_SLOT_FINE ? kn_inside_region(g, &work->box) : work->box;
    const int64_t bytes = kn_type_bytes(kn_plan_tensor(&work->plan->base, slot)->type);
    const int64_t first = kn_place_offset(box.start, image.strides);
    int64_t at[KN_PLACE_AXES] = {0};
    for (int64_t slice = 0; slice < box.size[KN_BATCH] * box.size[KN_DEPTH]; slice++) {
        at[KN_BATCH] = slice / box.size[KN_DEPTH];
        at[KN_DEPTH] = slice % box.size[KN_DEPTH];
        for (at[KN_HEIGHT] = 0; at[KN_HEIGHT] < box.size[KN_HEIGHT]; at[KN_HEIGHT]++) {
            // Loads set the hardware's prefetcher going, which prefetch instructions do not.
            const volatile char *data = image.elements;
            const int64_t row = (first + kn_place_offset(at, image.strides)) * bytes;
            for (int64_t i = 0; i < box.size[KN_WIDTH] * channels * bytes; i += KN_CACHE_LINE)
                (void)data[row + i];
        }
    }
}
