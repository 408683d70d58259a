// NumPy's .npy format: a magic string, a version, a header that is a Python dict, and the elements.
#include "elements.h"
#include "run/run.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum {
    MAGIC_BYTES = 6,
    MAX_HEADER_BYTES = 65535,
    HEADER_ALIGNMENT = 64
};

static const char magic[] = "\x93NUMPY";
static const char native_order = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? '>' : '<';
static const char *const codes[] = {
    [KILNN_F32] = "f4", [KILNN_F16] = "f2", [KILNN_S8] = "i1",  [KILNN_U8] = "u1",
    [KILNN_S16] = "i2", [KILNN_S32] = "i4", [KILNN_S64] = "i8", [KILNN_BOOL] = "b1",
};

struct header {
    kilnn_type type;
    bool is_swapped, is_fortran;
    kilnn_list shape;
};

static bool read_bytes(FILE *file, void *bytes, size_t count, const char *what) {
    const size_t found = fread(bytes, 1, count, file);
    if (ferror(file))
        return fail("%s", strerror(errno));
    return found == count ||
           fail("it is truncated: its %s has %zu of %zu bytes", what, found, count);
}

// Returns "" if the key is missing.
static const char *value_of(const char *header, const char *key) {
    const char *at = strstr(header, key);
    at = at ? strchr(at, ':') : NULL;
    return at ? at + 1 + strspn(at + 1, " ") : "";
}

// `code` is NumPy's letter for the kind, and then the bytes of an element.
static bool refuse_type(const char *code) {
    static const struct {
        const char *letters, *name;
    } kinds[] = {{"f", "float"},
                 {"c", "complex"},
                 {"u", "uint"},
                 {"[", "a structured array"},
                 {"O", "Python objects"},
                 {"SU", "text"},
                 {"Mm", "dates or durations"},
                 {"V", "raw bytes, as NumPy saves bfloat16"}};
    for (size_t i = 0; *code && i < sizeof kinds / sizeof *kinds; i++) {
        if (!strchr(kinds[i].letters, *code))
            continue;
        if (!strchr("fcu", *code))
            return fail("it holds %s: save plain numbers, such as float32", kinds[i].name);
        return fail("it holds %s%ld, which kilnn does not compute in: convert it with .astype()",
                    kinds[i].name, 8 * (strtol(code + 1, NULL, 10) % 1000));
    }
    return fail("its header has an unknown descr");
}

static bool parse_type(const char *text, struct header *header) {
    if (*text != '\'' && *text != '"')
        return *text == '[' ? refuse_type(text) : fail("its header has no descr");
    const char *code = text + 1 + strspn(text + 1, "<>|=");
    header->is_swapped = (text[1] == '<' || text[1] == '>') && text[1] != native_order;
    for (kilnn_type type = KILNN_F32; type <= KILNN_BOOL; type++)
        if (codes[type] && strncmp(code, codes[type], 2) == 0 && code[2] == *text) {
            header->type = type;
            return true;
        }
    return refuse_type(code);
}

// Python 2 wrote sizes as "3L".
static bool parse_shape(const char *text, kilnn_list *shape) {
    if (*text++ != '(')
        return fail("its header has no shape");
    for (text += strspn(text, " "); *text != ')';) {
        char *end = NULL;
        const int64_t size = strtoll(text, &end, 10);
        if (end == text || size < 0)
            return fail("its header has a damaged shape");
        if (shape->count == KILNN_MAX_RANK)
            return fail("it has more than %d axes", KILNN_MAX_RANK);
        shape->values[shape->count++] = size;
        text = end + strspn(end, "L, ");
    }
    return true;
}

static bool parse_header(const char *text, struct header *header) {
    const char *order = value_of(text, "fortran_order");
    header->is_fortran = strncmp(order, "True", 4) == 0;
    return parse_type(value_of(text, "descr"), header) &&
           (header->is_fortran || strncmp(order, "False", 5) == 0 ||
            fail("its header has no fortran_order")) &&
           parse_shape(value_of(text, "shape"), &header->shape);
}

static bool read_header(FILE *file, struct header *header) {
    unsigned char start[MAGIC_BYTES + 2] = {0}, length[4] = {0};
    if (!read_bytes(file, start, sizeof start, "start"))
        return false;
    if (memcmp(start, magic, MAGIC_BYTES) != 0)
        return fail(memcmp(start, "PK", 2) == 0
                        ? "it is a zip file, such as an .npz: save each array with numpy.save"
                        : "it is not an .npy file");
    const int version = start[MAGIC_BYTES];
    if (version < 1 || version > 3)
        return fail("it has version %d of the format, but kilnn knows 1 to 3", version);
    if (!read_bytes(file, length, version == 1 ? 2 : 4, "header's length"))
        return false;
    if (length[2] || length[3])
        return fail("its header is longer than %d bytes", MAX_HEADER_BYTES);
    static char text[MAX_HEADER_BYTES + 1];
    const size_t bytes = length[0] | (size_t)length[1] << 8;
    text[bytes] = '\0';
    return read_bytes(file, text, bytes, "header") && parse_header(text, header);
}

static void swap_bytes(unsigned char *data, size_t bytes, size_t width) {
    for (unsigned char *element = data; element < data + bytes; element += width)
        for (size_t low = 0, high = width - 1; low < high; low++, high--) {
            const unsigned char byte = element[low];
            element[low] = element[high];
            element[high] = byte;
        }
}

// A header may promise more than there is memory for, so a file's size is checked first.
static bool has_bytes(FILE *file, size_t bytes) {
    struct stat facts;
    if (fstat(fileno(file), &facts) != 0 || !S_ISREG(facts.st_mode))
        return true;
    const size_t found = (size_t)(facts.st_size - ftello(file));
    return found >= bytes || fail("it is truncated: its data has %zu of %zu bytes", found, bytes);
}

bool read_npy_from(FILE *file, kilnn_tensor *tensor) {
    struct header header = {0};
    size_t bytes;
    if (!read_header(file, &header))
        return false;
    *tensor = kilnn_dense(NULL, header.type, header.shape);
    if (!succeeded(kilnn_tensor_bytes(tensor, &bytes)) || !has_bytes(file, bytes) ||
        !new_tensor(header.type, header.shape, tensor) ||
        !read_bytes(file, tensor->data, bytes, "data"))
        return false;
    if (header.is_swapped)
        swap_bytes(tensor->data, bytes, (size_t)kilnn_type_bits(header.type) / 8);
    // NumPy takes any byte but 0 as true, and Pillow's masks have 255.
    for (size_t i = 0; header.type == KILNN_BOOL && i < bytes; i++)
        ((uint8_t *)tensor->data)[i] = ((uint8_t *)tensor->data)[i] != 0;
    for (int i = 0; header.is_fortran && bytes && i < tensor->rank; i++)
        tensor->strides[i] = i ? tensor->strides[i - 1] * tensor->shape[i - 1] : 1;
    return fgetc(file) == EOF || fail("it has more data than its header says");
}

bool read_npy(const char *path, kilnn_tensor *tensor) {
    FILE *file = fopen(path, "rb");
    if (!file)
        return fail("cannot read %s: %s", path, strerror(errno));
    const bool is_read = read_npy_from(file, tensor);
    fclose(file);
    return is_read || fail("cannot read %s: %s", path, failure());
}

static void write_header(FILE *file, const kilnn_tensor *tensor) {
    char text[512];
    int used = snprintf(text, sizeof text, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                        native_order, codes[tensor->type]);
    for (int i = 0; i < tensor->rank; i++)
        used +=
            snprintf(text + used, sizeof text - (size_t)used, "%" PRId64 ", ", tensor->shape[i]);
    used += snprintf(text + used, sizeof text - (size_t)used, ")}");
    const int before = MAGIC_BYTES + 4;
    const int length = ((before + used) / HEADER_ALIGNMENT + 1) * HEADER_ALIGNMENT - before;
    fprintf(file, "%s%c%c%c%c%-*s\n", magic, 1, 0, length % 256, length / 256, length - 1, text);
}

static bool write_array(FILE *file, const kilnn_tensor *tensor) {
    size_t bytes;
    if (!succeeded(kilnn_tensor_bytes(tensor, &bytes)))
        return false;
    write_header(file, tensor);
    return bytes == 0 || fwrite(tensor->data, 1, bytes, file) == bytes ||
           fail("%s", strerror(errno));
}

bool write_npy(FILE *file, const kilnn_tensor *tensor) {
    const kilnn_type type = tensor->type;
    if (type != KILNN_BF16 && kilnn_type_bits(type) != 4)
        return write_array(file, tensor);
    const kilnn_type wider = type == KILNN_BF16 ? KILNN_F32
                             : type == KILNN_S4 ? KILNN_S8
                                                : KILNN_U8;
    kilnn_reorder_args copy = {.src = *tensor};
    const bool is_written = new_tensor(wider, shape_of(tensor), &copy.dst) &&
                            succeeded(kilnn_reorder(&copy)) && write_array(file, &copy.dst);
    free(copy.dst.data);
    return is_written;
}
