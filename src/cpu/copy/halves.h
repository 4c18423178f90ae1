/* Copies to and from half precision. */
#ifndef TALLOW_CPU_COPY_HALVES_H
#define TALLOW_CPU_COPY_HALVES_H

#include "cpu/copy/copy.h"

/* As tl_copy_plane(), between a half and `real`, or between halves of one dtype. Returns false,
 * having done nothing, for any other pair. */
bool TL_TUNED(tl_copy_half_plane)(tl_plane to, tl_plane from, int64_t length, int64_t rows);

#endif
