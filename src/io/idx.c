/* IDX: two zero bytes, a type, a rank, 32-bit sizes, then row-major data; all big-endian. */
#include "io/common.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

enum { DEFLATE_BEST_RATIO = 1032, MAX_READ_BYTES = 1 << 30 };

typedef struct {
    gzFile stream; /* zlib passes a plain file through */
    const char *path;
} idx_file;

static tl_status check_stream(const idx_file *file)
{
    int error_number = errno, code;
    gzerror(file->stream, &code);
    switch (code) {
    case Z_OK: return TL_OK;
    case Z_ERRNO: return tl_raise_errno(error_number, "read", file->path);
    case Z_MEM_ERROR: return tl_raise(TL_ERR_MEMORY, "out of memory reading '%s'", file->path);
    case Z_BUF_ERROR:
        return tl_raise(TL_ERR_FORMAT, "'%s' is truncated: its gzip stream has no end", file->path);
    default: return tl_raise(TL_ERR_FORMAT, "'%s' has a damaged gzip stream", file->path);
    }
}

static tl_status read_part(const idx_file *file, const char *part, uint8_t *to, int64_t bytes)
{
    for (int64_t done = 0; done < bytes;) {
        int64_t wanted = bytes - done < MAX_READ_BYTES ? bytes - done : MAX_READ_BYTES;
        int count = gzread(file->stream, to + done, (unsigned)wanted);
        if (count <= 0 && check_stream(file))
            return tl_last_status();
        if (count <= 0)
            return tl_raise(TL_ERR_FORMAT,
                            "'%s' is truncated: it has %" PRId64 " of the %" PRId64
                            " bytes of its %s",
                            file->path, done, bytes, part);
        done += count;
    }
    return TL_OK;
}

/* Reading past the data also makes zlib verify its checksum. */
static tl_status check_end(const idx_file *file, int64_t data_bytes)
{
    uint8_t extra;
    if (gzread(file->stream, &extra, 1) <= 0)
        return check_stream(file);
    return tl_raise(TL_ERR_FORMAT,
                    "'%s' goes on after the %" PRId64 " bytes of data that its header announces",
                    file->path, data_bytes);
}

/* Refuses a damaged header before it can ask for more memory than the file could ever fill. */
static tl_status check_room(const idx_file *file, int64_t data_bytes)
{
    if (data_bytes < 0)
        return tl_raise(TL_ERR_FORMAT, "'%s' announces sizes whose product overflows", file->path);
    struct stat info;
    int64_t ratio = gzdirect(file->stream) ? 1 : DEFLATE_BEST_RATIO;
    if (stat(file->path, &info) || !S_ISREG(info.st_mode) || data_bytes / ratio <= info.st_size)
        return TL_OK;
    return tl_raise(TL_ERR_FORMAT,
                    "'%s' is truncated: its %" PRId64 " bytes cannot hold the %" PRId64
                    " bytes of data that its header announces",
                    file->path, (int64_t)info.st_size, data_bytes);
}

static tl_dtype dtype_with_code(uint8_t code)
{
    switch (code) {
    case 0x08: return TL_U8;
    case 0x09: return TL_I8;
    case 0x0B: return TL_I16;
    case 0x0C: return TL_I32;
    case 0x0D: return TL_F32;
    case 0x0E: return TL_F64;
    default: return TL_DTYPE_AUTO;
    }
}

/* Called with the first four bytes read. */
static tl_status refuse_foreign(const idx_file *file, const uint8_t magic[4])
{
    uint8_t head[64];
    memcpy(head, magic, 4);
    int count = gzread(file->stream, head + 4, sizeof head - 4);
    const char *kind = tl_io_recognise(head, 4 + (size_t)(count > 0 ? count : 0));
    if (kind)
        return tl_raise(TL_ERR_FORMAT, "'%s' is not an IDX file: it is %s", file->path, kind);
    return tl_raise(TL_ERR_FORMAT,
                    "'%s' is not an IDX file: it starts with %02x %02x %02x, not with "
                    "00 00 and one of 08 09 0b 0c 0d 0e",
                    file->path, magic[0], magic[1], magic[2]);
}

static tl_status read_array(const idx_file *file, tl_tensor **array)
{
    uint8_t magic[4] = {0};
    if (read_part(file, "header", magic, sizeof magic))
        return tl_last_status();
    tl_dtype dtype = dtype_with_code(magic[2]);
    int rank = magic[3];
    if (magic[0] || magic[1] || dtype == TL_DTYPE_AUTO)
        return refuse_foreign(file, magic);
    if (rank > TL_MAX_DIMS)
        return tl_raise(TL_ERR_FORMAT, "'%s' has %d dimensions, but a tensor has at most %d",
                        file->path, rank, TL_MAX_DIMS);

    uint32_t stored[TL_MAX_DIMS] = {0};
    int64_t sizes[TL_MAX_DIMS];
    if (read_part(file, "sizes", (uint8_t *)stored, rank * (int64_t)sizeof *stored))
        return tl_last_status();
    for (int i = 0; i < rank; i++)
        sizes[i] = __builtin_bswap32(stored[i]);
    tl_ints shape = {sizes, rank};
    int64_t bytes = tl_io_byte_count(shape, dtype);
    if (check_room(file, bytes))
        return tl_last_status();

    *array = tl_empty(shape, &(tl_tensor_options){.dtype = dtype});
    if (!*array || read_part(file, "data", tl_data_to_fill(*array), bytes))
        return tl_last_status();
    tl_io_swap_bytes(tl_data_to_fill(*array), bytes, (int)tl_dtype_size(dtype));
    return check_end(file, bytes);
}

tl_tensor *tl_load_idx(const char *path)
{
    TL_CREDIT("load_idx");
    if (!path) {
        tl_io_missing("path");
        return NULL;
    }
    idx_file file = {gzopen(path, "rbe"), path};
    if (!file.stream) {
        tl_raise_errno(errno, "open", path);
        return NULL;
    }
    tl_scope scope = tl_scope_open();
    tl_tensor *array = NULL;
    tl_status status = read_array(&file, &array);
    gzclose(file.stream);
    return tl_scope_return(scope, status ? NULL : array);
}
