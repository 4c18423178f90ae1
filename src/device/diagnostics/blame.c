#include "device/diagnostics/blame.h"

#include "base/error.h"

tl_blame tl_current_blame(void)
{
    const tl_thread *thread = tl_this_thread();
    return (tl_blame){thread->operator_name, thread->node_name,
                      thread->node_name ? thread->node_origin : tl_current_origin()};
}

tl_status tl_fail_late(const tl_blame *blame, tl_status kind, const char *message)
{
    tl_thread *thread = tl_this_thread();
    const char *waiter = thread->operator_name;
    thread->operator_name = blame->operator_name;
    tl_fail(kind, "%s", message);
    thread->operator_name = waiter;

    tl_text note = {0};
    tl_text_add(&note, "The device met this in work that was queued earlier, ");
    if (blame->node_name)
        tl_text_add(&note, "by the backward pass of %s, whose forward call was made at\n",
                    blame->node_name);
    else
        tl_text_add(&note, "by the call at\n");
    tl_describe_origin(&note, blame->origin);
    tl_add_note(&note);
    return kind;
}
