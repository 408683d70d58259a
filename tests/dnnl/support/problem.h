// A random problem in oneDNN's terms, with what the references expect of it.
#ifndef TESTS_DNNL_PROBLEM_H
#define TESTS_DNNL_PROBLEM_H

#include "sides.h"

#define MAX_OPERANDS 96
#define MAX_POST_OPS 8

typedef enum operand_use {
    READ,
    WRITTEN,
    UPDATED
} operand_use;

typedef struct operand {
    int id;
    operand_use use;
    dnnl_data_type_t type;
    kilnn_list shape;
    dnnl_format_tag_t tag;
    kilnn_list margin;          // if given, it is a sub-memory with so much before and after it
    unsigned runtime_axes;      // a bit for each axis whose size is told only when it runs
    const struct operand *home; // an input whose memory it shares
    // Scales, zero points and PReLU slopes are vectors to oneDNN, and have their owner's axes here.
    bool is_parameter, is_on_host;
    int mask;
    dnnl_dim_t groups[2];
    float *rnn_scales; // s8 weights of an RNN are reordered from f32, with one per last axes' place
    ref_array stored;  // the numbers in memory before the run
    ref_array expected; // and after it, before they are rounded
} operand;

typedef struct post_op {
    dnnl_primitive_kind_t kind;
    dnnl_alg_kind_t algorithm;
    float alpha, beta;
    int32_t zero_point;
    dnnl_data_type_t types[3]; // a sum's; or the depthwise weights', bias's and dst's
    dnnl_dim_t kernel, stride, padding;
} post_op;

struct run;

typedef struct problem {
    dnnl_status_t (*create)(struct run *r, const struct problem *p);
    const struct problem *forward; // runs first, and gives the hint and the workspace
    operand operands[MAX_OPERANDS];
    post_op post_ops[MAX_POST_OPS];
    int count, post_op_count;
    dnnl_format_tag_t usual_tag; // what most of its data has, so that oneDNN takes it

    dnnl_prop_kind_t propagation;
    dnnl_alg_kind_t algorithm, activation;
    dnnl_rnn_direction_t direction;
    dnnl_dims_t kernel, strides, dilations, before, after;
    dnnl_dim_t size;
    float alpha, beta, k, factors[MAX_OPERANDS];
    unsigned flags;
    int axis;

    int skipped_implementations; // of oneDNN's
    int forgotten_id;            // of an argument that is not passed
    bool owns_scratchpad, math_applies_to_int;
    dnnl_fpmath_mode_t math_mode;
    float rnn_scale, rnn_shift;
    // What our results may be off by beyond the references' bounds, as a share of the largest.
    double slack;
    // Why oneDNN is known to disagree with the references on such a problem.
    const char *known_fault;
    bool crashes_onednn; // so only the references judge it
} problem;

// One side's objects for one problem.
typedef struct run {
    const side *side;
    const problem *problem;
    const_dnnl_primitive_desc_t hint;
    dnnl_primitive_attr_t attr;
    dnnl_primitive_desc_t pd;
    dnnl_memory_desc_t descs[MAX_OPERANDS];
    dnnl_memory_t memories[MAX_OPERANDS], workspace;
    ref_array results[MAX_OPERANDS];
    bool lacks_a_reorder; // into a layout that the primitive chose
} run;

// For `create`. MD is null for an operand that the problem lacks.
#define CREATE(name, ...) \
    CALL(r->side, name##_primitive_desc_create)(&r->pd, r->side->engine, __VA_ARGS__, r->attr)
#define MD(name) desc_in(r, DNNL_ARG_##name)
const_dnnl_memory_desc_t desc_in(const run *r, int id);

// Its choices must draw nothing themselves. C leaves the order of arguments and initialisers open,
// so no expression here has two draws side by side.
#define PICK(...) \
    ((const int[]){__VA_ARGS__})[random_int(0, COUNT_OF(((const int[]){__VA_ARGS__})) - 1)]

// operands.c

problem *new_problem(dnnl_status_t (*create)(run *r, const problem *p));
// A problem with the same parameters, and the gradients of dst and src.
problem *backward_of(const problem *forward, dnnl_prop_kind_t propagation);
// Null if there is none.
operand *find(const problem *p, int id);
bool is_integer(dnnl_data_type_t type);
bool is_training(const problem *p);
kilnn_type kilnn_type_of(dnnl_data_type_t type);

dnnl_data_type_t random_float(void);
dnnl_data_type_t random_type(void); // floats, bytes or s32
// `type` three times in four, and otherwise `other`.
dnnl_data_type_t mostly(dnnl_data_type_t type, dnnl_data_type_t other);
dnnl_format_tag_t row_major(int rank);
dnnl_format_tag_t channels_last(int rank);
dnnl_format_tag_t random_tag(int rank);
// (batch, channels, spatial...), and now and then with an empty batch.
kilnn_list random_image(int rank);

// An input holds eighths from -2 to 2, or whole numbers of its type, so that most sums are exact.
operand *add(problem *p, int id, operand_use use, dnnl_data_type_t type, kilnn_list shape,
             dnnl_format_tag_t tag);
// With the problem's usual tag as a rule, and for the second sometimes `any`.
operand *add_data(problem *p, int id, operand_use use, dnnl_data_type_t type, kilnn_list shape);
operand *add_free(problem *p, int id, operand_use use, dnnl_data_type_t type, kilnn_list shape);
// An input with the numbers, rounded, that `source` has or is expected to have, and its layout.
operand *add_copy(problem *p, int id, const operand *source);
void fill_between(operand *o, double low, double high);
void maybe_in_place(problem *p, int output, int input);
void maybe_sub_memory(problem *p, int id);

ref_array copy_of(const ref_array *array);
ref_array reshaped(ref_array array, kilnn_list shape);
// Axis i of the result is axis order[i] of the array.
ref_array permuted(const ref_array *array, kilnn_list order);

// attributes.c

enum {
    SUMS = 1,
    ELTWISE = 2,
    BINARY = 4,
    PRELU = 8,
    ALL_POST_OPS = 15
};

// Appends none or a few of those kinds, for a result of that shape.
void add_post_ops(problem *p, unsigned kinds, kilnn_list shape);
// Scales or zero points, as `id` says, such as DNNL_ARG_ATTR_SCALES | DNNL_ARG_SRC.
operand *add_coding(problem *p, int id, kilnn_list owner_shape, int mask, dnnl_data_type_t type,
                    const dnnl_dim_t *groups);
void maybe_scale(problem *p, int id, int mask);
void maybe_zero_point(problem *p, int id, int mask);
dnnl_status_t make_attr(run *r);

typedef struct function {
    dnnl_alg_kind_t algorithm;
    kilnn_unary_function code;
    float alpha, beta;
} function;

// With `is_gentle`, one that has no steps or poles.
function random_function(bool is_gentle);
kilnn_unary_function code_of(dnnl_alg_kind_t algorithm);

// expectations.c

// What an input's numbers stand for. It has no axes if the problem lacks the input.
ref_array meaning(const problem *p, int id);
ref_array decode(const problem *p, int id, const ref_array *numbers);
ref_array encode(const problem *p, int id, const ref_array *values);
// The condition has no values unless the algorithm is select.
void combine(ref_array *x, dnnl_alg_kind_t algorithm, const ref_array *other,
             const ref_array *condition);
void apply_post_ops(const problem *p, ref_array *x, int first, int end);
// Does nothing if the problem lacks the output. The second applies all the post-ops to dst.
void expect(problem *p, int id, ref_array values);
void expect_result(problem *p, ref_array values);

// run.c

// Makes the descriptor and, if that succeeds, runs it. end_run follows either way.
dnnl_status_t start_run(run *r, const side *s, const problem *p, const run *forward);
void end_run(run *r);
const char *implementation(const run *r);

// buffers.c

// Memory with the operand's numbers, in the layout that the primitive takes.
dnnl_memory_t make_memory(run *r, const operand *o);
// For our side it also checks that padding is zero, and that gaps are unwritten.
ref_array read_memory(const run *r, const operand *o, dnnl_memory_t memory);
dnnl_memory_desc_t make_desc(const side *s, const operand *o, bool hides_sizes);
// The values that s8 weights of an RNN stand for.
ref_array rnn_weights_of(const operand *o);

// compare.c

// If they do not, the text says where.
bool results_agree(const run *theirs, const run *mine, char *text, size_t size);
// Runs the problem on both sides, and compares their results and their queries.
void check(const problem *p);
// Checks `count` problems. It fails if oneDNN took too few, or was overruled too often.
void for_each_problem(const char *name, int count, void (*make_and_check)(void));

// Defines the test NAME_agrees.
#define DEFINE_TEST(name, count)              \
    static void name##_agrees(void) {         \
        for_each_problem(#name, count, name); \
    }

// crashes.c

// False if this run crashed before. Otherwise a crash before the second call restarts the program.
bool enter_onednn(void);
void leave_onednn(void);

// opinions.c

// How oneDNN sides with the references against its own first answer. Null if it does not.
const char *self_contradiction(const run *mine);

// mistakes.c

void make_mistakes(const problem *p, const run *forward);

// faults.c

// Null if there is none.
const char *known_fault(const problem *p, dnnl_primitive_kind_t kind);
bool crashes_onednn(const problem *p, const char *implementation);

// queries.c

void compare_queries(const run *theirs, const run *mine);

#endif
