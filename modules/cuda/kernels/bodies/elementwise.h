/* Maps, copies, sequences and the plain matrix product. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_ELEMENTWISE_H
#define TALLOW_CUDA_KERNELS_BODIES_ELEMENTWISE_H

#include "kernel/map_formulas.h"
#include "kernels/bodies/memory.h"

GPU_INLINE gpu_number map_element(const tl_map_params *params, gpu_number x, gpu_number y,
                                  gpu_number z)
{
    if (GPU_IS_INTEGRAL)
        return (gpu_number)tl_map_integers(params, (int64_t)x, (int64_t)y, (int64_t)z);
    return (gpu_number)tl_map_reals(params, GPU_VARIANT_DTYPE, (tl_real)x, (tl_real)y, (tl_real)z);
}

/* Not inlined, so there is one copy of each function. The call costs less than a load's latency. */
GPU_NOINLINE gpu_number map_any(tl_map_params params, gpu_number x, gpu_number y, gpu_number z)
{
    return map_element(&params, x, y, z);
}

typedef gpu_pack map_inputs[GPU_MAP_ARRAYS - 1][GPU_ITEMS];

GPU_INLINE void map_packs_by(tl_map_function function, tl_map_params params, map_inputs in)
{
    params.function = function;
    GPU_UNROLLED
    for (int n = 0; n < GPU_MAP_PACKS * GPU_PACK; n++) {
        int i = n / GPU_PACK, lane = n % GPU_PACK;
        in[0][i].lanes[lane] =
            map_element(&params, in[0][i].lanes[lane], in[1][i].lanes[lane], in[2][i].lanes[lane]);
    }
}

/* The functions that a network spends its time in are inlined. False for any other. */
GPU_INLINE bool map_packs_inline(const tl_map_params *params, map_inputs in)
{
    switch (params->function) {
    case TL_MAP_ADD: map_packs_by(TL_MAP_ADD, *params, in); return true;
    case TL_MAP_SUB: map_packs_by(TL_MAP_SUB, *params, in); return true;
    case TL_MAP_MUL: map_packs_by(TL_MAP_MUL, *params, in); return true;
    case TL_MAP_DIV: map_packs_by(TL_MAP_DIV, *params, in); return true;
    case TL_MAP_ADD_SCALED: map_packs_by(TL_MAP_ADD_SCALED, *params, in); return true;
    case TL_MAP_WHERE: map_packs_by(TL_MAP_WHERE, *params, in); return true;
    case TL_MAP_RELU: map_packs_by(TL_MAP_RELU, *params, in); return true;
    case TL_MAP_RELU_GRAD: map_packs_by(TL_MAP_RELU_GRAD, *params, in); return true;
    case TL_MAP_LEAKY_RELU: map_packs_by(TL_MAP_LEAKY_RELU, *params, in); return true;
    case TL_MAP_LEAKY_RELU_GRAD: map_packs_by(TL_MAP_LEAKY_RELU_GRAD, *params, in); return true;
    case TL_MAP_HARDTANH: map_packs_by(TL_MAP_HARDTANH, *params, in); return true;
    case TL_MAP_HARDTANH_GRAD: map_packs_by(TL_MAP_HARDTANH_GRAD, *params, in); return true;
    case TL_MAP_HARDSWISH: map_packs_by(TL_MAP_HARDSWISH, *params, in); return true;
    case TL_MAP_SILU: map_packs_by(TL_MAP_SILU, *params, in); return true;
    case TL_MAP_SILU_GRAD: map_packs_by(TL_MAP_SILU_GRAD, *params, in); return true;
    default: return false;
    }
}

GPU_INLINE void load_map_input(const gpu_map_args *a, int k, const gpu_offsets *at, gpu_pack *packs,
                               int items, int width, tl_dtype dtype)
{
    const void *data = a->arrays[k].data;
    if (!data) {
        GPU_UNROLLED
        for (int i = 0; i < items; i++)
            packs[i] = gpu_splat(gpu_load(&a->constants[k], GPU_VARIANT_DTYPE, 0));
    } else if (width == 1 || a->walk.axes[0].strides[k] == 0) {
        GPU_UNROLLED
        for (int i = 0; i < items; i++)
            packs[i] = gpu_load_pack(data, dtype, at[i].of[k], 1);
    } else {
        GPU_UNROLLED
        for (int i = 0; i < items; i++)
            packs[i] = gpu_load_pack(data, dtype, at[i].of[k], GPU_PACK);
    }
}

/* `stored` is the dtype of every array, if it is not TL_DTYPE_AUTO. */
GPU_INLINE void map(const gpu_map_args *a, gpu_index block, int thread, int width, tl_dtype stored)
{
    int items = width == 1 ? GPU_ITEMS : GPU_MAP_PACKS;
    gpu_offsets at[GPU_ITEMS];
    int valid = gpu_locate_share(at, items, &a->walk, block, thread);
    if (!valid)
        return;
    map_inputs in;
    GPU_UNROLLED
    for (int k = TL_MAP_X; k < GPU_MAP_ARRAYS; k++)
        load_map_input(a, k, at, in[k - TL_MAP_X], items, width,
                       stored ? stored : a->arrays[k].dtype);
    if (!a->is_copy && (width == 1 || !map_packs_inline(&a->params, in))) {
        GPU_UNROLLED
        for (int n = 0; n < items * width; n++) {
            int i = n / width, lane = n % width;
            in[0][i].lanes[lane] = map_any(a->params, in[0][i].lanes[lane], in[1][i].lanes[lane],
                                           in[2][i].lanes[lane]);
        }
    }
    GPU_UNROLLED
    for (int i = 0; i < items; i++)
        if (i < valid)
            gpu_store_pack(a->arrays[TL_MAP_OUT].data,
                           stored ? stored : a->arrays[TL_MAP_OUT].dtype, at[i].of[TL_MAP_OUT],
                           in[0][i], width);
}

GPU_INLINE void move(const gpu_move_args *a, gpu_index block, int thread)
{
    gpu_offsets at[GPU_ITEMS];
    gpu_word words[GPU_ITEMS];
    int valid = gpu_locate_share(at, GPU_ITEMS, &a->walk, block, thread);
    GPU_UNROLLED
    for (int i = 0; i < GPU_ITEMS; i++)
        words[i] = gpu_load_word(a->from, a->bytes, at[i].of[1]);
    GPU_UNROLLED
    for (int i = 0; i < GPU_ITEMS; i++)
        if (i < valid)
            gpu_store_word(a->to, a->bytes, at[i].of[0], words[i]);
}

/* A tile passes through shared memory, so that both its loads and its stores coalesce. */
GPU_INLINE void transpose(const gpu_transpose_args *a, gpu_index block)
{
    enum { SIDE = GPU_TRANSPOSED_SIDE, ROWS_AT_ONCE = GPU_THREADS / SIDE };
    GPU_SHARED gpu_half_word tile[SIDE][SIDE + 1]; /* padded against bank conflicts */
    gpu_index left = gpu_divmod(&block, &a->tiles_across) * SIDE;
    gpu_index top = gpu_divmod(&block, &a->tiles_down) * SIDE;
    gpu_index width = (gpu_index)a->across.size.value, height = (gpu_index)a->down.size.value;
    gpu_offsets matrix = gpu_locate(&a->move.walk, block);
    GPU_EACH_THREAD (thread) {
        gpu_word words[SIDE / ROWS_AT_ONCE];
        gpu_index y = gpu_min(top + thread % SIDE, height - 1);
        GPU_UNROLLED
        for (int i = 0; i < SIDE / ROWS_AT_ONCE; i++) {
            gpu_index x = gpu_min(left + thread / SIDE + i * ROWS_AT_ONCE, width - 1);
            words[i] = gpu_load_word(a->move.from, a->move.bytes,
                                     matrix.of[1] + y + x * (gpu_index)a->across.strides[1]);
        }
        GPU_UNROLLED
        for (int i = 0; i < SIDE / ROWS_AT_ONCE; i++) {
            gpu_half_word half = {words[i].parts[0], words[i].parts[1]};
            tile[thread / SIDE + i * ROWS_AT_ONCE][thread % SIDE] = half;
        }
    }
    GPU_EACH_THREAD (thread) {
        GPU_UNROLLED
        for (int i = 0; i < SIDE / ROWS_AT_ONCE; i++) {
            int x = thread % SIDE, y = thread / SIDE + i * ROWS_AT_ONCE;
            gpu_word word = {{tile[x][y].low, tile[x][y].high}};
            if (left + x < width && top + y < height)
                gpu_store_word(a->move.to, a->move.bytes,
                               matrix.of[0] + left + x + (top + y) * (gpu_index)a->down.strides[0],
                               word);
        }
    }
}

GPU_INLINE void sequence(const gpu_sequence_args *a, gpu_index i, bool is_integral)
{
    if (i >= a->count)
        return;
    tl_any_element terms[2] = {a->constants[0], a->constants[1]};
    GPU_UNROLLED
    for (int k = 0; k < 2; k++) {
        if (a->terms[k].data && is_integral)
            terms[k].i64 = gpu_load_integer(a->terms[k].data, a->terms[k].dtype, 0);
        else if (a->terms[k].data)
            terms[k].f64 = gpu_load_real(a->terms[k].data, a->terms[k].dtype, 0);
    }
    if (is_integral)
        gpu_store_integer(a->out.data, a->out.dtype, i * a->stride,
                          (int64_t)((uint64_t)terms[0].i64 + (uint64_t)i * (uint64_t)terms[1].i64));
    else
        gpu_store_real(a->out.data, a->out.dtype, i * a->stride,
                       terms[0].f64 + (double)i * terms[1].f64);
}

GPU_INLINE void multiply(const gpu_matmul_args *a, gpu_index number)
{
    if (number >= (gpu_index)a->walk.total)
        return;
    gpu_offsets at = gpu_locate(&a->walk, number);
    tl_dtype dtype = a->out.dtype;
    gpu_number sum = a->addend.data ? gpu_load(a->addend.data, dtype, at.of[TL_MATMUL_ADDEND]) : 0;
    GPU_ROLLED
    for (gpu_index k = 0; k < (gpu_index)a->depth; k++)
        sum =
            gpu_fma(gpu_load(a->a.data, dtype, at.of[TL_MATMUL_A] + k * (gpu_index)a->a_step),
                    gpu_load(a->b.data, dtype, at.of[TL_MATMUL_B] + k * (gpu_index)a->b_step), sum);
    gpu_store(a->out.data, dtype, at.of[TL_MATMUL_OUT], sum);
}

#endif
