/* The operators on images, as a C program sees them. Their values are held to references by the
 * Python table. */
#include "support/images.h"

static tl_tensor *leaf(tl_ints shape)
{
    tl_tensor *ramp = tl_linspace(
        -2, 30, shape.values[0] * shape.values[1] * shape.values[2] * shape.values[3], NULL);
    return tl_requires_grad_(tl_clone(tl_reshape(tl_sin(ramp), shape), TL_CHANNELS_LAST), true);
}

/* Both the fused derivatives and those that are recorded, and then the derivatives of these. */
static tl_status differentiate_twice(tl_tensor *y, tl_tensor *x)
{
    tl_tensor *loss = tl_sum(tl_square(y));
    tl_tensors first =
        tl_gradients(TL_TENSORS(loss), TL_TENSORS(x), &(tl_backward_options){.create_graph = true});
    return first.items ? tl_backward(tl_add(loss, tl_sum(tl_square(first.items[0]))))
                       : tl_last_status();
}

static tl_status run_norms(void)
{
    tl_tensor *x = leaf(TL_INTS(2, 4, 3, 3)),
              *weight = tl_ones(TL_INTS(4), &(tl_tensor_options){.requires_grad = true});
    tl_tensor *mean = tl_zeros(TL_INTS(4), NULL), *variance = tl_ones(TL_INTS(4), NULL);
    tl_tensor *y = tl_batch_norm(x, mean, variance, weight, weight, true, 0.1, 1e-5);
    y = tl_instance_norm(y, mean, variance, TL_NONE, weight, true, 0.1, 1e-5);
    y = tl_batch_norm(y, mean, variance, weight, TL_NONE, false, 0.1, 1e-5);
    y = tl_group_norm(y, 2, weight, TL_NONE, 1e-5);
    tl_tensor *row = tl_ones(TL_INTS(3), NULL);
    return differentiate_twice(tl_layer_norm(y, TL_INTS(3), row, row, 1e-5), x);
}

static tl_status run_pooling(void)
{
    tl_tensor *x = leaf(TL_INTS(1, 2, 6, 6));
    tl_selection maxima = tl_max_pool2d_with_indices(x, TL_INTS(2), NULL);
    tl_tensor *y = tl_max_unpool2d(maxima.values, maxima.indices, TL_INTS(2), TL_NO_INTS, NULL);
    y = tl_avg_pool2d(y, TL_INTS(3),
                      &(tl_pool_options){.stride = TL_INTS(1), .excludes_padding = true});
    y = tl_adaptive_avg_pool2d(tl_max_pool1d(tl_select(y, 0, 0), TL_INTS(2), NULL), TL_INTS(3));
    return differentiate_twice(tl_adaptive_max_pool1d(y, TL_INTS(2)).values, x);
}

static tl_status run_resampling(void)
{
    tl_tensor *x = leaf(TL_INTS(1, 2, 2, 3));
    tl_tensor *y =
        tl_interpolate(x, &(tl_interpolate_options){.scale_factor = TL_REAL(2), .mode = "bicubic"});
    tl_tensor *grid = tl_affine_grid(tl_select(x, 1, 0), TL_INTS(1, 2, 2, 2), false);
    return differentiate_twice(
        tl_grid_sample(y, grid, &(tl_grid_sample_options){.padding_mode = "reflection"}), x);
}

static tl_status run_rearranging(void)
{
    tl_tensor *x = leaf(TL_INTS(1, 4, 2, 2));
    tl_tensor *y = tl_pad(tl_pixel_shuffle(x, 2), TL_INTS(1, 1, -1, 1), "replicate", 0);
    const tl_patch_options padded = {.padding = TL_INTS(1)};
    y = tl_fold(tl_unfold(tl_pixel_unshuffle(y, 2), TL_INTS(2), &padded), TL_INTS(2, 3), TL_INTS(2),
                &padded);
    tl_embedding_options lookup = {.padding_idx = TL_INT(0), .scale_grad_by_freq = true};
    return differentiate_twice(tl_embedding(tl_integer(1), tl_flatten(y, 0, 2), &lookup), x);
}

static tl_status run_regions(void)
{
    tl_tensor *x = leaf(TL_INTS(1, 2, 4, 4));
    tl_tensor *boxes = tl_view(VALUES(0, 0, 0, 3, 2, 0, 1, 0.5, 2, 3), TL_INTS(2, 5));
    tl_tensor *corners = tl_narrow(boxes, 1, 1, 4);
    boxes = tl_index_select(boxes, 0,
                            tl_nms(corners, tl_select(tl_box_iou(corners, corners), 0, 0), 0.5));
    return differentiate_twice(
        tl_add(tl_roi_align(x, boxes, TL_INTS(2), NULL), tl_roi_pool(x, boxes, TL_INTS(2), NULL)),
        x);
}

TEST(norms_survive_a_failure_of_any_allocation)
{
    sweep_allocation_faults(run_norms);
}

TEST(pooling_survives_a_failure_of_any_allocation)
{
    sweep_allocation_faults(run_pooling);
}

TEST(resampling_survives_a_failure_of_any_allocation)
{
    sweep_allocation_faults(run_resampling);
}

TEST(rearranging_survives_a_failure_of_any_allocation)
{
    sweep_allocation_faults(run_rearranging);
}

TEST(regions_survive_a_failure_of_any_allocation)
{
    sweep_allocation_faults(run_regions);
}

TEST(an_earlier_failure_passes_through_every_argument)
{
    tl_tensor *x = leaf(TL_INTS(2, 3, 4, 4)), *vector = tl_ones(TL_INTS(3), NULL);
    for (int failed = 0; failed < 5; failed++) {
        tl_tensor *a[] = {x, vector, vector, vector, vector};
        a[failed] = tl_select(x, 0, 7);
        assert_fails(!tl_batch_norm(a[0], a[1], a[2], a[3], a[4], true, 0.1, 1e-5), TL_ERR_INDEX,
                     "select");
    }
    assert_int_equal(tl_write_count(vector), 0);
}

TEST(bad_windows_are_refused_with_their_numbers)
{
    tl_tensor *x = leaf(TL_INTS(2, 3, 4, 5));
    assert_fails(!tl_max_pool2d(x, TL_INTS(5, 2), NULL), TL_ERR_SHAPE,
                 "max_pool2d: for input [2, 3, 4, 5] with kernel_size=[5, 2]");
    assert_fails(
        !tl_max_pool2d(x, TL_INTS(5), &(tl_pool_options){.dilation = TL_INTS(INT64_C(1) << 62)}),
        TL_ERR_SHAPE, "overflow");
    assert_fails(!tl_avg_pool2d(x, TL_INTS(2), &(tl_pool_options){.dilation = TL_INTS(2)}),
                 TL_ERR_SHAPE, "only max pooling");
    assert_fails(!tl_max_pool2d(x, TL_INTS(2), &(tl_pool_options){.divisor_override = TL_INT(2)}),
                 TL_ERR_ARGUMENT, "no divisor");
}

TEST(a_window_too_large_to_stage_is_still_pooled)
{
    tl_tensor *x = tl_view(tl_arange(TL_NONE, tl_number(600000), TL_NONE, NULL), TL_INTS(1, -1));
    assert_close(tl_max_pool1d(x, TL_INTS(599999), NULL), tl_view(VALUES(599998), TL_INTS(1, 1)),
                 0);
}
