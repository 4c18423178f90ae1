#include "cpu/common/rows.h"
#include "cpu/reference/install.h"
#include "kernel/philox.h"

typedef struct {
    const tl_random_params *params;
    int64_t block; /* the one in `words` */
    uint32_t words[TL_PHILOX_WORDS];
} word_stream;

/* The words of item `index`, where each item takes `count` of them. */
static const uint32_t *words_of(word_stream *stream, int64_t index, int count)
{
    int per_block = TL_PHILOX_WORDS / count;
    if (stream->block != index / per_block) {
        stream->block = index / per_block;
        tl_philox(stream->words, stream->params->seed, stream->params->draw,
                  (uint64_t)stream->block);
    }
    return stream->words + index % per_block * count;
}

static double uniform_at(word_stream *stream, int64_t index, tl_dtype dtype)
{
    double a = stream->params->a, b = stream->params->b;
    if (dtype == TL_F64)
        return a + (b - a) * tl_unit_double(words_of(stream, index, 2));
    return (float)a + (float)(b - a) * tl_unit_float(*words_of(stream, index, 1));
}

static double normal_at(word_stream *stream, int64_t index, tl_dtype dtype)
{
    double mean = stream->params->a, deviation = stream->params->b;
    if (dtype == TL_F64) {
        double pair[2];
        tl_normal_doubles(words_of(stream, index / 2, 4), &pair[0], &pair[1]);
        return mean + deviation * pair[index % 2];
    }
    float pair[2];
    const uint32_t *words = words_of(stream, index / 2, 2);
    tl_normal_floats(words[0], words[1], &pair[0], &pair[1]);
    return (float)mean + (float)deviation * pair[index % 2];
}

static double rounded(double value, tl_dtype dtype)
{
    union {
        uint16_t half;
        float single;
        double wide;
    } element;
    tl_store_real(&element, dtype, value);
    return tl_load_real(&element, dtype);
}

static void draw(tl_row to, word_stream *stream, int64_t index, tl_dtype dtype)
{
    const tl_random_params *params = stream->params;
    double value = 0;
    switch (params->distribution) {
    case TL_RANDOM_INTEGER:
        tl_store_integer(
            to.data, to.dtype,
            tl_integer_between(words_of(stream, index, 4), params->lowest, params->highest));
        return;
    case TL_RANDOM_NORMAL: value = normal_at(stream, index, dtype); break;
    case TL_RANDOM_BERNOULLI:
        value = *words_of(stream, index, 1) < tl_word_threshold(params->a) ? params->b : 0;
        break;
    case TL_RANDOM_UNIFORM:
        value = uniform_at(stream, index, dtype);
        if (rounded(value, to.dtype) >= rounded(params->b, to.dtype))
            value = params->a;
    }
    tl_store_real(to.data, to.dtype, value);
}

static tl_status fill(const tl_kernel_call *call)
{
    word_stream stream = {.params = call->params, .block = -1};
    tl_iterator it;
    tl_iterator_init(&it, call->arrays, 1, TL_IN_ROW_MAJOR_ORDER);
    for (tl_cursor row = tl_cursor_over(&it, 0, it.total); tl_cursor_next(&row);)
        for (int64_t i = 0; i < row.length; i++)
            draw(tl_row_from(tl_row_at(&row, call->arrays, 0), i), &stream, row.position + i,
                 call->dtype);
    return TL_OK;
}

void tl_install_reference_random(tl_kernel_table *table)
{
    table->kernels[TL_KERNEL_RANDOM] = fill;
}
