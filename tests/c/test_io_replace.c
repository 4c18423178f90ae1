/* A save is a rename, unless that would part the file from something; then it is a copy. */
#include "support/harness.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <tallow/io.h>
#include <unistd.h>

#include "support/files.h"

static tl_status save(const char *path, int64_t count)
{
    return tl_save_npy(path, tl_ones(TL_INTS(count), NULL), NULL);
}

static void assert_holds(const char *path, int64_t count)
{
    assert_close(tl_load_npy(path), tl_ones(TL_INTS(count), NULL), 0);
}

static const char *path_of(int descriptor)
{
    static char path[32];
    snprintf(path, sizeof path, "/dev/fd/%d", descriptor);
    return path;
}

static struct stat status_of(const char *path)
{
    struct stat status;
    assert_int_equal(lstat(path, &status), 0);
    return status;
}

TEST(a_file_that_nothing_is_tied_to_is_replaced_in_one_step)
{
    const char *path = scratch_path("lone");
    assert_ok(save(path, 1));
    ino_t old = status_of(path).st_ino;
    assert_ok(save(path, 2));
    assert_true(status_of(path).st_ino != old);
}

TEST(a_descriptor_and_a_hard_link_see_the_new_contents)
{
    const char *path = scratch_path("tied"), *twin = scratch_path("twin");
    assert_ok(save(path, 5));
    int files = count_scratch_files(), descriptor = open(path, O_RDONLY);
    assert_ok(save(path, 50000));
    assert_holds(path_of(descriptor), 50000);
    close(descriptor);
    assert_int_equal(link(path, twin), 0);
    assert_ok(save(path, 3));
    assert_holds(twin, 3);
    assert_int_equal(count_scratch_files(), files + 1);
}

TEST(the_path_of_a_descriptor_leads_to_its_file_even_if_that_is_deleted)
{
    const char *path = write_scratch_file("deleted", "", 0);
    int descriptor = open(path, O_RDWR);
    assert_ok(save(path_of(descriptor), 2));
    assert_holds(path_of(descriptor), 2);
    unlink(path);
    int files = count_scratch_files();
    assert_ok(save(path_of(descriptor), 3));
    assert_holds(path_of(descriptor), 3);
    assert_int_equal(count_scratch_files(), files);
    close(descriptor);
}

TEST(a_pipe_and_a_device_are_written_directly)
{
    int ends[2];
    char bytes[512];
    assert_int_equal(pipe(ends), 0);
    assert_ok(save(path_of(ends[1]), 4));
    assert_holds(write_scratch_file("piped", bytes, (size_t)read(ends[0], bytes, sizeof bytes)), 4);
    close(ends[0]);
    close(ends[1]);
    assert_fails(save("/dev/full", 4), TL_ERR_IO, "No space");
}

TEST(a_link_to_a_file_that_is_yet_to_be_made_stays_a_link)
{
    assert_int_equal(symlink("made", scratch_path("link")), 0);
    assert_ok(save(scratch_path("link"), 2));
    assert_true(S_ISLNK(status_of(scratch_path("link")).st_mode));
    assert_holds(scratch_path("made"), 2);
}

TEST(a_mapped_file_is_not_cut_from_under_its_reader)
{
    const char *path = scratch_path("mapped");
    assert_ok(save(path, 50000));
    file_contents old = read_whole_file(path);
    int descriptor = open(path, O_RDONLY);
    void *mapped = mmap(NULL, old.length, PROT_READ, MAP_PRIVATE, descriptor, 0);
    assert_ok(save(path, 1));
    assert_holds(path, 1);
    assert_memory_equal(mapped, old.bytes, old.length);
    munmap(mapped, old.length);
    close(descriptor);
}

/* Root saves another user's file, and then a third user does. */
TEST(a_writable_file_keeps_its_owner_in_any_folder)
{
    const char *path = scratch_path("shared"), *folder = scratch_path("");
    const mode_t modes[] = {0555, 0777, 01777};
    uid_t owner = getuid() ? getuid() : 1;
    assert_ok(save(path, 9));
    assert_int_equal(chown(path, owner, (gid_t)-1) || chmod(path, 0666), 0);
    for (int i = 0; i < 3; i++) {
        assert_ok(save(path, 9));
        assert_int_equal(chmod(folder, modes[i]), 0);
        pid_t child = fork();
        if (child == 0)
            _exit((getuid() == 0 && setuid(2)) || save(path, i + 1));
        int status;
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_int_equal(chmod(folder, 0700), 0);
        assert_int_equal(status, 0);
        assert_int_equal(status_of(path).st_uid, owner);
        assert_holds(path, i + 1);
    }
}

TEST(a_mask_with_255_for_true_can_be_loaded_again)
{
    const char *path = scratch_path("mask");
    tl_tensor *bytes = tl_from_values((const uint8_t[]){0, 255}, TL_U8, TL_INTS(2));
    tl_tensor *mask = tl_view_dtype(bytes, TL_BOOL);
    tl_tensor *parts[] = {mask, tl_select(mask, 0, 1), tl_narrow(mask, 0, 0, 0)};
    for (int i = 0; i < 3; i++) {
        assert_ok(tl_save_npy(path, parts[i], NULL));
        assert_close(tl_load_npy(path), parts[i], 0);
        assert_ok(tl_save_safetensors(path, TL_NAMED_TENSORS({"mask", parts[i]}), TL_NO_METADATA));
        assert_close(tl_named_find(tl_load_safetensors(path, NULL), "mask"), parts[i], 0);
    }
}
