/* The loops of the microkernel.
 *
 *     for each block of columns, and of depth (KC):      tl_microkernel(), if B or K is too large
 *         for each few rows:                             multiply_block()
 *             for each few vectors of columns:           multiply_rows()
 *                 start from the addend, or from zero    multiply_tile()
 *                 for each k: a rank-1 update
 *                 epilogue: store to C, or add to it
 *
 * Each shape of register tile is compiled separately, by inlining with a constant tile_shape, so
 * edges need neither padding nor a scalar loop. Only the last vector of columns can be partial. */
#include "cpu/gemm/microkernel.h"

#include "cpu/gemm/quads.h"

/* Nine rows hold the weight gradient of a 3x3 depthwise filter, and their pointers fit in
 * registers. */
enum { MAX_ROWS = 9, MAX_VECTORS = 4 };

enum { STEPS_BETWEEN_PREFETCHES = 32 };

/* The constants that a register tile is compiled for. */
typedef struct {
    int rows, vectors;
    bool is_lanewise;
} tile_shape;

typedef vec tile_sums[MAX_ROWS][MAX_VECTORS];

TL_INLINE void load_addend(vec *sums, int vectors, const real *from, int64_t step,
                           int64_t last_lanes)
{
#pragma GCC unroll 4
    for (int v = 0; v < vectors; v++)
        sums[v] = v == vectors - 1 && last_lanes < LANES
                      ? vec_load_first(from + v * step, last_lanes)
                      : vec_load(from + v * step);
}

TL_INLINE void start_sums(tile_sums sums, tile_shape shape, const microkernel_args *p, int64_t row,
                          int64_t vector, int64_t last_lanes)
{
    int64_t row_step = p->addend_row_step, vector_step = p->addend_vector_step;
    if (!p->addend || (row_step == 0 && vector_step != 0)) {
        vec common[MAX_VECTORS] = {0};
        if (p->addend)
            load_addend(common, shape.vectors, p->addend + vector * vector_step, vector_step,
                        last_lanes);
#pragma GCC unroll 9
        for (int i = 0; i < shape.rows; i++) {
#pragma GCC unroll 4
            for (int v = 0; v < shape.vectors; v++)
                sums[i][v] = common[v];
        }
    } else if (vector_step == 0) {
#pragma GCC unroll 9
        for (int i = 0; i < shape.rows; i++) {
#pragma GCC unroll 4
            for (int v = 0; v < shape.vectors; v++)
                sums[i][v] = vec_splat(p->addend[(row + i) * row_step]);
        }
    } else {
#pragma GCC unroll 9
        for (int i = 0; i < shape.rows; i++)
            load_addend(sums[i], shape.vectors,
                        p->addend + (row + i) * row_step + vector * vector_step, vector_step,
                        last_lanes);
    }
}

static __attribute__((noinline)) void store_partial_vectors(const microkernel_args *p, real *c,
                                                            int64_t row, const vec *sums, int rows,
                                                            int64_t lanes)
{
    for (int i = 0; i < rows; i++) {
        real *to = c + p->c_rows[row + i];
        vec_store_part(to, p->accumulates ? sums[i] + vec_load_first(to, lanes) : sums[i], lanes);
    }
}

typedef enum { OVERWRITE, ACCUMULATE, NON_TEMPORAL } store_mode;

TL_INLINE void store_vectors(tile_sums sums, int rows, int vectors, const microkernel_args *p,
                             real *c, int64_t row, store_mode mode)
{
    const int64_t *c_rows = p->c_rows + row, step = p->c_vector_step;
#pragma GCC unroll 9
    for (int i = 0; i < rows; i++) {
        real *to = c + c_rows[i];
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++, to += step) {
            if (mode == NON_TEMPORAL)
                vec_stream(to, sums[i][v]);
            else
                vec_store(to, mode == ACCUMULATE ? sums[i][v] + vec_load(to) : sums[i][v]);
        }
    }
}

TL_INLINE void store_sums(tile_sums sums, tile_shape shape, const microkernel_args *p, int64_t row,
                          int64_t vector, int64_t last_lanes)
{
    real *c = p->c + vector * p->c_vector_step;
    if (last_lanes >= LANES) {
        if (p->accumulates)
            store_vectors(sums, shape.rows, shape.vectors, p, c, row, ACCUMULATE);
        else if (p->is_non_temporal)
            store_vectors(sums, shape.rows, shape.vectors, p, c, row, NON_TEMPORAL);
        else
            store_vectors(sums, shape.rows, shape.vectors, p, c, row, OVERWRITE);
        return;
    }
    int last = shape.vectors - 1;
    vec partial[MAX_ROWS];
#pragma GCC unroll 9
    for (int i = 0; i < shape.rows; i++)
        partial[i] = sums[i][last];
    store_vectors(sums, shape.rows, last, p, c, row, p->accumulates ? ACCUMULATE : OVERWRITE);
    store_partial_vectors(p, c + last * p->c_vector_step, row, partial, shape.rows, last_lanes);
}

TL_INLINE void multiply_step(tile_sums sums, tile_shape shape, const real *const *a, int64_t at,
                             const real *b, int64_t b_vector_step)
{
    vec right[MAX_VECTORS];
#pragma GCC unroll 4
    for (int v = 0; v < shape.vectors; v++)
        right[v] = vec_load(b + v * b_vector_step);
#pragma GCC unroll 9
    for (int i = 0; i < shape.rows; i++) {
        vec left = shape.is_lanewise ? vec_load(a[i] + at) : vec_splat(a[i][at]);
#pragma GCC unroll 4
        for (int v = 0; v < shape.vectors; v++)
            sums[i][v] = vec_fma(left, right[v], sums[i][v]);
    }
}

TL_INLINE void multiply_tile(tile_shape shape, const microkernel_args *p, int64_t row,
                             int64_t vector)
{
    int64_t last_lanes = p->columns - (vector + shape.vectors - 1) * LANES;
    tile_sums sums;
    start_sums(sums, shape, p, row, vector, last_lanes);

    const real *a[MAX_ROWS];
    const real *base = shape.is_lanewise ? p->a + vector * p->a_vector_step : p->a;
#pragma GCC unroll 9
    for (int i = 0; i < shape.rows; i++) {
        a[i] = base + p->a_rows[row + i];
        __asm__("" : "+r"(a[i])); /* or the compiler adds the two offsets anew at each step */
    }
    const int64_t *a_depth = p->a_depth, *end = a_depth + p->depth;
    const real *b = p->b + vector * p->b_vector_step;
    int64_t b_vector_step = p->b_vector_step;
    int64_t b_depth_step = shape.is_lanewise ? LANES : p->b_depth_step;
    while (a_depth < end) {
        const int64_t *pause = end;
        if (!shape.is_lanewise && p->queue) {
            int64_t steps = tl_imin(end - a_depth, STEPS_BETWEEN_PREFETCHES);
            issue_prefetches(p->queue, steps * shape.rows * shape.vectors);
            pause = a_depth + steps;
        }
        do {
            multiply_step(sums, shape, a, *a_depth, b, b_vector_step);
            b += b_depth_step;
        } while (++a_depth < pause);
    }
    store_sums(sums, shape, p, row, vector, last_lanes);
}

TL_INLINE void prefetch_row(const microkernel_args *p, int64_t row)
{
    for (int64_t k = 0; k < p->depth; k += TL_CACHE_LINE / sizeof(real))
        __builtin_prefetch(p->a + p->a_rows[row] + p->a_depth[k], 0, 2);
}

/* Each vector of columns takes `rows` sums and a vector of B. One register broadcasts A. */
TL_INLINE int max_vectors_for(int rows)
{
    int fitting = (VECTOR_REGISTERS - 1) / (rows + 1);
    return rows > TILE_ROWS ? 1 : fitting < MAX_VECTORS ? fitting : MAX_VECTORS;
}

TL_INLINE void multiply_narrow_rows(const microkernel_args *p, int64_t row, int rows,
                                    int64_t vector, int64_t vectors)
{
    if (max_vectors_for(rows) > 3 && vectors == 3)
        multiply_tile((tile_shape){rows, 3}, p, row, vector);
    else if (max_vectors_for(rows) > 2 && vectors == 2)
        multiply_tile((tile_shape){rows, 2}, p, row, vector);
    else
        multiply_tile((tile_shape){rows, 1}, p, row, vector);
}

/* A tile that is narrower than the registers allow. Inlined beside the loop over the wide ones, it
 * would be left too few registers for its pointers. */
static __attribute__((noinline)) void multiply_narrow_tile(const microkernel_args *p, int64_t row,
                                                           int rows, int64_t vector,
                                                           int64_t vectors)
{
    switch (rows) {
    case 1: multiply_narrow_rows(p, row, 1, vector, vectors); break;
    case 2: multiply_narrow_rows(p, row, 2, vector, vectors); break;
    case 3: multiply_narrow_rows(p, row, 3, vector, vectors); break;
    case 4: multiply_narrow_rows(p, row, 4, vector, vectors); break;
    case 5: multiply_narrow_rows(p, row, 5, vector, vectors); break;
    default: multiply_narrow_rows(p, row, 6, vector, vectors);
    }
}

/* Some rows by all the columns, in tiles as wide as the registers allow. */
TL_INLINE void multiply_rows(const microkernel_args *p, int64_t row, int rows, bool is_lanewise)
{
    int max_vectors = is_lanewise ? 1 : max_vectors_for(rows);
    int64_t vectors = vectors_for(p->columns), v = 0, coming = row + rows;
    int64_t last_coming = !is_lanewise && p->prefetches_a ? tl_imin(p->rows, row + 2 * rows) : 0;
    /* A last tile of one vector would be slow, so five vectors are taken as three and two. */
    int64_t end = vectors - (max_vectors == 4 && vectors > 4 && vectors % 4 == 1 ? 5 : 0);
    for (; v + max_vectors <= end; v += max_vectors, coming++) {
        if (coming < last_coming)
            prefetch_row(p, coming);
        multiply_tile((tile_shape){rows, max_vectors, is_lanewise}, p, row, v);
    }
    for (; max_vectors > 1 && v < vectors; v += 3)
        multiply_narrow_tile(p, row, rows, v, tl_imin(vectors - v, 3));
}

/* The rows of the next register tile. The last two share what is left, since short ones are slow.
 */
TL_INLINE int next_height(int64_t left, int max_rows)
{
    return (int)(left >= 2 * max_rows ? max_rows : left > max_rows ? (left + 1) / 2 : left);
}

static __attribute__((noinline)) void multiply_block(const microkernel_args *p)
{
    int64_t vectors = vectors_for(p->columns);
    /* Tiles of 8 x 1 and 4 x 3 keep more sums in flight than 6 x 1, or 6 x 2 and then 6 x 1. */
    int max_rows = vectors == 1 ? 8 : vectors == 3 && TILE_VECTORS == 2 ? 4 : TILE_ROWS;
    for (int64_t row = 0, rows; row < p->rows; row += rows) {
        switch (rows = next_height(p->rows - row, max_rows)) {
        case 1: multiply_rows(p, row, 1, false); break;
        case 2: multiply_rows(p, row, 2, false); break;
        case 3: multiply_rows(p, row, 3, false); break;
        case 4: multiply_rows(p, row, 4, false); break;
        case 5: multiply_rows(p, row, 5, false); break;
        case 6: multiply_rows(p, row, 6, false); break;
        case 7: multiply_rows(p, row, 7, false); break;
        default: multiply_rows(p, row, 8, false);
        }
    }
}

static __attribute__((noinline)) void multiply_block_lanewise(const microkernel_args *p)
{
    for (int64_t row = 0, rows; row < p->rows; row += rows) {
        switch (rows = next_height(p->rows - row, MAX_ROWS)) {
        case 1: multiply_rows(p, row, 1, true); break;
        case 2: multiply_rows(p, row, 2, true); break;
        case 3: multiply_rows(p, row, 3, true); break;
        case 4: multiply_rows(p, row, 4, true); break;
        case 5: multiply_rows(p, row, 5, true); break;
        case 6: multiply_rows(p, row, 6, true); break;
        case 7: multiply_rows(p, row, 7, true); break;
        case 8: multiply_rows(p, row, 8, true); break;
        default: multiply_rows(p, row, 9, true);
        }
    }
}

void tl_microkernel(const microkernel_args *p)
{
    void (*multiply)(const microkernel_args *) =
        p->is_lanewise ? multiply_block_lanewise : multiply_block;
    int64_t block_b = tl_block_items(TL_BLOCK_GEMM_B, sizeof(real));
    if (p->is_one_block || (p->depth <= MAX_KC && p->depth * p->columns <= block_b)) {
        multiply(p);
        if (p->is_non_temporal)
            finish_streaming();
        return;
    }
    tl_partition depths = tl_partition_evenly(p->depth, MAX_KC, 1);
    tl_partition columns = tl_partition_evenly(p->columns, block_b / depths.size, TILE_COLUMNS);
    for (int64_t column = 0; column < p->columns; column += columns.size) {
        int64_t vector = column / LANES;
        microkernel_args block = *p;
        block.is_non_temporal = false;
        block.columns = tl_imin(columns.size, p->columns - column);
        block.a += vector * p->a_vector_step;
        block.c += vector * p->c_vector_step;
        block.addend = p->addend ? p->addend + vector * p->addend_vector_step : NULL;
        for (int64_t k = 0; k < p->depth; k += depths.size) {
            block.depth = tl_imin(depths.size, p->depth - k);
            block.a_depth = p->a_depth + k;
            block.b = p->b + vector * p->b_vector_step + k * p->b_depth_step;
            multiply(&block);
            block.accumulates = true;
            block.addend = NULL;
        }
    }
}
