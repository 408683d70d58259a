// Translating a problem into a program.
//
// While a program is built, a tensor's `data` is not an address but a *place*: a slot and an offset
// into it. kilnn's views move it as they would an address, and each run binds the real one.
//
// The first failure stands, and what is called after it does nothing of consequence.
#ifndef DROP_IN_BUILDER_H
#define DROP_IN_BUILDER_H

#include "program/program.h"

typedef struct builder {
    const problem *pd;
    program *program;
    staging staging;
    kilnn_status status;
    const char *reason;
    int step_room, link_room, first_link; // the last is of the step that is being made
    int64_t constant_bytes;
    void *internal;          // the place of the INTERNAL argument
    struct allocation *kept; // freed when the program is made
    struct pending *pending; // outputs that are still in scratch space
} builder;

// builder.c: steps and memory.

void fail(builder *b, kilnn_status status, const char *reason);
// Records a failure of kilnn's, and says whether there has been none.
bool succeeds(builder *b, kilnn_status status);

// A copy, or zeros if `data` is null, that lasts until the program is made. Null after a failure.
void *keep(builder *b, const void *data, size_t bytes);
void *place_of(builder *b, const argument *arg, int64_t offset);
// The place of a copy that the program keeps.
void *constants(builder *b, const void *values, size_t bytes);
const kilnn_tensor *constant_f32(builder *b, float value);
// Scratch space for a tensor of md's shape and strides.
kilnn_tensor temporary(builder *b, const desc *md);

// Has the next step bind this tensor, with its scale and zero point, unless it is left out.
void link_tensor(builder *b, const char *name, const kilnn_tensor *tensor);
void link_element(builder *b, const char *array, int index, const char *field,
                  const kilnn_tensor *tensor);
void link_tail(builder *b, const kilnn_post *post);
void add_step(builder *b, kilnn_status planned, kilnn_plan **plan);

// These take the struct named `args`: STEP(reorder, LINK(src), LINK(dst)).
#define LINK(field) link_tensor(b, #field, &args.field)
#define LINK_TAIL link_tail(b, &args.post)
#define STEP(operation, ...)                                            \
    do {                                                                \
        kilnn_plan *plan = NULL;                                        \
        if (b->status == KILNN_OK) {                                    \
            __VA_ARGS__;                                                \
            add_step(b, kilnn_##operation##_plan(&args, &plan), &plan); \
        }                                                               \
    } while (0)

void copy(builder *b, kilnn_tensor src, kilnn_tensor dst);
void clear(builder *b, kilnn_tensor dst);

// views.c: tensors for descriptors, and views of them.

// md's shape and strides, whatever its blocks.
kilnn_tensor tensor_of(const desc *md, void *place);
kilnn_list list_of(const int64_t *values, int count);
kilnn_tensor sliced(builder *b, kilnn_tensor tensor, int axis, int64_t start, int64_t stop);
// Drops the first axis. The tensor may be stacked packed weights, or left out.
kilnn_tensor part(kilnn_tensor tensor, int64_t index);
// The descriptor of a dense tensor of that shape, laid out so that it can be arranged.
desc arrangeable(const desc *shape, dnnl_data_type_t type, arrangement how);
bool can_arrange(const kilnn_tensor *tensor, arrangement how);
// The scale and the zero point follow.
kilnn_tensor arranged(builder *b, kilnn_tensor tensor, arrangement how);

// forms.c: blocked and packed memory.

// Makes `md` the form that kilnn describes in `packed`, which is of one stacked tensor.
void describe_packed(desc *md, const kilnn_tensor *packed, arrangement how);
kilnn_tensor packed_tensor(builder *b, const argument *arg);
// The argument where it lies, if it is plain.
kilnn_tensor plain_tensor(builder *b, const argument *arg);
// Scratch space for a plain tensor of md's type and padded shape.
kilnn_tensor padded_temporary(builder *b, const desc *md, arrangement how);
// Readies that for an output: zeros in the padding, and the argument's elements if they are needed.
void prepare_padding(builder *b, const argument *arg, kilnn_tensor padded, bool is_read);
// Whether the two functions below can do without scratch space for this plain tensor.
bool maps_directly(const desc *md, const kilnn_tensor *plain);
// They copy between a blocked or packed argument and a plain tensor of its padded shape.
void copy_from_form(builder *b, const argument *arg, kilnn_tensor plain);
void copy_to_form(builder *b, kilnn_tensor plain, const argument *arg);

// inputs.c and outputs.c: arguments as tensors that kilnn takes. One that the problem lacks is left
// out.

enum {
    VERBATIM = 1, // it keeps its type when it is staged
    MAY_BE_PACKED = 2,
    FACTOR = 4,    // of a sum of products
    AS_REAL = 8,   // integers, too, are worked on in f32, and saturate
    UNSCALED = 16, // its scale is applied elsewhere
    UPDATED = 32   // an output that is also read
};

// The argument's elements as they are, in a plain tensor.
kilnn_tensor contents(builder *b, const argument *arg, arrangement how);
kilnn_tensor input_as(builder *b, int id, arrangement how, unsigned options);
// What an output holds when the program ends is copied to the argument.
kilnn_tensor output_as(builder *b, int id, arrangement how, unsigned options);
// The same, after post-ops [first, end).
kilnn_tensor staged_output(builder *b, const argument *arg, int first, int end);
// Adds the steps that bring the outputs so far to their arguments.
void finish_outputs(builder *b);
// The values that a tensor stands for, in scratch space unless it is plain f32 already.
kilnn_tensor as_f32(builder *b, kilnn_tensor tensor);
kilnn_tensor as_condition(builder *b, int id);
// Attaches the argument's scale and zero point.
kilnn_tensor coded(builder *b, kilnn_tensor tensor, const argument *arg);
// Scratch space for a tensor of the same shape, in the same order unless `how` needs another.
kilnn_tensor temporary_like(builder *b, const kilnn_tensor *tensor, kilnn_type type,
                            arrangement how);

static inline kilnn_tensor input(builder *b, int id) {
    return input_as(b, id, AS_GIVEN, 0);
}

static inline kilnn_tensor output(builder *b, int id) {
    return output_as(b, id, AS_GIVEN, 0);
}

static inline bool stages_outputs(const builder *b) {
    return b->staging == STAGES_OUTPUTS || b->staging == WIDENS_AND_STAGES ||
           b->staging == STAGES_ALL;
}

static inline bool widens(staging how) {
    return how == WIDENS_FACTORS || how == WIDENS_AND_STAGES;
}

static inline bool stages_inputs(const builder *b) {
    return b->staging >= STAGES_INPUTS;
}

// tail.c: post-ops.

// The output that post-ops [first, end) lead to. Those that can be are appended to the operation's
// own tail, which is null if it has none.
kilnn_tensor result_between(builder *b, int id, kilnn_post *post, int first, int end);
// DNNL_ARG_DST, after all the post-ops.
kilnn_tensor result(builder *b, kilnn_post *post);
// Takes `src` through the tail alone.
void map(builder *b, kilnn_tensor src, const kilnn_post *post, kilnn_tensor dst);
// Takes `src` through the tail and then all the post-ops, to DNNL_ARG_DST.
void map_to_result(builder *b, kilnn_tensor src, kilnn_post *post);
// Steps that apply the post-ops to an f32 tensor in place.
void apply_post_ops(builder *b, kilnn_tensor values, const argument *dst, int first, int end);
// oneDNN applies the source's scale to the result of a softmax or a norm.
void append_source_scale(builder *b, kilnn_post *post);

#endif
