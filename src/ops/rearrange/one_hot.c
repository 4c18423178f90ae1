/* One-hot encoding. */
#include "ops/common/late_check.h"
#include "ops/rearrange/checks.h"
#include "ops/views/view.h"

tl_tensor *tl_one_hot(tl_tensor *input, int64_t num_classes)
{
    TL_OPERATOR("one_hot");
    int64_t lowest = 0, highest = 0;
    if (!TL_PRESENT(input) || tl_check_room_for_dims(input, 1))
        return NULL;
    if (input->dtype != TL_I64)
        return tl_fail_null(TL_ERR_DTYPE, "input is %s, but classes must be int64",
                            tl_dtype_name(input->dtype));
    if (input->numel == 0 && num_classes <= 0)
        return tl_fail_null(TL_ERR_ARGUMENT, "input %s is empty, so num_classes must be given",
                            tl_shape_string(input).text);
    bool is_left_to_scatter = num_classes > 0 && tl_is_queued(input);
    if (!is_left_to_scatter && tl_read_integer_range(input, &lowest, &highest))
        return NULL;
    int64_t count = num_classes == -1 ? tl_imin(highest, INT64_MAX - 1) + 1 : num_classes;
    if (lowest < 0 || highest >= count)
        return tl_fail_null(TL_ERR_ARGUMENT,
                            "input holds the class %" PRId64
                            ", but classes are at least 0 and less than num_classes, %" PRId64,
                            lowest < 0 ? lowest : highest, count);
    tl_dims shape = tl_dims_of(tl_shape_of(input));
    shape.values[shape.count++] = count;
    return TL_RESULT(tl_scatter_(tl_new_zeros(input, tl_dims_ints(&shape), NULL), -1,
                                 tl_unsqueeze(input, -1), tl_integer(1)));
}
