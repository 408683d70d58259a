// The gradients of a convolution's weights and bias: the checks, the choice of method, and the way
// from its sums to the outputs.
#include "ops/conv/problem.h"
#include "ops/conv_backward/gradient.h"
#include "ops/shared/recode.h"

#include <math.h>

// What reordering the sums costs per weight, in cycles. Transposing just the taps wastes lanes.
#define REORDER_CYCLES 0.6

typedef struct weights_plan {
    kn_gradient_plan gradient;
    bool has_terms;
    bool reorders; // the sums are at sums_at, and not in weights_grad
    int64_t sums_at;
    kn_copy reorder;
    kn_bias_sum bias_sum; // unless the method sums the bias
} weights_plan;

typedef struct method {
    void (*plan)(kn_gradient_plan *plan);
    kn_sums_order order;
    double cycles;
    const kn_word_gemm *words;
} method;

static kilnn_tensor in_order(const kilnn_tensor *weights, kn_sums_order order) {
    kilnn_tensor sums = kilnn_channels_last(NULL, weights->type, kn_shape_of(weights));
    if (order == KN_COARSE_LAST) {
        for (int axis = 1; axis < sums.rank; axis++)
            sums.strides[axis] *= kn_max(sums.shape[0], 1);
        sums.strides[0] = 1;
    }
    return sums;
}

static bool has_order(const kilnn_tensor *weights, kn_sums_order order) {
    const kilnn_tensor sums = in_order(weights, order);
    for (int axis = 0; axis < sums.rank; axis++)
        if (kn_stride(weights, axis) != kn_stride(&sums, axis))
            return false;
    return true;
}

static method gemm_method(const kn_geometry *g, kn_sums_order order, const kn_word_gemm *words,
                          bool converts) {
    return (method){kn_gemm_gradient_plan, order,
                    kn_gemm_gradient_cycles(g, order, words, converts), words};
}

static double converting_cycles(const kilnn_tensor *image) {
    return image->type == KILNN_F32 ? 0 : KN_COPY_CYCLES * (double)kn_element_count(image);
}

// `weights_grad` is null if its order is free.
static method choose_method(const kn_geometry *g, const kilnn_conv_backward_weights_args *args,
                            const kilnn_tensor *weights_grad) {
    const double winograd =
        args->algorithm == KILNN_CONV_DIRECT ? INFINITY : kn_winograd_gradient_cycles(g);
    const kn_word_gemm *words =
        args->src.type == args->dst_grad.type ? kn_word_gemm_for(args->src.type) : NULL;
    const double converting = args->src.type == KILNN_S16 ? INFINITY
                                                          : converting_cycles(&args->src) +
                                                                converting_cycles(&args->dst_grad);
    method methods[] = {
        gemm_method(g, KN_COARSE_LAST, NULL, converting > 0),
        gemm_method(g, KN_FINE_LAST, NULL, converting > 0),
        {kn_winograd_gradient_plan, KN_COARSE_LAST, winograd, NULL},
        {kn_depthwise_gradient_plan, KN_COARSE_LAST,
         kn_depthwise_gradient_cycles(g, args->src.type), NULL},
        {kn_planar_gradient_plan, KN_COARSE_LAST, kn_planar_gradient_cycles(g), NULL},
        words ? gemm_method(g, KN_COARSE_LAST, words, false) : (method){.cycles = INFINITY},
        words ? gemm_method(g, KN_FINE_LAST, words, false) : (method){.cycles = INFINITY}};
    method *best = methods;
    for (method *m = methods; m < methods + KN_COUNT_OF(methods); m++) {
        const bool has_kernels = m->words || (m->plan == kn_depthwise_gradient_plan &&
                                              g->in_channels * g->out_channels == 1);
        if (!has_kernels && (m->plan != kn_gemm_gradient_plan || converting == INFINITY))
            m->cycles += converting;
        if (weights_grad && m->cycles < INFINITY && !has_order(weights_grad, m->order))
            m->cycles +=
                REORDER_CYCLES * (double)kn_weight_count(g) * (m->order == KN_FINE_LAST ? 1.2 : 1);
        if (m->cycles < best->cycles)
            best = m;
    }
    return *best;
}

static void run_plan(const kn_run *run) {
    const weights_plan *plan = (const weights_plan *)run->plan;
    const kn_gradient_plan *gradient = &plan->gradient;
    const kn_coded weights_grad = kn_coded_operand(run, KN_SLOT_WEIGHTS_GRAD),
                   bias_grad = kn_coded_operand(run, KN_SLOT_BIAS_GRAD);
    if (plan->has_terms) {
        float *sums = plan->reorders ? (float *)(run->shared + plan->sums_at) : weights_grad.data;
        kn_gradient_run(run, sums);
        if (plan->reorders)
            kn_recode_in_parallel(&plan->reorder, run, weights_grad,
                                  kn_plain(sums, gradient->sums_type));
    } else if (weights_grad.data) {
        kn_recode_in_parallel(&plan->reorder, run, weights_grad,
                              kn_plain(&(float){0}, gradient->sums_type));
    }
    if (bias_grad.data) {
        const kilnn_tensor *bias = kn_plan_tensor(run->plan, KN_SLOT_BIAS_GRAD);
        float *sums = (float *)(run->shared + gradient->bias_sums_at);
        if (!gradient->sums_bias)
            kn_bias_sum_run(&plan->bias_sum, run, sums);
        kn_recode_box(1, bias->shape, bias_grad, bias->strides, kn_plain(sums, gradient->sums_type),
                      (const int64_t[]){1});
    }
}

static void prepare_reorder(weights_plan *plan, const kilnn_tensor *weights,
                            const int64_t *strides) {
    kn_nest nest;
    kn_nest_clear(&nest);
    for (int axis = weights->rank - 1; axis >= 0; axis--)
        kn_nest_add(&nest,
                    (kn_loop){weights->shape[axis], {weights->strides[axis], strides[axis]}});
    kn_recode_prepare(&plan->reorder, &nest, weights->type, plan->gradient.sums_type);
}

static bool has_terms(const kilnn_conv_backward_weights_args *args) {
    return kn_element_count(&args->src) > 0 && kn_element_count(&args->dst_grad) > 0;
}

static void plan_weights(weights_plan *plan, const kilnn_conv_backward_weights_args *args) {
    kn_gradient_plan *gradient = &plan->gradient;
    const kilnn_tensor *weights = kn_plan_tensor(&gradient->base, KN_SLOT_WEIGHTS_GRAD);
    plan->has_terms = has_terms(args);
    if (!plan->has_terms) {
        prepare_reorder(plan, weights, (const int64_t[KILNN_MAX_RANK]){0});
        return;
    }
    const method chosen = choose_method(&gradient->geometry, args, weights);
    gradient->order = chosen.order;
    gradient->words = chosen.words;
    gradient->pixel_type = chosen.words ? chosen.words->a_type : KILNN_F32;
    gradient->base.cycles = chosen.cycles;
    gradient->sums_bias = kn_is_given(&args->bias_grad) && !args->transposed;
    gradient->reorders = weights->type != gradient->sums_type || !has_order(weights, chosen.order);
    chosen.plan(gradient);
    plan->reorders = gradient->reorders && !gradient->tile_rows;
    if (plan->reorders) {
        const kilnn_tensor sums = in_order(weights, chosen.order);
        prepare_reorder(plan, weights, sums.strides);
        plan->sums_at =
            kn_reserve(&gradient->base.shared_bytes, kn_element_count(weights), sizeof(float));
    }
}

// The geometry is from the fine image to the coarse one.
static kilnn_status check(const kilnn_conv_backward_weights_args *args, kn_geometry *g,
                          const char **name) {
    KN_REQUIRE_POINTER("conv_backward_weights", args);
    const kn_conv_problem problem = KN_CONV_PROBLEM(args, "_backward_weights", src, weights_grad);
    kilnn_list shape;
    *name = problem.operation;
    KN_TRY(kn_start(*name));
    KN_TRY(kn_check_conv(&problem, KN_FLOATS | KN_TYPE(KILNN_S16), g, &shape));
    const bool is_integer = args->src.type == KILNN_S16;
    const unsigned inputs = is_integer ? KN_TYPE(KILNN_S16) : KN_FLOATS;
    const unsigned outputs = is_integer ? KN_TYPE(KILNN_S32) : KN_FLOATS;
    KN_TRY(kn_check_tensor(*name, "weights_grad", &args->weights_grad, outputs));
    KN_TRY(kn_check_shaped(*name, "dst_grad", &args->dst_grad, inputs, &shape));
    if (kn_is_given(&args->bias_grad))
        KN_TRY(kn_check_shaped(*name, "bias_grad", &args->bias_grad, outputs,
                               &KILNN_LIST(shape.values[1])));
    kn_image_strides(g, &args->dst_grad, g->dst_strides);
    if (args->transposed)
        kn_reverse_conv(g);
    kn_geometry_simplify(g);
    return KILNN_OK;
}

kilnn_status kilnn_conv_backward_weights_layout(const kilnn_conv_backward_weights_args *args,
                                                kilnn_tensor *weights_grad) {
    KN_REQUIRE_POINTER("conv_backward_weights", weights_grad);
    kn_geometry geometry;
    const char *name;
    KN_TRY(check(args, &geometry, &name));
    *weights_grad =
        in_order(&args->weights_grad,
                 has_terms(args) ? choose_method(&geometry, args, NULL).order : KN_COARSE_LAST);
    return KILNN_OK;
}

kilnn_status kilnn_conv_backward_weights_plan(const kilnn_conv_backward_weights_args *args,
                                              kilnn_plan **plan) {
    KN_REQUIRE_POINTER("conv_backward_weights", plan);
    kn_geometry geometry;
    const char *name;
    KN_TRY(check(args, &geometry, &name));
    kilnn_plan *base;
    KN_TRY(kn_plan_new(name, sizeof(weights_plan), 4, &base));
    weights_plan *made = (weights_plan *)base;
    made->gradient.geometry = geometry;
    made->gradient.sums_type = args->src.type == KILNN_S16 ? KILNN_S32 : KILNN_F32;
    const int dst_grad_slot = args->transposed ? KN_SLOT_FINE : KN_SLOT_COARSE;
    for (int slot = KN_SLOT_FINE; slot <= KN_SLOT_COARSE; slot++) {
        bool is_src = slot != dst_grad_slot;
        kn_plan_add(base, is_src ? "src" : "dst_grad", is_src ? &args->src : &args->dst_grad,
                    KN_INPUT);
    }
    kn_plan_add(base, "weights_grad", &args->weights_grad, KN_OUTPUT);
    kn_plan_add(base, "bias_grad", &args->bias_grad, KN_OUTPUT);
    base->run = run_plan;
    base->flushes_denormals = true;
    if (kn_element_count(&args->weights_grad) > 0)
        plan_weights(made, args);
    if (kn_is_given(&args->bias_grad) && !made->gradient.sums_bias) {
        made->gradient.bias_sums_at =
            kn_reserve(&base->shared_bytes, args->bias_grad.shape[0], sizeof(float));
        kn_bias_sum_prepare(&made->bias_sum, base, dst_grad_slot);
    }
    return kn_plan_finish(base, plan);
}

KN_DEFINE_CALL(conv_backward_weights)
