// Views of memory that has no address until a plan runs: part of an operand, or scratch space.
#ifndef KN_OPS_SHARED_VIEW_H
#define KN_OPS_SHARED_VIEW_H

#include "base/plan.h"

typedef enum kn_region {
    KN_NOWHERE,
    KN_IN_OPERAND,
    KN_IN_SCRATCH,
    KN_IN_CONSTANTS
} kn_region;

typedef struct kn_place {
    kn_region region;
    int slot;
    int64_t offset; // in elements of `type`, and even for the 4-bit ones
    kilnn_type type;
} kn_place;

// Null for KN_NOWHERE alone.
void *kn_data_at(const kn_run *run, kn_place place);

// A zeroed view stands for a tensor that is left out, and so does any view of it.
//
// The functions here leave a scale and a zero point as they are. Where those vary, point the tensor
// at descriptions that fit its new axes.
typedef struct kn_view {
    kilnn_tensor tensor; // without data
    kn_place place;
    kn_place scale, zero_point; // where the tensor has them
} kn_view;

static inline bool kn_view_exists(const kn_view *view) {
    return view->place.region != KN_NOWHERE;
}

kn_view kn_operand_view(const kilnn_plan *plan, int slot);
// All ones or all zeros, in f32.
kn_view kn_constant_view(bool is_one, kilnn_list shape);
kn_view kn_s16_ones_view(kilnn_list shape);
// The elements' own numbers, without a scale or a zero point.
kn_view kn_view_unscaled(kn_view view);

kn_view kn_view_slice(kn_view view, int axis, int64_t start, int64_t count);
// view[index], which lacks the first axis.
kn_view kn_view_at(kn_view view, int64_t index);
// Of a matrix.
kn_view kn_view_transposed(kn_view view);
// Makes one axis of the axes [first, end). If no stride allows that, changes nothing and says so.
bool kn_view_join(kn_view *view, int first, int end);
// Joins the axes before `split`, and those from it on.
bool kn_view_make_matrix(kn_view *view, int split);

#endif
