#include "cpu/map/bytes.h"

#include "base/parallel.h"
#include "cpu/support/tiles.h"
#include "kernel/elementwise.h"

enum { WIDTH = TL_VECTOR_BYTES, MAX_INPUTS = 3, GRAIN = 1 << 17 };

typedef uint8_t bytes __attribute__((vector_size(WIDTH)));

typedef struct {
    tl_map_function function;
    int input_count;
    uint8_t sign;      /* flipping these bits makes the values order as unsigned ones */
    uint8_t low, high; /* of TL_MAP_HARDTANH */
} job;

/* As a tl_vec_span. */
typedef struct {
    const char *data;
    int64_t index_mask;
} span;

TL_INLINE bytes load(span from, int64_t i)
{
    bytes loaded;
    memcpy(&loaded, from.data + (i & from.index_mask), WIDTH);
    return loaded;
}

TL_INLINE bytes pick(bytes mask, bytes if_set, bytes if_clear)
{
    return (mask & if_set) | (~mask & if_clear);
}

TL_INLINE bytes precedes(const job *j, bytes x, bytes y)
{
    return (bytes)((x ^ j->sign) < (y ^ j->sign));
}

TL_INLINE bytes result_of(tl_map_function function, const job *j, bytes x, bytes y, bytes z)
{
    const bytes low = (bytes){0} + j->low, high = (bytes){0} + j->high;
    switch (function) {
    case TL_MAP_ADD: return x + y;
    case TL_MAP_SUB: return x - y;
    case TL_MAP_MUL: return x * y;
    case TL_MAP_BITWISE_AND: return x & y;
    case TL_MAP_BITWISE_OR: return x | y;
    case TL_MAP_BITWISE_XOR: return x ^ y;
    case TL_MAP_MAXIMUM: return pick(precedes(j, x, y), y, x);
    case TL_MAP_MINIMUM: return pick(precedes(j, x, y), x, y);
    case TL_MAP_EQ: return (bytes)(x == y) & 1;
    case TL_MAP_NE: return (bytes)(x != y) & 1;
    case TL_MAP_LT: return precedes(j, x, y) & 1;
    case TL_MAP_GT: return precedes(j, y, x) & 1;
    case TL_MAP_LE: return ~precedes(j, y, x) & 1;
    case TL_MAP_GE: return ~precedes(j, x, y) & 1;
    case TL_MAP_HARDTANH:
        x = pick(precedes(j, x, low), low, x);
        return pick(precedes(j, high, x), high, x);
    default: return pick((bytes)(x != 0), y, z);
    }
}

TL_INLINE bool map_as(tl_map_function function, job j, char *out, const span *in, int64_t length)
{
    const span x = in[0], y = in[1], z = in[2];
    for (int64_t i = 0; i < length; i += WIDTH) {
        bytes result = result_of(function, &j, load(x, i), load(y, i), load(z, i));
        memcpy(out + i, &result, WIDTH);
    }
    return true;
}

/* `length` is a multiple of WIDTH. Returns false for a function that it lacks. */
static bool map_vectors(const job *j, char *out, const span *in, int64_t length)
{
    switch (j->function) {
    case TL_MAP_ADD: return map_as(TL_MAP_ADD, *j, out, in, length);
    case TL_MAP_SUB: return map_as(TL_MAP_SUB, *j, out, in, length);
    case TL_MAP_MUL: return map_as(TL_MAP_MUL, *j, out, in, length);
    case TL_MAP_BITWISE_AND: return map_as(TL_MAP_BITWISE_AND, *j, out, in, length);
    case TL_MAP_BITWISE_OR: return map_as(TL_MAP_BITWISE_OR, *j, out, in, length);
    case TL_MAP_BITWISE_XOR: return map_as(TL_MAP_BITWISE_XOR, *j, out, in, length);
    case TL_MAP_MAXIMUM: return map_as(TL_MAP_MAXIMUM, *j, out, in, length);
    case TL_MAP_MINIMUM: return map_as(TL_MAP_MINIMUM, *j, out, in, length);
    case TL_MAP_EQ: return map_as(TL_MAP_EQ, *j, out, in, length);
    case TL_MAP_NE: return map_as(TL_MAP_NE, *j, out, in, length);
    case TL_MAP_LT: return map_as(TL_MAP_LT, *j, out, in, length);
    case TL_MAP_GT: return map_as(TL_MAP_GT, *j, out, in, length);
    case TL_MAP_LE: return map_as(TL_MAP_LE, *j, out, in, length);
    case TL_MAP_GE: return map_as(TL_MAP_GE, *j, out, in, length);
    case TL_MAP_HARDTANH: return map_as(TL_MAP_HARDTANH, *j, out, in, length);
    case TL_MAP_WHERE: return map_as(TL_MAP_WHERE, *j, out, in, length);
    default: return false;
    }
}

static void map_tile(const void *context, const tl_strided_tile *tile)
{
    const job *j = context;
    int64_t whole = tile->length & -WIDTH;
    size_t rest = (size_t)(tile->length - whole);
    for (int64_t row = 0; row < tile->rows; row++) {
        char *out = tile->data[TL_MAP_OUT] + row * tile->pitches[TL_MAP_OUT];
        char ends[MAX_INPUTS + 1][WIDTH]; /* the tail of a dense input, or a repeated value */
        span in[MAX_INPUTS], tails[MAX_INPUTS];
        for (int k = 0; k < MAX_INPUTS; k++) {
            int array = TL_MAP_X + (k < j->input_count ? k : 0);
            const char *first = tile->data[array] + row * tile->pitches[array];
            memset(ends[k], *first, WIDTH);
            in[k] = tails[k] = (span){ends[k], 0};
            if (tile->strides[array]) {
                in[k] = (span){first, -1};
                memcpy(ends[k], first + whole, rest);
            }
        }
        map_vectors(j, out, in, whole);
        map_vectors(j, ends[MAX_INPUTS], tails, rest ? WIDTH : 0);
        memcpy(out + whole, ends[MAX_INPUTS], rest);
    }
}

bool TL_TUNED(tl_map_bytes)(const tl_kernel_call *call, int input_count)
{
    const tl_map_params *params = call->params;
    tl_dtype out = call->arrays[TL_MAP_OUT].dtype, dtype = TL_U8;
    if (TL_PRECISION != 32 || call->arrays[TL_MAP_OUT].numel < WIDTH ||
        (out == TL_BOOL ? !tl_is_comparison(params->function) : out > TL_I8))
        return false;
    for (int k = TL_MAP_X; k <= input_count; k++)
        dtype = call->arrays[k].dtype == TL_I8 ? TL_I8 : dtype;
    const int64_t lowest = dtype == TL_I8 ? INT8_MIN : 0, highest = lowest + UINT8_MAX;

    tl_array arrays[MAX_INPUTS + 1] = {call->arrays[TL_MAP_OUT]};
    uint8_t numbers[MAX_INPUTS + 1];
    for (int k = TL_MAP_X; k <= input_count; k++) {
        arrays[k] = call->arrays[k];
        bool is_condition = k == TL_MAP_X && params->function == TL_MAP_WHERE;
        if (arrays[k].dtype == dtype || (is_condition && arrays[k].dtype == TL_BOOL))
            continue;
        int64_t number = tl_load_integer(arrays[k].data, arrays[k].dtype);
        if (arrays[k].numel > 1 || number < lowest || number > highest)
            return false;
        numbers[k] = (uint8_t)number;
        arrays[k].data = &numbers[k];
    }
    int64_t low = tl_imax(tl_integer_bound(params->a), lowest);
    int64_t high = tl_imin(tl_integer_bound(params->b), highest);
    job j = {params->function, input_count, (uint8_t)lowest, (uint8_t)low, (uint8_t)high};

    tl_iterator it;
    tl_iterator_init(&it, arrays, input_count + 1, TL_IN_MEMORY_ORDER);
    bool suits = low <= highest && high >= lowest && it.shape[0] >= WIDTH;
    for (int k = 0; k <= input_count; k++)
        suits &= it.strides[0][k] == 1 || (k != TL_MAP_OUT && it.strides[0][k] == 0);
    if (!suits || !map_vectors(&j, NULL, (span[MAX_INPUTS]){{0}}, 0))
        return false;
    tl_for_tiles(&it, GRAIN / 4, tl_threads_for(it.total, GRAIN), map_tile, &j);
    return true;
}
