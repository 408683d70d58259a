// Between 4-bit elements and bytes of the same signedness.
#ifndef KN_KERNELS_HALF_BYTES_H
#define KN_KERNELS_HALF_BYTES_H

#include "kernels/table.h"

// Element i is nibble first + i * step, which may be negative.
typedef struct kn_nibble_run {
    uint8_t *data;
    int64_t first, step, count;
    bool is_signed;
} kn_nibble_run;

typedef struct kn_half_bytes_table {
    void (*widen)(uint8_t *bytes, const kn_nibble_run *run);
    // Saturates, and keeps the other half of a byte that the run does not fill.
    void (*narrow)(const kn_nibble_run *run, const uint8_t *bytes);
} kn_half_bytes_table;

KN_DECLARE_KERNELS(kn_half_bytes)

#endif
