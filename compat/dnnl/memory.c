// Memory objects: a descriptor and one buffer.
#include "desc.h"

#define ALIGNMENT 64

static bool is_host_scalar(const_dnnl_memory_t memory) {
    return memory && memory->md.kind == dnnl_format_kind_host_scalar;
}

static dnnl_status_t new_memory(dnnl_memory_t *memory, const desc *md, dnnl_engine_t engine,
                                void *handle) {
    dnnl_memory_t made = malloc(sizeof *made);
    if (!made)
        return NO_MEMORY();
    *made = (struct dnnl_memory){.data = handle,
                                 .fingerprint = fingerprint_of(md),
                                 .bytes = dnnl_memory_desc_get_size(md),
                                 .engine = engine,
                                 .md = *md};
    if (handle == DNNL_MEMORY_ALLOCATE) {
        const size_t skipped = (size_t)md->offset * dnnl_data_type_size(md->type);
        if (made->bytes && (made->bytes > SIZE_MAX / 2 ||
                            posix_memalign(&made->allocation, ALIGNMENT, skipped + made->bytes))) {
            free(made);
            return NO_MEMORY();
        }
        made->data = made->allocation;
    }
    *memory = made;
    return dnnl_success;
}

dnnl_status_t dnnl_memory_create(dnnl_memory_t *memory, const desc *memory_desc,
                                 dnnl_engine_t engine, void *handle) {
    REQUIRE(memory && engine);
    const desc *md = memory_desc ? memory_desc : &zero_desc;
    if (is_any(md) || has_runtime_values(md) || md->kind == dnnl_format_kind_host_scalar)
        return INVALID("the descriptor is `any` or a host scalar, or has run-time values");
    return new_memory(memory, md, engine, handle);
}

dnnl_status_t dnnl_memory_create_v2(dnnl_memory_t *memory, const desc *memory_desc,
                                    dnnl_engine_t engine, int nhandles, void **handles) {
    REQUIRE(nhandles == 1 && handles);
    return dnnl_memory_create(memory, memory_desc, engine, handles[0]);
}

dnnl_status_t dnnl_memory_create_host_scalar(dnnl_memory_t *memory, const desc *memory_desc,
                                             void *scalar_ptr) {
    REQUIRE(memory && scalar_ptr);
    REQUIRE(memory_desc && memory_desc->kind == dnnl_format_kind_host_scalar);
    TRY(new_memory(memory, memory_desc, NULL, NULL));
    (*memory)->data = (char *)&(*memory)->scalar;
    return dnnl_memory_set_host_scalar_value(*memory, scalar_ptr);
}

dnnl_status_t dnnl_memory_get_host_scalar_value(const_dnnl_memory_t memory, void *value) {
    REQUIRE(is_host_scalar(memory) && value);
    memcpy(value, &memory->scalar, memory->bytes);
    return dnnl_success;
}

dnnl_status_t dnnl_memory_set_host_scalar_value(dnnl_memory_t memory, const void *value) {
    REQUIRE(is_host_scalar(memory) && value);
    memcpy(&memory->scalar, value, memory->bytes);
    return dnnl_success;
}

dnnl_status_t dnnl_memory_destroy(dnnl_memory_t memory) {
    if (memory)
        free(memory->allocation);
    free(memory);
    return dnnl_success;
}

dnnl_status_t dnnl_memory_get_memory_desc(const_dnnl_memory_t memory, const desc **memory_desc) {
    REQUIRE(memory && memory_desc);
    *memory_desc = &memory->md;
    return dnnl_success;
}

dnnl_status_t dnnl_memory_get_engine(const_dnnl_memory_t memory, dnnl_engine_t *engine) {
    REQUIRE(memory && engine);
    *engine = memory->engine;
    return dnnl_success;
}

dnnl_status_t dnnl_memory_get_data_handle_v2(const_dnnl_memory_t memory, void **handle, int index) {
    REQUIRE(handle && index == 0);
    *handle = memory ? memory->data : NULL;
    return dnnl_success;
}

dnnl_status_t dnnl_memory_get_data_handle(const_dnnl_memory_t memory, void **handle) {
    return dnnl_memory_get_data_handle_v2(memory, handle, 0);
}

// A buffer that the object allocated lasts until the object is destroyed.
dnnl_status_t dnnl_memory_set_data_handle_v2(dnnl_memory_t memory, void *handle, int index) {
    REQUIRE(memory && !is_host_scalar(memory) && handle != DNNL_MEMORY_ALLOCATE && index == 0);
    memory->data = handle;
    return dnnl_success;
}

dnnl_status_t dnnl_memory_set_data_handle(dnnl_memory_t memory, void *handle) {
    return dnnl_memory_set_data_handle_v2(memory, handle, 0);
}

dnnl_status_t dnnl_memory_map_data_v2(const_dnnl_memory_t memory, void **mapped_ptr, int index) {
    REQUIRE(memory && mapped_ptr && index == 0);
    *mapped_ptr = memory->bytes ? memory->data : NULL;
    return dnnl_success;
}

dnnl_status_t dnnl_memory_map_data(const_dnnl_memory_t memory, void **mapped_ptr) {
    return dnnl_memory_map_data_v2(memory, mapped_ptr, 0);
}

dnnl_status_t dnnl_memory_unmap_data_v2(const_dnnl_memory_t memory, void *mapped_ptr, int index) {
    (void)mapped_ptr;
    REQUIRE(memory && index == 0);
    return dnnl_success;
}

dnnl_status_t dnnl_memory_unmap_data(const_dnnl_memory_t memory, void *mapped_ptr) {
    return dnnl_memory_unmap_data_v2(memory, mapped_ptr, 0);
}
