// Changes one field, which is found through the parser's descriptors.
#include "onnx/mutation.h"

#include <float.h>
#include <math.h>

int64_t choose_integer(uint64_t *state) {
    static const int64_t extremes[] = {INT64_MIN, INT64_MIN + 1, INT64_MIN + 2, INT64_MAX};
    const size_t kind = choose(state, 16);
    return kind == 0 ? ONE_OF(state, extremes) : (kind < 4 ? -1 : 1) * choose_size(state);
}

float choose_real(uint64_t *state) {
    static const float reals[] = {0, 1, 0.5F, 2, 3, 1e-3F, 1e-40F, 1e9F, FLT_MAX, INFINITY, NAN};
    const float real = ONE_OF(state, reals);
    return choose(state, 4) ? real : -real;
}

static char *choose_word(uint64_t *state) {
    static const char words[] =
        " VALID SAME_UPPER SAME_LOWER none tanh add mul min max avg constant edge reflect wrap DCR "
        "CRD nearest linear half_pixel pytorch_half_pixel half_pixel_symmetric asymmetric "
        "align_corners round_prefer_ceil floor not_smaller forward reverse bidirectional Relu "
        "Sigmoid Tanh ai.onnx location offset length axis axes body then_branch else_branch n m 0 "
        "-1 9223372036854775807 . .. %s%n \x1b[2J\n\xff";
    const char *word = words + choose(state, strlen(words));
    while (*word != ' ')
        word--;
    const size_t length = strcspn(++word, " ");
    return memcpy(scratch(length + 1), word, length);
}

static size_t item_bytes(const ProtobufCFieldDescriptor *field) {
    const bool is_narrow =
        field->type == PROTOBUF_C_TYPE_INT32 || field->type == PROTOBUF_C_TYPE_FLOAT;
    return is_narrow ? 4 : field->type == PROTOBUF_C_TYPE_INT64 ? 8 : sizeof(void *);
}

static void change_bytes(uint64_t *state, ProtobufCBinaryData *bytes) {
    const int64_t integer = choose_integer(state);
    const float real = choose_real(state);
    if (choose(state, 2) && bytes->len >= 8)
        memcpy(bytes->data + choose(state, bytes->len / 8) * 8, &integer, 8);
    else if (bytes->len >= 4)
        memcpy(bytes->data + choose(state, bytes->len / 4) * 4, &real, 4);
    else if (bytes->len)
        bytes->data[choose(state, bytes->len)] = (uint8_t)choose(state, 256);
}

static void change_item(uint64_t *state, const ProtobufCFieldDescriptor *field, void *item) {
    ProtobufCMessage **inner = item;
    switch (field->type) {
    case PROTOBUF_C_TYPE_INT32:
        *(int32_t *)item = (int32_t)(choose(state, 2) ? choose(state, 24) : choose(state, 1 << 16));
        break;
    case PROTOBUF_C_TYPE_INT64:
        *(int64_t *)item = choose_integer(state);
        break;
    case PROTOBUF_C_TYPE_FLOAT:
        *(float *)item = choose_real(state);
        break;
    case PROTOBUF_C_TYPE_STRING:
        *(char **)item = choose_word(state);
        break;
    case PROTOBUF_C_TYPE_BYTES:
        change_bytes(state, item);
        break;
    default:
        *inner = *inner ? *inner : new_message(field->descriptor);
        change_field(state, *inner);
    }
}

// Changes, drops or repeats an item.
static void change_list(uint64_t *state, const ProtobufCFieldDescriptor *field, char **items,
                        size_t *count) {
    const size_t bytes = item_bytes(field), at = choose(state, *count), action = choose(state, 12);
    *items = grown(*items, *count, bytes);
    char *item = *items + at * bytes;
    if (*count && action == 0)
        memmove(item, item + bytes, (--*count - at) * bytes);
    else if (*count && action == 1)
        memmove(item + bytes, item, ((*count)++ - at) * bytes);
    else
        change_item(state, field, item);
    *count += *count == 0 && action > 0;
}

static bool is_pointer(const ProtobufCFieldDescriptor *field) {
    return field->type == PROTOBUF_C_TYPE_STRING || field->type == PROTOBUF_C_TYPE_MESSAGE;
}

// Mostly a field that is there and is no name, since changing the others tends to spoil a model.
static bool is_promising(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field) {
    const char *base = (const char *)message;
    if (field->type == PROTOBUF_C_TYPE_STRING && strstr("name input output op_type", field->name))
        return false;
    if (field->label == PROTOBUF_C_LABEL_REPEATED)
        return *(const size_t *)(base + field->quantifier_offset) &&
               strcmp(field->name, "output") != 0;
    return is_pointer(field) ? *(void *const *)(base + field->offset) != NULL
                             : *(const protobuf_c_boolean *)(base + field->quantifier_offset) &&
                                   strcmp(field->name, "type") != 0;
}

void change_field(uint64_t *state, ProtobufCMessage *message) {
    const ProtobufCMessageDescriptor *descriptor = message->descriptor;
    if (descriptor->n_fields == 0)
        return;
    const ProtobufCFieldDescriptor *field;
    do
        field = &descriptor->fields[choose(state, descriptor->n_fields)];
    while (!is_promising(message, field) && choose(state, 60));
    void *item = (char *)message + field->offset;
    void *quantifier = (char *)message + field->quantifier_offset;
    if (field->label == PROTOBUF_C_LABEL_REPEATED) {
        change_list(state, field, item, quantifier);
        return;
    }
    change_item(state, field, item);
    const bool is_kept = choose(state, 30);
    if (!is_pointer(field))
        *(protobuf_c_boolean *)quantifier = is_kept;
    else if (!is_kept)
        *(void **)item = NULL;
}
