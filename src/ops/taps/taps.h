// Operations in which each output reads, along each axis, some evenly spaced inputs. An operation
// gives the rule for one output; its gradient comes from the same rule, with the tables transposed.
#ifndef KN_OPS_TAPS_TAPS_H
#define KN_OPS_TAPS_TAPS_H

#include "base/plan.h"
#include "kernels/tap_pixels.h"
#include "kilnn/post.h"
#include "ops/shared/geometry.h"

// Of the forward src and dst.
#define KN_TAP_TYPES (KN_FLOATS | KN_BYTES | KN_TYPE(KILNN_S32) | KN_SCALED)

// What one output reads along one axis. Its taps are the axis's dilation apart.
typedef struct kn_reading {
    int64_t first, count;
    float divisor;
    float weights[2]; // if the problem is weighted, when there are at most two taps
} kn_reading;

// Away from the ends of an axis, sliding windows repeat themselves. The tables leave most repeats
// out, and a tile that lies past `head` takes earlier entries, on a source that is moved along.
typedef struct kn_fold {
    int64_t head, repeats;
    int64_t written, read; // positions of one repeat
} kn_fold;

typedef struct kn_tap_problem {
    const char *operation;
    kn_tap_kind kind; // KN_TAP_SUM stands for all sums
    bool is_backward;
    bool is_weighted; // or else sums are divided
    // Of the forward operation. Only the rank and the axes are used.
    const kn_geometry *geometry;
    // `axis` is one of the geometry's.
    kn_reading (*rule)(const void *context, int axis, int64_t output);
    const void *context;
    // All are checked: src and dst, or dst_grad and src_grad. The last two may be null.
    const kilnn_tensor *from, *to, *indices;
    const kilnn_post *post;
    kn_fold folds[KN_TAP_AXES];
} kn_tap_problem;

// For sliding windows without indices. Shortens the long axes of the problem's geometry, which is
// also what its rule reads.
void kn_fold_windows(kn_tap_problem *problem, kn_geometry *geometry);

kilnn_status kn_taps_plan(const kn_tap_problem *problem, kilnn_plan **result);

// Whether images of this type go through a kernel along their channels as they are.
bool kn_takes_pixels(kn_pixel_method method, kilnn_type type, int64_t channels);

// One value for each spatial axis of a checked image.
kilnn_status kn_check_per_axis(const char *operation, const char *list_name, const kilnn_list *list,
                               const char *name, const kilnn_tensor *image);
// Checks that a checked image can be taken to these spatial sizes, and describes that.
kilnn_status kn_resizing_geometry(kn_geometry *geometry, const char *operation, const char *name,
                                  const kilnn_tensor *image, const char *sizes_name,
                                  const kilnn_list *sizes);

#endif
