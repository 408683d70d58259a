// Running a whole network.
//
// A model holds the weights, and any number of threads may share it. Each runs it through a session
// of its own, which holds the plans and one arena for the activations. A session fits itself to its
// inputs' shapes. While those stay the same, a run allocates nothing, except for the part of the
// network whose shapes depend on data.
//
// Weights are packed once, for the first shapes that any session is given. Other shapes stay right.
#ifndef KILNN_MODEL_H
#define KILNN_MODEL_H

#include "graph.h"

KILNN_BEGIN_C

typedef struct kilnn_model kilnn_model;
typedef struct kilnn_session kilnn_session;

// Takes the graph over, even if it fails. A failure in building it is reported here.
KILNN_API kilnn_status kilnn_graph_compile(kilnn_graph *graph, kilnn_model **model);
// Null is allowed. Destroy its sessions first.
KILNN_API void kilnn_model_destroy(kilnn_model *model);

// Arrays that last as long as the model.
KILNN_API const kilnn_signature *kilnn_model_inputs(const kilnn_model *model, int *count);
KILNN_API const kilnn_signature *kilnn_model_outputs(const kilnn_model *model, int *count);

typedef struct kilnn_session_options {
    int threads;                   // as in kilnn_plan_run_args
    const kilnn_thread_pool *pool; // must outlive the session
} kilnn_session_options;

// Null options mean the defaults. One thread at a time may use a session.
KILNN_API kilnn_status kilnn_session_create(const kilnn_model *model,
                                            const kilnn_session_options *options,
                                            kilnn_session **session);
// Null is allowed.
KILNN_API void kilnn_session_destroy(kilnn_session *session);

typedef struct kilnn_feed {
    const char *name;    // null stands for the input with this place in the array
    kilnn_tensor tensor; // any strides; no scale
} kilnn_feed;

// Runs the model on one feed for each of its inputs, in any order. They may be outputs of the last
// run.
KILNN_API kilnn_status kilnn_session_run(kilnn_session *session, const kilnn_feed *feeds,
                                         int feed_count);
// Does the packing and planning for these types and shapes ahead of a run. It reads no data.
KILNN_API kilnn_status kilnn_session_prepare(kilnn_session *session, const kilnn_feed *feeds,
                                             int feed_count);

// The latest run's result for the model's output `index`: dense, read-only, and valid until the
// session is next run or prepared. Null if there is no such output, or if that run failed.
KILNN_API const kilnn_tensor *kilnn_session_output(const kilnn_session *session, int index);

// One step of a run: an operation with all that was fused into it.
typedef struct kilnn_layer {
    const char *name;       // its label in the graph, or ""
    const char *operations; // such as "conv+add+relu"
    const char *kernel;     // as from kilnn_plan_kernel; "dynamic" where data decides the shapes
    kilnn_type type;        // of its first result
    kilnn_list shape;
    // Two for each multiply-add of the direct method. Other operations count one per element.
    double flops;
    double start, seconds; // the start is counted from the run's
} kilnn_layer;

// The layers of the latest run, in order; every run is timed. They last as long as its outputs.
KILNN_API const kilnn_layer *kilnn_session_profile(const kilnn_session *session, int *count);
// The memory that the session holds for activations and scratch space. It never shrinks.
KILNN_API size_t kilnn_session_arena_bytes(const kilnn_session *session);

KILNN_END_C

#endif
