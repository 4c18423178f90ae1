#include "base/thread.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/memory.h"

_Thread_local tl_thread tl_thread_state;

static pthread_key_t exit_key;

static void release_thread(void *state)
{
    tl_thread *thread = state;
    tl_scope_close((tl_scope){0});
    tl_release(thread->saved_tensor_hooks);
    tl_clear_error();
    free(thread->owned);
    *thread = (tl_thread){0};
}

static void create_exit_key(void)
{
    pthread_key_create(&exit_key, release_thread);
}

void tl_thread_watch_exit(tl_thread *thread)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (thread->has_exit_hook)
        return;
    pthread_once(&once, create_exit_key);
    thread->has_exit_hook = pthread_setspecific(exit_key, thread) == 0;
}

/* The stack outlives every call, so it is not counted as a live allocation. */
static bool grow_stack(tl_thread *thread)
{
    size_t capacity = thread->owned_capacity ? 2 * thread->owned_capacity : 256;
    size_t bytes = capacity * sizeof *thread->owned;
    void **owned = tl_audit_permits(bytes) ? realloc(thread->owned, bytes) : NULL;
    if (!owned) {
        tl_fail_memory(bytes);
        return false;
    }
    thread->owned = owned;
    thread->owned_capacity = capacity;
    tl_thread_watch_exit(thread);
    return true;
}

void *tl_scope_adopt(void *handle)
{
    if (!tl_exists(handle))
        return handle;
    tl_thread *thread = tl_this_thread();
    if (thread->owned_count == thread->owned_capacity && !grow_stack(thread)) {
        tl_release(handle);
        return NULL;
    }
    return thread->owned[thread->owned_count++] = handle;
}

void *tl_scope_allocate(size_t count, size_t size)
{
    static const tl_object_type plain_type = {0};
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX) {
        tl_fail_memory(SIZE_MAX);
        return NULL;
    }
    tl_object *object = tl_scope_adopt(tl_object_new(&plain_type, sizeof *object + bytes));
    return object ? object + 1 : NULL;
}

void *tl_memory_handle(void *memory)
{
    return (tl_object *)memory - 1;
}

tl_scope tl_scope_open(void)
{
    return (tl_scope){tl_this_thread()->owned_count};
}

void tl_scope_close(tl_scope scope)
{
    tl_thread *thread = tl_this_thread();
    while (thread->owned_count > scope.mark)
        tl_release(thread->owned[--thread->owned_count]);
}

void *tl_scope_return(tl_scope scope, void *handle)
{
    tl_retain(handle);
    tl_scope_close(scope);
    return tl_scope_adopt(handle);
}

void *tl_call_keep(tl_call *call, void *handle)
{
    if (!tl_exists(handle))
        return handle;
    tl_thread *thread = call->thread;
    bool is_on_top =
        thread->owned_count > call->mark && thread->owned[thread->owned_count - 1] == handle;
    if (!is_on_top && !tl_scope_adopt(tl_retain(handle)))
        return NULL;
    thread->owned[thread->owned_count - 1] = thread->owned[call->mark];
    thread->owned[call->mark++] = handle;
    return handle;
}

const void *tl_call_keep_memory(tl_call *call, const void *memory)
{
    return memory && tl_call_keep(call, (tl_object *)memory - 1) ? memory : NULL;
}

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
