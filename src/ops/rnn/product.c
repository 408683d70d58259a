#include "ops/rnn/product.h"

#include "kernels/dot.h"
#include "kernels/gemm.h"
#include "ops/rnn/quantized.h"
#include "ops/rnn/weights.h"

#include <math.h>
#include <string.h>

enum {
    FEW_ROWS = 4,     // too few to repay packing
    TERMS_AHEAD = 32, // of a single row
    WIDENED_COLUMNS = 8,
    WIDENED_TERMS = 64, // of plain narrow weights, at a time
    PIECE_WORDS = 512   // so that a part of a panel stays in the second cache
};

double kn_rnn_product_cycles(const kn_rnn_matrix *matrix, int64_t rows) {
    const double vectors = (double)(matrix->gates * kn_ceil_div(matrix->columns, kn_gemm()->lanes));
    return vectors * ((double)matrix->shape.run_words + 20) * (0.5 + 0.5 * (double)rows);
}

static kilnn_type term_type(const kn_rnn_matrix *m) {
    return m->words ? m->words->a_type : KILNN_F32;
}

static int term_depth(const kn_rnn_matrix *m) {
    return m->words ? m->words->depth : 1;
}

static bool stages(const kn_rnn_matrix *m, kilnn_type row_type) {
    return row_type != term_type(m) || m->shape.run_words * term_depth(m) != m->terms;
}

static int64_t staged_row_bytes(const kn_rnn_matrix *m) {
    return kn_odd_pitch(m->shape.run_words) * (int64_t)sizeof(float);
}

static bool widens(const kn_rnn_matrix *m) {
    return !m->is_packed && m->weights.place.type != KILNN_F32;
}

// A task's scratch space begins with its tile. Returns its size.
static int64_t lay_out_scratch(kn_rnn_matrix *m, int64_t rows, kilnn_type row_type) {
    const int64_t panel_bytes = kn_gemm()->panel_columns * (int64_t)sizeof(float);
    int64_t bytes = rows * KN_MAX_GATES * panel_bytes;
    if (stages(m, row_type))
        m->staged_at = kn_reserve(&bytes, rows, staged_row_bytes(m));
    if (widens(m))
        m->widened_at = m->column_step == 1
                            ? kn_reserve(&bytes, WIDENED_TERMS, panel_bytes)
                            : kn_reserve(&bytes, WIDENED_COLUMNS, staged_row_bytes(m));
    return bytes;
}

kn_rnn_matrix kn_rnn_prepare_matrix(kn_script *script, kn_view weights, int gates, int64_t rows,
                                    kilnn_type row_type) {
    weights = kn_view_unscaled(weights);
    const kilnn_tensor *given = &weights.tensor;
    const bool can_be_read =
        kn_is_in(given->type, KN_FLOATS) && (given->strides[0] == 1 || given->strides[1] == 1);
    const bool is_packed = given->packing || rows > FEW_ROWS || !can_be_read;
    const kilnn_tensor multiplied =
        kilnn_dense(NULL, is_packed ? given->type : KILNN_F32, kn_shape_of(given));
    const kilnn_tensor form = kn_rnn_packed_like(&multiplied, gates);
    kn_rnn_matrix matrix = {.weights.place = weights.place,
                            .gates = gates,
                            .terms = given->shape[1],
                            .columns = given->shape[0] / gates,
                            .is_packed = is_packed,
                            .term_step = given->strides[1],
                            .column_step = given->strides[0],
                            .shape = kn_packed_shape_of(&form, kn_packing_of(&form)),
                            .words = kn_word_gemm_for(form.type)};
    if (is_packed && !given->packing) {
        const kn_view packed = kn_script_scratch_like(script, form, &weights);
        kn_script_copy(script, packed, weights);
        matrix.weights.place = packed.place;
    }
    const int64_t bytes = lay_out_scratch(&matrix, kn_min(rows, KN_RNN_PIECE_ROWS), row_type);
    script->base.thread_bytes = kn_max(script->base.thread_bytes, bytes);
    script->base.cycles += kn_rnn_product_cycles(&matrix, rows);
    return matrix;
}

void kn_rnn_bind_matrix(const kn_run *run, kn_rnn_matrix *matrix, const kn_coding *coding) {
    kn_rnn_bind(run, &matrix->weights);
    kn_rnn_bind(run, &matrix->bias);
    kn_rnn_bind(run, &matrix->scales);
    matrix->coding = *coding;
}

kn_rnn_sums kn_rnn_tile(const kn_rnn_piece *piece) {
    const int64_t width = kn_gemm()->panel_columns;
    return (kn_rnn_sums){.data = piece->tile, .step = width, .gate_step = piece->rows * width};
}

// The rows in the kernel's type, and in whole words.
static kn_rnn_rows kernel_rows(const kn_rnn_matrix *m, const kn_rnn_piece *piece, kn_rnn_rows a) {
    if (!stages(m, a.type))
        return a;
    const kilnn_type type = term_type(m);
    const int64_t row_bytes = staged_row_bytes(m);
    char *data = (char *)piece->tile + m->staged_at;
    const kn_rnn_rows staged = {data, type, kn_odd_pitch(m->shape.run_words) * term_depth(m)};
    if (!piece->has_new_rows)
        return staged;
    if (m->terms % term_depth(m) != 0)
        for (int64_t row = 0; row < piece->rows; row++)
            memset(data + row * row_bytes + (m->shape.run_words - 1) * 4, 0, 4);
    kn_rnn_convert(&m->coding, staged, a, piece->rows, m->terms);
    return staged;
}

static const char *panel_of(const kn_rnn_matrix *m, int gate, int64_t column) {
    const char *data = m->weights.data;
    gate += m->first_gate;
    return m->is_packed ? data + kn_panel_offset(&m->shape, gate, column)
                        : kn_element_at(data, m->weights.place.type,
                                        (gate * m->columns + column) * m->column_step);
}

// Takes the terms in chunks. While it multiplies by one it fetches the next, or else `next`.
static void multiply_panel(const kn_rnn_matrix *m, kn_product *product, const void *next) {
    const int64_t words = m->shape.run_words, row_bytes = product->b_step * m->shape.word_bytes;
    // Kernels for words read partial sums in whole vectors.
    const bool is_cut = words > PIECE_WORDS && (!m->words || product->columns == product->b_step);
    const int64_t chunks = is_cut ? kn_ceil_div(words, PIECE_WORDS) : 1;
    const float *bias = product->finish.bias;
    kn_segment segment;
    product->segments = &segment;
    for (int64_t chunk = 1, first = 0; chunk <= chunks; chunk++, first += segment.count) {
        const int64_t end = chunk == chunks ? words : kn_split(words, chunks, chunk);
        segment = (kn_segment){first * product->a_step, first * product->b_step, end - first};
        product->finish.bias = chunk == chunks ? bias : NULL;
        product->finish.coding.type = chunk == chunks ? KILNN_F32 : KILNN_NO_TYPE;
        if (next) {
            product->prefetch =
                chunk == chunks ? next : (const char *)product->b_data + end * row_bytes;
            product->prefetch_bytes = segment.count * row_bytes;
        }
        (m->words ? m->words->multiply : kn_gemm()->multiply)(product);
        product->partial = product->c;
    }
    product->segments = NULL;
}

// Some lines of plain weights in f32: columns if their terms are adjacent, and otherwise terms.
static kn_rnn_rows plain_lines(const kn_rnn_matrix *m, const kn_rnn_piece *piece, const void *panel,
                               int64_t first, int64_t count) {
    const bool are_terms = m->column_step == 1;
    const int64_t step = are_terms ? m->term_step : m->column_step;
    const kn_rnn_rows lines = {kn_element_at(panel, m->weights.place.type, first * step),
                               m->weights.place.type, step};
    if (!widens(m))
        return lines;
    const kn_rnn_rows wide = {(char *)piece->tile + m->widened_at, KILNN_F32,
                              are_terms ? kn_gemm()->panel_columns : kn_odd_pitch(m->terms)};
    kn_rnn_convert(&m->coding, wide, lines, count, are_terms ? piece->columns : m->terms);
    return wide;
}

static void multiply_plain_terms(const kn_rnn_matrix *m, const kn_rnn_piece *piece,
                                 const kn_product *whole) {
    kn_product part = *whole;
    int64_t first = 0;
    do {
        const int64_t count = kn_min(m->terms - first, widens(m) ? WIDENED_TERMS : m->terms);
        const kn_rnn_rows terms = plain_lines(m, piece, whole->b_data, first, count);
        part.b_data = terms.data;
        part.b_step = terms.step;
        part.segments = &(kn_segment){first, 0, count};
        first += count;
        part.finish = first == m->terms ? whole->finish : kn_no_finish();
        kn_gemm()->multiply(&part);
        part.partial = part.c;
    } while (first < m->terms);
}

static void multiply_plain_columns(const kn_rnn_matrix *m, const kn_rnn_piece *piece,
                                   const kn_product *whole) {
    kn_product part = *whole;
    part.segments = &(kn_segment){0, 0, m->terms};
    for (int64_t first = 0; first < whole->columns; first += part.columns) {
        part.columns = kn_min(whole->columns - first, widens(m) ? WIDENED_COLUMNS : whole->columns);
        const kn_rnn_rows columns = plain_lines(m, piece, whole->b_data, first, part.columns);
        part.b_data = columns.data;
        part.b_step = columns.step;
        part.c = whole->c + first;
        part.finish.bias = whole->finish.bias ? whole->finish.bias + first : NULL;
        kn_dot()->multiply(&part);
    }
}

static void multiply_gate(const kn_rnn_matrix *m, const kn_rnn_piece *piece, int gate,
                          kn_product *product) {
    product->b_data = panel_of(m, gate, piece->column);
    if (m->is_packed) {
        const bool is_last = gate + 1 == m->gates;
        const int64_t column = is_last ? piece->next_column : piece->column;
        const bool fetches =
            column >= 0 && piece->rows > 2 && kn_rnn_matrix_bytes(m) > kn_process.cpu.l2_bytes / 4;
        product->b_step = m->words ? kn_round_up(piece->columns, kn_gemm()->lanes) : piece->columns;
        multiply_panel(m, product, fetches ? panel_of(m, is_last ? 0 : gate + 1, column) : NULL);
    } else if (m->column_step == 1) {
        multiply_plain_terms(m, piece, product);
    } else {
        multiply_plain_columns(m, piece, product);
    }
}

static const float *by_column(const kn_rnn_matrix *m, const kn_rnn_piece *piece,
                              const kn_rnn_buffer *values, int gate) {
    return kn_rnn_floats(values, (m->first_gate + gate) * m->columns + piece->column);
}

static void multiply_gates_at_once(const kn_rnn_matrix *m, const kn_rnn_piece *piece,
                                   const float *a, kn_rnn_sums sums) {
    kn_cell_rows()->multiply_row(
        &(kn_row_product){.gates = m->gates,
                          .terms = m->terms,
                          .columns = piece->columns,
                          .a = a,
                          .b = (const float *)panel_of(m, 0, piece->column),
                          .bias = by_column(m, piece, &m->bias, 0),
                          .c = sums.data,
                          .b_gate_step = m->columns * m->terms,
                          .bias_gate_step = m->columns,
                          .c_gate_step = sums.gate_step});
}

static const float *side_by_side(const kn_rnn_matrix *m, const kn_rnn_piece *piece,
                                 const kn_rnn_buffer *values, float *to) {
    if (!values->data)
        return NULL;
    kn_cell_rows()->move_rows(to, piece->columns, by_column(m, piece, values, 0), m->columns,
                              m->gates, piece->columns, false);
    return to;
}

// The same for words, whose GEMM takes the gates for panels of one matrix.
static void multiply_gates_as_panels(const kn_rnn_matrix *m, const kn_rnn_piece *piece,
                                     kn_product *product) {
    _Alignas(KN_CACHE_LINE) float values[2][KN_MAX_GATES * KN_RNN_MOST_COLUMNS];
    product->columns *= m->gates;
    product->b_data = panel_of(m, 0, piece->column);
    product->b_step = piece->columns;
    product->b_panel_step = m->shape.matrix_bytes / m->shape.word_bytes;
    product->segments = &(kn_segment){0, 0, m->shape.run_words};
    product->finish.bias = side_by_side(m, piece, &m->bias, values[0]);
    product->finish.scales = side_by_side(m, piece, &m->scales, values[1]);
    m->words->multiply(product);
    product->segments = NULL;
    product->finish.bias = product->finish.scales = NULL;
}

void kn_rnn_multiply(const kn_rnn_matrix *m, const kn_rnn_piece *piece, kn_rnn_rows a,
                     kn_rnn_sums sums) {
    if (piece->rows == 0)
        return;
    a = kernel_rows(m, piece, a);
    // A single row needs the sums of several gates in flight.
    const bool joins = piece->rows == 1 && m->is_packed && m->gates > 1;
    if (joins && !m->words) {
        multiply_gates_at_once(m, piece, a.data, sums);
        return;
    }
    kn_product product = {.rows = piece->rows,
                          .columns = piece->columns,
                          .a_data = a.data,
                          .a_rows.step = a.step,
                          .a_step = term_depth(m),
                          .segment_count = 1,
                          .c = sums.data,
                          .c_rows.step = sums.step,
                          .finish = {.low = -INFINITY, .high = INFINITY, .coding.type = KILNN_F32},
                          .partial_step = sums.step};
    if (joins && piece->columns == kn_gemm()->panel_columns && sums.gate_step == piece->columns) {
        multiply_gates_as_panels(m, piece, &product);
        return;
    }
    for (int gate = 0; gate < m->gates; gate++) {
        product.c = sums.data + gate * sums.gate_step;
        product.partial = NULL;
        product.prefetch_bytes = 0;
        product.finish.bias = by_column(m, piece, &m->bias, gate);
        product.finish.scales = by_column(m, piece, &m->scales, gate);
        multiply_gate(m, piece, gate, &product);
    }
}

void kn_rnn_add_row_product(const kn_rnn_matrix *m, const kn_rnn_piece *piece, kn_rnn_rows a,
                            float *sums) {
    if (piece->rows == 0)
        return;
    if (m->words || (!m->is_packed && (widens(m) || m->column_step != 1))) {
        kn_rnn_multiply(m, piece, a, kn_rnn_tile(piece));
        kn_cell_rows()->move_rows(sums, 0, piece->tile, 0, 1, piece->columns, true);
        return;
    }
    const int64_t step = m->is_packed ? piece->columns : m->term_step;
    const bool is_far = kn_has_thin_panels() && kn_rnn_matrix_bytes(m) > kn_process.cpu.l2_bytes;
    kn_gemm()->multiply_split_row(&(kn_product){.rows = 1,
                                                .columns = piece->columns,
                                                .a_data = a.data,
                                                .a_step = 1,
                                                .b_data = panel_of(m, 0, piece->column),
                                                .b_step = step,
                                                .segments = &(kn_segment){0, 0, m->terms},
                                                .segment_count = 1,
                                                .c = sums,
                                                .finish.addend = sums,
                                                .b_ahead = is_far ? TERMS_AHEAD * step : 0});
}
