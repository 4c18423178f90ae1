/* The whole header is checked against the file's length before any tensor is allocated. */
#include "io/safetensors.h"

#include <stdlib.h>
#include <string.h>

#include "io/json.h"

typedef struct {
    const char *name; /* borrowed from the header */
    int position;     /* among the header's tensors */
    tl_dtype dtype;
    int rank;
    int64_t sizes[TL_MAX_DIMS];
    int64_t begin, end;
} entry;

typedef struct {
    tl_io_file source;
    int64_t data_bytes;
    json_t *header;
    entry *entries;
    int count;
} reader;

static tl_status parse_header(reader *file, int64_t length)
{
    char *text = tl_scope_allocate((size_t)length + 1, 1);
    if (!text || tl_io_read(&file->source, text, length))
        return tl_last_status();
    if (text[0] != '{')
        return tl_raise(TL_ERR_FORMAT,
                        "'%s' is not a safetensors file: its header does not start with '{'",
                        file->source.path);
    json_error_t error;
    tl_status status = tl_io_parse_json(text, (size_t)length, &file->header, &error);
    if (status == TL_ERR_MEMORY)
        return tl_raise(TL_ERR_MEMORY, "out of memory reading the header of '%s'",
                        file->source.path);
    if (!status)
        return TL_OK;
    return tl_raise(TL_ERR_FORMAT, "'%s' has a damaged header: %s, at byte %d of it",
                    file->source.path, tl_io_shown(error.text).text, error.position);
}

static tl_status read_header(reader *file)
{
    uint64_t length = 0;
    int64_t rest = file->source.bytes - (int64_t)sizeof length;
    if (rest < 0)
        return tl_raise(TL_ERR_FORMAT,
                        "'%s' is truncated: it has %d bytes, and the header's length takes 8",
                        file->source.path, (int)file->source.bytes);
    if (tl_io_read(&file->source, &length, sizeof length))
        return tl_last_status();
    if (length > TL_SAFETENSORS_MAX_HEADER_BYTES)
        return tl_io_refuse_foreign(&file->source, "a safetensors file",
                                    "it announces a header of more than 100000000 bytes");
    file->data_bytes = rest - (int64_t)length;
    if (file->data_bytes < 0)
        return tl_raise(TL_ERR_FORMAT,
                        "'%s' is truncated: it has %" PRId64 " of the %" PRIu64
                        " bytes of its header",
                        file->source.path, rest, length);

    tl_scope scope = tl_scope_open();
    tl_status status = parse_header(file, (int64_t)length);
    tl_scope_close(scope);
    return status;
}

/* How many integers, none negative, were read from `list`; -1 if it holds anything else or more. */
static int read_naturals(const json_t *list, int64_t *values, size_t capacity)
{
    if (!json_is_array(list) || json_array_size(list) > capacity)
        return -1;
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        if (!json_is_integer(item) || json_integer_value(item) < 0)
            return -1;
        values[i] = json_integer_value(item);
    }
    return (int)json_array_size(list);
}

static tl_dtype dtype_named(const char *name)
{
    for (tl_dtype dtype = TL_BOOL; dtype <= TL_U64; dtype++)
        if (strcmp(name, tl_safetensors_dtype_name(dtype)) == 0)
            return dtype;
    return TL_DTYPE_AUTO;
}

static tl_status parse_entry(const reader *file, const json_t *fields, entry *tensor)
{
    const char *dtype = json_string_value(json_object_get(fields, "dtype"));
    if (!dtype)
        return tl_raise(TL_ERR_FORMAT, "tensor '%s' in '%s' needs a dtype, as a string",
                        tl_io_shown(tensor->name).text, file->source.path);
    tensor->dtype = dtype_named(dtype);
    if (tensor->dtype == TL_DTYPE_AUTO)
        return tl_raise(TL_ERR_UNSUPPORTED,
                        "tensor '%s' in '%s' has the dtype %s, which tallow lacks",
                        tl_io_shown(tensor->name).text, file->source.path, tl_io_shown(dtype).text);

    tensor->rank = read_naturals(json_object_get(fields, "shape"), tensor->sizes, TL_MAX_DIMS);
    if (tensor->rank < 0)
        return tl_raise(TL_ERR_FORMAT,
                        "tensor '%s' in '%s' needs a shape of at most %d integers, none negative",
                        tl_io_shown(tensor->name).text, file->source.path, TL_MAX_DIMS);
    int64_t bytes = tl_io_byte_count((tl_ints){tensor->sizes, tensor->rank}, tensor->dtype);
    if (bytes < 0)
        return tl_raise(TL_ERR_FORMAT, "tensor '%s' in '%s' has sizes whose product overflows",
                        tl_io_shown(tensor->name).text, file->source.path);

    int64_t offsets[2];
    if (read_naturals(json_object_get(fields, "data_offsets"), offsets, 2) != 2)
        return tl_raise(TL_ERR_FORMAT,
                        "tensor '%s' in '%s' needs data_offsets of two integers, none negative",
                        tl_io_shown(tensor->name).text, file->source.path);
    tensor->begin = offsets[0];
    tensor->end = offsets[1];
    if (tensor->end - tensor->begin != bytes)
        return tl_raise(TL_ERR_FORMAT,
                        "tensor '%s' in '%s' has data_offsets [%" PRId64 ", %" PRId64
                        "], but its shape and dtype take %" PRId64 " bytes",
                        tl_io_shown(tensor->name).text, file->source.path, tensor->begin,
                        tensor->end, bytes);
    return TL_OK;
}

static tl_status parse_entries(reader *file)
{
    file->entries = calloc(json_object_size(file->header) + 1, sizeof *file->entries);
    if (!file->entries)
        return tl_raise(TL_ERR_MEMORY, "out of memory reading the header of '%s'",
                        file->source.path);
    for (void *at = json_object_iter(file->header); at;
         at = json_object_iter_next(file->header, at)) {
        const char *name = json_object_iter_key(at);
        if (strcmp(name, TL_SAFETENSORS_METADATA_KEY) == 0)
            continue;
        entry *tensor = &file->entries[file->count];
        *tensor = (entry){.name = name, .position = file->count++};
        if (parse_entry(file, json_object_iter_value(at), tensor))
            return tl_last_status();
    }
    return TL_OK;
}

static int compare_offsets(const void *left, const void *right)
{
    const entry *a = left, *b = right;
    if (a->begin != b->begin)
        return a->begin < b->begin ? -1 : 1;
    return (a->end > b->end) - (a->end < b->end);
}

/* Puts the entries in the order of their data, which they must cover exactly. */
static tl_status order_entries(reader *file)
{
    qsort(file->entries, (size_t)file->count, sizeof *file->entries, compare_offsets);
    int64_t covered = 0;
    for (const entry *tensor = file->entries; tensor < file->entries + file->count; tensor++) {
        if (tensor->begin != covered)
            return tl_raise(
                TL_ERR_FORMAT,
                "tensor '%s' in '%s' begins at %" PRId64 ", but the data before it ends at %" PRId64
                "; there can be no gap or overlap",
                tl_io_shown(tensor->name).text, file->source.path, tensor->begin, covered);
        covered = tensor->end;
    }
    if (covered == file->data_bytes)
        return TL_OK;
    return tl_raise(TL_ERR_FORMAT,
                    "'%s' is %s: it has %" PRId64 " bytes of data, and its tensors take %" PRId64,
                    file->source.path, covered > file->data_bytes ? "truncated" : "too long",
                    file->data_bytes, covered);
}

static const char *copy_text(const char *text)
{
    size_t bytes = strlen(text) + 1;
    char *copy = tl_scope_allocate(bytes, 1);
    return copy ? memcpy(copy, text, bytes) : NULL;
}

static tl_status read_metadata(const reader *file, tl_metadata *metadata)
{
    json_t *notes = json_object_get(file->header, TL_SAFETENSORS_METADATA_KEY);
    if (!notes || json_is_null(notes))
        return TL_OK;
    if (!json_is_object(notes))
        return tl_raise(TL_ERR_FORMAT, "the metadata in '%s' must map strings to strings",
                        file->source.path);
    tl_metadata_entry *items = tl_scope_allocate(json_object_size(notes), sizeof *items);
    if (!items)
        return tl_last_status();
    *metadata = (tl_metadata){items, (int)json_object_size(notes)};
    for (void *at = json_object_iter(notes); at; at = json_object_iter_next(notes, at), items++) {
        const char *key = json_object_iter_key(at);
        const char *value = json_string_value(json_object_iter_value(at));
        if (!value)
            return tl_raise(TL_ERR_FORMAT, "the metadata '%s' in '%s' must be a string",
                            tl_io_shown(key).text, file->source.path);
        *items = (tl_metadata_entry){copy_text(key), copy_text(value)};
        if (!items->key || !items->value)
            return tl_last_status();
    }
    return TL_OK;
}

static tl_status read_tensor(const reader *file, const entry *stored, tl_named_tensor *result)
{
    result->name = copy_text(stored->name);
    result->tensor = tl_empty((tl_ints){stored->sizes, stored->rank},
                              &(tl_tensor_options){.dtype = stored->dtype});
    uint8_t *data = tl_data_to_fill(result->tensor);
    int64_t bytes = stored->end - stored->begin;
    if (!result->name || !result->tensor || tl_io_read(&file->source, data, bytes))
        return tl_last_status();
    int64_t bad = tl_io_first_bad_bool(result->tensor);
    if (bad >= 0)
        return tl_raise(TL_ERR_FORMAT, "tensor '%s' in '%s' is BOOL, but element %" PRId64 " is %d",
                        tl_io_shown(stored->name).text, file->source.path, bad, data[bad]);
    return TL_OK;
}

static const tl_named_tensor *read_file(reader *file, tl_metadata *metadata)
{
    if (read_header(file) || parse_entries(file) || order_entries(file) ||
        read_metadata(file, metadata))
        return NULL;
    tl_named_tensor *items = tl_scope_allocate((size_t)file->count, sizeof *items);
    for (int i = 0; items && i < file->count; i++)
        if (read_tensor(file, &file->entries[i], &items[file->entries[i].position]))
            return NULL;
    return items;
}

tl_named_tensors tl_load_safetensors(const char *path, tl_metadata *metadata)
{
    TL_CREDIT("load_safetensors");
    if (metadata)
        *metadata = TL_NO_METADATA;
    reader file = {0};
    if (tl_io_open(path, &file.source))
        return (tl_named_tensors){0};
    /* Only results are made in this scope, so on success it is left to the one around it. */
    tl_scope results = tl_scope_open();
    tl_metadata notes = TL_NO_METADATA;
    const tl_named_tensor *items = read_file(&file, &notes);
    free(file.entries);
    json_decref(file.header);
    tl_io_close(&file.source);
    if (!items) {
        tl_scope_close(results);
        return (tl_named_tensors){0};
    }
    if (metadata)
        *metadata = notes;
    return (tl_named_tensors){items, file.count};
}
