#include "base/symbols.h"

#include <dlfcn.h>
#include <stdio.h>
#include <unwind.h>

#include "base/host.h"

typedef struct {
    const char *file, *function;
    int line;
    uintptr_t function_start;
} place;

#ifdef TL_HAVE_LIBBACKTRACE
#include TL_LIBBACKTRACE_HEADER

static void ignore_error(void *data, const char *message, int error_number)
{
}

static int take_line(void *data, uintptr_t address, const char *file, int line,
                     const char *function)
{
    *(place *)data = (place){.file = file, .function = function, .line = line};
    return 1; /* of several inlined frames, the innermost holds the call */
}

static void take_symbol(void *data, uintptr_t address, const char *name, uintptr_t start,
                        uintptr_t size)
{
    ((place *)data)->function = name;
    ((place *)data)->function_start = start;
}

/* Locked, since concurrent threads would each load the debug tables, and leak their copies. */
static place read_debug_info(uintptr_t address)
{
    static tl_lock reading;
    static struct backtrace_state *debug_info;
    tl_lock_acquire(&reading);
    if (!debug_info)
        debug_info = backtrace_create_state(NULL, true, ignore_error, NULL);
    place found = {0};
    if (debug_info)
        backtrace_pcinfo(debug_info, address, take_line, ignore_error, &found);
    /* Clang's line tables alone do not name every function. */
    if (debug_info && !(found.file && found.function))
        backtrace_syminfo(debug_info, address, take_symbol, ignore_error, &found);
    tl_lock_release(&reading);
    return found;
}
#else
static place read_debug_info(uintptr_t address)
{
    return (place){0};
}
#endif

void tl_describe_return_address(const void *address, char *text, size_t capacity)
{
    /* A return address follows its call, and may belong to the next line. */
    uintptr_t call = (uintptr_t)address - 1;
    place found = read_debug_info(call);
    if (found.file) {
        snprintf(text, capacity, "  File \"%s\", line %d, in %s", found.file, found.line,
                 found.function ? found.function : "?");
        return;
    }
    Dl_info library = {0};
    dladdr(address, &library);
    if (!found.function)
        found =
            (place){.function = library.dli_sname, .function_start = (uintptr_t)library.dli_saddr};
    const char *file = library.dli_fname ? library.dli_fname : "?";
    if (found.function)
        snprintf(text, capacity, "  %s+%#zx in %s", found.function,
                 (size_t)(call - found.function_start), file);
    else
        snprintf(text, capacity, "  %s+%#zx", file, (size_t)(call - (uintptr_t)library.dli_fbase));
}

typedef struct {
    tl_text *text;
    int frames_left;
} stack_walk;

static _Unwind_Reason_Code describe_frame(struct _Unwind_Context *frame, void *data)
{
    stack_walk *walk = data;
    const void *address = (const void *)_Unwind_GetIP(frame);
    if (!address || walk->frames_left-- == 0)
        return _URC_END_OF_STACK;
    char line[1024];
    tl_describe_return_address(address, line, sizeof line);
    tl_text_add(walk->text, "\n%s", line);
    return _URC_NO_REASON;
}

void tl_describe_native_stack(tl_text *text)
{
    _Unwind_Backtrace(describe_frame, &(stack_walk){text, .frames_left = 64});
}
