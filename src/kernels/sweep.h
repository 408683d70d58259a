// Passes over a panel of lines, which map each element and may fold each line into one total.
#ifndef KN_KERNELS_SWEEP_H
#define KN_KERNELS_SWEEP_H

#include "base/common.h"
#include "kernels/table.h"

// Arrays with a value for each line are read and written in whole multiples of this.
#define KN_SWEEP_GRANULE 16
// Softmax's exponentials are this much too large, so that none of them is denormal.
#define KN_EXP_GAIN 0x1p40F

typedef struct kn_sheet {
    float *data;
    int64_t pitch;
} kn_sheet;

// Element i of line l is at data[l * pitch + i] along rows, and else at data[i * pitch + l].
typedef struct kn_sweep_panel {
    int64_t lines, count;
    bool along_rows;
    kn_sheet x, y, out; // out may be x or y
    const float *u, *v; // by line
    float *totals;      // by line
    float p;
    int flip;        // the bits of each byte to invert
    uintptr_t ahead; // a sweep that prefetches takes y, and what lies this many bytes past it
} kn_sweep_panel;

typedef enum kn_sweep {
    // These give totals.
    KN_SWEEP_SUM,
    KN_SWEEP_PRODUCT,
    KN_SWEEP_MIN,
    KN_SWEEP_MAX,
    KN_SWEEP_ABS_SUM,
    KN_SWEEP_SQUARE_SUM,
    KN_SWEEP_POWER_SUM, // of |x|^p
    KN_SWEEP_ABS_MAX,
    KN_SWEEP_PLACE,    // the largest p * i at which x is u or NaN
    KN_SWEEP_DOT,      // of x and y
    KN_SWEEP_PEAK,     // the maximum, but at least -FLT_MAX, and anything if there is a NaN
    KN_SWEEP_EXP_SUM,  // of exp(x - u) * KN_EXP_GAIN, for x <= u; prefetches
    KN_SWEEP_EXP_REST, // as that, for x < u alone
    // PEAK and EXP_SUM, which also write their terms to out.
    KN_SWEEP_PEAK_KEPT,
    KN_SWEEP_EXP_SUM_KEPT,
    // These write out.
    KN_SWEEP_SCALE,        // x * u
    KN_SWEEP_RESCALE,      // x * u * v
    KN_SWEEP_SHIFT,        // x - v - u
    KN_SWEEP_GRADIENT,     // x * (y - u)
    KN_SWEEP_LOG_GRADIENT, // y - exp(x) * u
    // As above, but a sheet's data is of a narrow type: x's, or for KN_SWEEP_SCALE out's.
    KN_SWEEP_SUM_BF16,
    KN_SWEEP_SUM_F16,
    KN_SWEEP_SUM_U8, // of x ^ flip
    KN_SWEEP_PEAK_KEPT_BF16,
    KN_SWEEP_SCALE_BF16,
    KN_SWEEP_COUNT
} kn_sweep;

typedef struct kn_sweep_kernels_table {
    void (*sweep[KN_SWEEP_COUNT])(const kn_sweep_panel *panel);
    // For whole rows: DOT and then GRADIENT, or the sum of y and then LOG_GRADIENT.
    void (*row_gradients)(const kn_sweep_panel *panel, bool logarithm);
    // The first of those, with x, y and out in bf16.
    void (*bf16_row_gradients)(const kn_sweep_panel *panel);
    // Turns totals of KN_SWEEP_EXP_SUM into their reciprocals, or into the logarithms of the true
    // sums. Those of lines of -inf alone become `if_masked`.
    void (*normalizers)(float *totals, int64_t lines, bool logarithm, float if_masked);
} kn_sweep_kernels_table;

KN_DECLARE_KERNELS(kn_sweep_kernels)

#endif
