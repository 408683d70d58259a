// The two libraries. They export the same names, so every call goes through one's own handle.
#ifndef TESTS_DNNL_SIDES_H
#define TESTS_DNNL_SIDES_H

#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>

#include "support/testing.h"

typedef struct side {
    const char *path;
    void *library;
    dnnl_engine_t engine;
    dnnl_stream_t stream;
} side;

extern side real, ours;

// Opens both. The second also makes their engines and streams.
void open_sides(void);
int start_sides(void **state);
int stop_sides(void **state);
#define RUN_ON_BOTH(tests) cmocka_run_group_tests(tests, start_sides, stop_sides)

// Fails unless the function lies in that side's own file.
void (*function_of(const side *s, const char *name))(void);

#define CALL(s, name) ((__typeof__(&dnnl_##name))function_of(s, "dnnl_" #name))
#define OURS(name) CALL(&ours, name)
#define assert_success(call) assert_int_equal(call, dnnl_success)

dnnl_status_t create_primitive(const side *s, dnnl_primitive_t *primitive,
                               const_dnnl_primitive_desc_t pd);

// What a descriptor's queries give, zeros where there is no answer.
typedef struct facts {
    int ndims, block_count;
    dnnl_data_type_t type;
    dnnl_format_kind_t kind;
    dnnl_dims_t dims, padded_dims, padded_offsets, strides, blocks, block_axes;
    dnnl_dim_t offset;
    size_t bytes;
} facts;

// The strides of an empty tensor, or of an axis of size 1, mean nothing and are given as 0.
facts facts_of(const side *s, const_dnnl_memory_desc_t md);
void note_facts(const char *name, const facts *f);
// Where an element lies, counted in elements.
int64_t offset_in(const facts *f, const int64_t *at);

// The number of axes in a tag's name, and the product of its blocks.
int rank_of_tag(dnnl_format_tag_t tag);
int64_t blocks_of_tag(dnnl_format_tag_t tag);

#endif
