#include "ops/support.h"

tl_tensor *tl_embedding(tl_tensor *input, tl_tensor *weight, tl_optional_int padding_idx)
{
    TL_OPERATOR("embedding");
    if (!TL_PRESENT(input, weight) || tl_check_kind(input, "input", TL_INTEGER))
        return NULL;
    if (weight->layout.ndim != 2)
        return tl_fail_null(TL_ERR_SHAPE, "weight %s has %d dimensions, but needs 2",
                            tl_shape_phrase(weight).text, weight->layout.ndim);
    int64_t count = tl_size(weight, 0), frozen = padding_idx.value;
    if (padding_idx.given && (frozen < -count || frozen >= count))
        return tl_fail_null(TL_ERR_INDEX,
                            "padding_idx is %" PRId64 ", but weight %s has only %" PRId64 " rows",
                            frozen, tl_shape_phrase(weight).text, count);

    tl_tensor *indices = tl_reshape(tl_cast(input, TL_I64), TL_INTS(input->numel));
    tl_tensor *rows = tl_index_select(weight, 0, indices);
    if (padding_idx.given && tl_would_record(TL_TENSORS(weight))) {
        tl_tensor *is_frozen = tl_eq(indices, tl_integer(frozen < 0 ? frozen + count : frozen));
        rows = tl_where(tl_unsqueeze(is_frozen, 1), tl_detach(rows), rows);
    }
    int64_t shape[TL_MAX_DIMS + 1];
    memcpy(shape, input->layout.shape, sizeof input->layout.shape);
    shape[input->layout.ndim] = tl_size(weight, 1);
    rows = tl_contiguous(rows, TL_CONTIGUOUS_FORMAT);
    return TL_RESULT(tl_reshape_result(rows, (tl_ints){shape, input->layout.ndim + 1}));
}
