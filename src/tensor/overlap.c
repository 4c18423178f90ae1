/* Which bytes of a storage a tensor's elements take, and whether two tensors share any. */
#include "tensor/tensor.h"

tl_byte_range tl_byte_range_of(const tl_tensor *tensor)
{
    if (tensor->numel == 0)
        return (tl_byte_range){0};
    int64_t lowest, highest, size = (int64_t)tl_element_bytes(tensor->dtype);
    tl_reach(&tensor->layout, &lowest, &highest);
    return (tl_byte_range){lowest * size, (highest + 1) * size};
}

/* Sets `*shift` to the distance from the start of `a` to that of `b`, if they can share memory. */
static inline bool find_shift(const tl_storage *a, const tl_storage *b, int64_t *shift)
{
    *shift = 0;
    if (a == b)
        return true;
    if (!tl_is_exposed(a) || !tl_is_exposed(b) || a->device != b->device)
        return false;
    *shift = (int64_t)((uintptr_t)tl_exposed_address(b) - (uintptr_t)tl_exposed_address(a));
    return true;
}

bool tl_overlap(const tl_tensor *a, const tl_tensor *b)
{
    int64_t shift;
    if (!find_shift(a->storage, b->storage, &shift) || a->numel == 0 || b->numel == 0)
        return false;
    tl_byte_range of_a = tl_byte_range_of(a), of_b = tl_byte_range_of(b);
    return of_a.begin - of_b.end < shift && shift < of_a.end - of_b.begin;
}

bool tl_same_elements(const tl_tensor *a, const tl_tensor *b)
{
    int64_t shift;
    return find_shift(a->storage, b->storage, &shift) &&
           (int64_t)tl_byte_offset(a) - (int64_t)tl_byte_offset(b) == shift &&
           a->dtype == b->dtype && tl_ints_equal(tl_shape_of(a), tl_shape_of(b)) &&
           tl_same_strides(&a->layout, &b->layout);
}

enum { MAX_TERMS = 2 * (TL_MAX_DIMS + 1), MAX_TRIES = 1 << 14 };

/* A bounded linear Diophantine sum: each step is taken from 0 to `max_count` times. */
typedef struct {
    int count;
    int64_t step[MAX_TERMS], max_count[MAX_TERMS]; /* largest step first, and no two alike */
    int64_t span[MAX_TERMS + 1];                   /* of the terms from this one on */
    int64_t tries;
} stepped_sum;

static void add_term(stepped_sum *sum, int64_t step, int64_t max_count)
{
    if (step == 0 || max_count == 0)
        return;
    int at = 0;
    while (at < sum->count && sum->step[at] > step)
        at++;
    if (at < sum->count && sum->step[at] == step) {
        sum->max_count[at] += max_count;
        return;
    }
    for (int i = sum->count++; i > at; i--) {
        sum->step[i] = sum->step[i - 1];
        sum->max_count[i] = sum->max_count[i - 1];
    }
    sum->step[at] = step;
    sum->max_count[at] = max_count;
}

static void add_steps_of(stepped_sum *sum, const tl_tensor *tensor)
{
    const tl_layout *layout = &tensor->layout;
    int64_t size = (int64_t)tl_element_bytes(tensor->dtype);
    for (int dim = 0; dim < layout->ndim; dim++)
        if (layout->shape[dim] > 1)
            add_term(sum, tl_iabs(layout->strides[dim]) * size, layout->shape[dim] - 1);
    add_term(sum, 1, size - 1);
}

static int64_t common_divisor(int64_t a, int64_t b)
{
    return b ? common_divisor(b, a % b) : a;
}

/* Whether the terms from `first` on can add up to `total`, or that is too hard to tell. */
static bool may_reach(stepped_sum *sum, int first, int64_t total)
{
    /* The larger terms move by multiples of their divisor, and the others must make up the rest. */
    int64_t divisor = 0;
    for (int i = first; i < sum->count; i++) {
        divisor = common_divisor(sum->step[i], divisor);
        if (total % divisor > sum->span[i + 1])
            return false;
    }
    if (first == sum->count)
        return total == 0;
    int64_t step = sum->step[first];
    int64_t min_moves = tl_divide_up(tl_imax(total - sum->span[first + 1], 0), step);
    for (int64_t moves = tl_imin(total / step, sum->max_count[first]); moves >= min_moves; moves--)
        if (++sum->tries > MAX_TRIES || may_reach(sum, first + 1, total - moves * step))
            return true;
    return false;
}

/* They share a byte if steps up from the lowest byte of `a`, and down from the highest byte of `b`,
 * add up to the distance between those two. */
bool tl_share_bytes(const tl_tensor *a, const tl_tensor *b)
{
    tl_byte_range of_a = tl_byte_range_of(a), of_b = tl_byte_range_of(b);
    if (a->storage != b->storage || of_a.begin >= of_b.end || of_b.begin >= of_a.end)
        return false;
    stepped_sum sum = {0};
    add_steps_of(&sum, a);
    add_steps_of(&sum, b);
    for (int i = sum.count - 1; i >= 0; i--)
        sum.span[i] = sum.span[i + 1] + sum.step[i] * sum.max_count[i];
    return may_reach(&sum, 0, of_b.end - 1 - of_a.begin);
}
