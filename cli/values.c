#include "values.h"

#include "elements.h"
#include "types.h"

#include <math.h>

static uint64_t seed_of(const char *name) {
    uint64_t seed = 0;
    for (; *name; name++)
        seed = seed * 131 + (unsigned char)*name;
    return seed;
}

// An input that is meant to be positive, such as a divisor, leaves out an integer's 0.
static struct range input_range(const struct operand *input) {
    if (input->role == ROLE_PARAMETER || !is_integer(input->type))
        return (struct range){input->centre - input->spread, input->centre + input->spread};
    const struct range whole = range_of(input->type);
    return (struct range){input->centre > input->spread ? 1 : whole.low - 0.5, whole.high + 0.5};
}

static void fill_input(const struct operand *input) {
    const kilnn_tensor *tensor = &input->tensor;
    const struct range range = input_range(input);
    const float low = (float)range.low, step = (float)(range.high - range.low) * 0x1p-24F;
    uint64_t state = seed_of(input->name);
    int64_t index[KILNN_MAX_RANK] = {0};
    int last = tensor->rank - 1;
    do {
        float *row = element_at(tensor, index);
        for (int64_t i = 0; i < tensor->shape[last]; i++)
            row[i * tensor->strides[last]] = low + step * (float)(next_random(&state) >> 8);
    } while (next_index(index, tensor->shape, last));
}

static bool fill_in_f32(struct job *job) {
    for (struct operand *item = job->operands; item < job->operands + job->operand_count; item++) {
        if (!job_allocate_tensor(job, &item->tensor))
            return false;
        float *data = item->tensor.data;
        if (item->role != ROLE_OUTPUT)
            fill_input(item);
        else
            for (size_t i = 0, count = (size_t)element_count(&item->tensor); i < count; i++)
                data[i] = NAN;
    }
    return true;
}

static bool convert(const kilnn_tensor *src, const kilnn_tensor *dst) {
    return succeeded(kilnn_reorder(&(kilnn_reorder_args){*src, *dst}));
}

bool job_decode(const struct job *job) {
    for (int i = 0; job->real != job && i < job->operand_count; i++)
        if (!convert(&job->operands[i].tensor, &job->real->operands[i].tensor))
            return false;
    return true;
}

// The random numbers become the stored elements, so scales are attached afterwards.
static bool encode(struct job *job) {
    for (int i = 0; i < job->operand_count; i++) {
        struct operand *item = &job->operands[i];
        item->tensor.type = item->type;
        if (!job_allocate_tensor(job, &item->tensor) ||
            !convert(&job->real->operands[i].tensor, &item->tensor))
            return false;
        item->tensor.scale = item->scale ? &item->scale->tensor : NULL;
        item->tensor.zero_point = item->zero_point ? &item->zero_point->tensor : NULL;
    }
    return true;
}

bool job_fill(struct job *job) {
    const bool all_f32 = is_all_f32(job);
    job->real = all_f32 ? job : job_allocate(job, sizeof *job);
    if (all_f32)
        return fill_in_f32(job);
    if (!job->real || !job_describe(job->real, job->problem))
        return false;
    job->real->real = job->real;
    for (int i = 0; i < job->operand_count; i++)
        job->real->operands[i].free_layout = false;
    return fill_in_f32(job->real) && encode(job) && job_decode(job);
}
