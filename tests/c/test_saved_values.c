/* Saved values that are copied away before a write, and long chains of views. */
#include "support/harness.h"

#include <tallow/storage.h>

/* The same elements, by a route that leaves backward its values. */
static tl_tensor *through_storage(tl_tensor *vector)
{
    return vector ? tl_from_storage(vector, TL_F64, tl_shape(vector), TL_INTS(1), 0) : NULL;
}

static tl_status overwrite_what_was_saved(void)
{
    tl_tensor *x = tl_requires_grad_(VALUES(1, 1), true), *weight = VALUES(3, 4);
    tl_tensor *loss = tl_sum(tl_mul(tl_mul(x, weight), weight));
    if (!loss)
        return tl_last_status();
    if (!tl_zero_(through_storage(weight))) {
        assert_true(*(double *)tl_data(weight) == 3); /* with no copy there is no write */
        return tl_last_status();
    }
    if (tl_backward(loss))
        return tl_last_status();
    double grad[2];
    if (tl_read(tl_grad(x), TL_F64, grad, 2))
        return tl_last_status();
    assert_true(grad[0] == 9 && grad[1] == 16);
    return TL_OK;
}

TEST(a_write_fails_whole_if_the_saved_values_cannot_be_copied)
{
    sweep_allocation_faults(overwrite_what_was_saved);
}

static tl_status write_through_a_long_chain(void)
{
    tl_tensor *base = tl_neg(tl_requires_grad_(VALUES(1, 2, 3), true)), *view = base;
    for (int i = 0; i < 10; i++)
        view = tl_narrow(view, 0, i == 4, i < 4 ? 3 : 2);
    return tl_mul_(view, tl_number(2)) ? tl_backward(tl_sum(view)) : tl_last_status();
}

TEST(a_long_chain_of_views_survives_any_failed_allocation)
{
    sweep_allocation_faults(write_through_a_long_chain);
}

static tl_tensor *count_call(tl_tensor *grad, void *calls)
{
    ++*(int *)calls;
    return grad;
}

TEST(a_hook_in_c_is_not_called_without_a_gradient)
{
    int calls = 0;
    tl_tensors pieces = tl_chunk(tl_requires_grad_(VALUES(1, 2), true), 2, 0);
    for (int i = 0; i < 2; i++)
        assert_made(tl_register_hook(pieces.items[i], count_call, (tl_payload){&calls}));
    assert_ok(tl_backward(pieces.items[0]));
    assert_int_equal(calls, 1);
}
