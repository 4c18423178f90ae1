#include "support/target.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/error.h"
#include "base/memory.h"

enum { DEFLATE_BEST_RATIO = 1032, LONGEST_MESSAGE = 1000 };

static size_t largest_buffer;

/* The linker sends the library's calls of tl_buffer_acquire() here. */
tl_status acquire_within_limit(tl_buffer *, size_t) __asm__("__wrap_tl_buffer_acquire");
tl_status acquire(tl_buffer *, size_t) __asm__("__real_tl_buffer_acquire");

tl_status acquire_within_limit(tl_buffer *buffer, size_t bytes)
{
    if (bytes <= largest_buffer)
        return acquire(buffer, bytes);
    *buffer = (tl_buffer){0};
    tl_fail_memory(bytes);
    return TL_ERR_MEMORY;
}

void limit_buffers(size_t bytes)
{
    largest_buffer = bytes;
}

__attribute__((visibility("default"))) const char *
asan_options(void) __asm__("__asan_default_options");

/* malloc() refuses a wild size, as it would without the sanitizer. */
const char *asan_options(void)
{
    return "allocator_may_return_null=1:max_allocation_size_mb=64:quarantine_size_mb=16";
}

void require(bool holds, const char *promise)
{
    if (holds)
        return;
    fprintf(stderr, "Broken promise: %s\n", promise);
    if (tl_last_error())
        fprintf(stderr, "Last error: %s\n", tl_error_message(tl_last_error()));
    abort();
}

const char *as_file(const uint8_t *data, size_t size)
{
    static int descriptor;
    static char path[32];
    if (!*path) {
        descriptor = memfd_create("input", 0);
        snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    }
    require(pwrite(descriptor, data, size, 0) == (ssize_t)size &&
                !ftruncate(descriptor, (off_t)size),
            "the input can be written to a file");
    limit_buffers((size + 1) * DEFLATE_BEST_RATIO);
    return path;
}

void require_refusal_of_file(void)
{
    tl_status status = tl_last_status();
    require(status == TL_ERR_FORMAT || status == TL_ERR_UNSUPPORTED, "the file is blamed");
    const char *message = tl_error_message(tl_last_error());
    require(strstr(message, "/proc/self/fd/"), "the error names the file");
    require(strlen(message) < LONGEST_MESSAGE, "the error is short");
    for (; *message; message++)
        require(isprint((unsigned char)*message), "the error is plain text");
}

void read_elements(tl_tensor *tensor)
{
    int64_t count = tl_numel(tensor);
    double *values = malloc((size_t)count * sizeof *values);
    require(tl_read(tensor, TL_F64, values, count) == TL_OK, "a result can be read");
    free(values);
}

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    tl_audit_start();
    return tl_set_num_threads(1);
}

static int64_t allocations_left_by(const uint8_t *data, size_t size)
{
    int64_t before = tl_audit_live_allocations();
    tl_scope scope = tl_scope_open();
    try_input(data, size);
    tl_scope_close(scope);
    tl_clear_error();
    return tl_audit_live_allocations() - before;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* A cache grows once, and a leak every time. */
    if (allocations_left_by(data, size) > 0)
        require(allocations_left_by(data, size) <= 0, "nothing leaks");
    return 0;
}
