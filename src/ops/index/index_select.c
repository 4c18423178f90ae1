#include "ops/index/along_dim.h"

tl_tensor *tl_index_select(tl_tensor *input, int64_t dim, tl_tensor *index)
{
    TL_OPERATOR("index_select");
    tl_picking picking;
    tl_tensor *source = tl_atleast_1d(input);
    if (tl_pick_slices(source, dim, index, &picking))
        return NULL;
    tl_tensor *picked = tl_take_picked(source, &picking);
    return TL_RESULT(source == input ? picked : tl_reshape_result(picked, TL_NO_INTS));
}
