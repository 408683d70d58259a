// The steps of a tail that the kernels left, and the copy from a tile to dst.
#include "kernels/map_integer.h"
#include "ops/shared/functions.h"
#include "ops/shared/tail.h"

// A box's elements in one tensor.
typedef struct place {
    kn_coded values;
    int64_t strides[KILNN_MAX_RANK];
} place;

// One call of kn_tail_store.
typedef struct storing {
    const kn_tail *tail;
    const kn_run *run;
    int rank;
    const kn_box *box;
    char *scratch;
    kilnn_type work_type;
} storing;

static void locate(place *at, const kn_tail_step *step, const storing *s) {
    int64_t offset = 0;
    for (int axis = 0; axis < s->rank; axis++) {
        at->strides[axis] = kn_step_stride(step, s->run->plan, axis);
        offset += s->box->start[axis] * at->strides[axis];
    }
    at->values = kn_coded_at(step->slot == KN_SCALES_SLOT
                                 ? kn_plain(s->run->shared + s->tail->scales_at, KILNN_F32)
                                 : kn_coded_operand(s->run, step->slot),
                             offset);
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

// Brings an operand to the type of the work, without the repeats of a broadcast.
static void convert_operand(place *operand, const place *model, const storing *s) {
    kn_box distinct;
    for (int axis = 0; axis < s->rank; axis++)
        distinct.size[axis] = operand->strides[axis] ? s->box->size[axis] : 1;
    place converted = {.values = kn_plain(s->scratch + s->tail->operand_offset, s->work_type)};
    order_like(&converted, model, s->rank, &distinct);
    kn_recode_box(s->rank, distinct.size, converted.values, converted.strides, operand->values,
                  operand->strides);
    for (int axis = 0; axis < s->rank; axis++)
        converted.strides[axis] *= operand->strides[axis] != 0;
    *operand = converted;
}

static bool has_work_type(const place *at, const storing *s) {
    return at->values.coding.type == s->work_type && !at->values.coding.is_scaled;
}

static void apply_step(const kn_tail_step *step, const storing *s, const place *out,
                       const place *in) {
    place operand;
    const place *other = in;
    if (step->slot != KN_NO_SLOT) {
        locate(&operand, step, s);
        if (!has_work_type(&operand, s))
            convert_operand(&operand, in, s);
        other = &operand;
    }
    kn_nest nest;
    kn_nest_clear(&nest);
    for (int axis = s->rank - 1; axis >= 0; axis--)
        kn_nest_add(&nest,
                    (kn_loop){s->box->size[axis],
                              {out->strides[axis], in->strides[axis], other->strides[axis]}});
    kn_nest_simplify(&nest);
    const int64_t *along = nest.loops[0].stride, *across = nest.loops[1].stride;
    kn_cursor at;
    kn_cursor_seek(&at, &nest, 2, 0);
    do {
        kn_map map = {nest.loops[1].size,
                      nest.loops[0].size,
                      {(float *)out->values.data + at.offset[0], across[0], along[0]},
                      {(float *)in->values.data + at.offset[1], across[1], along[1]},
                      {(float *)other->values.data + at.offset[2], across[2], along[2]},
                      step->alpha,
                      step->beta};
        if (s->work_type == KILNN_S32)
            kn_integer_kernels()->add_or_rectify(&map, step->kind != KILNN_POST_UNARY);
        else
            kn_apply_step(step->kind, step->function, &map);
    } while (kn_cursor_next(&at, &nest, 2));
}

static void move(const place *to, const place *from, const storing *s) {
    kn_recode_box(s->rank, s->box->size, to->values, to->strides, from->values, from->strides);
}

// What is left of dst's coding once the steps have taken the parts that vary.
static void drop_applied_scale(place *dst, const storing *s) {
    if (kn_varies(kn_plan_tensor(s->run->plan, s->tail->dst_slot)->zero_point))
        dst->values.coding = kn_plain_coding(dst->values.coding.type);
}

void kn_tail_store(const kn_tail *tail, const kn_run *run, const kn_box *box, void *tile,
                   const int64_t *tile_strides, char *scratch) {
    const int rank = kn_plan_tensor(run->plan, tail->dst_slot)->rank;
    const storing s = {tail, run, rank, box, scratch, tail->is_exact ? KILNN_S32 : KILNN_F32};
    place dst,
        values = {.values = kn_plain(tile, kn_tail_takes_sums(tail) ? KILNN_S32 : KILNN_F32)};
    locate(&dst, &(kn_tail_step){.slot = tail->dst_slot}, &s);
    drop_applied_scale(&dst, &s);
    for (int axis = 0; axis < rank; axis++)
        values.strides[axis] = tile_strides[axis];
    if (!has_work_type(&values, &s)) {
        const place sums = values;
        values.values.coding.type = s.work_type;
        move(&values, &sums, &s);
    }
    bool in_dst_order = fastest_axis(&values, rank, box) == fastest_axis(&dst, rank, box);

    for (int i = tail->fused_count; i < tail->count; i++) {
        const kn_tail_step *step = &tail->steps[i];
        // Operands tend to be in dst's order, so the results take that order before they meet one.
        if (step->slot != KN_NO_SLOT && !in_dst_order) {
            place spare = {.values = kn_plain(scratch + tail->spare_offset, s.work_type)};
            order_like(&spare, &dst, rank, box);
            move(&spare, &values, &s);
            values = spare;
            in_dst_order = true;
        }
        bool is_last = in_dst_order && i == tail->count - 1 && has_work_type(&dst, &s);
        apply_step(step, &s, is_last ? &dst : &values, &values);
        if (is_last)
            return;
    }
    move(&dst, &values, &s);
}
