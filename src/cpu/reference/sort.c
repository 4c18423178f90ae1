/* Sorting and extremes. Every value becomes an unsigned key that orders as it does, so one
 * comparison serves all dtypes, both directions and NaN. */
#include "base/arena.h"
#include "base/error.h"
#include "base/integers.h"
#include "cpu/common/rows.h"
#include "cpu/reference/install.h"
#include "kernel/reduce.h"

enum { VALUES, INDICES, INPUT, ARRAY_COUNT };

#define SIGN_BIT (UINT64_C(1) << 63)
#define KEY_OF_NAN UINT64_MAX

static uint64_t key_at(tl_row line, int64_t i)
{
    const char *element = line.data + i * line.stride;
    if (!tl_is_floating(line.dtype))
        return (uint64_t)tl_load_integer(element, line.dtype) ^ SIGN_BIT;
    double value = tl_load_real(element, line.dtype) + 0.0; /* -0 ties with 0 */
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return isnan(value) ? KEY_OF_NAN : bits & SIGN_BIT ? ~bits : bits | SIGN_BIT;
}

/* Writes the input's element `from`, and that index, at position `to` of the outputs. */
static void choose(const tl_row line[ARRAY_COUNT], int64_t to, int64_t from)
{
    tl_convert_row(tl_row_from(line[VALUES], to), tl_row_from(line[INPUT], from), 1);
    *(int64_t *)tl_row_from(line[INDICES], to).data = from;
}

static int64_t find_extreme(tl_row line, int64_t length, bool largest)
{
    int64_t winner = 0;
    uint64_t best = 0;
    for (int64_t i = 0; i < length; i++) {
        uint64_t key = key_at(line, i);
        if (key == KEY_OF_NAN && tl_is_floating(line.dtype))
            return i;
        key = largest ? key : ~key;
        winner = key > best ? i : winner;
        best = key > best ? key : best;
    }
    return winner;
}

static void gather_lines(tl_row line[ARRAY_COUNT], const tl_lines *lines, const tl_cursor *row,
                         int64_t i)
{
    for (int k = 0; k < ARRAY_COUNT; k++)
        line[k] = tl_line_at(lines, row, i, k);
}

static tl_status arg_extreme(const tl_kernel_call *call)
{
    const tl_along_params *params = call->params;
    tl_lines lines;
    tl_lines_init(&lines, call->arrays, ARRAY_COUNT, params->dim);
    for (tl_cursor row = tl_cursor_over(&lines.starts, 0, lines.starts.total);
         tl_cursor_next(&row);) {
        for (int64_t i = 0; i < row.length; i++) {
            tl_row line[ARRAY_COUNT];
            gather_lines(line, &lines, &row, i);
            choose(line, 0, find_extreme(line[INPUT], lines.length, params->largest));
        }
    }
    return TL_OK;
}

typedef struct {
    uint64_t key;
    int64_t index;
} entry;

static void merge(entry *to, const entry *from, int64_t begin, int64_t middle, int64_t end)
{
    for (int64_t at = begin, left = begin, right = middle; at < end; at++) {
        bool takes_left = right == end || (left < middle && from[left].key <= from[right].key);
        to[at] = from[takes_left ? left : right];
        left += takes_left;
        right += !takes_left;
    }
}

/* Merge sort, between the two halves of `entries`. */
static void sort_line(const tl_row line[ARRAY_COUNT], int64_t length, bool descends, entry *entries)
{
    entry *sorted = entries, *spare = entries + length;
    for (int64_t i = 0; i < length; i++)
        sorted[i] = (entry){key_at(line[INPUT], i) ^ (descends ? UINT64_MAX : 0), i};
    for (int64_t run = 1; run < length; run *= 2) {
        for (int64_t begin = 0; begin < length; begin += 2 * run)
            merge(spare, sorted, begin, tl_lesser(begin + run, length),
                  tl_lesser(begin + 2 * run, length));
        entry *merged = spare;
        spare = sorted;
        sorted = merged;
    }
    for (int64_t i = 0; i < length; i++)
        choose(line, i, sorted[i].index);
}

static tl_status sort(const tl_kernel_call *call)
{
    const tl_along_params *params = call->params;
    tl_lines lines;
    tl_lines_init(&lines, call->arrays, ARRAY_COUNT, params->dim);
    tl_buffer entries;
    TL_TRY(tl_buffer_acquire(&entries, 2 * (size_t)lines.length * sizeof(entry)));
    for (tl_cursor row = tl_cursor_over(&lines.starts, 0, lines.starts.total);
         tl_cursor_next(&row);) {
        for (int64_t i = 0; i < row.length; i++) {
            tl_row line[ARRAY_COUNT];
            gather_lines(line, &lines, &row, i);
            sort_line(line, lines.length, params->largest, entries.data);
        }
    }
    tl_buffer_release(&entries);
    return TL_OK;
}

void tl_install_reference_sort(tl_kernel_table *table)
{
    table->kernels[TL_KERNEL_ARG_EXTREME] = arg_extreme;
    table->kernels[TL_KERNEL_SORT] = sort;
}
