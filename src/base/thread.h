/* Per-thread state: the results that its scopes own, its error, and the call in progress. */
#ifndef TALLOW_BASE_THREAD_H
#define TALLOW_BASE_THREAD_H

#include <tallow/error.h>
#include <tallow/scope.h>

#include "base/object.h"
#include "base/origin.h"

typedef struct {
    void **owned; /* a stack of references; a scope is a position in it */
    size_t owned_count, owned_capacity;
    tl_object *dying;
    tl_error *error;
    const char *operator_name; /* of the outermost operator, which errors are credited to */
    const void *caller;        /* return address of the outermost public call */
    tl_path path;
    const char *node_name; /* of the node that a backward pass is running, for the profiler */
    tl_origin node_origin;
    bool is_freeing, has_exit_hook;
    bool is_grad_disabled, is_inference;
    tl_object *saved_tensor_hooks;
} tl_thread;

extern _Thread_local tl_thread tl_thread_state;

static inline tl_thread *tl_this_thread(void)
{
    tl_thread *thread = &tl_thread_state;
    /* Hides where it came from, or GCC would call __tls_get_addr again for each later use. */
    __asm__("" : "+r"(thread));
    return thread;
}

/* Arranges for the thread's references to be released when it ends. */
void tl_thread_watch_exit(tl_thread *thread);

/* Gives the caller's reference to the innermost scope. NULL, with it released, on failure. */
void *tl_scope_adopt(void *handle);

typedef struct {
    tl_thread *thread;
    size_t mark;
    const char *outer_name;
    const void *outer_caller;
} tl_call;

static inline tl_call tl_call_enter(const char *name, const void *caller)
{
    tl_thread *thread = tl_this_thread();
    tl_call call = {thread, thread->owned_count, thread->operator_name, thread->caller};
    if (!thread->operator_name)
        thread->operator_name = name;
    if (!thread->caller)
        thread->caller = caller;
    return call;
}

static inline tl_call tl_callback_enter(void)
{
    tl_call call = tl_call_enter(NULL, NULL);
    call.thread->operator_name = NULL;
    call.thread->caller = NULL;
    return call;
}

static inline void tl_call_leave(const tl_call *call)
{
    if (call->thread->owned_count > call->mark)
        tl_scope_close((tl_scope){call->mark});
    call->thread->operator_name = call->outer_name;
    call->thread->caller = call->outer_caller;
}

/* Moves `handle` out of the call's scope, to the scope around it. */
void *tl_call_keep(tl_call *call, void *handle);

/* The same for memory from tl_scope_allocate(). */
const void *tl_call_keep_memory(tl_call *call, const void *memory);

/* The first line of a public function. Until the enclosing block ends, however it ends, a scope is
 * open, errors name this operator and nodes are credited to its caller. When one operator is built
 * from others, the outermost gives the name; NULL leaves the naming to those inside. */
#define TL_OPERATOR(name)                                               \
    tl_call this_call __attribute__((cleanup(tl_call_leave), unused)) = \
        tl_call_enter(name, __builtin_return_address(0))

/* Like TL_OPERATOR, around the user's code, whose calls are outermost again. */
#define TL_CALLBACK() \
    tl_call this_call __attribute__((cleanup(tl_call_leave), unused)) = tl_callback_enter()

/* Every handle returned from under TL_OPERATOR or TL_CALLBACK goes through this. */
#define TL_RESULT(handle) tl_call_keep(&this_call, handle)

#endif
