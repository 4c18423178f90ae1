/* The dtype that two operands promote to. */
#include "ops/common/elementwise.h"

tl_dtype tl_result_type(tl_operand *tensor, tl_operand *other)
{
    TL_OPERATOR("result_type");
    return TL_PRESENT(tensor, other) ? tl_result_dtype(TL_TENSORS(tensor, other)) : TL_DTYPE_AUTO;
}
