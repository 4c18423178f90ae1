/* Sorting and extremes. Every value becomes an unsigned key that orders as it does, so one
 * comparison serves all dtypes, both directions and NaN. */
#include "base/arena.h"
#include "base/error.h"
#include "base/integers.h"
#include "cpu/reference.h"
#include "cpu/support/rows.h"
#include "kernel/reduce_formulas.h"

enum { CHUNK = 256, MAX_INSERTED = 64 };

#define KEY_OF_NAN UINT64_MAX

static void load_keys(uint64_t *keys, tl_row line, int64_t count)
{
    if (!tl_is_floating(line.dtype)) {
        tl_load_integers((int64_t *)keys, line, count);
        for (int64_t i = 0; i < count && line.dtype != TL_U64; i++)
            keys[i] = tl_order_key_of_integer((int64_t)keys[i]);
        return;
    }
    double values[CHUNK];
    tl_load_reals(values, line, count);
    for (int64_t i = 0; i < count; i++)
        keys[i] = tl_order_key_of_real(values[i]);
}

/* Writes the input's element `from`, and that index, at position `to` of the outputs. */
static void choose(const tl_row line[TL_SELECT_ARRAYS], int64_t to, int64_t from)
{
    tl_convert_row(tl_row_from(line[TL_SELECT_VALUES], to), tl_row_from(line[TL_SELECT_IN], from),
                   1);
    *(int64_t *)tl_row_from(line[TL_SELECT_INDICES], to).data = from;
}

static int64_t find_extreme(tl_row line, int64_t length, bool largest)
{
    int64_t best_index = 0;
    uint64_t best = 0;
    for (int64_t done = 0; done < length; done += CHUNK) {
        uint64_t keys[CHUNK];
        int64_t count = tl_imin(CHUNK, length - done);
        load_keys(keys, tl_row_from(line, done), count);
        for (int64_t i = 0; i < count; i++) {
            if (keys[i] == KEY_OF_NAN && tl_is_floating(line.dtype))
                return done + i;
            uint64_t key = largest ? keys[i] : ~keys[i];
            best_index = key > best ? done + i : best_index;
            best = key > best ? key : best;
        }
    }
    return best_index;
}

static void gather_lines(tl_row line[TL_SELECT_ARRAYS], const tl_lines *lines, const tl_cursor *row,
                         int64_t i)
{
    for (int k = 0; k < TL_SELECT_ARRAYS; k++)
        line[k] = tl_line_at(lines, row, i, k);
}

static tl_status arg_extreme(const tl_kernel_call *call)
{
    const tl_along_params *params = call->params;
    tl_lines lines;
    tl_lines_init(&lines, call->arrays, TL_SELECT_ARRAYS, params->dim);
    for (tl_cursor row = tl_cursor_over(&lines.starts, 0, lines.starts.total);
         tl_cursor_next(&row);) {
        for (int64_t i = 0; i < row.length; i++) {
            tl_row line[TL_SELECT_ARRAYS];
            gather_lines(line, &lines, &row, i);
            choose(line, 0, find_extreme(line[TL_SELECT_IN], lines.length, params->largest));
        }
    }
    return TL_OK;
}

typedef struct {
    uint64_t key;
    int64_t index;
} entry;

/* Top-k by insertion: leaves the smallest `wanted` entries in order at the front. Most entries are
 * rejected by one comparison. */
static void sort_by_insertion(entry *entries, int64_t length, int64_t wanted)
{
    for (int64_t i = 1; i < length; i++) {
        entry next = entries[i];
        if (i >= wanted && next.key >= entries[wanted - 1].key)
            continue;
        int64_t at = tl_imin(i, wanted - 1);
        for (; at > 0 && entries[at - 1].key > next.key; at--)
            entries[at] = entries[at - 1];
        entries[at] = next;
    }
}

/* LSD radix sort by bytes, skipping those in which all keys agree. Returns whichever of the two
 * arrays holds the result. */
static entry *sort_by_radix(entry *entries, entry *scratch, int64_t length)
{
    uint64_t varying = 0;
    for (int64_t i = 1; i < length; i++)
        varying |= entries[i].key ^ entries[0].key;
    for (int shift = 0; shift < 64; shift += 8) {
        if ((varying >> shift & UINT8_MAX) == 0)
            continue;
        int64_t starts[UINT8_MAX + 2] = {0};
        for (int64_t i = 0; i < length; i++)
            starts[(entries[i].key >> shift & UINT8_MAX) + 1]++;
        for (int byte = 1; byte <= UINT8_MAX; byte++)
            starts[byte] += starts[byte - 1];
        for (int64_t i = 0; i < length; i++)
            scratch[starts[entries[i].key >> shift & UINT8_MAX]++] = entries[i];
        entry *sorted = scratch;
        scratch = entries;
        entries = sorted;
    }
    return entries;
}

/* `entries` has room for the line twice. */
static void sort_line(const tl_row line[TL_SELECT_ARRAYS], int64_t length, int64_t wanted,
                      bool descends, entry *entries)
{
    for (int64_t done = 0; done < length; done += CHUNK) {
        uint64_t keys[CHUNK];
        int64_t count = tl_imin(CHUNK, length - done);
        load_keys(keys, tl_row_from(line[TL_SELECT_IN], done), count);
        for (int64_t i = 0; i < count; i++)
            entries[done + i] = (entry){descends ? ~keys[i] : keys[i], done + i};
    }
    if (wanted <= MAX_INSERTED)
        sort_by_insertion(entries, length, wanted);
    else
        entries = sort_by_radix(entries, entries + length, length);
    for (int64_t i = 0; i < wanted; i++)
        choose(line, i, entries[i].index);
}

static tl_status sort(const tl_kernel_call *call)
{
    const tl_along_params *params = call->params;
    int64_t wanted = call->arrays[TL_SELECT_VALUES].shape[params->dim];
    tl_lines lines;
    tl_lines_init(&lines, call->arrays, TL_SELECT_ARRAYS, params->dim);
    size_t bytes;
    if (__builtin_mul_overflow((size_t)lines.length, 2 * sizeof(entry), &bytes))
        return tl_fail_memory(SIZE_MAX);
    tl_buffer entries;
    TL_TRY(tl_buffer_acquire(&entries, bytes));
    for (tl_cursor row = tl_cursor_over(&lines.starts, 0, lines.starts.total);
         tl_cursor_next(&row);) {
        for (int64_t i = 0; i < row.length; i++) {
            tl_row line[TL_SELECT_ARRAYS];
            gather_lines(line, &lines, &row, i);
            sort_line(line, lines.length, wanted, params->largest, entries.data);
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
