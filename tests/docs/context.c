/* What the fragments of C in the docs take for granted. Each goes where the marker is. */
#include <stdio.h>
#include <tallow/io.h>
#include <tallow/tallow.h>

int main(void)
{
    tl_module *model = tl_nn_conv2d(1, 2, TL_INTS(3), true, NULL);
    tl_tensor *images = tl_randn(TL_INTS(8, 1, 4, 4), NULL, NULL);
    /* The fragment. */
    return tl_last_status();
}
