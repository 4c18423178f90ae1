#include "device/diagnostics/watch.h"

#include <stdio.h>
#include <time.h>

#include <tallow/backends.h>

#include "base/arena.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/settings.h"
#include "kernel/conv.h"
#include "tensor/dtype.h"

atomic_uint tl_watches;

static void set_watch(unsigned watch, bool mode)
{
    if (mode)
        tl_watches |= watch;
    else
        tl_watches &= ~watch;
}

void tl_set_verbose(bool mode)
{
    set_watch(TL_WATCH_VERBOSE, mode);
}

void tl_set_guard(bool mode)
{
    tl_fence_buffers(mode);
    set_watch(TL_WATCH_GUARD, mode);
}

void tl_set_check(bool mode)
{
    set_watch(TL_WATCH_CHECK, mode);
}

bool tl_is_verbose(void)
{
    return tl_is_watching(TL_WATCH_VERBOSE);
}

bool tl_is_guarded(void)
{
    return tl_is_watching(TL_WATCH_GUARD);
}

bool tl_is_checked(void)
{
    return tl_is_watching(TL_WATCH_CHECK);
}

__attribute__((constructor)) static void read_settings(void)
{
    tl_set_verbose(tl_setting_is_on("TALLOW_VERBOSE"));
    tl_set_guard(tl_setting_is_on("TALLOW_GUARD"));
    tl_set_check(tl_setting_is_on("TALLOW_CHECK"));
}

double tl_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static void describe_array(tl_text *text, const tl_array *array)
{
    if (!array->data) {
        tl_text_add(text, "none");
        return;
    }
    tl_text_add(text, "%s %s", tl_dtype_name(array->dtype),
                tl_ints_string((tl_ints){array->shape, array->ndim}).text);
    int64_t dense_stride = 1;
    for (int dim = array->ndim - 1; dim >= 0; dense_stride *= array->shape[dim--]) {
        if (array->shape[dim] > 1 && array->strides[dim] != dense_stride) {
            tl_text_add(text, " strides %s",
                        tl_ints_string((tl_ints){array->strides, array->ndim}).text);
            return;
        }
    }
}

void tl_describe_call(tl_text *text, const tl_kernel_call *call)
{
    if (tl_kernel_traits_of(call->id)->is_convolution) {
        tl_text_add(text, "%s", tl_describe_conv(call).text);
        return;
    }
    tl_text_add(text, "%s", tl_kernel_name(call->id));
    for (int i = 0; i < tl_total_arrays(call); i++) {
        int k = i % call->array_count;
        tl_text_add(text, "%s", k == call->output_count ? " from " : k ? ", " : i ? "; " : " ");
        describe_array(text, &call->arrays[i]);
    }
}

static void write_line(const char *who, tl_text *what, double seconds)
{
    const char *operator_name = tl_this_thread()->operator_name;
    fprintf(stderr, "tallow: %s: %s: %s: %.3f ms\n", operator_name ? operator_name : "-", who,
            what->data ? what->data : "", seconds * 1e3);
    tl_free(what->data);
}

void tl_log_call(const char *who, const tl_kernel_call *call, double start)
{
    if (!tl_is_verbose())
        return;
    double seconds = tl_now() - start;
    tl_text text = {0};
    tl_describe_call(&text, call);
    write_line(who, &text, seconds);
}

void tl_log_copy(const char *who, const char *direction, const tl_array *array, double start)
{
    if (!tl_is_verbose())
        return;
    double seconds = tl_now() - start;
    tl_text text = {0};
    tl_text_add(&text, "copy %s ", direction);
    describe_array(&text, array);
    write_line(who, &text, seconds);
}

void tl_log_trial(const char *who, double seconds)
{
    if (!tl_is_verbose())
        return;
    tl_text text = {0};
    tl_text_add(&text, "benchmark%s", isinf(seconds) ? ", ruled out" : "");
    write_line(who, &text, isinf(seconds) ? 0 : seconds);
}
