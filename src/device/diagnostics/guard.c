#include "device/diagnostics/guard.h"

#include "base/arena.h"
#include "base/error.h"
#include "base/integers.h"
#include "base/memory.h"
#include "device/diagnostics/watch.h"
#include "tensor/dtype.h"
#include "tensor/iterator.h"

typedef struct tl_shadow {
    tl_buffer buffer;
    size_t bytes;
    tl_array original, copy; /* the elements that the kernel may write */
} tl_shadow;

/* Copies the elements of `from`, bit for bit, or with NULL writes the fence pattern. */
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

static tl_status create_shadow(tl_shadow *s, const tl_array *original)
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

/* Copies the results back and frees the shadow. Says where a stray write landed; else NULL. */
static const char *finish_shadow(tl_shadow *s, bool has_results)
{
    if (!s->buffer.data)
        return NULL;
    if (has_results)
        set_elements(&s->original, &s->copy);
    set_elements(&s->copy, NULL);
    bool is_corrupt = !tl_holds_fence_pattern(s->buffer.data, s->bytes);
    tl_buffer_release(&s->buffer);
    const char *overrun = tl_take_overrun().where;
    return overrun ? overrun : is_corrupt ? "beside the elements of" : NULL;
}

static tl_status report_overrun(const char *who, const tl_kernel_call *call, const char *where,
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
    size_t count = (size_t)tl_total_arrays(call);
    tl_array *arrays = guard->arrays = tl_allocate(count * sizeof *arrays);
    guard->shadows = arrays ? tl_allocate_zeroed(count, sizeof *guard->shadows) : NULL;
    guard->status = tl_status_of(guard->shadows);
    if (guard->shadows)
        guard->call.arrays = memcpy(arrays, call->arrays, count * sizeof *arrays);
    for (int i = 0; i < (int)count && guard->shadows && guard->status == TL_OK; i++) {
        tl_shadow *s = &guard->shadows[i];
        if (arrays[i].data && i % call->array_count < call->output_count)
            guard->status = create_shadow(s, i == 0 && extent ? extent : &arrays[i]);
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
        status =
            report_overrun(who, call, overrun.where, "a workspace of size", (int64_t)overrun.bytes);
    for (int i = 0; guard->shadows && i < tl_total_arrays(call); i++) {
        const char *where = finish_shadow(&guard->shadows[i], status == TL_OK);
        if (where)
            status = report_overrun(who, call, where, "output", i % call->array_count);
    }
    tl_free(guard->arrays);
    tl_free(guard->shadows);
    tl_fence_thread_buffers(guard->was_fencing);
    return status;
}
