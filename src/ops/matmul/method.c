// Which axis of a matrix product the vectors run along, and which kernels do the work.
#include "kernels/expand.h"
#include "kernels/gemm.h"
#include "ops/matmul/plan.h"
#include "ops/matmul/types.h"
#include "ops/shared/packed.h"

#include <math.h>

enum {
    C = KN_MATMUL_C,
    A = KN_MATMUL_A,
    B = KN_MATMUL_B
};
enum {
    NARROW_COLUMNS = 48, // from here on, the GEMM has enough sums and few empty lanes
    WORDLESS_ROWS =
        4 // up to these, joining plain weights into words is not repaid; 1 less for integers
};

// Dot products may be this much slower on many rows, since they are far faster on a few.
#define FEW_ROWS_BONUS 1.08

static const kn_word_gemm *words_for(kilnn_type a, kilnn_type b) {
    return !kn_is_in(a, KN_FLOATS) || (a == KILNN_BF16 && b == KILNN_BF16) ? kn_word_gemm_for(b)
                                                                           : NULL;
}

static bool fills_dots(kilnn_type a, int64_t terms) {
    return terms * kn_type_bytes(a) >= (int64_t)sizeof(float) * kn_gemm()->lanes;
}

// The cycles that one of many rows takes in f32, as dot products and in the GEMM. The former leave
// no lanes empty, but have to add them up.
static double dot_cycles(int64_t terms, int64_t columns) {
    const int64_t lanes = kn_gemm()->lanes, vectors = kn_ceil_div(terms, lanes);
    const double loads = lanes < 16 ? 0.52 : terms % lanes ? 0.68 : 0.59;
    return (double)(vectors * (columns + (columns % 4 == 3)) + 1) * loads +
           (double)(5 * kn_ceil_div(columns, 4) + 8 * kn_ceil_div(columns, lanes));
}

static double gemm_cycles(int64_t terms, int64_t columns) {
    const int64_t vectors = kn_ceil_div(columns, kn_gemm()->lanes);
    return (double)(terms * vectors) * (vectors == 1 ? 0.6 : 0.52) + (double)(2 * vectors);
}

// These have no dot-product instructions, and leave every step of the tail to a second pass.
static double narrow_dot_cycles(kilnn_type a, int64_t terms, int64_t columns) {
    const int64_t vectors =
        kn_ceil_div(terms * kn_type_bytes(a), (int64_t)sizeof(float) * kn_gemm()->lanes);
    return (double)columns * (2 * (double)vectors + 10) + 10;
}

// Whether so few columns are better done as dot products.
static bool is_narrow(kilnn_type a, kilnn_type b, int64_t terms, int64_t columns) {
    const int64_t lanes = kn_gemm()->lanes;
    if (!fills_dots(a, terms) || kn_is_weight_only(a, b))
        return false;
    if (b == KILNN_F32)
        return columns < NARROW_COLUMNS &&
               dot_cycles(terms, columns) < FEW_ROWS_BONUS * gemm_cycles(terms, columns);
    if (words_for(a, b) && kn_word_gemm_for(b)->cycles == 1)
        return narrow_dot_cycles(a, terms, columns) <
                   FEW_ROWS_BONUS *
                       gemm_cycles(kn_ceil_div(terms, kn_word_gemm_for(b)->depth), columns) &&
               columns <= lanes / 4;
    return columns <= lanes / 4 && terms >= 2 * lanes * columns;
}

kn_packing kn_matmul_packing(kilnn_type src, kilnn_type weights, int64_t terms, int64_t columns) {
    kn_packing packing = {.form = KN_PACKED_MATRIX, .width = kn_expand()->panel_columns};
    if (is_narrow(src, weights, terms, columns)) {
        packing.width = 1;
    } else if (words_for(src, weights)) {
        kn_pack_in_words(&packing, weights);
    } else if (weights == KILNN_F32) {
        packing.width = kn_gemm()->panel_columns;
    } else if (kn_is_in(weights, KN_NIBBLES)) {
        packing.depth = KN_NIBBLES_IN_WORD;
        packing.lanes = kn_gemm()->lanes;
    }
    return packing;
}

static const kilnn_tensor *tensor_of(const kn_matmul_plan *plan, int operand) {
    return kn_plan_tensor(&plan->base, plan->slots[operand]);
}

static void swap_operands(kn_matmul_axis *axis) {
    int64_t a = axis->strides[A];
    axis->strides[A] = axis->strides[B];
    axis->strides[B] = a;
}

// Vectors run along m if src is contiguous that way, and n is short or dst is transposed too.
static void choose_columns(kn_matmul_plan *plan, kn_matmul_axis *axes, int count) {
    kn_matmul_axis *m = &axes[count - 2], *n = &axes[count - 1];
    const kilnn_tensor *weights = tensor_of(plan, B);
    const bool may_swap = !weights->packing && !kn_is_in(weights->type, KN_BYTES | KN_NIBBLES);
    const bool n_is_short = n->size < kn_gemm()->lanes && m->size > n->size;
    if (may_swap && m->strides[A] == 1 && (n_is_short || m->strides[C] == 1)) {
        for (int i = 0; i < count; i++)
            swap_operands(&axes[i]);
        swap_operands(&plan->terms);
        int slot = plan->slots[A];
        plan->slots[A] = plan->slots[B];
        plan->slots[B] = slot;
        kn_matmul_axis rows = *n;
        *n = *m;
        *m = rows;
    }
    plan->columns = *n;
}

// Returns the number of rows in one product.
static int64_t sort_axes(kn_matmul_plan *plan, const kn_matmul_axis *axes, int count) {
    int64_t rows = 1;
    for (int is_row = 0; is_row < 2; is_row++) {
        plan->first_row_axis = plan->tiling.rank;
        for (int i = 0; i < count; i++) {
            const bool keeps_b = !axes[i].strides[B] && !axes[i].strides[KN_MATMUL_MATRIX];
            if (axes[i].size == 1 || keeps_b != is_row)
                continue;
            plan->axes[plan->tiling.rank] = axes[i];
            kn_tiling_add(&plan->tiling, axes[i].size, 1);
            rows *= is_row ? axes[i].size : 1;
        }
    }
    return rows;
}

// The large operand is read in its own type, and the other is f32 unless both are integers or bf16.
static void use_dots(kn_matmul_plan *plan, bool streams_a) {
    kn_matmul_types *streamed = streams_a ? &plan->a : &plan->b,
                    *held = streams_a ? &plan->b : &plan->a;
    streamed->staged = streamed->given;
    const bool are_bf16 = held->given == KILNN_BF16 && streamed->given == KILNN_BF16;
    held->staged = kn_is_in(held->given, KN_FLOATS) && !are_bf16 ? KILNN_F32 : held->given;
    plan->method = streamed->given == KILNN_F32 ? KN_BY_DOTS : KN_BY_NARROW_DOTS;
    plan->streams_a = streams_a;
}

static void use_words(kn_matmul_plan *plan) {
    plan->method = KN_BY_WORDS;
    plan->words = kn_word_gemm_for(plan->b.given);
    plan->depth = plan->words->depth;
    plan->a.staged = plan->words->a_type;
    plan->b.staged = plan->b.given;
}

static void use_expanding(kn_matmul_plan *plan) {
    plan->method = KN_BY_EXPANDING;
    plan->b.staged = plan->b.given;
}

static void choose_for_packed(kn_matmul_plan *plan, const kilnn_tensor *weights) {
    const kn_packing packing = kn_packing_of(weights);
    plan->packed = kn_packed_shape_of(weights, packing);
    if (packing.width == 1)
        use_dots(plan, weights->type != KILNN_F32);
    else if (packing.depth > 1 && !kn_is_in(weights->type, KN_NIBBLES))
        use_words(plan);
    else if (weights->type != KILNN_F32)
        use_expanding(plan);
}

static bool dots_can_stream_b(const kn_matmul_plan *plan) {
    if (!kn_is_weight_only(plan->a.given, plan->b.given))
        return fills_dots(plan->a.given, plan->terms.size);
    return plan->b.given == KILNN_S8 && !plan->expands_scales && !tensor_of(plan, B)->zero_point;
}

// For a plain b of f32. Either method may have to transpose an operand first.
static bool dots_are_faster(const kn_matmul_plan *plan, int64_t rows) {
    enum {
        LATENCY = 4,
        TRANSPOSING = 3 // for each vector
    };
    const int64_t lanes = kn_gemm()->lanes, terms = plan->terms.size, columns = plan->columns.size;
    // More rows hide a wide b's way from memory in the GEMM, whose loads never cross cache lines.
    const int64_t most_rows = KN_MATMUL_FEW_ROWS * (terms % lanes && lanes >= 16 ? 1 : 2);
    if (!fills_dots(KILNN_F32, terms) || (columns >= NARROW_COLUMNS && rows > most_rows))
        return false;
    const double transposing = (double)(TRANSPOSING * terms * kn_ceil_div(columns, lanes));
    const bool is_row_major = plan->columns.strides[B] == 1 || columns == 1;
    double dots = dot_cycles(terms, columns);
    if (plan->terms.strides[A] != 1)
        dots += (double)(TRANSPOSING * terms) / (double)lanes;
    return dots * (double)rows + (plan->terms.strides[B] == 1 ? 0 : transposing) <
           fmax(gemm_cycles(terms, columns) * (double)rows, (double)(LATENCY * terms)) +
               (is_row_major ? 0 : transposing);
}

static void choose_for_narrow(kn_matmul_plan *plan, int64_t rows) {
    const kilnn_type a = plan->a.given, b = plan->b.given;
    const int64_t terms = plan->terms.size;
    const bool has_words = words_for(a, b), is_row_major = plan->columns.strides[B] == 1;
    const bool is_large = terms * plan->columns.size > kn_process.cpu.l2_bytes / 4;
    const bool has_few_rows =
        rows <= (has_words ? WORDLESS_ROWS - (a != KILNN_BF16) : KN_MATMUL_FEW_ROWS);
    if (is_narrow(a, b, terms, plan->columns.size))
        use_dots(plan, true);
    else if (plan->terms.strides[B] == 1 && !is_row_major && has_few_rows &&
             terms >= 8 * rows + 16 && dots_can_stream_b(plan))
        use_dots(plan, false);
    else if (has_words &&
             !(b == KILNN_BF16 && is_row_major && has_few_rows && (rows == 1 || is_large)))
        use_words(plan);
    else if (!kn_is_in(b, KN_FLOATS) || is_row_major)
        use_expanding(plan);
}

int64_t kn_matmul_choose(kn_matmul_plan *plan, kn_matmul_axis *axes, int count) {
    const bool has_terms = plan->terms.size > 0;
    // Without terms the operands are empty, and their strides lead nowhere.
    for (int i = 0; i < count && !has_terms; i++)
        axes[i].strides[A] = axes[i].strides[B] = axes[i].strides[KN_MATMUL_MATRIX] = 0;
    choose_columns(plan, axes, count);
    const int64_t rows = sort_axes(plan, axes, count - 1);
    const kilnn_tensor *b = tensor_of(plan, B);
    plan->a = (kn_matmul_types){has_terms ? tensor_of(plan, A)->type : KILNN_F32, KILNN_F32};
    plan->b = (kn_matmul_types){has_terms ? b->type : KILNN_F32, KILNN_F32};
    plan->depth = 1;
    if (has_terms && b->packing) {
        plan->b_source = KN_B_PACKED;
        choose_for_packed(plan, b);
    } else if (has_terms && b->type == KILNN_F32) {
        if (dots_are_faster(plan, rows))
            use_dots(plan, false);
    } else if (has_terms) {
        choose_for_narrow(plan, rows);
    }
    return rows;
}
