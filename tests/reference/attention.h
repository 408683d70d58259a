#ifndef TESTS_REFERENCE_ATTENTION_H
#define TESTS_REFERENCE_ATTENTION_H

#include "reference/array.h"

typedef struct ref_attended {
    ref_array dst, log_sum_exp;
} ref_attended;

// `mask` is added to the scores, and may be null.
ref_attended ref_attention(const ref_array *query, const ref_array *key, const ref_array *value,
                           const ref_array *mask, kilnn_causal causal, double scale);

#endif
