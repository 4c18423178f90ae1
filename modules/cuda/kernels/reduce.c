/* Planning of the kernels that work along dimensions: reductions, softmax, scans and sorts. */
#include "kernel/softmax.h"
#include "kernels/plan.h"

enum {
    MAX_SCAN_SPLITS = 256,    /* each thread sums the splits before its own */
    MIN_TERMS_FOR_WORDS = 32, /* fewer would leave most of a thread group idle */
    FLOAT_KEY_LOW_BIT = 29,   /* the bits below are equal in all keys of float32 */
};

/* Floating-point totals of integers and of float64 use the float64 variant, to lose no
 * precision. */
static gpu_variant accumulating_variant(const tl_kernel_call *call, tl_dtype in, bool is_exact)
{
    bool fits_float = tl_compute_dtype(in) == TL_F32;
    return gpu_variant_for(is_exact     ? TL_I64
                           : fits_float ? TL_F32
                                        : TL_F64,
                           gpu_needs_index64(call));
}

static tl_status sum_words(const tl_cuda_launch *launch, gpu_reduce_args *a, gpu_packing packing)
{
    gpu_plan_wave(launch, &a->nest, packing, a->in.dtype, GPU_SPLIT);
    TL_TRY(gpu_reserve_sums(launch, &a->nest, a->in.dtype));
    return gpu_launch_blocks(launch, GPU_F32_WORDS,
                             gpu_word_kernel(GPU_REDUCE_WORDS_F16, a->in.dtype),
                             gpu_blocks_of(&a->nest.thread_groups), a);
}

tl_status gpu_reduce(const tl_cuda_launch *launch, const tl_kernel_call *call)
{
    const tl_array *out = &call->arrays[0], *in = &call->arrays[1], operands[] = {*in, *out};
    tl_reduce_function function = ((const tl_reduce_params *)call->params)->function;
    bool is_exact = call->dtype == TL_I64 && !tl_is_floating(in->dtype) &&
                    function != TL_REDUCE_MEAN && function != TL_REDUCE_NORM2;
    gpu_variant variant = accumulating_variant(call, in->dtype, is_exact);
    gpu_reduce_args a = {gpu_operand_of(out), gpu_operand_of(in), function, in->numel / out->numel};
    gpu_loop_nest *nest = &a.nest;
    for (int dim = in->ndim - 1; dim >= 0; dim--)
        gpu_add_dimension(out->shape[dim] == 1 ? &nest->terms : &nest->outputs, in, dim, operands,
                          2);
    gpu_finish_walk(&nest->outputs, GPU_IN_MEMORY_ORDER);
    gpu_finish_walk(&nest->terms, GPU_IN_MEMORY_ORDER);
    bool is_sum = function == TL_REDUCE_SUM || function == TL_REDUCE_MEAN;
    bool is_long = a.count >= MIN_TERMS_FOR_WORDS;
    gpu_packing packing =
        variant == GPU_F32 && is_sum && is_long ? gpu_word_packing(nest, &a.in, 1) : GPU_UNPACKED;
    if (packing)
        return sum_words(launch, &a, packing);
    gpu_plan_loop_nest(launch, nest, 0, &a.in, variant == GPU_F32, GPU_SPLIT);
    bool has_ranges = variant == GPU_F64 && function == TL_REDUCE_NORM2;
    int rows = has_ranges ? GPU_SQUARE_RANGES : nest->packing ? GPU_PACK : 1;
    TL_TRY(gpu_reserve_partials(launch, &nest->thread_groups, rows));
    gpu_kernel kernel = !nest->packing        ? GPU_REDUCE
                        : in->dtype == TL_F32 ? GPU_REDUCE_PACKED_F32
                        : in->dtype == TL_F16 ? GPU_REDUCE_PACKED_F16
                                              : GPU_REDUCE_PACKED_BF16;
    return gpu_launch_blocks(launch, variant, kernel, gpu_blocks_of(&nest->thread_groups), &a);
}

tl_status gpu_reduce_array(const tl_cuda_launch *launch, tl_reduce_function function, tl_array out,
                           tl_array in)
{
    return gpu_reduce(launch,
                      &(tl_kernel_call){TL_KERNEL_REDUCE, in.dtype, 1, 2, (tl_array[]){out, in},
                                        &(tl_reduce_params){function}});
}

/* The last array is an input with whole lines, and its layout decides that of the thread groups. */
static void plan_lines(const tl_cuda_launch *launch, const tl_kernel_call *call, int dim,
                       gpu_sharing sharing, gpu_line_args *a)
{
    int last = call->array_count - 1;
    for (int k = 0; k <= last; k++)
        a->arrays[k] = gpu_operand_of(&call->arrays[k]);
    gpu_walk_lines(&a->nest, &call->arrays[last], dim, call->arrays, call->array_count);
    gpu_plan_loop_nest(launch, &a->nest, last, NULL, 0, sharing);
}

tl_status gpu_arg_extreme(const tl_cuda_launch *launch, const tl_kernel_call *call)
{
    const tl_along_params *params = call->params;
    gpu_line_args a = {.largest = params->largest};
    plan_lines(launch, call, params->dim, GPU_SPLIT, &a);
    TL_TRY(gpu_reserve_partials(launch, &a.nest.thread_groups, 2));
    return gpu_launch_blocks(launch, gpu_variant_holding(call->arrays[TL_SELECT_IN].dtype, call),
                             GPU_ARG_EXTREME, gpu_blocks_of(&a.nest.thread_groups), &a);
}

tl_status gpu_softmax(const tl_cuda_launch *launch, const tl_kernel_call *call)
{
    const tl_softmax_params *params = call->params;
    gpu_line_args a = {.is_log = params->is_log};
    plan_lines(launch, call, params->dim, GPU_WHOLE, &a);
    gpu_kernel kernel = call->id == TL_KERNEL_SOFTMAX ? GPU_SOFTMAX : GPU_SOFTMAX_GRAD;
    return gpu_launch_blocks(launch, gpu_variant_of(call), kernel,
                             gpu_blocks_of(&a.nest.thread_groups), &a);
}

/* `a` is the kernel's argument, or the first member of it. */
static tl_status launch_scan(const tl_cuda_launch *launch, gpu_variant variant, gpu_kernel kernel,
                             gpu_scan_args *a)
{
    gpu_thread_groups *thread_groups = &a->nest.thread_groups;
    gpu_plan_loop_nest(launch, &a->nest, 0, NULL, 0, GPU_SPLIT);
    int64_t splits = tl_imin(thread_groups->splits.value, MAX_SCAN_SPLITS);
    a->chunk = tl_round_up(tl_divide_up(thread_groups->terms, splits),
                           GPU_ITEMS << thread_groups->size_bits);
    thread_groups->splits = gpu_divisor_of(tl_divide_up(thread_groups->terms, a->chunk));
    TL_TRY(gpu_reserve_partials(launch, thread_groups, 1));
    a->only_totals = true;
    if (thread_groups->partials)
        TL_TRY(gpu_launch_blocks(launch, variant, kernel, gpu_blocks_of(thread_groups), a));
    a->only_totals = false;
    return gpu_launch_blocks(launch, variant, kernel, gpu_blocks_of(thread_groups), a);
}

tl_status gpu_cumsum(const tl_cuda_launch *launch, const tl_kernel_call *call)
{
    const tl_array *out = &call->arrays[0], *in = &call->arrays[1];
    gpu_scan_args a = {gpu_operand_of(out), gpu_operand_of(in)};
    gpu_walk_lines(&a.nest, in, ((const tl_along_params *)call->params)->dim,
                   (tl_array[]){*in, *out}, 2);
    return launch_scan(launch, accumulating_variant(call, in->dtype, call->dtype == TL_I64),
                       GPU_CUMSUM, &a);
}

tl_status gpu_nonzero(const tl_cuda_launch *launch, const tl_kernel_call *call)
{
    const tl_array *out = &call->arrays[0], *in = &call->arrays[1];
    gpu_nonzero_args a = {{gpu_operand_of(out), gpu_operand_of(in)},
                          in->ndim,
                          out->shape[0],
                          {out->strides[0], out->strides[1]}};
    for (int dim = 0; dim < in->ndim; dim++)
        a.shape[dim] = gpu_divisor_of(in->shape[dim]);
    gpu_finish_walk(&a.scan.nest.outputs, GPU_IN_ROW_MAJOR_ORDER);
    gpu_walk_arrays(&a.scan.nest.terms, in, 1, GPU_IN_ROW_MAJOR_ORDER);
    return launch_scan(launch, GPU_I64, GPU_NONZERO, &a.scan);
}

static tl_status launch_on_pairs(const tl_cuda_launch *launch, gpu_kernel kernel, int64_t threads,
                                 const gpu_pairs *pairs, gpu_sort_args *a)
{
    a->keys = pairs->keys[0];
    a->numbers = pairs->numbers[0];
    return gpu_launch_threads(launch, GPU_I64, kernel, threads, a);
}

/* A segmented sort: all lines are sorted together by value, then stably by line number. */
static tl_status sort_long_lines(const tl_cuda_launch *launch, gpu_sort_args *a)
{
    int64_t lines = a->lines.total;
    gpu_pairs pairs;
    TL_TRY(gpu_reserve_pairs(launch, lines * a->length.value, &pairs));
    TL_TRY(launch_on_pairs(launch, GPU_KEY_BY_VALUE, pairs.count, &pairs, a));
    TL_TRY(gpu_sort_pairs(launch, &pairs,
                          tl_compute_dtype(a->in.dtype) == TL_F32 ? FLOAT_KEY_LOW_BIT : 0, 64));
    if (lines > 1) {
        TL_TRY(launch_on_pairs(launch, GPU_KEY_BY_LINE, pairs.count, &pairs, a));
        TL_TRY(gpu_sort_pairs(launch, &pairs, 0, gpu_bits_for(lines)));
    }
    return launch_on_pairs(launch, GPU_GATHER_SORTED, lines * a->wanted.value, &pairs, a);
}

tl_status gpu_sort(const tl_cuda_launch *launch, const tl_kernel_call *call)
{
    const tl_along_params *params = call->params;
    const tl_array *values = &call->arrays[TL_SELECT_VALUES],
                   *indices = &call->arrays[TL_SELECT_INDICES], *in = &call->arrays[TL_SELECT_IN];
    int dim = params->dim;
    gpu_sort_args a = {gpu_operand_of(values),
                       gpu_operand_of(indices),
                       gpu_operand_of(in),
                       {values->strides[dim], indices->strides[dim], in->strides[dim]},
                       gpu_divisor_of(in->shape[dim]),
                       gpu_divisor_of(values->shape[dim]),
                       params->largest};
    gpu_loop_nest nest = {0};
    gpu_walk_lines(&nest, in, dim, call->arrays, TL_SELECT_ARRAYS);
    a.lines = nest.outputs;
    if (a.length.value > GPU_MAX_BLOCK_SORT)
        return sort_long_lines(launch, &a);
    a.lines_in_block = GPU_MAX_BLOCK_SORT / (int)a.length.value;
    return gpu_launch_blocks(launch, GPU_I64, GPU_SORT_IN_BLOCK,
                             tl_divide_up(a.lines.total, a.lines_in_block), &a);
}
