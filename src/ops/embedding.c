#include <tallow/embedding.h>

#include "ops/common/formula.h"

static tl_status shrink_rows(tl_tensor *weight, tl_tensor *indices, double max_norm, double p)
{
    tl_tensor *table = tl_detach(weight), *rows = tl_widen(tl_index_select(table, 0, indices));
    tl_tensor *norms = tl_norm(rows, p, TL_INTS(1), true), *limit = tl_number(max_norm);
    tl_tensor *shrunk = tl_mul(rows, tl_div(limit, tl_add(norms, tl_number(1e-7))));
    rows = tl_cast(tl_where(tl_gt(norms, limit), shrunk, rows), weight->dtype);
    return tl_index_put_(table, TL_TENSORS(indices), rows, false) ? TL_OK : tl_failure();
}

typedef struct {
    tl_optional_int frozen_row;
    bool divides_by_uses;
} embedding_args;

static tl_tensor *embedding_grad(const tl_backward_context *ctx, int input)
{
    const embedding_args *args = ctx->args;
    tl_ints shape = tl_input_shape(ctx, input);
    /* The indices may be on the CPU while the weight is not. */
    tl_tensor *indices =
        tl_to(ctx->saved[0], &(tl_tensor_options){.device = tl_device_of(ctx->grad)});
    if (!indices)
        return NULL;
    tl_tensor *rows = tl_reshape(tl_widen(ctx->grad), TL_INTS(indices->numel, shape.values[1]));
    if (args->divides_by_uses) {
        tl_tensor *uses = tl_index_add_(tl_new_zeros(indices, TL_INTS(shape.values[0]), NULL), 0,
                                        indices, tl_ones_like(indices, NULL));
        rows = tl_div(rows, tl_unsqueeze(tl_index_select(uses, 0, indices), 1));
    }
    if (args->frozen_row.given) {
        tl_tensor *is_frozen = tl_eq(indices, tl_integer(args->frozen_row.value));
        rows = tl_where(tl_unsqueeze(is_frozen, 1), tl_number(0), rows);
    }
    return tl_index_add_(tl_new_zeros(rows, shape, NULL), 0, indices, rows);
}

static const tl_derivative embedding_derivative = {"EmbeddingBackward0", embedding_grad};

tl_tensor *tl_embedding(tl_tensor *input, tl_tensor *weight, const tl_embedding_options *options)
{
    TL_OPERATOR("embedding");
    static const tl_embedding_options defaults;
    options = options ? options : &defaults;
    if (!TL_PRESENT(input, weight) || tl_check_kind(input, "input", TL_INTEGER))
        return NULL;
    if (weight->layout.ndim != 2)
        return tl_fail_null(TL_ERR_SHAPE, "weight %s has %d dimensions, but needs 2",
                            tl_shape_string(weight).text, weight->layout.ndim);
    int64_t count = tl_size(weight, 0), frozen = options->padding_idx.value;
    if (options->padding_idx.given && (frozen < -count || frozen >= count))
        return tl_fail_null(TL_ERR_INDEX,
                            "padding_idx is %" PRId64 ", but weight %s has only %" PRId64 " rows",
                            frozen, tl_shape_string(weight).text, count);

    tl_tensor *indices = tl_reshape(tl_cast(input, TL_I64), TL_INTS(input->numel));
    if (options->max_norm.given &&
        shrink_rows(weight, indices, options->max_norm.value, tl_real_or(options->norm_type, 2)))
        return NULL;
    tl_tensor *rows = tl_index_select(tl_detach(weight), 0, indices);
    int64_t shape[TL_MAX_DIMS + 1];
    memcpy(shape, input->layout.shape, sizeof input->layout.shape);
    shape[input->layout.ndim] = tl_size(weight, 1);
    rows = tl_contiguous(rows, TL_CONTIGUOUS_FORMAT);
    embedding_args args = {options->padding_idx, options->scale_grad_by_freq};
    args.frozen_row.value += args.frozen_row.given && frozen < 0 ? count : 0;
    return TL_RESULT(tl_record(tl_reshape_result(rows, (tl_ints){shape, input->layout.ndim + 1}),
                               &(tl_node_spec){&embedding_derivative, TL_TENSORS(weight),
                                               TL_TENSORS(indices), TL_ARGS(args)}));
}
