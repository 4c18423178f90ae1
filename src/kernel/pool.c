#include "kernel/pool.h"

static tl_window adaptive_window(int64_t input, int64_t output, int64_t position)
{
    int64_t first = position * input / output;
    int64_t count = tl_divide_up((position + 1) * input, output) - first;
    return (tl_window){first, count, 1, count};
}

tl_window tl_pool_window(const tl_pool *pool, int axis, int64_t position)
{
    int64_t input = pool->input[axis], kernel = pool->kernel[axis], step = pool->dilation[axis];
    if (pool->is_adaptive)
        return adaptive_window(input, pool->output[axis], position);

    int64_t start = position * pool->stride[axis] - pool->padding[axis];
    int64_t skipped = start < 0 ? tl_divide_up(-start, step) : 0;
    int64_t reached =
        start + (kernel - 1) * step < input ? kernel : tl_divide_up(input - start, step);
    /* A step as long as the input is never taken, and a longer one could overflow an address. */
    tl_window window = {start + skipped * step, reached - skipped, tl_lesser(step, input)};
    if (window.count <= 0)
        window.first = window.count = 0;

    if (pool->divisor)
        window.divisor = axis == 0 ? pool->divisor : 1;
    else if (pool->counts_padding)
        window.divisor = tl_lesser(kernel, input + pool->padding[axis] - start);
    else
        window.divisor = window.count;
    return window;
}
