// Engines and streams. Every call is synchronous, so neither has any state.
#include "common.h"

struct dnnl_engine {
    dnnl_engine_kind_t kind;
};

struct dnnl_stream {
    dnnl_engine_t engine;
};

size_t dnnl_engine_get_count(dnnl_engine_kind_t kind) {
    return kind == dnnl_cpu;
}

// There is one engine, which outlives all that was made with it.
dnnl_status_t dnnl_engine_create(dnnl_engine_t *engine, dnnl_engine_kind_t kind, size_t index) {
    static struct dnnl_engine cpu = {dnnl_cpu};
    if (kind == dnnl_gpu)
        return UNIMPLEMENTED("there are no GPU engines");
    REQUIRE(engine && kind == dnnl_cpu && index == 0);
    *engine = &cpu;
    return dnnl_success;
}

dnnl_status_t dnnl_engine_get_kind(dnnl_engine_t engine, dnnl_engine_kind_t *kind) {
    REQUIRE(engine && kind);
    *kind = engine->kind;
    return dnnl_success;
}

dnnl_status_t dnnl_engine_destroy(dnnl_engine_t engine) {
    (void)engine;
    return dnnl_success;
}

dnnl_status_t dnnl_stream_create(dnnl_stream_t *stream, dnnl_engine_t engine, unsigned flags) {
    REQUIRE(stream && engine);
    if (flags & ~(unsigned)(dnnl_stream_in_order | dnnl_stream_out_of_order))
        return UNIMPLEMENTED("streams have no profiler");
    *stream = malloc(sizeof **stream);
    if (!*stream)
        return NO_MEMORY();
    (*stream)->engine = engine;
    return dnnl_success;
}

dnnl_status_t dnnl_stream_get_engine(const_dnnl_stream_t stream, dnnl_engine_t *engine) {
    REQUIRE(stream && engine);
    *engine = stream->engine;
    return dnnl_success;
}

dnnl_status_t dnnl_stream_wait(dnnl_stream_t stream) {
    REQUIRE(stream);
    return dnnl_success;
}

dnnl_status_t dnnl_stream_destroy(dnnl_stream_t stream) {
    free(stream);
    return dnnl_success;
}

// Only experimental builds declare these two, which are for GPUs.
dnnl_status_t DNNL_API dnnl_reset_profiling(dnnl_stream_t stream) {
    (void)stream;
    return UNIMPLEMENTED("streams have no profiler");
}

#ifndef DNNL_EXPERIMENTAL_PROFILING
typedef int dnnl_profiling_data_kind_t;
#endif

dnnl_status_t DNNL_API dnnl_query_profiling_data(dnnl_stream_t stream,
                                                 dnnl_profiling_data_kind_t data_kind,
                                                 int *num_entries, uint64_t *data) {
    (void)stream, (void)data_kind, (void)num_entries, (void)data;
    return UNIMPLEMENTED("streams have no profiler");
}
