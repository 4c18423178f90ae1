/* What the matrix product and convolution share in cutting work into blocks. */
#ifndef TALLOW_CPU_SUPPORT_BLOCKING_H
#define TALLOW_CPU_SUPPORT_BLOCKING_H

#include "base/float_mode.h"
#include "base/integers.h"
#include "base/parallel.h"
#include "tensor/array.h"

/* An element of a floating point array. Packing converts half precision as it moves it. */
typedef struct {
    void *data;
    tl_dtype dtype;
} tl_address;

static inline tl_address tl_advance(tl_address first, int64_t elements)
{
    int64_t size = first.dtype == TL_F32 ? 4 : first.dtype == TL_F64 ? 8 : 2;
    return (tl_address){(char *)first.data + elements * size, first.dtype};
}

static inline tl_address tl_address_in(const tl_array *array, int64_t offset)
{
    return tl_advance((tl_address){array->data, array->dtype}, offset);
}

/* Items that are evenly spaced both in an array and in a kernel's own buffer. */
typedef struct {
    int64_t array, buffer; /* where the first is, in elements */
    int64_t count;
} tl_run;

typedef struct {
    tl_run *items;
    int64_t count;
    int64_t array_step, buffer_step; /* from one item to the next, in every run */
} tl_runs;

/* [0, total) in `count` ranges of `size`, the last perhaps shorter. */
typedef struct {
    int64_t total, size, count;
} tl_partition;

/* Ranges as even as can be, of at most `limit` rounded up to `multiple`. */
static inline tl_partition tl_partition_evenly(int64_t total, int64_t limit, int64_t multiple)
{
    if (total <= limit)
        return (tl_partition){total, total, 1};
    int64_t size = tl_divide_up(total, tl_divide_up(total, tl_imax(limit, 1)));
    size = tl_imin(tl_round_up(size, multiple), total);
    return (tl_partition){total, size, tl_divide_up(total, size)};
}

/* About `count` ranges. */
static inline tl_partition tl_partition_into(int64_t total, int64_t count, int64_t multiple)
{
    return tl_partition_evenly(total, tl_divide_up(total, count), multiple);
}

typedef struct {
    int64_t first, count;
} tl_range;

/* Takes the range that the lowest digit of `*index` names, and drops the digit. */
static inline tl_range tl_take_range(tl_partition partition, int64_t *index)
{
    if (partition.count == 1)
        return (tl_range){0, partition.total};
    int64_t first = *index % partition.count * partition.size;
    *index /= partition.count;
    return (tl_range){first, tl_imin(partition.size, partition.total - first)};
}

/* Adds room for an array to a workspace of `*bytes`, and returns its offset. A size that overflows
 * becomes one that no allocation can meet. */
static inline size_t tl_reserve(size_t *bytes, int64_t count, size_t size)
{
    size_t offset = *bytes, too_many = SIZE_MAX / 4 + 1, added;
    bool fits = !__builtin_mul_overflow((size_t)count, size, &added) && added < too_many - offset;
    *bytes = fits ? (offset + added + TL_CACHE_LINE - 1) & -(size_t)TL_CACHE_LINE : too_many;
    return offset;
}

/* How many threads to divide work for. Results may depend on this and not on `threads`. */
static inline int tl_parts_for(int threads)
{
    return tl_is_deterministic() ? 16 : threads;
}

/* How many of `limit` threads repay waking for this much work. */
static inline int tl_threads_for_cycles(double cycles, int limit)
{
    double deserved = cycles / 20000;
    return deserved < 2 ? 1 : deserved < limit ? (int)deserved : limit;
}

/* Enough tasks to even out the threads' loads. */
static inline int64_t tl_tasks_wanted(int threads)
{
    return threads > 1 ? 4 * threads : 1;
}

/* tl_parallel_tasks() with subnormal numbers taken as zero, since many CPUs multiply them a hundred
 * times slower. */
static inline void tl_run_tasks(int threads, int64_t count, tl_task_body *body, void *context)
{
    tl_float_mode before = tl_flush_subnormals();
    tl_parallel_tasks(threads, count, body, context);
    tl_swap_float_mode(before);
}

#endif
