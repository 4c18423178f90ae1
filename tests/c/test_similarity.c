/* The operators of similarity.h from C. The Python operator table checks their values. */
#include "support/gradients.h"

static tl_status run_similarities(void)
{
    tl_tensor *x = varied_leaf(TL_INTS(1, 2, 2, 3)), *rows = tl_select(tl_select(x, 0, 0), 0, 0);
    tl_tensor *y = tl_scaled_dot_product_attention(
        x, tl_narrow(x, 1, 0, 1), x, TL_NONE,
        &(tl_attention_options){.is_causal = true, .enable_gqa = true});
    y = tl_bilinear(y, x, tl_ones(TL_INTS(2, 3, 3), NULL), TL_NONE);
    return differentiate(tl_add(tl_cosine_similarity(y, y, 1, 1e-8), tl_pdist(rows, 2)), x);
}

TEST(similarities_survive_a_failure_of_any_allocation)
{
    sweep_allocation_faults(run_similarities);
}
