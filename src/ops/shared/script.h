// A plan that runs a list of steps: other operations on views, and functions of its own.
//
// Adding a step reports nothing: the first failure is kept for kn_script_finish. A step whose dst
// is left out is skipped.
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

// Dense, and aligned to a cache line.
kn_view kn_script_scratch(kn_script *script, kilnn_list shape);

// Either view may be packed weights. Zeros are copied if src is left out.
void kn_script_copy(kn_script *script, kn_view dst, kn_view src);
// Copies to new, dense scratch space.
kn_view kn_script_stage(kn_script *script, kn_view src);
// kn_view_make_matrix, on a staged copy if need be.
kn_view kn_script_matrix(kn_script *script, kn_view src, int split);

// Copies (steps, batch, ...), with zeros past each sequence's length. dst may be src exactly.
void kn_script_mask(kn_script *script, kn_view dst, kn_view src, kn_view lengths);

// kilnn_matmul. The tail's operands are the script's, from `post_slot` on.
void kn_script_matmul(kn_script *script, kn_view dst, kn_view src, kn_view weights, kn_view bias,
                      const kilnn_post *post, int post_slot);
// dst = a @ b, or dst += a @ b.
void kn_script_product(kn_script *script, kn_view dst, kn_view a, kn_view b, bool adds);
// The same for the sum of a matrix's rows.
void kn_script_sum_rows(kn_script *script, kn_view dst, kn_view src, bool adds);

// The function gets a copy of the context. The caller accounts for its cycles and thread_bytes.
void kn_script_call(kn_script *script, void (*function)(const kn_run *run, const void *context),
                    const void *context, size_t context_bytes);

#endif
