// The steps of a tail that the kernels left, and the copy from a tile to dst.
#include "ops/shared/copy.h"
#include "ops/shared/functions.h"
#include "ops/shared/tail.h"

// A box's elements in one tensor.
typedef struct place {
    float *data;
    int64_t strides[KILNN_MAX_RANK];
} place;

static void locate(place *at, const kn_tail_step *step, const kn_run *run, int rank,
                   const kn_box *box) {
    int64_t offset = 0;
    for (int axis = 0; axis < rank; axis++) {
        at->strides[axis] = kn_step_stride(step, run->plan, axis);
        offset += box->start[axis] * at->strides[axis];
    }
    at->data = (float *)run->data[step->slot] + offset;
}

static int fastest_axis(const place *at, int rank, const kn_box *box) {
    int best = -1;
    for (int axis = 0; axis < rank; axis++)
        if (box->size[axis] > 1 &&
            (best < 0 || kn_abs(at->strides[axis]) < kn_abs(at->strides[best])))
            best = axis;
    return best;
}

// Strides without gaps, in the order of `model`'s.
static void order_like(place *at, const place *model, int rank, const kn_box *box) {
    for (int axis = 0; axis < rank; axis++) {
        at->strides[axis] = 1;
        for (int other = 0; other < rank; other++)
            if (kn_abs(model->strides[other]) < kn_abs(model->strides[axis]))
                at->strides[axis] *= box->size[other];
    }
}

static void apply_step(const kn_tail_step *step, const kn_run *run, int rank, const kn_box *box,
                       const place *out, const place *in) {
    place operand;
    const place *other = in;
    if (step->slot != KN_NO_SLOT) {
        locate(&operand, step, run, rank, box);
        other = &operand;
    }
    kn_nest nest;
    kn_nest_clear(&nest);
    for (int axis = rank - 1; axis >= 0; axis--)
        kn_nest_add(&nest,
                    (kn_loop){box->size[axis],
                              {out->strides[axis], in->strides[axis], other->strides[axis]}});
    kn_nest_simplify(&nest);
    const int64_t *along = nest.loops[0].stride, *across = nest.loops[1].stride;
    kn_cursor at;
    kn_cursor_seek(&at, &nest, 2, 0);
    do {
        kn_map map = {nest.loops[1].size,
                      nest.loops[0].size,
                      {out->data + at.offset[0], across[0], along[0]},
                      {in->data + at.offset[1], across[1], along[1]},
                      {other->data + at.offset[2], across[2], along[2]},
                      step->alpha,
                      step->beta};
        kn_apply_step(step->kind, step->function, &map);
    } while (kn_cursor_next(&at, &nest, 2));
}

void kn_tail_store(const kn_tail *tail, const kn_run *run, const kn_box *box, float *tile,
                   const int64_t *tile_strides, char *scratch) {
    const int rank = kn_plan_tensor(run->plan, tail->dst_slot)->rank;
    place dst, values = {.data = tile};
    locate(&dst, &(kn_tail_step){.slot = tail->dst_slot}, run, rank, box);
    for (int axis = 0; axis < rank; axis++)
        values.strides[axis] = tile_strides[axis];
    bool in_dst_order = fastest_axis(&values, rank, box) == fastest_axis(&dst, rank, box);

    for (int i = tail->fused_count; i < tail->count; i++) {
        const kn_tail_step *step = &tail->steps[i];
        // Operands tend to be in dst's order, so the results take that order before they meet one.
        if (step->slot != KN_NO_SLOT && !in_dst_order) {
            place spare = {.data = (float *)(scratch + tail->spare_offset)};
            order_like(&spare, &dst, rank, box);
            kn_copy_box(rank, box->size, spare.data, spare.strides, values.data, values.strides);
            values = spare;
            in_dst_order = true;
        }
        bool is_last = in_dst_order && i == tail->count - 1;
        apply_step(step, run, rank, box, is_last ? &dst : &values, &values);
        if (is_last)
            return;
    }
    kn_copy_box(rank, box->size, dst.data, dst.strides, values.data, values.strides);
}
