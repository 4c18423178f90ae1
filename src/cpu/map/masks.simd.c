/* A function of up to three booleans is a truth table. The reference kernel computes its eight
 * entries, and one vector loop over bytes then serves every function. */
#include "cpu/map/masks.h"

#include "base/error.h"
#include "base/parallel.h"
#include "cpu/kernels.h"
#include "cpu/support/tiles.h"

enum { MAX_INPUTS = 3, CASES = 1 << MAX_INPUTS, GRAIN = 1 << 17 };

typedef int8_t bytes __attribute__((vector_size(TL_VECTOR_BYTES)));

typedef struct {
    int8_t results[CASES]; /* bit k of the index is input k */
    int input_count;
} truth_table;

static tl_status tabulate(truth_table *table, const tl_kernel_call *call)
{
    int8_t inputs[MAX_INPUTS][CASES] = {
        {0, 1, 0, 1, 0, 1, 0, 1}, {0, 0, 1, 1, 0, 0, 1, 1}, {0, 0, 0, 0, 1, 1, 1, 1}};
    const int64_t length = CASES, stride = 1;
    tl_array arrays[MAX_INPUTS + 1];
    for (int k = 0; k <= MAX_INPUTS; k++)
        arrays[k] =
            (tl_array){k ? inputs[k - 1] : table->results, TL_BOOL, 1, CASES, &length, &stride};
    tl_kernel_call cases = {call->id, call->dtype, 1, table->input_count + 1, arrays, call->params};
    return tl_cpu_run_reference(&cases);
}

TL_INLINE bytes is_false(const char *row, int64_t stride, int64_t i)
{
    bytes values = (bytes){0} + (int8_t)*row;
    if (stride != 0)
        memcpy(&values, row + i, sizeof values);
    return (bytes)(values == 0);
}

TL_INLINE bytes pick(bytes takes_first, bytes first, bytes second)
{
    return second ^ (takes_first & (first ^ second));
}

/* Does the whole vectors of a row whose inputs are dense or constant, and returns their length. */
static int64_t map_vectors(const truth_table *table, char *out, char *const in[],
                           const int64_t strides[], int64_t length)
{
    bytes r[CASES];
    for (int i = 0; i < CASES; i++)
        r[i] = (bytes){0} + table->results[i];
    const char *xs = in[0], *ys = in[1], *zs = in[2];
    int64_t x_stride = strides[0], y_stride = strides[1], z_stride = strides[2], i = 0;
    for (; i + TL_VECTOR_BYTES <= length; i += TL_VECTOR_BYTES) {
        bytes x = is_false(xs, x_stride, i), y = is_false(ys, y_stride, i);
        bytes result =
            pick(is_false(zs, z_stride, i), pick(y, pick(x, r[0], r[1]), pick(x, r[2], r[3])),
                 pick(y, pick(x, r[4], r[5]), pick(x, r[6], r[7])));
        memcpy(out + i, &result, sizeof result);
    }
    return i;
}

static void map_tile(const void *context, const tl_strided_tile *tile)
{
    const truth_table *table = context;
    for (int64_t row = 0; row < tile->rows; row++) {
        char *out = tile->data[0] + row * tile->pitches[0], *in[MAX_INPUTS];
        int64_t strides[MAX_INPUTS];
        bool is_dense = tile->strides[0] == 1;
        for (int k = 0; k < MAX_INPUTS; k++) {
            int array = k < table->input_count ? k + 1 : 1; /* the table ignores absent inputs */
            in[k] = tile->data[array] + row * tile->pitches[array];
            strides[k] = tile->strides[array];
            is_dense &= strides[k] == 0 || strides[k] == 1;
        }
        int64_t i = is_dense ? map_vectors(table, out, in, strides, tile->length) : 0;
        for (; i < tile->length; i++) {
            int index = 0;
            for (int k = 0; k < MAX_INPUTS; k++)
                index |= (in[k][i * strides[k]] != 0) << k;
            out[i * tile->strides[0]] = (char)table->results[index];
        }
    }
}

tl_status TL_TUNED(tl_map_masks)(const tl_kernel_call *call, int input_count)
{
    truth_table table = {.input_count = input_count};
    TL_TRY(tabulate(&table, call));
    tl_iterator it;
    tl_iterator_init(&it, call->arrays, input_count + 1, TL_IN_MEMORY_ORDER);
    tl_for_tiles(&it, GRAIN / 4, tl_threads_for(it.total, GRAIN), map_tile, &table);
    return TL_OK;
}
