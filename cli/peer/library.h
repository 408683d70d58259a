// The loaded libdnnl. Its headers give the types; nothing links to it.
#ifndef CLI_PEER_LIBRARY_H
#define CLI_PEER_LIBRARY_H

#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>
#include <stdbool.h>

// DNNL(memory_create)(...) calls dnnl_memory_create. It looks the name up each time, so a timed
// loop keeps the pointer. If the library lacks the function, the program ends with a message.
#define DNNL(name) ((__typeof__(&dnnl_##name))peer_function("dnnl_" #name))

typedef void (*any_function)(void);
any_function peer_function(const char *name);

extern dnnl_engine_t peer_engine;
extern dnnl_stream_t peer_stream;

// Whether a call of oneDNN succeeded; if not, records the cause.
bool peer_succeeded(dnnl_status_t status, const char *action);

#endif
