#include "support/strided.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/integers.h"
#include "kernel/conv.h"
#include "support/walk.h"
#include "tensor/dtype.h"

int64_t cases_to_run(int64_t usual)
{
    const char *setting = getenv("TALLOW_TEST_CASES");
    return setting ? atoll(setting) : fewer_if_small(usual);
}

static void *address_of(const strided *s, const void *base, int64_t offset)
{
    return (char *)base + offset * (int64_t)tl_element_bytes(s->array.dtype);
}

static double load(const strided *s, const void *base, int64_t offset)
{
    return tl_load_real(address_of(s, base, offset), s->array.dtype);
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
    tl_store_real(address_of(s, s->array.data, offset_of(s, index)), s->array.dtype, value);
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
    for (walk at = walk_over(shape, s->strides); at.position < numel; step(&at))
        tl_store_real(address_of(s, s->array.data, at.offset), dtype,
                      (double)any_between(-1000000, 1000000) / 1000000);
    return s;
}

static walk walk_of(const strided *s)
{
    return walk_over((tl_ints){s->shape, s->array.ndim}, s->strides);
}

bool strided_agrees(const strided *actual, const strided *expected, double tolerance)
{
    double largest = 1;
    int64_t numbers = 0, count = expected->array.numel;
    for (walk at = walk_of(expected); at.position < count; step(&at)) {
        double size = fabs(load(expected, expected->array.data, at.offset));
        largest = size > largest && isfinite(size) ? size : largest;
    }
    for (walk a = walk_of(actual), e = walk_of(expected); e.position < count; step(&a), step(&e)) {
        double got = load(actual, actual->array.data, a.offset);
        double wanted = load(expected, expected->array.data, e.offset);
        double limit = tolerance * largest;
        if (actual->array.dtype != expected->array.dtype)
            limit += tl_rounding_error(actual->array.dtype, fabs(wanted) + limit);
        if (!(got == wanted || (isnan(got) && isnan(wanted)) || fabs(got - wanted) <= limit)) {
            print_error("element %" PRId64 " is %.17g, expected %.17g\n", e.position, got, wanted);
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
