/* Lists the memory of an operand, along whichever of its two axes is dense. An operand with
 * neither is not prefetched. */
#include "cpu/gemm/prefetch.h"

static bool is_within_a_line(int64_t bytes)
{
    return bytes >= 0 && bytes <= TL_CACHE_LINE;
}

/* Queues `repeats` ranges of `length` bytes, `step` apart. */
static void add_ranges(prefetch_queue *queue, const char *first, int64_t length, int64_t repeats,
                       int64_t step)
{
    if (step >= 0 && step <= length + TL_CACHE_LINE) {
        length += (repeats - 1) * step;
        repeats = 1;
    }
    if (queue->last == queue->spans + MAX_QUEUED_SPANS || repeats < 1 || length < 1)
        return;
    *queue->last++ = (prefetch_span){(uintptr_t)first, length, step, repeats};
    bool is_aligned = ((uintptr_t)first | (uintptr_t)step) % TL_CACHE_LINE == 0;
    queue->lines += repeats * (tl_divide_up(length, TL_CACHE_LINE) + !is_aligned);
}

void tl_queue_prefetches(prefetch_queue *queue, const tl_runs *runs, planes p)
{
    int64_t size = size_as(p.array.dtype), step = runs->array_step * size;
    int64_t channel_step = p.channel_step * size;
    bool is_along_items =
        is_within_a_line(step) && (!is_within_a_line(channel_step) || p.channels == 1);
    if (!is_along_items && !is_within_a_line(channel_step))
        return;
    for (const tl_run *run = runs->items, *end = run + runs->count; run < end;) {
        int64_t first = run->array, count = 0;
        const char *start = (const char *)p.array.data + first * size;
        for (; run < end && run->array == first + count * runs->array_step; run++)
            count += run->count;
        if (is_along_items)
            add_ranges(queue, start, (count - 1) * step + size, p.channels, channel_step);
        else
            add_ranges(queue, start, (p.channels - 1) * channel_step + size, count, step);
    }
}
