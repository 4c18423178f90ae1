/* Maps, and copies that convert. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_MAP_H
#define TALLOW_CUDA_KERNELS_BODIES_MAP_H

#include "kernel/map_formulas.h"
#include "kernels/bodies/words.h"

/* CUDA's pow() can be off by a unit or two even where the result is exact, as in 9 ** 0.5. */
GPU_INLINE tl_real power_of(tl_real x, tl_real y)
{
    bool has_root = x > 0; /* pow() and sqrt() differ at -0 and -inf */
    if (y == 1 || y == 2 || y == 3)
        return y == 1 ? x : y == 2 ? x * x : x * x * x;
    if (y == -1 || (y == -2 && isfinite(x * x)))
        return 1 / (y == -1 ? x : x * x);
    if (has_root && fabs(y) == (tl_real)0.5)
        return y > 0 ? sqrt(x) : 1 / sqrt(x);
    return pow(x, y);
}

/* Not inlined, so there is one copy of each function. The call costs less than a load's latency. */
GPU_NOINLINE gpu_number map_any(tl_map_params params, gpu_number x, gpu_number y, gpu_number z)
{
    if (GPU_IS_INTEGRAL)
        return (gpu_number)tl_map_integers(&params, (int64_t)x, (int64_t)y, (int64_t)z);
    if (params.function == TL_MAP_POW)
        return (gpu_number)power_of((tl_real)x, (tl_real)y);
    return (gpu_number)tl_map_reals(&params, GPU_VARIANT_DTYPE, (tl_real)x, (tl_real)y, (tl_real)z);
}

/* `function` is a constant, of up to two arguments. `given` has its numbers, or is NULL. */
GPU_INLINE gpu_lanes map_lanes_by(tl_map_function function, const tl_map_params *given, gpu_lanes x,
                                  gpu_lanes y, int width)
{
    tl_map_params params = {function, given ? given->a : 0, given ? given->b : 0};
    GPU_UNROLLED
    for (int lane = 0; lane < width; lane++)
        x.of[lane] = tl_map_reals(&params, GPU_VARIANT_DTYPE, x.of[lane], y.of[lane], 0);
    return x;
}

#define MAP_CASE(function) \
    case function: return map_lanes_by(function, params, x, y, width);

GPU_INLINE gpu_lanes map_lanes(const tl_map_params *params, gpu_lanes x, gpu_lanes y, int width)
{
    switch (params->function) {
        GPU_WORD_MAPS(MAP_CASE)
    default: return x;
    }
}

GPU_INLINE bool is_broadcast_in_words(const gpu_map_args *a, int k)
{
    return a->walk.axes[0].strides[k] == 0;
}

GPU_INLINE gpu_items fetch_map_input(const gpu_map_args *a, int k, const gpu_offsets *at,
                                     tl_dtype stored)
{
    const void *data = a->arrays[k].data;
    if (!is_broadcast_in_words(a, k))
        return gpu_fetch_items(data, stored, at, k, GPU_ITEMS, gpu_width_for(stored));
    gpu_items none = {{{{0}}}};
    return data ? gpu_fetch_items(data, stored, at, k, GPU_ITEMS, 1) : none;
}

/* Takes the first item, and moves the others up. So they stay in registers though the loop over
 * them is not unrolled, and each function is compiled once. */
GPU_INLINE gpu_lanes next_map_input(const gpu_map_args *a, int k, gpu_items *items, tl_dtype stored)
{
    gpu_lanes lanes = gpu_lanes_of(items->words[0], stored, gpu_width_for(stored));
    GPU_UNROLLED
    for (int i = 1; i < GPU_ITEMS; i++)
        items->words[i - 1] = items->words[i];
    if (!is_broadcast_in_words(a, k))
        return lanes;
    return gpu_lanes_all(a->arrays[k].data ? lanes.of[0] : a->constants[k].f32);
}

/* One of GPU_WORD_MAPS or a fill, where every array has the dtype `stored`. */
GPU_INLINE void map_words(const gpu_map_args *a, gpu_index block, int thread, tl_dtype stored)
{
    int width = gpu_width_for(stored);
    gpu_offsets at[GPU_ITEMS];
    int valid = gpu_locate_share(at, GPU_ITEMS, &a->walk, block, thread);
    gpu_items xs = fetch_map_input(a, TL_MAP_X, at, stored);
    gpu_items ys = fetch_map_input(a, TL_MAP_Y, at, stored);
    GPU_ROLLED
    for (; valid > 0; valid--) {
        gpu_lanes x = next_map_input(a, TL_MAP_X, &xs, stored);
        if (!a->is_copy)
            x = map_lanes(&a->params, x, next_map_input(a, TL_MAP_Y, &ys, stored), width);
        gpu_write(a->arrays[TL_MAP_OUT].data, stored, at[0].of[TL_MAP_OUT],
                  gpu_word_of(x, stored, width), width);
        GPU_UNROLLED
        for (int i = 1; i < GPU_ITEMS; i++)
            at[i - 1] = at[i];
    }
}

/* Between float32 and half precision. The float32 side moves whole words. */
GPU_INLINE void convert_packs(const gpu_map_args *a, gpu_index block, int thread, bool narrows)
{
    tl_dtype half = a->arrays[narrows ? TL_MAP_OUT : TL_MAP_X].dtype == TL_F16 ? TL_F16 : TL_BF16;
    tl_dtype to = narrows ? half : TL_F32, from = narrows ? TL_F32 : half;
    gpu_offsets at[GPU_ITEMS];
    int valid = gpu_locate_share(at, GPU_ITEMS, &a->walk, block, thread);
    gpu_items x =
        gpu_fetch_items(a->arrays[TL_MAP_X].data, from, at, TL_MAP_X, GPU_ITEMS, GPU_PACK);
    GPU_UNROLLED
    for (int i = 0; i < GPU_ITEMS; i++) {
        gpu_word word = gpu_word_of(gpu_lanes_of(x.words[i], from, GPU_PACK), to, GPU_PACK);
        if (i < valid)
            gpu_write(a->arrays[TL_MAP_OUT].data, to, at[i].of[TL_MAP_OUT], word, GPU_PACK);
    }
}

typedef gpu_pack map_inputs[GPU_MAP_ARRAYS - 1][GPU_ITEMS];

GPU_INLINE void map_packs_by(tl_map_function function, tl_map_params params, map_inputs in)
{
    params.function = function;
    GPU_UNROLLED
    for (int n = 0; n < GPU_MAP_PACKS * GPU_PACK; n++) {
        int i = n / GPU_PACK, lane = n % GPU_PACK;
        in[0][i].lanes[lane] =
            (gpu_number)tl_map_reals(&params, GPU_VARIANT_DTYPE, (tl_real)in[0][i].lanes[lane],
                                     (tl_real)in[1][i].lanes[lane], (tl_real)in[2][i].lanes[lane]);
    }
}

/* The functions that often have operands of several dtypes are inlined. False for any other. */
GPU_INLINE bool map_packs_inline(const tl_map_params *params, map_inputs in)
{
    switch (params->function) {
    case TL_MAP_ADD: map_packs_by(TL_MAP_ADD, *params, in); return true;
    case TL_MAP_SUB: map_packs_by(TL_MAP_SUB, *params, in); return true;
    case TL_MAP_MUL: map_packs_by(TL_MAP_MUL, *params, in); return true;
    case TL_MAP_DIV: map_packs_by(TL_MAP_DIV, *params, in); return true;
    case TL_MAP_ADD_SCALED: map_packs_by(TL_MAP_ADD_SCALED, *params, in); return true;
    case TL_MAP_WHERE: map_packs_by(TL_MAP_WHERE, *params, in); return true;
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

#endif
