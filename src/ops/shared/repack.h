// Packing weights into the order in which the kernels read them, and back.
#ifndef KN_OPS_SHARED_REPACK_H
#define KN_OPS_SHARED_REPACK_H

#include "ops/shared/packed.h"
#include "ops/shared/recode.h"

typedef enum kn_repack_kind {
    KN_PACKS,
    KN_UNPACKS,
    KN_PACKS_PANELS // one at a time, with kn_pack_panel
} kn_repack_kind;

// The copies between plain and packed weights: for the whole panels, and for the last.
typedef struct kn_repack {
    kn_repack_kind kind;
    kilnn_type type, stored;
    int width, depth;
    kn_packed_shape shape;
    int count;
    kn_copy copies[2];
    // Where the work goes by panel: the plain strides, and where the rows of words are gathered.
    kn_nest matrices;
    int64_t column_stride, row_stride; // the second is 0 unless they can be read in place
    int64_t rows_at;
    kn_nest terms; // of 4-bit elements
} kn_repack;

// `plain` is not empty. This may reserve some of the plan's thread_bytes.
void kn_repack_prepare(kn_repack *repack, kilnn_plan *plan, const kilnn_tensor *plain,
                       kn_packing packing, kn_repack_kind kind);
void kn_repack_run(const kn_repack *repack, const kn_run *run, void *dst, const void *src);
// Packs one panel of one group or batch entry to `dst`. `scratch` is the task's.
void kn_pack_panel(const kn_repack *repack, void *dst, const void *plain, int64_t matrix,
                   int64_t panel, char *scratch);

#endif
