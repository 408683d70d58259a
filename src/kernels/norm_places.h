// Loads and stores for the kernels of norm.h. The file that includes this defines `element`, the
// type of a sheet's elements, with value_of, load_elements and store_elements.
#ifndef KN_KERNELS_NORM_PLACES_H
#define KN_KERNELS_NORM_PLACES_H

#include "kernels/norm.h"
#include "simd/vec.h"

// Up to a vector of one row. `partial` is a constant where a body is inlined.
typedef struct place {
    int64_t row, column;
    bool partial;
    int lanes;
} place;

KN_INLINE place whole(int64_t row, int64_t column) {
    return (place){row, column, false, VEC_LANES};
}

KN_INLINE place row_end(const kn_norm_tile *t, int64_t row, int64_t column) {
    return (place){row, column, true, (int)(t->columns - column)};
}

KN_INLINE place moved(place at, int64_t rows, int vectors) {
    return (place){at.row + rows, at.column + vectors * VEC_LANES, at.partial, at.lanes};
}

KN_INLINE vec load_columns(const float *values, place at) {
    return vec_load_if(at.partial, values + at.column, vec_first(at.lanes));
}

KN_INLINE void store_columns(float *values, place at, vec value) {
    vec_store_if(at.partial, values + at.column, value, vec_first(at.lanes));
}

KN_INLINE element *element_at(kn_sheet sheet, int64_t row, int64_t column) {
    return (element *)sheet.data + row * sheet.step + column;
}

KN_INLINE vec load(kn_sheet sheet, place at) {
    return load_elements(at.partial, element_at(sheet, at.row, at.column), at.lanes);
}

KN_INLINE vec coefficient(const float *values, bool by_row, place at) {
    return by_row ? vec_splat(values[at.row]) : load_columns(values, at);
}

#endif
