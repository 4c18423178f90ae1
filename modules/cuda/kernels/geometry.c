/* Planning of walks, thread groups and volumes. */
#include "kernels/plan.h"

enum {
    CACHE_LINE_BITS = 3, /* eight threads with packs read one cache line */
    TERMS_IN_THREAD =
        8, /* fewer would not amortise a thread's setup and its share of the reduction */
    SPLITS_IN_THREAD = 8, /* max partial results for each thread of a tile's last block */
};

/* Granlund and Montgomery's division by invariant integers (1994). */
gpu_divisor gpu_divisor_of(int64_t value)
{
    if (value > INT32_MAX)
        return (gpu_divisor){value};
    int shift = gpu_bits_for(value);
    uint64_t excess = (UINT64_C(1) << shift) - (uint64_t)value;
    return (gpu_divisor){value, (uint32_t)((excess << 32) / (uint64_t)value + 1), (uint32_t)shift};
}

void gpu_add_axis(gpu_walk *walk, int64_t size, const int64_t strides[GPU_MAX_OPERANDS])
{
    if (size == 1)
        return;
    gpu_axis *axis = &walk->axes[walk->ndim++];
    axis->size.value = size;
    memcpy(axis->strides, strides, sizeof axis->strides);
}

void gpu_add_dimension(gpu_walk *walk, const tl_array *like, int dim, const tl_array *arrays,
                       int count)
{
    int64_t strides[GPU_MAX_OPERANDS] = {0};
    for (int k = 0; k < count; k++) {
        int own = dim - (like->ndim - arrays[k].ndim);
        if (own >= 0 && arrays[k].shape[own] > 1)
            strides[k] = arrays[k].strides[own];
    }
    gpu_add_axis(walk, like->shape[dim], strides);
}

static bool belongs_inside(const gpu_axis *axis, const gpu_axis *other)
{
    for (int k = 0; k < GPU_MAX_OPERANDS; k++) {
        int64_t own = tl_iabs(axis->strides[k]), theirs = tl_iabs(other->strides[k]);
        if (own && theirs && own != theirs)
            return own < theirs;
    }
    return false;
}

static void sort_axes(gpu_walk *walk)
{
    for (int i = 1; i < walk->ndim; i++) {
        gpu_axis axis = walk->axes[i];
        int at = i;
        for (; at > 0 && belongs_inside(&axis, &walk->axes[at - 1]); at--)
            walk->axes[at] = walk->axes[at - 1];
        walk->axes[at] = axis;
    }
}

static bool continues(const gpu_axis *outer, const gpu_axis *inner)
{
    for (int k = 0; k < GPU_MAX_OPERANDS; k++)
        if (outer->strides[k] != inner->strides[k] * inner->size.value)
            return false;
    return true;
}

void gpu_finish_walk(gpu_walk *walk, gpu_order order)
{
    if (order == GPU_IN_MEMORY_ORDER)
        sort_axes(walk);
    if (walk->ndim == 0)
        walk->axes[walk->ndim++] = (gpu_axis){{1}};
    int last = 0;
    for (int i = 1; i < walk->ndim; i++) {
        if (continues(&walk->axes[i], &walk->axes[last]))
            walk->axes[last].size.value *= walk->axes[i].size.value;
        else
            walk->axes[++last] = walk->axes[i];
    }
    walk->ndim = last + 1;
    walk->total = 1;
    for (int i = 0; i < walk->ndim; i++) {
        walk->axes[i].size = gpu_divisor_of(walk->axes[i].size.value);
        walk->total *= walk->axes[i].size.value;
    }
}

void gpu_walk_arrays(gpu_walk *walk, const tl_array *arrays, int count, gpu_order order)
{
    for (int dim = arrays->ndim - 1; dim >= 0; dim--)
        gpu_add_dimension(walk, arrays, dim, arrays, count);
    gpu_finish_walk(walk, order);
}

bool gpu_is_aligned(const gpu_walk *walk, int first, int k, gpu_operand operand, int64_t bytes)
{
    uint64_t bits = (uintptr_t)operand.data;
    for (int i = first; i < walk->ndim; i++)
        bits |= (uint64_t)walk->axes[i].strides[k] * tl_element_bytes(operand.dtype);
    return (bits & (uint64_t)(bytes - 1)) == 0;
}

static int64_t pack_bytes(tl_dtype dtype)
{
    return GPU_PACK * (int64_t)tl_element_bytes(dtype);
}

bool gpu_lies_in_packs(const gpu_walk *walk, int k, gpu_operand operand)
{
    return walk->axes[0].size.value % GPU_PACK == 0 && walk->axes[0].strides[k] == 1 &&
           gpu_is_aligned(walk, 1, k, operand, pack_bytes(operand.dtype));
}

void gpu_coarsen(gpu_walk *walk, int width)
{
    walk->axes[0].size = gpu_divisor_of(walk->axes[0].size.value / width);
    walk->total /= width;
    for (int k = 0; k < GPU_MAX_OPERANDS; k++)
        walk->axes[0].strides[k] *= width;
}

static int64_t output_tiles_of(const gpu_thread_groups *thread_groups)
{
    return tl_divide_up(thread_groups->outputs, GPU_THREADS >> thread_groups->size_bits);
}

/* A column reduction gives a warp's width to adjacent outputs, or a cache line's if outputs are
 * few. A row reduction takes at least a cache line of terms. Either way, loads coalesce. */
static int thread_group_size_bits(const gpu_thread_groups *thread_groups, int64_t enough_blocks)
{
    int64_t useful = gpu_bits_for(tl_divide_up(thread_groups->terms, TERMS_IN_THREAD));
    if (!thread_groups->is_across)
        return (int)tl_imin(
            tl_imax(useful, tl_imin(CACHE_LINE_BITS, gpu_bits_for(thread_groups->terms))),
            GPU_THREAD_BITS);
    int64_t across = thread_groups->outputs >> GPU_WARP_BITS < enough_blocks &&
                             thread_groups->terms > GPU_THREADS
                         ? CACHE_LINE_BITS
                         : GPU_WARP_BITS;
    int64_t room = GPU_THREAD_BITS - tl_imin(across, gpu_bits_for(thread_groups->outputs));
    int64_t needed =
        gpu_bits_for(tl_divide_up(4 * enough_blocks * GPU_THREADS, thread_groups->outputs));
    return (int)tl_imin(tl_imin(useful, room), needed);
}

gpu_thread_groups gpu_plan_thread_groups(const tl_cuda_launch *launch, int64_t outputs,
                                         int64_t terms, bool is_across, gpu_sharing sharing)
{
    int64_t enough = gpu_enough_blocks(launch);
    gpu_thread_groups thread_groups = {outputs, terms, .is_across = is_across};
    thread_groups.size_bits = thread_group_size_bits(&thread_groups, enough);
    int64_t tiles = output_tiles_of(&thread_groups), size = 1 << thread_groups.size_bits,
            splits = 1;
    int64_t useful = tl_imax(terms / (size * TERMS_IN_THREAD), 1);
    /* Splits round down: a few blocks beyond one wave would double the time. */
    if (sharing == GPU_SPLIT && tiles <= GPU_COUNTERS)
        splits = tl_imin(tl_imin(useful, size * SPLITS_IN_THREAD), enough / tiles);
    else if (sharing == GPU_ELEMENTWISE)
        splits = tl_imin(useful, 16 * enough / tiles);
    thread_groups.splits = gpu_divisor_of(tl_imax(splits, 1));
    return thread_groups;
}

int64_t gpu_blocks_of(const gpu_thread_groups *thread_groups)
{
    return output_tiles_of(thread_groups) * thread_groups->splits.value;
}

tl_status gpu_reserve_partials(const tl_cuda_launch *launch, gpu_thread_groups *thread_groups,
                               int rows)
{
    if (thread_groups->splits.value == 1)
        return TL_OK;
    int64_t accumulators =
        gpu_blocks_of(thread_groups) * rows * (GPU_THREADS >> thread_groups->size_bits);
    thread_groups->partials = gpu_scratch(launch, accumulators, sizeof(gpu_accumulator));
    return thread_groups->partials ? TL_OK : TL_ERR_MEMORY;
}

void gpu_plan_loop_nest(const tl_cuda_launch *launch, gpu_loop_nest *nest, int k,
                        const gpu_operand *packed, int packed_count, gpu_sharing sharing)
{
    int64_t output_step = tl_iabs(nest->outputs.axes[0].strides[k]);
    int64_t term_step = tl_iabs(nest->terms.axes[0].strides[k]);
    bool is_across = nest->terms.total == 1 || (output_step && output_step < term_step);
    gpu_walk *inner = is_across ? &nest->outputs : &nest->terms;
    const gpu_walk *outer = is_across ? &nest->terms : &nest->outputs;
    bool packs = packed_count > 0;
    for (int i = 0; i < packed_count; i++)
        packs &= !packed[i].data ||
                 (gpu_lies_in_packs(inner, i, packed[i]) &&
                  gpu_is_aligned(outer, 0, i, packed[i], pack_bytes(packed[i].dtype)));
    if (packs)
        gpu_coarsen(inner, GPU_PACK);
    nest->packing = !packs ? GPU_UNPACKED : is_across ? GPU_PACKED_OUTPUTS : GPU_PACKED_TERMS;
    nest->thread_groups =
        gpu_plan_thread_groups(launch, nest->outputs.total, nest->terms.total, is_across, sharing);
}

void gpu_walk_lines(gpu_loop_nest *nest, const tl_array *like, int dim, const tl_array *arrays,
                    int count)
{
    for (int d = like->ndim - 1; d >= 0; d--)
        gpu_add_dimension(d == dim ? &nest->terms : &nest->outputs, like, d, arrays, count);
    gpu_finish_walk(&nest->outputs, GPU_IN_MEMORY_ORDER);
    gpu_finish_walk(&nest->terms, GPU_IN_MEMORY_ORDER);
}

gpu_volume gpu_volume_of(const tl_array *array)
{
    gpu_volume volume = {array->data, array->dtype};
    if (!array->data)
        return volume;
    volume.is_packed = array->shape[1] % GPU_PACK == 0 && array->strides[1] == 1 &&
                       (uintptr_t)array->data % 16 == 0;
    for (int dim = 0; dim < 5; dim++) {
        volume.strides[dim] = array->shape[dim] > 1 ? array->strides[dim] : 0;
        volume.is_packed &= dim == 1 || volume.strides[dim] % GPU_PACK == 0;
    }
    return volume;
}

gpu_extents gpu_extents_of(const int64_t sizes[3])
{
    return (gpu_extents){
        {gpu_divisor_of(sizes[0]), gpu_divisor_of(sizes[1]), gpu_divisor_of(sizes[2])}};
}

bool gpu_has_channels_last(const tl_array *array)
{
    int64_t step = tl_iabs(array->strides[1]);
    for (int dim = 2; dim < array->ndim; dim++)
        if (array->shape[dim] > 1 && tl_iabs(array->strides[dim]) <= step)
            return false;
    return array->shape[1] > 1;
}

gpu_voxels gpu_voxels_of(const int64_t shape[5], int run_length, bool is_channels_last)
{
    int64_t runs = tl_divide_up(shape[1], run_length);
    return (gpu_voxels){gpu_extents_of(shape + 2),
                        gpu_divisor_of(runs),
                        shape[0] * runs * shape[2] * shape[3] * shape[4],
                        shape[1],
                        run_length,
                        is_channels_last};
}
