// The fields' numbers are those of src/onnx/onnx.proto.
#include "allocation/onnx_writer.h"

span joined(const span *parts, size_t count) {
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += parts[i].bytes;
    span whole = {zeroed_memory(bytes), 0};
    for (size_t i = 0; i < count; whole.bytes += parts[i++].bytes)
        if (parts[i].bytes)
            memcpy(whole.start + whole.bytes, parts[i].start, parts[i].bytes);
    return whole;
}

static span varint(uint64_t value) {
    span encoded = {zeroed_memory(10), 0};
    for (; value >= 128; value >>= 7)
        encoded.start[encoded.bytes++] = (unsigned char)(value | 128);
    encoded.start[encoded.bytes++] = (unsigned char)value;
    return encoded;
}

static span integer(unsigned field, int64_t value) {
    return JOINED(varint(field << 3), varint((uint64_t)value));
}

static span nested(unsigned field, span contents) {
    return JOINED(varint(field << 3 | 2), varint(contents.bytes), contents);
}

static span bytes_at(unsigned field, const void *data, size_t bytes) {
    return nested(field, (span){(unsigned char *)data, bytes});
}

static span text(unsigned field, const char *words) {
    return bytes_at(field, words, strlen(words));
}

static span integers(unsigned field, kilnn_list values) {
    span all = NOTHING;
    for (int i = 0; i < values.count; i++)
        all = JOINED(all, integer(field, values.values[i]));
    return all;
}

static span names(unsigned field, const char *list) {
    span all = NOTHING;
    for (size_t length; *list; list += length + (list[length] == ',')) {
        length = strcspn(list, ",");
        all = JOINED(all, bytes_at(field, list, length));
    }
    return all;
}

span raw_data(const void *data, size_t bytes) {
    return bytes_at(9, data, bytes);
}

span float_data(const float *values, size_t count) {
    return bytes_at(4, values, count * sizeof *values);
}

span external_data(const char *location) {
    return JOINED(nested(13, JOINED(text(1, "location"), text(2, location))), integer(14, 1));
}

static span tensor(int type, kilnn_list shape, span data) {
    return JOINED(integers(1, shape), integer(2, type), data);
}

static span attribute(const char *name, int kind, span value) {
    return nested(5, JOINED(text(1, name), value, integer(20, kind)));
}

span ints_attribute(const char *name, kilnn_list values) {
    return attribute(name, 7, integers(8, values));
}

span tensor_attribute(const char *name, int type, kilnn_list shape, span data) {
    return attribute(name, 4, nested(5, tensor(type, shape, data)));
}

span graph_attribute(const char *name, span graph) {
    return attribute(name, 5, nested(6, graph));
}

span node(const char *type, const char *inputs, const char *outputs, span attributes) {
    return nested(1, JOINED(names(1, inputs), names(2, outputs), text(4, type), attributes));
}

span initializer(const char *name, int type, kilnn_list shape, span data) {
    return nested(5, JOINED(tensor(type, shape, data), text(8, name)));
}

static span value_info(const char *name, int type, kilnn_list shape) {
    span sizes = NOTHING;
    for (int i = 0; i < shape.count; i++)
        sizes = JOINED(sizes,
                       nested(1, shape.values[i] < 0 ? text(2, "n") : integer(1, shape.values[i])));
    return JOINED(text(1, name), nested(2, nested(1, JOINED(integer(1, type), nested(2, sizes)))));
}

span graph_input(const char *name, int type, kilnn_list shape) {
    return nested(11, value_info(name, type, shape));
}

span graph_output(const char *name, int type, kilnn_list shape) {
    return nested(12, value_info(name, type, shape));
}

span model_file(span graph) {
    return JOINED(integer(1, 10), nested(7, graph), nested(8, integer(2, 18)));
}
