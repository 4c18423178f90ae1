#include "device/diagnostics/guard.h"

#include "base/error.h"
#include "base/integers.h"
#include "base/memory.h"
#include "device/diagnostics/watch.h"
#include "tensor/dtype.h"
#include "tensor/iterator.h"

/* Copies the elements of `from`, bit for bit, or with NULL fills in the fences' pattern. */
static void set_elements(const tl_array *to, const tl_array *from)
{
    size_t size = tl_dtype_size(to->dtype);
    tl_iterator it;
    tl_iterator_init(&it, (tl_array[]){*to, from ? *from : *to}, 2, TL_IN_MEMORY_ORDER);
    int64_t step = it.strides[0][0];
    for (tl_cursor row = tl_cursor_over(&it, 0, it.total); tl_cursor_next(&row);) {
        int64_t run = step == (int64_t)size ? row.length : 1;
        for (int64_t i = 0; i < row.length; i += run) {
            if (from)
                memcpy(row.data[0] + i * step, row.data[1] + i * step, (size_t)run * size);
            else
                memset(row.data[0] + i * step, TL_FENCE_PATTERN, (size_t)run * size);
        }
    }
}

static tl_status set_up(tl_stand_in *s, const tl_array *original)
{
    int64_t size = (int64_t)tl_dtype_size(original->dtype), before = 0, after = size;
    for (int dim = 0; dim < original->ndim; dim++) {
        int64_t reach = (original->shape[dim] - 1) * original->strides[dim] * size;
        *(reach < 0 ? &before : &after) += tl_iabs(reach);
    }
    before += (int64_t)(((uintptr_t)original->data - (uintptr_t)before) % TL_BUFFER_ALIGNMENT);
    s->bytes = (size_t)(before + after);
    TL_TRY(tl_buffer_acquire(&s->buffer, s->bytes));
    memset(s->buffer.data, TL_FENCE_PATTERN, s->bytes);
    s->original = s->copy = *original;
    s->copy.data = (char *)s->buffer.data + before;
    set_elements(&s->copy, original);
    return TL_OK;
}

/* Hands over the results and releases the stand-in. Says where the kernel strayed, if it did. */
static const char *take_down(tl_stand_in *s, bool has_results)
{
    if (!s->buffer.data)
        return NULL;
    if (has_results)
        set_elements(&s->original, &s->copy);
    set_elements(&s->copy, NULL);
    bool is_spoiled = !tl_holds_fence_pattern(s->buffer.data, s->bytes);
    tl_buffer_release(&s->buffer);
    const char *overrun = tl_take_overrun().where;
    return overrun ? overrun : is_spoiled ? "beside the elements of" : NULL;
}

static tl_status accuse(const char *who, const tl_kernel_call *call, const char *where,
                        const char *what, int64_t number)
{
    tl_text text = {0};
    tl_describe_call(&text, call);
    tl_fail(TL_ERR_BACKEND, "%s wrote %s %s %" PRId64 ", in %s", who, where, what, number,
            text.data ? text.data : "");
    tl_free(text.data);
    return TL_ERR_BACKEND;
}

void tl_guard_begin(tl_guard *guard, const tl_kernel_call *call, const tl_array *extent)
{
    *guard = (tl_guard){.call = *call, .was_fencing = tl_fence_thread_buffers(true)};
    tl_array *arrays = guard->arrays;
    guard->call.arrays = memcpy(arrays, call->arrays, (size_t)call->array_count * sizeof *arrays);
    for (int i = 0; i < call->output_count && guard->status == TL_OK; i++) {
        tl_stand_in *s = &guard->stand_ins[i];
        if (arrays[i].data)
            guard->status = set_up(s, i == 0 && extent ? extent : &arrays[i]);
        if (s->buffer.data)
            arrays[i].data =
                (char *)s->copy.data + ((char *)arrays[i].data - (char *)s->original.data);
    }
    tl_take_overrun();
}

tl_status tl_guard_end(tl_guard *guard, const char *who)
{
    const tl_kernel_call *call = &guard->call;
    tl_status status = guard->status;
    tl_overrun overrun = tl_take_overrun();
    if (overrun.where)
        status = accuse(who, call, overrun.where, "a workspace of size", (int64_t)overrun.bytes);
    for (int i = 0; i < call->output_count; i++) {
        const char *where = take_down(&guard->stand_ins[i], status == TL_OK);
        if (where)
            status = accuse(who, call, where, "output", i);
    }
    tl_fence_thread_buffers(guard->was_fencing);
    return status;
}
