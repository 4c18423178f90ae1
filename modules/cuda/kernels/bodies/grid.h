/* Grid sampling. A thread finds the taps of one point, and takes its channels four at a time. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_GRID_H
#define TALLOW_CUDA_KERNELS_BODIES_GRID_H

#include "kernel/grid_formulas.h"
#include "kernels/bodies/memory.h"

/* Constant in the specialised copy, whose loops then unroll. */
typedef struct {
    int rank, taps; /* taps along each axis */
} grid_form;

GPU_INLINE grid_form grid_form_of(const gpu_grid_args *a)
{
    grid_form form = {a->rank, tl_grid_tap_count(a->params.mode)};
    return form;
}

GPU_INLINE grid_form bilinear(void)
{
    grid_form form = {2, 2};
    return form;
}

GPU_INLINE int tap_count(grid_form form)
{
    return form.taps * form.taps * (form.rank == 3 ? form.taps : 1);
}

typedef struct {
    gpu_coords where;

    tl_real start;          /* of every sum: 0, or NaN if a coordinate is NaN */
    gpu_index pixels[3][4]; /* by coordinate: x, y, z */
    tl_real weights[3][4], slopes[3][4];
} grid_point;

GPU_INLINE gpu_index coordinate_offset(const gpu_volume *grid, const gpu_coords *where, int k)
{
    gpu_index rest[3] = {where->at[1], where->at[2], k};
    return gpu_offset_in(grid, where->lead, where->at[0], rest);
}

GPU_INLINE void find_point(const gpu_grid_args *a, gpu_index number, grid_form form, grid_point *p)
{
    p->where = gpu_coords_of(&a->points, number);

    GPU_UNROLLED
    for (int k = 0; k < 3; k++) {
        tl_grid_taps taps = {{0}, {1}, {0}};
        if (k < form.rank) {
            double coordinate =
                (double)gpu_volume_at(&a->grid, coordinate_offset(&a->grid, &p->where, k));
            taps = tl_grid_taps_along(&a->params, coordinate, a->input[2 - k], form.taps,
                                      GPU_VARIANT_DTYPE == TL_F32);
        }
        GPU_UNROLLED
        for (int i = 0; i < 4; i++) {
            p->pixels[k][i] = (gpu_index)taps.pixels[i];
            p->weights[k][i] = (tl_real)taps.weights[i];
            p->slopes[k][i] = (tl_real)taps.slopes[i];
        }
    }
    p->start = 0 * (p->weights[0][0] + p->weights[1][0] + p->weights[2][0]);
}

typedef struct {
    bool is_inside;
    gpu_index at[3];
    tl_real weight, slopes[3];
} grid_tap;

GPU_INLINE grid_tap tap_numbered(const grid_point *p, int number, grid_form form)
{
    int bits = form.taps / 2, mask = form.taps - 1;
    int x = number & mask, y = number >> bits & mask, z = number >> 2 * bits;
    tl_real across = p->weights[0][x], down = p->weights[1][y], deep = p->weights[2][z];
    grid_tap tap = {(p->pixels[0][x] | p->pixels[1][y] | p->pixels[2][z]) >= 0,
                    {p->pixels[2][z], p->pixels[1][y], p->pixels[0][x]},
                    deep * down * across,
                    {deep * down * p->slopes[0][x], deep * p->slopes[1][y] * across,
                     p->slopes[2][z] * down * across}};
    return tap;
}

GPU_INLINE int channels_from(const gpu_grid_args *a, gpu_index channel)
{
    return (int)gpu_min(GPU_PACK, (gpu_index)a->channels - channel);
}

GPU_INLINE void grid_sample(const gpu_grid_args *a, gpu_index number, grid_form form)
{
    if (number >= (gpu_index)(a->samples * a->sample_points))
        return;
    grid_point p;
    find_point(a, number, form, &p);
    GPU_ROLLED
    for (gpu_index channel = 0; channel < (gpu_index)a->channels; channel += GPU_PACK) {
        int count = channels_from(a, channel);
        gpu_pack sums = gpu_splat((gpu_number)p.start);
        GPU_UNROLLED
        for (int i = 0; i < tap_count(form); i++) {
            grid_tap tap = tap_numbered(&p, i, form);
            if (tap.is_inside)
                gpu_add_weighted(
                    &sums, (gpu_number)tap.weight,
                    gpu_load_channels(&a->x, gpu_offset_in(&a->x, p.where.lead, channel, tap.at),
                                      count));
        }
        gpu_store_channels(&a->y, gpu_offset_in(&a->y, p.where.lead, channel, p.where.at), count,
                           sums);
    }
}

/* Adds to dx if there is one, and to the point's own gradient if there is a dgrid. */
GPU_INLINE void differentiate_channels(const gpu_grid_args *a, const grid_point *p,
                                       gpu_index channel, grid_form form, tl_real dpoint[3])
{
    int count = channels_from(a, channel);
    gpu_index sample = p->where.lead;
    gpu_pack dy =
        gpu_load_channels(&a->y, gpu_offset_in(&a->y, sample, channel, p->where.at), count);
    GPU_UNROLLED
    for (int i = 0; i < tap_count(form); i++) {
        grid_tap tap = tap_numbered(p, i, form);
        if (tap.is_inside && a->dx.data)
            gpu_add_to_channels(&a->dx, gpu_offset_in(&a->dx, sample, channel, tap.at), count,
                                (gpu_number)tap.weight, dy);
        if (!tap.is_inside || !a->dgrid.data)
            continue;
        gpu_pack x = gpu_load_channels(&a->x, gpu_offset_in(&a->x, sample, channel, tap.at), count);
        tl_real dweight = 0;
        GPU_UNROLLED
        for (int lane = 0; lane < GPU_PACK; lane++)
            dweight += lane < count ? (tl_real)(dy.lanes[lane] * x.lanes[lane]) : 0;
        GPU_UNROLLED
        for (int k = 0; k < 3; k++)
            dpoint[k] = fma(dweight, tap.slopes[k], dpoint[k]);
    }
}

GPU_INLINE void grid_sample_grad(const gpu_grid_args *a, gpu_index number, grid_form form)
{
    if (number >= (gpu_index)(a->samples * a->sample_points))
        return;
    grid_point p;
    find_point(a, number, form, &p);
    tl_real dpoint[3] = {p.start, p.start, p.start};
    GPU_ROLLED
    for (gpu_index channel = 0; channel < (gpu_index)a->channels; channel += GPU_PACK)
        differentiate_channels(a, &p, channel, form, dpoint);
    GPU_UNROLLED
    for (int k = 0; k < 3; k++)
        if (k < form.rank && a->dgrid.data)
            ((tl_real *)a->dgrid.data)[coordinate_offset(&a->dgrid, &p.where, k)] =
                form.taps == 1 ? 0 : dpoint[k];
}

/* Only dx. A thread takes every point of a sample for its channels, so that no other adds there. */
GPU_INLINE void grid_sample_grad_in_order(const gpu_grid_args *a, gpu_index number)
{
    gpu_index runs = ((gpu_index)a->channels + GPU_PACK - 1) / GPU_PACK, sample = number / runs;
    gpu_index points = (gpu_index)a->sample_points;
    GPU_ROLLED
    for (gpu_index i = 0; i < points && sample < (gpu_index)a->samples; i++) {
        grid_point p;
        tl_real unused[3] = {0};
        find_point(a, sample * points + i, grid_form_of(a), &p);
        differentiate_channels(a, &p, number % runs * GPU_PACK, grid_form_of(a), unused);
    }
}

#endif
