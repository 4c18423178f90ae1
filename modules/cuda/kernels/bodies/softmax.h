/* Softmax and its gradient. A thread group takes a line; its later passes mostly hit the cache. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_SOFTMAX_H
#define TALLOW_CUDA_KERNELS_BODIES_SOFTMAX_H

#include "kernel/softmax.h"
#include "kernels/bodies/thread_groups.h"

/* One thread's share of a line. */
typedef struct {
    gpu_thread_coords coords;
    gpu_offsets line;
    gpu_index length;
} line_share;

GPU_INLINE line_share share_of_line(const gpu_line_args *a, gpu_index block, int thread)
{
    gpu_thread_coords coords = gpu_thread_coords_of(&a->nest.thread_groups, block, thread);
    line_share share = {coords, gpu_locate(&a->nest.outputs, coords.output),
                        (gpu_index)a->nest.terms.total};
    return share;
}

GPU_INLINE gpu_index along_line(const gpu_line_args *a, const line_share *s, int k, gpu_index i)
{
    return s->line.of[k] + i * (gpu_index)a->nest.terms.axes[0].strides[k];
}

GPU_INLINE tl_real read_line(const gpu_line_args *a, const line_share *s, int k, gpu_index i)
{
    return (tl_real)gpu_load(a->arrays[k].data, a->arrays[k].dtype, along_line(a, s, k, i));
}

GPU_INLINE void write_line(const gpu_line_args *a, const line_share *s, gpu_index i, tl_real value)
{
    gpu_store(a->arrays[0].data, a->arrays[0].dtype, along_line(a, s, 0, i), (gpu_number)value);
}

GPU_INLINE tl_real read_minus_max(const gpu_line_args *a, const line_share *s, gpu_index i,
                                  tl_real maximum)
{
    tl_real x = read_line(a, s, TL_SOFTMAX_X, i);
    return TL_MINUS_MAX(x, maximum);
}

GPU_INLINE void softmax(const gpu_line_args *a, gpu_index block)
{
    GPU_SHARED gpu_shared_row maxima[1], totals[1];
    GPU_EACH_THREAD (thread) {
        line_share s = share_of_line(a, block, thread);
        tl_real maximum = -INFINITY;
        for (gpu_index i = s.coords.first; i < s.length; i += s.coords.step)
            maximum = fmax(maximum, read_line(a, &s, TL_SOFTMAX_X, i));
        maxima[0][thread].real = maximum;
    }
    gpu_combine_in_block(&a->nest.thread_groups, maxima, gpu_reduce_op_of(1, TL_REDUCE_MAX));
    GPU_EACH_THREAD (thread) {
        line_share s = share_of_line(a, block, thread);
        tl_real maximum = (tl_real)maxima[0][s.coords.leader].real;
        double total = 0;
        for (gpu_index i = s.coords.first; i < s.length; i += s.coords.step)
            total += exp(read_minus_max(a, &s, i, maximum));
        totals[0][thread].real = total;
    }
    gpu_combine_in_block(&a->nest.thread_groups, totals, gpu_reduce_op_of(1, TL_REDUCE_SUM));
    GPU_EACH_THREAD (thread) {
        line_share s = share_of_line(a, block, thread);
        tl_real maximum = (tl_real)maxima[0][s.coords.leader].real;
        double total = totals[0][s.coords.leader].real;
        tl_real by = (tl_real)(a->is_log ? log(total) : total);
        for (gpu_index i = s.coords.first; i < s.length; i += s.coords.step) {
            tl_real shifted = read_minus_max(a, &s, i, maximum);
            write_line(a, &s, i, a->is_log ? shifted - by : exp(shifted) / by);
        }
    }
}

GPU_INLINE void softmax_grad(const gpu_line_args *a, gpu_index block)
{
    GPU_SHARED gpu_shared_row totals[1];
    GPU_EACH_THREAD (thread) {
        line_share s = share_of_line(a, block, thread);
        double total = 0;
        for (gpu_index i = s.coords.first; i < s.length; i += s.coords.step)
            total += read_line(a, &s, TL_SOFTMAX_GRAD_DY, i) *
                     (a->is_log ? 1 : read_line(a, &s, TL_SOFTMAX_GRAD_Y, i));
        totals[0][thread].real = total;
    }
    gpu_combine_in_block(&a->nest.thread_groups, totals, gpu_reduce_op_of(1, TL_REDUCE_SUM));
    GPU_EACH_THREAD (thread) {
        line_share s = share_of_line(a, block, thread);
        tl_real total = (tl_real)totals[0][s.coords.leader].real;
        for (gpu_index i = s.coords.first; i < s.length; i += s.coords.step) {
            tl_real g = read_line(a, &s, TL_SOFTMAX_GRAD_DY, i),
                    y = read_line(a, &s, TL_SOFTMAX_GRAD_Y, i);
            write_line(a, &s, i, a->is_log ? g - exp(y) * total : y * (g - total));
        }
    }
}

#endif
