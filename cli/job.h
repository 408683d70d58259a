// A problem made concrete for one library: named tensors, their values, and the memory they own.
#ifndef CLI_JOB_H
#define CLI_JOB_H

#include "problem.h"

enum {
    MAX_OPERANDS = 24
};

enum role {
    ROLE_INPUT,
    ROLE_OUTPUT,
    ROLE_PARAMETER // a scale or a zero point
};

struct operand {
    const char *name;
    enum role role;
    kilnn_tensor tensor; // never packed; f32 and without data until job_fill
    kilnn_type type;     // by default the problem's; f32 for biases, scales and statistics
    const struct operand *scale, *zero_point; // or null
    bool free_layout;     // a library may convert it beforehand to a layout of its choice
    float centre, spread; // an input is uniform in centre ± spread; by default 0 ± 1
    double tolerance;     // of an output, as a share of its largest value; by default 2e-5
    double usual_size;    // stands for that largest value, if it is more
};

struct job {
    const struct problem *problem;
    int operand_count;
    struct operand operands[MAX_OPERANDS];
    double flops;      // of the textbook method, for the rate and to refuse an endless problem
    bool memory_bound; // the rate is in bytes of the operands instead
    bool lacks_type;   // the problem is to be skipped
    // The same job in f32, with the values that this one's elements stand for. Naive arithmetic
    // and the checks read that one. A job in f32 is its own.
    struct job *real;
    void *args; // the family's; usually the library's argument struct
    struct allocation *allocations;
};

// Starts a job, and refuses one that is too large. Call job_free whatever the result.
bool job_describe(struct job *job, const struct problem *problem);
void job_free(struct job *job);

// Zeroed memory, aligned to 64 bytes, that lasts as long as the job. Null on failure.
void *job_allocate(struct job *job, size_t bytes);
bool job_allocate_tensor(struct job *job, kilnn_tensor *tensor);
double job_bytes(const struct job *job);
// Null if there is none.
const struct operand *job_operand(const struct job *job, const char *name);
struct operand *job_edit(struct job *job, const char *name);
kilnn_tensor job_tensor(const struct job *job, const char *name);
bool is_all_f32(const struct job *job);
bool same_types(const struct job *a, const struct job *b);

// A row-major operand, for both libraries.
struct operand *job_add(struct job *job, const char *name, enum role role, kilnn_list shape);
// (batch, channels, ...), as `layout` says; channels-last and free if it is absent.
struct operand *job_add_activations(struct job *job, const char *name, enum role role,
                                    kilnn_list shape);
// A row-major input, free unless weights=plain, scaled so that sums of `terms` are of unit scale.
struct operand *job_add_weights(struct job *job, const char *name, kilnn_list shape, double terms);
// Widens the tolerance of outputs that come by way of values rounded to the problem's type.
void job_allow_narrow_steps(struct job *job);
// Gives `packed`, which a kilnn_*_packed_layout function described, memory and the values of
// `weights`, and then puts it in their place.
bool job_pack(struct job *job, kilnn_tensor packed, kilnn_tensor *weights);

#endif
