// What the methods share that slide along lines.
#ifndef KN_OPS_CONV_DEPTHWISE_H
#define KN_OPS_CONV_DEPTHWISE_H

#include "kernels/depthwise_words.h"
#include "ops/conv/lines.h"
#include "ops/conv/methods.h"

// The kernels on words for these types, if this CPU has them; and those that a plan has chosen.
const kn_word_depthwise *kn_depthwise_kernel_for(kilnn_type src_type, const kilnn_tensor *weights);
const kn_word_depthwise *kn_depthwise_kernel_of(const kn_sliding_plan *plan);

static inline const kn_slide_kernel *kn_slide_kernel_for(const kn_word_depthwise *words) {
    return words ? &words->slide : kn_slide_f32();
}

static inline int64_t kn_input_words(const kn_geometry *g, const kn_word_depthwise *words) {
    return words ? kn_ceil_div(g->in_channels, words->depth) : g->in_channels;
}

// "depthwise", "depthwise_bf16" and so on, for a plan's kernel_type.
#define KN_NAME_BY_TYPE(plan, name)                     \
    ((plan)->kernel_type == KILNN_F32    ? name         \
     : (plan)->kernel_type == KILNN_BF16 ? name "_bf16" \
                                         : name "_int8")

// Leaves an addend to the tail. The kernels for words take none.
void kn_refuse_addend(kn_sliding_plan *plan);

// Cuts the groups into units of whole `granule`s and at most `most` groups, and the pixels into
// tiles. Reserves the source and the target. A kernel may read a whole granule of a smaller unit.
void kn_cut_groups(kn_sliding_plan *plan, int64_t granule, int64_t most, bool reads_granules);

// Whether the work's unit is not that of the item before, whose prepared weights would serve.
static inline bool kn_changes_unit(const kn_sliding_work *work) {
    return work->items_done == 0 || work->plan->units > 1;
}

// Whether the 3x3 kernels apply; and their work on the first `count` channels of a unit.
bool kn_depthwise_is_3x3(const kn_geometry *geometry);
void kn_depthwise_3x3(const kn_sliding_work *work, int64_t channel, int64_t count);

#endif
