/* The calls that write to the caller's tensors, and return futures. */
#include <tallow/autograd.h>

#include "autograd/record.h"
#include "distributed/job.h"

/* The write is to the values alone, so it is allowed on a parameter, and on a saved tensor. */
static tl_work *start_writing(tl_group *group, const tl_exchange *exchange)
{
    if (exchange->target == TL_NONE)
        return tl_start_exchange(group, exchange);
    tl_tensor *values =
        exchange->target->is_number ? exchange->target : tl_detach(exchange->target);
    if (tl_check_write(values, TL_NO_TENSORS) || tl_rescue_saved(values))
        return NULL;
    tl_work *work = tl_start_exchange(group, exchange);
    if (work)
        tl_record_write(values, NULL);
    return work;
}

tl_work *tl_dist_start_all_reduce(tl_group *group, tl_tensor *tensor, tl_combiner combiner)
{
    TL_OPERATOR("all_reduce");
    tl_exchange exchange = {"all_reduce", .kind = TL_TRANSFER_ALL_REDUCE, tensor, tensor, combiner};
    return TL_PRESENT(tensor) ? TL_RESULT(start_writing(group, &exchange)) : NULL;
}

tl_work *tl_dist_start_reduce(tl_group *group, tl_tensor *tensor, int root, tl_combiner combiner)
{
    TL_OPERATOR("reduce");
    tl_tensor *target = tl_dist_rank(group) == root ? tensor : TL_NONE;
    tl_exchange exchange = {"reduce", .kind = TL_TRANSFER_REDUCE, tensor, target, combiner, root};
    return TL_PRESENT(tensor) ? TL_RESULT(start_writing(group, &exchange)) : NULL;
}

tl_work *tl_dist_start_broadcast(tl_group *group, tl_tensor *tensor, int root)
{
    TL_OPERATOR("broadcast");
    bool is_root = tl_dist_rank(group) == root;
    tl_exchange exchange = {"broadcast", .kind = TL_TRANSFER_BROADCAST, is_root ? tensor : TL_NONE,
                            is_root ? TL_NONE : tensor, .peer = root};
    return TL_PRESENT(tensor) ? TL_RESULT(start_writing(group, &exchange)) : NULL;
}

static bool holds_all(const tl_tensor *output, const tl_tensor *input, int size)
{
    tl_ints all = tl_shape_of(output), one = tl_shape_of(input);
    if (all.count == 0)
        return false;
    tl_ints rest = {all.values + 1, all.count - 1};
    bool is_stacked = all.values[0] == size && tl_ints_equal(rest, one);
    return is_stacked ||
           (one.count > 0 && all.values[0] % size == 0 && all.values[0] / size == one.values[0] &&
            tl_ints_equal(rest, (tl_ints){one.values + 1, one.count - 1}));
}

tl_work *tl_dist_start_all_gather(tl_group *group, tl_tensor *output, tl_tensor *input)
{
    TL_OPERATOR("all_gather");
    if (!TL_PRESENT(output, input) || tl_check_group(group))
        return NULL;
    if (!holds_all(output, input, group->size))
        return tl_fail_null(TL_ERR_SHAPE,
                            "the output has shape %s, but must hold %d inputs of shape %s, stacked "
                            "or joined along the first dimension",
                            tl_shape_string(output).text, group->size, tl_shape_string(input).text);
    if (output->dtype != input->dtype)
        return tl_fail_null(TL_ERR_DTYPE, "the output is %s, but the input is %s",
                            tl_dtype_name(output->dtype), tl_dtype_name(input->dtype));
    tl_exchange exchange = {"all_gather", .kind = TL_TRANSFER_ALL_GATHER, input, output};
    return TL_RESULT(start_writing(group, &exchange));
}

tl_work *tl_dist_start_send(tl_group *group, tl_tensor *tensor, int to, int tag)
{
    TL_OPERATOR("send");
    tl_exchange exchange = {"send", .kind = TL_TRANSFER_SEND, tensor, TL_NONE, .peer = to, tag};
    if (!TL_PRESENT(tensor) || tl_check_tag(tag))
        return NULL;
    return TL_RESULT(tl_start_exchange(group, &exchange));
}

tl_work *tl_dist_start_recv(tl_group *group, tl_tensor *tensor, int from, int tag)
{
    TL_OPERATOR("recv");
    tl_exchange exchange = {"recv", .kind = TL_TRANSFER_RECV, TL_NONE, tensor, .peer = from, tag};
    if (!TL_PRESENT(tensor) || tl_check_tag(tag))
        return NULL;
    return TL_RESULT(start_writing(group, &exchange));
}
