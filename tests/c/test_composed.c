/* The layers' operators that are built from others, as a C program sees them. Their values are held
 * to references by the Python table. */
#include "support/images.h"

static tl_tensor *leaf(tl_ints shape)
{
    return tl_requires_grad_(tl_randn(shape, NULL, NULL), true);
}

static tl_status run_activations(void)
{
    tl_tensor *x = leaf(TL_INTS(1, 4, 1, 2));
    tl_tensor *y = tl_mish_(tl_celu_(tl_selu(x), 2));
    y = tl_rrelu(tl_prelu(y, tl_ones(TL_INTS(4), NULL)), 0.1, 0.2, true);
    y = tl_threshold_(tl_softshrink(tl_hardshrink(y, 0.1), 0.1), tl_number(0), tl_number(1));
    y = tl_softsign(tl_tanhshrink(tl_glu(tl_channel_shuffle(y, 2), 1)));
    y = tl_gumbel_softmax(tl_alpha_dropout(y, 0.5, true), 1, true, 1);
    return tl_backward(tl_sum(tl_softmin(y, 1, TL_DTYPE_AUTO)));
}

static tl_status run_rescaling(void)
{
    tl_tensor *x = leaf(TL_INTS(1, 2, 3, 3));
    tl_tensor *y =
        tl_local_response_norm(tl_rms_norm(x, TL_INTS(3), TL_NONE, TL_NO_REAL), 2, 1, 1, 1);
    y = tl_weight_norm(tl_normalize(y, 2, TL_INTS(1), 1e-12), tl_norm_except_dim(x, 2, 1), 1);
    y = tl_fractional_max_pool(y, TL_INTS(2), TL_INTS(2, 2), TL_NONE).values;
    y = tl_conv_input_grad(TL_INTS(1, 2, 3, 3), tl_narrow(x, 0, 0, 1),
                           tl_narrow(tl_lp_pool2d(y, 2, TL_INTS(2), NULL), 1, 0, 1), NULL);
    tl_status status = tl_backward(tl_sum(y));
    return status || tl_clip_grad_norm_(TL_TENSORS(x), 1, 2) ? status : tl_last_status();
}

static tl_status run_comparisons(void)
{
    tl_tensor *x = leaf(TL_INTS(1, 2, 2, 3)), *rows = tl_select(tl_select(x, 0, 0), 0, 0);
    tl_tensor *y = tl_scaled_dot_product_attention(
        x, tl_narrow(x, 1, 0, 1), x, TL_NONE,
        &(tl_attention_options){.is_causal = true, .enable_gqa = true});
    y = tl_bilinear(y, x, tl_ones(TL_INTS(2, 3, 3), NULL), TL_NONE);
    return tl_backward(tl_sum(tl_add(tl_cosine_similarity(y, y, 1, 1e-8), tl_pdist(rows, 2))));
}

static tl_status run_rare_losses(void)
{
    tl_tensor *x = tl_select(tl_select(leaf(TL_INTS(1, 1, 2, 2)), 0, 0), 0, 0), *rate = tl_exp(x);
    tl_tensor *lists = tl_cast(tl_view(VALUES(1, -1, 0, 1), TL_INTS(2, 2)), TL_I64),
              *classes = tl_select(lists, 0, 1);
    tl_tensor *losses[] = {
        tl_kl_div(x, rate, false, "batchmean"),
        tl_poisson_nll_loss(x, rate, true, true, 1e-8, NULL),
        tl_gaussian_nll_loss(x, x, rate, true, 1e-6, NULL),
        tl_soft_margin_loss(x, x, NULL),
        tl_multilabel_soft_margin_loss(x, x, rate, NULL),
        tl_margin_ranking_loss(x, rate, x, 1, NULL),
        tl_hinge_embedding_loss(x, lists, 1, NULL),
        tl_cosine_embedding_loss(x, rate, classes, 0, NULL),
        tl_triplet_margin_loss(x, rate, x, &(tl_triplet_options){.swap = true}),
        tl_multi_margin_loss(x, classes, tl_select(rate, 0, 0), 2, 1, NULL),
        tl_multilabel_margin_loss(x, lists, NULL),
        tl_ctc_loss(x, tl_narrow(classes, 0, 1, 1), TL_INTS(2), TL_INTS(1), 0, false, NULL),
        tl_reduce_weighted(x, rate, NULL, true),
    };
    return tl_backward(tl_sum(tl_stack((tl_tensors){losses, TL_COUNT_OF(losses)}, 0)));
}

TEST(composed_operators_survive_a_failure_of_any_allocation)
{
    sweep_allocation_faults(run_activations);
    sweep_allocation_faults(run_rescaling);
    sweep_allocation_faults(run_comparisons);
    sweep_allocation_faults(run_rare_losses);
}

TEST(clipping_scales_the_gradients_that_there_are)
{
    tl_tensor *a = tl_requires_grad_(VALUES(3, 4), true),
              *unused = tl_requires_grad_(VALUES(1), true);
    assert_int_equal(tl_backward(tl_sum(tl_square(a))), TL_OK);
    assert_close(tl_view(tl_clip_grad_norm_(TL_TENSORS(unused, a), 1, 2), TL_INTS(1)), VALUES(10),
                 1e-12);
    assert_close(tl_grad(a), VALUES(0.6, 0.8), 1e-6);
}
