// A plan that runs a list of steps: other operations on views, and functions of its own.
//
// Adding a step reports nothing: the first failure is kept for kn_script_finish. A step whose dst
// is left out is skipped. The parts' check_data is not called: the script needs one of its own.
#ifndef KN_OPS_SHARED_SCRIPT_H
#define KN_OPS_SHARED_SCRIPT_H

#include "kilnn/post.h"
#include "ops/shared/view.h"

typedef struct kn_script {
    kilnn_plan base;
    struct kn_step *first, *last;
    kilnn_status status;
    // The scratch space in use, in bytes. Setting it back lets later steps reuse the rest.
    int64_t used;
} kn_script;

kilnn_status kn_script_new(const char *operation, int operands, kn_script **script);
// In place of kn_plan_finish.
kilnn_status kn_script_finish(kn_script *script, kilnn_plan **plan);

// Dense f32, aligned to a cache line.
kn_view kn_script_scratch(kn_script *script, kilnn_list shape);
// The same in any type.
kn_view kn_script_scratch_of(kn_script *script, kilnn_type type, kilnn_list shape);
// Room for `tensor`, which is dense or packed. It takes the scale and zero point of `model`.
kn_view kn_script_scratch_like(kn_script *script, kilnn_tensor tensor, const kn_view *model);

// kilnn_reorder. Either view may be packed weights. Zeros are copied if src is left out.
void kn_script_copy(kn_script *script, kn_view dst, kn_view src);
// Copies the values that src stands for to new, dense scratch space, as f32.
kn_view kn_script_stage(kn_script *script, kn_view src);
// The same, but the copy keeps src's type, scale and zero point.
kn_view kn_script_stage_as_is(kn_script *script, kn_view src);
// kn_view_make_matrix, on such a copy if need be.
kn_view kn_script_matrix(kn_script *script, kn_view src, int split);

// Copies (steps, batch, ...), with zeros past each sequence's length. dst may be src exactly.
void kn_script_mask(kn_script *script, kn_view dst, kn_view src, kn_view lengths);

// kilnn_matmul. The tail's operands are the script's, from `post_slot` on.
void kn_script_matmul(kn_script *script, kn_view dst, kn_view src, kn_view weights, kn_view bias,
                      const kilnn_post *post, int post_slot);
// dst = a @ b, or dst += a @ b. A narrow dst is rounded once.
void kn_script_product(kn_script *script, kn_view dst, kn_view a, kn_view b, bool adds);
// The same for the sum of a matrix's rows, which are floats or s16.
void kn_script_sum_rows(kn_script *script, kn_view dst, kn_view src, bool adds);

// The function gets a copy of the context. The caller accounts for its cycles and thread_bytes.
void kn_script_call(kn_script *script, void (*function)(const kn_run *run, const void *context),
                    const void *context, size_t context_bytes);

#endif
