/* Addresses as text: file and line where there is debug information, else symbol and offset. */
#ifndef TALLOW_BASE_SYMBOLS_H
#define TALLOW_BASE_SYMBOLS_H

#include "base/text.h"

/* Writes the call as a traceback would show it, NUL-terminated, into `text`. */
void tl_describe_return_address(const void *address, char *text, size_t capacity);

/* Adds a line for each frame of this thread's stack. */
void tl_describe_native_stack(tl_text *text);

#endif
