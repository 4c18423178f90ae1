/* Tensors whose data is in another file. The model names that file, so it is trusted with nothing
 * but regular files in its own folder or beneath it. */
#include "io/onnx/reader.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/file_users.h"

/* What tensors have claimed of a file. They could otherwise read it any number of times. */
typedef struct onnx_data_file {
    struct onnx_data_file *next;
    dev_t device;
    ino_t inode;
    int64_t claimed;
} data_file;

static tl_status read_number(const onnx_reader *reader, tl_metadata_entry note, int64_t *number)
{
    enum { MAX_DIGITS = 18 };
    size_t digits = strspn(note.value, "0123456789");
    if (!digits || digits > MAX_DIGITS || note.value[digits])
        return tl_onnx_refuse(reader, TL_ERR_FORMAT, "has '%s' for the %s of its external data",
                              tl_io_shown(note.value).text, note.key);
    *number = strtoll(note.value, NULL, 10);
    return TL_OK;
}

static tl_status read_notes(onnx_reader *reader, onnx_list notes, const char **location,
                            onnx_span *span)
{
    for (int64_t i = 0; i < notes.count; i++) {
        tl_metadata_entry note;
        if (tl_onnx_read_note(reader, notes.spans[i], &note) ||
            (strcmp(note.key, "offset") == 0 && read_number(reader, note, &span->offset)) ||
            (strcmp(note.key, "length") == 0 && read_number(reader, note, &span->length)))
            return tl_last_status();
        if (strcmp(note.key, "location") == 0)
            *location = note.value;
    }
    return TL_OK;
}

/* Why `name` in `folder` is refused, or NULL. It is checked before it is opened, since opening a
 * device can have effects. */
static const char *fault_of(int folder, const char *name, bool is_last)
{
    struct stat info;
    if (strcmp(name, "..") == 0)
        return "is outside the model's folder";
    if (fstatat(folder, name, &info, AT_SYMLINK_NOFOLLOW))
        return NULL;
    if (S_ISLNK(info.st_mode))
        return "is behind a symbolic link";
    return is_last && !S_ISREG(info.st_mode) ? "is not a regular file" : NULL;
}

/* Takes one step of `location` at a time from `folder`, which it closes, and follows no link.
 * Returns a descriptor, or -1 with `fault` or else errno set. */
static int open_beneath(int folder, const char *location, const char **fault)
{
    *fault = *location == '/' ? "is outside the model's folder" : NULL;
    for (bool is_last = false; folder >= 0 && !is_last;) {
        char name[ONNX_MAX_TEXT + 1];
        size_t length = strcspn(location, "/");
        snprintf(name, sizeof name, "%.*s", length ? (int)length : 1, length ? location : ".");
        is_last = !location[length];
        location += length + 1;
        if (!*fault)
            *fault = fault_of(folder, name, is_last);
        int flags = is_last ? O_RDONLY | TL_IO_OWN_FLAG : O_PATH | O_DIRECTORY;
        int next = *fault ? -1 : openat(folder, name, flags | O_NOFOLLOW | O_CLOEXEC);
        int error = errno;
        close(folder);
        errno = error;
        folder = next;
    }
    return folder;
}

static tl_status open_data(onnx_reader *reader, const char *location, tl_io_file *file)
{
    const char *path = reader->file.path, *slash = strrchr(path, '/'), *fault;
    int length = slash ? (int)(slash + 1 - path) : 0;
    tl_io_excerpt shown = tl_io_shown(location);
    size_t capacity = (size_t)length + sizeof shown;
    char *text = tl_scope_allocate(capacity, 1);
    if (!text)
        return tl_last_status();
    snprintf(text, capacity, "%.*s.", length, path);
    int descriptor = open_beneath(open(text, O_PATH | O_DIRECTORY | O_CLOEXEC), location, &fault);
    int error = errno;
    if (fault)
        return tl_onnx_refuse(reader, TL_ERR_FORMAT, "has its data in '%s', which %s", shown.text,
                              fault);
    snprintf(text, capacity, "%.*s%s", length, path, shown.text);
    return descriptor < 0 ? tl_raise_errno(error, "open the external data", text)
                          : tl_io_adopt(descriptor, text, file);
}

static tl_status claim(onnx_reader *reader, const tl_io_file *file, onnx_span span)
{
    if (span.offset > file->bytes || span.length > file->bytes - span.offset)
        return tl_onnx_refuse(reader, TL_ERR_FORMAT,
                              "needs %" PRId64 " bytes from offset %" PRId64
                              " of '%s', which has %" PRId64,
                              span.length, span.offset, file->path, file->bytes);
    struct stat info;
    if (fstat(fileno(file->stream), &info))
        return tl_raise_errno(errno, "read", file->path);
    if (info.st_nlink > 1)
        return tl_onnx_refuse(reader, TL_ERR_FORMAT,
                              "has its data in '%s', which has other hard links, and so may be a "
                              "file from outside the model's folder",
                              file->path);
    data_file *known = reader->data_files;
    while (known && (known->device != info.st_dev || known->inode != info.st_ino))
        known = known->next;
    if (!known) {
        if (!(known = tl_onnx_allocate(reader, 1, sizeof *known)))
            return tl_last_status();
        *known = (data_file){reader->data_files, info.st_dev, info.st_ino};
        reader->data_files = known;
    }
    if (span.length > file->bytes - known->claimed)
        return tl_onnx_refuse(reader, TL_ERR_FORMAT,
                              "overlaps other tensors in '%s', which is too small for them all",
                              file->path);
    known->claimed += span.length;
    return TL_OK;
}

tl_status tl_onnx_open_external(onnx_reader *reader, onnx_list notes, int64_t bytes,
                                tl_io_file *file, onnx_span *span)
{
    const char *location = "";
    *span = (onnx_span){0, bytes};
    if (read_notes(reader, notes, &location, span))
        return tl_last_status();
    if (span->length != bytes)
        return tl_onnx_refuse(reader, TL_ERR_FORMAT,
                              "has %" PRId64
                              " bytes of external data, but its shape and dtype need %" PRId64,
                              span->length, bytes);
    if (open_data(reader, location, file))
        return tl_last_status();
    tl_status status = claim(reader, file, *span);
    if (status)
        tl_io_close(file);
    return status;
}
