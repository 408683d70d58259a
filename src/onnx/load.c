// From a file or bytes to a model.
#include "base/system.h"
#include "onnx/file.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_FILE_BYTES INT32_MAX // protobuf's own limit
// The parser allocates under this much for each byte, unless a message comes in very many pieces,
// all of which it copies for each one.
#define MOST_GROWTH 256

typedef struct source {
    const void *bytes;
    size_t size;
    bool is_mapped;
    size_t copied; // since its pages were last given back
    uint64_t allowance;
    bool lacks_memory;
} source;

// The parser copies the weights out of the file, whose pages need not stay in memory besides.
static void *allocate(void *state, size_t bytes) {
    source *s = state;
    if (bytes > s->allowance)
        return NULL;
    s->allowance -= bytes;
    if (s->is_mapped && s->copied > (8 << 20)) {
        kn_evict_mapping(s->bytes, s->size);
        s->copied = 0;
    }
    s->copied += bytes;
    void *memory = bytes < 4096 ? malloc(bytes) : kn_allocate_tensor(bytes);
    s->lacks_memory |= !memory;
    return memory;
}

static void release(void *state, void *memory) {
    (void)state;
    free(memory);
}

static void *unpack(const ProtobufCMessageDescriptor *kind, source *s) {
    s->allowance = MOST_GROWTH * ((uint64_t)s->size + 1);
    return protobuf_c_message_unpack(kind, &(ProtobufCAllocator){allocate, release, s}, s->size,
                                     s->bytes);
}

kilnn_status kn_parse_body(const Kn__Node *node, ProtobufCBinaryData bytes, Kn__Graph **body) {
    source s = {.bytes = bytes.data, .size = bytes.len};
    *body = unpack(&kn__graph__descriptor, &s);
    if (*body)
        return KILNN_OK;
    return s.lacks_memory
               ? KN_NO_MEMORY("onnx", "out of memory")
               : KN_INVALID("onnx", "a body of %.80s is damaged", kn_or_empty(node->op_type));
}

static void free_file(void *state) {
    kn_onnx_file *file = state;
    kn_onnx_graph_free(file->graph);
    if (file->model)
        kn__model__free_unpacked(file->model, NULL);
    free(file);
}

static kilnn_status find_opset(kn_onnx_file *file) {
    for (size_t i = 0; i < file->model->n_opset_import; i++) {
        const Kn__Opset *opset = file->model->opset_import[i];
        if (!kn_is_standard_domain(opset->domain))
            continue;
        if (opset->version < 1 || opset->version > KN_NEWEST_OPSET)
            return KN_UNSUPPORTED("onnx",
                                  "the model has opset %" PRId64 ", but kilnn knows 1 to %d",
                                  opset->version, KN_NEWEST_OPSET);
        file->opset = (int)opset->version;
    }
    if (!file->model->n_opset_import)
        return KN_INVALID("onnx", "the model names no opset, so it may be truncated");
    return KILNN_OK;
}

static kilnn_status parse(source *s, kn_onnx_file *file) {
    static const char pointer[] = "version https://git-lfs";
    if (s->size > MOST_FILE_BYTES)
        return KN_INVALID("onnx",
                          "the model has %zu bytes, but the limit is %d: store its weights "
                          "as external data",
                          s->size, MOST_FILE_BYTES);
    if (s->size == 0)
        return KN_INVALID("onnx", "the model is empty");
    if (s->size >= sizeof pointer && memcmp(s->bytes, pointer, sizeof pointer - 1) == 0)
        return KN_INVALID("onnx", "this is a Git LFS pointer, and not the model itself");
    KN_TRY(kn_count_model(s->bytes, s->size, &file->node_count));
    file->model = unpack(&kn__model__descriptor, s);
    if (s->lacks_memory)
        return KN_NO_MEMORY("onnx", "out of memory");
    if (!file->model || !file->model->graph)
        return KN_INVALID("onnx", "the model is truncated or damaged, or is not ONNX");
    KN_TRY(find_opset(file));
    return kn_survey(file);
}

static kilnn_status load(source *s, const char *folder, kilnn_model **model) {
    KN_REQUIRE_POINTER("onnx", model);
    kilnn_graph *graph;
    KN_TRY(kilnn_graph_create(&graph));
    kn_onnx_file *file = calloc(1, sizeof *file);
    if (!file) {
        kilnn_graph_destroy(graph);
        return KN_NO_MEMORY("onnx", "out of memory");
    }
    file->folder = folder;
    if (kn_passes(graph, parse(s, file)))
        kn_import(graph, file);
    file->folder = NULL;
    kilnn_graph_own(graph, file, free_file);
    return kilnn_graph_compile(graph, model);
}

kilnn_status kilnn_onnx_parse(const void *bytes, size_t size, const char *folder,
                              kilnn_model **model) {
    if (size)
        KN_REQUIRE_POINTER("onnx", bytes);
    return load(&(source){.bytes = bytes, .size = size}, folder, model);
}

static kilnn_status map_file(const char *path, source *s) {
    kn_file file;
    const char *fault = kn_open_file(path, true, &file);
    if (!fault) {
        *s = (source){.size = (size_t)file.bytes,
                      .is_mapped = file.bytes > 0 && file.bytes <= MOST_FILE_BYTES};
        errno = 0;
        fault = s->is_mapped ? kn_map_file(&file, &s->bytes) : NULL;
        s->lacks_memory = fault && errno == ENOMEM;
        kn_close_file(&file);
    }
    if (s->lacks_memory)
        return KN_NO_MEMORY("onnx", "out of memory to map %.800s", path);
    return fault ? KN_INVALID("onnx", "cannot read %.800s: %s", path, fault) : KILNN_OK;
}

// "a/b.onnx" gives "a/.", and "b.onnx" gives ".". For free().
static char *folder_of(const char *path) {
    size_t length = strlen(path);
    while (length > 0 && !strchr(KN_FOLDER_ENDS, path[length - 1]))
        length--;
    char *folder = malloc(length + sizeof ".");
    if (folder)
        (void)snprintf(folder, length + sizeof ".", "%.*s.", (int)length, path);
    return folder;
}

kilnn_status kilnn_onnx_load(const char *path, kilnn_model **model) {
    KN_REQUIRE_POINTER("onnx", path);
    source s = {0};
    KN_TRY(map_file(path, &s));
    char *folder = folder_of(path);
    const kilnn_status status =
        folder ? load(&s, folder, model) : KN_NO_MEMORY("onnx", "out of memory");
    free(folder);
    if (s.is_mapped)
        kn_unmap(s.bytes, s.size);
    return status;
}
