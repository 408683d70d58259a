// The 64-bit side of reductions: running totals, which are doubles ("reals") or int64_t, and the
// ways into and out of them.
#ifndef KN_KERNELS_TOTALS_H
#define KN_KERNELS_TOTALS_H

#include "base/common.h"
#include "kernels/table.h"
#include "kilnn/tensor.h"

typedef enum kn_fold {
    KN_FOLD_SUM,
    KN_FOLD_PRODUCT,
    KN_FOLD_MIN,
    KN_FOLD_MAX,
    KN_FOLD_COUNT
} kn_fold;

// By line. Places say where each extreme was found.
typedef struct kn_totals {
    void *values;
    int64_t *places;
} kn_totals;

// Laid out as a kn_sweep_panel.
typedef struct kn_integer_panel {
    int64_t lines, count;
    bool along_rows;
    const int64_t *data;
    int64_t pitch;
} kn_integer_panel;

// Steps count elements.
typedef void kn_converter(void *to, int64_t to_step, const void *from, int64_t from_step,
                          int64_t count);

typedef struct kn_merges {
    void (*values[KN_FOLD_COUNT])(void *totals, const void *later, int64_t lines);
    void (*places)(kn_totals totals, kn_totals later, int64_t lines, bool is_max, bool last);
} kn_merges;

typedef struct kn_totals_kernels_table {
    kn_merges reals, integers;
    void (*fold_integers[KN_FOLD_COUNT])(const kn_integer_panel *panel, int64_t *totals);
    // Given each line's value, sets its place to `first` plus the first or last i that holds it.
    void (*find_integers)(const kn_integer_panel *panel, kn_totals totals, int64_t first,
                          bool last);
    // places = first + |found|
    void (*offset_places)(int64_t *places, const float *found, int64_t lines, int64_t first);
    // values = max(values * scale + addend, least)^(1 / root)
    void (*finish)(double *values, int64_t lines, double scale, double addend, double least,
                   double root);
    // By the type on the other side.
    kn_converter *to_f32[KILNN_BOOL + 1], *to_s64[KILNN_BOOL + 1], *from_s64[KILNN_BOOL + 1];
    kn_converter *f32_to_real, *real_to_f32;
} kn_totals_kernels_table;

KN_DECLARE_KERNELS(kn_totals_kernels)

#endif
