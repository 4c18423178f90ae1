/* Marks for functions that the CPU and the GPU both compile.
 *
 * Such a function is written in what C11 and C++17 have in common, plus compound literals. It calls
 * only <math.h>, memcpy() and functions marked alike, and reads no static variable. */
#ifndef TALLOW_BASE_FORMULA_H
#define TALLOW_BASE_FORMULA_H

#include "base/inline.h"

#define TL_PRAGMA(text) _Pragma(#text)

#ifdef __CUDACC__
#define TL_FORMULA static __host__ __device__ __forceinline__
#define TL_INLINED_FORMULA TL_FORMULA
#define TL_UNROLL(times) TL_PRAGMA(unroll)
#else
#define TL_FORMULA static inline
#define TL_INLINED_FORMULA TL_INLINE
#define TL_UNROLL(times) TL_PRAGMA(GCC unroll times)
#endif

#endif
