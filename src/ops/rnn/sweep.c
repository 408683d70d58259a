#include "ops/rnn/sweep.h"

#include "kernels/dot.h"
#include "kernels/gemm.h"
#include "ops/shared/tail.h"

#include <string.h>

enum {
    FEW_ROWS = 4,     // too few to repay packing
    PIECE_ROWS = 96,  // enough to repay reading the weights from afar
    PIECE_TERMS = 512 // so that a part of a panel stays in the second cache
};
// The least that a thread must have to do between two meetings with the others.
#define CYCLES_PER_MEETING 3000.0

static double cycles_of(const kn_rnn_matrix *matrix, int64_t rows) {
    const double vectors = (double)(matrix->gates * kn_ceil_div(matrix->columns, kn_gemm()->lanes));
    return vectors * ((double)matrix->terms + 20) * (0.5 + 0.5 * (double)rows);
}

kn_rnn_matrix kn_rnn_prepare_matrix(kn_script *script, kn_view weights, int gates, int64_t rows) {
    const kilnn_tensor *given = &weights.tensor;
    kn_rnn_matrix matrix = {.place = weights.place,
                            .gates = gates,
                            .terms = given->shape[1],
                            .columns = given->shape[0] / gates,
                            .is_packed = given->packing != 0,
                            .term_step = given->strides[1],
                            .column_step = given->strides[0]};
    const bool can_be_read = matrix.term_step == 1 || matrix.column_step == 1;
    if (!matrix.is_packed && (rows > FEW_ROWS || !can_be_read)) {
        kn_view packed = {.tensor = kn_rnn_packed_like(given, gates),
                          .place = kn_script_scratch(script, kn_shape_of(given)).place};
        kn_script_copy(script, packed, weights);
        matrix.place = packed.place;
        matrix.is_packed = true;
    }
    const int64_t tile = (int64_t)sizeof(float) * KN_MAX_GATES * kn_gemm()->panel_columns;
    script->base.thread_bytes = kn_max(script->base.thread_bytes, kn_min(rows, PIECE_ROWS) * tile);
    script->base.cycles += cycles_of(&matrix, rows);
    return matrix;
}

kn_rnn_matrix kn_rnn_gates_of(kn_rnn_matrix matrix, int first, int count) {
    matrix.place.offset +=
        first * matrix.columns * (matrix.is_packed ? matrix.terms : matrix.column_step);
    matrix.gates = count;
    return matrix;
}

kn_rnn_sums kn_rnn_tile(const kn_rnn_piece *piece) {
    const int64_t width = kn_gemm()->panel_columns;
    return (kn_rnn_sums){.data = piece->tile, .step = width, .gate_step = piece->rows * width};
}

// Takes the terms in chunks. While it multiplies by one it fetches the next, or else `next`.
static void multiply_panel(kn_product *product, int64_t terms, const float *next) {
    const kn_finish finish = product->finish;
    const int64_t chunks = kn_max(kn_ceil_div(terms, PIECE_TERMS), 1);
    kn_segment segment = {0, 0, 0};
    product->segments = &segment;
    for (int64_t chunk = 1; chunk <= chunks; chunk++) {
        segment.a += segment.count;
        segment.b = segment.a * product->b_step;
        segment.count = (chunk == chunks ? terms : kn_split(terms, chunks, chunk)) - segment.a;
        const int64_t floats = segment.count * product->b_step;
        product->finish = chunk == chunks ? finish : kn_no_finish();
        if (next) {
            product->prefetch = chunk == chunks ? next : product->b + segment.b + floats;
            product->prefetch_bytes = floats * (int64_t)sizeof(float);
        }
        kn_gemm()->multiply(product);
        product->partial = product->c;
    }
    product->segments = NULL;
}

static void multiply_gate(const kn_rnn_matrix *m, const kn_rnn_piece *piece, int gate,
                          kn_product *product) {
    const float *weights = kn_address(piece->run, m->place);
    const int64_t column = gate * m->columns + piece->column;
    product->b = weights + column * (m->is_packed ? m->terms : m->column_step);
    if (m->is_packed) {
        const int64_t next = gate + 1 < m->gates ? column + m->columns : piece->next_column;
        const int64_t bytes = m->gates * m->columns * m->terms * (int64_t)sizeof(float);
        const bool fetches = next >= 0 && piece->rows > 2 && bytes > kn_process.cpu.l2_bytes / 4;
        product->b_step = piece->columns;
        multiply_panel(product, m->terms, fetches ? weights + next * m->terms : NULL);
    } else if (m->column_step == 1) {
        product->b_step = m->term_step;
        multiply_panel(product, m->terms, NULL);
    } else {
        kn_product dots = *product;
        dots.b_step = m->column_step;
        dots.segments = &(kn_segment){0, 0, m->terms};
        dots.finish.addend = product->partial;
        kn_dot()->multiply(&dots);
    }
}

void kn_rnn_multiply(const kn_rnn_matrix *matrix, const kn_rnn_piece *piece, const float *a,
                     int64_t a_step, kn_rnn_sums sums) {
    const float *bias = sums.bias ? sums.bias + piece->column : NULL;
    if (piece->rows == 1 && matrix->is_packed && matrix->gates > 1 && !sums.adds) {
        kn_cell_kernels()->multiply_row(&(kn_row_product){
            .gates = matrix->gates,
            .terms = matrix->terms,
            .columns = piece->columns,
            .a = a,
            .b = kn_address(piece->run, matrix->place) + piece->column * matrix->terms,
            .bias = bias,
            .c = sums.data,
            .b_gate_step = matrix->columns * matrix->terms,
            .bias_gate_step = matrix->columns,
            .c_gate_step = sums.gate_step});
        return;
    }
    for (int gate = 0; gate < matrix->gates && piece->rows > 0; gate++) {
        kn_product product = {.rows = piece->rows,
                              .columns = piece->columns,
                              .a = a,
                              .a_rows.step = a_step,
                              .a_step = 1,
                              .segment_count = 1,
                              .c = sums.data + gate * sums.gate_step,
                              .c_rows.step = sums.step,
                              .finish = kn_no_finish(),
                              .partial_step = sums.step};
        product.partial = sums.adds ? product.c : NULL;
        product.finish.bias = bias ? bias + gate * matrix->columns : NULL;
        multiply_gate(matrix, piece, gate, &product);
    }
}

void kn_rnn_add_row_product(const kn_rnn_matrix *matrix, const kn_rnn_piece *piece, const float *a,
                            float *sums) {
    int runs = KN_MAX_GATES;
    while (matrix->terms % runs != 0)
        runs--;
    if (runs == 1 || !matrix->is_packed || piece->rows == 0) {
        kn_rnn_multiply(matrix, piece, a, 0, (kn_rnn_sums){.data = sums, .adds = true});
        return;
    }
    const int64_t terms = matrix->terms / runs, columns = piece->columns;
    kn_cell_kernels()->multiply_row(&(kn_row_product){.gates = runs,
                                                      .terms = terms,
                                                      .columns = columns,
                                                      .a = a,
                                                      .b = kn_address(piece->run, matrix->place) +
                                                           piece->column * matrix->terms,
                                                      .c = piece->tile,
                                                      .a_gate_step = terms,
                                                      .b_gate_step = terms * columns,
                                                      .c_gate_step = columns});
    kn_cell_kernels()->move_rows(sums, 0, piece->tile, columns, runs, columns, true);
}

// One phase of one step, and how its rows are shared out.
typedef struct stage {
    const kn_rnn_sweep *sweep;
    const kn_rnn_phase *phase;
    int64_t turn, panels, row_groups;
} stage;

static stage stage_of(const kn_rnn_sweep *sweep, int phase, int64_t turn) {
    const int64_t columns = sweep->phases[phase].matrix->columns;
    return (stage){sweep, &sweep->phases[phase], turn,
                   kn_ceil_div(columns, kn_gemm()->panel_columns), 1};
}

// Panels are taken back and forth, so that the weights that were read last, which are still in
// cache, are read first.
static void run_pieces(const stage *s, const kn_task_range *range, int64_t row, int64_t end_row,
                       int64_t first_panel, int64_t panels) {
    const int64_t width = kn_gemm()->panel_columns, groups = kn_ceil_div(end_row - row, PIECE_ROWS);
    kn_rnn_piece piece = {range->run, s->turn, row, .tile = (float *)range->scratch};
    for (int64_t group = 0; group < groups; group++, piece.row += piece.rows) {
        const bool descends = (s->turn + group) & 1;
        piece.rows = end_row - piece.row;
        if (groups > 1)
            piece.rows /= groups - group;
        piece.next_column = (first_panel + (descends ? panels - 1 : 0)) * width;
        for (int64_t left = panels; left > 0; left--) {
            piece.column = piece.next_column;
            piece.next_column = left == 1 ? -1 : piece.column + (descends ? -width : width);
            piece.columns = kn_min(width, s->phase->matrix->columns - piece.column);
            s->phase->run(s->sweep->context, &piece);
        }
    }
}

static int phase_count(const kn_rnn_sweep *sweep) {
    return sweep->phases[1].matrix ? 2 : 1;
}

static void rows_task(const kn_task_range *range, const void *context) {
    const kn_rnn_sweep *sweep = context;
    stage stages[2];
    for (int phase = 0; phase < phase_count(sweep); phase++)
        stages[phase] = stage_of(sweep, phase, 0);
    for (int64_t turn = sweep->first_turn; turn < sweep->end_turn; turn++)
        for (stage *s = stages; s < stages + phase_count(sweep); s++) {
            s->turn = turn;
            run_pieces(s, range, range->begin, range->end, 0, s->panels);
        }
}

static void stage_task(const kn_task_range *range, const void *context) {
    const stage *s = context;
    for (int64_t item = range->begin, count; item < range->end; item += count) {
        const int64_t group = item / s->panels, panel = item % s->panels, rows = s->sweep->rows;
        count = kn_min(s->panels - panel, range->end - item);
        run_pieces(s, range, kn_split(rows, s->row_groups, group),
                   kn_split(rows, s->row_groups, group + 1), panel, count);
    }
}

// Threads that share out the rows never meet, but each reads all the weights. Those that share out
// the panels meet after every phase, but each keeps its own weights in its own cache.
static bool shares_panels(const kn_rnn_sweep *sweep, int threads) {
    const kn_rnn_matrix *matrix = sweep->phases[0].matrix;
    const int64_t bytes = matrix->gates * matrix->columns * matrix->terms * (int64_t)sizeof(float);
    const bool has_few_rows = sweep->rows < threads * (int64_t)kn_gemm()->tile_rows;
    return threads > 1 && (has_few_rows || bytes > kn_process.cpu.l2_bytes);
}

void kn_rnn_run_sweep(const kn_run *run, const kn_rnn_sweep *sweep) {
    const double meetings = cycles_of(sweep->phases[0].matrix, sweep->rows) / CYCLES_PER_MEETING;
    kn_run team = *run;
    team.threads = meetings < run->threads ? (int)meetings : run->threads;
    if (!shares_panels(sweep, team.threads)) {
        const bool is_short = meetings * (double)(sweep->end_turn - sweep->first_turn) < 4;
        team.threads = is_short ? 1 : run->threads;
        kn_parallel(&team, sweep->rows, rows_task, sweep);
        return;
    }
    for (int64_t turn = sweep->first_turn; turn < sweep->end_turn; turn++)
        for (int phase = 0; phase < phase_count(sweep); phase++) {
            stage s = stage_of(sweep, phase, turn);
            if (s.panels % team.threads != 0 && s.panels < 8 * (int64_t)team.threads)
                s.row_groups = kn_min(sweep->rows, team.threads);
            kn_parallel(&team, s.row_groups * s.panels, stage_task, &s);
        }
}

bool kn_rnn_next_span(const kn_rnn_piece *piece, int64_t time, kn_rnn_span *span) {
    const int64_t row = span->rows ? span->row + span->rows : piece->row;
    const int64_t end = piece->row + piece->rows;
    *span = (kn_rnn_span){row, end - row, true};
    if (row < end && piece->run->data[KN_RNN_LENGTHS]) {
        *span = (kn_rnn_span){row, 1, time < kn_rnn_length(piece->run, row)};
        while (row + span->rows < end &&
               (time < kn_rnn_length(piece->run, row + span->rows)) == span->is_active)
            span->rows++;
    }
    return row < end;
}

kn_rnn_piece kn_rnn_trim(const kn_rnn_piece *piece, int64_t time) {
    kn_rnn_piece trimmed = *piece;
    while (piece->run->data[KN_RNN_LENGTHS] && trimmed.rows > 0 &&
           kn_rnn_length(piece->run, trimmed.row + trimmed.rows - 1) <= time)
        trimmed.rows--;
    return trimmed;
}

void kn_rnn_zero_rows(float *data, int64_t step, int64_t rows, int64_t columns) {
    for (int64_t row = 0; row < rows; row++)
        memset(data + row * step, 0, (size_t)columns * sizeof(float));
}
