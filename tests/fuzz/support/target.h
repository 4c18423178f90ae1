/* What every libFuzzer target shares. A target defines try_input(), which runs in a scope of its
 * own, on one thread, and must leave no allocation behind. */
#ifndef TALLOW_FUZZ_TARGET_H
#define TALLOW_FUZZ_TARGET_H

#include <tallow/io.h>
#include <tallow/tallow.h>

void try_input(const uint8_t *data, size_t size);

/* Ends the run, and so keeps the input, unless the promise holds. */
void require(bool holds, const char *promise);

/* From now on a larger tensor or workspace is out of memory. */
void limit_buffers(size_t bytes);

/* The path of a file that holds the input. Buffers are limited to what it could unpack to. */
const char *as_file(const uint8_t *data, size_t size);

/* A reader may blame only the file: running out of memory means that it believed a size. */
void require_refusal_of_file(void);

/* Reads every element, for the sanitizers to see. */
void read_elements(tl_tensor *tensor);

#endif
