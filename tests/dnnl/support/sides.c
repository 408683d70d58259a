#define _GNU_SOURCE
#include "sides.h"

#include <dlfcn.h>
#include <pthread.h>

side real = {.path = REAL_DNNL}, ours = {.path = OUR_DNNL};

void open_sides(void) {
    for (side *s = &real; s; s = s == &real ? &ours : NULL) {
        s->library = dlopen(s->path, RTLD_LAZY | RTLD_LOCAL);
        if (!s->library)
            fail_test("%s", dlerror());
    }
    assert_ptr_not_equal(real.library, ours.library);
    // With no such name in the global scope, each library's own calls stay inside it.
    assert_null(dlsym(RTLD_DEFAULT, "dnnl_primitive_execute"));
}

int start_sides(void **state) {
    (void)state;
    open_sides();
    for (side *s = &real; s; s = s == &real ? &ours : NULL) {
        assert_int_equal(strcmp(CALL(s, version)()->hash, "kilnn") == 0, s == &ours);

        assert_success(CALL(s, engine_create)(&s->engine, dnnl_cpu, 0));
        assert_success(CALL(s, stream_create)(&s->stream, s->engine, dnnl_stream_default_flags));
    }
    return 0;
}

int stop_sides(void **state) {
    (void)state;
    for (side *s = &real; s; s = s == &real ? &ours : NULL) {
        assert_success(CALL(s, stream_destroy)(s->stream));
        assert_success(CALL(s, engine_destroy)(s->engine));
    }
    return 0;
}

static void *look_up(const side *s, const char *name) {
    void *function = dlsym(s->library, name);
    Dl_info place;
    if (!function || !dladdr(function, &place) || strcmp(place.dli_fname, s->path) != 0)
        fail_test("%s has no %s of its own", s->path, name);
    return function;
}

// dladdr is slow, so each name is looked up once. Names are literals, and known by their address.
void (*function_of(const side *s, const char *name))(void) {
    static _Thread_local struct known {
        const char *name;
        void *function;
    } known[2][1021];
    struct known *entry = &known[s == &ours][(uintptr_t)name % COUNT_OF(known[0])];
    if (entry->name != name)
        *entry = (struct known){name, look_up(s, name)};
    return (void (*)(void))entry->function;
}

typedef struct trial {
    __typeof__(&dnnl_primitive_create) create;
    __typeof__(&dnnl_primitive_destroy) destroy;
    const_dnnl_primitive_desc_t pd;
    dnnl_status_t status;
} trial;

static void *try_creation(void *argument) {
    trial *t = argument;
    dnnl_primitive_t primitive = NULL;
    t->status = t->create(&primitive, t->pd);
    t->destroy(primitive);
    return NULL;
}

// Once oneDNN has failed to generate a kernel it fails for good on that thread, so another tries
// first. A primitive's scratchpad belongs to the thread that made it, so this one makes it again.
dnnl_status_t create_primitive(const side *s, dnnl_primitive_t *primitive,
                               const_dnnl_primitive_desc_t pd) {
    trial t = {CALL(s, primitive_create), CALL(s, primitive_destroy), pd, dnnl_success};
    if (s == &real) {
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, try_creation, &t), 0);
        assert_int_equal(pthread_join(thread, NULL), 0);
    }
    return t.status == dnnl_success ? t.create(primitive, pd) : t.status;
}

static void query_dims(const side *s, const_dnnl_memory_desc_t md, dnnl_query_t what, int count,
                       dnnl_dim_t *values) {
    const dnnl_dim_t *answer = NULL;
    assert_success(CALL(s, memory_desc_query)(md, what, &answer));
    memcpy(values, answer, (size_t)count * sizeof *values);
}

facts facts_of(const side *s, const_dnnl_memory_desc_t md) {
    facts f = {.bytes = CALL(s, memory_desc_get_size)(md)};
    assert_success(CALL(s, memory_desc_query)(md, dnnl_query_ndims_s32, &f.ndims));
    assert_success(CALL(s, memory_desc_query)(md, dnnl_query_data_type, &f.type));
    assert_success(CALL(s, memory_desc_query)(md, dnnl_query_format_kind, &f.kind));
    assert_success(CALL(s, memory_desc_query)(md, dnnl_query_submemory_offset_s64, &f.offset));
    query_dims(s, md, dnnl_query_dims, f.ndims, f.dims);
    query_dims(s, md, dnnl_query_padded_dims, f.ndims, f.padded_dims);
    query_dims(s, md, dnnl_query_padded_offsets, f.ndims, f.padded_offsets);
    if (f.kind != dnnl_blocked)
        return f;
    assert_success(CALL(s, memory_desc_query)(md, dnnl_query_inner_nblks_s32, &f.block_count));
    query_dims(s, md, dnnl_query_strides, f.ndims, f.strides);
    query_dims(s, md, dnnl_query_inner_blks, f.block_count, f.blocks);
    query_dims(s, md, dnnl_query_inner_idxs, f.block_count, f.block_axes);
    bool is_empty = false;
    for (int axis = 0; axis < f.ndims; axis++)
        is_empty |= f.dims[axis] == 0;
    for (int axis = 0; axis < f.ndims; axis++)
        f.strides[axis] = is_empty || f.padded_dims[axis] == 1 ? 0 : f.strides[axis];
    return f;
}

static void note_dims(const char *name, const dnnl_dim_t *values, int count) {
    kilnn_list list = {.count = count};
    memcpy(list.values, values, sizeof list.values);
    note_list(name, list);
}

void note_facts(const char *name, const facts *f) {
    note("\n  %s: %s kind=%d offset=%lld bytes=%zu", name, OURS(dt2str)(f->type), f->kind,
         (long long)f->offset, f->bytes);
    note_dims("dims", f->dims, f->ndims);
    note_dims("padded", f->padded_dims, f->ndims);
    note_dims("strides", f->strides, f->ndims);
    note_dims("blocks", f->blocks, f->block_count);
    note_dims("of", f->block_axes, f->block_count);
}

int64_t offset_in(const facts *f, const int64_t *at) {
    dnnl_dims_t rest;
    memcpy(rest, at, (size_t)f->ndims * sizeof *at);
    int64_t offset = f->offset, stride = 1;
    for (int i = f->block_count - 1; i >= 0; i--) {
        offset += rest[f->block_axes[i]] % f->blocks[i] * stride;
        rest[f->block_axes[i]] /= f->blocks[i];
        stride *= f->blocks[i];
    }
    for (int axis = 0; axis < f->ndims; axis++)
        offset += rest[axis] * f->strides[axis];
    return offset;
}

int rank_of_tag(dnnl_format_tag_t tag) {
    return (int)strcspn(OURS(fmt_tag2str)(tag), "0123456789");
}

int64_t blocks_of_tag(dnnl_format_tag_t tag) {
    int64_t product = 1;
    char *rest = (char *)OURS(fmt_tag2str)(tag) + rank_of_tag(tag);
    for (; *rest; rest++)
        product *= strtol(rest, &rest, 10);
    return product;
}
