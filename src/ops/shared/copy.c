#include "ops/shared/copy.h"

enum {
    DST,
    SRC
};
// In elements. A transposition has long sides, since memory is fastest in long runs.
enum {
    BLOCK = 4096,
    TRANSPOSED_SIDE = 64,
    TRANSPOSED_LONG_SIDE = 256
};
// A smaller copy is over before other threads would wake.
enum {
    LEAST_SHARED = 32768
};

static kn_loop take_loop(kn_nest *nest, int index) {
    kn_loop loop = nest->loops[index];
    for (int i = index + 1; i < nest->count; i++)
        nest->loops[i - 1] = nest->loops[i];
    nest->count--;
    return loop;
}

// Moves loops from `nest` to `side` for as long as they carry on its run through one operand.
static void extend_side(kn_nest *side, kn_nest *nest, int operand, int64_t enough) {
    int64_t size = side->loops[0].size;
    for (int i = 0; i < nest->count && size < enough; i++) {
        if (nest->loops[i].stride[operand] == size * side->loops[0].stride[operand]) {
            size *= nest->loops[i].size;
            side->loops[side->count++] = take_loop(nest, i);
            i = -1;
        }
    }
}

// The loop that walks src in the smallest steps, or 0 if it is as good as dst's innermost.
static int fastest_in_src(const kn_nest *nest) {
    int best = 0;
    for (int i = 1; i < nest->count; i++) {
        int64_t stride = nest->loops[i].stride[SRC];
        if (stride > 0 && stride < kn_abs(nest->loops[best].stride[SRC]))
            best = i;
    }
    return best;
}

// Whether another loop carries on the run of `loop` through src.
static bool goes_on_in_src(const kn_nest *nest, const kn_loop *loop) {
    for (int i = 1; i < nest->count; i++)
        if (nest->loops[i].stride[SRC] == loop->size * loop->stride[SRC])
            return true;
    return false;
}

static kn_copy_method choose_method(const kn_nest *nest, int y, int element_bytes) {
    const kn_loop *inner = &nest->loops[0], *across = &nest->loops[y];
    if (y == 0 || inner->stride[DST] != 1)
        return KN_COPY_ROWS;
    if (element_bytes <= 4 && inner->size <= KN_MAX_INTERLEAVED && across->stride[SRC] == 1 &&
        across->stride[DST] == inner->size &&
        (across->size > 4 * KN_MAX_INTERLEAVED || !goes_on_in_src(nest, across)))
        return KN_COPY_INTERLEAVE;
    return kn_abs(inner->stride[SRC]) <= KN_MAX_INTERLEAVED ? KN_COPY_ROWS : KN_COPY_TRANSPOSE;
}

static void choose_blocks(kn_copy *copy, bool rows_share_lines) {
    copy->x_size = kn_nest_volume(&copy->x, 0);
    copy->y_size = kn_nest_volume(&copy->y, 0);
    if (copy->method == KN_COPY_TRANSPOSE) {
        copy->x_block = kn_min(copy->x_size, TRANSPOSED_LONG_SIDE);
        copy->y_block = TRANSPOSED_LONG_SIDE / (copy->x_block > TRANSPOSED_LONG_SIDE / 2 ? 2 : 1);
    } else {
        copy->x_block = kn_min(copy->x_size, rows_share_lines ? BLOCK / 8 : BLOCK);
        copy->y_block = kn_round_up(BLOCK / copy->x_block, copy->x_block < BLOCK / 16 ? 16 : 1);
    }
    copy->x_blocks = kn_ceil_div(copy->x_size, copy->x_block);
    copy->y_blocks = kn_ceil_div(copy->y_size, copy->y_block);
    copy->blocks = copy->x_blocks * copy->y_blocks * kn_nest_volume(&copy->outer, 0);
}

void kn_copy_prepare(kn_copy *copy, kn_nest *nest, int element_bytes) {
    kn_nest_simplify(nest);
    int y = fastest_in_src(nest);
    copy->method = choose_method(nest, y, element_bytes);
    copy->element_bytes = element_bytes;
    kn_nest_clear(&copy->x);
    kn_nest_clear(&copy->y);
    copy->y.loops[copy->y.count++] = take_loop(nest, y ? y : 1);
    copy->x.loops[copy->x.count++] = take_loop(nest, 0);
    if (copy->method == KN_COPY_TRANSPOSE) {
        // Short sides, such as a kernel's taps, would leave most of each vector empty.
        extend_side(&copy->x, nest, DST, TRANSPOSED_SIDE);
        extend_side(&copy->y, nest, SRC, INT64_MAX);
    }
    kn_nest_clear(&copy->outer);
    copy->outer.offset[DST] = nest->offset[DST];
    copy->outer.offset[SRC] = nest->offset[SRC];
    for (int i = 0; i < nest->count; i++)
        kn_nest_add(&copy->outer, nest->loops[i]);
    choose_blocks(copy, y != 0);
}

// The block at (x, y) in `count` planes, which are one step of the first outer loop apart.
typedef struct block_stack {
    char *dst;
    const char *src;
    int64_t x, y, xs, ys;
    int64_t count, dst_step, src_step; // steps in bytes
} block_stack;

static void transpose_blocks(const kn_copy *copy, const kn_mover *m, const block_stack *b) {
    int64_t src_rows[TRANSPOSED_LONG_SIDE], dst_rows[TRANSPOSED_LONG_SIDE];
    kn_nest_offsets(&copy->x, SRC, b->x, b->xs, src_rows);
    kn_nest_offsets(&copy->y, DST, b->y, b->ys, dst_rows);
    kn_transposition block = {b->xs, b->ys, src_rows, dst_rows, copy->y.loops[0].stride[SRC]};
    for (int64_t i = 0; i < b->count; i++) {
        char *dst = b->dst + i * b->dst_step + b->x * m->dst_bytes;
        const char *src = b->src + i * b->src_step + b->y * block.src_step * m->src_bytes;
        if (m->move)
            m->move(m->context, copy->method, dst, src, NULL, &block);
        else
            kn_move()->transpose(dst, src, &block, m->src_bytes);
    }
}

static void move_rows(const kn_copy *copy, const kn_mover *m, char *dst, const char *src,
                      const kn_row_copy *rows) {
    if (m->move)
        m->move(m->context, copy->method, dst, src, rows, NULL);
    else
        kn_move()->copy_rows(dst, src, rows, m->src_bytes);
}

static void copy_row_blocks(const kn_copy *copy, const kn_mover *m, const block_stack *b) {
    const int64_t *along = copy->x.loops[0].stride, *across = copy->y.loops[0].stride;
    char *first_dst = b->dst + (b->x * along[DST] + b->y * across[DST]) * m->dst_bytes;
    const char *first_src = b->src + (b->x * along[SRC] + b->y * across[SRC]) * m->src_bytes;
    kn_row_copy rows = {b->ys, b->xs, across[DST], along[DST], across[SRC], along[SRC]};
    if (copy->method == KN_COPY_INTERLEAVE && !m->move) {
        const kn_interleaving all = {(int)b->xs,
                                     along[SRC],
                                     b->ys,
                                     b->count,
                                     b->dst_step / m->dst_bytes,
                                     b->src_step / m->src_bytes};
        kn_move()->interleave(first_dst, first_src, &all, m->src_bytes);
        return;
    }
    // Many planes of a few rows are taken a row at a time, over as many planes as stay in cache.
    const bool turns =
        copy->method == KN_COPY_ROWS && b->count > b->ys && b->xs * b->ys * b->ys < BLOCK;
    const int64_t together = turns ? BLOCK / (b->xs * b->ys) : 1;
    if (turns) {
        rows.dst_row = b->dst_step / m->dst_bytes;
        rows.src_row = b->src_step / m->src_bytes;
    }
    for (int64_t i = 0; i < b->count; i += together) {
        rows.rows = turns ? kn_min(together, b->count - i) : b->ys;
        for (int64_t y = 0; y < (turns ? b->ys : 1); y++)
            move_rows(copy, m, first_dst + i * b->dst_step + y * across[DST] * m->dst_bytes,
                      first_src + i * b->src_step + y * across[SRC] * m->src_bytes, &rows);
    }
}

void kn_move_blocks(const kn_copy *copy, const kn_mover *m, int64_t begin, int64_t end) {
    const kn_loop *planes = copy->outer.loops;
    // Small planes, such as the pixels of a channel shuffle, share the cost of setting out.
    const bool stacks = copy->x_blocks * copy->y_blocks == 1 && copy->outer.count > 0;
    int64_t x = begin % copy->x_blocks, y = begin / copy->x_blocks % copy->y_blocks;
    kn_cursor at;
    kn_cursor_seek(&at, &copy->outer, 0, begin / copy->x_blocks / copy->y_blocks);
    for (int64_t block = begin; block < end;) {
        block_stack b = {.dst = (char *)m->dst + at.offset[DST] * m->dst_bytes,
                         .src = (const char *)m->src + at.offset[SRC] * m->src_bytes,
                         .x = x * copy->x_block,
                         .y = y * copy->y_block,
                         .count = 1};
        // The blocks of one long row go together.
        const int64_t joined = copy->method == KN_COPY_ROWS && copy->y_size == 1
                                   ? kn_min(copy->x_blocks - x, end - block)
                                   : 1;
        b.xs = kn_min(joined * copy->x_block, copy->x_size - b.x);
        b.ys = kn_min(copy->y_block, copy->y_size - b.y);
        if (stacks) {
            b.count = kn_min(planes->size - at.index[0], end - block);
            b.dst_step = planes->stride[DST] * m->dst_bytes;
            b.src_step = planes->stride[SRC] * m->src_bytes;
            at.index[0] += b.count - 1;
            at.offset[DST] += (b.count - 1) * planes->stride[DST];
            at.offset[SRC] += (b.count - 1) * planes->stride[SRC];
        }
        (copy->method == KN_COPY_TRANSPOSE ? transpose_blocks : copy_row_blocks)(copy, m, &b);
        block += b.count * joined;
        x += joined;
        if (x < copy->x_blocks)
            continue;
        x = 0;
        if (++y < copy->y_blocks)
            continue;
        y = 0;
        kn_cursor_next(&at, &copy->outer, 0);
    }
}

typedef struct copy_job {
    const kn_copy *copy;
    const kn_mover *mover;
} copy_job;

static void copy_task(const kn_task_range *range, const void *context) {
    const copy_job *job = context;
    kn_move_blocks(job->copy, job->mover, range->begin, range->end);
}

void kn_move_in_parallel(const kn_copy *copy, const kn_run *run, const kn_mover *mover) {
    if (copy->x_size * copy->y_size * kn_nest_volume(&copy->outer, 0) < LEAST_SHARED)
        kn_move_blocks(copy, mover, 0, copy->blocks);
    else
        kn_parallel(run, copy->blocks, copy_task, &(copy_job){copy, mover});
}

void kn_copy_blocks(const kn_copy *copy, void *dst, const void *src, int64_t begin, int64_t end) {
    const int bytes = copy->element_bytes;
    kn_move_blocks(copy, &(kn_mover){dst, src, bytes, bytes, NULL, NULL}, begin, end);
}

void kn_copy_in_parallel(const kn_copy *copy, const kn_run *run, void *dst, const void *src) {
    const int bytes = copy->element_bytes;
    kn_move_in_parallel(copy, run, &(kn_mover){dst, src, bytes, bytes, NULL, NULL});
}

const char *kn_copy_name(const kn_copy *copy) {
    static const char *const names[] = {"rows", "interleave", "transpose"};
    return names[copy->method];
}

void kn_copy_elements(void *dst, const void *src, kn_nest *nest, int element_bytes) {
    kn_copy copy;
    kn_copy_prepare(&copy, nest, element_bytes);
    kn_copy_blocks(&copy, dst, src, 0, copy.blocks);
}
