// Programs: the plans that a primitive runs in turn, and where each finds its tensors.
#ifndef DROP_IN_PROGRAM_H
#define DROP_IN_PROGRAM_H

#include "problem.h"

// A call's buffers are numbered so, with the problem's arguments in their order.
enum {
    SCRATCH_SLOT,
    CONSTANTS_SLOT,
    FIRST_ARGUMENT_SLOT
};

// How much goes through scratch space. A program is made with the first that kilnn accepts.
typedef enum staging {
    DIRECT,
    STAGES_OUTPUTS, // as f32; post-ops and the conversion are further steps
    WIDENS_FACTORS, // the bytes of a product become s16 less their zero points, so it stays exact
    WIDENS_AND_STAGES,
    STAGES_INPUTS, // as the f32 values that they stand for
    STAGES_ALL,
    STAGINGS
} staging;

typedef struct link {
    char name[44];
    int slot;
    int64_t offset;
} link;

typedef struct step {
    kilnn_plan *plan;
    int link_count; // its links follow those of the step before
    bool touches_output;
} step;

typedef struct program {
    staging staging;
    step *steps;
    link *links;
    char *constants;
    int step_count, link_count, most_links;
    int64_t temporary_bytes; // the plans' own scratch space follows
    bool plans_need_scratch;
    char kernel[40];
} program;

// Tries each staging from `first` on.
dnnl_status_t make_program(const problem *pd, staging first, program **result);
void destroy_program(program *p);

// For the process's present number of threads.
size_t scratch_bytes_of(const program *p);

static inline const char *kernel_of(const program *p) {
    return p ? p->kernel : "kilnn:runtime";
}

// `data` has the arguments' slots filled in. `scratchpad` is used if it is given and large enough.
// Sets *has_written once an output may have changed. A step that fails is not logged.
dnnl_status_t run_program(const program *p, char **data, const_dnnl_memory_t scratchpad,
                          bool *has_written);

#endif
