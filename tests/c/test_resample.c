/* The operators of resample.h from C. The Python operator table checks their values. */
#include "support/gradients.h"

static tl_status run_resampling(void)
{
    tl_tensor *x = varied_leaf(TL_INTS(1, 2, 2, 3));
    tl_tensor *y =
        tl_interpolate(x, &(tl_interpolate_options){.scale_factor = TL_REAL(2), .mode = "bicubic"});
    tl_tensor *grid = tl_affine_grid(tl_select(x, 1, 0), TL_INTS(1, 2, 2, 2), false);
    return differentiate_twice(
        tl_grid_sample(y, grid, &(tl_grid_sample_options){.padding_mode = "reflection"}), x);
}

TEST(resampling_survives_a_failure_of_any_allocation)
{
    sweep_allocation_faults(run_resampling);
}
