#include "support/harness.h"

#include <errno.h>
#include <string.h>
#include <tallow/io.h>
#include <zlib.h>

#include "support/files.h"

#define BYTES(...) (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__})

static const uint8_t two_by_three[] = {0, 0, 8, 2, 0, 0, 0, 2, 0, 0, 0, 3, 1, 2, 3, 4, 5, 255};

static tl_tensor *load_bytes(const uint8_t *bytes, size_t length)
{
    return tl_load_idx(write_scratch_file("array.idx", bytes, length));
}

static file_contents gzipped(const uint8_t *bytes, size_t length)
{
    const char *path = scratch_path("array.gz");
    gzFile stream = gzopen(path, "wb");
    assert_int_equal(gzwrite(stream, bytes, (unsigned)length), length);
    assert_int_equal(gzclose(stream), Z_OK);
    return read_whole_file(path);
}

static void assert_two_by_three(tl_tensor *array)
{
    assert_close(array, tl_view(VALUES(1, 2, 3, 4, 5, 255), TL_INTS(2, 3)), 0);
    assert_int_equal(tl_dtype_of(array), TL_U8);
}

TEST(plain_and_gzipped_files_give_the_same_array)
{
    file_contents packed = gzipped(two_by_three, sizeof two_by_three);
    assert_two_by_three(load_bytes(two_by_three, sizeof two_by_three));
    assert_two_by_three(load_bytes(packed.bytes, packed.length));
}

TEST(elements_are_signed_and_big_endian)
{
    assert_close(load_bytes(BYTES(0, 0, 0x09, 1, 0, 0, 0, 1, 0xFE)), VALUES(-2), 0);
    assert_close(load_bytes(BYTES(0, 0, 0x0B, 1, 0, 0, 0, 2, 1, 2, 0xFF, 0)), VALUES(258, -256), 0);
    assert_close(load_bytes(BYTES(0, 0, 0x0C, 1, 0, 0, 0, 1, 1, 2, 3, 4)), VALUES(0x01020304), 0);
    assert_close(load_bytes(BYTES(0, 0, 0x0D, 1, 0, 0, 0, 1, 0xBF, 0xC0, 0, 0)), VALUES(-1.5), 0);
    assert_close(load_bytes(BYTES(0, 0, 0x0E, 1, 0, 0, 0, 1, 0x40, 4, 0, 0, 0, 0, 0, 0)),
                 VALUES(2.5), 0);
}

TEST(an_array_may_be_empty_or_have_no_dimensions)
{
    assert_close(load_bytes(BYTES(0, 0, 8, 0, 7)), tl_number(7), 0);
    assert_close(load_bytes(BYTES(0, 0, 8, 2, 0, 0, 0, 0, 0, 0, 0, 3)),
                 tl_zeros(TL_INTS(0, 3), NULL), 0);
}

TEST(every_truncation_is_refused)
{
    for (size_t length = 0; length < sizeof two_by_three; length++)
        assert_fails(!load_bytes(two_by_three, length), TL_ERR_FORMAT, "is truncated");
    file_contents packed = gzipped(two_by_three, sizeof two_by_three);
    for (size_t length = 0; length < packed.length; length++)
        assert_fails(!load_bytes(packed.bytes, length), TL_ERR_FORMAT, "is truncated");
}

TEST(a_flipped_bit_in_a_gzipped_file_never_changes_the_array)
{
    file_contents packed = gzipped(two_by_three, sizeof two_by_three);
    for (size_t bit = 0; bit < 8 * packed.length; bit++) {
        packed.bytes[bit / 8] ^= 1 << bit % 8;
        tl_tensor *array = load_bytes(packed.bytes, packed.length);
        if (array)
            assert_two_by_three(array);
        else
            assert_fails(true, TL_ERR_FORMAT, "array.idx");
        packed.bytes[bit / 8] ^= 1 << bit % 8;
    }
}

TEST(a_bad_header_is_explained)
{
    assert_fails(!load_bytes(BYTES('<', 'h', 't', 'm', 'l')), TL_ERR_FORMAT,
                 "is not an IDX file: it is an HTML");
    assert_fails(!load_bytes(BYTES(0, 0, 0x0A, 0, 0)), TL_ERR_FORMAT, "starts with 00 00 0a");
    assert_fails(!load_bytes(BYTES(0, 0, 8, 17)), TL_ERR_FORMAT, "has 17 dimensions");
    assert_fails(!load_bytes(BYTES(0, 0, 8, 1, 0, 0, 0, 1, 5, 6)), TL_ERR_FORMAT, "goes on after");
    assert_fails(!load_bytes(BYTES(0, 0, 8, 2, 255, 255, 255, 255, 255, 255, 255, 255)),
                 TL_ERR_FORMAT, "overflows");
    assert_fails(!load_bytes(BYTES(0, 0, 8, 3, 0, 0, 0, 0, 128, 0, 0, 0, 128, 0, 0, 0)),
                 TL_ERR_FORMAT, "overflows");
}

TEST(a_size_that_the_file_cannot_hold_is_refused_before_it_is_allocated)
{
    static const uint8_t petabyte[] = {0, 0, 8, 2, 2, 0, 0, 0, 2, 0, 0, 0};
    file_contents packed = gzipped(petabyte, sizeof petabyte);
    assert_fails(!load_bytes(petabyte, sizeof petabyte), TL_ERR_FORMAT, "cannot hold");
    assert_fails(!load_bytes(packed.bytes, packed.length), TL_ERR_FORMAT, "cannot hold");
}

TEST(the_systems_refusal_keeps_its_errno)
{
    assert_null(tl_load_idx(scratch_path("absent")));
    assert_int_equal(tl_error_errno(tl_last_error()), ENOENT);
    assert_fails(true, TL_ERR_IO, "load_idx: cannot open");
    assert_null(tl_load_idx(scratch_path("")));
    assert_int_equal(tl_error_errno(tl_last_error()), EISDIR);
    tl_clear_error();
    assert_fails(!tl_load_idx(NULL), TL_ERR_TYPE, "path is NULL");
}

static const char *sweep_path;

static tl_status load_sweep_path(void)
{
    return tl_load_idx(sweep_path) ? TL_OK : tl_last_status();
}

TEST(a_failed_allocation_is_reported_and_leaks_nothing)
{
    sweep_path = write_scratch_file("array.idx", two_by_three, sizeof two_by_three);
    sweep_allocation_faults(load_sweep_path);
}
