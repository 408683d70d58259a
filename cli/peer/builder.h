// What an operation's file in peer/ops uses to state its oneDNN primitives. Each such file defines
// `bool F_peer(struct peer *, const struct job *)`; matmul.c is a sample. The peer owns all that
// these functions return. A failure leaves a null, which makes the primitive descriptor fail in
// turn.
#ifndef CLI_PEER_BUILDER_H
#define CLI_PEER_BUILDER_H

#include "library.h"
#include "peer.h"

// Which memory a primitive's argument gets. A name that is not an operand of the job is a buffer
// between primitives, such as a workspace. Layouts are converted where they differ.
struct peer_argument {
    int index; // DNNL_ARG_SRC and so on
    const char *name;
};

#define PEER_ARGUMENTS(...) ((const struct peer_argument[]){__VA_ARGS__, {0, NULL}})

enum peer_phase {
    PEER_TIMED,  // runs in every call, in the order of adding
    PEER_BEFORE, // runs once, now: a forward pass that fills a workspace
    PEER_HINT    // never runs: a forward descriptor for a backward one; takes no arguments
};

// An operand as the job lays it out.
const_dnnl_memory_desc_t peer_plain(struct peer *peer, const char *name);
// format_tag::any if the operand's layout is free, else as peer_plain.
const_dnnl_memory_desc_t peer_best(struct peer *peer, const char *name);
// Any tensor's shape, with its strides or with format_tag::any.
const_dnnl_memory_desc_t peer_describe(struct peer *peer, const kilnn_tensor *tensor, bool any);
dnnl_data_type_t peer_type(kilnn_type type);
// An operand as oneDNN sees it, which is without its scale and zero point.
kilnn_tensor peer_view(struct peer *peer, const char *name);
// Replaces a row-major matrix with a column-major copy, or the reverse.
bool peer_swap_order(struct peer *peer, kilnn_tensor *matrix);
// From now on oneDNN sees the operand through this view, for instance with an axis for groups.
void peer_set_view(struct peer *peer, const char *name, kilnn_tensor view);

// New attributes, which every descriptor needs: they ask for a scratchpad of our allocation.
dnnl_primitive_attr_t peer_attributes(struct peer *peer);
// The same, with the key `act` as a post-op.
dnnl_primitive_attr_t peer_activation_attributes(struct peer *peer);
// The same, with the scales and zero points of src, weights and dst. Those of the weights vary
// along the axes in `mask`, and with each `group` rows of a matrix if that is not 0.
dnnl_primitive_attr_t peer_product_attributes(struct peer *peer, int mask, int64_t group);

// Takes over a primitive descriptor, given with the status of its creation.
bool peer_add(struct peer *peer, enum peer_phase phase, dnnl_status_t status,
              dnnl_primitive_desc_t descriptor, const struct peer_argument *arguments);

#endif
