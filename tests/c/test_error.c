/* How a failure travels through a formula, and how it is reported. */
#include "support/gradients.h"

static tl_tensors failed_list(void)
{
    return tl_split(VALUES(1, 2), 0, 0);
}

TEST(a_failed_list_passes_its_failure_on)
{
    const char *first = "split_size is 0";
    tl_tensor *x = tl_requires_grad_(VALUES(1, 2), true);
    tl_tensors loss = TL_TENSORS(tl_sum(x));
    assert_fails(!failed_list().items, TL_ERR_ARGUMENT, first);
    assert_fails(!tl_cat(failed_list(), 0), TL_ERR_ARGUMENT, first);
    assert_fails(!tl_index_put(x, failed_list(), x, false), TL_ERR_ARGUMENT, first);
    assert_fails(!tl_sgd(failed_list(), 0.1, NULL), TL_ERR_ARGUMENT, first);
    assert_fails(tl_backward_from(loss, &(tl_backward_options){.inputs = failed_list()}),
                 TL_ERR_ARGUMENT, first);
    assert_fails(tl_backward_from(loss, &(tl_backward_options){.gradients = failed_list()}),
                 TL_ERR_ARGUMENT, first);
    assert_true(tl_grad(x) == TL_NONE);
}

TEST(an_empty_list_is_not_a_failed_one)
{
    tl_tensors none = tl_unbind(tl_zeros(TL_INTS(0), NULL), 0);
    assert_non_null(none.items);
    assert_fails(!tl_cat(none, 0), TL_ERR_VALUE, "needs at least one tensor");
}

TEST(a_report_puts_a_heading_before_the_calling_line)
{
    assert_fails(!tl_select(VALUES(1), 0, 1), TL_ERR_INDEX, "with size 1\nCalled from\n  ");
}

static tl_tensor *failed(void)
{
    return tl_select(VALUES(1), 0, 1);
}

TEST(a_failure_passes_through_operators_that_are_built_from_others)
{
    const char *first = "with size 1";
    tl_tensor *x = matrix_leaf();
    assert_fails(!tl_inner(failed(), x) && !tl_einsum("i", TL_TENSORS(failed())), TL_ERR_INDEX,
                 first);
    assert_fails(!tl_unique(failed(), TL_NO_INT, false).items && !tl_qr(failed(), NULL).items,
                 TL_ERR_INDEX, first);
    assert_fails(!tl_nan_to_num(failed(), TL_NO_REAL, TL_NO_REAL, TL_NO_REAL), TL_ERR_INDEX, first);
    assert_fails(!tl_addmm(x, failed(), x, 1, 1) && !tl_diff(x, 1, 0, failed(), TL_NONE),
                 TL_ERR_INDEX, first);
}
