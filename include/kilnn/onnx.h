// Loading ONNX models. docs/onnx.md lists the operators and the limits.
//
// A model with operators that kilnn lacks gives KILNN_UNSUPPORTED, and the message names them all.
// So does every model, if the library was built with KILNN_ONNX off.
#ifndef KILNN_ONNX_H
#define KILNN_ONNX_H

#include "model.h"

KILNN_BEGIN_C

// External data is read only from regular files inside the model's folder.
KILNN_API kilnn_status kilnn_onnx_load(const char *path, kilnn_model **model);
// The same from memory, which is not needed afterwards. Without a folder, external data is refused.
KILNN_API kilnn_status kilnn_onnx_parse(const void *bytes, size_t size, const char *folder,
                                        kilnn_model **model);

// The names of the operators, in alphabetical order from index 0; null past the last.
KILNN_API const char *kilnn_onnx_operator(int index);

KILNN_END_C

#endif
