// What stands in for the loader when KILNN_ONNX is off.
#include "kilnn/onnx.h"

#include "base/error.h"

kilnn_status kilnn_onnx_parse(const void *bytes, size_t size, const char *folder,
                              kilnn_model **model) {
    (void)bytes, (void)size, (void)folder, (void)model;
    return KN_UNSUPPORTED("onnx", "this library was built with KILNN_ONNX off");
}

kilnn_status kilnn_onnx_load(const char *path, kilnn_model **model) {
    return kilnn_onnx_parse(NULL, 0, path, model);
}

const char *kilnn_onnx_operator(int index) {
    (void)index;
    return NULL;
}
