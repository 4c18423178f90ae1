/* Planning for the kernels that move 16-byte words, and for the sums of bodies/sums.h. */
#include "kernels/plan.h"

enum {
    SECTOR_BITS = 1,     /* two threads with words read the least that memory delivers */
    CACHE_LINE_BITS = 3, /* and eight read a cache line */
    TERMS_IN_THREAD = 8, /* fewer would not amortise a thread's setup and its share of the merge */
    TERMS_BEFORE_SPLIT = 16, /* in a thread; they take less time than a merge among blocks */
};

bool gpu_lies_in_words(const gpu_walk *walk, int k, gpu_operand operand)
{
    return walk->axes[0].size.value % gpu_lanes_in_word(operand.dtype) == 0 &&
           walk->axes[0].strides[k] == 1 && gpu_is_aligned(walk, 1, k, operand, GPU_WORD_BYTES);
}

bool gpu_has_channels_in_words(const tl_array *array, int lanes)
{
    bool has = array->shape[1] % lanes == 0 && array->strides[1] == 1 &&
               (uintptr_t)array->data % GPU_WORD_BYTES == 0;
    for (int dim = 0; dim < array->ndim; dim++)
        has &= dim == 1 || array->shape[dim] == 1 || array->strides[dim] % lanes == 0;
    return has;
}

/* Whether the first operand's outputs lie closer together than its terms. */
static bool is_across(const gpu_loop_nest *nest)
{
    int64_t output_step = tl_iabs(nest->outputs.axes[0].strides[0]);
    return nest->terms.total == 1 ||
           (output_step && output_step < tl_iabs(nest->terms.axes[0].strides[0]));
}

gpu_packing gpu_word_packing(const gpu_loop_nest *nest, const gpu_operand *operands, int count)
{
    bool has_outputs = is_across(nest);
    const gpu_walk *inner = has_outputs ? &nest->outputs : &nest->terms;
    const gpu_walk *outer = has_outputs ? &nest->terms : &nest->outputs;
    for (int k = 0; k < count; k++)
        if (operands[k].data && !(gpu_lies_in_words(inner, k, operands[k]) &&
                                  gpu_is_aligned(outer, 0, k, operands[k], GPU_WORD_BYTES)))
            return GPU_UNPACKED;
    return has_outputs ? GPU_PACKED_OUTPUTS : GPU_PACKED_TERMS;
}

/* How many adjacent threads of a column reduction take adjacent outputs, in bits. The last block of
 * a tile merges all of its splits, so a reduction has narrow tiles, and narrower ones if it then
 * needs no splits at all. */
static int bits_across(const gpu_loop_nest *nest, gpu_sharing sharing)
{
    int64_t outputs = nest->outputs.total;
    int bits = GPU_WARP_BITS;
    if (nest->packing && sharing == GPU_SPLIT) {
        bool is_short = nest->terms.total <= (GPU_THREADS >> SECTOR_BITS) * TERMS_BEFORE_SPLIT;
        bits = is_short ? SECTOR_BITS : CACHE_LINE_BITS;
    }
    while (nest->packing && bits > CACHE_LINE_BITS &&
           tl_round_up(outputs, 1 << bits) > outputs + outputs / 8)
        bits--;
    return (int)tl_imin(bits, gpu_bits_for(outputs));
}

/* In bits. Thread groups shrink until all tiles fit in a wave, as far as loads still coalesce. A
 * tile has at most GPU_THREADS slots, so a word's lanes need as many ranks. */
static int thread_group_size(const gpu_loop_nest *nest, bool across, gpu_sharing sharing,
                             int64_t wave)
{
    int64_t terms = nest->terms.total;
    int64_t min = across ? gpu_bits_for(nest->packing ? GPU_MAX_LANES : 1)
                         : tl_imin(gpu_bits_for(terms), nest->packing ? 2 : CACHE_LINE_BITS);
    int64_t max = GPU_THREAD_BITS - (across ? bits_across(nest, sharing) : 0);
    int64_t bits = tl_imin(tl_imax(gpu_bits_for(tl_divide_up(terms, TERMS_IN_THREAD)), min), max);
    while (bits > (across ? GPU_THREAD_BITS - GPU_WARP_BITS : GPU_WARP_BITS) &&
           tl_divide_up(nest->outputs.total, GPU_THREADS >> bits) > wave)
        bits--;
    return (int)bits;
}

void gpu_plan_wave(const tl_cuda_launch *launch, gpu_loop_nest *nest, gpu_packing packing,
                   tl_dtype stored, gpu_sharing sharing)
{
    bool across = is_across(nest);
    nest->packing = packing;
    if (packing)
        gpu_coarsen(across ? &nest->outputs : &nest->terms, gpu_lanes_in_word(stored));
    int64_t wave =
        packing ? GPU_WORD_BLOCKS * (int64_t)launch->multiprocessors : gpu_enough_blocks(launch);
    int bits = thread_group_size(nest, across, sharing, wave);
    int64_t outputs = nest->outputs.total, terms = nest->terms.total;
    int64_t tiles = tl_divide_up(outputs, GPU_THREADS >> bits), share = terms >> bits;
    int64_t useful = sharing == GPU_ELEMENTWISE                            ? share / GPU_ITEMS
                     : share > TERMS_BEFORE_SPLIT && tiles <= GPU_COUNTERS ? share / TERMS_IN_THREAD
                                                                           : 1;
    /* Splits round down: a few blocks beyond one wave would double the time. */
    int64_t splits = tl_imax(tl_imin(useful, wave / tiles), 1);
    nest->thread_groups = (gpu_thread_groups){outputs, terms, bits, across, gpu_divisor_of(splits)};
}

tl_status gpu_reserve_sums(const tl_cuda_launch *launch, gpu_loop_nest *nest, tl_dtype stored)
{
    int lanes = nest->packing == GPU_PACKED_OUTPUTS ? gpu_lanes_in_word(stored) : 1;
    return gpu_reserve_partials(launch, &nest->thread_groups, 2 * lanes);
}
