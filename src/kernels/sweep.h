// Passes over a panel of lines, which map each element and may fold each line into one total.
#ifndef KN_KERNELS_SWEEP_H
#define KN_KERNELS_SWEEP_H

#include "base/tensor.h"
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
    kilnn_type type; // of x, if it is not f32: bf16, f16, s8 or u8, whose numbers are taken as is
    uintptr_t ahead; // a sweep that prefetches takes y, and what lies this many bytes past it
} kn_sweep_panel;

typedef enum kn_sweep {
    // These give totals, and take x of any type.
    KN_SWEEP_SUM,
    KN_SWEEP_PRODUCT,
    KN_SWEEP_MIN,
    KN_SWEEP_MAX,
    KN_SWEEP_ABS_SUM,
    KN_SWEEP_SQUARE_SUM,
    KN_SWEEP_POWER_SUM, // of |x|^p
    KN_SWEEP_ABS_MAX,
    KN_SWEEP_PLACE,     // the largest p * i at which x is u or NaN
    KN_SWEEP_PEAK_KEPT, // as PEAK, and writes x to out
    // These give totals of f32.
    KN_SWEEP_DOT,          // of x and y
    KN_SWEEP_PEAK,         // the maximum, but at least -FLT_MAX, and anything if there is a NaN
    KN_SWEEP_EXP_SUM,      // of exp(x - u) * KN_EXP_GAIN, for x <= u; prefetches
    KN_SWEEP_EXP_REST,     // as that, for x < u alone
    KN_SWEEP_EXP_SUM_KEPT, // as EXP_SUM, and writes the terms to out
    // These write out.
    KN_SWEEP_SCALE,        // x * u
    KN_SWEEP_RESCALE,      // x * u * v
    KN_SWEEP_SHIFT,        // x - v - u
    KN_SWEEP_GRADIENT,     // x * (y - u)
    KN_SWEEP_LOG_GRADIENT, // y - exp(x) * u
} kn_sweep;

typedef struct kn_sweep_kernels_table {
    void (*sweep)(kn_sweep which, const kn_sweep_panel *panel);
    // Turns totals of KN_SWEEP_EXP_SUM into their reciprocals, or into the logarithms of the true
    // sums. Those of lines of -inf alone become `if_masked`.
    void (*normalizers)(float *totals, int64_t lines, bool logarithm, float if_masked);
} kn_sweep_kernels_table;

KN_DECLARE_KERNELS(kn_sweep_kernels)

#endif
