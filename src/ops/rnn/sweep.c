#include "ops/rnn/sweep.h"

#include "kernels/gemm.h"

#include <string.h>

// The least that a thread must have to do between two meetings with the others.
#define CYCLES_PER_MEETING 3000.0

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
    const int64_t width = kn_gemm()->panel_columns,
                  groups = kn_ceil_div(end_row - row, KN_RNN_PIECE_ROWS);
    kn_rnn_piece piece = {range->run, s->turn, row, .tile = (float *)range->scratch};
    for (int64_t group = 0; group < groups; group++, piece.row += piece.rows) {
        const bool descends = (s->turn + group) & 1;
        piece.rows = end_row - piece.row;
        if (groups > 1)
            piece.rows /= groups - group;
        piece.next_column = (first_panel + (descends ? panels - 1 : 0)) * width;
        for (int64_t left = panels; left > 0; left--) {
            piece.has_new_rows = left == panels;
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
    const int64_t bytes = kn_rnn_matrix_bytes(sweep->phases[0].matrix);
    const bool has_few_rows = sweep->rows < threads * (int64_t)kn_gemm()->tile_rows;
    return threads > 1 && (has_few_rows || bytes > kn_process.cpu.l2_bytes);
}

void kn_rnn_run_sweep(const kn_run *run, const kn_rnn_sweep *sweep) {
    const double meetings =
        kn_rnn_product_cycles(sweep->phases[0].matrix, sweep->rows) / CYCLES_PER_MEETING;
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
