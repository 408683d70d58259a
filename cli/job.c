#include "job.h"

#include "elements.h"
#include "operation.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    ALIGNMENT = 64
};
static const double max_bytes = 4.0 * 1024 * 1024 * 1024;
static const double max_flops = 1e13;

// Sits in the first ALIGNMENT bytes of each block.
struct allocation {
    struct allocation *next;
};

void *job_allocate(struct job *job, size_t bytes) {
    size_t total = (bytes / ALIGNMENT + 2) * ALIGNMENT;
    struct allocation *block = total > bytes ? aligned_alloc(ALIGNMENT, total) : NULL;
    if (!block) {
        fail("out of memory for %zu bytes", bytes);
        return NULL;
    }
    memset(block, 0, total);
    block->next = job->allocations;
    job->allocations = block;
    return (char *)block + ALIGNMENT;
}

void job_free(struct job *job) {
    while (job->allocations) {
        struct allocation *next = job->allocations->next;
        free(job->allocations);
        job->allocations = next;
    }
}

double job_bytes(const struct job *job) {
    double elements = 0;
    for (int i = 0; i < job->operand_count; i++)
        elements += element_count(&job->operands[i].tensor);
    return elements * sizeof(float);
}

bool job_describe(struct job *job, const struct problem *problem) {
    const struct family *family = problem->operation->family;
    *job = (struct job){.problem = problem};
    job->args = job_allocate(job, family->args_bytes);
    if (!job->args)
        return false;
    bool described = family->describe(job);
    if (job_bytes(job) > max_bytes)
        return fail("too large: the tensors take %.3g bytes, and the limit is 4 GiB",
                    job_bytes(job));
    if (job->flops > max_flops)
        return fail("too large: %.3g operations, and the limit is %g", job->flops, max_flops);
    return described;
}

static uint64_t seed_of(const char *name) {
    uint64_t seed = 0;
    for (; *name; name++)
        seed = seed * 131 + (unsigned char)*name;
    return seed;
}

static void fill_input(const struct operand *input) {
    const kilnn_tensor *tensor = &input->tensor;
    uint64_t state = seed_of(input->name);
    int64_t index[KILNN_MAX_RANK] = {0};
    int last = tensor->rank - 1;
    do {
        float *row = element_at(tensor, index);
        for (int64_t i = 0; i < tensor->shape[last]; i++) {
            float unit = (float)(next_random(&state) >> 8) * 0x1p-23F - 1;
            row[i * tensor->strides[last]] = input->centre + input->spread * unit;
        }
    } while (next_index(index, tensor->shape, last));
}

bool job_fill(struct job *job) {
    for (struct operand *item = job->operands; item < job->operands + job->operand_count; item++) {
        size_t count = (size_t)element_count(&item->tensor);
        float *data = job_allocate(job, count * sizeof(float));
        if (!data)
            return false;
        item->tensor.data = data;
        if (item->role == ROLE_INPUT)
            fill_input(item);
        else
            for (size_t i = 0; i < count; i++)
                data[i] = NAN;
    }
    return true;
}

const struct operand *job_operand(const struct job *job, const char *name) {
    for (int i = 0; i < job->operand_count; i++)
        if (strcmp(job->operands[i].name, name) == 0)
            return &job->operands[i];
    return NULL;
}

kilnn_tensor job_tensor(const struct job *job, const char *name) {
    const struct operand *found = job_operand(job, name);
    return found ? found->tensor : (kilnn_tensor){0};
}

struct operand *job_add(struct job *job, const char *name, enum role role, kilnn_list shape) {
    if (job->operand_count == MAX_OPERANDS)
        abort();
    struct operand *added = &job->operands[job->operand_count++];
    *added = (struct operand){.name = name,
                              .role = role,
                              .tensor = kilnn_dense(NULL, KILNN_F32, shape),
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

bool job_pack(struct job *job, kilnn_tensor packed, kilnn_tensor *weights) {
    size_t bytes = 0;
    if (!succeeded(kilnn_tensor_bytes(&packed, &bytes)))
        return false;
    packed.data = job_allocate(job, bytes);
    kilnn_reorder_args reorder = {.src = *weights, .dst = packed};
    *weights = packed;
    return packed.data && succeeded(kilnn_reorder(&reorder));
}
