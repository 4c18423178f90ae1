#include "autograd/flops.h"

#include "autograd/node.h"
#include "device/diagnostics/profile.h"

static _Thread_local struct {
    bool is_on;
    tl_text lines;
} flop_log;

void tl_count_flops(const char *kind, double flops)
{
    tl_flops_requested += flops;
    if (!flop_log.is_on || flops == 0)
        return;
    const tl_node *node = tl_backward_activity.node;
    tl_text_add(&flop_log.lines, "%s %.0f %" PRId64 "\n", kind, flops,
                node ? (int64_t)node->sequence : -1);
}

void tl_count_conv_flops(const tl_conv *conv)
{
    tl_count_flops(tl_backward_activity.is_in_own_code ? "convolution_backward" : "convolution",
                   2 * tl_conv_products(conv));
}

const char *tl_swap_flop_log(bool goes_on)
{
    TL_OPERATOR("FlopCounterMode");
    tl_text lines = flop_log.lines;
    flop_log.lines = (tl_text){0};
    flop_log.is_on = goes_on;
    return lines.data || lines.is_cut_short
               ? tl_call_keep_memory(&this_call, tl_text_finish(&lines))
               : "";
}
