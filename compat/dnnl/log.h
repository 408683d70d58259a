// ONEDNN_VERBOSE: one line on standard output for each creation, execution or refusal.
#ifndef DROP_IN_LOG_H
#define DROP_IN_LOG_H

#include "common.h"

#include <stdatomic.h>

enum {
    LOG_REFUSALS = 1,
    LOG_EXECUTIONS = 2,
    LOG_CREATIONS = 4
};

extern atomic_int logged_events;

static inline bool logs(int event) {
    return atomic_load_explicit(&logged_events, memory_order_relaxed) & event;
}

// The value of ONEDNN_name, or else of DNNL_name, or else "".
const char *setting(const char *name);

double milliseconds(void);
void log_primitive(const char *event, const struct dnnl_primitive_desc *pd, const char *kernel,
                   double started);

#endif
