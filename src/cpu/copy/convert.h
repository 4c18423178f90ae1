/* Conversions of rows between dtypes other than half precision. */
#ifndef TALLOW_CPU_COPY_CONVERT_H
#define TALLOW_CPU_COPY_CONVERT_H

#include "cpu/simd/simd.h"
#include "cpu/support/rows.h"

/* As tl_convert_row(), and in vectors if one dtype is int32, int64, float32 or float64. Each
 * version passes on what suits the other. */
void TL_TUNED_EXPANDED(tl_convert_vectors, TL_ISA, 32)(tl_row to, tl_row from, int64_t length);
void TL_TUNED_EXPANDED(tl_convert_vectors, TL_ISA, 64)(tl_row to, tl_row from, int64_t length);

#endif
