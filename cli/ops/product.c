#include "product.h"

#include "types.h"

#include <math.h>
#include <string.h>

static const struct operand *add_parameter(struct job *job, const char *name, kilnn_type type,
                                           kilnn_list shape, double centre, double spread) {
    struct operand *added = job_add(job, name, ROLE_PARAMETER, shape);
    added->type = type;
    added->centre = (float)centre;
    added->spread = (float)spread;
    return added;
}

// The integers then stand for about as much as f32 weights would hold.
static void scale_weights(struct job *job, struct operand *weights, kilnn_list shape) {
    const double scale = ldexp(weights->spread, 1 - kilnn_type_bits(weights->type));
    weights->scale = add_parameter(job, "weights.scale", KILNN_F32, shape, scale, scale / 2);
}

static bool is_byte(kilnn_type type) {
    return kilnn_type_bits(type) == 8;
}

static void quantise(struct job *job, kilnn_list channels) {
    struct operand *src = job_edit(job, "src"), *dst = job_edit(job, "dst");
    const kilnn_list one = KILNN_LIST(1);
    src->scale = add_parameter(job, "src.scale", KILNN_F32, one, 0.007, 0);
    scale_weights(job, job_edit(job, "weights"), channels);
    if (is_integer(dst->type))
        dst->scale = add_parameter(job, "dst.scale", KILNN_F32, one, 0.03, 0);
    if (!problem_has(job->problem, "quant", "zero_points"))
        return;
    src->zero_point = add_parameter(job, "src.zero_point", KILNN_S32, one, 121, 0);
    if (is_byte(dst->type))
        dst->zero_point =
            add_parameter(job, "dst.zero_point", KILNN_S32, one, range_of(dst->type).low + 100, 0);
}

static void set_dst_type(struct job *job, kilnn_type fallback) {
    const kilnn_type type = problem_type(job->problem, "dst");
    job_edit(job, "dst")->type = type ? type : fallback;
}

static bool set_denormals(struct job *job, bool has_integers) {
    if (problem_has(job->problem, "denormal", ""))
        return true;
    job_edit(job, problem_has(job->problem, "denormal", "src") ? "src" : "weights")->spread =
        1e-39F;
    return !has_integers || fail("denormal needs a float type, and no wtype");
}

bool set_product_types(struct job *job, kilnn_list channels) {
    if (!set_denormals(job, problem_has(job->problem, "type", "int8")))
        return false;
    const struct problem *problem = job->problem;
    const bool is_int8 = problem_has(problem, "type", "int8");
    set_dst_type(job, is_int8 ? KILNN_F32 : problem_type(problem, "type"));
    // Without scales nearly every byte of dst would saturate, and f16 would overflow.
    const kilnn_type dst = job_operand(job, "dst")->type;
    const bool has_scales = problem_has(problem, "quant", "")
                                ? is_int8 && (is_byte(dst) || dst == KILNN_F16)
                                : !problem_has(problem, "quant", "none");
    if (!is_int8)
        return !has_scales || fail("quant needs type=int8");
    if (!has_scales && dst == KILNN_F16)
        return fail("dst=f16 needs scales, since the sums of bytes overflow it");
    job_edit(job, "weights")->type = KILNN_S8;
    if (has_scales)
        quantise(job, channels);
    else if (job_operand(job, "bias"))
        job_edit(job, "bias")->spread = 4096; // or the check would not see it beside the sums
    return true;
}

void quantise_rnn(struct job *job) {
    struct operand *src = job_edit(job, "src"), *dst = job_edit(job, "dst");
    struct operand *weights = job_edit(job, "src_weights"), *state = job_edit(job, "state_weights");
    const kilnn_list one = KILNN_LIST(1);
    const double step = 1.0 / 128;
    dst->scale = src->scale = add_parameter(job, "src.scale", KILNN_F32, one, step, 0);
    dst->zero_point = src->zero_point =
        add_parameter(job, "src.zero_point", KILNN_S32, one, 128, 0);
    state->type = weights->type = KILNN_S8;
    state->scale = weights->scale =
        add_parameter(job, "weights.scale", KILNN_F32, one, state->spread / 128, 0);
    dst->tolerance += 2 * step; // every state is rounded
}

static bool compress_weights(struct job *job, kilnn_list shape, int depth_axis) {
    const struct problem *problem = job->problem;
    struct operand *weights = job_edit(job, "weights");
    const kilnn_type type = problem_type(problem, "type");
    const int64_t depth = weights->tensor.shape[depth_axis];
    const int64_t group = problem_number(problem, "group");
    if (is_integer(type) || problem_has(problem, "quant", "none"))
        return fail("wtype always has scales, and needs type=f32, bf16 or f16");
    if (group > 0 && depth % group != 0)
        return fail("group=%d must divide the %d terms of a sum", (int)group, (int)depth);
    shape.values[depth_axis] = group > 0 ? depth / group : 1;
    weights->type = problem_type(problem, "wtype");
    scale_weights(job, weights, shape);
    const bool is_unsigned = weights->type == KILNN_U4;
    if (is_unsigned || problem_has(problem, "quant", "zero_points"))
        weights->zero_point =
            add_parameter(job, "weights.zero_point", is_unsigned ? KILNN_U8 : KILNN_S8, shape,
                          is_unsigned ? 8 : 0, 2.5);
    set_dst_type(job, type);
    job_allow_narrow_steps(job);
    return true;
}

bool set_matrix_types(struct job *job, kilnn_list channels, int depth_axis) {
    if (!problem_has(job->problem, "wtype", ""))
        return set_denormals(job, true) && compress_weights(job, channels, depth_axis);
    return problem_number(job->problem, "group") == 0 ? set_product_types(job, channels)
                                                      : fail("group needs wtype");
}

bool check_no_product_types(const struct problem *problem) {
    for (int i = 0; i < problem->setting_count; i++) {
        const struct setting *setting = &problem->settings[i];
        const char *name = setting->key->name;
        if ((refines_type(name) || strcmp(name, "denormal") == 0) &&
            (setting->word[0] || setting->numbers.count))
            return fail("%s is for dir=fwd only", name);
    }
    return true;
}
