// From a file or bytes to a model.
#include "base/memory.h"
#include "onnx/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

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
        (void)madvise((void *)s->bytes, s->size, MADV_DONTNEED);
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
    const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat facts;
    const char *fault = NULL;
    if (file < 0 || fstat(file, &facts) != 0)
        fault = strerror(errno);
    else if (!S_ISREG(facts.st_mode))
        fault = "it is not a regular file";
    else
        *s = (source){.size = (size_t)facts.st_size,
                      .is_mapped = facts.st_size > 0 && facts.st_size <= MOST_FILE_BYTES};
    if (s->is_mapped)
        s->bytes = mmap(NULL, s->size, PROT_READ, MAP_PRIVATE, file, 0);
    if (s->bytes == MAP_FAILED)
        fault = strerror(errno);
    if (file >= 0)
        close(file);
    return fault ? KN_INVALID("onnx", "cannot read %.800s: %s", path, fault) : KILNN_OK;
}

kilnn_status kilnn_onnx_load(const char *path, kilnn_model **model) {
    KN_REQUIRE_POINTER("onnx", path);
    source s = {0};
    KN_TRY(map_file(path, &s));
    char *copy = strdup(path);
    const kilnn_status status =
        copy ? load(&s, dirname(copy), model) : KN_NO_MEMORY("onnx", "out of memory");
    free(copy);
    if (s.is_mapped)
        munmap((void *)s.bytes, s.size);
    return status;
}
