/* Random values, a batch of Philox blocks at a time. The loops from words to values have fixed
 * counts and no branches, so the compiler vectorises the same functions that the reference kernel
 * uses. */
#include "base/integers.h"
#include "base/parallel.h"
#include "cpu/copy/copy.h"
#include "cpu/install.h"
#include "kernel/philox.h"
#include "tensor/iterator.h"

enum {
    BATCH = 256, /* values */
    WORDS_IN_REAL = TL_PRECISION / 32,
    BLOCKS_AT_ONCE = BATCH / TL_PHILOX_WORDS,
    BLOCKS_IN_VECTOR = sizeof(qvec) / sizeof(uint64_t),
    GRAIN = 1 << 13,
};

typedef struct {
    tl_iterator it;
    const tl_random_params *params;
    tl_dtype dtype;
} job;

/* A block in each lane. A word is the low half of its lane; the high half is never read. */
typedef struct {
    qvec a, b, c, d;
} blocks;

TL_INLINE blocks philox_round(blocks x, uint64_t seed, uint32_t round)
{
    qvec first = vec_low_product(x.a, (qvec){0} + TL_PHILOX_MULTIPLIER_0);
    qvec second = vec_low_product(x.c, (qvec){0} + TL_PHILOX_MULTIPLIER_1);
    uint64_t low_key = seed + round * TL_PHILOX_KEY_STEP_0;
    uint64_t high_key = (seed >> 32) + round * TL_PHILOX_KEY_STEP_1;
    return (blocks){second >> 32 ^ (x.b ^ low_key), second, first >> 32 ^ (x.d ^ high_key), first};
}

TL_INLINE blocks counters(uint64_t first_block, uint64_t draw)
{
    static const uint64_t numbers[8] = {0, 1, 2, 3, 4, 5, 6, 7};
    qvec block;
    memcpy(&block, numbers, sizeof block);
    block += first_block;
    return (blocks){block, block >> 32, (qvec){0} + draw, (qvec){0} + (draw >> 32)};
}

#if TL_VECTOR_BYTES == 16
#define BLOCKS_LOW 0, 2
#define BLOCKS_HIGH 1, 3
#elif TL_VECTOR_BYTES == 32
#define BLOCKS_LOW 0, 4, 1, 5
#define BLOCKS_HIGH 2, 6, 3, 7
#else
#define BLOCKS_LOW 0, 8, 1, 9, 2, 10, 3, 11
#define BLOCKS_HIGH 4, 12, 5, 13, 6, 14, 7, 15
#endif

#ifdef __clang__
#define QVEC_SHUFFLE(a, b, lanes) __builtin_shufflevector(a, b, lanes)
#else
#define QVEC_SHUFFLE(a, b, lanes) __builtin_shuffle(a, b, (qvec){lanes})
#endif

TL_INLINE void store_blocks(uint32_t *words, blocks x)
{
    qvec front = (x.a & UINT32_MAX) | x.b << 32, back = (x.c & UINT32_MAX) | x.d << 32;
    qvec low = QVEC_SHUFFLE(front, back, BLOCKS_LOW), high = QVEC_SHUFFLE(front, back, BLOCKS_HIGH);
    memcpy(words, &low, sizeof low);
    memcpy(words + sizeof low / sizeof *words, &high, sizeof high);
}

/* BATCH words, the `index`th such run of the draw. Two vectors at once hide the multiplier's
 * latency. */
static void make_words(uint32_t *words, uint64_t seed, uint64_t draw, uint64_t index)
{
    for (uint64_t i = 0; i < BLOCKS_AT_ONCE; i += 2 * BLOCKS_IN_VECTOR) {
        blocks x = counters(index * BLOCKS_AT_ONCE + i, draw);
        blocks y = counters(index * BLOCKS_AT_ONCE + i + BLOCKS_IN_VECTOR, draw);
#pragma GCC unroll 10
        for (uint32_t round = 0; round < TL_PHILOX_ROUNDS; round++) {
            x = philox_round(x, seed, round);
            y = philox_round(y, seed, round);
        }
        store_blocks(words + i * TL_PHILOX_WORDS, x);
        store_blocks(words + (i + BLOCKS_IN_VECTOR) * TL_PHILOX_WORDS, y);
    }
}

static void make_uniform(real *restrict values, const uint32_t *restrict words, double a, double b)
{
    const real low = (real)a, high = (real)b, width = (real)(b - a);
    for (int i = 0; i < BATCH; i++)
        values[i] = low + width * (real)(TL_PRECISION == 32 ? tl_unit_float(words[i])
                                                            : tl_unit_double(words + 2 * i));
    for (int i = 0; i < BATCH; i += LANES) {
        vec value = vec_load(values + i);
        vec_store(values + i, vec_select(value >= high, vec_splat(low), value));
    }
}

static void make_normal(real *restrict values, const uint32_t *restrict words, real mean,
                        real deviation)
{
    for (int i = 0; i < BATCH; i += 2) {
        float narrow[2];
        double wide[2];
        if (TL_PRECISION == 32)
            tl_normal_floats(words[i], words[i + 1], &narrow[0], &narrow[1]);
        else
            tl_normal_doubles(words + 2 * i, &wide[0], &wide[1]);
        values[i] = mean + deviation * (real)(TL_PRECISION == 32 ? narrow[0] : wide[0]);
        values[i + 1] = mean + deviation * (real)(TL_PRECISION == 32 ? narrow[1] : wide[1]);
    }
}

static void make_bernoulli(real *restrict values, const uint32_t *restrict words,
                           double probability, real success)
{
    uint64_t threshold = tl_word_threshold(probability);
    uint32_t last_success = (uint32_t)(threshold - 1);
    success = threshold > 0 ? success : 0;
    for (int i = 0; i < BATCH; i++)
        values[i] = words[i] <= last_success ? success : 0;
}

/* The two calls differ in what the compiler knows. The whole range, which randperm draws from,
 * takes no multiplication. */
static void make_integers(int64_t *restrict values, const uint32_t *restrict words, int64_t lowest,
                          int64_t highest)
{
    if (lowest == INT64_MIN && highest == INT64_MAX)
        for (int i = 0; i < BATCH; i++)
            values[i] = tl_integer_between(words + i * TL_PHILOX_WORDS, INT64_MIN, INT64_MAX);
    else
        for (int i = 0; i < BATCH; i++)
            values[i] = tl_integer_between(words + i * TL_PHILOX_WORDS, lowest, highest);
}

typedef union {
    real reals[BATCH];
    int64_t integers[BATCH];
} batch_values;

static void make_batch(batch_values *values, const tl_random_params *params, int64_t batch)
{
    uint32_t words[TL_PHILOX_WORDS * BATCH];
    int runs = params->distribution == TL_RANDOM_INTEGER     ? TL_PHILOX_WORDS
               : params->distribution == TL_RANDOM_BERNOULLI ? 1
                                                             : WORDS_IN_REAL;
    for (int run = 0; run < runs; run++)
        make_words(words + run * BATCH, params->seed, params->draw, (uint64_t)(batch * runs + run));
    switch (params->distribution) {
    case TL_RANDOM_UNIFORM: make_uniform(values->reals, words, params->a, params->b); break;
    case TL_RANDOM_NORMAL:
        make_normal(values->reals, words, (real)params->a, (real)params->b);
        break;
    case TL_RANDOM_BERNOULLI:
        make_bernoulli(values->reals, words, params->a, (real)params->b);
        break;
    case TL_RANDOM_INTEGER: make_integers(values->integers, words, params->lowest, params->highest);
    }
}

static void fill_range(void *context, int64_t begin, int64_t end, int thread)
{
    const job *j = context;
    batch_values values;
    tl_dtype dtype = j->params->distribution == TL_RANDOM_INTEGER ? TL_I64 : REAL_DTYPE;
    int64_t size = (int64_t)tl_dtype_size(dtype);
    int64_t batch = -1, stride = j->it.strides[0][0];
    for (tl_cursor row = tl_cursor_over(&j->it, begin, end); tl_cursor_next(&row);) {
        for (int64_t done = 0; done < row.length;) {
            int64_t position = row.position + done, first = position % BATCH;
            int64_t count = tl_imin(BATCH - first, row.length - done);
            if (batch != position / BATCH) {
                batch = position / BATCH;
                make_batch(&values, j->params, batch);
            }
            tl_plane to = {row.data[0] + done * stride, stride, 0, j->dtype};
            tl_plane from = {(char *)&values + first * size, size, 0, dtype};
            TL_TUNED(tl_copy_plane)(to, from, count, 1);
            done += count;
        }
    }
}

static tl_status fill(const tl_kernel_call *call)
{
    job j = {.params = call->params, .dtype = call->arrays[0].dtype};
    /* Only the reference kernel keeps a value below its bound when a narrower dtype rounds it
     * up. */
    if (j.params->distribution == TL_RANDOM_UNIFORM && j.dtype != REAL_DTYPE)
        return tl_cpu_run_reference(call);
    tl_iterator_init(&j.it, call->arrays, 1, TL_IN_ROW_MAJOR_ORDER);
    tl_parallel_for(tl_threads_for(j.it.total, GRAIN), j.it.total, fill_range, &j);
    return TL_OK;
}

void TL_TUNED(tl_install_random)(tl_cpu_kernels *kernels)
{
    kernels->tuned[TL_KERNEL_RANDOM][REAL_DTYPE] = fill;
    if (tl_moves_as_real(TL_I64))
        kernels->tuned[TL_KERNEL_RANDOM][TL_I64] = fill;
}
