/* Counting by bins. The bins of a chunk are found in vectors, and then counted one by one. */
#include "cpu/copy/copy.h"
#include "cpu/install.h"
#include "cpu/simd/elementary.h"
#include "kernel/reduce.h"
#include "tensor/iterator.h"

enum { CHUNK = 512 };

/* Replaces each value by its bin, or by -1. */
static void find_bins(vec *values, int64_t count, const tl_histogram_params *range, int64_t bins)
{
    const real low = (real)range->low, high = (real)range->high,
               width = (real)(range->high - range->low), scale = (real)bins;
    for (int64_t i = 0; i * LANES < count; i++) {
        vec x = values[i], place = vec_max((x - low) * scale / width, vec_splat(0));
        ivec bin = __builtin_convertvector(vec_min(place, vec_splat(scale - 1)), ivec);
        values[i] = (vec)(bin | ~((x >= low) & (x <= high)));
    }
}

static tl_status histogram(const tl_kernel_call *call)
{
    const tl_array *out = &call->arrays[0], *in = &call->arrays[1];
    const int64_t bins = out->numel;
    int64_t *counts = out->data;
    if (out->strides[0] != 1 || (call->dtype == TL_F32 && bins > 1 << FLT_MANT_DIG))
        return TL_ERR_UNSUPPORTED;
    memset(counts, 0, (size_t)bins * sizeof *counts);
    union {
        vec vectors[CHUNK / LANES];
        real_bits bins[CHUNK];
    } chunk = {0};
    tl_iterator it;
    tl_iterator_init(&it, in, 1, TL_IN_MEMORY_ORDER);
    for (tl_cursor row = tl_cursor_over(&it, 0, it.total); tl_cursor_next(&row);) {
        for (int64_t done = 0; done < row.length; done += CHUNK) {
            int64_t count = tl_imin(CHUNK, row.length - done), stride = it.strides[0][0];
            tl_plane to = {(char *)&chunk, sizeof(real), 0, call->dtype};
            tl_plane from = {row.data[0] + done * stride, stride, 0, in->dtype};
            TL_TUNED(tl_copy_plane)(to, from, count, 1);
            if (call->dtype == REAL_DTYPE)
                find_bins(chunk.vectors, count, call->params, bins);
#pragma GCC unroll 4
            for (int64_t i = 0; i < count; i++)
                if ((uint64_t)chunk.bins[i] < (uint64_t)bins)
                    counts[chunk.bins[i]]++;
        }
    }
    return TL_OK;
}

void TL_TUNED(tl_install_histogram)(tl_cpu_kernels *kernels)
{
    kernels->tuned[TL_KERNEL_HISTOGRAM][REAL_DTYPE] = histogram;
    if (TL_PRECISION == 64)
        kernels->tuned[TL_KERNEL_HISTOGRAM][TL_I64] = histogram;
}
