// A track's steps, last first, which give the gradients of its gates and initial states.
#include "ops/rnn/track.h"

static int64_t time_of(const kn_rnn_backward *b, int64_t turn) {
    return kn_rnn_time(&b->track, b->track.rnn.steps - 1 - turn);
}

static void run_cell(const kn_rnn_backward *b, const kn_rnn_piece *piece, int phase) {
    const kn_cell_form *cell = &b->track.rnn.cell;
    const int64_t time = time_of(b, piece->turn), column = piece->column;
    for (kn_rnn_span span = {0}; kn_rnn_next_span(piece, time, &span);) {
        kn_cell_block block = kn_rnn_block(&b->track, piece, time, &span);
        block.grads = kn_rnn_at(&b->grads, time, span.row, column);
        block.state_carry = kn_rnn_at(&b->cell_carry, 0, span.row, column);
        block.memory_carry = kn_rnn_at(&b->memory_carry, 0, span.row, column);
        if (span.is_active)
            kn_cell_kernels()->backward[cell->kind][phase](&block);
        for (int64_t at = 0; !span.is_active && phase == 0 && at < cell->grads_width;
             at += cell->units)
            kn_rnn_zero_rows(block.grads + at, cell->grads_step, span.rows, piece->columns);
    }
}

// Adds what the state gets through the weights from the step that was just done. The product may
// include ended sequences, depending on the threads, so theirs is dropped.
static void carry_back(const void *context, const kn_rnn_piece *piece) {
    const kn_rnn_backward *b = context;
    const int64_t time = time_of(b, piece->turn - 1), step = b->state_carry.row_step;
    const kn_rnn_piece active = kn_rnn_trim(piece, time);
    const kn_rnn_sums tile = kn_rnn_tile(piece);
    float *carry = kn_rnn_at(&b->state_carry, 0, piece->row, piece->column);
    const kn_rnn_rows grads =
        kn_rnn_rows_at(&b->grads, time, piece->row, b->track.rnn.cell.state_grads);
    if (b->track.rnn.batch == 1) {
        kn_rnn_add_row_product(&b->track.matrices[0], &active, grads, carry);
        return;
    }
    kn_rnn_multiply(&b->track.matrices[0], &active, grads, tile);
    for (kn_rnn_span span = {0}; kn_rnn_next_span(piece, time, &span);) {
        const int64_t row = span.row - piece->row;
        if (span.is_active)
            kn_cell_rows()->move_rows(carry + row * step, step, tile.data + row * tile.step,
                                      tile.step, span.rows, piece->columns, true);
    }
}

// Adds dst's gradient to the state's, which a projection then takes away.
static void collect(const kn_rnn_backward *b, const kn_rnn_piece *piece, int64_t time,
                    const kn_rnn_span *span) {
    const int64_t step = b->state_carry.row_step, rows = span->rows, columns = piece->columns;
    float *carry = kn_rnn_at(&b->state_carry, 0, span->row, piece->column);
    float *taken = kn_rnn_at(&b->state_grads, time, span->row, piece->column);
    const float *dst_grad = kn_rnn_at(&b->track.dst, time, span->row, piece->column);
    if (span->is_active && dst_grad)
        kn_cell_rows()->move_rows(carry, step, dst_grad, b->track.dst.row_step, rows, columns,
                                  true);
    if (span->is_active && taken)
        kn_cell_rows()->move_rows(taken, step, carry, step, rows, columns, false);
    if (taken)
        kn_rnn_zero_rows(span->is_active ? carry : taken, step, rows, columns);
}

static void first_phase(const void *context, const kn_rnn_piece *piece) {
    const kn_rnn_backward *b = context;
    const int64_t time = time_of(b, piece->turn);
    if (piece->turn > 0)
        carry_back(b, piece);
    for (kn_rnn_span span = {0}; kn_rnn_next_span(piece, time, &span);)
        collect(b, piece, time, &span);
    if (!b->track.rnn.projects)
        run_cell(b, piece, 0);
}

static void reset_phase(const void *context, const kn_rnn_piece *piece) {
    const kn_rnn_backward *b = context;
    const int64_t time = time_of(b, piece->turn), n = KN_GATE_N * b->track.rnn.cell.units;
    const kn_rnn_piece active = kn_rnn_trim(piece, time);
    kn_rnn_multiply(&b->track.matrices[1], &active, kn_rnn_rows_at(&b->grads, time, piece->row, n),
                    kn_rnn_tile(piece));
    run_cell(b, piece, 1);
}

static void projection_phase(const void *context, const kn_rnn_piece *piece) {
    const kn_rnn_backward *b = context;
    const int64_t time = time_of(b, piece->turn);
    const kn_rnn_piece active = kn_rnn_trim(piece, time);
    kn_rnn_sums carry = {.data = kn_rnn_at(&b->cell_carry, 0, piece->row, piece->column),
                         .step = b->cell_carry.row_step};
    kn_rnn_multiply(&b->track.matrices[1], &active,
                    kn_rnn_rows_at(&b->state_grads, time, piece->row, 0), carry);
    run_cell(b, piece, 0);
}

static void bind(const kn_run *run, kn_rnn_backward *b) {
    const kn_coding plain = kn_plain_coding(KILNN_F32);
    kn_rnn_series *all[] = {&b->grads, &b->state_grads, &b->state_carry, &b->memory_carry,
                            &b->cell_carry};
    for (int i = 0; i < KN_COUNT_OF(all); i++)
        kn_rnn_bind(run, &all[i]->buffer);
    kn_rnn_bind_track(run, &b->track, &plain);
}

void kn_rnn_run_backward(const kn_run *run, const void *context) {
    kn_rnn_backward bound = *(const kn_rnn_backward *)context, *b = &bound;
    bind(run, b);
    const kn_rnn *rnn = &b->track.rnn;
    const kn_rnn_matrix *matrices = b->track.matrices;
    kn_rnn_sweep steps = {{{&matrices[0], first_phase}}, b, rnn->batch, 0, rnn->steps};
    if (matrices[1].gates)
        steps.phases[1] =
            (kn_rnn_phase){&matrices[1], rnn->projects ? projection_phase : reset_phase};
    kn_rnn_run_sweep(run, &steps);
    if (b->has_initial_grad)
        kn_rnn_run_sweep(
            run, &(kn_rnn_sweep){
                     {{&matrices[0], carry_back}}, b, rnn->batch, rnn->steps, rnn->steps + 1});
}
