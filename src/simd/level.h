// The portable set is a last resort, for which kernels may choose size over speed.
#ifndef KN_SIMD_LEVEL_H
#define KN_SIMD_LEVEL_H

#include "simd/vec.h"

#ifdef KN_SIMD_PORTABLE_H
#define VEC_IS_PORTABLE 1
#else
#define VEC_IS_PORTABLE 0
#endif

#endif
