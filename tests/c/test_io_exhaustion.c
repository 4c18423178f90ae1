/* Each reader survives a want of memory, in tallow and in Jansson, and closes its file. */
#include "support/harness.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <stdio.h>
#include <tallow/host.h>
#include <tallow/io.h>
#include <unistd.h>
#include <zlib.h>

#include "base/memory.h"
#include "support/files.h"

static const char *path;
static tl_tensor *(*load)(const char *path);

static tl_tensor *example(void)
{
    return tl_view(VALUES(1, 2, 3, 4, 5, 6), TL_INTS(2, 3));
}

static int lowest_free_descriptor(void)
{
    int descriptor = open(path, O_RDONLY);
    close(descriptor);
    return descriptor;
}

static tl_status load_then_check(void)
{
    int descriptor = lowest_free_descriptor();
    tl_tensor *loaded = load(path);
    tl_status status = loaded ? TL_OK : tl_last_status();
    tl_audit_fail_after(-1);
    assert_int_equal(lowest_free_descriptor(), descriptor);
    assert_false(tl_has_exposed_memory(loaded));
    assert_close(loaded ? loaded : load(path), example(), 0);
    return status ? status : sweep_result(loaded);
}

static void sweep_reader(tl_tensor *(*reader)(const char *path))
{
    load = reader;
    sweep_allocation_faults(load_then_check);
    sweep_exhaustion(load_then_check);
}

TEST(gzipped_idx)
{
    static const uint8_t bytes[] = {0, 0, 0x0B, 2, 0, 0, 0, 2, 0, 0, 0, 3,
                                    0, 1, 0,    2, 0, 3, 0, 4, 0, 5, 0, 6};
    gzFile stream = gzopen(path = scratch_path("array.gz"), "wb");
    assert_int_equal(gzwrite(stream, bytes, sizeof bytes), sizeof bytes);
    assert_int_equal(gzclose(stream), Z_OK);
    sweep_reader(tl_load_idx);
}

TEST(npy_in_each_order)
{
    path = scratch_path("array.npy");
    for (int form = 0; form < 4; form++) {
        assert_ok(tl_save_npy(path, example(), &(tl_npy_options){form & 1, form & 2}));
        sweep_reader(tl_load_npy);
    }
}

static const char long_name[] = "features.0.a_name_that_outgrows_the_parsers_first_buffers";

static tl_tensor *load_by_name(const char *file)
{
    tl_metadata metadata;
    tl_named_tensors tensors = tl_load_safetensors(file, &metadata);
    if (!tensors.items)
        return NULL;
    assert_true(tensors.count == 2 && metadata.count == 1);
    assert_string_equal(tensors.items[0].name, long_name);
    assert_string_equal(metadata.items[0].value, "3");
    return tensors.items[0].tensor;
}

/* Fails as malloc does, but when the audit says so. */
static void *allocate_for_jansson(size_t bytes)
{
    void *memory = tl_try_reallocate(NULL, bytes);
    if (!memory)
        errno = ENOMEM;
    return memory;
}

TEST(safetensors)
{
    path = scratch_path("tensors");
    assert_ok(tl_save_safetensors(path, TL_NAMED_TENSORS({long_name, example()}, {"z", VALUES(7)}),
                                  (tl_metadata){&(tl_metadata_entry){"epoch", "3"}, 1}));
    json_set_alloc_funcs(allocate_for_jansson, tl_free);
    sweep_reader(load_by_name);
}

static tl_status load_any_tensors(void)
{
    tl_named_tensors loaded = tl_load_safetensors(path, NULL);
    return loaded.items ? sweep_result(tl_named_find(loaded, "a")) : tl_last_status();
}

/* Jansson's buffer could fill at any character of a token, the last one included. */
TEST(safetensors_with_tokens_of_each_length)
{
    json_set_alloc_funcs(allocate_for_jansson, tl_free);
    static const char *const tokens[][2] = {{"\"", "\""}, {"0.", ""}};
    for (int i = 0; i < 2 * 35; i++) {
        struct {
            uint64_t length;
            char text[128];
        } file;
        file.length = (uint64_t)sprintf(
            file.text,
            "{\"a\":{\"dtype\":\"U8\",\"shape\":[0],\"data_offsets\":[0,0],\"b\":%s%0*d%s}}",
            tokens[i % 2][0], 1 + i / 2, 0, tokens[i % 2][1]);
        path = write_scratch_file("tokens", &file, sizeof file.length + file.length);
        sweep_allocation_faults(load_any_tensors);
    }
}
