#include "io/common.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/file_users.h"

tl_status tl_io_missing(const char *what)
{
    return tl_last_error() ? tl_last_status() : tl_raise(TL_ERR_TYPE, "%s is NULL", what);
}

int64_t tl_io_byte_count(tl_ints shape, tl_dtype dtype)
{
    /* A tensor's shape must suit the widest dtype, even if one of its sizes is zero. */
    int64_t widest = sizeof(double), bytes = (int64_t)tl_dtype_size(dtype);
    for (int i = 0; i < shape.count; i++) {
        if (shape.values[i] && __builtin_mul_overflow(widest, shape.values[i], &widest))
            return -1;
        bytes *= shape.values[i];
    }
    return bytes;
}

void tl_io_swap_bytes(uint8_t *data, int64_t bytes, int width)
{
    for (int64_t start = 0; width > 1 && start < bytes; start += width) {
        for (uint8_t *low = data + start, *high = low + width - 1; low < high; low++, high--) {
            uint8_t kept = *low;
            *low = *high;
            *high = kept;
        }
    }
}

tl_tensor *tl_io_dense(tl_tensor *tensor, bool copies)
{
    tl_tensor_options on_host = {.device = tl_device_named("cpu"), .copy = copies};
    return tl_contiguous(tl_to(tl_detach(tensor), &on_host), TL_CONTIGUOUS_FORMAT);
}

tl_tensor *tl_io_storable(tl_tensor *tensor, bool copies)
{
    tl_tensor *dense = tl_io_dense(tensor, copies);
    if (!dense || tl_dtype_of(dense) != TL_BOOL)
        return dense;
    return tl_io_dense(tl_ne(tl_view_dtype(dense, TL_U8), tl_integer(0)), false);
}

int64_t tl_io_first_bad_bool(const tl_tensor *tensor)
{
    const uint8_t *data = tl_data_to_read(tensor);
    int64_t count = tl_dtype_of(tensor) == TL_BOOL ? tl_numel(tensor) : 0;
    for (int64_t i = 0; i < count; i++)
        if (data[i] > 1)
            return i;
    return -1;
}

tl_io_excerpt tl_io_shown(const char *text)
{
    tl_io_excerpt result;
    char *end = result.text;
    for (; *text && end + sizeof "\\xff..." <= result.text + sizeof result.text; text++) {
        unsigned char byte = (unsigned char)*text;
        end += sprintf(end, byte >= ' ' && byte <= '~' ? "%c" : "\\x%02x", byte);
    }
    stpcpy(end, *text ? "..." : "");
    return result;
}

const char *tl_io_recognise(const void *head, size_t length)
{
    static const char *const signatures[][2] = {
        {"version https://git-lfs", "a Git LFS pointer; `git lfs pull` fetches the file itself"},
        {"<", "an HTML or XML page, probably a server's error in place of a download"},
        {"PK\3\4", "a zip archive, such as a PyTorch checkpoint or a .npz file"},
        {"\x80\2", "a pickle, such as an old PyTorch checkpoint"},
        {"\x93NUMPY", "a .npy file"},
        {"\x1f\x8b", "compressed with gzip"},
    };
    const unsigned char *text = head;
    for (; length && isspace(*text); length--)
        text++;
    for (size_t i = 0; i < sizeof signatures / sizeof *signatures; i++) {
        size_t count = strlen(signatures[i][0]);
        if (count <= length && memcmp(text, signatures[i][0], count) == 0)
            return signatures[i][1];
    }
    return NULL;
}

static tl_status measure(tl_io_file *file)
{
    struct stat info;
    if (fstat(fileno(file->stream), &info))
        return tl_raise_errno(errno, "read", file->path);
    if (S_ISDIR(info.st_mode))
        return tl_raise_errno(EISDIR, "read", file->path);
    if (!S_ISREG(info.st_mode))
        return tl_raise(TL_ERR_IO, "cannot read '%s': it is not a regular file", file->path);
    file->bytes = info.st_size;
    return TL_OK;
}

tl_status tl_io_open(const char *path, tl_io_file *file)
{
    if (!path)
        return tl_io_missing("path");
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | TL_IO_OWN_FLAG);
    return descriptor < 0 ? tl_raise_errno(errno, "open", path)
                          : tl_io_adopt(descriptor, path, file);
}

tl_status tl_io_adopt(int descriptor, const char *path, tl_io_file *file)
{
    *file = (tl_io_file){.path = path, .stream = fdopen(descriptor, "rb")};
    if (!file->stream) {
        tl_status status = tl_raise_errno(errno, "open", path);
        close(descriptor);
        return status;
    }
    tl_io_lock_file(descriptor, false);
    tl_status status = measure(file);
    if (status)
        tl_io_close(file);
    return status;
}

void tl_io_close(const tl_io_file *file)
{
    tl_io_unlock_file(fileno(file->stream));
    fclose(file->stream);
}

tl_status tl_io_read(const tl_io_file *file, void *to, int64_t bytes)
{
    if (!bytes || fread(to, (size_t)bytes, 1, file->stream) == 1)
        return TL_OK;
    if (ferror(file->stream))
        return tl_raise_errno(errno, "read", file->path);
    return tl_raise(TL_ERR_FORMAT, "'%s' is truncated: it ends after %" PRId64 " bytes", file->path,
                    file->bytes);
}

tl_status tl_io_refuse_foreign(const tl_io_file *file, const char *format, const char *reason)
{
    char head[64];
    ssize_t length = pread(fileno(file->stream), head, sizeof head, 0);
    const char *kind = length > 0 ? tl_io_recognise(head, (size_t)length) : NULL;
    return tl_raise(TL_ERR_FORMAT, "'%s' is not %s: %s%s", file->path, format, kind ? "it is " : "",
                    kind ? kind : reason);
}
