// How a matrix product is cut up, and which operands are copied on the way.
#include "kernels/expand.h"
#include "kernels/gemm.h"
#include "kernels/gemm_paired.h"
#include "ops/matmul/plan.h"

enum {
    A = KN_MATMUL_A,
    B = KN_MATMUL_B
};
enum {
    LEAST_ROWS = 64,
    MOST_ROWS = 512,
    FEW_ROWS = KN_MATMUL_FEW_ROWS,
    FLAT_ROWS = KN_GEMM_FLAT_ROWS,
    COPYING_ROWS = 128,    // up to these, b is read where it is: a copy would not be repaid
    NEARBY_BYTES = 32768,  // an operand within this span stays in cache, whatever its strides
    GATHERED_BYTES = 1024, // of a row of a that is gathered, so that its copy stays in cache
    STREAMED_TERMS = KN_MATMUL_STREAMED_TERMS,
    STREAMED_COLUMNS = 512,
};

static int64_t bits_of(const kn_matmul_plan *plan, int operand) {
    return kilnn_type_bits((operand == A ? plan->a : plan->b).given);
}

static bool is_spread_out(const kn_matmul_plan *plan, int operand) {
    return kn_abs(plan->terms.strides[operand]) * (plan->terms.size - 1) >
           8 * NEARBY_BYTES / bits_of(plan, operand);
}

// Whether the rows of one panel of a plain b lie far apart.
static bool b_is_wide(const kn_matmul_plan *plan) {
    return plan->b_source != KN_B_PACKED && is_spread_out(plan, B) &&
           kn_abs(plan->terms.strides[B]) > plan->width;
}

static bool b_is_far(const kn_matmul_plan *plan) {
    return plan->terms.size * plan->columns.size > kn_process.cpu.l2_bytes / 2;
}

static bool has_adjacent_terms(const kn_matmul_plan *plan, int operand) {
    return plan->terms.strides[operand] == 1 || plan->terms.size <= 1;
}

static void set_blocks(kn_matmul_plan *plan, int64_t columns, int64_t most_terms) {
    const int64_t terms = plan->terms.size, multiple = plan->method == KN_BY_GEMM ? 1 : 64;
    plan->unit_columns = columns;
    plan->chunk = terms;
    if (terms > most_terms)
        plan->chunk = kn_round_up(kn_ceil_div(terms, kn_ceil_div(terms, most_terms)),
                                  kn_min(multiple, most_terms));
}

// The terms of a panel of b that fill a quarter of the second cache.
static int64_t cached_terms(const kn_matmul_plan *plan) {
    return 2 * kn_process.cpu.l2_bytes / (plan->width * kilnn_type_bits(plan->b.staged));
}

static void block_dots(kn_matmul_plan *plan) {
    if (plan->b_source == KN_B_PACKED) {
        plan->terms.strides[B] = 1;
        plan->columns.strides[B] = plan->terms.size;
    }
    const bool is_ready = has_adjacent_terms(plan, B) && plan->b.given == plan->b.staged;
    plan->b_source = is_ready ? KN_B_IN_PLACE : KN_B_COPIED;
    plan->copies_a |= !has_adjacent_terms(plan, A);
    plan->unit_columns = plan->width * (plan->method == KN_BY_DOTS ? 1 : 4);
    plan->chunk = plan->terms.size;
}

// A transposed a gives each tile a few neighbours from many lines, which the next tiles use too,
// unless those lines fall into the same cache sets.
static bool suits_tiles(const kn_matmul_plan *plan, int64_t rows) {
    return rows > 1 && plan->axes[plan->tiling.rank - 1].strides[A] == 1 &&
           plan->terms.strides[A] % 512 != 0;
}

static kn_b_source source_of_plain_b(const kn_matmul_plan *plan, int64_t rows) {
    const int64_t terms = plan->terms.size;
    const bool is_row_major =
        plan->columns.strides[B] == 1 || plan->columns.size == 1 || terms == 0;
    const bool shares_sets =
        kn_has_thin_panels() && !b_is_far(plan) && plan->terms.strides[B] % 256 == 0;
    const int64_t most_rows = plan->copies_a ? FEW_ROWS : COPYING_ROWS / (shares_sets ? 4 : 1);
    const bool repays_copy = b_is_wide(plan) && rows > most_rows;
    return is_row_major && !repays_copy && plan->b.given == KILNN_F32 ? KN_B_IN_PLACE : KN_B_COPIED;
}

// With short sums the time goes into writing c, which is fastest in long runs. Several panels of b
// then stay in cache, while a few rows at a time go across them.
static void widen_short_sums(kn_matmul_plan *plan, int64_t rows) {
    const int64_t panels =
        kn_min(cached_terms(plan) / kn_max(plan->terms.size, 1), STREAMED_COLUMNS / plan->width);
    if (panels < 4 || rows <= kn_clamp(plan->terms.size, FEW_ROWS, LEAST_ROWS / 2) ||
        plan->columns.size <= plan->width || plan->chunk < plan->terms.size ||
        plan->lists_zero_points)
        return;
    const int64_t units = kn_ceil_div(plan->columns.size, panels * plan->width);
    plan->unit_columns = kn_round_up(kn_ceil_div(plan->columns.size, units), plan->width);
    plan->goes_across = plan->takes_whole_units = true;
}

// Blocks for a panel of b that is packed or copied.
static void set_cached_blocks(kn_matmul_plan *plan, int64_t rows, int64_t most_terms) {
    const bool is_wide = plan->copies_a || rows <= FLAT_ROWS || !is_spread_out(plan, B) ||
                         (rows <= LEAST_ROWS / 2 && plan->method == KN_BY_WORDS);
    if (plan->copies_a && !has_adjacent_terms(plan, A))
        most_terms = kn_min(most_terms, GATHERED_BYTES / kn_staged_a_bytes(plan));
    set_blocks(plan, plan->width * (is_wide ? 4 : 1), most_terms);
    widen_short_sums(plan, rows);
}

static void set_streamed_blocks(kn_matmul_plan *plan, int64_t terms) {
    set_blocks(plan, STREAMED_COLUMNS * (bits_of(plan, B) > 8 ? 1 : 2), terms);
}

// As many terms as keep a piece of a plain b in the first cache, but enough for its sums.
static int64_t terms_in_first_cache(const kn_matmul_plan *plan, int64_t least) {
    const int64_t fitting = 5 * kn_process.cpu.l1_bytes / (plan->columns.size * bits_of(plan, B));
    return kn_max(fitting & -least, least);
}

static void block_gemm(kn_matmul_plan *plan, int64_t rows) {
    enum {
        SPLIT_TERMS = 32,  // enough to repay adding up the parts
        FAR_PIECE = 32768, // elements
        WIDE_TERMS = 512   // of a wide b in place, each of which is on a page of its own
    };
    plan->copies_a |=
        kn_abs(plan->terms.strides[A]) > 1 && is_spread_out(plan, A) && !suits_tiles(plan, rows);
    if (plan->b_source != KN_B_PACKED)
        plan->b_source = source_of_plain_b(plan, rows);
    plan->prefetches_plain_b = plan->b_source == KN_B_COPIED && !plan->copies_a &&
                               plan->terms.strides[B] == 1 && rows <= KN_STREAMING_ROWS &&
                               plan->terms.size * plan->columns.size > kn_process.cpu.l2_bytes / 64;
    plan->splits_row =
        plan->b_source == KN_B_IN_PLACE && rows == 1 &&
        plan->columns.size < (kn_has_thin_panels() ? STREAMED_COLUMNS : 2 * plan->width) &&
        plan->terms.size >= SPLIT_TERMS;
    if (plan->prefetches_plain_b) {
        plan->unit_columns = plan->width;
        plan->chunk = kn_min(plan->terms.size, KN_STREAMED_TERMS);
    } else if (plan->b_source != KN_B_IN_PLACE || !b_is_wide(plan)) {
        set_cached_blocks(plan, rows, cached_terms(plan));
    } else if (rows > FEW_ROWS && b_is_far(plan)) {
        // Each piece is small enough to be fetched whole during the one before.
        const int64_t terms = kn_has_thin_panels() ? 64 : 128;
        set_blocks(plan, FAR_PIECE / terms, terms);
    } else if (rows > FEW_ROWS) {
        set_cached_blocks(plan, rows, kn_min(cached_terms(plan), WIDE_TERMS));
    } else {
        set_streamed_blocks(plan, kn_has_thin_panels() ? terms_in_first_cache(plan, STREAMED_TERMS)
                                                       : WIDE_TERMS / 2);
    }
}

// Long rows do not stay in cache, so each chunk of them serves several panels.
static void block_pairs(kn_matmul_plan *plan) {
    const bool is_long = plan->terms.size > KN_PAIRS_MOST_TERMS;
    plan->method = KN_BY_PAIRS;
    set_blocks(plan, plan->width * (is_long ? 6 : 1),
               is_long ? KN_PAIRS_MOST_TERMS * 3 / 4 : KN_PAIRS_MOST_TERMS);
}

// Small matrices that follow each other in memory are the rows of one tall matrix.
static int64_t products_joined_at_once(const kn_matmul_plan *plan) {
    const int64_t terms = plan->terms.size, columns = plan->columns.size;
    if (plan->first_row_axis == 0 || plan->b_source != KN_B_COPIED || columns > plan->width ||
        terms % plan->depth || plan->columns.strides[B] != 1 ||
        plan->axes[plan->first_row_axis - 1].strides[B] != terms * plan->terms.strides[B])
        return 0;
    return 8 * KN_MATMUL_JOINED_BYTES /
           (terms * kn_round_up(columns, kn_gemm()->lanes) * bits_of(plan, B));
}

// Only a's last word needs the copy. Long rows repay having their end as a chunk of its own.
static void spare_most_of_copy(kn_matmul_plan *plan, int64_t rows) {
    enum {
        WORDS_PER_PANEL = 48
    };
    const int64_t terms = plan->terms.size, panels = kn_ceil_div(plan->columns.size, plan->width);
    if (plan->chunk == terms &&
        (plan->goes_across || rows <= FEW_ROWS || terms < WORDS_PER_PANEL * plan->depth * panels))
        return;
    if (plan->chunk == terms)
        plan->chunk = terms & -64;
    plan->copies_a = false;
    plan->copies_end_of_a = true;
}

static void block_words(kn_matmul_plan *plan, int64_t rows) {
    const bool is_readable = !plan->copies_a && has_adjacent_terms(plan, A);
    plan->copies_a = !is_readable || plan->terms.size % plan->depth != 0;
    if (plan->b_source != KN_B_PACKED)
        plan->b_source = KN_B_COPIED;
    plan->takes_whole_units = b_is_wide(plan) && rows <= FEW_ROWS && !plan->lists_zero_points &&
                              plan->columns.strides[B] == 1;
    if (b_is_wide(plan) && rows <= FEW_ROWS)
        set_streamed_blocks(plan, plan->takes_whole_units
                                      ? terms_in_first_cache(plan, 2 * STREAMED_TERMS)
                                      : STREAMED_TERMS * plan->depth);
    else
        set_cached_blocks(plan, rows, cached_terms(plan));
    if (is_readable && plan->copies_a)
        spare_most_of_copy(plan, rows);
    if (plan->chunk == plan->terms.size)
        plan->products_at_once = products_joined_at_once(plan);
}

// Whether the scales of a column's groups are adjacent, as they usually are in an inner product.
static bool has_scales_by_column(const kn_matmul_plan *plan) {
    const kilnn_tensor *scale = kn_plan_tensor(&plan->base, plan->slots[B])->scale;
    return plan->expands_scales && scale->rank > 1 && scale->strides[scale->rank - 2] == 1;
}

// The difference of two bytes of one type is exact in bf16, whose products are twice as fast.
static void expand_to_words_if_faster(kn_matmul_plan *plan, int64_t rows) {
    const kilnn_tensor *zero_point = kn_plan_tensor(&plan->base, plan->slots[B])->zero_point;
    if (!kn_expand_bf16() || rows <= FEW_ROWS || plan->a.given != KILNN_BF16 ||
        !kn_is_in(plan->b.given, KN_BYTES) || plan->expands_scales ||
        (zero_point && zero_point->type != plan->b.given) || plan->group_terms < plan->terms.size)
        return;
    plan->expands_to_words = true;
    plan->a.staged = KILNN_BF16;
    plan->depth = 2;
}

static void block_expanding(kn_matmul_plan *plan, int64_t rows) {
    enum {
        MOST_GROUPS = 32, // in a chunk
        NEAR_ROWS = 32,   // up to these, the expanded panel is kept in the first cache
        NEAR_BYTES = 16384,
        FAR_BYTES = 131072
    };
    const bool is_in_registers = rows <= kn_expand()->most_rows;
    plan->width = kn_expand()->panel_columns;
    expand_to_words_if_faster(plan, rows);
    plan->splits_row = rows == 1 && plan->b_source != KN_B_PACKED;
    plan->copies_a |= !has_adjacent_terms(plan, A) || plan->tiling.rank - plan->first_row_axis > 1;
    if (plan->b_source != KN_B_PACKED &&
        (plan->columns.strides[B] != 1 || kn_is_in(plan->b.given, KN_NIBBLES)))
        plan->b_source = KN_B_COPIED;
    const int64_t expanded_terms =
        (rows <= NEAR_ROWS ? NEAR_BYTES : FAR_BYTES) / (plan->width * (int64_t)sizeof(float));
    if (b_is_wide(plan) && is_in_registers)
        set_streamed_blocks(plan, kn_min(STREAMED_TERMS * (plan->b_source == KN_B_COPIED ? 4 : 32),
                                         MOST_GROUPS * plan->group_terms));
    else if (is_in_registers && has_scales_by_column(plan))
        set_blocks(plan, plan->width,
                   kn_min(2 * cached_terms(plan), 16 * MOST_GROUPS * plan->group_terms));
    else
        set_blocks(plan, 4 * plan->width,
                   kn_min(is_in_registers ? cached_terms(plan) : expanded_terms,
                          MOST_GROUPS * plan->group_terms));
}

// Short rows lie side by side, so that one run can copy them all.
static int64_t staged_pitch(const kn_matmul_plan *plan) {
    const int64_t terms = kn_round_up(plan->chunk, plan->depth),
                  per_float = (int64_t)sizeof(float) / kn_staged_a_bytes(plan);
    return terms <= 64 * per_float ? terms
                                   : kn_odd_pitch(kn_ceil_div(terms, per_float)) * per_float;
}

static int64_t rows_per_tile(const kn_matmul_plan *plan) {
    const int64_t room = kn_process.cpu.l2_bytes / 3 / kn_staged_a_bytes(plan),
                  fitting = room / kn_max(plan->terms.size, 1);
    if (kn_matmul_uses_dots(plan))
        return kn_clamp(fitting & -4, plan->copies_a ? 4 : LEAST_ROWS / 2, MOST_ROWS);
    if (plan->copies_a && !has_adjacent_terms(plan, A))
        return MOST_ROWS / 2;
    const bool prepares_b = plan->b_source == KN_B_COPIED || plan->method == KN_BY_EXPANDING;
    if (plan->copies_a || plan->method == KN_BY_PAIRS)
        return kn_clamp(room / plan->chunk, prepares_b ? 2 * LEAST_ROWS : LEAST_ROWS, MOST_ROWS);
    return prepares_b ? MOST_ROWS : kn_clamp(fitting, LEAST_ROWS, MOST_ROWS);
}

void kn_matmul_block(kn_matmul_plan *plan, int64_t rows) {
    plan->width = kn_gemm()->panel_columns;
    plan->copies_a = plan->a.given != plan->a.staged;
    if (plan->may_pair_terms && kn_pairing_pays(plan))
        block_pairs(plan);
    else if (kn_matmul_uses_dots(plan))
        block_dots(plan);
    else if (plan->method == KN_BY_WORDS)
        block_words(plan, rows);
    else if (plan->method == KN_BY_EXPANDING)
        block_expanding(plan, rows);
    else
        block_gemm(plan, rows);
    plan->unit_columns = kn_min(plan->unit_columns, plan->columns.size);
    plan->a_pitch = plan->method == KN_BY_PAIRS ? KN_PAIRS_PITCH : staged_pitch(plan);
    plan->sums_pitch = kn_round_up(plan->unit_columns, kn_gemm()->lanes);
    kn_tiling_limit(&plan->tiling, rows_per_tile(plan), NULL);
}
