#include "job.h"

#include "elements.h"
#include "operation.h"
#include "types.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    ALIGNMENT = 64
};
static const double max_bytes = 4.0 * 1024 * 1024 * 1024;
static const double max_flops = 1e13;

// Sits at the start of each block, before the aligned bytes.
struct allocation {
    struct allocation *next;
};

void *job_allocate(struct job *job, size_t bytes) {
    size_t total = (bytes / ALIGNMENT + 3) * ALIGNMENT;
    struct allocation *block = total > bytes ? malloc(total) : NULL;
    if (!block) {
        fail("out of memory for %zu bytes", bytes);
        return NULL;
    }
    memset(block, 0, total);
    block->next = job->allocations;
    job->allocations = block;
    return (char *)block + ALIGNMENT + -(uintptr_t)block % ALIGNMENT;
}

bool job_allocate_tensor(struct job *job, kilnn_tensor *tensor) {
    size_t bytes = 0;
    tensor->data = succeeded(kilnn_tensor_bytes(tensor, &bytes)) ? job_allocate(job, bytes) : NULL;
    return tensor->data != NULL;
}

void job_free(struct job *job) {
    if (job->real && job->real != job)
        job_free(job->real);
    while (job->allocations) {
        struct allocation *next = job->allocations->next;
        free(job->allocations);
        job->allocations = next;
    }
}

double job_bytes(const struct job *job) {
    double bits = 0;
    for (int i = 0; i < job->operand_count; i++)
        bits += element_count(&job->operands[i].tensor) * kilnn_type_bits(job->operands[i].type);
    return bits / 8;
}

bool job_describe(struct job *job, const struct problem *problem) {
    const struct family *family = problem->operation->family;
    *job = (struct job){.problem = problem};
    job->args = job_allocate(job, family->args_bytes);
    if (!job->args)
        return false;
    job->lacks_type = problem_has(problem, "type", "int8") && !problem_has(problem, "dir", "fwd");
    bool described = family->describe(job);
    if (job_bytes(job) > max_bytes)
        return fail("too large: the tensors take %.3g bytes, and the limit is 4 GiB",
                    job_bytes(job));
    if (job->flops > max_flops)
        return fail("too large: %.3g operations, and the limit is %g", job->flops, max_flops);
    return described;
}

const struct operand *job_operand(const struct job *job, const char *name) {
    for (int i = 0; i < job->operand_count; i++)
        if (strcmp(job->operands[i].name, name) == 0)
            return &job->operands[i];
    return NULL;
}

struct operand *job_edit(struct job *job, const char *name) {
    return &job->operands[job_operand(job, name) - job->operands];
}

bool is_all_f32(const struct job *job) {
    for (int i = 0; i < job->operand_count; i++)
        if (job->operands[i].type != KILNN_F32)
            return false;
    return true;
}

bool same_types(const struct job *a, const struct job *b) {
    for (int i = 0; i < a->operand_count; i++)
        if (a->operands[i].type != b->operands[i].type)
            return false;
    return a->operand_count == b->operand_count;
}

kilnn_tensor job_tensor(const struct job *job, const char *name) {
    const struct operand *found = job_operand(job, name);
    return found ? found->tensor : (kilnn_tensor){0};
}

// oneDNN wants these in f32 whatever the other types, or is fastest so.
static bool stays_f32(const char *name) {
    static const char *const names[] = {"bias",      "bias_grad",  "scale", "scale_grad",
                                        "shift",     "shift_grad", "mean",  "variance",
                                        "condition", "mask"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

struct operand *job_add(struct job *job, const char *name, enum role role, kilnn_list shape) {
    if (job->operand_count == MAX_OPERANDS)
        abort();
    struct operand *added = &job->operands[job->operand_count++];
    *added =
        (struct operand){.name = name,
                         .role = role,
                         .tensor = kilnn_dense(NULL, KILNN_F32, shape),
                         .type = stays_f32(name) ? KILNN_F32 : problem_type(job->problem, "type"),
                         .spread = 1,
                         .tolerance = 2e-5};
    return added;
}

struct operand *job_add_activations(struct job *job, const char *name, enum role role,
                                    kilnn_list shape) {
    struct operand *added = job_add(job, name, role, shape);
    if (shape.count > 2 && !problem_has(job->problem, "layout", "nchw"))
        added->tensor = kilnn_channels_last(NULL, KILNN_F32, shape);
    added->free_layout = problem_has(job->problem, "layout", "any");
    return added;
}

struct operand *job_add_weights(struct job *job, const char *name, kilnn_list shape, double terms) {
    struct operand *added = job_add(job, name, ROLE_INPUT, shape);
    added->free_layout = problem_has(job->problem, "weights", "packed");
    added->spread = (float)(3 / sqrt(terms));
    return added;
}

void job_allow_narrow_steps(struct job *job) {
    for (int i = 0; i < job->operand_count; i++)
        job->operands[i].tolerance += 2 * relative_rounding(problem_type(job->problem, "type"));
}

bool job_pack(struct job *job, kilnn_tensor packed, kilnn_tensor *weights) {
    if (!job_allocate_tensor(job, &packed))
        return false;
    kilnn_reorder_args reorder = {.src = *weights, .dst = packed};
    *weights = packed;
    return succeeded(kilnn_reorder(&reorder));
}
