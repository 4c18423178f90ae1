/* What the file formats share. libtallow-io uses only the public API of libtallow. */
#ifndef TALLOW_IO_COMMON_H
#define TALLOW_IO_COMMON_H

#include <inttypes.h>
#include <stdio.h>

#include <tallow/extend.h>
#include <tallow/io.h>
#include <tallow/tallow.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "the formats assume little-endian memory");

#define TL_IO_FAIL(kind, ...) tl_raise(kind, NULL, TL_NO_PAYLOAD, __VA_ARGS__)

/* For a NULL argument: passes on the failure behind it, or reports that `what` is NULL. */
tl_status tl_io_missing(const char *what);

/* Bytes in a dense tensor, or -1 if that overflows. No size is negative. */
int64_t tl_io_byte_count(tl_ints shape, tl_dtype dtype);

/* Replaces the file at `path` with what `fill` writes, or fails and leaves it as it was. `fill`
 * may leave the stream's errors unchecked. */
tl_status tl_io_replace_file(const char *path, tl_status (*fill)(FILE *stream, const void *context),
                             const void *context);

#endif
