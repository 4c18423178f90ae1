#include "device/diagnostics/late_error.h"

#include "base/error.h"

tl_caller tl_current_caller(void)
{
    const tl_thread *thread = tl_this_thread();
    return (tl_caller){thread->operator_name, thread->node_name,
                       thread->node_name ? thread->node_origin : tl_current_origin()};
}

tl_status tl_fail_late(const tl_caller *caller, tl_status kind, const char *message)
{
    tl_thread *thread = tl_this_thread();
    const char *current = thread->operator_name;
    thread->operator_name = caller->operator_name;
    tl_fail(kind, "%s", message);
    thread->operator_name = current;

    tl_text note = {0};
    tl_text_add(&note, "The device met this in work that was queued earlier, ");
    if (caller->node_name)
        tl_text_add(&note, "by the backward pass of %s, whose forward call was made at\n",
                    caller->node_name);
    else
        tl_text_add(&note, "by the call at\n");
    tl_describe_origin(&note, caller->origin);
    tl_add_note(&note);
    return kind;
}
