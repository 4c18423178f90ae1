/* Wider dtypes come first and the header is padded to 8 bytes, so every tensor is aligned for
 * readers that map the file. Names break ties, so equal contents give equal files. */
#include "io/safetensors.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    tl_named_tensors tensors;
    const char *header;
    uint64_t header_bytes;
} contents;

static tl_status fail_memory(void)
{
    return tl_raise(TL_ERR_MEMORY, "out of memory building the header");
}

static int64_t bytes_of(const tl_tensor *tensor)
{
    return tl_io_byte_count(tl_shape(tensor), tl_dtype_of(tensor));
}

static tl_status check_arguments(const char *path, tl_named_tensors tensors, tl_metadata metadata)
{
    if (!path || (tensors.count && !tensors.items) || (metadata.count && !metadata.items))
        return tl_io_missing(path ? "a list" : "path");
    if (tensors.count < 0 || metadata.count < 0)
        return tl_raise(TL_ERR_ARGUMENT, "got %d tensors and %d notes; a count is not negative",
                        tensors.count, metadata.count);
    for (int i = 0; i < tensors.count; i++) {
        tl_named_tensor item = tensors.items[i];
        if (!item.name || !item.tensor)
            return tl_io_missing(item.name ? "a tensor" : "a name");
        if (item.tensor == TL_NONE)
            return tl_raise(TL_ERR_TYPE, "tensor '%s' is TL_NONE", item.name);
        if (strcmp(item.name, TL_SAFETENSORS_METADATA_KEY) == 0)
            return tl_raise(TL_ERR_VALUE, "the format reserves the name '%s'", item.name);
    }
    for (int i = 0; i < metadata.count; i++)
        if (!metadata.items[i].key || !metadata.items[i].value)
            return tl_io_missing("a key or value of the metadata");
    return TL_OK;
}

static int compare_for_file(const void *left, const void *right)
{
    const tl_named_tensor *a = left, *b = right;
    int wider =
        (int)tl_dtype_size(tl_dtype_of(b->tensor)) - (int)tl_dtype_size(tl_dtype_of(a->tensor));
    return wider ? wider : strcmp(a->name, b->name);
}

/* Jansson's setters fail alike for bad text and for lack of memory; its packer tells which. */
static tl_status check_text(const char *what, const char *text)
{
    json_error_t error;
    json_t *string = json_pack_ex(&error, 0, "s", text);
    bool is_packed = string != NULL;
    json_decref(string);
    if (is_packed)
        return TL_OK;
    if (json_error_code(&error) != json_error_invalid_utf8)
        return fail_memory();
    return tl_raise(TL_ERR_VALUE, "the %s '%s' is not valid UTF-8", what, text);
}

static tl_status check_key(const json_t *object, const char *what, const char *key)
{
    if (json_object_get(object, key))
        return tl_raise(TL_ERR_VALUE, "the %s '%s' is given twice", what, key);
    return check_text(what, key);
}

static tl_status add_metadata(json_t *header, tl_metadata metadata)
{
    if (!metadata.count)
        return TL_OK;
    json_t *notes = json_object();
    if (json_object_set_new(header, TL_SAFETENSORS_METADATA_KEY, notes))
        return fail_memory();
    for (int i = 0; i < metadata.count; i++) {
        tl_metadata_entry note = metadata.items[i];
        if (check_key(notes, "metadata key", note.key) || check_text("metadata value", note.value))
            return tl_last_status();
        if (json_object_set_new(notes, note.key, json_string(note.value)))
            return fail_memory();
    }
    return TL_OK;
}

static json_t *describe(const tl_tensor *tensor, json_int_t begin, json_int_t end)
{
    tl_ints shape = tl_shape(tensor);
    json_t *sizes = json_array();
    for (int i = 0; i < shape.count; i++) {
        if (json_array_append_new(sizes, json_integer(shape.values[i]))) {
            json_decref(sizes);
            return NULL;
        }
    }
    return json_pack("{s:s, s:o, s:[I, I]}", "dtype",
                     tl_safetensors_dtype_name(tl_dtype_of(tensor)), "shape", sizes, "data_offsets",
                     begin, end);
}

static tl_status add_tensors(json_t *header, tl_named_tensors tensors)
{
    int64_t begin = 0, end = 0;
    for (int i = 0; i < tensors.count; i++, begin = end) {
        tl_named_tensor item = tensors.items[i];
        int64_t bytes = bytes_of(item.tensor);
        if (bytes < 0 || __builtin_add_overflow(begin, bytes, &end))
            return tl_raise(TL_ERR_SHAPE, "with tensor '%s' the size of the file overflows",
                            item.name);
        if (check_key(header, "name", item.name))
            return tl_last_status();
        if (json_object_set_new(header, item.name, describe(item.tensor, begin, end)))
            return fail_memory();
    }
    return TL_OK;
}

static tl_status render(const json_t *header, contents *file)
{
    size_t length = json_dumpb(header, NULL, 0, JSON_COMPACT);
    size_t padded = (length + 7) / 8 * 8;
    if (padded > TL_SAFETENSORS_MAX_HEADER_BYTES)
        return tl_raise(TL_ERR_VALUE, "the header would take %zu bytes, and the most is %d", padded,
                        TL_SAFETENSORS_MAX_HEADER_BYTES);
    char *text = tl_scope_allocate(padded, 1);
    if (!text || !length || json_dumpb(header, text, length, JSON_COMPACT) != length)
        return fail_memory();
    memset(text + length, ' ', padded - length);
    file->header = text;
    file->header_bytes = padded;
    return TL_OK;
}

static tl_status write_tensor(FILE *stream, tl_tensor *tensor)
{
    if (!tl_numel(tensor))
        return TL_OK;
    tl_scope scope = tl_scope_open();
    tl_tensor *dense = tl_io_storable(tensor, false);
    const void *data = tl_data_to_read(dense);
    if (data)
        fwrite(data, (size_t)bytes_of(dense), 1, stream);
    tl_scope_close(scope);
    return data ? TL_OK : tl_last_status();
}

static tl_status write_contents(FILE *stream, const void *context)
{
    const contents *file = context;
    fwrite(&file->header_bytes, sizeof file->header_bytes, 1, stream);
    fwrite(file->header, file->header_bytes, 1, stream);
    for (int i = 0; i < file->tensors.count && !ferror(stream); i++)
        if (write_tensor(stream, file->tensors.items[i].tensor))
            return tl_last_status();
    return TL_OK;
}

static tl_status save(const char *path, tl_named_tensors tensors, tl_metadata metadata)
{
    size_t count = (size_t)tensors.count;
    tl_named_tensor *sorted = tl_scope_allocate(count, sizeof *sorted);
    if (!sorted)
        return tl_last_status();
    for (size_t i = 0; i < count; i++)
        sorted[i] = tensors.items[i];
    qsort(sorted, count, sizeof *sorted, compare_for_file);

    contents file = {.tensors = {sorted, tensors.count}};
    json_t *header = json_object();
    if (!header)
        return fail_memory();
    bool failed = add_metadata(header, metadata) || add_tensors(header, file.tensors) ||
                  render(header, &file);
    json_decref(header);
    return failed ? tl_last_status() : tl_io_replace_file(path, write_contents, &file);
}

tl_status tl_save_safetensors(const char *path, tl_named_tensors tensors, tl_metadata metadata)
{
    TL_CREDIT("save_safetensors");
    if (check_arguments(path, tensors, metadata))
        return tl_last_status();
    tl_scope scope = tl_scope_open();
    tl_status status = save(path, tensors, metadata);
    tl_scope_close(scope);
    return status;
}
