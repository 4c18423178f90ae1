/* .npy: a signature, a version, the header's length, the header as a Python dict, then the data. */
#include "io/common.h"

#include <ctype.h>
#include <string.h>

static const char signature[] = {'\x93', 'N', 'U', 'M', 'P', 'Y'};

/* NumPy's own reader has the same limit. */
enum { MAX_HEADER_BYTES = 10000, DATA_ALIGNMENT = 64, MAX_WORD = 32 };

/* NumPy's names, less the character for the byte order. */
static const char *const type_codes[TL_U64 + 1] = {
    [TL_BOOL] = "b1", [TL_U8] = "u1",  [TL_I8] = "i1",  [TL_I16] = "i2",
    [TL_I32] = "i4",  [TL_I64] = "i8", [TL_F16] = "f2", [TL_F32] = "f4",
    [TL_F64] = "f8",  [TL_U16] = "u2", [TL_U32] = "u4", [TL_U64] = "u8",
};

typedef struct {
    char descr[MAX_WORD];
    bool is_fortran;
    int rank; /* may exceed TL_MAX_DIMS, and then the last sizes are not kept */
    int64_t sizes[TL_MAX_DIMS];
} npy_header;

/* The scanners move `*at` past what they accept, and past spaces before it. */
static bool scan(const char **at, const char *token)
{
    while (isspace((unsigned char)**at))
        ++*at;
    bool matches = strncmp(*at, token, strlen(token)) == 0;
    *at += matches ? strlen(token) : 0;
    return matches;
}

static bool scan_string(const char **at, char word[MAX_WORD])
{
    if (!scan(at, "'") && !scan(at, "\""))
        return false;
    char quote = (*at)[-1];
    int length = 0;
    for (; **at != quote; ++*at) {
        if (length == MAX_WORD - 1 || !isprint((unsigned char)**at))
            return false;
        word[length++] = **at;
    }
    word[length] = '\0';
    ++*at;
    return true;
}

static bool scan_size(const char **at, int64_t *size)
{
    if (!scan(at, "") || !isdigit((unsigned char)**at))
        return false;
    for (*size = 0; isdigit((unsigned char)**at); ++*at)
        if (__builtin_mul_overflow(*size, 10, size) ||
            __builtin_add_overflow(*size, **at - '0', size))
            return false;
    scan(at, "L"); /* from Python 2 */
    return true;
}

static bool scan_shape(const char **at, npy_header *header)
{
    if (!scan(at, "("))
        return false;
    for (header->rank = 0; !scan(at, ")");) {
        int64_t size;
        if (!scan_size(at, &size))
            return false;
        if (header->rank < TL_MAX_DIMS)
            header->sizes[header->rank] = size;
        header->rank++;
        if (!scan(at, ","))
            return scan(at, ")");
    }
    return true;
}

/* The bit for the field that was read; 0 if none could be. */
static unsigned scan_field(const char **at, npy_header *header)
{
    char key[MAX_WORD];
    if (!scan_string(at, key) || !scan(at, ":"))
        return 0;
    if (strcmp(key, "descr") == 0)
        return scan_string(at, header->descr) ? 1 : 0;
    if (strcmp(key, "shape") == 0)
        return scan_shape(at, header) ? 2 : 0;
    if (strcmp(key, "fortran_order") != 0)
        return 0;
    header->is_fortran = scan(at, "True");
    return header->is_fortran || scan(at, "False") ? 4 : 0;
}

static bool scan_header(const char **at, npy_header *header)
{
    unsigned seen = 0;
    for (int i = 0; i < 3; i++) {
        unsigned field = scan(at, i ? "," : "{") ? scan_field(at, header) : 0;
        if (!field || seen & field)
            return false;
        seen |= field;
    }
    scan(at, ",");
    return scan(at, "}") && scan(at, "");
}

/* Also gives the number of bytes that follow the header. */
static tl_status read_header(const tl_io_file *file, npy_header *header, int64_t *data_bytes)
{
    uint8_t start[sizeof signature + 2];
    if (tl_io_read(file, start, sizeof start))
        return tl_last_status();
    if (memcmp(start, signature, sizeof signature) != 0)
        return tl_io_refuse_foreign(file, "a .npy file", "it does not start with \\x93NUMPY");
    int major = start[sizeof signature], length_bytes = major == 1 ? 2 : 4;
    if (major < 1 || major > 3)
        return tl_raise(TL_ERR_UNSUPPORTED, "'%s' is of version %d, but tallow reads 1 to 3",
                        file->path, major);
    uint32_t length = 0;
    if (tl_io_read(file, &length, length_bytes))
        return tl_last_status();
    if (length > MAX_HEADER_BYTES)
        return tl_raise(TL_ERR_FORMAT, "'%s' announces a header of %u bytes, and the most is %d",
                        file->path, length, MAX_HEADER_BYTES);
    char *text = tl_scope_allocate((size_t)length + 1, 1);
    if (!text || tl_io_read(file, text, length))
        return tl_last_status();
    text[length] = '\0';
    *data_bytes = file->bytes - (int64_t)sizeof start - length_bytes - length;

    const char *at = text;
    if (scan_header(&at, header) && at == text + length)
        return TL_OK;
    if (*at == '[' && !header->descr[0])
        return tl_raise(TL_ERR_UNSUPPORTED, "'%s' holds records, which tallow lacks", file->path);
    return tl_raise(TL_ERR_FORMAT,
                    "'%s' has a damaged header, at byte %d of it: it must be a dict of descr, "
                    "fortran_order and shape",
                    file->path, (int)(at - text));
}

static tl_dtype dtype_named(const char *descr)
{
    const char *code = descr + (*descr && strchr("<>|=", *descr));
    for (tl_dtype dtype = TL_BOOL; dtype <= TL_U64; dtype++)
        if (type_codes[dtype] && strcmp(code, type_codes[dtype]) == 0)
            return dtype;
    return TL_DTYPE_AUTO;
}

static tl_status check_contents(const tl_io_file *file, const npy_header *header,
                                int64_t data_bytes)
{
    tl_dtype dtype = dtype_named(header->descr);
    if (dtype == TL_DTYPE_AUTO)
        return tl_raise(TL_ERR_UNSUPPORTED, "'%s' has the dtype %s, which tallow lacks", file->path,
                        header->descr);
    if (header->rank > TL_MAX_DIMS)
        return tl_raise(TL_ERR_FORMAT, "'%s' has %d dimensions, but a tensor has at most %d",
                        file->path, header->rank, TL_MAX_DIMS);
    int64_t needed = tl_io_byte_count((tl_ints){header->sizes, header->rank}, dtype);
    if (needed < 0)
        return tl_raise(TL_ERR_FORMAT, "'%s' announces sizes whose product overflows", file->path);
    if (needed == data_bytes)
        return TL_OK;
    return tl_raise(TL_ERR_FORMAT,
                    "'%s' is %s: it has %" PRId64 " bytes of data, and its shape takes %" PRId64,
                    file->path, needed > data_bytes ? "truncated" : "too long", data_bytes, needed);
}

/* Fortran order is row-major order with the dimensions reversed. */
static tl_tensor *reverse_dims(tl_tensor *tensor)
{
    int64_t dims[TL_MAX_DIMS];
    int rank = tl_ndim(tensor);
    for (int i = 0; i < rank; i++)
        dims[i] = rank - 1 - i;
    return tl_permute(tensor, (tl_ints){dims, rank});
}

static tl_tensor *read_array(const tl_io_file *file)
{
    npy_header header = {0};
    int64_t bytes = 0, sizes[TL_MAX_DIMS];
    if (read_header(file, &header, &bytes) || check_contents(file, &header, bytes))
        return NULL;
    for (int i = 0; i < header.rank; i++)
        sizes[i] = header.sizes[header.is_fortran ? header.rank - 1 - i : i];
    tl_dtype dtype = dtype_named(header.descr);
    tl_tensor *stored =
        tl_empty((tl_ints){sizes, header.rank}, &(tl_tensor_options){.dtype = dtype});
    if (!stored || tl_io_read(file, tl_data_to_fill(stored), bytes))
        return NULL;
    if (tl_io_first_bad_bool(stored) >= 0) {
        tl_raise(TL_ERR_FORMAT, "'%s' is of bools, but holds more than 0 and 1", file->path);
        return NULL;
    }
    if (header.descr[0] == '>')
        tl_io_swap_bytes(tl_data_to_fill(stored), bytes, (int)tl_dtype_size(dtype));
    return header.is_fortran ? tl_io_dense(reverse_dims(stored), false) : stored;
}

tl_tensor *tl_load_npy(const char *path)
{
    TL_CREDIT("load_npy");
    tl_io_file file;
    if (tl_io_open(path, &file))
        return NULL;
    tl_scope scope = tl_scope_open();
    tl_tensor *array = read_array(&file);
    tl_io_close(&file);
    return tl_scope_return(scope, array);
}

typedef struct {
    tl_tensor *tensor;
    tl_npy_options options;
} contents;

static void write_header(FILE *stream, const contents *file)
{
    char text[128 + TL_MAX_DIMS * sizeof "9223372036854775807, "];
    tl_dtype dtype = tl_dtype_of(file->tensor);
    const char *order = file->options.big_endian ? ">" : "<";
    int length = snprintf(text, sizeof text, "{'descr': '%s%s', 'fortran_order': %s, 'shape': (",
                          tl_dtype_size(dtype) == 1 ? "|" : order, type_codes[dtype],
                          file->options.fortran_order ? "True" : "False");
    tl_ints shape = tl_shape(file->tensor);
    for (int i = 0; i < shape.count; i++)
        length +=
            snprintf(text + length, sizeof text - (size_t)length, "%" PRId64 ", ", shape.values[i]);
    length += snprintf(text + length, sizeof text - (size_t)length, ")}");

    const int before = sizeof signature + 4;
    int padded = (before + length + DATA_ALIGNMENT) / DATA_ALIGNMENT * DATA_ALIGNMENT - before;
    fwrite(signature, sizeof signature, 1, stream);
    fprintf(stream, "%c%c%c%c%-*s\n", 1, 0, padded & 0xFF, padded >> 8, padded - 1, text);
}

static tl_status write_contents(FILE *stream, const void *context)
{
    const contents *file = context;
    tl_tensor *ordered = file->options.fortran_order ? reverse_dims(file->tensor) : file->tensor;
    tl_tensor *dense = tl_io_storable(ordered, file->options.big_endian);
    const void *data = tl_data_to_read(dense);
    if (!data)
        return tl_last_status();
    int64_t bytes = tl_io_byte_count(tl_shape(dense), tl_dtype_of(dense));
    if (file->options.big_endian)
        tl_io_swap_bytes(tl_data_to_fill(dense), bytes, (int)tl_dtype_size(tl_dtype_of(dense)));
    write_header(stream, file);
    fwrite(data, 1, (size_t)bytes, stream);
    return TL_OK;
}

tl_status tl_save_npy(const char *path, tl_tensor *tensor, const tl_npy_options *options)
{
    TL_CREDIT("save_npy");
    if (!path || !tensor)
        return tl_io_missing(path ? "tensor" : "path");
    if (tensor == TL_NONE)
        return tl_raise(TL_ERR_TYPE, "the tensor is TL_NONE");
    if (!type_codes[tl_dtype_of(tensor)])
        return tl_raise(TL_ERR_DTYPE, ".npy has no %s; convert to float32, or use safetensors",
                        tl_dtype_name(tl_dtype_of(tensor)));
    contents file = {tensor, options ? *options : (tl_npy_options){0}};
    tl_scope scope = tl_scope_open();
    tl_status status = tl_io_replace_file(path, write_contents, &file);
    tl_scope_close(scope);
    return status;
}
