/* Building text. Running out of memory marks the text and sets no error, since errors use this. */
#ifndef TALLOW_BASE_TEXT_H
#define TALLOW_BASE_TEXT_H

#include <stdarg.h>

#include <tallow/types.h>

typedef struct {
    char *data; /* NULL while empty; the owner calls tl_free() */
    size_t length, capacity;
    bool is_cut_short;
} tl_text;

void tl_text_add(tl_text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));
void tl_text_add_list(tl_text *text, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));

/* Frees `text`, and returns a copy in the innermost scope; NULL, with an error, if it is cut short.
 */
const char *tl_text_finish(tl_text *text);

typedef struct {
    char text[TL_MAX_DIMS * 22 + 8];
} tl_short_string;

/* "[2, 3]", for use inside one expression: tl_fail(..., "%s", tl_ints_string(shape).text). */
tl_short_string tl_ints_string(tl_ints ints);

#endif
