// The operations of kilnn/array.h. Axes are not negative.
#ifndef TESTS_REFERENCE_ARRANGE_H
#define TESTS_REFERENCE_ARRANGE_H

#include "reference/array.h"

ref_array ref_concat(const ref_array *src, int count, int axis);
ref_array ref_pad(const ref_array *src, kilnn_list before, kilnn_list after, kilnn_pad_mode mode,
                  double value);
ref_array ref_gather(const ref_array *src, const ref_array *indices, int axis);
ref_array ref_shuffle(const ref_array *src, int axis, int64_t groups);
ref_array ref_sequence_mask(const ref_array *src, const ref_array *lengths, int axis,
                            int batch_axis, double value);

#endif
