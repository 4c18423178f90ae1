/* Atomic replacement of a file. python/tallow/_replacing.py does the same.
 *
 * The new contents go to a temporary file, the draft, which is renamed over the target. Where a
 * rename would break hard links or open descriptors, or change the owner, the finished draft is
 * copied into the target instead. Each function here that returns false for a failure has set
 * errno. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "io/common.h"
#include "io/file_users.h"

enum { TRIES_FOR_A_READER = 100 };
enum { MAX_LINKS = 40, MAX_TEMPORARY_NAME = 32, CHUNK_BYTES = 1 << 15, MAX_ATTRIBUTE_BYTES = 4096 };

/* A temporary file in the target's folder, since a rename is atomic only there. Where O_TMPFILE
 * works, it has no name until it is complete, so a killed process leaves nothing. */
typedef struct {
    FILE *stream;
    char target[PATH_MAX]; /* what the path leads to, with no link in it */
    bool names_descriptor; /* the path leads through /proc, as /dev/fd/3 does */
    char name[PATH_MAX];   /* empty if the draft had to go elsewhere */
    char link[32];         /* to the file while it has no name; else empty */
} draft;

/* The folder refuses a new file, or the target is a mount point. It may still be writable. */
static bool is_refusal(int code)
{
    return code == EACCES || code == EPERM || code == EROFS || code == EBUSY || code == EXDEV ||
           code == ENOENT;
}

static int folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash - path) + 1 : 0;
}

static bool join(char joined[PATH_MAX], const char *folder, int length, const char *name)
{
    if (snprintf(joined, PATH_MAX, "%.*s%s", length, folder, name) < PATH_MAX)
        return true;
    errno = ENAMETOOLONG;
    return false;
}

/* Unlike realpath(), this follows a link to a file that is yet to be made. */
static bool find_target(draft *file, const char *path)
{
    char next[PATH_MAX], part[PATH_MAX], folder[PATH_MAX + 1];
    if (!join(next, "", 0, path))
        return false;
    for (int links = 0; links < MAX_LINKS; links++) {
        int length = folder_length(next);
        if (!join(part, next, length, ".") || !realpath(part, folder))
            return false;
        int end = (int)strlen(folder);
        if (end > 1)
            folder[end++] = '/';
        if (!join(file->target, folder, end, next + length))
            return false;
        file->names_descriptor |= strncmp(file->target, "/proc/", strlen("/proc/")) == 0;
        ssize_t count = readlink(file->target, part, sizeof part - 1);
        if (count < 0)
            return true;
        part[count] = '\0';
        if (!join(next, folder, part[0] == '/' ? 0 : end, part))
            return false;
    }
    errno = ELOOP;
    return false;
}

static int open_nameless(draft *file, const char *folder, int flags)
{
    int descriptor = open(folder, flags | O_TMPFILE, DEFFILEMODE);
    snprintf(file->link, sizeof file->link, "/proc/self/fd/%d", descriptor);
    if (descriptor >= 0 && access(file->link, F_OK) == 0)
        return descriptor;
    if (descriptor >= 0)
        close(descriptor);
    file->link[0] = '\0';
    return -1;
}

static bool open_beside(draft *file)
{
    const int flags = O_RDWR | O_CLOEXEC | TL_IO_OWN_FLAG, length = folder_length(file->target);
    char folder[PATH_MAX], name[MAX_TEMPORARY_NAME];
    uint64_t unique;
    if (getentropy(&unique, sizeof unique))
        return false;
    snprintf(name, sizeof name, ".tallow-%016" PRIx64 ".tmp", unique);
    if (!join(folder, file->target, length, ".") || !join(file->name, file->target, length, name))
        return false;
    int descriptor = open_nameless(file, folder, flags);
    if (descriptor < 0)
        descriptor = open(file->name, flags | O_CREAT | O_EXCL, DEFFILEMODE);
    if (descriptor >= 0 && !(file->stream = fdopen(descriptor, "wb"))) {
        close(descriptor);
        unlink(file->name);
        errno = ENOMEM;
    }
    return file->stream;
}

static bool open_draft(draft *file, const char *path, bool exists)
{
    if (find_target(file, path) && open_beside(file))
        return true;
    file->name[0] = '\0';
    return exists && is_refusal(errno) && (file->stream = tmpfile());
}

/* Access control lists are among these. */
static void copy_attributes(int to, const char *from)
{
    char names[MAX_ATTRIBUTE_BYTES], value[MAX_ATTRIBUTE_BYTES];
    ssize_t length = listxattr(from, names, sizeof names);
    for (ssize_t at = 0; at < length; at += (ssize_t)strlen(names + at) + 1) {
        ssize_t size = getxattr(from, names + at, value, sizeof value);
        if (size >= 0)
            (void)fsetxattr(to, names + at, value, (size_t)size, 0);
    }
}

/* Gives the draft the file's owner and permissions. Returns whether it has that owner. */
static bool take_identity(const draft *file, const struct stat *old)
{
    int descriptor = fileno(file->stream);
    struct stat own;
    bool has_owner =
        fchown(descriptor, old->st_uid, old->st_gid) == 0 ||
        (fstat(descriptor, &own) == 0 && own.st_uid == old->st_uid && own.st_gid == old->st_gid);
    copy_attributes(descriptor, file->target);
    /* Some file systems have no permissions, which is no reason to lose the data. */
    (void)fchmod(descriptor, old->st_mode & ALLPERMS);
    return has_owner;
}

static bool may_rename(const draft *file, const char *path)
{
    struct stat old;
    if (stat(path, &old))
        return file->name[0];
    if (!file->name[0] || access(file->target, F_OK)) /* deleted, but still open */
        return false;
    bool is_tied = !take_identity(file, &old) || file->names_descriptor || old.st_nlink > 1 ||
                   tl_io_is_held_open(file->target);
    return !is_tied || tl_io_is_mapped(&old);
}

static bool rename_draft(const draft *file)
{
    return !fsync(fileno(file->stream)) &&
           (!file->link[0] ||
            !linkat(AT_FDCWD, file->link, AT_FDCWD, file->name, AT_SYMLINK_FOLLOW)) &&
           !rename(file->name, file->target);
}

static bool copy_contents(int to, int from)
{
    struct stat old, fresh;
    if (fstat(to, &old) || fstat(from, &fresh))
        return false;
    /* Reserve the space first, so that a full disk fails before any old byte is overwritten. */
    off_t growth = fresh.st_size - old.st_size;
    int code = growth > 0 ? posix_fallocate(to, old.st_size, growth) : 0;
    if (code) {
        errno = ftruncate(to, old.st_size) ? errno : code;
        return false;
    }
    char piece[CHUNK_BYTES];
    for (off_t done = 0; done < fresh.st_size;) {
        ssize_t count = pread(from, piece, sizeof piece, done);
        if (count > 0)
            count = pwrite(to, piece, (size_t)count, done);
        if (count == 0)
            errno = EIO;
        if (count <= 0 && errno != EINTR)
            return false;
        done += count > 0 ? count : 0;
    }
    return !ftruncate(to, fresh.st_size) && !fsync(to);
}

static bool overwrite(const char *path, const draft *file)
{
    int descriptor = open(path, O_WRONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    tl_io_lock_file(descriptor, true);
    int code = copy_contents(descriptor, fileno(file->stream)) ? 0 : errno;
    tl_io_unlock_file(descriptor);
    close(descriptor);
    errno = code;
    return code == 0;
}

static bool commit(const draft *file, const char *path)
{
    if (fflush(file->stream) || ferror(file->stream))
        return false;
    if (!may_rename(file, path))
        return overwrite(path, file);
    if (rename_draft(file))
        return true;
    int code = errno;
    if (is_refusal(code) && access(path, F_OK) == 0)
        return overwrite(path, file);
    errno = code;
    return false;
}

/* Fails with ENXIO for a pipe that nothing opens to read, where fopen() would wait for ever. */
static FILE *open_pipe_or_device(const char *path)
{
    int descriptor, tries = TRIES_FOR_A_READER;
    while ((descriptor = open(path, O_WRONLY | O_CLOEXEC | O_NONBLOCK)) < 0 && errno == ENXIO &&
           --tries)
        usleep(10000);
    if (descriptor < 0)
        return NULL;
    FILE *stream = fcntl(descriptor, F_SETFL, 0) ? NULL : fdopen(descriptor, "wb");
    if (!stream)
        close(descriptor);
    return stream;
}

static tl_status write_directly(const char *path, tl_io_fill *fill, const void *context)
{
    FILE *stream = open_pipe_or_device(path);
    if (!stream && errno == ENXIO)
        return tl_raise(TL_ERR_IO,
                        "cannot write '%s': it is not a regular file, and nothing reads it", path);
    if (!stream)
        return tl_raise_errno(errno, "write", path);
    tl_status status = fill(stream, context);
    if (!status && (fflush(stream) || ferror(stream)))
        status = tl_raise_errno(errno, "write", path);
    fclose(stream);
    return status;
}

tl_status tl_io_replace_file(const char *path, tl_io_fill *fill, const void *context)
{
    /* A link is written through. A folder, a device or a protected file is never replaced. */
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode))
        return write_directly(path, fill, context);
    draft file = {0};
    if ((exists && faccessat(AT_FDCWD, path, W_OK, AT_EACCESS)) || !open_draft(&file, path, exists))
        return tl_raise_errno(errno, "write", path);

    if (exists && file.name[0])
        take_identity(&file, &old); /* so that a private file's draft is private too */
    tl_status status = fill(file.stream, context);
    if (!status && !commit(&file, path))
        status = tl_raise_errno(errno, "write", path);
    fclose(file.stream);
    if (file.name[0])
        unlink(file.name);
    return status;
}
