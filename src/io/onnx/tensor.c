/* Tensors and their types. A shape is checked against the data before anything is allocated. */
#include "io/onnx/reader.h"

#include <string.h>

static tl_status find_dtype(const onnx_reader *reader, int64_t number, tl_dtype *dtype)
{
    *dtype = tl_onnx_dtype(number);
    return *dtype ? TL_OK
                  : tl_onnx_refuse(reader, TL_ERR_UNSUPPORTED,
                                   "has ONNX's data type %" PRId64 ", for which there is no dtype",
                                   number);
}

static tl_status check_rank(const onnx_reader *reader, int64_t rank)
{
    return rank <= TL_MAX_DIMS ? TL_OK
                               : tl_onnx_refuse(reader, TL_ERR_UNSUPPORTED,
                                                "has %" PRId64 " dimensions, but the limit is %d",
                                                rank, TL_MAX_DIMS);
}

tl_status tl_onnx_read_type(onnx_reader *reader, onnx_list field, onnx_port *port)
{
    tl_onnx_type_message type = {0};
    tl_onnx_tensor_type_message tensor = {0};
    tl_onnx_shape_message shape = {0};
    if (field.count && tl_onnx_decode(reader, field.spans[0], tl_onnx_type_message_fields, &type))
        return tl_last_status();
    if (!type.tensor.count)
        return tl_onnx_refuse(reader, TL_ERR_UNSUPPORTED, "is not a tensor");
    if (tl_onnx_decode(reader, type.tensor.spans[0], tl_onnx_tensor_type_message_fields, &tensor) ||
        find_dtype(reader, tensor.dtype, &port->dtype) ||
        (tensor.shape.count &&
         tl_onnx_decode(reader, tensor.shape.spans[0], tl_onnx_shape_message_fields, &shape)) ||
        check_rank(reader, shape.sizes.count))
        return tl_last_status();
    port->rank = tensor.shape.count ? (int)shape.sizes.count : -1;
    for (int i = 0; i < port->rank; i++) {
        tl_onnx_size_message size = {0};
        if (tl_onnx_decode(reader, shape.sizes.spans[i], tl_onnx_size_message_fields, &size))
            return tl_last_status();
        port->sizes[i] = size.has_value && size.value >= 0 ? size.value : -1;
    }
    return TL_OK;
}

static tl_tensor *new_tensor(tl_ints shape, tl_dtype dtype, void **data)
{
    tl_tensor_options options = {dtype, tl_device_named("cpu")};
    tl_tensor *tensor = tl_empty(shape, &options);
    *data = tl_numel(tensor) ? tl_data_to_fill(tensor) : NULL;
    return *data || !tl_numel(tensor) ? tensor : NULL;
}

static tl_tensor *read_raw(const tl_io_file *file, onnx_span span, tl_ints shape, tl_dtype dtype)
{
    void *data;
    tl_tensor *tensor = new_tensor(shape, dtype, &data);
    return tensor && (!data || !tl_onnx_read_span(file, span, data)) ? tensor : NULL;
}

static tl_tensor *read_external(onnx_reader *reader, onnx_list notes, tl_ints shape, tl_dtype dtype)
{
    tl_io_file file;
    onnx_span span;
    if (tl_onnx_open_external(reader, notes, tl_io_byte_count(shape, dtype), &file, &span))
        return NULL;
    tl_tensor *tensor = read_raw(&file, span, shape, dtype);
    tl_io_close(&file);
    return tensor;
}

static onnx_list numbers_of(const tl_onnx_tensor_message *message, tl_dtype dtype)
{
    switch (dtype) {
    case TL_F32: return message->floats;
    case TL_F64: return message->doubles;
    case TL_I64: return message->integers;
    case TL_U32:
    case TL_U64: return message->unsigned_integers;
    default: return message->narrow_integers;
    }
}

/* Integers of every width, and the bits of half-precision numbers, are listed as 64 bits each. */
static tl_tensor *from_numbers(onnx_list numbers, tl_ints shape, tl_dtype dtype)
{
    size_t size = tl_dtype_size(dtype), listed = dtype == TL_F32 ? size : sizeof(int64_t);
    void *data;
    tl_tensor *tensor = new_tensor(shape, dtype, &data);
    for (size_t i = 0; data && i < (size_t)numbers.count; i++)
        memcpy((char *)data + i * size, (char *)numbers.items + i * listed, size);
    return tensor;
}

static tl_tensor *read_elements(onnx_reader *reader, const tl_onnx_tensor_message *message,
                                tl_ints shape, tl_dtype dtype)
{
    enum { EXTERNAL = 1 };
    if (message->location == EXTERNAL)
        return read_external(reader, message->external, shape, dtype);
    onnx_list numbers = numbers_of(message, dtype);
    int64_t needed = tl_io_byte_count(shape, dtype);
    int64_t held = message->raw.count ? message->raw.spans[0].length
                                      : numbers.count * (int64_t)tl_dtype_size(dtype);
    if (held != needed) {
        tl_onnx_refuse(reader, TL_ERR_FORMAT,
                       "has %" PRId64 " bytes of data, but its shape and dtype need %" PRId64, held,
                       needed);
        return NULL;
    }
    return message->raw.count ? read_raw(&reader->file, message->raw.spans[0], shape, dtype)
                              : from_numbers(numbers, shape, dtype);
}

static tl_status check_shape(const onnx_reader *reader, onnx_list sizes, tl_dtype dtype)
{
    if (check_rank(reader, sizes.count))
        return tl_last_status();
    for (int i = 0; i < sizes.count; i++)
        if (sizes.integers[i] < 0 || sizes.integers[i] > ONNX_MAX_SIZE)
            return tl_onnx_refuse(reader, TL_ERR_FORMAT,
                                  "has a size of %" PRId64 ", but sizes are from 0 to 2^40",
                                  sizes.integers[i]);
    return tl_io_byte_count((tl_ints){sizes.integers, (int)sizes.count}, dtype) < 0
               ? tl_onnx_refuse(reader, TL_ERR_FORMAT, "has a shape that is too large for a tensor")
               : TL_OK;
}

static tl_tensor *read_tensor(onnx_reader *reader, onnx_span span, const char **name)
{
    tl_onnx_tensor_message message = {0};
    if (tl_onnx_decode(reader, span, tl_onnx_tensor_message_fields, &message))
        return NULL;
    if (name &&
        (!(*name = tl_onnx_text(reader, message.name, 0)) ||
         !(reader->subject = tl_onnx_format(reader, "initializer '%s'", tl_io_shown(*name).text))))
        return NULL;
    tl_dtype dtype;
    if (find_dtype(reader, message.dtype, &dtype) || check_shape(reader, message.shape, dtype))
        return NULL;
    if (message.segment.count) {
        tl_onnx_refuse(reader, TL_ERR_UNSUPPORTED, "is in segments, which are not supported");
        return NULL;
    }
    tl_ints shape = {message.shape.integers, (int)message.shape.count};
    tl_tensor *tensor = read_elements(reader, &message, shape, dtype);
    if (!tensor || tl_io_first_bad_bool(tensor) < 0)
        return tensor;
    tl_onnx_refuse(reader, TL_ERR_FORMAT, "has a bool that is neither 0 nor 1");
    return NULL;
}

tl_tensor *tl_onnx_read_tensor(onnx_reader *reader, onnx_span span, const char **name)
{
    const char *subject = reader->subject;
    tl_scope scope = tl_scope_open();
    tl_tensor *tensor = tl_onnx_keep(reader->model, read_tensor(reader, span, name));
    tl_scope_close(scope);
    reader->subject = subject;
    return tensor;
}
