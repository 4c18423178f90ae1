/* A number is a constant: nodes keep it as it is, with no history and no alias. */
#include "support/harness.h"

TEST(a_number_cannot_be_written)
{
    tl_tensor *number = tl_number(2);
    assert_fails(!tl_exp_(number), TL_ERR_TYPE, "a number cannot be written");
    assert_true(tl_item(number) == 2);
    assert_true(tl_item(tl_neg_(tl_clone(number, TL_PRESERVE_FORMAT))) == -2);
}

TEST(a_number_cannot_require_grad)
{
    assert_fails(!tl_requires_grad_(tl_number(2), true), TL_ERR_TYPE, "a number cannot require");
}
