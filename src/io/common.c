#include "io/common.h"

#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

tl_status tl_io_missing(const char *what)
{
    return tl_last_error() ? tl_last_status() : TL_IO_FAIL(TL_ERR_TYPE, "%s is NULL", what);
}

int64_t tl_io_byte_count(tl_ints shape, tl_dtype dtype)
{
    int64_t bytes = (int64_t)tl_dtype_size(dtype);
    bool is_empty = false;
    for (int i = 0; i < shape.count; i++) {
        is_empty |= shape.values[i] == 0;
        if (shape.values[i] && __builtin_mul_overflow(bytes, shape.values[i], &bytes))
            return -1;
    }
    return is_empty ? 0 : bytes;
}

/* A new file in the folder of `target`, since only there can it be renamed in one step. */
static FILE *create_beside(const char *target, char name[PATH_MAX])
{
    static atomic_uint serial;
    const char *slash = strrchr(target, '/');
    int folder_length = slash ? (int)(slash - target) + 1 : 0;
    FILE *stream;
    do {
        if (snprintf(name, PATH_MAX, "%.*s.tallow-%d-%u.tmp", folder_length, target, (int)getpid(),
                     serial++) >= PATH_MAX) {
            errno = ENAMETOOLONG;
            return NULL;
        }
        stream = fopen(name, "wbxe");
    } while (!stream && errno == EEXIST);
    return stream;
}

tl_status tl_io_replace_file(const char *path, tl_status (*fill)(FILE *stream, const void *context),
                             const void *context)
{
    /* A link is written through, and a folder or a device is never replaced. */
    char resolved[PATH_MAX], temporary[PATH_MAX];
    const char *target = realpath(path, resolved) ? resolved : path;
    struct stat old;
    bool exists = stat(target, &old) == 0;
    if (exists && S_ISDIR(old.st_mode))
        return tl_raise_errno(EISDIR, "write", path);
    if (exists && !S_ISREG(old.st_mode))
        return TL_IO_FAIL(TL_ERR_IO, "cannot write '%s': it is not a regular file", path);

    FILE *stream = create_beside(target, temporary);
    if (!stream)
        return tl_raise_errno(errno, "write", path);
    /* Some file systems have no permissions, which is no reason to lose the data. */
    if (exists)
        (void)fchmod(fileno(stream), old.st_mode & ACCESSPERMS);
    tl_status status = fill(stream, context);
    if (!status && (fflush(stream) || ferror(stream) || fsync(fileno(stream))))
        status = tl_raise_errno(errno, "write", path);
    if (fclose(stream) && !status)
        status = tl_raise_errno(errno, "write", path);
    if (!status && rename(temporary, target))
        status = tl_raise_errno(errno, "replace", path);
    if (status)
        unlink(temporary);
    return status;
}
