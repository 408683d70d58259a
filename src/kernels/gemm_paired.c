#include "kernels/gemm_paired.h"

#include "kernels/strips.h"
#include "kilnn/matmul.h"
#include "simd/vec.h"

#if defined(__x86_64__) && VEC_LANES == 16

enum {
    MOST_ROWS = 10, // 20 sums, a group's rows of b, its values of a, and a pair's two sums
    LEAST_ROWS = 8, // with fewer, the multiply-adds wait for each other
    LAG = 3,
    VECTORS = 2,
    TILE_COLUMNS = VECTORS * VEC_LANES,
    PANEL_COLUMNS = 2 * TILE_COLUMNS,
    PLAIN_ROWS = 2,
    GROUP = 3 // terms: a pair, and a plain one
};

KN_INLINE vec load_some(const float *row, int64_t at, int64_t terms) {
    return vec_load_part(row + at, vec_first((int)kn_clamp(terms - at, 0, VEC_LANES)));
}

static float sum_of_squares(const float *row, int64_t terms) {
    enum {
        CHAINS = 4
    };
    vec sums[CHAINS] = {0};
    int64_t t = 0;
    for (; t + CHAINS * VEC_LANES <= terms; t += CHAINS * VEC_LANES)
        FOR_EACH (i, CHAINS) {
            const vec x = vec_load(row + t + i * VEC_LANES);
            sums[i] = vec_fma(x, x, sums[i]);
        }
    for (; t < terms; t += VEC_LANES)
        sums[0] = vec_fma(load_some(row, t, terms), load_some(row, t, terms), sums[0]);
    return vec_sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

// Counts the terms whose size is over `floor`, but stops once they are `enough`.
static int64_t count_over(const float *row, int64_t terms, float floor, int64_t enough) {
    int64_t count = 0;
    for (int64_t t = 0; t < terms && count < enough; t += VEC_LANES)
        count += __builtin_popcount(vec_lt(vec_splat(floor), vec_abs(load_some(row, t, terms))));
    return count;
}

// A power of 2 near the row's root mean square. 0 if the row needs plain terms: it is not finite,
// is of an extreme size, or owes its size to a few terms, whose rounding would drown the others.
// A row of zeros is told apart by `is_zero`.
static float size_for_pairing(const float *row, int64_t terms, bool *is_zero) {
    const float squares = sum_of_squares(row, terms);
    float size = __builtin_sqrtf(2 * squares / (float)terms);
    *is_zero = squares == 0 && count_over(row, terms, 0, 1) == 0;
    if (!(size > 0x1p-50F && size < 0x1p50F))
        return 0;
    uint32_t bits;
    memcpy(&bits, &size, sizeof bits);
    bits &= 0x7f800000;
    memcpy(&size, &bits, sizeof size);
    const int64_t large = count_over(row, terms, size / 32, terms / 8 + 4);
    return large >= 4 && (8 * large >= terms || 8 * large >= count_over(row, terms, 0, terms))
               ? size
               : 0;
}

static void stage(const kn_product *p, int64_t terms, float *staged) {
    static const float firsts[VEC_LANES + GROUP] = {1, 0, 0, 1, 0, 0, 1, 0, 0, 1,
                                                    0, 0, 1, 0, 0, 1, 0, 0, 1};
    const int64_t paired = terms - terms % GROUP;
    for (int64_t r = 0; r < p->rows; r++, staged += KN_PAIRS_PITCH) {
        const float *row = p->a + kn_row(p->a_rows, r);
        bool is_zero;
        const float scale = size_for_pairing(row, terms, &is_zero) / KILNN_PAIRED_WEIGHT_SIZE;
        staged[KN_PAIRS_IS_PLAIN] = scale == 0 && !is_zero ? 1 : 0;
        const vec factor = vec_splat(scale == 0 ? 1 : 1 / scale);
        vec products = vec_zero();
        int64_t t = 0, phase = 0;
        for (; t + VEC_LANES < paired; t += VEC_LANES, phase = phase == GROUP - 1 ? 0 : phase + 1) {
            const vec x = factor * vec_load(row + t), next = factor * vec_load(row + t + 1);
            vec_store(staged + KN_PAIRS_HEAD + t, x);
            products = vec_fma(x * vec_load(firsts + phase), next, products);
        }
        const vec next = vec_load_part(row + t + 1, vec_first((int)kn_max(paired - t - 1, 0)));
        const vec last = vec_load_part(row + t, vec_first((int)(paired - t))) * factor;
        products = vec_fma(last * vec_load(firsts + phase), next * factor, products);
        vec_store(staged + KN_PAIRS_HEAD + t, last);
        for (t = paired; t < terms; t++)
            staged[KN_PAIRS_HEAD + t] = row[t] * factor[0];
        staged[KN_PAIRS_SCALE] = scale;
        staged[KN_PAIRS_ROW_TERM] = vec_sum(products);
    }
}

typedef struct panel_work {
    const kn_product *product;
    int64_t terms;
    vec_part parts[2 * VECTORS];
    vec column_terms[2 * VECTORS];
    vec sums[MOST_ROWS][2 * VECTORS]; // of the two tiles across the panel
    uintptr_t ahead, ahead_step;      // of the prefetches, one to a group
} panel_work;

// Keeps the instructions in the order written, which needs just the registers that there are.
KN_INLINE vec in_turn(vec value) {
    __asm__ volatile("" : "+v"(value));
    return value;
}

// Left to choose among the three forms of the instruction, gcc moves and spills the sums.
KN_INLINE void add_product(vec *sum, vec a, vec b) {
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(*sum) : "v"(a), "v"(b));
}

// Each row's plain term comes between later rows' pairs, so that both kinds of unit stay busy.
KN_INLINE void add_group(const float *a, vec b[GROUP][VECTORS], int rows, vec sums[][VECTORS]) {
    FOR_EACH (r, MOST_ROWS + LAG) {
        if (r < rows) {
            const vec a0 = in_turn(vec_splat(a[r * KN_PAIRS_PITCH]));
            const vec a1 = in_turn(vec_splat(a[r * KN_PAIRS_PITCH + 1]));
            FOR_EACH (v, VECTORS)
                add_product(&sums[r][v], a0 + b[1][v], a1 + b[0][v]);
        }
        if (r >= LAG && r - LAG < rows) {
            const vec a2 = in_turn(vec_splat(a[(r - LAG) * KN_PAIRS_PITCH + 2]));
            FOR_EACH (v, VECTORS)
                add_product(&sums[r - LAG][v], a2, b[2][v]);
        }
    }
}

KN_INLINE void multiply_tile(panel_work *w, int64_t row, int half, int rows, bool is_whole) {
    const kn_product *p = w->product;
    const int64_t b_step = is_whole ? PANEL_COLUMNS : p->b_step, column = half * TILE_COLUMNS;
    const float *head = p->a + row * KN_PAIRS_PITCH, *a = head + KN_PAIRS_HEAD, *b = p->b + column;
    const vec_part parts[] = {w->parts[half * VECTORS], w->parts[half * VECTORS + 1]};
    vec sums[MOST_ROWS][VECTORS], terms[GROUP][VECTORS];
    FOR_UP_TO (r, rows, MOST_ROWS)
        FOR_EACH (v, VECTORS)
            sums[r][v] = w->column_terms[half * VECTORS + v] -
                         vec_splat(head[r * KN_PAIRS_PITCH + KN_PAIRS_ROW_TERM]);
    const float *end = a + w->terms;
    const uintptr_t step = w->ahead_step;
    uintptr_t ahead = w->ahead;
    for (; a + GROUP <= end; a += GROUP, b += GROUP * b_step, ahead += step) {
        KN_OPAQUE(a);
        vec_prefetch_l2(ahead);
        vec_prefetch_l2(ahead + step / 2);
        FOR_EACH (t, GROUP)
            FOR_EACH (v, VECTORS)
                terms[t][v] =
                    in_turn(vec_load_if(!is_whole, b + t * b_step + v * VEC_LANES, parts[v]));
        add_group(a, terms, rows, sums);
    }
    w->ahead = ahead;
    KN_NO_UNROLL
    for (; a < end; a++, b += b_step)
        FOR_UP_TO (r, rows, MOST_ROWS)
            FOR_EACH (v, VECTORS)
                sums[r][v] = vec_fma(vec_splat(a[r * KN_PAIRS_PITCH]),
                                     vec_load_part(b + v * VEC_LANES, parts[v]), sums[r][v]);
    FOR_UP_TO (r, rows, MOST_ROWS)
        FOR_EACH (v, VECTORS)
            w->sums[r][half * VECTORS + v] =
                sums[r][v] * vec_splat(head[r * KN_PAIRS_PITCH + KN_PAIRS_SCALE]);
}

#define DEFINE_SIZE(rows, is_whole)                                                  \
    static void multiply_##rows##_##is_whole(panel_work *w, int64_t row, int half) { \
        multiply_tile(w, row, half, rows, is_whole);                                 \
    }

DEFINE_SIZE(1, 0)
DEFINE_SIZE(8, 0)
DEFINE_SIZE(8, 1)
DEFINE_SIZE(9, 0)
DEFINE_SIZE(9, 1)
DEFINE_SIZE(10, 0)
DEFINE_SIZE(10, 1)
static void (*const by_size[][2])(panel_work *, int64_t,
                                  int) = {[1] = {multiply_1_0, multiply_1_0},
                                          [8] = {multiply_8_0, multiply_8_1},
                                          [9] = {multiply_9_0, multiply_9_1},
                                          [10] = {multiply_10_0, multiply_10_1}};

// Replaces the sums of the tile's rows that may not be paired.
static void multiply_plain(panel_work *w, int64_t row, const int *listed, int count) {
    const kn_product *p = w->product;
    for (int first = 0; first < count; first += PLAIN_ROWS) {
        int rows[PLAIN_ROWS];
        vec sums[PLAIN_ROWS][2 * VECTORS] = {0};
        FOR_EACH (r, PLAIN_ROWS)
            rows[r] = listed[kn_min(first + r, count - 1)];
        const float *a = p->a + row * KN_PAIRS_PITCH + KN_PAIRS_HEAD, *b = p->b;
        for (int64_t t = 0; t < w->terms; t++, b += p->b_step)
            FOR_EACH (v, 2 * VECTORS) {
                const vec weights = vec_load_part(b + v * VEC_LANES, w->parts[v]);
                FOR_EACH (r, PLAIN_ROWS)
                    sums[r][v] =
                        vec_fma(vec_splat(a[rows[r] * KN_PAIRS_PITCH + t]), weights, sums[r][v]);
            }
        FOR_EACH (r, PLAIN_ROWS)
            FOR_EACH (v, 2 * VECTORS)
                w->sums[rows[r]][v] = sums[r][v];
    }
}

KN_INLINE void finish_rows(const panel_work *w, int64_t row, int rows) {
    const kn_product *p = w->product;
    const kn_finish f = p->finish;
    const int64_t partial_step = p->partial_step;
    const kn_rows c_rows = p->c_rows;
    const float *partial = p->partial;
    float *c = p->c;
    vec scales[2 * VECTORS], bias[2 * VECTORS];
    vec_part parts[2 * VECTORS];
    FOR_EACH (v, 2 * VECTORS) {
        parts[v] = w->parts[v];
        scales[v] = f.scales ? vec_load_part(f.scales + v * VEC_LANES, parts[v]) : vec_splat(1);
        bias[v] = f.bias ? vec_load_part(f.bias + v * VEC_LANES, parts[v]) : vec_zero();
    }
    for (int r = 0; r < rows; r++) {
        const int64_t at = kn_row(c_rows, row + r);
        FOR_EACH (v, 2 * VECTORS) {
            vec sum = w->sums[r][v];
            if (partial)
                sum += vec_load_part(partial + (row + r) * partial_step + v * VEC_LANES, parts[v]);
            sum = vec_fma(sum, scales[v], bias[v]);
            if (f.addend)
                sum += vec_load_part(f.addend + at + v * VEC_LANES, parts[v]);
            sum = vec_min(vec_splat(f.high), vec_max(vec_splat(f.low), sum));
            vec_store_part(c + at + v * VEC_LANES, sum, parts[v]);
        }
    }
}

// A tile ends with all its loads and stores at once, too late to hide their way from memory.
KN_INLINE void prefetch_results(const kn_product *p, int64_t row, int rows) {
    for (int r = 0; r < rows; r++) {
        const int64_t at = kn_row(p->c_rows, row + r);
        FOR_EACH (v, 2 * VECTORS) {
            vec_prefetch_l2((uintptr_t)(p->c + at) + v * sizeof(vec));
            if (p->finish.addend)
                vec_prefetch_l2((uintptr_t)(p->finish.addend + at) + v * sizeof(vec));
        }
    }
}

static void find_column_terms(panel_work *w) {
    const kn_product *p = w->product;
    vec_part parts[2 * VECTORS];
    vec sums[2 * VECTORS];
    FOR_EACH (v, 2 * VECTORS) {
        w->parts[v] = parts[v] = vec_first((int)kn_clamp(p->columns - v * VEC_LANES, 0, VEC_LANES));
        sums[v] = vec_zero();
    }
    for (int64_t t = 0; t + GROUP <= w->terms; t += GROUP)
        FOR_EACH (v, 2 * VECTORS) {
            const float *b = p->b + t * p->b_step + v * VEC_LANES;
            sums[v] = vec_fma(vec_load_part(b, parts[v]), vec_load_part(b + p->b_step, parts[v]),
                              sums[v]);
        }
    FOR_EACH (v, 2 * VECTORS)
        w->column_terms[v] = -sums[v];
}

static void multiply(const kn_product *p, int64_t terms) {
    const int halves = p->columns > TILE_COLUMNS ? 2 : 1;
    int64_t tiles = kn_ceil_div(p->rows, MOST_ROWS);
    tiles -= tiles * LEAST_ROWS > p->rows;
    panel_work w = {.product = p, .terms = terms, .ahead = (uintptr_t)p};
    if (p->prefetch_bytes) {
        const int64_t groups = kn_max(halves * tiles * (terms / GROUP), 1);
        w.ahead = (uintptr_t)p->prefetch;
        w.ahead_step = (uintptr_t)kn_min(kn_ceil_div(p->prefetch_bytes, groups), 2 * KN_CACHE_LINE);
    }
    find_column_terms(&w);
    for (int64_t row = 0; row < p->rows; tiles--) {
        const int rows = tiles > 0 ? (int)kn_min(kn_ceil_div(p->rows - row, tiles), MOST_ROWS) : 1;
        prefetch_results(p, row, rows);
        int plain[MOST_ROWS], plain_count = 0;
        for (int r = 0; r < rows; r++)
            if (p->a[(row + r) * KN_PAIRS_PITCH + KN_PAIRS_IS_PLAIN] != 0)
                plain[plain_count++] = r;
        for (int half = 0; half < halves && plain_count < rows; half++)
            by_size[rows][p->columns == PANEL_COLUMNS](&w, row, half);
        multiply_plain(&w, row, plain, plain_count);
        finish_rows(&w, row, rows);
        kn_activate(p, (kn_area){row, row + rows, 0, p->columns});
        row += rows;
    }
}

KN_KERNELS(kn_gemm_paired) = {stage, multiply};

#else

KN_KERNELS(kn_gemm_paired) = {NULL, NULL};

#endif
