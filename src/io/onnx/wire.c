/* Decoding messages from the file with nanopb, which allocates nothing itself. */
#include "io/onnx/reader.h"

#include <errno.h>
#include <pb_decode.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

/* nanopb gives a field's callback no context. */
static _Thread_local onnx_reader *decoding;

tl_status tl_onnx_refuse(const onnx_reader *reader, tl_status kind, const char *format, ...)
{
    char rest[600];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(rest, sizeof rest, format, arguments);
    va_end(arguments);
    return tl_raise(kind, "in '%s', %s %s", reader->file.path, reader->subject, rest);
}

tl_status tl_onnx_charge(onnx_reader *reader, int64_t count, size_t size)
{
    if (count > reader->allowance / (int64_t)size)
        return tl_raise(TL_ERR_UNSUPPORTED,
                        "'%s' takes more than the limit of %d MiB to describe, apart from its "
                        "tensors' raw data",
                        reader->file.path, ONNX_ALLOWANCE >> 20);
    reader->allowance -= count * (int64_t)size;
    return TL_OK;
}

static tl_status charge_allocation(onnx_reader *reader, int64_t count, size_t size)
{
    enum { OVERHEAD = 64 };
    return tl_onnx_charge(reader, OVERHEAD, 1) || tl_onnx_charge(reader, count, size)
               ? tl_last_status()
               : TL_OK;
}

void *tl_onnx_allocate(onnx_reader *reader, int64_t count, size_t size)
{
    return charge_allocation(reader, count, size)
               ? NULL
               : tl_onnx_model_allocate(reader->model, (size_t)count * size);
}

const char *tl_onnx_format(onnx_reader *reader, const char *format, ...)
{
    char text[2 * ONNX_MAX_TEXT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    size_t length = strlen(text);
    char *copy = tl_onnx_allocate(reader, (int64_t)length + 1, 1);
    return copy ? memcpy(copy, text, length + 1) : NULL;
}

tl_status tl_onnx_read_span(const tl_io_file *file, onnx_span span, void *to)
{
    for (int64_t done = 0; done < span.length;) {
        ssize_t count = pread(fileno(file->stream), (char *)to + done, (size_t)(span.length - done),
                              span.offset + done);
        if (count == 0)
            return tl_raise(TL_ERR_FORMAT, "'%s' was truncated while it was read", file->path);
        if (count < 0 && errno != EINTR)
            return tl_raise_errno(errno, "read", file->path);
        done += count > 0 ? count : 0;
    }
    return TL_OK;
}

/* The span lies within the file. */
static tl_status read_buffered(onnx_reader *reader, onnx_span span, void *to)
{
    int64_t capacity = sizeof reader->buffer, left = reader->file.bytes - span.offset;
    onnx_span *window = &reader->window;
    if (span.length > capacity)
        return tl_onnx_read_span(&reader->file, span, to);
    if (span.offset < window->offset ||
        span.offset + span.length > window->offset + window->length) {
        *window = (onnx_span){span.offset, left < capacity ? left : capacity};
        if (tl_onnx_read_span(&reader->file, *window, reader->buffer))
            return tl_last_status();
    }
    memcpy(to, reader->buffer + (span.offset - window->offset), (size_t)span.length);
    return TL_OK;
}

static tl_status refuse_damage(const onnx_reader *reader, const char *symptom)
{
    char reason[200];
    snprintf(reason, sizeof reason, "it is damaged or truncated near byte %" PRId64 " (%s)",
             reader->position, symptom);
    return tl_io_refuse_foreign(&reader->file, "a valid ONNX file", reason);
}

static bool succeeds(onnx_reader *reader, tl_status status)
{
    if (status)
        reader->status = status;
    return !status;
}

static bool supply(pb_istream_t *stream, pb_byte_t *to, size_t count)
{
    onnx_reader *reader = stream->state;
    onnx_span span = {reader->position, (int64_t)count};
    reader->position += span.length;
    return succeeds(reader, tl_onnx_charge(reader, span.length, 1)) &&
           succeeds(reader, read_buffered(reader, span, to));
}

/* Room for `count` more items, or NULL. */
static void *extend(onnx_reader *reader, onnx_list *list, int64_t count, size_t size, bool is_free)
{
    if (list->count + count > list->capacity) {
        int64_t capacity = 2 * list->count + count;
        void *items = !is_free && charge_allocation(reader, capacity, size)
                          ? NULL
                          : tl_scope_allocate((size_t)capacity, size);
        if (!items) {
            reader->status = tl_last_status();
            return NULL;
        }
        if (list->count)
            memcpy(items, list->items, (size_t)list->count * size);
        *list = (onnx_list){{items}, list->count, capacity};
    }
    list->count += count;
    return (char *)list->items + (size_t)(list->count - count) * size;
}

/* Takes the rest of a stream on the file, without reading it. */
static onnx_span pass_over(onnx_reader *reader, pb_istream_t *stream)
{
    onnx_span span = {reader->position, (int64_t)stream->bytes_left};
    reader->position += span.length;
    stream->bytes_left = 0;
    return span;
}

/* A packed list takes as much memory as it does of the file, so its first run is not charged. */
static bool collect_reals(onnx_reader *reader, pb_istream_t *stream, onnx_list *list, size_t size)
{
    bool is_packed = stream->callback == supply;
    if (stream->bytes_left % size)
        return succeeds(reader, refuse_damage(reader, "a list ends within a number"));
    if (!stream->bytes_left)
        return true;
    void *room = extend(reader, list, (int64_t)(stream->bytes_left / size), size, !list->count);
    return room &&
           (is_packed ? succeeds(reader, read_buffered(reader, pass_over(reader, stream), room))
                      : pb_read(stream, room, stream->bytes_left));
}

static bool collect_integers(onnx_reader *reader, pb_istream_t *stream, onnx_list *list)
{
    while (stream->bytes_left) {
        uint64_t *room = extend(reader, list, 1, sizeof *room, false);
        if (!room || !pb_decode_varint(stream, room))
            return false;
    }
    return true;
}

/* nanopb passes a single number in a stream of its own, and all else in one on the file. */
bool tl_onnx_collect(pb_istream_t *istream, pb_ostream_t *ostream, const pb_field_t *field)
{
    onnx_list *list = field->pData;
    switch (PB_LTYPE(field->type)) {
    case PB_LTYPE_VARINT: return collect_integers(decoding, istream, list);
    case PB_LTYPE_FIXED32: return collect_reals(decoding, istream, list, sizeof(float));
    case PB_LTYPE_FIXED64: return collect_reals(decoding, istream, list, sizeof(double));
    default: break;
    }
    if (istream->callback != supply)
        return succeeds(
            decoding, refuse_damage(decoding, "a number stands in place of a string or a message"));
    if (list->count && PB_HTYPE(field->type) != PB_HTYPE_REPEATED)
        return succeeds(decoding, refuse_damage(decoding, "a field is given twice"));
    onnx_span *room = extend(decoding, list, 1, sizeof *room, false);
    if (room)
        *room = pass_over(decoding, istream);
    return room;
}

tl_status tl_onnx_decode(onnx_reader *reader, onnx_span span, const pb_msgdesc_t *fields,
                         void *message)
{
    pb_istream_t stream = {supply, reader, (size_t)span.length};
    reader->position = span.offset;
    reader->status = TL_OK;
    decoding = reader;
    bool is_whole = pb_decode_ex(&stream, fields, message, PB_DECODE_NOINIT);
    decoding = NULL;
    return is_whole || reader->status ? reader->status
                                      : refuse_damage(reader, PB_GET_ERROR(&stream));
}

const char *tl_onnx_text(onnx_reader *reader, onnx_list field, int64_t index)
{
    if (index >= field.count || !field.spans[index].length)
        return "";
    onnx_span span = field.spans[index];
    if (span.length > ONNX_MAX_TEXT) {
        tl_onnx_refuse(reader, TL_ERR_UNSUPPORTED,
                       "has a string of %" PRId64 " bytes, but the limit is %d", span.length,
                       ONNX_MAX_TEXT);
        return NULL;
    }
    char *text = tl_onnx_allocate(reader, span.length + 1, 1);
    if (!text || read_buffered(reader, span, text))
        return NULL;
    if (strlen(text) == (size_t)span.length)
        return text;
    tl_onnx_refuse(reader, TL_ERR_FORMAT, "has a string with a NUL in it");
    return NULL;
}

tl_status tl_onnx_read_note(onnx_reader *reader, onnx_span span, tl_metadata_entry *note)
{
    tl_onnx_note_message message = {0};
    if (tl_onnx_decode(reader, span, tl_onnx_note_message_fields, &message) ||
        !(note->key = tl_onnx_text(reader, message.key, 0)))
        return tl_last_status();
    /* A long value, such as a stack trace, is none that the loader looks for. */
    bool is_long = message.value.count && message.value.spans[0].length > ONNX_MAX_TEXT;
    note->value = is_long ? "" : tl_onnx_text(reader, message.value, 0);
    return note->value ? TL_OK : tl_last_status();
}
