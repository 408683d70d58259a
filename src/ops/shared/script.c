#include "ops/shared/script.h"

#include "kilnn/array.h"
#include "kilnn/matmul.h"
#include "kilnn/reduce.h"
#include "kilnn/reorder.h"

#include <stdlib.h>
#include <string.h>

enum {
    MATMUL_OPERANDS = 4,
    MOST_TENSORS = MATMUL_OPERANDS + KILNN_MAX_POST_STEPS,
    MOST_OPERANDS = 3 * MOST_TENSORS // with their scales and zero points
};

// A long sum, such as one over a batch, is taken in blocks, which keeps its rounding errors small.
enum {
    BLOCK_TERMS = 512,
    MOST_BLOCKS = 256
};

typedef struct kn_step {
    struct kn_step *next;
    // Either another operation's plan, whose operands' places are the context, or a function.
    kilnn_plan *part;
    int64_t shared_offset;
    void (*function)(const kn_run *run, const void *context);
    int64_t context[];
} kn_step;

static void run_part(const kn_run *run, const kn_step *step) {
    const kn_place *places = (const kn_place *)step->context;
    void *data[MOST_OPERANDS];
    for (int i = 0; i < step->part->operand_count; i++)
        data[i] = step->part->operands[i].extent.high ? kn_data_at(run, places[i]) : NULL;
    kn_run part = *run;
    part.plan = step->part;
    part.data = data;
    part.shared += step->shared_offset;
    part.threads =
        (int)kn_min(run->threads, kn_threads_worth_waking(&run->team, step->part->useful_threads));
    const uint64_t mode = kn_enter_float_mode(step->part->flushes_denormals);
    step->part->run(&part);
    kn_leave_float_mode(mode);
}

static void run_steps(const kn_run *run) {
    for (const kn_step *step = ((const kn_script *)run->plan)->first; step; step = step->next) {
        if (step->function)
            step->function(run, step->context);
        else if (!step->part->is_empty)
            run_part(run, step);
    }
}

static void release_steps(kilnn_plan *plan) {
    for (kn_step *step = ((kn_script *)plan)->first, *next; step; step = next) {
        next = step->next;
        kilnn_plan_destroy(step->part);
        free(step);
    }
}

kilnn_status kn_script_new(const char *operation, int operands, kn_script **script) {
    kilnn_plan *plan;
    KN_TRY(kn_plan_new(operation, sizeof(kn_script), operands, &plan));
    plan->run = run_steps;
    plan->release = release_steps;
    plan->flushes_denormals = true;
    *script = (kn_script *)plan;
    return KILNN_OK;
}

kilnn_status kn_script_finish(kn_script *script, kilnn_plan **plan) {
    // The script's own checks come first, since their messages have the caller's names.
    const kilnn_status status = script->status;
    kilnn_plan *finished;
    KN_TRY(kn_plan_finish(&script->base, &finished));
    if (status == KILNN_OK)
        *plan = finished;
    else
        kilnn_plan_destroy(finished);
    return status;
}

static int64_t reserve(kn_script *script, int64_t count, int64_t size) {
    int64_t offset = kn_reserve(&script->used, count, size);
    script->base.shared_bytes = kn_max(script->base.shared_bytes, script->used);
    return offset;
}

kn_view kn_script_scratch_like(kn_script *script, kilnn_tensor tensor, const kn_view *model) {
    const int64_t offset = reserve(script, kn_extent_of(&tensor).high, 1);
    kn_view view = *model;
    view.tensor = tensor;
    view.tensor.scale = model->tensor.scale;
    view.tensor.zero_point = model->tensor.zero_point;
    view.place =
        (kn_place){KN_IN_SCRATCH, 0, offset * 8 / kilnn_type_bits(tensor.type), tensor.type};
    return view;
}

kn_view kn_script_scratch_of(kn_script *script, kilnn_type type, kilnn_list shape) {
    const int64_t count = kn_volume(shape.count, shape.values), size = kn_type_bytes(type);
    const int64_t offset = reserve(script, count, kn_max(size, 1));
    return (kn_view){.tensor = kilnn_dense(NULL, type, shape),
                     .place = {KN_IN_SCRATCH, 0, size ? offset / size : 2 * offset, type}};
}

kn_view kn_script_scratch(kn_script *script, kilnn_list shape) {
    return kn_script_scratch_of(script, KILNN_F32, shape);
}

static kn_step *add_step(kn_script *script, const void *context, size_t bytes) {
    kn_step *step = malloc(sizeof *step + bytes);
    if (!step) {
        script->status = KN_NO_MEMORY(script->base.operation, "out of memory for a plan");
        return NULL;
    }
    *step = (kn_step){0};
    memcpy(step->context, context, bytes);
    *(script->last ? &script->last->next : &script->first) = step;
    script->last = step;
    return step;
}

void kn_script_call(kn_script *script, void (*function)(const kn_run *run, const void *context),
                    const void *context, size_t context_bytes) {
    kn_step *step = add_step(script, context, context_bytes);
    if (step)
        step->function = function;
}

// A view without its shape.
typedef struct whereabouts {
    kn_place elements, scale, zero_point;
} whereabouts;

static whereabouts where(const kn_view *view) {
    return (whereabouts){view->place, view->scale, view->zero_point};
}

static kn_step *add_places(kn_script *script, const kilnn_plan *part, const whereabouts *tensors) {
    kn_place places[MOST_OPERANDS];
    const size_t bytes = (size_t)part->operand_count * sizeof *places;
    memset(places, 0, bytes);
    for (int i = 0; i < part->operand_count - part->parameter_count; i++) {
        const kn_operand *operand = &part->operands[i];
        if (!kn_is_given(&operand->tensor))
            continue;
        places[i] = tensors[i].elements;
        if (operand->tensor.scale)
            places[operand->scale_slot] = tensors[i].scale;
        if (operand->tensor.zero_point)
            places[operand->zero_point_slot] = tensors[i].zero_point;
    }
    return add_step(script, places, bytes);
}

// Takes over the plan, given with the status of its making.
static void add_part(kn_script *script, kilnn_status status, kilnn_plan *part,
                     const whereabouts *tensors) {
    script->status = status;
    kn_step *step = status == KILNN_OK ? add_places(script, part, tensors) : NULL;
    if (!step) {
        kilnn_plan_destroy(part);
        return;
    }
    step->part = part;
    step->shared_offset = reserve(script, part->shared_bytes, 1);
    script->used = step->shared_offset;
    script->base.thread_bytes = kn_max(script->base.thread_bytes, part->thread_bytes);
    script->base.cycles += part->cycles;
}

static bool skips(const kn_script *script, const kn_view *dst) {
    return script->status != KILNN_OK || !kn_view_exists(dst);
}

void kn_script_copy(kn_script *script, kn_view dst, kn_view src) {
    if (skips(script, &dst))
        return;
    if (!kn_view_exists(&src))
        src = kn_constant_view(false, kn_shape_of(&dst.tensor));
    kilnn_plan *part = NULL;
    kilnn_status status = kilnn_reorder_plan(&(kilnn_reorder_args){src.tensor, dst.tensor}, &part);
    add_part(script, status, part, (whereabouts[]){where(&src), where(&dst)});
}

kn_view kn_script_stage(kn_script *script, kn_view src) {
    kn_view staged = kn_script_scratch(script, kn_shape_of(&src.tensor));
    kn_script_copy(script, staged, src);
    return staged;
}

kn_view kn_script_stage_as_is(kn_script *script, kn_view src) {
    kn_view staged = kn_script_scratch_like(
        script, kilnn_dense(NULL, src.tensor.type, kn_shape_of(&src.tensor)), &src);
    kn_script_copy(script, kn_view_unscaled(staged), kn_view_unscaled(src));
    return staged;
}

kn_view kn_script_matrix(kn_script *script, kn_view src, int split) {
    if (src.tensor.packing || !kn_view_make_matrix(&src, split)) {
        src = kn_script_stage_as_is(script, src);
        kn_view_make_matrix(&src, split);
    }
    return src;
}

void kn_script_mask(kn_script *script, kn_view dst, kn_view src, kn_view lengths) {
    if (skips(script, &dst))
        return;
    kilnn_sequence_mask_args args = {
        .src = src.tensor, .lengths = lengths.tensor, .dst = dst.tensor, .batch_axis = 1};
    kilnn_plan *part = NULL;
    kilnn_status status = kilnn_sequence_mask_plan(&args, &part);
    add_part(script, status, part, (whereabouts[]){where(&src), where(&lengths), where(&dst)});
}

void kn_script_matmul(kn_script *script, kn_view dst, kn_view src, kn_view weights, kn_view bias,
                      const kilnn_post *post, int post_slot) {
    if (skips(script, &dst))
        return;
    whereabouts tensors[MOST_TENSORS] = {where(&src), where(&weights), where(&bias), where(&dst)};
    for (int i = 0, count = 0; i < post->count; i++) {
        if (post->steps[i].kind != KILNN_POST_BINARY)
            continue;
        const kn_view operand = kn_operand_view(&script->base, post_slot + count);
        tensors[MATMUL_OPERANDS + count++] = where(&operand);
    }
    kilnn_matmul_args args = {.src = src.tensor,
                              .weights = weights.tensor,
                              .bias = bias.tensor,
                              .dst = dst.tensor,
                              .post = *post};
    kilnn_plan *part = NULL;
    kilnn_status status = kilnn_matmul_plan(&args, &part);
    if (status == KILNN_OK)
        script->base.kernel = part->kernel;
    add_part(script, status, part, tensors);
}

void kn_script_product(kn_script *script, kn_view dst, kn_view a, kn_view b, bool adds) {
    const int64_t terms = b.tensor.shape[0];
    const bool is_cut = terms > 2 * BLOCK_TERMS && kn_is_plain_f32(&dst.tensor);
    const int64_t blocks = is_cut ? kn_min(terms / BLOCK_TERMS, MOST_BLOCKS) : 1;
    for (int64_t i = 0; i < blocks; i++) {
        const int64_t first = kn_split(terms, blocks, i);
        const int64_t count = kn_split(terms, blocks, i + 1) - first;
        kn_script_matmul(script, dst, kn_view_slice(a, a.tensor.rank - 1, first, count),
                         kn_view_slice(b, 0, first, count), (kn_view){0},
                         &KILNN_POST(kilnn_post_accumulate(adds || i > 0)), 0);
    }
}

void kn_script_sum_rows(kn_script *script, kn_view dst, kn_view src, bool adds) {
    if (skips(script, &dst))
        return;
    if (!kn_is_plain_f32(&src.tensor) || !kn_is_plain_f32(&dst.tensor)) {
        const kilnn_list rows = KILNN_LIST(src.tensor.shape[0]);
        kn_script_product(script, dst,
                          src.tensor.type == KILNN_S16 ? kn_s16_ones_view(rows)
                                                       : kn_constant_view(true, rows),
                          src, adds);
        return;
    }
    const int64_t used = script->used;
    const kn_view sums = adds ? kn_script_scratch(script, KILNN_LIST(1, dst.tensor.shape[0])) : dst;
    kilnn_reduce_args args = {.kind = KILNN_REDUCE_SUM,
                              .src = src.tensor,
                              .dst = sums.tensor,
                              .axes = KILNN_LIST(0),
                              .keep_axes = adds};
    kilnn_plan *part = NULL;
    kilnn_status status = kilnn_reduce_plan(&args, &part);
    add_part(script, status, part, (whereabouts[]){where(&src), where(&sums)});
    if (adds)
        kn_script_product(script, dst, kn_constant_view(true, KILNN_LIST(1)), sums, true);
    script->used = used;
}
