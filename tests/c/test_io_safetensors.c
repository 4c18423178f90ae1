#include "support/harness.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <tallow/io.h>
#include <unistd.h>

#include "support/files.h"

static const tl_metadata note = {(const tl_metadata_entry[]){{"epoch", "3"}}, 1};

static tl_named_tensors load_bytes(const void *bytes, size_t length)
{
    return tl_load_safetensors(write_scratch_file("given", bytes, length), NULL);
}

/* In `header`, an apostrophe stands for a quotation mark. */
static file_contents compose(const char *header, const char *data, size_t data_bytes)
{
    uint64_t length = strlen(header);
    file_contents file = {tl_scope_allocate(8 + length + data_bytes, 1), 8 + length + data_bytes};
    memcpy(file.bytes, &length, 8);
    for (size_t i = 0; i < length; i++)
        file.bytes[8 + i] = header[i] == '\'' ? '"' : header[i];
    memcpy(file.bytes + 8 + length, data, data_bytes);
    return file;
}

static file_contents example_file(void)
{
    return compose("{'__metadata__':{'epoch':'3'},"
                   "'z':{'dtype':'F32','shape':[],'data_offsets':[0,4]},"
                   "'a':{'dtype':'U8','shape':[1,2],'data_offsets':[4,6]},"
                   "'b':{'dtype':'BOOL','shape':[1],'data_offsets':[6,7]}}  ",
                   "\0\0\xC0\xBF\7\11\1", 7);
}

static tl_status save_example(const char *path)
{
    tl_tensor *columns = tl_from_values((const uint8_t[]){7, 8, 9, 10}, TL_U8, TL_INTS(2, 2));
    return tl_save_safetensors(
        path,
        TL_NAMED_TENSORS({"b", tl_cast(VALUES(1), TL_BOOL)},
                         {"a", tl_narrow(tl_t(columns), 0, 0, 1)},
                         {"z", tl_from_values(&(float){-1.5f}, TL_F32, TL_NO_INTS)}),
        note);
}

static void assert_holds(const char *path, file_contents expected)
{
    file_contents file = read_whole_file(path);
    assert_int_equal(file.length, expected.length);
    assert_memory_equal(file.bytes, expected.bytes, expected.length);
}

TEST(a_saved_file_is_sorted_aligned_and_dense)
{
    assert_ok(save_example(scratch_path("saved")));
    assert_holds(scratch_path("saved"), example_file());
}

TEST(a_file_from_another_writer_may_be_unsorted_and_unaligned)
{
    file_contents file =
        compose("{'x': {'data_offsets': [1, 3], 'shape': [1], 'dtype': 'I16'},"
                " 'none': {'dtype': 'F64', 'shape': [0, 2], 'data_offsets': [1, 1]},"
                " '__metadata__': {'by': 'caf\\u00e9'},"
                " 'y': {'dtype': 'I8', 'shape': [], 'data_offsets': [0, 1]}}",
                "\xFF\2\1", 3);
    tl_metadata metadata;
    tl_named_tensors loaded =
        tl_load_safetensors(write_scratch_file("given", file.bytes, file.length), &metadata);
    assert_made(loaded.items);
    assert_int_equal(loaded.count, 3);
    assert_string_equal(loaded.items[0].name, "x");
    assert_close(loaded.items[0].tensor, VALUES(258), 0);
    assert_close(loaded.items[1].tensor, tl_zeros(TL_INTS(0, 2), NULL), 0);
    assert_close(loaded.items[2].tensor, tl_number(-1), 0);
    assert_int_equal(metadata.count, 1);
    assert_string_equal(metadata.items[0].key, "by");
    assert_string_equal(metadata.items[0].value, "café");
}

TEST(every_dtype_and_layout_comes_back_the_same)
{
    const char *path = scratch_path("saved");
    for (tl_dtype dtype = TL_BOOL; dtype <= TL_U64; dtype++) {
        tl_tensor *x = tl_cast(tl_view(VALUES(0, 1, 2, 3, 4, 5), TL_INTS(2, 3)), dtype);
        tl_named_tensors saved =
            TL_NAMED_TENSORS({"dense", x}, {"empty", tl_narrow(x, 0, 0, 0)},
                             {"expanded", tl_expand(x, TL_INTS(2, 2, 3))},
                             {"reversed", tl_slice(x, 1, TL_NO_INT, TL_NO_INT, -2)},
                             {"row", tl_select(x, 0, 1)}, {"transposed \"ü\"\n", tl_t(x)});
        assert_ok(tl_save_safetensors(path, saved, TL_NO_METADATA));
        tl_named_tensors loaded = tl_load_safetensors(path, NULL);
        assert_int_equal(loaded.count, saved.count);
        for (int i = 0; i < saved.count; i++) {
            assert_string_equal(loaded.items[i].name, saved.items[i].name);
            assert_int_equal(tl_dtype_of(loaded.items[i].tensor), dtype);
            assert_close(loaded.items[i].tensor, saved.items[i].tensor, 0);
        }
    }
}

TEST(a_file_may_hold_no_tensors)
{
    tl_named_tensors none = {&(tl_named_tensor){0}, 0};
    assert_ok(tl_save_safetensors(scratch_path("saved"), none, TL_NO_METADATA));
    tl_named_tensors loaded = tl_load_safetensors(scratch_path("saved"), NULL);
    assert_made(loaded.items);
    assert_int_equal(loaded.count, 0);
}

TEST(every_truncation_is_refused)
{
    file_contents file = example_file();
    for (size_t length = 0; length < file.length; length++)
        assert_fails(!load_bytes(file.bytes, length).items, TL_ERR_FORMAT, "is truncated");
}

TEST(a_flipped_bit_gives_tensors_or_an_error_that_names_the_file)
{
    file_contents file = example_file();
    for (size_t bit = 0; bit < 8 * file.length; bit++) {
        file.bytes[bit / 8] ^= 1 << bit % 8;
        tl_named_tensors loaded = load_bytes(file.bytes, file.length);
        if (loaded.items)
            assert_int_equal(loaded.count, 3);
        else
            assert_fails(
                true, tl_last_status() == TL_ERR_UNSUPPORTED ? TL_ERR_UNSUPPORTED : TL_ERR_FORMAT,
                "given");
        file.bytes[bit / 8] ^= 1 << bit % 8;
    }
}

TEST(a_bad_header_is_explained)
{
    static const char *const cases[][2] = {
        {"", "does not start with '{'"},
        {"[]", "does not start with '{'"},
        {"{} x", "near 'x', at byte 4 of it"},
        {"{},{}", "not one whole JSON value, at byte 5"},
        {"{'a':[1", "not one whole JSON value, at byte 7"},
        {"{\033", "near '\\x1b'"},
        {"{'\\u001b[2J':1}", "tensor '\\x1b[2J' in"},
        {"{'\xFF':1}", "damaged header"},
        {"{'a':1,'a':1}", "duplicate"},
        {"{}", "is too long: it has 2 bytes of data, and its tensors take 0"},
        {"{'a':1}", "tensor 'a' in"},
        {"{'a':{'dtype':'U8','shape':[2.0],'data_offsets':[0,2]}}", "needs a shape"},
        {"{'a':{'dtype':'U8','shape':[-1,-2],'data_offsets':[0,2]}}", "needs a shape"},
        {"{'a':{'dtype':'U8','shape':[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,2]}}", "at most 16"},
        {"{'a':{'dtype':'U8','shape':[4294967296,4294967296],'data_offsets':[0,0]}}", "overflows"},
        {"{'a':{'dtype':'U8','shape':[2],'data_offsets':[2]}}", "needs data_offsets"},
        {"{'a':{'dtype':'U8','shape':[2],'data_offsets':[2,0]}}", "take 2 bytes"},
        {"{'a':{'dtype':'I16','shape':[2],'data_offsets':[0,2]}}", "take 4 bytes"},
        {"{'a':{'dtype':'U8','shape':[1],'data_offsets':[1,2]}}", "no gap or overlap"},
        {"{'a':{'dtype':'U8','shape':[2],'data_offsets':[0,2]},"
         "'b':{'dtype':'U8','shape':[2],'data_offsets':[0,2]}}",
         "no gap or overlap"},
        {"{'a':{'dtype':'U8','shape':[1000000000000000],'data_offsets':[0,1000000000000000]}}",
         "is truncated"},
        {"{'a':{'dtype':'BOOL','shape':[2],'data_offsets':[0,2]}}", "element 1 is 2"},
        {"{'a':{'dtype':'U8','shape':[2],'data_offsets':[0,2]},'__metadata__':[]}", "must map"},
        {"{'a':{'dtype':'U8','shape':[2],'data_offsets':[0,2]},'__metadata__':{'k':1}}",
         "must be a string"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        file_contents file = compose(cases[i][0], "\1\2", 2);
        assert_fails(!load_bytes(file.bytes, file.length).items, TL_ERR_FORMAT, cases[i][1]);
    }
    assert_fails(!load_bytes("<!DOCTYPE html>", 15).items, TL_ERR_FORMAT, "not a safetensors file");
    file_contents file =
        compose("{'a':{'dtype':'F8_E4M3','shape':[2],'data_offsets':[0,2]}}", "ab", 2);
    assert_fails(!load_bytes(file.bytes, file.length).items, TL_ERR_UNSUPPORTED,
                 "the dtype F8_E4M3");
}

TEST(a_header_that_nests_without_end_is_refused)
{
    enum { LENGTH = 100000 };
    char *header = memset(tl_scope_allocate(LENGTH + 1, 1), '[', LENGTH);
    memcpy(header, "{'a':", 5);
    header[LENGTH] = '\0';
    file_contents file = compose(header, "", 0);
    assert_fails(!load_bytes(file.bytes, file.length).items, TL_ERR_FORMAT, "depth");
}

TEST(bad_arguments_leave_the_old_file_alone)
{
    const char *path = scratch_path("saved");
    assert_ok(save_example(path));
    tl_tensor *x = VALUES(1);
    assert_fails(tl_save_safetensors(path, TL_NAMED_TENSORS({"a", x}, {"a", x}), note),
                 TL_ERR_VALUE, "save_safetensors: the name 'a' is given twice");
    assert_fails(tl_save_safetensors(path, TL_NAMED_TENSORS({"\xFF", x}), note), TL_ERR_VALUE,
                 "UTF-8");
    assert_fails(tl_save_safetensors(path, TL_NAMED_TENSORS({"__metadata__", x}), note),
                 TL_ERR_VALUE, "reserves");
    assert_fails(tl_save_safetensors(path, TL_NAMED_TENSORS({"a", TL_NONE}), note), TL_ERR_TYPE,
                 "TL_NONE");
    assert_fails(tl_save_safetensors(path, TL_NAMED_TENSORS({"a", tl_select(x, 0, 5)}), note),
                 TL_ERR_INDEX, "select");
    assert_holds(path, example_file());
}

TEST(a_write_that_fails_midway_leaves_the_old_file_and_no_other)
{
    const char *path = scratch_path("saved");
    assert_ok(save_example(path));
    int files = count_scratch_files();
    tl_tensor *large = tl_zeros(TL_INTS(100000), NULL);

    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, usual.rlim_max});
    tl_status status = tl_save_safetensors(path, TL_NAMED_TENSORS({"large", large}), note);
    setrlimit(RLIMIT_FSIZE, &usual);

    assert_int_equal(tl_error_errno(tl_last_error()), EFBIG);
    assert_fails(status, TL_ERR_IO, "cannot write");
    assert_holds(path, example_file());
    assert_int_equal(count_scratch_files(), files);
}

/* Runs in a child, whose exit status is the result. */
static int status_of_child(int (*work)(void))
{
    pid_t child = fork();
    if (!child)
        _exit(work());
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}

static const char *childs_path;
static tl_tensor *childs_tensor;

static void die(int signal_number)
{
    raise(SIGKILL);
}

static int save_until_killed(void)
{
    signal(SIGXFSZ, die);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, 1000});
    return tl_save_safetensors(childs_path, TL_NAMED_TENSORS({"large", childs_tensor}), note);
}

TEST(a_process_that_is_killed_while_it_saves_leaves_the_old_file)
{
    childs_path = scratch_path("saved");
    childs_tensor = tl_zeros(TL_INTS(10000), NULL);
    assert_ok(save_example(childs_path));
    int files = count_scratch_files(), nameless = open(scratch_path(""), O_TMPFILE | O_WRONLY, 0);
    close(nameless);
    assert_int_equal(WTERMSIG(status_of_child(save_until_killed)), SIGKILL);
    assert_holds(childs_path, example_file());
    assert_int_equal(count_scratch_files(), files + (nameless < 0));
}

/* Only the file is protected, not its folder. Root could write to it all the same. */
static int save_without_privilege(void)
{
    enum { NOBODY = 65534 };
    if (chdir(scratch_path("")) || chmod(".", ACCESSPERMS) || (!geteuid() && seteuid(NOBODY)))
        return 0;
    return save_example("protected") ? tl_error_errno(tl_last_error()) : 0;
}

TEST(a_protected_file_is_not_replaced)
{
    const char *path = write_scratch_file("protected", "old", 3);
    assert_int_equal(chmod(path, 0444), 0);
    assert_int_equal(WEXITSTATUS(status_of_child(save_without_privilege)), EACCES);
    assert_int_equal(read_whole_file(path).length, 3);
}

TEST(saving_keeps_links_and_permissions)
{
    const char *target = write_scratch_file("target", "old", 3), *link = scratch_path("link");
    assert_int_equal(chmod(target, 0600) || symlink(target, link), 0);
    assert_ok(save_example(link));
    assert_holds(target, example_file());
    struct stat info;
    assert_int_equal(stat(target, &info), 0);
    assert_int_equal(info.st_mode & ACCESSPERMS, 0600);
}

TEST(only_regular_files_are_read_or_replaced)
{
    assert_int_equal(mkfifo(scratch_path("pipe"), 0600), 0);
    assert_fails(save_example(scratch_path("pipe")), TL_ERR_IO, "not a regular file");
    assert_fails(save_example(scratch_path("")), TL_ERR_IO, "Is a directory");
    assert_fails(save_example(scratch_path("absent/saved")), TL_ERR_IO, "No such file");
    assert_fails(!tl_load_safetensors(scratch_path(""), NULL).items, TL_ERR_IO, "Is a directory");
    assert_fails(!tl_load_safetensors(scratch_path("absent"), NULL).items, TL_ERR_IO,
                 "cannot open");
}

static const char *sweep_path;

static tl_status save_and_load(void)
{
    tl_metadata metadata;
    bool failed = save_example(sweep_path) || !tl_load_safetensors(sweep_path, &metadata).items;
    return failed ? tl_last_status() : TL_OK;
}

TEST(a_failed_allocation_is_reported_and_leaves_neither_memory_nor_files)
{
    sweep_path = scratch_path("saved");
    assert_ok(save_example(sweep_path));
    int files = count_scratch_files();
    sweep_allocation_faults(save_and_load);
    assert_int_equal(count_scratch_files(), files);
}
