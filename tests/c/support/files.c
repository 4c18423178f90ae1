#include "support/files.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/thread.h"
#include "support/harness.h"

enum { OPEN_FOLDERS = 4 };

static char folder[PATH_MAX / 2];
static int files_seen;

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    return remove(path);
}

static int count_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    files_seen += place->level > 0;
    return 0;
}

static void remove_folder(void)
{
    nftw(folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

static const char *scratch_folder(void)
{
    if (!folder[0]) {
        const char *parent = getenv("TMPDIR");
        snprintf(folder, sizeof folder, "%s/tallow-XXXXXX", parent ? parent : "/tmp");
        assert_non_null(mkdtemp(folder));
        atexit(remove_folder);
    }
    return folder;
}

const char *scratch_path(const char *name)
{
    char *path = tl_scope_allocate(PATH_MAX, 1);
    snprintf(path, PATH_MAX, "%s/%s", scratch_folder(), name);
    return path;
}

file_contents read_whole_file(const char *path)
{
    struct stat info;
    assert_int_equal(stat(path, &info), 0);
    file_contents file = {tl_scope_allocate((size_t)info.st_size + 1, 1), (size_t)info.st_size};
    FILE *stream = fopen(path, "rb");
    assert_non_null(stream);
    assert_int_equal(fread(file.bytes, 1, file.length, stream), file.length);
    fclose(stream);
    return file;
}

const char *write_scratch_file(const char *name, const void *bytes, size_t length)
{
    const char *path = scratch_path(name);
    remove(path);
    FILE *stream = fopen(path, "wb");
    assert_non_null(stream);
    assert_int_equal(fwrite(bytes, 1, length, stream), length);
    assert_int_equal(fclose(stream), 0);
    return path;
}

int count_scratch_files(void)
{
    files_seen = 0;
    nftw(scratch_folder(), count_entry, OPEN_FOLDERS, FTW_PHYS);
    return files_seen;
}
