/* Tensor arguments. A new one lies in an allocation that fits it exactly, so that the sanitizer
 * sees any access outside. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "calls/calls.h"

enum { MAX_REMEMBERED = 1024 };

static tl_tensor *remembered[MAX_REMEMBERED];
static unsigned remembered_count;

typedef struct {
    tl_dtype dtype;
    int rank;
    int64_t sizes[TL_MAX_DIMS];
} description;

/* Of the tensor drawn last. Most operators want their arguments to agree. */
static description last;
static uint8_t usual_rank;

void draw_usual_rank(void)
{
    usual_rank = draw_byte();
}

void forget_tensors(void)
{
    /* A gradient may refer to its own tensor, and such a cycle is the caller's to break. */
    while (remembered_count) {
        tl_tensor *tensor = remembered[--remembered_count];
        tl_set_grad(tensor, TL_NONE);
        tl_release(tensor);
    }
    last = (description){.dtype = TL_DTYPE_AUTO};
}

void remember_tensor(tl_tensor *tensor)
{
    if (remembered_count < MAX_REMEMBERED)
        remembered[remembered_count++] = tl_retain(tensor);
}

/* NULL if there is none, or if it has grown in place. */
static tl_tensor *recall(unsigned age)
{
    if (!remembered_count)
        return NULL;
    tl_tensor *tensor = remembered[remembered_count - 1 - age % remembered_count];
    return tl_numel(tensor) <= MAX_ELEMENTS ? tensor : NULL;
}

tl_tensor *newest_tensor(void)
{
    return recall(0);
}

tl_tensors differentiable_tensors(void)
{
    tl_tensor **items = tl_scope_allocate(remembered_count, sizeof *items);
    int count = 0;
    for (unsigned i = 0; i < remembered_count; i++)
        if (tl_requires_grad(remembered[i]))
            items[count++] = remembered[i];
    return (tl_tensors){items, count};
}

static int64_t draw_size(void)
{
    static const int64_t sizes[] = {2, 3, 1, 4, 0, 5, 8, 6, 17, 16, 33, 1};
    uint8_t byte = draw_byte();
    int64_t borrowed = last.rank ? last.sizes[byte / 4 % last.rank] : -1;
    bool borrows = byte % 4 == 3 && borrowed >= 0 && borrowed <= MAX_ELEMENTS;
    return borrows ? borrowed : sizes[(byte - byte / 4) % COUNT_OF(sizes)];
}

static description draw_description(tl_dtype dtype)
{
    static const int ranks[] = {1, 2, 3, 4, 5, 0, 6, 1, 2, 3, 4, TL_MAX_DIMS};
    description drawn = {dtype, ranks[(usual_rank + draw_byte()) % COUNT_OF(ranks)]};
    for (int i = 0; i < drawn.rank; i++)
        drawn.sizes[i] = draw_size();
    return drawn;
}

static void shrink(description *tensor)
{
    int64_t room = MAX_ELEMENTS;
    for (int i = 0; i < tensor->rank; i++) {
        if (tensor->sizes[i] > room)
            tensor->sizes[i] = 1;
        room /= tensor->sizes[i] ? tensor->sizes[i] : 1;
    }
}

/* Any order of dimensions; one of them may be reversed, spread, broadcast or overlapping. A
 * dimension of size 1 never uses its stride, which may therefore be anything. */
static void draw_strides(const description *tensor, int64_t *strides)
{
    static const int64_t factors[] = {1, 1, -1, 2, 0, -3};
    uint8_t style = draw_byte();
    int rank = tensor->rank, order[TL_MAX_DIMS];
    for (int i = 0; i < rank; i++)
        order[i] = rank - 1 - i;
    for (int i = 0; style % 4 == 2 && i < rank - 1; i++) /* channels last */
        order[i] = i ? rank - i : 1;
    for (int i = 0; style % 4 == 3 && i < rank; i++) {
        int other = draw_byte() % rank, kept = order[i];
        order[i] = order[other];
        order[other] = kept;
    }
    int odd = style & 4 && rank ? draw_byte() % rank : -1;
    int64_t step = 1;
    for (int i = 0; i < rank; i++) {
        int64_t size = tensor->sizes[order[i]], factor = i == odd ? DRAW_FROM(factors) : 1;
        strides[order[i]] = size == 1 && style >= 192 ? draw_integer() : step * factor;
        bool overlaps = i == odd && style & 8;
        step *= overlaps || !size || !factor ? 1 : size * llabs(factor);
    }
}

static void fill(void *memory, tl_dtype dtype, int64_t count)
{
    static const double extremes[] = {NAN,    INFINITY, -INFINITY, DBL_MAX, -FLT_MAX, 0x1p63,
                                      0x1p31, -0x1p63,  1e-40,     -0.0,    0x1p62,   -1};
    uint8_t style = draw_byte();
    bool is_real = dtype >= TL_F16 && dtype <= TL_F64;
    double *values = tl_scope_allocate((size_t)count, sizeof *values);
    uint32_t state = style;
    for (int64_t i = 0; i < count; i++) {
        state = state * 1664525 + 1013904223;
        double unit = (state >> 8) * 0x1p-24, value = style & 1 ? 8 * unit - 4 : unit;
        values[i] = is_real ? value : floor(style & 1 ? value : 2 * unit);
        if (style >= 192 && state >> 30 == 0)
            values[i] = extremes[(state >> 16) % COUNT_OF(extremes)];
    }
    trace(" values %d", style);
    require(tl_read(tl_from_values(values, TL_F64, TL_INTS(count)), dtype, memory, count) == TL_OK,
            "numbers convert to any dtype");
}

typedef struct {
    char *memory, *original; /* the second only if it is read-only */
    size_t bytes;
} loan;

static void end_loan(void *data)
{
    loan *lent = data;
    require(!lent->original || memcmp(lent->memory, lent->original, lent->bytes) == 0,
            "read-only memory is not written");
    free(lent->memory);
    free(lent->original);
    free(lent);
}

static tl_tensor *new_tensor(description tensor)
{
    shrink(&tensor);
    int64_t strides[TL_MAX_DIMS], before = 0, count = 1;
    draw_strides(&tensor, strides);
    for (int i = 0; i < tensor.rank; i++) {
        int64_t reach = tensor.sizes[i] ? (tensor.sizes[i] - 1) * strides[i] : 0;
        before -= reach < 0 ? reach : 0;
        count += llabs(reach);
    }
    uint8_t traits = draw_byte();
    size_t width = tl_dtype_size(tensor.dtype), bytes = (size_t)count * width;
    loan *lent = malloc(sizeof *lent);
    *lent = (loan){malloc(bytes), NULL, bytes};
    fill(lent->memory, tensor.dtype, count);
    if (traits % 16 == 15)
        lent->original = memcpy(malloc(bytes), lent->memory, bytes);
    tl_memory_options options = {{strides, tensor.rank}, {lent, end_loan}, lent->original};
    tl_tensor *made = tl_from_memory(lent->memory + (size_t)before * width, tensor.dtype,
                                     (tl_ints){tensor.sizes, tensor.rank}, &options);
    if (made && traits % 4 != 1 && tl_is_floating_point(made))
        tl_requires_grad_(made, true);
    /* A copy owns its memory, and may be written in place although it requires grad. */
    if (made && traits % 4 == 2)
        made = tl_clone(made, TL_PRESERVE_FORMAT);
    if (made)
        remember_tensor(made);
    return made;
}

static tl_tensor *draw_oddity(void)
{
    switch (draw_byte() % 8) {
    case 0:
    case 1:
    case 2: return TL_NONE;
    case 3:
    case 4: return tl_number(draw_real());
    case 5: return tl_integer(draw_integer());
    case 6: return tl_boolean(draw_flag());
    default: tl_raise(TL_ERR_CALLBACK, "an earlier failure"); return NULL;
    }
}

static tl_tensor *choose_tensor(void)
{
    static const tl_dtype dtypes[] = {TL_F32, TL_F64, TL_F32,  TL_I64, TL_BOOL,
                                      TL_F32, TL_F16, TL_BF16, TL_U8,  TL_I8,
                                      TL_I16, TL_I32, TL_U16,  TL_U32, TL_U64};
    description like = last;
    tl_tensor *earlier = NULL;
    switch (draw_byte() % 10) {
    case 0: break;
    case 1: like = draw_description(last.dtype); break;
    case 2: return draw_oddity();
    case 3: earlier = newest_tensor(); break;
    case 4: like = (description){last.dtype, 1, {draw_size()}}; break;
    case 5: like = draw_description(TL_I64); break;
    case 6: like.dtype = DRAW_FROM(dtypes); break;
    case 7: like.sizes[like.rank ? draw_byte() % like.rank : 0] = draw_size(); break;
    case 8: earlier = recall(draw_byte()); break;
    default: like.dtype = TL_DTYPE_AUTO;
    }
    if (earlier)
        return earlier;
    return new_tensor(like.dtype && last.dtype ? like : draw_description(DRAW_FROM(dtypes)));
}

tl_tensor *draw_tensor(void)
{
    trace("\n   ");
    tl_tensor *tensor = choose_tensor();
    if (!tensor || tensor == TL_NONE) {
        trace(tensor ? " TL_NONE;" : " NULL;");
        return tensor;
    }
    last = (description){tl_dtype_of(tensor), tl_ndim(tensor)};
    for (int i = 0; i < last.rank; i++)
        last.sizes[i] = tl_size(tensor, i);
    trace(" %p %s", (void *)tensor, tl_dtype_name(last.dtype));
    trace_ints(tl_shape(tensor));
    trace_ints(tl_strides(tensor));
    trace(tl_requires_grad(tensor) ? " requires grad;" : ";");
    return tensor;
}

tl_tensor *draw_tensor_usually_of(tl_dtype dtype)
{
    description before = last;
    if (last.dtype)
        last.dtype = dtype;
    if (draw_byte() & 1)
        last.rank = last.rank > 0;
    tl_tensor *tensor = draw_tensor();
    last = before;
    return tensor;
}

tl_tensor *draw_tensor_near(tl_dtype dtype, tl_ints shape)
{
    last = (description){dtype, shape.count};
    memcpy(last.sizes, shape.values, (size_t)shape.count * sizeof *last.sizes);
    return draw_tensor();
}

tl_tensor *draw_optional_tensor(void)
{
    if (draw_byte() % 3)
        return draw_tensor_usually_of(last.dtype);
    trace(" TL_NONE;");
    return TL_NONE;
}

tl_operand *draw_operand(void)
{
    return !last.dtype || draw_byte() % 3 ? draw_tensor() : tl_number(draw_real());
}

tl_tensors draw_tensors(void)
{
    static const int counts[] = {1, 2, 3, 0, 1, 2, 4, TL_MAX_DIMS + 1};
    int count = DRAW_FROM(counts);
    trace(" list of %d", count);
    tl_tensor **items = count ? tl_scope_allocate((size_t)count, sizeof *items) : NULL;
    for (int i = 0; i < count; i++)
        items[i] = draw_tensor();
    return (tl_tensors){items, count};
}

const tl_subscript *draw_subscripts(int *count)
{
    static const int counts[] = {1, 2, 3, 0, 4, 2, 5, 2 * TL_MAX_DIMS + 2};
    *count = DRAW_FROM(counts);
    tl_subscript *items = tl_scope_allocate((size_t)*count, sizeof *items);
    for (tl_subscript *item = items; item < items + *count; item++) {
        *item = (tl_subscript){draw_byte() % (TL_SUBSCRIPT_ELLIPSIS + 1)};
        trace(" subscript %d", item->kind);
        if (item->kind == TL_SUBSCRIPT_INTEGER)
            item->index = draw_integer();
        if (item->kind == TL_SUBSCRIPT_TENSOR)
            item->tensor = draw_tensor();
        if (item->kind == TL_SUBSCRIPT_SLICE) {
            item->start = draw_optional_int();
            item->stop = draw_optional_int();
            item->step = draw_optional_int();
        }
    }
    return items;
}
