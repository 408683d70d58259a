// Output arguments as tensors that kilnn takes, and the steps that bring them to their memory.
#include "program/builder.h"

typedef struct pending {
    struct pending *next;
    const argument *arg;
    kilnn_tensor tensor;
    bool is_padded; // it is the argument's elements; if not, it is still to be converted
    int first_post_op, end_post_op;
} pending;

static void postpone(builder *b, pending item) {
    item.next = b->pending;
    pending *kept = keep(b, &item, sizeof item);
    b->pending = kept ? kept : b->pending;
}

// A plain tensor of the argument's own type, scale and zero point.
static kilnn_tensor target(builder *b, const argument *arg, arrangement how, bool is_read) {
    if (is_plain(&arg->md))
        return coded(b, plain_tensor(b, arg), arg);
    kilnn_tensor tensor = padded_temporary(b, &arg->md, how);
    prepare_padding(b, arg, tensor, is_read);
    postpone(b, (pending){.arg = arg, .tensor = tensor, .is_padded = true});
    memcpy(tensor.shape, arg->md.dims, sizeof tensor.shape);
    return coded(b, tensor, arg);
}

static kilnn_tensor stage(builder *b, pending item, dnnl_data_type_t type, arrangement how) {
    const desc md = arrangeable(&item.arg->md, type, how);
    item.tensor = temporary(b, &md);
    postpone(b, item);
    return item.tensor;
}

kilnn_tensor staged_output(builder *b, const argument *arg, int first, int end) {
    return stage(b, (pending){.arg = arg, .first_post_op = first, .end_post_op = end}, dnnl_f32,
                 AS_GIVEN);
}

kilnn_tensor output_as(builder *b, int id, arrangement how, unsigned options) {
    const argument *arg = find_argument(b->pd, id);
    if (!arg || arg->role == LISTED)
        return (kilnn_tensor){0};
    if (!stages_outputs(b))
        return arranged(b, target(b, arg, how, options & UPDATED), how);
    const kilnn_tensor tensor =
        stage(b, (pending){.arg = arg}, options & VERBATIM ? arg->md.type : dnnl_f32, how);
    if (options & UPDATED)
        copy(b, contents(b, arg, how), tensor);
    return arranged(b, tensor, how);
}

void finish_outputs(builder *b) {
    while (b->pending && b->status == KILNN_OK) {
        const pending *item = b->pending;
        b->pending = item->next;
        if (item->is_padded) {
            copy_to_form(b, item->tensor, item->arg);
            continue;
        }
        apply_post_ops(b, item->tensor, item->arg, item->first_post_op, item->end_post_op);
        copy(b, item->tensor, target(b, item->arg, AS_GIVEN, false));
    }
}
