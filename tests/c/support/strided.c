#include "support/strided.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/integers.h"
#include "kernel/conv.h"
#include "tensor/dtype.h"

int64_t cases_to_run(int64_t usual)
{
    const char *setting = getenv("TALLOW_TEST_CASES");
    return setting ? atoll(setting) : usual;
}

static double load(const strided *s, const void *base, int64_t offset)
{
    tl_dtype dtype = s->array.dtype;
    return tl_load_real((const char *)base + offset * (int64_t)tl_dtype_size(dtype), dtype);
}

static int64_t offset_of(const strided *s, int64_t index)
{
    int64_t offset = 0;
    for (int dim = s->array.ndim - 1; dim >= 0; dim--) {
        offset += index % s->shape[dim] * s->strides[dim];
        index /= s->shape[dim];
    }
    return offset;
}

double strided_get(const strided *s, int64_t index)
{
    return load(s, s->array.data, offset_of(s, index));
}

void strided_set(strided *s, int64_t index, double value)
{
    int64_t size = (int64_t)tl_dtype_size(s->array.dtype);
    tl_store_real((char *)s->array.data + offset_of(s, index) * size, s->array.dtype, value);
}

void poison_strided(strided *s)
{
    memset(s->memory, 0xFF, (size_t)s->span * tl_dtype_size(s->array.dtype));
}

strided *new_strided(tl_dtype dtype, tl_ints shape, layout_kind layout)
{
    strided *s = tl_scope_allocate(1, sizeof *s);
    assert_made(s);
    tl_layout chosen = any_layout(shape, layout, &s->span);
    int64_t first = chosen.offset, numel = 1;
    for (int dim = 0; dim < shape.count; dim++) {
        numel *= s->shape[dim] = chosen.shape[dim];
        s->strides[dim] = chosen.strides[dim];
    }
    size_t size = tl_dtype_size(dtype);
    s->memory = tl_scope_allocate((size_t)s->span, size);
    assert_made(s->memory);
    s->array = (tl_array){
        (char *)s->memory + (size_t)first * size, dtype, shape.count, numel, s->shape, s->strides};
    poison_strided(s);
    for (int64_t i = 0; i < numel; i++)
        strided_set(s, i, (double)any_between(-1000000, 1000000) / 1000000);
    return s;
}

bool strided_agrees(const strided *actual, const strided *expected, double tolerance)
{
    double largest = 1;
    int64_t numbers = 0;
    for (int64_t i = 0; i < expected->array.numel; i++) {
        double wanted = strided_get(expected, i);
        largest = isfinite(wanted) ? fmax(largest, fabs(wanted)) : largest;
    }
    for (int64_t i = 0; i < expected->array.numel; i++) {
        double got = strided_get(actual, i), wanted = strided_get(expected, i);
        double limit = tolerance * largest;
        if (actual->array.dtype != expected->array.dtype)
            limit += tl_rounding_error(actual->array.dtype, fabs(wanted) + limit);
        if (!(got == wanted || (isnan(got) && isnan(wanted)) || fabs(got - wanted) <= limit)) {
            print_error("element %" PRId64 " is %.17g, expected %.17g\n", i, got, wanted);
            return false;
        }
        numbers += !isnan(got);
    }
    for (int64_t i = 0; i < actual->span; i++)
        numbers -= !isnan(load(actual, actual->memory, i));
    if (numbers != 0)
        print_error("%" PRId64 " gaps between elements were written\n", -numbers);
    return numbers == 0;
}
