// Both gradients in one pass. The tiles that share a block of slopes are walked together, in a few
// chunks if the blocks are too few to share out, and each chunk keeps its totals in double.
#include "kernels/map_gradient.h"
#include "kilnn/elementwise.h"
#include "ops/elementwise/tiles.h"

#include <string.h>

static const char operation[] = "prelu_backward";

enum {
    SRC,
    WEIGHTS,
    DST_GRAD,
    SRC_GRAD,
    WEIGHTS_GRAD,
    OPERANDS
};
enum {
    ENOUGH_CHUNKS = 64,
    LEAST_TILES_PER_CHUNK = 4,
    LONG_ROW = 64
};

typedef struct backward_plan {
    kn_elementwise walk;
    int64_t blocks, tiles_per_block, chunks; // chunks are per block
    bool sums;             // whether slopes are shared, and their gradient is wanted
    int kernel_axis;       // the one that the kernel sums over, or -1
    int64_t totals_bytes;  // of a chunk
    int64_t totals_offset; // in shared scratch for several chunks, or else in the thread's
} backward_plan;

static bool is_summed(const kn_elementwise *walk, int axis) {
    return walk->operands[WEIGHTS_GRAD].strides[axis] == 0;
}

// Moves to one of a block's tiles.
static void seek(kn_tile *tile, int64_t block, int64_t index) {
    const kn_elementwise *walk = tile->plan;
    for (int axis = 0; axis < walk->rank; axis++) {
        int64_t *rest = is_summed(walk, axis) ? &index : &block;
        tile->part[axis] = *rest % walk->parts[axis];
        *rest /= walk->parts[axis];
    }
    kn_tile_measure(tile);
}

static void add_to_totals(const backward_plan *plan, const kn_tile *tile, float *terms,
                          double *totals) {
    int64_t inner = 1, outer = tile->rows * tile->count;
    for (int axis = 0; axis < plan->walk.tile_axes; axis++) {
        outer /= tile->size[axis];
        if (!is_summed(&plan->walk, axis))
            inner *= tile->size[axis];
        else if (axis != plan->kernel_axis)
            kn_gradient_kernels()->fold(terms, outer, tile->size[axis], inner);
    }
    kn_gradient_kernels()->accumulate(totals, terms, inner);
}

static void compute(const backward_plan *plan, kn_tile *tile, double *totals) {
    kn_map map = {.rows = tile->rows,
                  .count = tile->count,
                  .a = kn_tile_read(tile, SRC),
                  .b = kn_tile_read(tile, DST_GRAD)};
    const kn_lines slopes = kn_tile_read(tile, WEIGHTS);
    if (tile->run->data[SRC_GRAD])
        map.dst = kn_tile_target(tile, SRC_GRAD);
    if (plan->sums) {
        kn_lines terms = kn_tile_spare(tile);
        if (plan->kernel_axis >= 0)
            terms = (kn_lines){terms.data, plan->kernel_axis == 0, plan->kernel_axis != 0};
        kn_gradient_kernels()->prelu_both(&map, &slopes, &terms);
        add_to_totals(plan, tile, terms.data, totals);
    } else if (tile->run->data[WEIGHTS_GRAD]) {
        const kn_lines own = kn_tile_target(tile, WEIGHTS_GRAD);
        kn_gradient_kernels()->prelu_both(&map, &slopes, &own);
        kn_tile_commit(tile, WEIGHTS_GRAD);
    } else {
        kn_gradient_kernels()->prelu_src(&map, &slopes);
    }
    kn_tile_commit(tile, SRC_GRAD);
}

// Adds up the totals of all the chunks of the tile's block, and writes them to weights_grad.
static void store_block(const backward_plan *plan, const kn_tile *tile, double *totals) {
    kn_nest nest;
    kn_nest_clear(&nest);
    int64_t count = 1;
    for (int axis = 0; axis < plan->walk.tile_axes; axis++) {
        if (is_summed(&plan->walk, axis))
            continue;
        kn_nest_add(&nest, (kn_loop){tile->size[axis],
                                     {plan->walk.operands[WEIGHTS_GRAD].strides[axis], count}});
        count *= tile->size[axis];
    }
    for (int64_t chunk = 1; chunk < plan->chunks; chunk++) {
        const double *more = (const double *)((char *)totals + chunk * plan->totals_bytes);
        for (int64_t i = 0; i < count; i++)
            totals[i] += more[i];
    }
    float *rounded = kn_tile_spare(tile).data;
    for (int64_t i = 0; i < count; i++)
        rounded[i] = (float)totals[i];
    kn_recode_nest(
        kn_plain(kn_tile_origin(tile, WEIGHTS_GRAD), plan->walk.operands[WEIGHTS_GRAD].type),
        kn_plain(rounded, KILNN_F32), &nest);
}

static double *totals_of(const backward_plan *plan, const kn_task_range *range, int64_t chunk) {
    char *start =
        plan->chunks > 1 ? range->run->shared + chunk * plan->totals_bytes : range->scratch;
    return (double *)(start + plan->totals_offset);
}

static void compute_chunks(const kn_task_range *range, const void *context) {
    const backward_plan *plan = context;
    kn_tile tile;
    kn_tile_begin(&tile, range);
    for (int64_t item = range->begin; item < range->end; item++) {
        const int64_t chunk = item % plan->chunks;
        const int64_t end = kn_split(plan->tiles_per_block, plan->chunks, chunk + 1);
        double *totals = memset(totals_of(plan, range, item), 0, (size_t)plan->totals_bytes);
        for (int64_t i = kn_split(plan->tiles_per_block, plan->chunks, chunk); i < end; i++) {
            seek(&tile, item / plan->chunks, i);
            compute(plan, &tile, totals);
        }
        if (plan->chunks == 1 && plan->sums)
            store_block(plan, &tile, totals);
    }
}

static void run_backward(const kn_run *run) {
    const backward_plan *plan = (const backward_plan *)run->plan;
    kn_parallel(run, plan->blocks * plan->chunks, compute_chunks, plan);
    if (plan->chunks == 1 || !plan->sums)
        return;
    const kn_task_range range = {run, 0, plan->blocks, run->per_thread};
    kn_tile tile;
    kn_tile_begin(&tile, &range);
    for (int64_t block = 0; block < plan->blocks; block++) {
        seek(&tile, block, 0);
        store_block(plan, &tile, totals_of(plan, &range, block * plan->chunks));
    }
}

static void run_without_samples(const kn_run *run) {
    static const int64_t nowhere[KILNN_MAX_RANK];
    static const float zero;
    const kilnn_tensor *grad = kn_plan_tensor(run->plan, WEIGHTS_GRAD);
    kn_recode_box(grad->rank, grad->shape, kn_coded_operand(run, WEIGHTS_GRAD), grad->strides,
                  kn_plain(&zero, KILNN_F32), nowhere);
}

// Short rows, added one onto another, would wait for each other's stores.
static int choose_kernel_axis(const kn_elementwise *walk) {
    if (walk->row_axes > 1)
        return -1;
    if (is_summed(walk, 0))
        return 0;
    return walk->tile_axes > 1 && is_summed(walk, 1) && walk->extent[0] >= LONG_ROW ? 1 : -1;
}

static void prepare(backward_plan *plan) {
    kn_elementwise *walk = &plan->walk;
    kn_elementwise_prepare(walk, 0.5);
    // Reserved here, since too little of it is used to call for smaller tiles.
    walk->spare_offset = kn_reserve(&walk->base.thread_bytes, walk->tile_elements, sizeof(float));
    plan->kernel_axis = choose_kernel_axis(walk);
    const kilnn_tensor *grad = kn_plan_tensor(&walk->base, WEIGHTS_GRAD);
    plan->sums = kn_is_given(grad) && kn_element_count(grad) < kn_volume(walk->rank, walk->size);
    int64_t slopes = plan->sums;
    plan->blocks = 1;
    for (int axis = 0; axis < walk->rank; axis++) {
        plan->blocks *= is_summed(walk, axis) ? 1 : walk->parts[axis];
        slopes *= is_summed(walk, axis) ? 1 : walk->extent[axis];
    }
    plan->tiles_per_block = walk->tiles / plan->blocks;
    plan->chunks = kn_clamp(plan->tiles_per_block / LEAST_TILES_PER_CHUNK, 1,
                            kn_ceil_div(ENOUGH_CHUNKS, plan->blocks));
    kn_reserve(&plan->totals_bytes, slopes, sizeof(double));
    plan->totals_offset =
        plan->chunks > 1
            ? kn_reserve(&walk->base.shared_bytes, plan->blocks * plan->chunks, plan->totals_bytes)
            : kn_reserve(&walk->base.thread_bytes, 1, plan->totals_bytes);
    walk->base.run = run_backward;
}

static kilnn_status check(const kilnn_prelu_backward_args *args) {
    KN_TRY(kn_check_tensor(operation, "src", &args->src, KN_FLOATS));
    KN_TRY(kn_check_tensor(operation, "weights", &args->weights, KN_FLOATS));
    const kilnn_list shape = kn_shape_of(&args->src), weights_shape = kn_shape_of(&args->weights);
    kilnn_tensor view;
    KN_TRY(kn_broadcast(operation, "weights", &args->weights, &shape, &view));
    KN_TRY(kn_check_shaped(operation, "dst_grad", &args->dst_grad, KN_FLOATS, &shape));
    if (kn_is_given(&args->src_grad))
        KN_TRY(kn_check_shaped(operation, "src_grad", &args->src_grad, KN_FLOATS, &shape));
    if (kn_is_given(&args->weights_grad))
        KN_TRY(kn_check_shaped(operation, "weights_grad", &args->weights_grad, KN_FLOATS,
                               &weights_shape));
    return KILNN_OK;
}

kilnn_status kilnn_prelu_backward_plan(const kilnn_prelu_backward_args *args, kilnn_plan **plan) {
    KN_REQUIRE_POINTER(operation, args);
    KN_REQUIRE_POINTER(operation, plan);
    KN_TRY(check(args));
    kn_elementwise *walk;
    KN_TRY(kn_elementwise_new(operation, sizeof(backward_plan), OPERANDS, &walk));
    kn_plan_add(&walk->base, "src", &args->src, KN_INPUT_IN_PLACE);
    kn_plan_add(&walk->base, "weights", &args->weights, KN_INPUT);
    kn_plan_add(&walk->base, "dst_grad", &args->dst_grad, KN_INPUT_IN_PLACE);
    kn_plan_add(&walk->base, "src_grad", &args->src_grad, KN_OUTPUT);
    kn_plan_add(&walk->base, "weights_grad", &args->weights_grad, KN_OUTPUT);
    walk->lead = kn_is_given(&args->src_grad) ? SRC_GRAD : SRC;
    if (kn_element_count(&args->src) == 0)
        walk->base.run = run_without_samples;
    else if (!kn_plan_is_empty(&walk->base))
        prepare((backward_plan *)walk);
    return kn_plan_finish(&walk->base, plan);
}

KN_DEFINE_CALL(prelu_backward)
