#include "io/file_users.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MICROSECONDS_BETWEEN_TRIES = 5000, MAX_PROC_PATH = 64, MAX_LINE = PATH_MAX + 128 };

/* tallow locks one byte, far beyond any data, and so can tell its locks from a program's own. */
static struct flock lock_of(short kind)
{
    return (struct flock){
        .l_type = kind, .l_whence = SEEK_SET, .l_start = INT64_C(1) << 62, .l_len = 1};
}

void tl_io_lock_file(int descriptor, bool writes)
{
    const struct flock wanted = lock_of(writes ? F_WRLCK : F_RDLCK);
    while (fcntl(descriptor, F_OFD_SETLK, &wanted) && errno == EAGAIN) {
        struct flock held = wanted;
        if (fcntl(descriptor, F_OFD_GETLK, &held) ||
            (held.l_type != F_UNLCK && held.l_start != wanted.l_start))
            return; /* the caller itself may hold that one */
        usleep(MICROSECONDS_BETWEEN_TRIES);
    }
}

/* Closing is not enough: a forked child would keep the lock. */
void tl_io_unlock_file(int descriptor)
{
    struct flock none = lock_of(F_UNLCK);
    (void)fcntl(descriptor, F_OFD_SETLK, &none);
}

typedef bool entry_test(const char *path, const void *context);

/* Over the numbered entries of a folder in /proc, which may be gone, or another user's. */
static bool any_entry(const char *folder, entry_test *test, const void *context)
{
    DIR *entries = opendir(folder);
    bool is_found = false;
    for (const struct dirent *entry; entries && !is_found && (entry = readdir(entries));) {
        char path[MAX_PROC_PATH];
        is_found = isdigit((unsigned char)entry->d_name[0]) &&
                   snprintf(path, sizeof path, "%s/%s", folder, entry->d_name) < (int)sizeof path &&
                   test(path, context);
    }
    if (entries)
        closedir(entries);
    return is_found;
}

/* `link` is /proc/PID/fd/N. A descriptor that has been closed meanwhile counts as tallow's. */
static long flags_of(const char *link)
{
    const char *number = strrchr(link, '/');
    char path[MAX_PROC_PATH + 8], text[128] = {0};
    snprintf(path, sizeof path, "%.*sinfo%s", (int)(number - link), link, number);
    int info = open(path, O_RDONLY | O_CLOEXEC);
    if (info < 0)
        return TL_IO_OWN_FLAG;
    const char *field = read(info, text, sizeof text - 1) > 0 ? strstr(text, "flags:") : NULL;
    close(info);
    return field ? strtol(field + strlen("flags:"), NULL, 8) : TL_IO_OWN_FLAG;
}

static bool descriptor_holds(const char *link, const void *real_path)
{
    char path[PATH_MAX];
    ssize_t length = readlink(link, path, sizeof path);
    if (length != (ssize_t)strlen(real_path) || memcmp(path, real_path, (size_t)length) != 0)
        return false;
    long flags = flags_of(link);
    return !(flags & TL_IO_OWN_FLAG) && (strstr(link, "self") || (flags & O_ACCMODE) != O_RDONLY);
}

static bool process_holds(const char *process, const void *real_path)
{
    char folder[MAX_PROC_PATH + 8];
    snprintf(folder, sizeof folder, "%s/fd", process);
    return any_entry(folder, descriptor_holds, real_path);
}

bool tl_io_is_held_open(const char *real_path)
{
    return process_holds("/proc/self", real_path) || any_entry("/proc", process_holds, real_path);
}

static bool process_maps(const char *process, const void *context)
{
    const struct stat *file = context;
    char line[MAX_LINE], inode[32];
    snprintf(inode, sizeof inode, " %ju ", (uintmax_t)file->st_ino);
    snprintf(line, sizeof line, "%s/maps", process);
    FILE *maps = fopen(line, "re");
    bool is_found = false;
    while (maps && !is_found && fgets(line, sizeof line, maps)) {
        line[strcspn(line, "\n")] = '\0';
        /* By its path, since on some file systems the device shown here is not stat()'s. */
        const char *path = strstr(line, inode) ? strchr(line, '/') : NULL;
        struct stat mapped;
        is_found = path && stat(path, &mapped) == 0 && mapped.st_dev == file->st_dev &&
                   mapped.st_ino == file->st_ino;
    }
    if (maps)
        fclose(maps);
    return is_found;
}

bool tl_io_is_mapped(const struct stat *file)
{
    return any_entry("/proc", process_maps, file);
}
