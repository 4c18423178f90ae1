#include <tallow/extend.h>

#include "base/error.h"

tl_credit tl_credit_begin(const char *name, const void *caller)
{
    tl_call call = tl_call_enter(name, caller);
    return (tl_credit){call.outer_name, call.outer_caller};
}

void tl_credit_end(const tl_credit *outer)
{
    tl_thread *thread = tl_this_thread();
    thread->operator_name = outer->name;
    thread->caller = outer->caller;
}

void *tl_scope_memory(size_t count, size_t size)
{
    return tl_scope_allocate(count, size);
}

tl_status tl_raise_errno(int error_number, const char *action, const char *path)
{
    return tl_fail_errno(error_number, "cannot %s '%s'", action, path);
}
