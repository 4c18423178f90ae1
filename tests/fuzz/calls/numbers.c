/* Arguments other than tensors. An integer is small or enormous: one in between would make a call
 * that is valid and takes minutes. */
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "calls/calls.h"

enum { FIRST_WILD_BYTE = 192 };

static const uint8_t *next_byte, *end_of_bytes;
static bool is_tracing;

void trace(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (is_tracing)
        vfprintf(stderr, format, arguments);
    va_end(arguments);
}

void trace_ints(tl_ints list)
{
    trace(" [");
    for (int i = 0; i < list.count; i++)
        trace(i ? ", %" PRId64 : "%" PRId64, list.values[i]);
    trace("]");
}

void start_drawing(const uint8_t *data, size_t size)
{
    next_byte = data;
    end_of_bytes = data + size;
    is_tracing = getenv("TALLOW_FUZZ_TRACE");
}

bool has_bytes_left(void)
{
    return next_byte < end_of_bytes;
}

uint8_t draw_byte(void)
{
    return has_bytes_left() ? *next_byte++ : 0;
}

bool draw_flag(void)
{
    bool flag = draw_byte() & 1;
    trace(flag ? " true" : " false");
    return flag;
}

static int64_t next_integer(void)
{
    static const int64_t tame[] = {1, 0, 2, -1, 3, 1, 2, -2, 4, 5, 6, -3, 7, 8, 16, 17};
    static const int64_t wild[] = {
        INT32_MAX,        INT64_C(1) << 31, INT64_C(1) << 32,    (INT64_C(1) << 32) + 1,
        INT64_C(1) << 40, INT64_C(1) << 60, INT64_C(1) << 61,    INT64_C(1) << 62,
        INT64_MAX / 2,    INT64_MAX - 1,    INT64_MAX,           INT32_MIN,
        INT64_MIN,        INT64_MIN + 1,    -(INT64_C(1) << 62), -17};
    uint8_t byte = draw_byte();
    return byte < FIRST_WILD_BYTE ? tame[byte % COUNT_OF(tame)] : wild[byte % COUNT_OF(wild)];
}

int64_t draw_integer(void)
{
    int64_t value = next_integer();
    trace(" %" PRId64, value);
    return value;
}

double draw_real(void)
{
    static const double tame[] = {1, 0.5, 2, 0, 0.1, -1, 3, 1e-5, 0.9, -0.5, 1.5, 10};
    static const double wild[] = {NAN,     INFINITY, -INFINITY,    DBL_MAX, -DBL_MAX, DBL_MIN,
                                  FLT_MAX, -0.0,     DBL_TRUE_MIN, 0x1p63,  -0x1p63,  0x1p31};
    uint8_t byte = draw_byte();
    double value =
        byte < FIRST_WILD_BYTE ? tame[byte % COUNT_OF(tame)] : wild[byte % COUNT_OF(wild)];
    trace(" %g", value);
    return value;
}

tl_optional_int draw_optional_int(void)
{
    return draw_flag() ? TL_INT(draw_integer()) : TL_NO_INT;
}

tl_optional_real draw_optional_real(void)
{
    return draw_flag() ? TL_REAL(draw_real()) : TL_NO_REAL;
}

tl_ints draw_ints(void)
{
    static const int counts[] = {1, 2, 0, 3, 4, 1, 2, 5, 6, 3, TL_MAX_DIMS, TL_MAX_DIMS + 1};
    int count = DRAW_FROM(counts);
    int64_t *values = count ? tl_scope_allocate((size_t)count, sizeof *values) : NULL;
    for (int i = 0; i < count; i++)
        values[i] = next_integer();
    trace_ints((tl_ints){values, count});
    return (tl_ints){values, count};
}

tl_ints draw_ints_near(tl_ints usual)
{
    if (draw_byte() % 4 == 3)
        return draw_ints();
    int64_t *values = tl_scope_allocate((size_t)usual.count, sizeof *values);
    for (int i = 0; i < usual.count; i++)
        values[i] = draw_byte() & 1 ? next_integer() : usual.values[i];
    trace_ints((tl_ints){values, usual.count});
    return (tl_ints){values, usual.count};
}

/* From the letters of einsum's equations and of dotted paths. */
static const char *draw_spelling(void)
{
    static const char *const pieces[] = {"i", "j", ",", "->", "k", "...", "Z", ".", " ", "-", "0"};
    size_t count = draw_byte() % 24;
    char *text = tl_scope_allocate(count + 1, sizeof "..."), *end = text;
    *end = '\0';
    while (count--)
        end = stpcpy(end, DRAW_FROM(pieces));
    return text;
}

const char *draw_word(const char *const *words, size_t count)
{
    uint8_t byte = draw_byte();
    const char *word = byte < FIRST_WILD_BYTE ? words[byte % count]
                       : byte % 8             ? draw_spelling()
                                              : NULL;
    trace(" '%s'", word ? word : "(NULL)");
    return word;
}

tl_dtype draw_dtype(void)
{
    static const tl_dtype dtypes[] = {TL_DTYPE_AUTO, TL_F32,  TL_F64, TL_I64, TL_BOOL,
                                      TL_F16,        TL_BF16, TL_U8,  TL_I8,  TL_I16,
                                      TL_I32,        TL_U16,  TL_U32, TL_U64, TL_U64 + 1};
    tl_dtype dtype = DRAW_FROM(dtypes);
    trace(" dtype %d", dtype);
    return dtype;
}

tl_memory_format draw_format(void)
{
    tl_memory_format format = draw_byte() % (TL_CHANNELS_LAST_3D + 2);
    trace(" format %d", format);
    return format;
}

const tl_device *draw_device(void)
{
    return tl_device_named("cpu");
}

tl_generator *draw_generator(void)
{
    return draw_byte() & 1 ? tl_generator_new(draw_byte()) : tl_default_generator();
}
