// Names for what bindings, files and command lines give as text.
#ifndef KILNN_NAMES_H
#define KILNN_NAMES_H

#include "post.h"

// A padding of KILNN_LIST(KILNN_SAME_UPPER) or KILNN_LIST(KILNN_SAME_LOWER), for convolution and
// pooling, is as much as makes each axis of the output input / stride, rounded up, or when
// transposed input * stride. It is shared between the two ends. The first, which is also PyTorch's
// "same", puts an odd element at the end, and the second at the beginning.
#define KILNN_SAME_UPPER INT64_MIN
#define KILNN_SAME_LOWER (INT64_MIN + 1)

KILNN_BEGIN_C

// "valid" (none), "same" or "same_upper", and "same_lower", in either case.
KILNN_API kilnn_status kilnn_padding_named(const char *name, kilnn_list *padding);

// The step that applies a function of functions.h; that of a binary one still needs its operand.
// The name is the enumerator's in lower case, such as "gelu_tanh" or "add", or one of "leaky_relu",
// "relu6", "hardtanh", "silu", "hardsigmoid", "hardswish" and "logsigmoid". The first `count` of
// alpha and beta come from `parameters`, and the others have PyTorch's defaults. "pow" takes just
// its exponent.
KILNN_API kilnn_status kilnn_post_named(const char *name, const float *parameters, int count,
                                        kilnn_post_step *step);

// The enumerator's name for a step's function, in lower case; otherwise "accumulate" or "unknown".
KILNN_API const char *kilnn_post_name(kilnn_post_step step);

// Copies text for a terminal or a log, such as a name in a model: control characters, and bytes
// that are not UTF-8, become escapes such as \x1b. Error messages already have this form. It writes
// the whole characters that fit in `size` bytes with a final zero, and returns the rest of `text`.
KILNN_API const char *kilnn_plain_text(const char *text, char *plain, size_t size);

KILNN_END_C

#endif
