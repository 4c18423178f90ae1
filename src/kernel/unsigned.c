/* Which work on uint64 comes out right when it is done on the same bits as int64. */
#include "kernel/elementwise.h"
#include "kernel/reduce.h"

static bool ignores_sign(tl_map_function function)
{
    switch (function) {
    case TL_MAP_ABS:
    case TL_MAP_SIGN:
    case TL_MAP_RELU:
    case TL_MAP_HARDTANH:
    case TL_MAP_FLOOR_DIV:
    case TL_MAP_TRUNC_DIV:
    case TL_MAP_REMAINDER:
    case TL_MAP_FMOD:
    case TL_MAP_POW:
    case TL_MAP_MAXIMUM:
    case TL_MAP_MINIMUM:
    case TL_MAP_LT:
    case TL_MAP_LE:
    case TL_MAP_GT:
    case TL_MAP_GE:
    case TL_MAP_BITWISE_RIGHT_SHIFT: return false;
    default: return true;
    }
}

bool tl_misreads_uint64(const tl_kernel_call *call)
{
    if (call->dtype != TL_I64)
        return false;
    if (call->id == TL_KERNEL_MAP)
        return !ignores_sign(((const tl_map_params *)call->params)->function);
    if (call->id != TL_KERNEL_REDUCE)
        return call->id == TL_KERNEL_ARG_EXTREME;
    tl_reduce_function function = ((const tl_reduce_params *)call->params)->function;
    return function == TL_REDUCE_MAX || function == TL_REDUCE_MIN;
}
