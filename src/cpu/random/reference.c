#include "cpu/reference.h"
#include "cpu/support/rows.h"
#include "kernel/random_formulas.h"

typedef struct {
    const tl_random_params *params;
    int64_t block; /* the one in `words` */
    uint32_t words[TL_PHILOX_WORDS];
} word_stream;

static void draw(tl_row to, word_stream *stream, int64_t index, tl_dtype dtype)
{
    const tl_random_params *params = stream->params;
    int per_block = tl_elements_per_block(params->distribution, dtype);
    if (stream->block != index / per_block) {
        stream->block = index / per_block;
        tl_philox(stream->words, params->seed, params->draw, (uint64_t)stream->block);
    }
    if (params->distribution == TL_RANDOM_INTEGER) {
        tl_store_integer(to.data, to.dtype,
                         tl_integer_between(stream->words, params->lowest, params->highest));
        return;
    }
    double value = tl_random_real(params, stream->words, (int)(index % per_block), dtype);
    tl_store_real(to.data, to.dtype, tl_within_range(params, value, to.dtype));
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
