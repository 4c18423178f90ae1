/* Running sums. Each line is added in order, in double or int64, as in the reference. Lines that
 * lie side by side, or are short, take a lane each: a tile of them is packed into the L1 cache,
 * summed there and unpacked. */
#include "base/parallel.h"
#include "cpu/copy/copy.h"
#include "cpu/install.h"
#include "cpu/simd/elementary.h"
#include "cpu/support/rows.h"
#include "kernel/reduce.h"

enum { SIZE = sizeof(real), CAPACITY = 4096, MAX_WIDTH = 512, FEW_LINES = 4, GRAIN = 1 << 14 };
enum { OUT, IN };

typedef struct {
    tl_lines lines;
    tl_dtype dtype; /* of the lanes */
    int64_t width;  /* the most lines in a tile */
} job;

typedef union {
    real reals[CAPACITY];
    real_pattern integers[CAPACITY];
} tile;

typedef union {
    double reals[MAX_WIDTH];
    real_pattern integers[MAX_WIDTH];
} totals;

/* Steps are `pitch` elements apart, and their lines go `lanes` at a time. */
TL_INLINE void add_steps(tile *restrict t, totals *restrict sums, int64_t first, int64_t pitch,
                         int64_t steps, bool is_real, int lanes)
{
    for (int64_t line = 0; line < (lanes == 1 ? 1 : tl_iabs(pitch)); line += lanes) {
        for (int64_t step = 0, at = first + line; step < steps; step++, at += pitch) {
            for (int i = 0; i < lanes; i++) {
                if (is_real)
                    t->reals[at + i] = (real)(sums->reals[line + i] += t->reals[at + i]);
                else
                    t->integers[at + i] = sums->integers[line + i] += t->integers[at + i];
            }
        }
    }
}

static void add_lines(const job *j, tile *t, const tl_row lines[2], int64_t width)
{
    int64_t pitch = width == 1 ? 1 : tl_round_up(width, LANES), depth = CAPACITY / pitch;
    totals sums;
    memset(&sums, 0, (size_t)pitch * sizeof(double));
    /* Lines that run backwards, as a gradient's do, are packed in the order of memory. */
    bool is_reversed = lines[IN].stride < 0, is_real = TL_PRECISION == 32 || j->dtype == REAL_DTYPE;
    for (int64_t done = 0; done < j->lines.length; done += depth) {
        int64_t steps = tl_imin(depth, j->lines.length - done);
        tl_plane packed = {(char *)t, SIZE, pitch * SIZE, j->dtype}, planes[2];
        for (int k = OUT; k <= IN; k++)
            planes[k] =
                (tl_plane){tl_row_from(lines[k], is_reversed ? done + steps - 1 : done).data,
                           j->lines.starts.strides[0][k],
                           is_reversed ? -lines[k].stride : lines[k].stride, lines[k].dtype};
        TL_TUNED(tl_copy_plane)(packed, planes[IN], width, steps);
        int64_t first = is_reversed ? (steps - 1) * pitch : 0, step = is_reversed ? -pitch : pitch;
        if (width == 1 && is_real)
            add_steps(t, &sums, first, step, steps, true, 1);
        else if (width == 1)
            add_steps(t, &sums, first, step, steps, false, 1);
        else if (is_real)
            add_steps(t, &sums, first, step, steps, true, LANES);
        else
            add_steps(t, &sums, first, step, steps, false, LANES);
        TL_TUNED(tl_copy_plane)(planes[OUT], packed, width, steps);
    }
}

/* For a line of `real`, which needs no packing. */
static void add_line(tl_row out, tl_row in, int64_t length)
{
    double total = 0;
#pragma GCC unroll 4
    for (int64_t i = 0; i < length; i++)
        *(real *)tl_row_from(out, i).data = (real)(total += *(const real *)tl_row_from(in, i).data);
}

static void run_lines(void *context, int64_t begin, int64_t end, int thread)
{
    const job *j = context;
    _Alignas(vec) tile t; /* lanes past the last line are summed too */
    memset(&t, 0, (size_t)tl_imin(CAPACITY, j->lines.length * tl_round_up(j->width, LANES)) * SIZE);
    for (tl_cursor row = tl_cursor_over(&j->lines.starts, begin, end); tl_cursor_next(&row);) {
        for (int64_t i = 0, width; i < row.length; i += width) {
            width = row.length - i < FEW_LINES ? 1 : tl_imin(j->width, row.length - i);
            tl_row lines[] = {tl_line_at(&j->lines, &row, i, OUT),
                              tl_line_at(&j->lines, &row, i, IN)};
            if (width == 1 && lines[IN].dtype == REAL_DTYPE && lines[OUT].dtype == REAL_DTYPE)
                add_line(lines[OUT], lines[IN], j->lines.length);
            else
                add_lines(j, &t, lines, width);
        }
    }
}

static tl_status cumsum(const tl_kernel_call *call)
{
    job j = {.dtype = call->dtype};
    tl_lines_init(&j.lines, call->arrays, 2, ((const tl_along_params *)call->params)->dim);
    bool is_across = tl_iabs(j.lines.starts.strides[0][IN]) < tl_iabs(j.lines.strides[IN]);
    j.width = is_across ? MAX_WIDTH : tl_imax(CAPACITY / j.lines.length & -LANES, LANES);
    j.width = tl_imin(tl_imin(j.width, MAX_WIDTH), j.lines.starts.shape[0]);
    if (!is_across && j.lines.length >= LANES && call->arrays[IN].dtype == REAL_DTYPE)
        j.width = 1;
    tl_parallel_for(tl_threads_for(call->arrays[IN].numel, GRAIN), j.lines.starts.total, run_lines,
                    &j);
    return TL_OK;
}

void TL_TUNED(tl_install_cumsum)(tl_cpu_kernels *kernels)
{
    kernels->tuned[TL_KERNEL_CUMSUM][REAL_DTYPE] = cumsum;
    if (TL_PRECISION == 64)
        kernels->tuned[TL_KERNEL_CUMSUM][TL_I64] = cumsum;
}
