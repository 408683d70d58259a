// Taking a block's lines through the kernels along the channels.
#include "kernels/tap_rows.h"
#include "ops/taps/plan.h"

#include <string.h>

typedef struct walk {
    const kn_tap_block *block;
    const kn_pixel_kernels *kernels;
    int64_t bytes; // of an element
    kn_pixel_line line;
} walk;

// Where windows overlap, each column is joined once, into the room, for all that hold it.
typedef struct passes {
    kn_pixel_line down, across;
    kn_taps column;
} passes;

static float lowest_byte(kilnn_type type) {
    return type == KILNN_S8 ? INT8_MIN : 0;
}

static kn_tap_meaning meaning_of(kn_pixel_method method, const kn_tap_codings *codings) {
    const kilnn_type type = codings->src.type;
    const uint32_t signs = type == KILNN_S8 ? 0x80808080 : type == KILNN_S32 ? 0x80000000 : 0;
    const bool is_reversed = method <= KN_LOCATED && codings->src.scale < 0;
    kn_tap_meaning m = {is_reversed ? ~signs : signs, type == KILNN_F16 ? 0xfc00fc00 : 0xff80ff80,
                        .scale = 1};
    if (method > KN_LOCATED && kn_is_in(type, KN_BYTES)) {
        m.zero_point = codings->src.zero_point - lowest_byte(type);
        m.lowest = lowest_byte(type) - codings->dst.zero_point;
        m.dst_zero_point = (int32_t)codings->dst.zero_point;
        m.scale = (double)codings->src.scale / codings->dst.scale;
    }
    return m;
}

static void run_line(const kn_line_functions *functions, bool is_deep, const kn_pixel_line *l) {
    const kn_line_pair *pair = is_deep ? &functions->deep : &functions->shallow;
    if ((l->channels < functions->lanes ? pair->partial : pair->whole)(l))
        kn_tap_pixels()->compare_with_care(l);
}

static void start_passes(const walk *w, passes *p) {
    static const kn_tap_row only_row = {.weight = 1};
    const kn_tap_axis *height = &w->block->axes[1];
    p->down = p->across = w->line;
    p->down.taps = &p->column;
    p->down.pixels = 1;
    p->down.streams = false;
    p->down.tap_stride = height->step * w->block->src_strides.axes[1];
    p->down.weight_step = height->weight_step;
    p->across.rows = &only_row;
    p->across.row_count = 1;
}

// The taps of the way down are those along the height, and its rows those along the depth.
static void list_columns(const walk *w, passes *p, int64_t z, int64_t y) {
    const kn_tap_block *b = w->block;
    const kn_tap_axis *depth = &b->axes[0];
    const kn_taps *deep = depth->taps + b->start[0] + z, *high = b->axes[1].taps + b->start[1] + y;
    p->column = (kn_taps){0, high->count, high->weights, 1, .run = 1};
    p->down.row_count = deep->count;
    for (int64_t i = 0; i < deep->count; i++) {
        b->rows[i].offset =
            line_offset(&b->src_strides, deep->first + i * depth->step, high->first);
        b->rows[i].weight = deep->weights[i * depth->weight_step];
    }
    p->across.divisor = deep->divisor * high->divisor;
}

static void join_columns(const walk *w, passes *p, const char *src, int64_t columns) {
    const int64_t channels = p->across.channels, stride = w->line.src_stride;
    const int64_t together = stride == channels ? columns : 1;
    p->down.channels = channels * together;
    for (int64_t x = 0; x < columns; x += together) {
        p->down.src = src + x * stride * w->bytes;
        p->down.dst = (char *)w->line.room + x * channels * w->bytes;
        run_line(&w->kernels->columns, false, &p->down);
    }
}

static int64_t columns_of(const kn_taps *taps, int64_t pixels) {
    return taps[pixels - 1].first + taps[pixels - 1].count - taps->first;
}

static void run_slice(const walk *w, passes *p, int64_t channel) {
    const kn_pixel_line *l = &w->line;
    const int64_t pixel_bytes = p->across.channels * w->bytes;
    p->across.src_stride = p->across.tap_stride = p->across.channels;
    for (int64_t x = 0, pixels = l->pixels; x < l->pixels; x += pixels) {
        const kn_taps *taps = l->taps + x;
        pixels = kn_min(pixels, l->pixels - x);
        while (columns_of(taps, pixels) * pixel_bytes > KN_TAP_ROOM)
            pixels = (pixels + 1) / 2;
        join_columns(w, p, l->src + (taps->first * l->src_stride + channel) * w->bytes,
                     columns_of(taps, pixels));
        p->across.src = (char *)l->room - taps->first * pixel_bytes;
        p->across.dst = l->dst + (x * l->dst_stride + channel) * w->bytes;
        p->across.taps = taps;
        p->across.pixels = pixels;
        run_line(&w->kernels->line, false, &p->across);
    }
}

static void run_passes(const walk *w, passes *p) {
    const int64_t channels = w->line.channels, most = KN_TAP_SLICE >> w->bytes / 2;
    for (int64_t channel = 0; channel < channels; channel += most) {
        p->across.channels =
            kn_clamp(channels - channel, kn_min(w->kernels->line.lanes, channels), most);
        run_slice(w, p, kn_min(channel, channels - p->across.channels));
    }
}

static void list_windows(walk *w, int64_t plane, int64_t z, int64_t y) {
    const kn_tap_block *b = w->block;
    const tap_line line = list_rows(b->kind, b, plane, z, y);
    if (b->indices)
        w->line.indices = b->indices + line.index_offset * b->index_bytes;
    w->line.row_count = line.rows;
    w->line.divisor = line.divisor;
    w->line.place = line.place + b->start[KN_TAP_WIDTH];
}

static void run_phases(walk *w) {
    kn_pixel_line *l = &w->line;
    const int64_t pixels = l->pixels, stride = l->dst_stride, phases = kn_min(l->period, pixels);
    l->dst_stride *= l->period;
    for (int64_t phase = 0; phase < phases; phase++) {
        l->pixels = kn_ceil_div(pixels - phase, l->period);
        run_line(&w->kernels->line, w->kernels->order == KN_BY_ROWS, l);
        l->taps++;
        l->place++;
        l->dst += stride * w->bytes;
    }
    l->taps -= phases;
    l->dst -= phases * stride * w->bytes;
    l->dst_stride = stride;
    l->pixels = pixels;
}

static void do_lines(walk *w, passes *p, int64_t copies) {
    kn_pixel_line *l = &w->line;
    if (p)
        run_passes(w, p);
    else if (l->period > 1)
        run_phases(w);
    else
        run_line(&w->kernels->line, w->kernels->order == KN_BY_ROWS, l);
    for (int64_t i = 1; i < copies; i++)
        memcpy(l->dst + i * w->block->dst_strides.axes[1] * w->bytes, l->dst,
               (size_t)(l->pixels * l->channels * w->bytes));
}

static bool has_whole_cache_lines(const walk *w) {
    const kn_tap_strides *strides = &w->block->dst_strides;
    const int64_t all = strides->plane | strides->axes[0] | strides->axes[1] | strides->axes[2] |
                        w->block->channels;
    return ((uintptr_t)w->block->dst_bytes | (uintptr_t)(all * w->bytes)) % KN_CACHE_LINE == 0;
}

static void run_lines(walk *w) {
    const kn_tap_block *b = w->block;
    kn_pixel_line *l = &w->line;
    const bool may_copy = l->dst_stride == l->channels && !l->streams;
    passes both, *p = w->kernels->order == KN_BY_COLUMNS ? &both : NULL;
    if (p)
        start_passes(w, p);
    int64_t plane = 0;
    FOR_LINES (b, plane, 1, z, y) {
        l->src = b->src_bytes + plane * b->src_strides.plane * w->bytes;
        l->dst = b->dst_bytes +
                 (plane * b->dst_strides.plane + line_offset(&b->dst_strides, z, y)) * w->bytes;
        if (p)
            list_columns(w, p, z, y);
        else
            list_windows(w, plane, z, y);
        const int64_t copies = may_copy ? equal_lines(b->kind, b, y) : 1;
        do_lines(w, p, copies);
        y += copies - 1;
    }
}

void kn_run_pixels(const kn_tap_plan *plan, const kn_tap_block *b, const kn_tap_codings *codings,
                   char *scratch) {
    const kilnn_type type = codings->src.type;
    const kn_tap_axis *width = &b->axes[KN_TAP_WIDTH];
    walk w = {b,
              type == KILNN_F32 ? &plan->floats : &plan->narrow,
              kn_type_bytes(type),
              {.rows = b->rows,
               .taps = width->taps + b->start[KN_TAP_WIDTH],
               .pixels = b->size[KN_TAP_WIDTH],
               .channels = b->channels,
               .src_stride = b->src_strides.axes[KN_TAP_WIDTH],
               .tap_stride = width->step * b->src_strides.axes[KN_TAP_WIDTH],
               .dst_stride = b->dst_strides.axes[KN_TAP_WIDTH],
               .index_stride = b->index_strides.axes[KN_TAP_WIDTH],
               .step = width->step,
               .period = width->period,
               .weight_step = width->weight_step,
               .index_bytes = b->index_bytes,
               .fetches_ahead = plan->has_large_source,
               .meaning = meaning_of(plan->pixel_method, codings),
               .room = scratch + plan->room_at}};
    // A tile in scratch space is not the result.
    w.line.streams = plan->streams && (type != KILNN_F32 || !plan->values.is_staged) &&
                     has_whole_cache_lines(&w);
    run_lines(&w);
    if (w.line.streams)
        kn_tap_pixels()->end_streams();
}
