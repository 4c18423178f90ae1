/* Packing and unpacking. Each move_*() function does both, for any dtype, chosen by a constant
 * `motion`, and move() picks one by the strides. pack.h has the layout. */
#include "cpu/gemm/pack.h"

#include "cpu/gemm/quads.h"

typedef struct {
    bool is_packing;
    tl_dtype dtype; /* of the array */
} motion;

TL_INLINE char *element_of(const void *first, int64_t offset, motion m)
{
    return element_as(first, offset, m.dtype);
}

/* NHWC: contiguous channels move as whole vectors. */
TL_INLINE void move_vectors(const tl_runs *runs, planes p, motion m)
{
    int64_t whole = p.channels / LANES * LANES, rest = p.channels - whole;
    int64_t array_step = runs->array_step, buffer_step = runs->buffer_step;
    for (const tl_run *run = runs->items, *end = run + runs->count; run < end; run++) {
        char *first_array = element_of(p.array.data, run->array, m);
        real *first_buffer = p.buffer + run->buffer;
        for (int64_t i = 0, count = run->count; i < count; i++) {
            char *array = element_of(first_array, i * array_step, m);
            real *buffer = first_buffer + i * buffer_step;
            for (int64_t c = 0; c < whole; c += LANES, buffer += p.plane_step) {
                if (m.is_packing)
                    vec_store(buffer, vec_load_as(element_of(array, c, m), m.dtype));
                else
                    vec_store_as(element_of(array, c, m), vec_load(buffer), m.dtype);
            }
            void *last = element_of(array, whole, m);
            if (rest && m.is_packing)
                vec_store(buffer, vec_load_first_as(last, rest, m.dtype));
            else if (rest && is_half(m.dtype))
                vec_store_first_as(last, vec_load(buffer), rest, m.dtype);
            else if (rest)
                vec_store_part(last, vec_load(buffer), rest);
        }
    }
}

/* Each lane's offset in the array, in bytes. Unused lanes repeat the last channel, so that no
 * access needs a mask: packing then zeroes them, and unpacking writes them before the true value.
 */
typedef struct {
    int64_t at[LANES];
    ivec is_live;
} lane_map;

TL_INLINE lane_map map_lanes(int64_t channels, int64_t channel_step, motion m)
{
    lane_map lanes = {0};
#pragma GCC unroll 16
    for (int lane = 0; lane < LANES; lane++) {
        lanes.at[lane] = tl_imin(lane, channels - 1) * channel_step * size_as(m.dtype);
        lanes.is_live[lane] = lane < channels ? -1 : 0;
    }
    return lanes;
}

/* A transpose moves lanes. Each holds `width` items: one, or a pair of halves as they are in the
 * array, which halves the shuffles. These two are between row i of a transpose and the buffer. */
TL_INLINE void store_row(real *buffer, int64_t step, int i, vec row, int width, motion m)
{
    if (width == 1) {
        vec_store(buffer + i * step, row);
        return;
    }
    vec_store(buffer + 2 * i * step, vec_from_pairs(row, 0, m.dtype));
    vec_store(buffer + (2 * i + 1) * step, vec_from_pairs(row, 1, m.dtype));
}

TL_INLINE vec load_row(const real *buffer, int64_t step, int i, int width, motion m)
{
    if (width == 1)
        return vec_load(buffer + i * step);
    return vec_to_pairs(vec_load(buffer + 2 * i * step), vec_load(buffer + (2 * i + 1) * step),
                        m.dtype);
}

TL_INLINE void pack_quad(const char *array, const lane_map *lanes, real *buffer, int64_t step,
                         bool is_full, int width, motion m)
{
    vec rows[QUAD];
#pragma GCC unroll 4
    for (int i = 0; i < QUAD; i++)
        rows[i] = vec_load_quads_as(array, lanes->at + i, width == 1 ? m.dtype : REAL_DTYPE);
    vec_transpose_quads(rows);
#pragma GCC unroll 4
    for (int i = 0; i < QUAD; i++)
        store_row(buffer, step, i, is_full ? rows[i] : (vec)((ivec)rows[i] & lanes->is_live), width,
                  m);
}

TL_INLINE void unpack_quad(char *array, const lane_map *lanes, const real *buffer, int64_t step,
                           int width, motion m)
{
    vec rows[QUAD];
#pragma GCC unroll 4
    for (int i = 0; i < QUAD; i++)
        rows[i] = load_row(buffer, step, i, width, m);
    vec_transpose_quads(rows);
#pragma GCC unroll 16
    for (int lane = LANES - 1; lane >= 0; lane--)
        vec_store_quad_as(array + lanes->at[lane], rows[lane % QUAD], lane / QUAD,
                          width == 1 ? m.dtype : REAL_DTYPE);
}

/* The items from `next` on, a quad at a time, the last quad overlapping the one before. */
TL_INLINE void move_quads(char *array, real *buffer, int64_t step, int64_t next, int64_t count,
                          const lane_map *lanes, bool is_full, int width, motion m)
{
    for (; next < count; next += QUAD * width) {
        int64_t i = tl_imin(next, count - QUAD * width);
        if (m.is_packing)
            pack_quad(element_of(array, i, m), lanes, buffer + i * step, step, is_full, width, m);
        else
            unpack_quad(element_of(array, i, m), lanes, buffer + i * step, step, width, m);
    }
}

TL_INLINE void move_item(char *array, const lane_map *lanes, real *buffer, motion m)
{
    vec gathered = {0};
    half_vec halves = {0};
    if (is_half(m.dtype) && !m.is_packing)
        halves = vec_to_halves(vec_load(buffer), m.dtype);
#pragma GCC unroll 16
    for (int lane = LANES - 1; lane >= 0; lane--) {
        char *element = array + lanes->at[lane];
        if (is_half(m.dtype) && m.is_packing)
            halves[lane] = *(const uint16_t *)element;
        else if (is_half(m.dtype))
            *(uint16_t *)element = halves[lane];
        else if (m.is_packing)
            gathered[lane] = *(const real *)element;
        else
            *(real *)element = buffer[lane];
    }
    if (is_half(m.dtype))
        gathered = vec_from_halves(halves, m.dtype);
    if (m.is_packing)
        vec_store(buffer, (vec)((ivec)gathered & lanes->is_live));
}

/* Transposes a vector of memory from each of LANES channels. */
TL_INLINE void move_square(char *array, const lane_map *lanes, real *buffer, int64_t step,
                           int width, motion m)
{
    vec rows[LANES];
#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++) {
        if (m.is_packing)
            memcpy(&rows[i], array + lanes->at[i], sizeof(vec));
        else
            rows[i] = load_row(buffer, step, i, width, m);
    }
    vec_transpose(rows);
#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++) {
        if (m.is_packing)
            store_row(buffer, step, i, rows[i], width, m);
        else
            memcpy(array + lanes->at[i], &rows[i], sizeof(vec));
    }
}

/* Every second item, from quads that overlap so as to read nothing past the last. */
TL_INLINE void pack_alternate_quads(const char *array, real *buffer, int64_t step, int64_t count,
                                    const lane_map *lanes, motion m)
{
    for (int64_t next = 0; next < count; next += QUAD) {
        int64_t i = tl_imin(next, count - QUAD);
#pragma GCC unroll 2
        for (int half = 0; half < 2; half++) {
            const char *from = element_of(array, 2 * i + half * (QUAD - 1), m);
            vec rows[QUAD];
#pragma GCC unroll 4
            for (int j = 0; j < QUAD; j++)
                rows[j] = vec_load_quads_as(from, lanes->at + j, m.dtype);
            vec_transpose_quads(rows);
#pragma GCC unroll 2
            for (int j = 0; j < QUAD / 2; j++)
                vec_store(buffer + (i + half * QUAD / 2 + j) * step,
                          (vec)((ivec)rows[2 * j + half] & lanes->is_live));
        }
    }
}

/* NCHW: contiguous items are transposed in registers. */
TL_INLINE void move_items(char *array, int64_t array_step, real *buffer, int64_t step,
                          int64_t count, const lane_map *lanes, bool is_full, motion m)
{
    if (m.is_packing && array_step == 2 && count >= QUAD) {
        pack_alternate_quads(array, buffer, step, count, lanes, m);
        return;
    }
    if (array_step != 1 || count < QUAD) {
        for (int64_t i = 0; i < count; i++)
            move_item(element_of(array, i * array_step, m), lanes, buffer + i * step, m);
        return;
    }
    const int width = is_half(m.dtype) ? 2 : 1, square = LANES * width;
    if (count < QUAD * width) {
        move_quads(array, buffer, step, 0, count, lanes, is_full, 1, m);
        return;
    }
    int64_t next = 0;
    /* Where a vector is a cache line, a full transpose touches each line once. Quads would return
     * to it, after channels a power of two apart had evicted it. */
    if (sizeof(vec) == TL_CACHE_LINE && is_full && count >= square)
        for (; count - next > square / 2; next += square) {
            int64_t i = tl_imin(next, count - square);
            move_square(element_of(array, i, m), lanes, buffer + i * step, step, width, m);
        }
    move_quads(array, buffer, step, next, count, lanes, is_full, width, m);
}

/* One plane, of channels that are not contiguous. */
TL_INLINE void move_plane(const tl_runs *runs, planes p, bool is_full, motion m)
{
    const lane_map lanes = map_lanes(is_full ? LANES : p.channels, p.channel_step, m);
    int64_t array_step = runs->array_step, step = runs->buffer_step;
    for (const tl_run *run = runs->items, *end = run + runs->count; run < end; run++)
        move_items(element_of(p.array.data, run->array, m), array_step, p.buffer + run->buffer,
                   step, run->count, &lanes, is_full, m);
}

/* Grouped NHWC: transposes each pixel's [group][member] matrix, reading its memory in order. */
TL_INLINE void move_members(const tl_runs *runs, planes p, motion m)
{
    int64_t whole = p.channels / LANES, rest = p.channels % LANES;
    const lane_map full = map_lanes(LANES, p.channel_step, m);
    const lane_map last = map_lanes(tl_imax(rest, 1), p.channel_step, m);
    for (const tl_run *run = runs->items, *end = run + runs->count; run < end; run++) {
        for (int64_t i = 0; i < run->count; i++) {
            char *array = element_of(p.array.data, run->array + i * runs->array_step, m);
            real *buffer = p.buffer + run->buffer + i * runs->buffer_step;
            for (int64_t v = 0; v < whole; v++)
                move_items(element_of(array, v * LANES * p.channel_step, m), 1,
                           buffer + v * p.plane_step, p.member_step, p.members, &full, true, m);
            if (rest)
                move_items(element_of(array, whole * LANES * p.channel_step, m), 1,
                           buffer + whole * p.plane_step, p.member_step, p.members, &last, false,
                           m);
        }
    }
}

TL_INLINE void move(const tl_runs *runs, planes p, motion m)
{
    if (p.members > 1) {
        move_members(runs, p, m);
        return;
    }
    if (p.channel_step == 1) {
        move_vectors(runs, p, m);
        return;
    }
    for (int64_t c = 0; c < p.channels; c += LANES) {
        planes one = {{element_of(p.array.data, c * p.channel_step, m), m.dtype},
                      p.channels - c,
                      p.channel_step,
                      p.buffer + c / LANES * p.plane_step};
        if (one.channels >= LANES)
            move_plane(runs, one, true, m);
        else
            move_plane(runs, one, false, m);
    }
}

static __attribute__((noinline)) void move_halves(const tl_runs *runs, planes p, bool is_packing)
{
    if (p.array.dtype == TL_BF16 && is_packing)
        move(runs, p, (motion){true, TL_BF16});
    else if (p.array.dtype == TL_BF16)
        move(runs, p, (motion){false, TL_BF16});
    else if (is_packing)
        move(runs, p, (motion){true, TL_F16});
    else
        move(runs, p, (motion){false, TL_F16});
}

void tl_pack_planes(const tl_runs *runs, planes p)
{
    if (is_half(p.array.dtype))
        move_halves(runs, p, true);
    else
        move(runs, p, (motion){true, REAL_DTYPE});
}

void tl_unpack_planes(const tl_runs *runs, planes p)
{
    if (is_half(p.array.dtype))
        move_halves(runs, p, false);
    else
        move(runs, p, (motion){false, REAL_DTYPE});
}

void tl_unpack_planes_non_temporal(const tl_runs *runs, planes p)
{
    int64_t array_step = runs->array_step, buffer_step = runs->buffer_step;
    for (const tl_run *run = runs->items, *end = run + runs->count; run < end; run++) {
        for (int64_t i = 0, count = run->count; i < count; i++) {
            real *array = (real *)p.array.data + run->array + i * array_step;
            const real *buffer = p.buffer + run->buffer + i * buffer_step;
            for (int64_t c = 0; c < p.channels; c += LANES, buffer += p.plane_step)
                vec_stream(array + c, vec_load(buffer));
        }
    }
    finish_streaming();
}

/* The last vector overlaps the one before. */
TL_INLINE void widen_row(real *to, const void *from, int64_t count, tl_dtype dtype)
{
    if (count < LANES) {
        vec_store_part(to, vec_load_first_as(from, count, dtype), count);
        return;
    }
    for (int64_t i = 0; i < count - LANES; i += LANES)
        vec_store(to + i, vec_load_as(element_as(from, i, dtype), dtype));
    vec_store(to + count - LANES, vec_load_as(element_as(from, count - LANES, dtype), dtype));
}

TL_INLINE void pack_elements_as(const tl_runs *runs, planes p, tl_dtype dtype)
{
    int64_t array_step = runs->array_step, step = runs->buffer_step;
    for (int64_t c = 0; c < p.channels; c++) {
        for (const tl_run *run = runs->items, *end = run + runs->count; run < end; run++) {
            tl_address from = {element_as(p.array.data, c * p.channel_step + run->array, dtype),
                               dtype};
            real *to = p.buffer + c * p.plane_step + run->buffer;
            if (array_step != 1 || step != 1)
                for (int64_t i = 0; i < run->count; i++)
                    to[i * step] = load_at(from, i * array_step);
            else if (is_half(dtype))
                widen_row(to, from.data, run->count, dtype);
            else
                memcpy(to, from.data, (size_t)run->count * sizeof *to);
        }
    }
}

void tl_pack_elements(const tl_runs *runs, planes p)
{
    if (!is_half(p.array.dtype))
        pack_elements_as(runs, p, REAL_DTYPE);
    else if (p.array.dtype == TL_BF16)
        pack_elements_as(runs, p, TL_BF16);
    else
        pack_elements_as(runs, p, TL_F16);
}

TL_INLINE void pack_broadcast_as(const tl_runs *runs, planes p, tl_dtype dtype)
{
    int64_t array_step = runs->array_step, step = runs->buffer_step;
    for (int64_t c = 0; c < p.channels; c++) {
        for (const tl_run *run = runs->items, *end = run + runs->count; run < end; run++) {
            tl_address from = {element_as(p.array.data, c * p.channel_step + run->array, dtype),
                               dtype};
            real *to = p.buffer + c * p.plane_step + run->buffer;
            for (int64_t i = 0, count = run->count; i < count; i++)
                vec_store(to + i * step, vec_splat(load_at(from, i * array_step)));
        }
    }
}

void tl_pack_broadcast(const tl_runs *runs, planes p)
{
    if (is_half(p.array.dtype))
        pack_broadcast_as(runs, p, p.array.dtype);
    else
        pack_broadcast_as(runs, p, REAL_DTYPE);
}

/* The sums of QUAD vectors, of which those past `count` repeat the last. */
TL_INLINE void store_sums(tl_address to, int64_t to_step, const real *from, int64_t step,
                          int64_t count)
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
        vec_store_quad(&quad, rows[0], i);
        sums += quad;
    }
#pragma GCC unroll 4
    for (int i = 0; i < QUAD; i++)
        if (i < count)
            store_at(to, i * to_step, sums[i]);
}

TL_INLINE void unpack_lane_sums_as(const tl_runs *runs, planes p, tl_dtype dtype)
{
    int64_t array_step = runs->array_step, step = runs->buffer_step;
    for (int64_t c = 0; c < p.channels; c++) {
        for (const tl_run *run = runs->items, *end = run + runs->count; run < end; run++) {
            tl_address to =
                tl_advance((tl_address){p.array.data, dtype}, c * p.channel_step + run->array);
            const real *from = p.buffer + c * p.plane_step + run->buffer;
            int64_t i = 0, count = run->count;
            for (; i + QUAD <= count; i += QUAD)
                store_sums(tl_advance(to, i * array_step), array_step, from + i * step, step, QUAD);
            if (i < count)
                store_sums(tl_advance(to, i * array_step), array_step, from + i * step, step,
                           count - i);
        }
    }
}

void tl_unpack_lane_sums(const tl_runs *runs, planes p)
{
    if (is_half(p.array.dtype))
        unpack_lane_sums_as(runs, p, p.array.dtype);
    else
        unpack_lane_sums_as(runs, p, REAL_DTYPE);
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
