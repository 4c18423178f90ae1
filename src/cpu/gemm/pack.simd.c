/* Packing and unpacking. Each move_*() function does both, chosen by a constant `is_packing`, and
 * move() picks one by the strides. pack.h has the layout. */
#include "cpu/gemm/pack.h"

#include "cpu/gemm/quads.h"

/* NHWC: contiguous channels move as whole vectors. */
TL_INLINE void move_vectors(const tl_runs *runs, planes p, bool is_packing)
{
    int64_t whole = p.channels / LANES * LANES, rest = p.channels - whole;
    int64_t array_step = runs->array_step, buffer_step = runs->buffer_step;
    for (const tl_run *run = runs->items, *end = run + runs->count; run < end; run++) {
        real *first_array = p.array + run->array, *first_buffer = p.buffer + run->buffer;
        for (int64_t i = 0, count = run->count; i < count; i++) {
            real *array = first_array + i * array_step, *buffer = first_buffer + i * buffer_step;
            for (int64_t c = 0; c < whole; c += LANES, buffer += p.plane_step) {
                if (is_packing)
                    vec_store(buffer, vec_load(array + c));
                else
                    vec_store(array + c, vec_load(buffer));
            }
            if (rest && is_packing)
                vec_store(buffer, vec_load_first(array + whole, rest));
            else if (rest)
                vec_store_part(array + whole, vec_load(buffer), rest);
        }
    }
}

/* Each lane's offset in the array. Unused lanes repeat the last channel, so that no access needs a
 * mask: packing then zeroes them, and unpacking writes them before the true value. */
typedef struct {
    int64_t at[LANES];
    ivec is_live;
} lane_map;

TL_INLINE lane_map map_lanes(int64_t channels, int64_t channel_step)
{
    lane_map lanes = {0};
#pragma GCC unroll 16
    for (int lane = 0; lane < LANES; lane++) {
        lanes.at[lane] = tl_imin(lane, channels - 1) * channel_step;
        lanes.is_live[lane] = lane < channels ? -1 : 0;
    }
    return lanes;
}

TL_INLINE void pack_quad(const real *array, const lane_map *lanes, real *buffer, int64_t step,
                         bool is_full)
{
    vec rows[QUAD];
#pragma GCC unroll 4
    for (int i = 0; i < QUAD; i++)
        rows[i] = vec_load_quads(array, lanes->at + i);
    vec_transpose_quads(rows);
#pragma GCC unroll 4
    for (int i = 0; i < QUAD; i++)
        vec_store(buffer + i * step, is_full ? rows[i] : (vec)((ivec)rows[i] & lanes->is_live));
}

TL_INLINE void unpack_quad(real *array, const lane_map *lanes, const real *buffer, int64_t step)
{
    vec rows[QUAD];
#pragma GCC unroll 4
    for (int i = 0; i < QUAD; i++)
        rows[i] = vec_load(buffer + i * step);
    vec_transpose_quads(rows);
#pragma GCC unroll 16
    for (int lane = LANES - 1; lane >= 0; lane--)
        vec_store_quad(array + lanes->at[lane], rows[lane % QUAD], lane / QUAD);
}

TL_INLINE void move_item(real *array, const lane_map *lanes, real *buffer, bool is_packing)
{
    vec gathered = {0};
#pragma GCC unroll 16
    for (int lane = LANES - 1; lane >= 0; lane--) {
        if (is_packing)
            gathered[lane] = array[lanes->at[lane]];
        else
            array[lanes->at[lane]] = buffer[lane];
    }
    if (is_packing)
        vec_store(buffer, (vec)((ivec)gathered & lanes->is_live));
}

/* Transposes LANES items of LANES channels. */
TL_INLINE void move_square(real *array, const lane_map *lanes, real *buffer, int64_t step,
                           bool is_packing)
{
    vec rows[LANES];
#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++)
        rows[i] = vec_load(is_packing ? array + lanes->at[i] : buffer + i * step);
    vec_transpose(rows);
#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++)
        vec_store(is_packing ? buffer + i * step : array + lanes->at[i], rows[i]);
}

/* NCHW: contiguous items are transposed a quad at a time, the last quad overlapping the one before.
 */
TL_INLINE void move_items(real *array, int64_t array_step, real *buffer, int64_t step,
                          int64_t count, const lane_map *lanes, bool is_packing, bool is_full)
{
    if (array_step != 1 || count < QUAD) {
        for (int64_t i = 0; i < count; i++)
            move_item(array + i * array_step, lanes, buffer + i * step, is_packing);
        return;
    }
    int64_t next = 0;
    /* Where a vector is a cache line, a full transpose touches each line once. Quads would return
     * to it, after channels a power of two apart had evicted it. */
    if (sizeof(vec) == TL_CACHE_LINE && is_full && count >= LANES)
        for (; count - next > LANES / 2; next += LANES) {
            int64_t i = tl_imin(next, count - LANES);
            move_square(array + i, lanes, buffer + i * step, step, is_packing);
        }
    for (; next < count; next += QUAD) {
        int64_t i = tl_imin(next, count - QUAD);
        if (is_packing)
            pack_quad(array + i, lanes, buffer + i * step, step, is_full);
        else
            unpack_quad(array + i, lanes, buffer + i * step, step);
    }
}

/* One plane, of channels that are not contiguous. */
TL_INLINE void move_plane(const tl_runs *runs, planes p, bool is_packing, bool is_full)
{
    const lane_map lanes = map_lanes(is_full ? LANES : p.channels, p.channel_step);
    int64_t array_step = runs->array_step, step = runs->buffer_step;
    for (const tl_run *run = runs->items, *end = run + runs->count; run < end; run++) {
        real *array = p.array + run->array, *buffer = p.buffer + run->buffer;
        move_items(array, array_step, buffer, step, run->count, &lanes, is_packing, is_full);
    }
}

/* Grouped NHWC: transposes each pixel's [group][member] matrix, reading its memory in order. */
TL_INLINE void move_members(const tl_runs *runs, planes p, bool is_packing)
{
    int64_t whole = p.channels / LANES, rest = p.channels % LANES;
    const lane_map full = map_lanes(LANES, p.channel_step);
    const lane_map last = map_lanes(tl_imax(rest, 1), p.channel_step);
    for (const tl_run *run = runs->items, *end = run + runs->count; run < end; run++) {
        for (int64_t i = 0; i < run->count; i++) {
            real *array = p.array + run->array + i * runs->array_step;
            real *buffer = p.buffer + run->buffer + i * runs->buffer_step;
            for (int64_t v = 0; v < whole; v++)
                move_items(array + v * LANES * p.channel_step, 1, buffer + v * p.plane_step,
                           p.member_step, p.members, &full, is_packing, true);
            if (rest)
                move_items(array + whole * LANES * p.channel_step, 1, buffer + whole * p.plane_step,
                           p.member_step, p.members, &last, is_packing, false);
        }
    }
}

TL_INLINE void move(const tl_runs *runs, planes p, bool is_packing)
{
    if (p.members > 1) {
        move_members(runs, p, is_packing);
        return;
    }
    if (p.channel_step == 1) {
        move_vectors(runs, p, is_packing);
        return;
    }
    for (int64_t c = 0; c < p.channels; c += LANES) {
        planes one = {p.array + c * p.channel_step, p.channels - c, p.channel_step,
                      p.buffer + c / LANES * p.plane_step};
        if (one.channels >= LANES)
            move_plane(runs, one, is_packing, true);
        else
            move_plane(runs, one, is_packing, false);
    }
}

void tl_pack_planes(const tl_runs *runs, planes p)
{
    move(runs, p, true);
}

void tl_unpack_planes(const tl_runs *runs, planes p)
{
    move(runs, p, false);
}

void tl_unpack_planes_non_temporal(const tl_runs *runs, planes p)
{
    int64_t array_step = runs->array_step, buffer_step = runs->buffer_step;
    for (const tl_run *run = runs->items, *end = run + runs->count; run < end; run++) {
        for (int64_t i = 0, count = run->count; i < count; i++) {
            real *array = p.array + run->array + i * array_step;
            const real *buffer = p.buffer + run->buffer + i * buffer_step;
            for (int64_t c = 0; c < p.channels; c += LANES, buffer += p.plane_step)
                vec_stream(array + c, vec_load(buffer));
        }
    }
    finish_streaming();
}

void tl_pack_elements(const tl_runs *runs, planes p)
{
    int64_t array_step = runs->array_step, step = runs->buffer_step;
    for (int64_t c = 0; c < p.channels; c++) {
        for (const tl_run *run = runs->items, *end = run + runs->count; run < end; run++) {
            const real *from = p.array + c * p.channel_step + run->array;
            real *to = p.buffer + c * p.plane_step + run->buffer;
            if (array_step == 1 && step == 1)
                memcpy(to, from, (size_t)run->count * sizeof *to);
            else
                for (int64_t i = 0; i < run->count; i++)
                    to[i * step] = from[i * array_step];
        }
    }
}

void tl_pack_broadcast(const tl_runs *runs, planes p)
{
    int64_t array_step = runs->array_step, step = runs->buffer_step;
    for (int64_t c = 0; c < p.channels; c++) {
        for (const tl_run *run = runs->items, *end = run + runs->count; run < end; run++) {
            const real *from = p.array + c * p.channel_step + run->array;
            real *to = p.buffer + c * p.plane_step + run->buffer;
            for (int64_t i = 0, count = run->count; i < count; i++)
                vec_store(to + i * step, vec_splat(from[i * array_step]));
        }
    }
}

/* The sums of QUAD vectors, of which those past `count` repeat the last. */
TL_INLINE void store_sums(real *to, int64_t to_step, const real *from, int64_t step, int64_t count)
{
    vec rows[QUAD];
#pragma GCC unroll 4
    for (int i = 0; i < QUAD; i++)
        rows[i] = vec_load(from + tl_imin(i, count - 1) * step);
    vec_transpose_quads(rows);
#pragma GCC unroll 4
    for (int i = 1; i < QUAD; i++)
        rows[0] += rows[i];
    real __attribute__((vector_size(16))) sums = {0}, quad;
#pragma GCC unroll 4
    for (int i = 0; i < QUADS; i++) {
        vec_store_quad((real *)&quad, rows[0], i);
        sums += quad;
    }
#pragma GCC unroll 4
    for (int i = 0; i < QUAD; i++)
        if (i < count)
            to[i * to_step] = sums[i];
}

void tl_unpack_lane_sums(const tl_runs *runs, planes p)
{
    int64_t array_step = runs->array_step, step = runs->buffer_step;
    for (int64_t c = 0; c < p.channels; c++) {
        for (const tl_run *run = runs->items, *end = run + runs->count; run < end; run++) {
            real *to = p.array + c * p.channel_step + run->array;
            const real *from = p.buffer + c * p.plane_step + run->buffer;
            int64_t i = 0, count = run->count;
            for (; i + QUAD <= count; i += QUAD)
                store_sums(to + i * array_step, array_step, from + i * step, step, QUAD);
            if (i < count)
                store_sums(to + i * array_step, array_step, from + i * step, step, count - i);
        }
    }
}

void tl_clear_gaps(const tl_runs *runs, real *buffer, int64_t size, int64_t count, int64_t step)
{
    for (int64_t i = 0, at = 0; i <= runs->count; i++) {
        for (int64_t end = i < runs->count ? runs->items[i].buffer : size; at < end; at += LANES)
            for (int64_t plane = 0; plane < count; plane++)
                vec_store(buffer + plane * step + at, (vec){0});
        at += i < runs->count ? runs->items[i].count * LANES : 0;
    }
}

void tl_reduce_split_k(real *first, int64_t count, int64_t others, int64_t step)
{
    for (int64_t split = 1; split <= others; split++)
        for (int64_t i = 0; i < count; i += LANES)
            vec_store(first + i, vec_load(first + i) + vec_load(first + split * step + i));
}
