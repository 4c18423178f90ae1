/* A row of the output is a run of items: elements, or pixels of a few elements. As many as fit in
 * 16 bytes are a group, whose bytes lie in a few 16-byte windows of the input. Every group has the
 * same pattern, so each window needs one load and one shuffle by a fixed table. */
#include "cpu/copy/shuffle.h"

#include "base/integers.h"
#include "base/parallel.h"

enum { WIDTH = 16, MAX_WINDOWS = 4, NO_BYTE = 0x80, MIN_ITEMS = 32, GRAIN = 1 << 17 };
enum { OUT, IN };

typedef uint8_t bytes __attribute__((vector_size(WIDTH)));

/* shuffled(window, table)  window[table[i]], or zero for NO_BYTE */
#if defined(__AVX2__) && defined(INTRINSIC)
enum { HAS_SHUFFLE = true };
#define shuffled(window, table) ((bytes)_mm_shuffle_epi8((__m128i)(window), (__m128i)(table)))
#elif defined(__aarch64__) && defined(INTRINSIC)
enum { HAS_SHUFFLE = true };
#define shuffled(window, table) ((bytes)vqtbl1q_u8((uint8x16_t)(window), (uint8x16_t)(table)))
#else
enum { HAS_SHUFFLE = false };
#define shuffled(window, table) ((window) & (table))
#endif

typedef struct {
    tl_iterator items;
    int64_t item_bytes, step, group; /* the step is between items of the input */
    int64_t reach;                   /* items that must remain for the loads and the store */
    int64_t sources[WIDTH];          /* of each byte of a group */
    int window_count;
    int64_t starts[MAX_WINDOWS];
    bytes tables[MAX_WINDOWS];
} plan;

/* A window begins at a byte of the group and extends in the direction of the later items, so it
 * stays inside the row while enough of those remain. */
static bool find_windows(plan *p, int64_t size)
{
    int64_t used = p->group * p->item_bytes, direction = p->step < 0 ? -1 : 1;
    p->reach = tl_divide_up(WIDTH, p->item_bytes);
    for (unsigned missing = (1u << used) - 1; missing; p->window_count++) {
        if (p->window_count == MAX_WINDOWS)
            return false;
        int first = __builtin_ctz(missing);
        for (int i = first; i < used; i++)
            if (missing >> i & 1 && (p->sources[i] - p->sources[first]) * direction < 0)
                first = i;
        int64_t start = p->sources[first] - (direction < 0 ? WIDTH - 1 : 0);
        p->starts[p->window_count] = start;
        for (int i = 0; i < WIDTH; i++) {
            bool is_inside = missing >> i & 1 && (uint64_t)(p->sources[i] - start) < WIDTH;
            p->tables[p->window_count][i] = is_inside ? (uint8_t)(p->sources[i] - start) : NO_BYTE;
            missing &= ~((unsigned)is_inside << i);
        }
        p->reach = tl_imax(p->reach,
                           first / p->item_bytes + 1 + tl_divide_up(WIDTH - 1, tl_iabs(p->step)));
    }
    return used / size >= 2 * p->window_count;
}

TL_INLINE int64_t shuffle_groups(const plan *p, char *out, const char *in, int64_t length,
                                 int window_count)
{
    const int64_t group = p->group, last = length - p->reach;
    const int64_t out_step = group * p->item_bytes, in_step = group * p->step;
    int64_t starts[MAX_WINDOWS], done = 0;
    bytes tables[MAX_WINDOWS];
    memcpy(starts, p->starts, sizeof starts);
    memcpy(tables, p->tables, sizeof tables);
#pragma GCC unroll 4
    for (; done <= last; done += group, out += out_step, in += in_step) {
        bytes result = {0}, window;
#pragma GCC unroll 4
        for (int k = 0; k < window_count; k++) {
            memcpy(&window, in + starts[k], WIDTH);
            result |= shuffled(window, tables[k]);
        }
        memcpy(out, &result, WIDTH);
    }
    return done;
}

static void copy_items(void *context, int64_t begin, int64_t end, int thread)
{
    const plan *p = context;
    for (tl_cursor row = tl_cursor_over(&p->items, begin, end); tl_cursor_next(&row);) {
        char *out = row.data[OUT];
        const char *in = row.data[IN];
        int64_t done = p->window_count == 1   ? shuffle_groups(p, out, in, row.length, 1)
                       : p->window_count == 2 ? shuffle_groups(p, out, in, row.length, 2)
                       : p->window_count == 3 ? shuffle_groups(p, out, in, row.length, 3)
                                              : shuffle_groups(p, out, in, row.length, 4);
        for (; done < row.length; done += p->group) {
            int64_t count = tl_imin(p->group, row.length - done) * p->item_bytes;
            char *to = out + done * p->item_bytes;
            const char *from = in + done * p->step;
            for (int64_t i = 0; i < count; i++)
                to[i] = from[p->sources[i]];
        }
    }
}

bool TL_TUNED(tl_copy_by_shuffles)(const tl_iterator *it, int64_t size)
{
    int axis = it->ndim > 1 && it->shape[0] * size <= WIDTH;
    int64_t elements = axis ? it->shape[0] : 1, step = it->strides[axis][IN];
    if (!HAS_SHUFFLE || it->shape[axis] < MIN_ITEMS || it->total < 16 * MIN_ITEMS ||
        it->strides[0][OUT] != size || it->strides[axis][OUT] != elements * size || step == 0 ||
        (step == size && !axis) || it->data[OUT] == it->data[IN])
        return false;
    plan p = {*it, elements * size, step, WIDTH / (elements * size)};
    for (int64_t i = 0; i < WIDTH; i++)
        p.sources[i] = i / p.item_bytes % p.group * step +
                       i % p.item_bytes / size * it->strides[0][IN] + i % size;
    if (!find_windows(&p, size))
        return false;
    p.items.ndim -= axis;
    p.items.total /= elements;
    for (int d = 0; d < p.items.ndim; d++) {
        p.items.shape[d] = it->shape[d + axis];
        memcpy(p.items.strides[d], it->strides[d + axis], sizeof it->strides[d]);
    }
    tl_parallel_for(tl_threads_for(it->total * size, GRAIN), p.items.total, copy_items, &p);
    return true;
}
