/* tests/tools/test_libtallow_io.py holds the sound files to NumPy's. */
#include "support/harness.h"

#include <stdio.h>
#include <string.h>
#include <tallow/io.h>

#include "support/files.h"

/* A file with this header, and the two int16 values 1 and 258. */
static tl_tensor *load_with_header(const char *header)
{
    char bytes[256];
    int length = snprintf(bytes, sizeof bytes, "\x93NUMPY%c%c%c%c%s%c%c%c%c", 1, 0,
                          (int)strlen(header), 0, header, 1, 0, 2, 1);
    return tl_load_npy(write_scratch_file("array.npy", bytes, (size_t)length));
}

TEST(a_header_may_be_written_in_any_of_pythons_ways)
{
    assert_close(load_with_header("{\"shape\":(2L,),'fortran_order':True,'descr':'<i2'}"),
                 VALUES(1, 258), 0);
    assert_close(load_with_header("{ 'descr' : '>i2', 'fortran_order': False, 'shape': (2,), } \n"),
                 VALUES(256, 513), 0);
}

TEST(a_bad_header_is_explained)
{
    static const struct {
        const char *descr, *shape;
        tl_status kind;
        const char *text;
    } cases[] = {
        {"'|O'", "(2,)", TL_ERR_UNSUPPORTED, "dtype |O"},
        {"'<c8'", "(2,)", TL_ERR_UNSUPPORTED, "dtype <c8"},
        {"''", "(2,)", TL_ERR_UNSUPPORTED, "dtype"},
        {"[('a', '<i2')]", "(2,)", TL_ERR_UNSUPPORTED, "records"},
        {"'|b1'", "(4,)", TL_ERR_FORMAT, "more than 0 and 1"},
        {"'<i2'", "(1,)", TL_ERR_FORMAT, "too long"},
        {"'<i2'", "(1000000000000,)", TL_ERR_FORMAT, "truncated"},
        {"'<i2'", "(4294967296, 4294967296)", TL_ERR_FORMAT, "overflows"},
        {"'<i2'", "(99999999999999999999,)", TL_ERR_FORMAT, "damaged header"},
        {"'<i2'", "(-2,)", TL_ERR_FORMAT, "damaged header"},
        {"'<i2'", "((2,),)", TL_ERR_FORMAT, "damaged header"},
        {"'<i2'", "(2,), 'shape': (2,)", TL_ERR_FORMAT, "damaged header"},
        {"'<i2'", "(1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,2)", TL_ERR_FORMAT, "17 dimensions"},
        {"'\033[2J'", "(2,)", TL_ERR_FORMAT, "damaged header"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char header[200];
        snprintf(header, sizeof header, "{'descr': %s, 'fortran_order': False, 'shape': %s}",
                 cases[i].descr, cases[i].shape);
        assert_fails(!load_with_header(header), cases[i].kind, cases[i].text);
    }
}

TEST(a_zero_byte_does_not_end_the_header)
{
    static const char file[] = "\x93NUMPY\1\0\x33\0"
                               "{'descr':'|u1','fortran_order':False,'shape':(1,)}\0\7";
    assert_fails(!tl_load_npy(write_scratch_file("given", file, sizeof file - 1)), TL_ERR_FORMAT,
                 "damaged header, at byte 50");
}

TEST(a_header_beyond_its_limit_is_refused_before_anything_is_allocated_for_it)
{
    static const char npy[] = "\x93NUMPY\2\0\x11\x27\0\0", safetensors[] = "\1\xE1\xF5\5\0\0\0\0{";
    assert_fails(!tl_load_npy(write_scratch_file("long", npy, sizeof npy)), TL_ERR_FORMAT,
                 "a header of 10001 bytes, and the most is 10000");
    const char *path = write_scratch_file("long", safetensors, sizeof safetensors);
    assert_fails(!tl_load_safetensors(path, NULL).items, TL_ERR_FORMAT,
                 "more than 100000000 bytes");
}

TEST(every_truncation_is_refused)
{
    assert_ok(tl_save_npy(scratch_path("whole.npy"), VALUES(1, 2), NULL));
    file_contents whole = read_whole_file(scratch_path("whole.npy"));
    for (size_t length = 0; length < whole.length; length++)
        assert_fails(!tl_load_npy(write_scratch_file("cut.npy", whole.bytes, length)),
                     TL_ERR_FORMAT, "truncated");
}

TEST(every_reader_names_a_foreign_file)
{
    static const char *const cases[][2] = {
        {"\n<!DOCTYPE html><html>", "HTML"},
        {"version https://git-lfs.github.com/spec/v1\n", "Git LFS"},
        {"PK\3\4 and so on", "zip archive"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const char *path = write_scratch_file("foreign", cases[i][0], strlen(cases[i][0]));
        assert_fails(!tl_load_npy(path), TL_ERR_FORMAT, cases[i][1]);
        assert_fails(!tl_load_idx(path), TL_ERR_FORMAT, cases[i][1]);
        assert_fails(!tl_load_safetensors(path, NULL).items, TL_ERR_FORMAT, cases[i][1]);
    }
}

TEST(what_cannot_be_saved_is_refused)
{
    const char *path = scratch_path("refused.npy");
    tl_tensor *narrow = tl_zeros(TL_INTS(1), &(tl_tensor_options){.dtype = TL_BF16});
    assert_fails(tl_save_npy(path, narrow, NULL), TL_ERR_DTYPE, "bfloat16");
    assert_fails(tl_save_npy(path, TL_NONE, NULL), TL_ERR_TYPE, "TL_NONE");
    assert_fails(!tl_load_npy(path), TL_ERR_IO, "refused.npy");
}

static const char *swept_path;

static tl_status save_and_load(void)
{
    tl_tensor *matrix = tl_view(VALUES(1, 2, 3, 4, 5, 6), TL_INTS(2, 3));
    tl_npy_options options = {.fortran_order = true, .big_endian = true};
    return tl_save_npy(swept_path, matrix, &options) || !tl_load_npy(swept_path) ? tl_last_status()
                                                                                 : TL_OK;
}

TEST(a_failed_allocation_is_reported_and_leaks_nothing)
{
    swept_path = scratch_path("swept.npy");
    sweep_allocation_faults(save_and_load);
}
