/* The indices of nonzero elements. Their positions in row-major order are gathered without
 * branches, and then divided into indices in vectors of float64. */
#include "cpu/copy/copy.h"
#include "cpu/install.h"
#include "cpu/simd/elementary.h"
#include "tensor/iterator.h"

enum { CHUNK = 1024, WORD = sizeof(uint64_t) };

/* Appends to `hits`, and returns their new number. `truths` is padded with zeros to a word. */
static int64_t gather(real_bits *hits, int64_t found, const uint8_t *truths, int64_t count,
                      int64_t position)
{
    for (int64_t i = 0; i < count; i += WORD) {
        uint64_t word;
        memcpy(&word, truths + i, WORD);
        if (word == 0)
            continue;
#pragma GCC unroll 8
        for (int k = 0; k < WORD; k++) {
            hits[found] = (real_bits)(position + i + k);
            found += truths[i + k] != 0;
        }
    }
    return found;
}

/* Writes rows from `first` on, as far as the output has them. Destroys `hits`. */
static void write_indices(const tl_array *out, const tl_array *in, int64_t first, real_bits *hits,
                          int64_t count)
{
    real_bits indices[2 * CHUNK + LANES];
    count = tl_imin(count, out->shape[0] - first);
    for (int dim = in->ndim - 1; dim >= 0 && count > 0; dim--) {
        const real size = (real)in->shape[dim], inverse = 1 / size;
        for (int64_t i = 0; dim > 0 && i < count; i += LANES) {
            ivec position = (ivec)vec_load((const real *)hits + i);
            vec middle = __builtin_convertvector(position, vec) + (real)0.5;
            ivec quotient = __builtin_convertvector(middle * inverse, ivec);
            vec_store((real *)indices + i, (vec)(position - quotient * (real_bits)in->shape[dim]));
            vec_store((real *)hits + i, (vec)quotient);
        }
        int64_t *column = (int64_t *)out->data + first * out->strides[0] + dim * out->strides[1];
        tl_plane to = {(char *)column, out->strides[0] * WORD, 0, TL_I64};
        tl_plane from = {(char *)(dim > 0 ? indices : hits), sizeof(real), 0, INTEGER_DTYPE};
        TL_TUNED(tl_copy_plane)(to, from, count, 1);
    }
}

static tl_status nonzero(const tl_kernel_call *call)
{
    const tl_array *out = &call->arrays[0], *in = &call->arrays[1];
    if (in->numel < CHUNK || in->numel > INT64_C(1) << 48)
        return tl_cpu_run_reference(call);
    real_bits hits[2 * CHUNK + LANES] = {0};
    uint8_t truths[CHUNK + WORD];
    int64_t written = 0, found = 0;
    tl_iterator it;
    tl_iterator_init(&it, in, 1, TL_IN_ROW_MAJOR_ORDER);
    for (tl_cursor row = tl_cursor_over(&it, 0, it.total); tl_cursor_next(&row);) {
        for (int64_t done = 0; done < row.length; done += CHUNK) {
            int64_t count = tl_imin(CHUNK, row.length - done), stride = it.strides[0][0];
            tl_plane from = {row.data[0] + done * stride, stride, 0, in->dtype};
            TL_TUNED(tl_copy_plane)((tl_plane){(char *)truths, 1, 0, TL_BOOL}, from, count, 1);
            memset(truths + count, 0, WORD);
            found = gather(hits, found, truths, count, row.position + done);
            if (found >= CHUNK) {
                write_indices(out, in, written, hits, found);
                written += found;
                found = 0;
            }
        }
    }
    write_indices(out, in, written, hits, found);
    return TL_OK;
}

void TL_TUNED(tl_install_nonzero)(tl_cpu_kernels *kernels)
{
    for (tl_dtype dtype = TL_BOOL; TL_PRECISION == 64 && tl_is_dtype(dtype); dtype++)
        kernels->tuned[TL_KERNEL_NONZERO][dtype] = nonzero;
}
