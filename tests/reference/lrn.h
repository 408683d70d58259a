#ifndef TESTS_REFERENCE_LRN_H
#define TESTS_REFERENCE_LRN_H

#include "reference/array.h"

ref_array ref_lrn(const kilnn_lrn_window *window, const ref_array *src);
ref_array ref_lrn_backward(const kilnn_lrn_window *window, const ref_array *src,
                           const ref_array *dst_grad);

#endif
