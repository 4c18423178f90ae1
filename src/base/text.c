#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"

void tl_text_add_list(tl_text *text, const char *format, va_list arguments)
{
    va_list measured;
    va_copy(measured, arguments);
    int length = vsnprintf(NULL, 0, format, measured);
    va_end(measured);
    text->is_cut_short |= length < 0;
    if (text->is_cut_short)
        return;

    size_t needed = text->length + (size_t)length + 1;
    if (needed > text->capacity) {
        char *data = tl_try_reallocate(text->data, 2 * needed);
        if (!data) {
            text->is_cut_short = true;
            return;
        }
        text->data = data;
        text->capacity = 2 * needed;
    }
    vsnprintf(text->data + text->length, (size_t)length + 1, format, arguments);
    text->length += (size_t)length;
}

void tl_text_add(tl_text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    tl_text_add_list(text, format, arguments);
    va_end(arguments);
}

const char *tl_text_finish(tl_text *text)
{
    char *copy = NULL;
    if (text->is_cut_short)
        tl_fail_memory(text->length);
    else
        copy = tl_scope_allocate(text->length + 1, 1);
    if (copy && text->data)
        memcpy(copy, text->data, text->length);
    tl_free(text->data);
    *text = (tl_text){0};
    return copy;
}

tl_short_string tl_ints_string(tl_ints ints)
{
    tl_short_string string = {"["};
    size_t length = 1;
    for (int i = 0; i < ints.count && i < TL_MAX_DIMS; i++)
        length += (size_t)snprintf(string.text + length, sizeof string.text - length, "%s%" PRId64,
                                   i ? ", " : "", ints.values[i]);
    snprintf(string.text + length, sizeof string.text - length, "%s]",
             ints.count > TL_MAX_DIMS ? ", ..." : "");
    return string;
}
