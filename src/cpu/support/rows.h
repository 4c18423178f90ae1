/* Rows of any dtype and stride, for kernels that work in a wider type. Strides count bytes. */
#ifndef TALLOW_CPU_SUPPORT_ROWS_H
#define TALLOW_CPU_SUPPORT_ROWS_H

#include "tensor/dtype.h"
#include "tensor/iterator.h"

typedef struct {
    char *data;
    int64_t stride;
    tl_dtype dtype;
} tl_row;

/* The same row, `skipped` elements later. */
static inline tl_row tl_row_from(tl_row row, int64_t skipped)
{
    return (tl_row){row.data + skipped * row.stride, row.stride, row.dtype};
}

static inline double tl_row_get(tl_row row, int64_t i)
{
    return tl_load_real(row.data + i * row.stride, row.dtype);
}

static inline void tl_row_set(tl_row row, int64_t i, double value)
{
    tl_store_real(row.data + i * row.stride, row.dtype, value);
}

/* The row of `arrays[k]` that the cursor has reached. */
static inline tl_row tl_row_at(const tl_cursor *cursor, const tl_array *arrays, int k)
{
    return (tl_row){cursor->data[k], cursor->it->strides[0][k], arrays[k].dtype};
}

/* Converts as tl_load_real() and tl_store_real() do. The rows are disjoint, or alias exactly. */
void tl_convert_row(tl_row to, tl_row from, int64_t length);

void tl_load_reals(double *to, tl_row from, int64_t length);
void tl_load_integers(int64_t *to, tl_row from, int64_t length);
void tl_store_reals(tl_row to, const double *from, int64_t length);
void tl_store_integers(tl_row to, const int64_t *from, int64_t length);

/* Walks the first elements of the lines that run along `dim`. The arrays have equally many
 * dimensions, and the last of them is not absent. */
typedef struct {
    tl_iterator starts;
    int64_t length; /* of a line of the last array */
    int64_t strides[TL_MAX_OPERANDS];
    const tl_array *arrays;
} tl_lines;

void tl_lines_init(tl_lines *lines, const tl_array *arrays, int count, int dim);

/* Whether to vectorise array `k` across neighbouring lines, one in each of `lanes`, instead of
 * along a line. */
bool tl_vectorise_across_lines(const tl_lines *lines, int k, int lanes);

/* The line of array `k` that begins at element `i` of a cursor's row over `starts`. */
static inline tl_row tl_line_at(const tl_lines *lines, const tl_cursor *cursor, int64_t i, int k)
{
    return (tl_row){cursor->data[k] + i * lines->starts.strides[0][k], lines->strides[k],
                    lines->arrays[k].dtype};
}

#endif
