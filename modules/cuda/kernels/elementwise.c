/* Planning of copies, maps, sequences, random values and plain matrix products. */
#include "kernel/matmul.h"
#include "kernel/random_formulas.h"
#include "kernels/plan.h"

enum { MIN_TRANSPOSED_AREA = 64 };

static bool is_on_host(const tl_cuda_launch *launch, int array)
{
    return launch->host_values >> array & 1;
}

static tl_any_element converted(const tl_array *from, tl_dtype dtype)
{
    tl_any_element element = {.i64 = 0};
    if (dtype == TL_I64)
        element.i64 = tl_load_integer(from->data, from->dtype);
    else
        tl_store_real(&element, dtype, tl_load_real(from->data, from->dtype));
    return element;
}

static bool can_store_packs(tl_dtype dtype)
{
    return dtype == TL_F32 || tl_is_half(dtype) || dtype == TL_BOOL;
}

static bool map_can_pack(const gpu_map_args *a)
{
    bool can = can_store_packs(a->arrays[TL_MAP_OUT].dtype) &&
               gpu_lies_in_packs(&a->walk, TL_MAP_OUT, a->arrays[TL_MAP_OUT]);
    for (int k = TL_MAP_X; k < GPU_MAP_ARRAYS; k++) {
        gpu_operand in = a->arrays[k];
        bool has_packs = can_store_packs(in.dtype) || in.dtype == TL_U8;
        can &= a->walk.axes[0].strides[k] == 0 || (has_packs && gpu_lies_in_packs(&a->walk, k, in));
    }
    return can;
}

static tl_dtype common_dtype(const gpu_operand *arrays, int count)
{
    for (int k = 1; k < count; k++)
        if (arrays[k].data && arrays[k].dtype != arrays[0].dtype)
            return TL_DTYPE_AUTO;
    return arrays[0].dtype;
}

#define WORD_MAP_CASE(function) case function:

static bool has_word_map(tl_map_function function)
{
    switch (function) {
        GPU_WORD_MAPS(WORD_MAP_CASE)
        return true;
    default: return false;
    }
}

static bool maps_words(const gpu_map_args *a, tl_dtype stored)
{
    bool can = (stored == TL_F32 || tl_is_half(stored)) &&
               (a->is_copy || has_word_map(a->params.function));
    for (int k = 0; can && k < GPU_MAP_ARRAYS; k++)
        can = (k != TL_MAP_OUT && a->walk.axes[0].strides[k] == 0) ||
              gpu_lies_in_words(&a->walk, k, a->arrays[k]);
    return can;
}

static bool is_half_cast(tl_dtype to, tl_dtype from)
{
    return (to == TL_F32 && tl_is_half(from)) || (from == TL_F32 && tl_is_half(to));
}

static tl_status launch_map(const tl_cuda_launch *launch, gpu_variant variant, gpu_map_args *a)
{
    tl_dtype dtype = common_dtype(a->arrays, GPU_MAP_ARRAYS);
    if (variant == GPU_F32 && maps_words(a, dtype)) {
        gpu_coarsen(&a->walk, gpu_lanes_in_word(dtype));
        return gpu_launch_threads(launch, GPU_F32_WORDS, gpu_word_kernel(GPU_MAP_WORDS_F16, dtype),
                                  tl_divide_up(a->walk.total, GPU_ITEMS), a);
    }
    if (variant != GPU_F32 || !map_can_pack(a)) {
        gpu_kernel kernel = variant == GPU_F32 && dtype == TL_F32 ? GPU_MAP_F32 : GPU_MAP;
        return gpu_launch_threads(launch, variant, kernel, tl_divide_up(a->walk.total, GPU_ITEMS),
                                  a);
    }
    gpu_coarsen(&a->walk, GPU_PACK);
    tl_dtype to = a->arrays[TL_MAP_OUT].dtype;
    if (a->is_copy && a->walk.axes[0].strides[TL_MAP_X] &&
        is_half_cast(to, a->arrays[TL_MAP_X].dtype))
        return gpu_launch_threads(launch, variant,
                                  to == TL_F32 ? GPU_CAST_FROM_HALF : GPU_CAST_TO_HALF,
                                  tl_divide_up(a->walk.total, GPU_ITEMS), a);
    return gpu_launch_threads(launch, variant, GPU_MAP_PACKED,
                              tl_divide_up(a->walk.total, GPU_MAP_PACKS), a);
}

/* A copy has no parameters. */
static tl_status map_in(const tl_cuda_launch *launch, const tl_kernel_call *call,
                        unsigned host_values, tl_dtype dtype, const tl_map_params *params)
{
    gpu_map_args a = {.params = params ? *params : (tl_map_params){0}, .is_copy = !params};
    for (int k = 0; k < call->array_count; k++) {
        if (host_values >> k & 1)
            a.constants[k] = converted(&call->arrays[k], dtype);
        else
            a.arrays[k] = gpu_operand_of(&call->arrays[k]);
    }
    gpu_walk_arrays(&a.walk, call->arrays, call->array_count, GPU_IN_MEMORY_ORDER);
    return launch_map(launch, gpu_variant_for(dtype, gpu_needs_index64(call)), &a);
}

tl_status gpu_map_with(const tl_cuda_launch *launch, const tl_kernel_call *call,
                       unsigned host_values)
{
    return map_in(launch, call, host_values, call->dtype, call->params);
}

tl_status gpu_map(const tl_cuda_launch *launch, const tl_kernel_call *call)
{
    return gpu_map_with(launch, call, launch->host_values);
}

/* Where both arrays are dense along the innermost axis, several elements move as one word. */
static void widen_words(gpu_move_args *a, tl_dtype dtype)
{
    gpu_walk *walk = &a->walk;
    gpu_axis *inner = &walk->axes[0];
    if (inner->strides[0] != 1 || inner->strides[1] != 1)
        return;
    int bytes = GPU_WORD_BYTES;
    while (inner->size.value * a->bytes % bytes ||
           !gpu_is_aligned(walk, 1, 0, (gpu_operand){a->to, dtype}, bytes) ||
           !gpu_is_aligned(walk, 1, 1, (gpu_operand){(void *)a->from, dtype}, bytes))
        bytes /= 2;
    int width = bytes / a->bytes;
    gpu_coarsen(walk, width);
    for (int i = 0; i < walk->ndim; i++)
        for (int k = 0; k < 2; k++)
            walk->axes[i].strides[k] /= width;
    a->bytes = bytes;
}

/* The axis along which the source is dense, if it is worth a transposition. Else 0. */
static int transposed_axis(const gpu_walk *walk)
{
    const gpu_axis *inner = &walk->axes[0];
    if (inner->strides[0] != 1 || tl_iabs(inner->strides[1]) <= 1)
        return 0;
    for (int i = 1; i < walk->ndim; i++)
        if (walk->axes[i].strides[1] == 1 &&
            walk->axes[i].size.value * inner->size.value >= MIN_TRANSPOSED_AREA)
            return i;
    return 0;
}

/* As square as the matrix allows. Returns whether the tile is large. */
static bool choose_tile(gpu_transpose_args *a, bool may_be_large)
{
    int *bits = a->side_bits;
    for (int side = 0; side < 2; side++)
        bits[side] = (int)tl_imin(gpu_bits_for(a->sides[side].size.value), GPU_THREAD_BITS);
    bool is_large = may_be_large && 1 << (bits[0] + bits[1]) >= GPU_TILE_ITEMS * GPU_THREADS;
    int area_bits = gpu_bits_for((is_large ? GPU_TILE_ITEMS : GPU_ITEMS) * GPU_THREADS);
    while (bits[0] + bits[1] > area_bits)
        bits[bits[1] > bits[0]]--;
    while (bits[0] + bits[1] < area_bits)
        bits[bits[1] < bits[0]]++;
    for (int side = 0; side < 2; side++)
        a->tiles[side] = gpu_divisor_of(tl_divide_up(a->sides[side].size.value, 1 << bits[side]));
    return is_large;
}

/* Whether the kernels for elements of two and four bytes can do a copy. */
static bool has_tuned_transposition(const tl_kernel_call *call)
{
    tl_dtype to = call->arrays[0].dtype, from = call->arrays[1].dtype;
    bool suits = to == from ? tl_element_bytes(to) == 2 || tl_element_bytes(to) == 4
                            : is_half_cast(to, from);
    return suits && !gpu_needs_index64(call);
}

static tl_status transpose(const tl_cuda_launch *launch, const tl_kernel_call *call,
                           const gpu_walk *walk, int down)
{
    const gpu_axis *axes = walk->axes;
    gpu_transpose_args a = {
        gpu_operand_of(&call->arrays[0]), gpu_operand_of(&call->arrays[1]), {axes[0], axes[down]}};
    for (int i = 1; i < walk->ndim; i++)
        if (i != down)
            gpu_add_axis(&a.batch, axes[i].size.value, axes[i].strides);
    gpu_finish_walk(&a.batch, GPU_IN_MEMORY_ORDER);
    bool is_tuned = has_tuned_transposition(call), is_large = choose_tile(&a, is_tuned);
    gpu_kernel kernel = is_large   ? GPU_TRANSPOSE_LARGE_TILES
                        : is_tuned ? GPU_TRANSPOSE_SMALL_TILES
                                   : GPU_TRANSPOSE_ANY;
    return gpu_launch_blocks(launch, gpu_moving_variant(call), kernel,
                             a.batch.total * a.tiles[0].value * a.tiles[1].value, &a);
}

static tl_status move(const tl_cuda_launch *launch, const tl_kernel_call *call,
                      const gpu_walk *walk)
{
    const tl_array *arrays = call->arrays;
    gpu_move_args a = {arrays[0].data, arrays[1].data, (int)tl_element_bytes(arrays[0].dtype),
                       *walk};
    widen_words(&a, arrays[0].dtype);
    return gpu_launch_threads(launch, gpu_moving_variant(call), GPU_MOVE,
                              tl_divide_up(a.walk.total, GPU_ITEMS), &a);
}

/* The cheapest type through which a conversion gives what a direct one would. */
static tl_dtype intermediate_dtype(tl_dtype to, tl_dtype from)
{
    bool fits_float = from <= TL_I16 || tl_is_half(from) || from == TL_F32;
    if (fits_float || (from == TL_F64 && (to == TL_F32 || tl_is_half(to))))
        return TL_F32;
    return tl_converts_as_real(to, from) ? TL_F64 : TL_I64;
}

/* The value is converted on the host, so that the commonest fills take the fastest kernels. */
static tl_status fill(const tl_cuda_launch *launch, const tl_kernel_call *call)
{
    tl_any_element element;
    tl_array arrays[2] = {call->arrays[0], {&element, call->arrays[0].dtype, .numel = 1}};
    const tl_array *value = &call->arrays[1];
    if (tl_converts_as_real(arrays[0].dtype, value->dtype))
        tl_store_real(&element, arrays[0].dtype, tl_load_real(value->data, value->dtype));
    else
        tl_store_integer(&element, arrays[0].dtype, tl_load_integer(value->data, value->dtype));
    tl_kernel_call filling = {call->id, call->dtype, 1, 2, arrays};
    return map_in(launch, &filling, launch->host_values,
                  intermediate_dtype(arrays[0].dtype, arrays[0].dtype), NULL);
}

tl_status gpu_copy(const tl_cuda_launch *launch, const tl_kernel_call *call)
{
    tl_dtype to = call->arrays[0].dtype, from = call->arrays[1].dtype;
    if (is_on_host(launch, 1))
        return fill(launch, call);
    if (to == from || has_tuned_transposition(call)) {
        gpu_walk walk = {0};
        gpu_walk_arrays(&walk, call->arrays, 2, GPU_IN_MEMORY_ORDER);
        int down = transposed_axis(&walk);
        if (down || to == from)
            return down ? transpose(launch, call, &walk, down) : move(launch, call, &walk);
    }
    return map_in(launch, call, 0, intermediate_dtype(to, from), NULL);
}

tl_status gpu_sequence(const tl_cuda_launch *launch, const tl_kernel_call *call)
{
    gpu_vector out = gpu_vector_of(&call->arrays[TL_SEQUENCE_OUT]);
    gpu_sequence_args a = {
        {out.data, out.dtype}, .count = call->arrays[TL_SEQUENCE_OUT].numel, .stride = out.stride};
    for (int i = 0; i < 2; i++) {
        if (is_on_host(launch, TL_SEQUENCE_START + i))
            a.constants[i] = converted(&call->arrays[TL_SEQUENCE_START + i], call->dtype);
        else
            a.terms[i] = gpu_operand_of(&call->arrays[TL_SEQUENCE_START + i]);
    }
    return gpu_launch_threads(launch, GPU_I64,
                              call->dtype == TL_I64 ? GPU_INTEGER_SEQUENCE : GPU_REAL_SEQUENCE,
                              a.count, &a);
}

tl_status gpu_random(const tl_cuda_launch *launch, const tl_kernel_call *call)
{
    gpu_random_args a = {gpu_operand_of(call->arrays), *(const tl_random_params *)call->params};
    gpu_variant variant = gpu_variant_of(call);
    gpu_walk_arrays(&a.walk, call->arrays, 1, GPU_IN_ROW_MAJOR_ORDER);
    int64_t threads =
        tl_divide_up(a.walk.total, tl_elements_per_block(a.params.distribution, call->dtype));
    bool packs =
        variant == GPU_F32 && can_store_packs(a.out.dtype) && gpu_lies_in_packs(&a.walk, 0, a.out);
    if (packs)
        gpu_coarsen(&a.walk, GPU_PACK);
    return gpu_launch_threads(launch, variant, packs ? GPU_RANDOM_PACKED : GPU_RANDOM, threads, &a);
}

tl_status gpu_matmul(const tl_cuda_launch *launch, const tl_kernel_call *call)
{
    const tl_array *arrays = call->arrays, *out = &arrays[TL_MATMUL_OUT],
                   *left = &arrays[TL_MATMUL_A], *right = &arrays[TL_MATMUL_B];
    int columns = out->ndim - 1, rows = columns - 1;
    gpu_matmul_args a = {gpu_operand_of(out),   gpu_operand_of(left),
                         gpu_operand_of(right), gpu_operand_of(&arrays[TL_MATMUL_ADDEND]),
                         left->shape[columns],  left->strides[columns],
                         right->strides[rows]};
    for (int dim = columns; dim >= 0; dim--) {
        int64_t strides[GPU_MAX_OPERANDS] = {
            out->strides[dim], dim == columns ? 0 : left->strides[dim],
            dim == rows ? 0 : right->strides[dim],
            a.addend.data ? arrays[TL_MATMUL_ADDEND].strides[dim] : 0};
        gpu_add_axis(&a.walk, out->shape[dim], strides);
    }
    gpu_finish_walk(&a.walk, GPU_IN_MEMORY_ORDER);
    return gpu_launch_threads(launch, gpu_variant_holding(call->dtype, call), GPU_MATMUL,
                              a.walk.total, &a);
}
