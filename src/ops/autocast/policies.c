/* The policies give each result the dtype that it has in PyTorch. They include operators that
 * PyTorch builds from others, since here only the outermost operator casts. */
#include "ops/autocast/policies.h"

#include <string.h>

#define KEEP TL_POLICY_KEEP
#define LOWER TL_POLICY_LOWER
#define FLOAT32 TL_POLICY_FLOAT32
#define WIDEST TL_POLICY_WIDEST
#define REFUSE TL_POLICY_REFUSE

/* The name that the operator gives TL_OPERATOR, then its policies for "cpu" and "cuda". */
static const tl_autocast_row rows[] = {
    /* Convolutions and products. */
    {"conv1d", {LOWER, LOWER}},
    {"conv2d", {LOWER, LOWER}},
    {"conv3d", {LOWER, LOWER}},
    {"conv_transpose1d", {LOWER, LOWER}},
    {"conv_transpose2d", {LOWER, LOWER}},
    {"conv_transpose3d", {LOWER, LOWER}},
    {"linear", {LOWER, LOWER}},
    {"matmul", {LOWER, LOWER}},
    {"mm", {LOWER, LOWER}},
    {"bmm", {LOWER, LOWER}},
    {"addmm", {LOWER, LOWER}},
    {"addbmm", {LOWER, LOWER}},
    {"baddbmm", {LOWER, LOWER}},
    {"prelu", {LOWER, LOWER}},
    {"scaled_dot_product_attention", {LOWER, LOWER}},
    {"tensordot", {LOWER, WIDEST}},
    {"inner", {LOWER, WIDEST}},
    {"affine_grid", {LOWER, LOWER}},
    {"einsum", {KEEP, LOWER}}, /* and its products as bmm or dot */
    {"mv", {KEEP, LOWER}},
    {"addmv", {KEEP, LOWER}},
    {"rnn", {LOWER, LOWER}},        /* in every mode, and for cells */
    {"gated_state", {KEEP, LOWER}}, /* some of their states */

    /* Losses. */
    {"cross_entropy", {FLOAT32, FLOAT32}},
    {"nll_loss", {FLOAT32, FLOAT32}},
    {"mse_loss", {FLOAT32, FLOAT32}},
    {"l1_loss", {FLOAT32, FLOAT32}},
    {"huber_loss", {FLOAT32, FLOAT32}},
    {"smooth_l1_loss", {FLOAT32, FLOAT32}},
    {"kl_div", {FLOAT32, FLOAT32}},
    {"poisson_nll_loss", {FLOAT32, FLOAT32}},
    {"soft_margin_loss", {FLOAT32, FLOAT32}},
    {"binary_cross_entropy_with_logits", {FLOAT32, FLOAT32}},
    {"cosine_embedding_loss", {FLOAT32, FLOAT32}},
    {"hinge_embedding_loss", {FLOAT32, FLOAT32}},
    {"margin_ranking_loss", {FLOAT32, FLOAT32}},
    {"multi_margin_loss", {FLOAT32, FLOAT32}},
    {"multilabel_margin_loss", {FLOAT32, FLOAT32}},
    {"triplet_margin_loss", {FLOAT32, FLOAT32}},
    {"binary_cross_entropy", {FLOAT32, REFUSE}, "binary_cross_entropy_with_logits"},
    {"ctc_loss", {FLOAT32, KEEP}},
    {"gaussian_nll_loss", {KEEP, FLOAT32}},
    {"multilabel_soft_margin_loss", {KEEP, FLOAT32}},

    /* Functions of a wide range. */
    {"acos", {KEEP, FLOAT32}},
    {"asin", {KEEP, FLOAT32}},
    {"cosh", {KEEP, FLOAT32}},
    {"sinh", {KEEP, FLOAT32}},
    {"tan", {KEEP, FLOAT32}},
    {"erfinv", {KEEP, FLOAT32}},
    {"exp", {KEEP, FLOAT32}},
    {"expm1", {KEEP, FLOAT32}},
    {"log", {KEEP, FLOAT32}},
    {"log10", {KEEP, FLOAT32}},
    {"log1p", {KEEP, FLOAT32}},
    {"log2", {KEEP, FLOAT32}},
    {"reciprocal", {KEEP, FLOAT32}},
    {"rsqrt", {KEEP, FLOAT32}},
    {"pow", {KEEP, FLOAT32}},
    {"square", {KEEP, FLOAT32}},
    {"softplus", {KEEP, FLOAT32}},

    /* Sums, and what is normalised by one. */
    {"softmax", {KEEP, FLOAT32}},
    {"log_softmax", {KEEP, FLOAT32}},
    {"softmin", {KEEP, FLOAT32}},
    {"sum", {KEEP, FLOAT32}},
    {"attention_weights", {KEEP, FLOAT32}},
    {"sum_to_size", {KEEP, FLOAT32}},
    {"trapezoid", {KEEP, FLOAT32}},
    {"cumsum", {KEEP, FLOAT32}},
    {"cumprod", {KEEP, FLOAT32}},
    {"vector_norm", {KEEP, FLOAT32}},
    {"matrix_norm", {KEEP, FLOAT32}},
    {"prod", {FLOAT32, FLOAT32}},
    {"trace", {FLOAT32, KEEP}},
    {"quantile", {FLOAT32, KEEP}},
    {"nanquantile", {FLOAT32, KEEP}},
    {"norm", {KEEP, FLOAT32}},
    {"normalize", {KEEP, FLOAT32}},
    {"renorm", {KEEP, FLOAT32}},
    {"logsumexp", {KEEP, FLOAT32}},
    {"gumbel_softmax", {KEEP, FLOAT32}},
    {"layer_norm", {KEEP, FLOAT32}},
    {"group_norm", {KEEP, FLOAT32}},
    {"rms_norm", {KEEP, FLOAT32}},
    {"dist", {KEEP, FLOAT32}},
    {"norm_except_dim", {KEEP, FLOAT32}},
    {"pairwise_distance", {KEEP, FLOAT32}},
    {"pdist", {KEEP, FLOAT32}},
    {"cosine_similarity", {KEEP, FLOAT32}},
    {"cdist", {FLOAT32, FLOAT32}},

    /* Pooling and resampling. */
    {"avg_pool3d", {FLOAT32, KEEP}},
    {"adaptive_avg_pool3d", {FLOAT32, KEEP}},
    {"max_pool3d", {FLOAT32, KEEP}},
    {"adaptive_max_pool3d", {FLOAT32, KEEP}},
    {"fractional_max_pool", {FLOAT32, KEEP}},
    {"max_unpool1d", {FLOAT32, KEEP}},
    {"max_unpool2d", {FLOAT32, KEEP}},
    {"max_unpool3d", {FLOAT32, KEEP}},
    {"lp_pool1d", {KEEP, FLOAT32}},
    {"lp_pool2d", {KEEP, FLOAT32}},
    {"lp_pool3d", {FLOAT32, FLOAT32}},
    {"local_response_norm", {FLOAT32, FLOAT32}}, /* or as pow, for sequences */
    {"pad", {FLOAT32, KEEP}}, /* only replicating, and reflecting along one or two axes */
    {"deform_conv2d", {FLOAT32, FLOAT32}},
    {"grid_sample", {FLOAT32, WIDEST}},
    {"interpolate", {KEEP, FLOAT32}}, /* or as pooling, for "area" */

    /* Factorisations. */
    {"inv", {FLOAT32, KEEP}},
    {"qr", {FLOAT32, KEEP}},
    {"solve", {FLOAT32, KEEP}},
    {"lstsq", {FLOAT32, KEEP}},
    {"svdvals", {FLOAT32, KEEP}},
    {"pinverse", {FLOAT32, KEEP}},

    /* Operators that need one dtype for all their operands. */
    {"addcdiv", {KEEP, WIDEST}},
    {"addcmul", {KEEP, WIDEST}},
    {"atan2", {KEEP, WIDEST}},
    {"bilinear", {KEEP, WIDEST}},
    {"cross", {KEEP, WIDEST}},
    {"dot", {KEEP, WIDEST}},
    {"index_put", {KEEP, WIDEST}},
    {"scatter_add", {KEEP, WIDEST}},
    {"index_copy", {WIDEST, KEEP}},
};

const tl_autocast_row *tl_autocast_row_of(const char *name)
{
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
        if (rows[i].name[0] == name[0] && strcmp(rows[i].name, name) == 0)
            return &rows[i];
    return NULL;
}
