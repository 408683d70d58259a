// The 3x3 kernel of depthwise_words.h, in a kernel file that has included slide_tiles.h and then
// defined:
//
//   column_words, load_column(f, ...)   the inputs of four lines, or for a stride of 2, of three
//   filter, load_filter(image, ...)    for one vector of channels, with the sums' `start`
//   add_column(sums, inputs, f, x, line)
//   padding_word(coding)               four bytes of src that stand for zero
#ifndef KN_KERNELS_DEPTHWISE_COLUMNS_H
#define KN_KERNELS_DEPTHWISE_COLUMNS_H

#include "kernels/depthwise_ahead.h"

enum {
    // Channels are walked inside strips of this many pixels, so that memory is used in order.
    STRIP = 64
};

// A strip of one line of outputs, or of two if the stride is 1.
typedef struct strip {
    const char *rows[4]; // null for padding
    char *dst;
    int64_t pixels;
    bool lacks_first, lacks_last, has_second_line;
} strip;

// Where the next column is read. Padding is one vector that is read again and again.
typedef struct reader {
    const char *rows[4];
    int64_t steps[4];
} reader;

KN_INLINE column_words next_column(reader *r, const filter *f, int stride, int lanes) {
    const column_words next = load_column(f, r->rows, 5 - stride, lanes);
    FOR_UP_TO (y, 5 - stride, 4)
        r->rows[y] += r->steps[y];
    return next;
}

// Each column goes into the three outputs that read it, so the sums pass from one variable to the
// next.
KN_INLINE void slide(const kn_depthwise_image *p, const strip *s, const void *padding,
                     int64_t channel, int stride, kilnn_type type, int lanes) {
    const int64_t in_bytes = kn_type_bytes(SLIDE_TYPE), out_bytes = kn_type_bytes(type);
    const int lines = 3 - stride;
    const filter f = load_filter(p, channel, lanes);
    const kn_finish *finish = &p->finish;
    const vec scale =
        finish->scales ? vec_load_words(finish->scales + channel, lanes) : vec_splat(1);
    const vec bias =
        finish->bias ? vec_load_words(finish->bias + channel, lanes) : vec_splat(-0.0F);
    reader r;
    const char *padded[4];
    FOR_EACH (y, 4) {
        padded[y] = padding;
        r.rows[y] = s->rows[y] ? s->rows[y] + channel * in_bytes : padding;
        r.steps[y] = s->rows[y] ? p->src_step[1] * in_bytes : 0;
    }
    const column_words nothing = load_column(&f, padded, 5 - stride, VEC_LANES);
    column_words c = s->lacks_first ? nothing : next_column(&r, &f, stride, lanes);
    vec one[2], two[2];
    FOR_UP_TO (line, lines, 2)
        one[line] = add_column(f.start, c, &f, 0, line);
    if (stride == 1) {
        c = next_column(&r, &f, stride, lanes);
        FOR_EACH (line, 2) {
            two[line] = add_column(one[line], c, &f, 1, line);
            one[line] = add_column(f.start, c, &f, 0, line);
        }
    }
    char *to = s->dst + channel * out_bytes;
    for (int64_t left = s->pixels; left > 0; left--, to += p->dst_step[1] * out_bytes) {
        if (stride == 2)
            two[0] = add_column(one[0], next_column(&r, &f, stride, lanes), &f, 1, 0);
        c = left == 1 && s->lacks_last ? nothing : next_column(&r, &f, stride, lanes);
        FOR_UP_TO (line, lines, 2) {
            const vec sums = add_column(two[line], c, &f, 2, line);
            if (stride == 1)
                two[line] = add_column(one[line], c, &f, 1, line);
            one[line] = add_column(f.start, c, &f, 0, line);
            if (line == 0 || s->has_second_line)
                store_pixel(finish, scale, bias, type, to + line * p->dst_step[0] * out_bytes, sums,
                            lanes);
        }
    }
}

KN_INLINE strip strip_at(const kn_depthwise_image *p, int64_t y, int64_t x, int64_t end, int stride,
                         kilnn_type type) {
    const int64_t lines = kn_min(3 - stride, p->outputs[0] - y);
    strip s = {.dst = kn_element_at(p->dst_data, type, y * p->dst_step[0] + x * p->dst_step[1]),
               .pixels = end - x,
               .lacks_first = p->lacks_first[1] && x == 0,
               .lacks_last = p->lacks_last[1] && end == p->outputs[1],
               .has_second_line = lines == 2};
    const int64_t first = p->lacks_first[0] && y == 0;
    const int64_t last = lines + 1 - (p->lacks_last[0] && y + lines == p->outputs[0]);
    const int64_t at =
        p->src_origin + y * stride * p->src_step[0] + (x * stride + s.lacks_first) * p->src_step[1];
    FOR_EACH (i, 4)
        s.rows[i] = i >= first && i <= last
                        ? kn_element_at(p->src_data, SLIDE_TYPE, at + i * p->src_step[0])
                        : NULL;
    return s;
}

KN_INLINE void multiply_image(const kn_depthwise_image *image, int stride, kilnn_type type) {
    const kn_depthwise_image p = *image;
    const ivec padding = (ivec){0} + padding_word(&p.src_coding);
    const int64_t strips = kn_ceil_div(p.outputs[1], STRIP),
                  width = kn_ceil_div(p.outputs[1], strips);
    const int64_t whole = p.channels - p.channels % VEC_LANES;
    stream ahead = lines_ahead(&p, kn_type_bytes(SLIDE_TYPE), 3 - stride,
                               strips * kn_max(whole / VEC_LANES, 1));
    for (int64_t y = 0; y < p.outputs[0]; y += 3 - stride) {
        for (int64_t x = 0; x < p.outputs[1]; x += width) {
            const strip s = strip_at(&p, y, x, kn_min(x + width, p.outputs[1]), stride, type);
            for (int64_t channel = 0; channel < whole; channel += VEC_LANES) {
                fetch_shares(&ahead, 1);
                slide(&p, &s, &padding, channel, stride, type, VEC_LANES);
            }
            if (whole < p.channels)
                slide(&p, &s, &padding, whole, stride, type, (int)(p.channels - whole));
        }
    }
}

#define DEFINE_LOOPS(name, stride, type)                                          \
    static __attribute__((noinline)) void name(const kn_depthwise_image *image) { \
        multiply_image(image, stride, type);                                      \
    }

DEFINE_LOOPS(dense_to_f32, 1, KILNN_F32)
DEFINE_LOOPS(dense_to_narrow, 1, SLIDE_TYPE)
DEFINE_LOOPS(strided_to_f32, 2, KILNN_F32)
DEFINE_LOOPS(strided_to_narrow, 2, SLIDE_TYPE)

static void multiply_3x3(const kn_depthwise_image *image) {
    if (image->finish.coding.type == KILNN_F32)
        (image->stride == 1 ? dense_to_f32 : strided_to_f32)(image);
    else
        (image->stride == 1 ? dense_to_narrow : strided_to_narrow)(image);
}

#endif
