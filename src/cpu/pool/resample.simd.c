/* Weighted sums over windows, which serve resampling and average pooling in both directions. */
#include "base/integers.h"
#include "cpu/install.h"
#include "cpu/pool/window_tiles.h"

/* One output's inputs. The counts repeat those of the taps, as constants where they are common. */
typedef struct {
    const real *first;
    const tl_taps *d, *h, *w;
    int64_t depth, height, width;
} receptive_field;

/* Each row is summed separately, which keeps a large window accurate. Sums start from -0, the
 * identity of addition. */
TL_INLINE void sum_field(vec sums[2], receptive_field f, const int64_t *strides, int64_t second)
{
    sums[0] = sums[1] = vec_splat(f.depth && f.height && f.width ? (real)-0.0 : 0);
    for (int64_t i = 0; i < f.depth; i++) {
#pragma GCC unroll 2
        for (int64_t j = 0; j < f.height; j++) {
            const real *row = f.first + i * strides[0] + j * strides[1];
            vec low = vec_splat((real)-0.0), high = low;
#pragma GCC unroll 2
            for (int64_t k = 0; k < f.width; k++, row += strides[2]) {
                vec weight = vec_splat((real)f.w->weights[k]);
                low = vec_fma(weight, vec_load(row), low);
                high = vec_fma(weight, vec_load(row + second), high);
            }
            vec weight = vec_splat((real)(f.d->weights[i] * f.h->weights[j]));
            sums[0] = vec_fma(weight, low, sums[0]);
            sums[1] = vec_fma(weight, high, sums[1]);
        }
    }
}

/* Two vectors of channels at a time. The last ones are shifted back to overlap their
 * predecessors. */
TL_INLINE void write_position(const tl_window_tile *tile, real *out, receptive_field f)
{
    const real *first = f.first;
    int64_t last = tile->channels - LANES;
    for (int64_t start = 0; start < tile->channels; start += 2 * LANES) {
        int64_t channel = tl_imin(start, last), second = tl_imin(start + LANES, last) - channel;
        vec sums[2];
        f.first = first + channel;
        sum_field(sums, f, tile->in.strides, second);
        if (tile->windows->divides) {
            vec divisor = vec_splat((real)(f.d->divisor * f.h->divisor * f.w->divisor));
            sums[0] /= divisor;
            sums[1] /= divisor;
        }
        vec_store(out + channel, sums[0]);
        vec_store(out + channel + second, sums[1]);
    }
}

static void sum_row(const tl_window_tile *whole, real *out, const tl_taps *d, const tl_taps *h)
{
    tl_window_tile tile = *whole;
    const tl_taps *w = tile.windows->axes[2] + tile.out.first[2];
    int64_t row =
        tl_tile_view_offset(&tile.in, 0, d->first) + tl_tile_view_offset(&tile.in, 1, h->first);
    int64_t flat_height = d->count == 1 ? h->count : 0;
    for (int64_t i = 0; i < tile.out.count[2]; i++, w++) {
        real *to = out + i * tile.out.strides[2];
        if (!d->count || !h->count || !w->count) {
            write_position(&tile, to, (receptive_field){tile.in.data, d, h, w});
            continue;
        }
        const real *first = tile.in.data + row + tl_tile_view_offset(&tile.in, 2, w->first);
        if (flat_height == 1 && w->count == 1)
            write_position(&tile, to, (receptive_field){first, d, h, w, 1, 1, 1});
        else if (flat_height == 2 && w->count == 2)
            write_position(&tile, to, (receptive_field){first, d, h, w, 1, 2, 2});
        else
            write_position(&tile, to,
                           (receptive_field){first, d, h, w, d->count, h->count, w->count});
    }
}

static void sum_tile(const tl_window_tile *tile)
{
    const tl_tile_view *out = &tile->out;
    for (int64_t i = 0; i < out->count[0]; i++)
        for (int64_t j = 0; j < out->count[1]; j++)
            sum_row(tile, out->data + i * out->strides[0] + j * out->strides[1],
                    &tile->windows->axes[0][out->first[0] + i],
                    &tile->windows->axes[1][out->first[1] + j]);
}

tl_status TL_TUNED(tl_run_weighted_windows)(const tl_kernel_call *call)
{
    return TL_TUNED(tl_run_windows)(call, sum_tile);
}

void TL_TUNED(tl_install_resample)(tl_cpu_kernels *kernels)
{
    kernels->tuned[TL_KERNEL_RESAMPLE][REAL_DTYPE] = TL_TUNED(tl_run_weighted_windows);
    kernels->tuned[TL_KERNEL_RESAMPLE_GRAD][REAL_DTYPE] = TL_TUNED(tl_run_weighted_windows);
    kernels->takes_half[TL_KERNEL_RESAMPLE] = kernels->takes_half[TL_KERNEL_RESAMPLE_GRAD] = true;
}
