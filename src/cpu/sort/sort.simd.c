/* Sorting, top-k and selection by rank, a line to each thread or, of a single long line, a range of
 * keys to each.
 *
 * Every value becomes a signed key that orders as it does. What moves is an entry: an index, under
 * the leading bits of its key. A radix sort orders only as many of those bits as make ties rare,
 * and each run of ties is then sorted in the same way. */
#include "base/parallel.h"
#include "cpu/copy/copy.h"
#include "cpu/install.h"
#include "cpu/simd/strided.h"
#include "cpu/support/rows.h"
#include "cpu/support/workspace.h"
#include "kernel/reduce.h"

enum {
    GRAIN = 1 << 12,
    CHUNK = 1024,
    FEW = 4 * LANES, /* entries that are sorted by comparing all pairs */
    MAX_DIGIT = 11,
    MAX_PASSES = 3,
    MAX_PARTS = 16, /* of one line; each reads all of its keys */
    SAMPLES_IN_PART = 256,
};

typedef real_bits key;
typedef uint64_t entry;

#define MAX_KEY ((key)((real_pattern)-1 >> 1))

/* One thread's memory. Each array has room for a line, and a vector more. */
typedef struct {
    key *keys;
    entry *entries, *scratch;
    int spare_bits; /* how many more than log2(count) it takes to tell most keys apart */
} sorter;

typedef struct {
    key low, high;
} key_range;

TL_INLINE uint32_t index_of(entry e)
{
    return (uint32_t)e;
}

static int bit_width(uint64_t value)
{
    return value ? 64 - __builtin_clzll(value) : 0;
}

/* NaN is the largest, and -0 ties with 0. */
TL_INLINE ivec keys_of(vec x, bool is_real, bool descends)
{
    ivec size = (ivec)vec_abs(x), is_negative = (ivec)x < 0;
    ivec of_reals =
        (ivec)vec_select(size > (ivec)vec_splat((real)INFINITY), (vec)((ivec){0} + MAX_KEY),
                         (vec)((size ^ is_negative) - is_negative));
    return (is_real ? of_reals : (ivec)x) ^ -(key)descends;
}

/* A dense run of the line in the lanes' dtype, which is converted into `room` if need be. */
static const real *dense_values(key *room, tl_row line, int64_t count)
{
    tl_plane dense = {(char *)room, sizeof(key), 0,
                      tl_is_floating(line.dtype) ? REAL_DTYPE : INTEGER_DTYPE};
    if (line.dtype == dense.dtype && line.stride == dense.stride)
        return (const real *)line.data;
    TL_TUNED(tl_copy_plane)(dense, (tl_plane){line.data, line.stride, 0, line.dtype}, count, 1);
    return (const real *)room;
}

TL_INLINE vec load_at(const real *values, int64_t i, int64_t count)
{
    return i + LANES <= count ? vec_load(values + i) : vec_load_first(values + i, count - i);
}

/* Gives every element a key and, if asked, an entry. */
static key_range load_line(const sorter *s, tl_row line, int64_t count, bool descends,
                           bool has_entries)
{
    const real *values = dense_values(s->keys, line, count);
    key *keys = s->keys;
    entry *entries = s->entries;
    ivec low = (ivec){0} + MAX_KEY, high = ~low;
    for (int64_t i = 0; i < count; i += LANES) {
        ivec k = keys_of(load_at(values, i, count), tl_is_floating(line.dtype), descends);
        ivec is_valid = vec_lane_numbers() < (key)(count - i);
        low = (ivec)vec_select(is_valid & (k < low), (vec)k, (vec)low);
        high = (ivec)vec_select(is_valid & (k > high), (vec)k, (vec)high);
        memcpy(keys + i, &k, sizeof k);
        if (has_entries)
            for (int lane = 0; lane < LANES; lane++)
                entries[i + lane] = (entry)(i + lane);
    }
    key_range range = {low[0], high[0]};
    for (int lane = 1; lane < LANES; lane++)
        range =
            (key_range){(key)tl_imin(range.low, low[lane]), (key)tl_imax(range.high, high[lane])};
    return range;
}

static key_range range_of(const key *keys, const entry *entries, int64_t count)
{
    key_range range = {MAX_KEY, ~MAX_KEY};
    for (int64_t i = 0; i < count; i++) {
        key k = keys[index_of(entries[i])];
        range = (key_range){k < range.low ? k : range.low, k > range.high ? k : range.high};
    }
    return range;
}

TL_INLINE real_pattern distance(key from, key to)
{
    return (real_pattern)to - (real_pattern)from;
}

/* An entry's place is the number of those that precede it, which takes no branches. */
static void sort_few(const key *keys, entry *entries, int64_t count)
{
    if (count == 2) {
        entry pair[2] = {entries[0], entries[1]};
        bool swaps = keys[index_of(pair[1])] < keys[index_of(pair[0])];
        entries[swaps] = pair[0];
        entries[!swaps] = pair[1];
        return;
    }
    key own[FEW];
    entry given[FEW];
    for (int64_t i = 0; i < count; i++) {
        given[i] = entries[i];
        own[i] = keys[index_of(entries[i])];
    }
    for (int64_t i = 0; i < count; i += LANES) {
        ivec mine = (ivec)load_at((const real *)own, i, count), places = {0};
        for (int64_t j = 0; j < count; j++)
            places -= (mine > own[j]) | ((mine == own[j]) & (vec_lane_numbers() > (key)(j - i)));
        for (int lane = 0; lane < tl_imin(LANES, count - i); lane++)
            entries[places[lane]] = given[i + lane];
    }
}

/* A stable LSD radix sort by (key - low) >> shift, which it leaves in the high half of each entry.
 */
TL_INLINE void sort_digits(const sorter *s, entry *entries, int64_t count, key low, int shift,
                           int digit, int passes, uint32_t starts[MAX_PASSES][1 << MAX_DIGIT])
{
    const uint32_t mask = (1u << digit) - 1;
    const key *keys = s->keys;
    /* An odd number of passes starts from the scratch array, so that the last ends in place. */
    entry *from = passes % 2 ? s->scratch : entries, *to = passes % 2 ? entries : s->scratch;
    for (int pass = 0; pass < passes; pass++)
        memset(starts[pass], 0, sizeof(uint32_t) << digit);
    for (int64_t i = 0; i < count; i++) {
        uint32_t index = index_of(entries[i]),
                 prefix = (uint32_t)(distance(low, keys[index]) >> shift);
        from[i] = (entry)prefix << 32 | index;
#pragma GCC unroll 3
        for (int pass = 0; pass < passes; pass++)
            starts[pass][prefix >> pass * digit & mask]++;
    }
    for (int pass = 0; pass < passes; pass++) {
        uint32_t *next = starts[pass];
        for (uint32_t i = 0, total = 0; i <= mask; i++) {
            total += next[i];
            next[i] = total - next[i];
        }
#pragma GCC unroll 2
        for (int64_t i = 0; i < count; i++)
            to[next[from[i] >> (32 + pass * digit) & mask]++] = from[i];
        entry *sorted = to;
        to = from;
        from = sorted;
    }
}

/* Returns whether the leading bits were all of them. Not inlined, since its caller recurses. */
__attribute__((noinline)) static bool sort_leading_bits(const sorter *s, entry *entries,
                                                        int64_t count, key_range range)
{
    uint32_t starts[MAX_PASSES][1 << MAX_DIGIT];
    int varying = bit_width(distance(range.low, range.high)), scale = bit_width((uint64_t)count);
    int digit = (int)tl_imin(MAX_DIGIT, tl_imax(scale - 1, 5));
    int passes =
        (int)tl_imin(MAX_PASSES, tl_divide_up(tl_imin(varying, scale + s->spare_bits), digit));
    int bits = (int)tl_imin(tl_imin(varying, 32), passes * digit);
    digit = (int)tl_divide_up(bits, passes);
    if (passes == 1)
        sort_digits(s, entries, count, range.low, varying - bits, digit, 1, starts);
    else if (passes == 2)
        sort_digits(s, entries, count, range.low, varying - bits, digit, 2, starts);
    else
        sort_digits(s, entries, count, range.low, varying - bits, digit, 3, starts);
    return bits == varying;
}

/* Stable. `known` is the range of the entries' keys, or NULL. */
static void sort_entries(const sorter *s, entry *entries, int64_t count, const key_range *known)
{
    if (count <= FEW) {
        sort_few(s->keys, entries, count);
        return;
    }
    key_range range = known ? *known : range_of(s->keys, entries, count);
    if (range.low == range.high || sort_leading_bits(s, entries, count, range))
        return;
    for (int64_t end = 1; end < count; end++) {
        if (__builtin_expect((entries[end] ^ entries[end - 1]) >> 32 != 0, 1))
            continue;
        int64_t first = end - 1;
        while (end < count && (entries[end] ^ entries[first]) >> 32 == 0)
            end++;
        sort_entries(s, entries + first, end - first, NULL);
    }
}

/* Gathers candidates, and sorts them whenever there are twice as many as are wanted. From then on
 * only a key below the last wanted one is a candidate, and few are. */
static void select_first(const sorter *s, tl_row line, int64_t length, int64_t wanted,
                         bool descends)
{
    int64_t found = 0;
    bool is_bounded = false;
    key bound = 0, room[CHUNK];
    for (int64_t done = 0; done < length; done += CHUNK) {
        int64_t count = tl_imin(CHUNK, length - done);
        const real *values = dense_values(room, tl_row_from(line, done), count);
        for (int64_t i = 0; i < count; i += LANES) {
            ivec keys = keys_of(load_at(values, i, count), tl_is_floating(line.dtype), descends);
            unsigned lanes = is_bounded ? vec_bits(keys < bound) : (1u << LANES) - 1;
            if (!lanes)
                continue;
            memcpy(s->keys + done + i, &keys, sizeof keys);
            for (; lanes && i + __builtin_ctz(lanes) < count; lanes &= lanes - 1)
                s->entries[found++] = (entry)(done + i + __builtin_ctz(lanes));
            if (found < 2 * wanted + LANES / 2)
                continue;
            sort_entries(s, s->entries, found, NULL);
            found = wanted;
            bound = s->keys[index_of(s->entries[wanted - 1])];
            is_bounded = true;
        }
    }
    sort_entries(s, s->entries, found, NULL);
}

/* Radix selection: each round keeps the entries whose leading digit is that of the rank. */
static int64_t find_rank(const sorter *s, tl_row line, int64_t count, int64_t rank, bool descends)
{
    const key *keys = s->keys;
    entry *entries = s->entries;
    key_range range = load_line(s, line, count, descends, true);
    while (count > FEW && range.low != range.high) {
        int digit = (int)tl_imin(MAX_DIGIT, bit_width((uint64_t)count));
        int shift = (int)tl_imax(bit_width(distance(range.low, range.high)) - digit, 0);
        uint32_t counts[1 << MAX_DIGIT], chosen = 0;
        memset(counts, 0, sizeof *counts << digit);
        for (int64_t i = 0; i < count; i++)
            counts[distance(range.low, keys[entries[i]]) >> shift]++;
        for (; rank >= counts[chosen]; chosen++)
            rank -= counts[chosen];
        count = counts[chosen];
        for (int64_t i = 0, kept = 0; kept < count; i++) {
            entry e = entries[i];
            entries[kept] = e;
            kept += distance(range.low, keys[e]) >> shift == chosen;
        }
        range = range_of(keys, entries, count);
    }
    sort_entries(s, entries, count, &range);
    return index_of(entries[rank]);
}

TL_INLINE void write_as(tl_row values, tl_row indices, tl_row line, const entry *entries,
                        int64_t count, size_t size)
{
    for (int64_t i = 0; i < count; i++) {
        int64_t index = index_of(entries[i]);
        if (size)
            memcpy(tl_row_from(values, i).data, tl_row_from(line, index).data, size);
        *(int64_t *)tl_row_from(indices, i).data = index;
    }
}

static void write_results(const tl_row lines[TL_SELECT_ARRAYS], const entry *entries, int64_t first,
                          int64_t count)
{
    tl_row values = lines[TL_SELECT_VALUES], in = lines[TL_SELECT_IN];
    tl_row indices = tl_row_from(lines[TL_SELECT_INDICES], first);
    size_t size = tl_dtype_size(in.dtype);
    if (!values.data)
        write_as(values, indices, in, entries + first, count, 0);
    else if (size == sizeof(real))
        write_as(tl_row_from(values, first), indices, in, entries + first, count, sizeof(real));
    else
        write_as(tl_row_from(values, first), indices, in, entries + first, count, size);
}

/* One line in parts. Part p has the keys from bounds[p] on, and less than the next bound. */
typedef struct {
    const sorter *s;
    const tl_row *lines;
    int64_t length, wanted;
    int parts;
    key bounds[MAX_PARTS], highest;
} split_line;

static int64_t count_below(const key *keys, int64_t length, key bound)
{
    ivec counts = {0};
    for (int64_t i = 0; i < length; i += LANES)
        counts -= ((ivec)vec_load((const real *)keys + i) < bound) &
                  (vec_lane_numbers() < (key)(length - i));
    int64_t total = 0;
    for (int lane = 0; lane < LANES; lane++)
        total += counts[lane];
    return total;
}

static void sort_parts(void *context, int64_t begin, int64_t end, int thread)
{
    const split_line *line = context;
    const key *keys = line->s->keys;
    bool is_last = end == line->parts;
    int64_t first = count_below(keys, line->length, line->bounds[begin]);
    int64_t stop = is_last ? line->length : count_below(keys, line->length, line->bounds[end]);
    if (first >= tl_imin(stop, line->wanted))
        return;
    key_range range = {line->bounds[begin], is_last ? line->highest : line->bounds[end] - 1};
    sorter part = *line->s;
    part.entries += first;
    part.scratch += first;
    for (int64_t i = 0, kept = 0; kept < stop - first; i++) {
        part.entries[kept] = (entry)i;
        kept += distance(range.low, keys[i]) <= distance(range.low, range.high);
    }
    sort_entries(&part, part.entries, stop - first, &range);
    write_results(line->lines, line->s->entries, first, tl_imin(stop, line->wanted) - first);
}

static void sort_line(const sorter *s, const tl_row lines[TL_SELECT_ARRAYS], int64_t length,
                      int64_t wanted, bool descends, int threads)
{
    if (length > FEW && wanted < length / 8) {
        select_first(s, lines[TL_SELECT_IN], length, wanted, descends);
        write_results(lines, s->entries, 0, wanted);
        return;
    }
    key_range range = load_line(s, lines[TL_SELECT_IN], length, descends, threads == 1);
    if (threads == 1) {
        sort_entries(s, s->entries, length, &range);
        write_results(lines, s->entries, 0, wanted);
        return;
    }
    int64_t samples = threads * SAMPLES_IN_PART;
    for (int64_t i = 0; i < samples; i++)
        s->entries[i] = (entry)(i * (length / samples));
    sort_entries(s, s->entries, samples, NULL);
    split_line line = {s, lines, length, wanted, threads, {range.low}, range.high};
    for (int part = 1; part < threads; part++)
        line.bounds[part] = s->keys[index_of(s->entries[part * SAMPLES_IN_PART])];
    tl_parallel_for(threads, threads, sort_parts, &line);
}

typedef struct {
    const tl_kernel_call *call;
    tl_lines lines;
    int64_t capacity;
    int threads_in_line;
    key *keys;
    entry *entries;
} job;

_Static_assert((int)TL_SELECT_IN == TL_FIND_RANK_IN, "the two kernels share the walk");

static void run_lines(void *context, int64_t begin, int64_t end, int thread)
{
    const job *j = context;
    const tl_along_params *params = j->call->params;
    entry *entries = j->entries + 2 * thread * j->capacity;
    /* Most of an exponent's bits are the same throughout real data. */
    int idle_bits = tl_is_floating(j->call->dtype) ? TL_PRECISION - FRACTION_BITS - 3 : 0;
    sorter s = {j->keys + thread * j->capacity, entries, entries + j->capacity, 5 + idle_bits};
    for (tl_cursor row = tl_cursor_over(&j->lines.starts, begin, end); tl_cursor_next(&row);) {
        for (int64_t i = 0; i < row.length; i++) {
            tl_row lines[TL_SELECT_ARRAYS];
            for (int k = 0; k < TL_SELECT_ARRAYS; k++)
                lines[k] =
                    j->call->arrays[k].data ? tl_line_at(&j->lines, &row, i, k) : (tl_row){0};
            if (j->call->id == TL_KERNEL_FIND_RANK) {
                tl_row indices = lines[TL_FIND_RANK_INDICES], ranks = lines[TL_FIND_RANK_RANKS];
                if (ranks.data) {
                    *(int64_t *)indices.data =
                        find_rank(&s, lines[TL_FIND_RANK_IN], j->lines.length,
                                  *(int64_t *)ranks.data, params->largest);
                    continue;
                }
                lines[TL_SELECT_VALUES] = (tl_row){0};
                lines[TL_SELECT_INDICES] = indices;
            }
            sort_line(&s, lines, j->lines.length, j->call->arrays->shape[params->dim],
                      params->largest, j->threads_in_line);
        }
    }
}

static tl_status run(const tl_kernel_call *call)
{
    const tl_array *in = &call->arrays[TL_SELECT_IN];
    job j = {call};
    tl_lines_init(&j.lines, call->arrays, TL_SELECT_ARRAYS,
                  ((const tl_along_params *)call->params)->dim);
    if (j.lines.length > INT32_MAX || in->dtype == TL_U64 ||
        tl_compute_dtype(in->dtype) != call->dtype ||
        (call->id == TL_KERNEL_SORT && call->arrays[TL_SELECT_VALUES].dtype != in->dtype))
        return tl_cpu_run_reference(call);
    int threads = (int)tl_imin(tl_threads_for(in->numel, GRAIN), j.lines.starts.total);
    j.threads_in_line =
        threads > 1 ? 1 : (int)tl_imin(tl_threads_for(j.lines.length, 2 * GRAIN), MAX_PARTS);
    j.capacity = tl_round_up(j.lines.length, 16) + 16;
    tl_workspace space = {0};
    int64_t keys = tl_workspace_reserve(&space, threads * j.capacity, sizeof(key));
    int64_t entries = tl_workspace_reserve(&space, threads * j.capacity, 2 * sizeof(entry));
    TL_TRY(tl_workspace_acquire(&space));
    j.keys = tl_workspace_at(&space, keys);
    j.entries = tl_workspace_at(&space, entries);
    if (threads == 1)
        run_lines(&j, 0, j.lines.starts.total, 0);
    else
        tl_parallel_for(threads, j.lines.starts.total, run_lines, &j);
    tl_buffer_release(&space.buffer);
    return TL_OK;
}

void TL_TUNED(tl_install_sort)(tl_cpu_kernels *kernels)
{
    kernels->tuned[TL_KERNEL_SORT][REAL_DTYPE] = run;
    kernels->tuned[TL_KERNEL_FIND_RANK][REAL_DTYPE] = run;
    if (TL_PRECISION == 64)
        kernels->tuned[TL_KERNEL_SORT][TL_I64] = kernels->tuned[TL_KERNEL_FIND_RANK][TL_I64] = run;
}
