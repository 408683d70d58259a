// Graphs inside. The same structure serves three times, each with more known:
//   a model's graph   knows its constants, and the shapes that its inputs fix;
//   a session's       is that one added again, with every input's shape;
//   a run's           is what the session's had to postpone, added again with constants for inputs.
// Adding a node infers its shapes if it can, and computes it if all that it reads is constant.
#ifndef KN_GRAPH_GRAPH_H
#define KN_GRAPH_GRAPH_H

#include "graph/storage.h"
#include "kilnn/graph.h"

// The operations that have a plan, as X(KIND, name).
#define KN_FOR_EACH_OPERATION(X)                \
    X(CONV, conv)                               \
    X(MATMUL, matmul)                           \
    X(ATTENTION, attention)                     \
    X(RNN, rnn)                                 \
    X(CONVERT, reorder)                         \
    X(UNARY, unary)                             \
    X(BINARY, binary)                           \
    X(SELECT, select)                           \
    X(POOL, pool)                               \
    X(RESAMPLE, resample)                       \
    X(NORM, norm)                               \
    X(LRN, lrn)                                 \
    X(SOFTMAX, softmax)                         \
    X(REDUCE, reduce)                           \
    X(CONCAT, concat)                           \
    X(PAD, pad)                                 \
    X(SHUFFLE, shuffle)                         \
    X(SEQUENCE_MASK, sequence_mask)             \
    X(GATHER, gather)                           \
    X(GATHER_ELEMENTS, gather_elements)         \
    X(GATHER_ND, gather_nd)                     \
    X(SCATTER_ELEMENTS, scatter_elements)       \
    X(SCATTER_ND, scatter_nd)                   \
    X(TOP_K, top_k)                             \
    X(CUMSUM, cumsum)                           \
    X(TRIANGLE, triangle)                       \
    X(ARANGE, arange)                           \
    X(NONZERO, nonzero)                         \
    X(NON_MAX_SUPPRESSION, non_max_suppression) \
    X(ROI_ALIGN, roi_align)

typedef enum kn_kind {
#define X(KIND, name) KN_##KIND,
    KN_FOR_EACH_OPERATION(X)
#undef X
    // Views. The last two copy where they must.
    KN_PERMUTE,
    KN_SLICE,
    KN_BROADCAST,
    KN_RESHAPE,
    KN_DENSE,
    KN_CHAIN,     // of convolutions, in a session's graph
    KN_EXPANSION, // postponed
    KN_KIND_COUNT
} kn_kind;

static inline bool kn_is_view(kn_kind kind) {
    return kind >= KN_PERMUTE && kind <= KN_DENSE;
}

typedef struct kn_expansion {
    kilnn_expander *expander;
    const void *state;
} kn_expansion;

// A node's input or output.
typedef struct kn_port {
    kilnn_value value, scale, zero_point;
} kn_port;

typedef struct kn_node {
    struct kn_node *previous, *next;
    kn_kind kind;
    const char *label;
    void *args;      // the operation's struct; for a view a kilnn_list; or a kn_expansion
    kilnn_type type; // of the first output, if the usual rule does not give it
    int input_count, output_count;
    kn_port *inputs; // the operation's own, then one for each binary step of its tail
    kn_port *outputs;
    bool is_described; // its outputs' shapes are known
} kn_node;

// The place of each value that a node reads is kn_read_at(node, i), which may hold KILNN_NO_VALUE.
static inline int kn_read_count(const kn_node *node) {
    return 3 * node->input_count + (node->output_count ? 2 : 0);
}

static inline kilnn_value *kn_read_at(const kn_node *node, int i) {
    const bool is_input = i < 3 * node->input_count;
    kn_port *port = is_input ? &node->inputs[i / 3] : node->outputs;
    const int part = i % 3 + !is_input;
    return part == 0 ? &port->value : part == 1 ? &port->scale : &port->zero_point;
}

typedef struct kn_value {
    kilnn_tensor tensor;
    bool is_described, is_constant;
    kn_storage *storage; // of a constant; null if it borrows its memory
    kn_node *producer;
    int holds;               // its readers: nodes, outputs, and code that is using it
    kilnn_value replacement; // set by a rewrite, for the readers that come later
    kn_port scaled;          // what a result of kilnn_graph_scaled stands for
} kn_value;

// A graph's inputs or outputs.
typedef struct kn_terminals {
    int count, capacity;
    kilnn_signature *signatures;
    kilnn_value *values;
    int *by_name; // a hash table of 2 * capacity places, counted from 1; not in a session's graph
} kn_terminals;

struct kilnn_graph {
    kn_value **values; // values[KILNN_NO_VALUE] is neither described nor constant
    int value_count, value_capacity;
    kn_node *first, *last;
    kn_node *cursor; // new nodes go before it, or if it is null, last
    kn_terminals inputs, outputs;
    const char *label;
    bool is_transient; // a session's or a run's
    bool lacks_batch;  // every input of its model has a first size of 1
    int depth;         // of the bodies inside it
    kilnn_plan_run_args run;
    kn_shelf shelf;
    double flops; // of the nodes that it has computed

    kilnn_status status;
    bool is_postponed;
    int expansions; // how many expanders are running
    char message[1024];

    struct kn_block *blocks;
    struct kn_owned *owned;
};

static inline kn_value *kn_value_of(const kilnn_graph *graph, kilnn_value value) {
    return graph->values[value];
}

static inline kilnn_tensor *kn_tensor_of(const kilnn_graph *graph, kilnn_value value) {
    return &graph->values[value]->tensor;
}

static inline bool kn_is_stopped(const kilnn_graph *graph) {
    return !graph || graph->status != KILNN_OK || graph->is_postponed;
}

// graph.c

// A session's or a run's graph, which computes with the threads of `run`.
kilnn_status kn_graph_create_transient(const kilnn_plan_run_args *run, kilnn_graph **graph);
// Puts the label before the thread's latest error, and returns the status.
kilnn_status kn_labelled(const char *label, kilnn_status status);
// Records a failure that has set the thread's error, and returns whether all is well.
bool kn_graph_check(kilnn_graph *graph, kilnn_status status);
// Zeroed memory, or a copy of `source`, which lasts as long as the graph. Null on failure.
void *kn_graph_allocate(kilnn_graph *graph, const void *source, size_t bytes);
kilnn_value kn_new_value(kilnn_graph *graph);
// Whether the caller's value belongs to the graph, or is none. If not, the graph fails.
bool kn_check_value(kilnn_graph *graph, kilnn_value value);
// A constant that takes over one reference to `storage`.
kilnn_value kn_new_constant(kilnn_graph *graph, const kilnn_tensor *tensor, kn_storage *storage);
// Frees a constant that nothing holds.
void kn_collect(kilnn_graph *graph, kilnn_value value);
void kn_release(kilnn_graph *graph, kilnn_value value);

// nodes.c

// Adds a copy of `node`, whose outputs get new values. Returns the copy, or null on failure.
kn_node *kn_add_node(kilnn_graph *graph, const kn_node *node);
// The same from the caller's values, for a node with one output, which it returns.
kilnn_value kn_add(kilnn_graph *graph, kn_kind kind, const void *args, const kilnn_value *inputs,
                   int input_count);
// Checks the caller's value, and looks through kilnn_graph_scaled.
kn_port kn_port_of(kilnn_graph *graph, kilnn_value value);
void kn_link(kilnn_graph *graph, kn_node *node);
void kn_unlink(kilnn_graph *graph, kn_node *node);
void kn_hold_reads(kilnn_graph *graph, const kn_node *node, int change);
bool kn_reads_only_constants(const kilnn_graph *graph, const kn_node *node);
// Computes a node that reads only constants, and makes its outputs constants.
kilnn_status kn_evaluate(kilnn_graph *graph, const kn_node *node);

// terminals.c

// Its place, or -1.
int kn_find_terminal(const kn_terminals *terminals, const char *name);

// expand.c

// Adds a graph's nodes to another. `map` gives the value there for each value here, and starts with
// those of the inputs. A constant that it lacks is shared, and so is any other value, as a
// constant.
typedef struct kn_copy {
    kilnn_graph *to;
    const kilnn_graph *from;
    kilnn_value *map;
    int *reads_left;
} kn_copy;

bool kn_copy_begin(kn_copy *copy, kilnn_graph *to, const kilnn_graph *from);
void kn_copy_node(kn_copy *copy, const kn_node *node);
// Gives the values of `from`'s outputs, which nothing holds yet.
void kn_copy_end(kn_copy *copy, kilnn_value *outputs);
// All three, for all of its nodes.
void kn_inline(kilnn_graph *to, const kilnn_graph *from, const kilnn_value *inputs,
               kilnn_value *outputs);

#endif
