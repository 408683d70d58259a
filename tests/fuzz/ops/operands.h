// The tensors of a problem: their types, layouts, scales and flaws. They have no memory yet.
#ifndef TESTS_FUZZ_OPS_OPERANDS_H
#define TESTS_FUZZ_OPS_OPERANDS_H

#include "ops/draw.h"

enum {
    MAX_OPERANDS = 256
};

typedef enum role {
    READ,
    WRITTEN,
    UPDATED // read and written, or written only in part
} role;

typedef enum contents {
    ANY_VALUES,
    POWERS_OF_TWO,
    WHOLE_NUMBERS // from `low` to `high`
} contents;

typedef struct operand {
    kilnn_tensor *tensor; // in the operation's arguments, or `own`
    kilnn_tensor own;
    kilnn_tensor plain; // what `tensor` was before it was packed
    role role;
    contents contents;
    int64_t low, high;
    bool has_wild_values;
    // An output may lie in another operand's memory, this many elements on.
    struct operand *host;
    int64_t offset;
    bool is_null, is_misaligned;
} operand;

// How like the results of two layouts must be.
typedef enum likeness {
    SAME_VALUES,
    CLOSE_VALUES,
    ANY_RESULTS
} likeness;

typedef struct problem_state {
    operand operands[MAX_OPERANDS];
    int count;
    kilnn_type usual_type;
    int usual_layout;
    bool has_wild_values;
    uint64_t seed;
    likeness likeness;
    bool has_tables; // of some bytes for each place along each spatial axis
    double work;     // multiply-adds, where they may far outnumber the elements
} problem_state;

extern problem_state problem;

void start_problem(void);
void allow(likeness least);

// `types` is a set, as in base/tensor.h. A null tensor stands for the operand's own.
operand *input(kilnn_tensor *tensor, unsigned types, kilnn_list shape);
operand *output(kilnn_tensor *tensor, unsigned types, kilnn_list shape);
void optional_input(kilnn_tensor *tensor, unsigned types, kilnn_list shape);
void optional_output(kilnn_tensor *tensor, unsigned types, kilnn_list shape);
operand *index_input(kilnn_tensor *tensor, kilnn_list shape, int64_t low, int64_t high);
operand *operand_of(const kilnn_tensor *tensor);

// Perhaps adds a scale and a zero point, which may vary along the sets of axes.
void draw_scale(kilnn_tensor *tensor, unsigned axes, bool has_groups);
void draw_zero_point(kilnn_tensor *tensor, unsigned types, unsigned axes, bool has_groups);
// Perhaps puts an output exactly where an input of its shape lies.
void maybe_in_place(kilnn_tensor *dst, const kilnn_tensor *src);
void draw_tail(kilnn_post *post, kilnn_tensor *dst);
void draw_function(kilnn_unary_function *function, float *alpha, float *beta);
// Replaces weights by the description that a _packed_layout function gave.
void use_packed(kilnn_tensor *weights, const kilnn_tensor *packed);

// Spends any flaws that are left on the tensors.
void spoil_operands(void);

#define INDEX_TYPES (KN_TYPE(KILNN_S32) | KN_TYPE(KILNN_S64))
#define ALL_AXES (~0U)

#endif
