// Pooling with vectors along the channels, for a few neighbouring outputs at once.
#include "kernels/tap_steps.h"

enum {
    PIXELS = 4,
    VECTORS = VEC_REGISTERS / 8, // for each of several pixels
    MOST_VECTORS = 8,
    PREFETCH_BYTES = 2048,
    STREAMS = 2, // taps in a chunk of wide pixels, whose lines compete for the same cache sets
    LEAST_CHUNK = 4096,        // floats
    PROBES = VEC_REGISTERS / 8 // independent, to hide the latency of an addition
};

// Some channels of some outputs: for each pixel, `vectors` vectors, the last of `lanes`.
typedef struct patch {
    const tap_line *line;
    const kn_tap_row *rows;
    int64_t row_count;
    const kn_taps *taps; // of the first pixel
    int64_t x, channel;
    int pixels, vectors, lanes;
    bool shares_columns;
    bool is_chunk, resumes, pauses; // between the chunks of a window, dst holds the result so far
    vec *probes;                    // null unless in haste
} patch;

typedef tap_result patch_results[PIXELS][MOST_VECTORS];

#define FOR_PIXELS(i, p) FOR_UP_TO (i, (p).pixels, PIXELS)
#define FOR_VECTORS(v, p) FOR_UP_TO (v, (p).vectors, MOST_VECTORS)

KN_INLINE const float *column_at(const kn_tap_block *b, patch p, int64_t column) {
    return p.line->src + p.channel + column * b->src_strides.axes[KN_TAP_WIDTH];
}

KN_INLINE float *output_at(const kn_tap_block *b, patch p, int pixel) {
    return p.line->dst + (p.x + pixel) * b->dst_strides.axes[KN_TAP_WIDTH] + p.channel;
}

KN_INLINE int lanes_of(patch p, int v) {
    return v == p.vectors - 1 ? p.lanes : VEC_LANES;
}

KN_INLINE vec load_probed(kn_tap_kind kind, patch p, const float *from, int pixel, int v) {
    vec value = load_lanes(from + v * VEC_LANES, lanes_of(p, v));
    if (is_sum(kind))
        return value;
    value = vec_held(value);
    p.probes[(pixel + v) % PROBES] += value;
    return value;
}

KN_INLINE vec join(kn_tap_kind kind, vec total, vec value) {
    return is_sum(kind) ? total + value : vec_max(total, value);
}

KN_INLINE void prefetch_ahead(patch p, const float *const *windows, int64_t at) {
    FOR_PIXELS (i, p) {
        FOR_VECTORS (v, p)
            vec_prefetch_l1((uintptr_t)(windows[i] + at + v * VEC_LANES) + PREFETCH_BYTES);
    }
}

KN_INLINE void take_tap(kn_tap_kind kind, patch p, const float *const *windows, int64_t at,
                        int32_t place, bool is_first, patch_results results) {
    FOR_PIXELS (i, p) {
        FOR_VECTORS (v, p) {
            tap_result *best = &results[i][v];
            const tap_result tap = {load_probed(kind, p, windows[i] + at, i, v), (ivec){0} + place};
            if (is_first && !is_sum(kind) && !p.is_chunk) {
                *best = tap;
                continue;
            }
            if (kind == KN_TAP_ARGMAX)
                best->place = select_result(vec_lt(best->value, tap.value), tap, *best).place;
            best->value = join(kind, best->value, tap.value);
        }
    }
}

// The pixels have equally many taps. Places count from each one's first column.
KN_INLINE void take_windows(kn_tap_kind kind, const kn_tap_block *b, patch p, int64_t count,
                            patch_results results) {
    const int64_t step = b->axes[KN_TAP_WIDTH].step;
    const int64_t stride = step * b->src_strides.axes[KN_TAP_WIDTH];
    const float *windows[PIXELS];
    FOR_PIXELS (i, p)
        windows[i] = column_at(b, p, p.taps[i].first);
    take_tap(kind, p, windows, p.rows->offset, p.rows->place, true, results);
    int64_t t = 1;
    for (const kn_tap_row *row = p.rows; row < p.rows + p.row_count; row++, t = 0) {
        for (int64_t at = row->offset + t * stride; t < count; t++, at += stride) {
            KN_OPAQUE(at);
            // Finding places takes so many instructions that too few loads would be in flight.
            if (kind == KN_TAP_ARGMAX && p.vectors == VECTORS && t > 0)
                prefetch_ahead(p, windows, at);
            take_tap(kind, p, windows, at, (int32_t)(row->place + t * step), false, results);
        }
    }
}

// Where windows overlap, each column is reduced once for all that hold it.
KN_INLINE void take_columns(kn_tap_kind kind, const kn_tap_block *b, patch p,
                            patch_results results) {
    const int64_t end = p.taps[p.pixels - 1].first + p.taps[p.pixels - 1].count;
    for (int64_t x = p.taps->first; x < end; x++) {
        const float *top = column_at(b, p, x);
        vec column[MOST_VECTORS];
        FOR_VECTORS (v, p)
            column[v] = load_probed(kind, p, top + p.rows->offset, 0, v);
        KN_NO_UNROLL
        for (int64_t row = 1; row < p.row_count; row++) {
            const float *from = top + p.rows[row].offset;
            FOR_VECTORS (v, p)
                column[v] = join(kind, column[v], load_probed(kind, p, from, 0, v));
        }
        FOR_PIXELS (i, p) {
            if ((uint64_t)(x - p.taps[i].first) >= (uint64_t)p.taps[i].count)
                continue;
            FOR_VECTORS (v, p)
                results[i][v].value = join(kind, results[i][v].value, column[v]);
        }
    }
}

KN_INLINE tap_result take_with_care(kn_tap_kind kind, const kn_tap_block *b, patch p) {
    const int64_t step = b->axes[KN_TAP_WIDTH].step;
    tap_result best = no_taps(kind, b);
    for (int64_t row = p.row_count - 1; row >= 0; row--) {
        for (int64_t t = p.taps->count - 1; t >= 0; t--) {
            const float *from = column_at(b, p, p.taps->first + t * step) + p.rows[row].offset;
            best = take_larger(kind, best, load_lanes(from, p.lanes),
                               (ivec){0} + (int32_t)(p.rows[row].place + t * step));
        }
    }
    return best;
}

KN_INLINE void do_patch(kn_tap_kind kind, const kn_tap_block *b, patch p) {
    patch_results results;
    FOR_PIXELS (i, p) {
        FOR_VECTORS (v, p)
            results[i][v] = no_taps(kind, b);
    }
    if (p.resumes) {
        FOR_VECTORS (v, p)
            results[0][v].value = load_lanes(output_at(b, p, 0) + v * VEC_LANES, lanes_of(p, v));
    }
    if (!p.probes)
        results[0][0] = take_with_care(kind, b, p);
    else if (p.shares_columns && p.row_count)
        take_columns(kind, b, p, results);
    else if (!p.shares_columns && p.row_count && p.taps->count == 2 && kind == KN_TAP_ARGMAX)
        take_windows(kind, b, p, 2, results); // a loop over so few would cost as much as its work
    else if (!p.shares_columns && p.row_count && p.taps->count)
        take_windows(kind, b, p, p.taps->count, results);
    FOR_PIXELS (i, p) {
        float *to = output_at(b, p, i);
        const int64_t at =
            p.line->index_offset + (p.x + i) * b->index_strides.axes[KN_TAP_WIDTH] + p.channel;
        const int32_t first = p.row_count ? (int32_t)p.taps[i].first : 0;
        const float divisor = p.line->divisor * p.taps[i].divisor;
        FOR_VECTORS (v, p) {
            const tap_result result = results[i][v];
            store_lanes(to + v * VEC_LANES,
                        is_sum(kind) && !p.pauses ? result.value / divisor : result.value,
                        lanes_of(p, v));
            if (kind == KN_TAP_ARGMAX)
                store_indices(b, at + v * VEC_LANES, result.place + first, lanes_of(p, v));
        }
    }
}

// Takes groups of this size for as long as they fit, and returns the first channel left.
KN_INLINE int64_t do_groups(kn_tap_kind kind, const kn_tap_block *b, patch p, int vectors,
                            bool is_partial) {
    const int64_t whole = (vectors - 1) * VEC_LANES, least = whole + (is_partial ? 1 : VEC_LANES);
    p.vectors = vectors;
    for (; p.channel + least <= b->channels; p.channel += vectors * VEC_LANES) {
        p.lanes = is_partial ? (int)kn_min(b->channels - p.channel - whole, VEC_LANES) : VEC_LANES;
        do_patch(kind, b, p);
    }
    return p.channel;
}

KN_INLINE void do_channels(kn_tap_kind kind, const kn_tap_block *b, patch p) {
    if (p.is_chunk)
        p.channel = do_groups(kind, b, p, MOST_VECTORS, false);
    if (p.probes)
        p.channel = do_groups(kind, b, p, VECTORS, false);
    // Each size down to one vector, of which the last is partial where that costs nothing.
    FOR_UP_TO (fewer, VECTORS - 1 - VEC_PARTS_ARE_FREE, VECTORS) {
        if (p.probes)
            p.channel = do_groups(kind, b, p, VECTORS - 1 - fewer, VEC_PARTS_ARE_FREE);
    }
    do_groups(kind, b, p, 1, true);
}

// Takes one row of a window, a few taps at a time.
KN_INLINE void do_chunks(kn_tap_kind kind, const kn_tap_block *b, patch p, int64_t length) {
    const kn_taps all = *p.taps;
    const bool has_more_rows = p.pauses;
    kn_taps chunk = all;
    p.taps = &chunk;
    int64_t left = all.count;
    do {
        chunk.count = kn_min(length, left);
        left -= chunk.count;
        p.pauses = has_more_rows || left > 0;
        do_channels(kind, b, p);
        chunk.first += length * b->axes[KN_TAP_WIDTH].step;
        p.resumes = true;
    } while (left > 0);
}

KN_INLINE void stream_line(kn_tap_kind kind, const kn_tap_block *b, const tap_line *line,
                           vec *probes) {
    const kn_taps *taps = b->axes[KN_TAP_WIDTH].taps + b->start[KN_TAP_WIDTH];
    const int64_t length = kn_max(STREAMS, LEAST_CHUNK / b->channels);
    patch p = {.line = line, .row_count = 1, .pixels = 1, .is_chunk = true, .probes = probes};
    for (int64_t row = 0; row < line->rows; row++) {
        p.rows = b->rows + row;
        p.resumes = row > 0;
        p.pauses = row + 1 < line->rows;
        for (p.x = 0; p.x < b->size[KN_TAP_WIDTH]; p.x++) {
            p.taps = taps + p.x;
            do_chunks(kind, b, p, length);
        }
    }
}

KN_INLINE bool have_equal_counts(const kn_taps *taps, int pixels) {
    bool are_equal = true;
    FOR_EACH (i, pixels)
        are_equal &= taps[i].count == taps->count;
    return are_equal;
}

KN_INLINE void do_line(kn_tap_kind kind, const kn_tap_block *b, const tap_line *line, vec *probes) {
    const kn_taps *taps = b->axes[KN_TAP_WIDTH].taps + b->start[KN_TAP_WIDTH];
    for (int64_t x = 0; x < b->size[KN_TAP_WIDTH];) {
        patch p = {.line = line,
                   .rows = b->rows,
                   .row_count = line->rows,
                   .taps = taps + x,
                   .x = x,
                   .pixels = kind == KN_TAP_ARGMAX ? PIXELS / 2 : PIXELS,
                   .probes = probes};
        const bool has_room = probes && x + p.pixels <= b->size[KN_TAP_WIDTH];
        if (has_room && kind != KN_TAP_ARGMAX && b->order == KN_BY_COLUMNS) {
            p.shares_columns = true;
            do_channels(kind, b, p);
        } else if (has_room && have_equal_counts(p.taps, p.pixels)) {
            do_channels(kind, b, p);
        } else {
            p.pixels = 1;
            do_channels(kind, b, p);
        }
        x += p.pixels;
    }
}

KN_INLINE void do_block(kn_tap_kind kind, const kn_tap_block *b) {
    int64_t plane = 0;
    FOR_LINES (b, plane, 1, z, y) {
        const tap_line line = start_line(kind, b, plane, z, y);
        vec probes[PROBES], seen = vec_zero();
        FOR_EACH (i, PROBES)
            probes[i] = vec_zero();
        if (kind != KN_TAP_ARGMAX && b->order == KN_BY_ROWS && line.rows)
            stream_line(kind, b, &line, probes);
        else
            do_line(kind, b, &line, probes);
        FOR_EACH (i, PROBES)
            seen += probes[i];
        if (!is_sum(kind) && isnan(vec_sum(seen)))
            do_line(kind, b, &line, NULL);
    }
}

DEFINE_RUN(run_sum, KN_TAP_SUM)
DEFINE_RUN(run_max, KN_TAP_MAX)
DEFINE_RUN(run_argmax, KN_TAP_ARGMAX)

KN_KERNELS(kn_tap_windows) = {
    {[KN_TAP_SUM] = run_sum, [KN_TAP_MAX] = run_max, [KN_TAP_ARGMAX] = run_argmax}, VEC_LANES};
