#include "support/onnx_writer.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "support/harness.h"

static fields room_for(size_t length)
{
    fields room = {tl_scope_allocate(length, 1), length};
    assert_made(room.bytes);
    return room;
}

fields join_fields(const fields *parts, size_t count)
{
    size_t length = 0;
    for (size_t i = 0; i < count; i++)
        length += parts[i].length;
    fields whole = room_for(length);
    for (size_t i = 0, at = 0; i < count; at += parts[i++].length)
        if (parts[i].length)
            memcpy(whole.bytes + at, parts[i].bytes, parts[i].length);
    return whole;
}

static fields varint(uint64_t value)
{
    fields encoded = {room_for(10).bytes};
    for (; value >= 128; value >>= 7)
        encoded.bytes[encoded.length++] = (uint8_t)(value | 128);
    encoded.bytes[encoded.length++] = (uint8_t)value;
    return encoded;
}

fields number_field(int number, int64_t value)
{
    return FIELDS(varint((uint64_t)number << 3), varint((uint64_t)value));
}

fields message_field(int number, fields message)
{
    return FIELDS(varint((uint64_t)number << 3 | 2), varint(message.length), message);
}

fields text_field(int number, const char *text)
{
    return message_field(number, (fields){(uint8_t *)text, strlen(text)});
}

static fields attribute_value(char *text)
{
    if (isalpha((unsigned char)*text))
        return FIELDS(number_field(20, 3), text_field(4, text));
    float real = strtof(text, NULL);
    if (strchr(text, '.'))
        return FIELDS(number_field(20, 1), varint(2 << 3 | 5), {(uint8_t *)&real, sizeof real});
    if (!strchr(text, ','))
        return FIELDS(number_field(20, 2), number_field(3, strtoll(text, NULL, 10)));
    fields list = number_field(20, 7);
    for (; *text; text += *text == ',')
        list = FIELDS(list, number_field(8, strtoll(text, &text, 10)));
    return list;
}

fields node_fields(const char *words)
{
    char *rest = memcpy(room_for(strlen(words) + 1).bytes, words, strlen(words));
    fields all = text_field(4, strsep(&rest, " "));
    for (int number = 1; rest;) {
        char *value = strsep(&rest, " "), *word = strsep(&value, "=");
        if (value)
            all =
                FIELDS(all, message_field(5, FIELDS(text_field(1, word), attribute_value(value))));
        else if (strcmp(word, ">") == 0)
            number = 2;
        else
            all = FIELDS(all, text_field(number, strcmp(word, "_") == 0 ? "" : word));
    }
    return all;
}

fields node(const char *words)
{
    return message_field(1, node_fields(words));
}

fields input(const char *name, tl_ints shape)
{
    fields sizes = {0};
    for (int i = 0; i < shape.count; i++)
        sizes =
            FIELDS(sizes, message_field(1, shape.values[i] < 0 ? text_field(2, "n")
                                                               : number_field(1, shape.values[i])));
    fields type = message_field(1, FIELDS(number_field(1, 1), message_field(2, sizes)));
    return message_field(11, FIELDS(text_field(1, name), message_field(2, type)));
}

fields output(const char *name)
{
    return message_field(12, text_field(1, name));
}

fields initializer_with(const char *name, tl_ints shape, fields data)
{
    fields all = FIELDS(text_field(8, name), number_field(2, 1), data);
    for (int i = 0; i < shape.count; i++)
        all = FIELDS(all, number_field(1, shape.values[i]));
    return message_field(5, all);
}

fields initializer(const char *name, tl_tensor *tensor)
{
    tl_dtype dtype = tl_is_floating_point(tensor) ? TL_F32 : TL_I64;
    fields raw = room_for((size_t)tl_numel(tensor) * tl_dtype_size(dtype));
    assert_ok(tl_read(tensor, dtype, raw.bytes, tl_numel(tensor)));
    return initializer_with(
        name, tl_shape(tensor),
        FIELDS(number_field(2, dtype == TL_F32 ? 1 : 7), message_field(9, raw)));
}

static fields graph_attribute(const char *name, fields graph)
{
    return message_field(5,
                         FIELDS(text_field(1, name), number_field(20, 5), message_field(6, graph)));
}

fields branch(const char *condition, const char *result, fields then_graph, fields else_graph)
{
    return message_field(1,
                         FIELDS(text_field(4, "If"), text_field(1, condition),
                                text_field(2, result), graph_attribute("then_branch", then_graph),
                                graph_attribute("else_branch", else_graph)));
}

fields model_fields(int opset, fields graph)
{
    return FIELDS(number_field(1, 8), message_field(7, graph),
                  message_field(8, number_field(2, opset)));
}
