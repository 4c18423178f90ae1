/* What the file formats share. libtallow-io uses only what libtallow exports. */
#ifndef TALLOW_IO_COMMON_H
#define TALLOW_IO_COMMON_H

#include <inttypes.h>
#include <stdio.h>

#include <tallow/host.h>
#include <tallow/io.h>
#include <tallow/tallow.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "the formats assume little-endian memory");

/* Until the enclosing function returns, errors carry `name` and point to its caller. */
#define TL_CREDIT(name)                                                      \
    tl_credit outer_credit __attribute__((cleanup(tl_credit_end), unused)) = \
        tl_credit_begin(name, __builtin_return_address(0))

/* For a NULL argument: passes on the failure behind it, or reports that `what` is NULL. */
tl_status tl_io_missing(const char *what);

/* Bytes in a dense tensor, or -1 if the shape is too large for one. No size is negative. */
int64_t tl_io_byte_count(tl_ints shape, tl_dtype dtype);

/* Reverses the bytes of each element of `width`. */
void tl_io_swap_bytes(uint8_t *data, int64_t bytes, int width);

/* The values of a tensor on any device, on the CPU, row-major and without history. They lie in new
 * memory if `copies`, and otherwise only if they must. */
tl_tensor *tl_io_dense(tl_tensor *tensor, bool copies);

/* The same, fit to be written: borrowed memory may have any byte but 0 for true. */
tl_tensor *tl_io_storable(tl_tensor *tensor, bool copies);

/* The position of the first element of a bool tensor that is neither 0 nor 1; -1 if there is none,
 * or for another dtype. The tensor is dense. */
int64_t tl_io_first_bad_bool(const tl_tensor *tensor);

typedef struct {
    char text[200];
} tl_io_excerpt;

/* Text from a file, for a message: short, and with nothing that a terminal would obey. */
tl_io_excerpt tl_io_shown(const char *text);

/* Completes "The file is ..." from its first bytes; NULL if they mean nothing. */
const char *tl_io_recognise(const void *head, size_t length);

/* A regular file that is open for reading. */
typedef struct {
    const char *path;
    FILE *stream;
    int64_t bytes;
} tl_io_file;

/* After success, the caller calls tl_io_close(). */
tl_status tl_io_open(const char *path, tl_io_file *file);

/* The same for a descriptor that is open already, which it closes on failure. */
tl_status tl_io_adopt(int descriptor, const char *path, tl_io_file *file);

void tl_io_close(const tl_io_file *file);
tl_status tl_io_read(const tl_io_file *file, void *to, int64_t bytes);

/* Fails because the file is not in `format`. Says what it is instead, or else gives `reason`. */
tl_status tl_io_refuse_foreign(const tl_io_file *file, const char *format, const char *reason);

/* Writes a file's contents. It may leave the stream's errors unchecked. */
typedef tl_status tl_io_fill(FILE *stream, const void *context);

/* Gives the file at `path` the contents that `fill` writes, once they are complete. A pipe or a
 * device has no contents to lose, and is written directly. */
tl_status tl_io_replace_file(const char *path, tl_io_fill *fill, const void *context);

#endif
