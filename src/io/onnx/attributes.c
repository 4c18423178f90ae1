/* A node's attributes, checked against the rules in its operator's row. */
#include "io/onnx/reader.h"

#include <string.h>

#include "io/onnx/ops/operator.h"

/* Their letters in a rule, by their numbers in ONNX. */
static const char types[] = " fistgFIS";

typedef struct {
    const char *name, *choices;
    int name_length, choices_length;
    char type;
    bool is_required;
} rule;

/* Reads the rule at `*text`, and moves past it. False at the end. */
static bool next_rule(const char **text, rule *found)
{
    const char *at = *text;
    if (!at || !*at)
        return false;
    *found = (rule){at, .name_length = (int)strcspn(at, ":")};
    at += found->name_length + 1;
    found->type = *at++;
    found->is_required = *at == '!';
    at += strspn(at, "!=");
    found->choices = at;
    found->choices_length = (int)strcspn(at, " ");
    at += found->choices_length;
    *text = at + strspn(at, " ");
    return true;
}

static bool is_word(const char *start, size_t length, const char *word)
{
    return strlen(word) == length && memcmp(start, word, length) == 0;
}

static tl_status check_choice(const onnx_reader *reader, const rule *wanted, const char *value)
{
    const char *end = wanted->choices + wanted->choices_length;
    for (const char *choice = wanted->choices; choice < end; choice += strcspn(choice, "| ") + 1)
        if (is_word(choice, strcspn(choice, "| "), value))
            return TL_OK;
    return !wanted->choices_length
               ? TL_OK
               : tl_onnx_refuse(reader, TL_ERR_UNSUPPORTED,
                                "has %.*s=%s, but only %.*s is supported", wanted->name_length,
                                wanted->name, tl_io_shown(value).text, wanted->choices_length,
                                wanted->choices);
}

static void *kept_copy(onnx_reader *reader, onnx_list list, size_t size, int *count)
{
    void *copy = tl_onnx_allocate(reader, list.count, size);
    *count = (int)list.count;
    return copy && list.count ? memcpy(copy, list.items, (size_t)list.count * size) : copy;
}

static tl_status read_texts(onnx_reader *reader, onnx_list field, const rule *wanted,
                            onnx_attribute *attribute)
{
    const char **texts = attribute->texts = tl_onnx_allocate(reader, field.count, sizeof *texts);
    attribute->count = (int)field.count;
    for (int i = 0; texts && i < attribute->count; i++)
        if (!(texts[i] = tl_onnx_text(reader, field, i)) || check_choice(reader, wanted, texts[i]))
            return tl_last_status();
    return texts ? TL_OK : tl_last_status();
}

static tl_status read_value(onnx_reader *reader, const tl_onnx_attribute_message *message,
                            const rule *wanted, onnx_attribute *to)
{
    char number[32];
    const void *made = NULL;
    switch (wanted->type) {
    case 'f':
        snprintf(number, sizeof number, "%g", to->real = message->real);
        return check_choice(reader, wanted, number);
    case 'i':
        snprintf(number, sizeof number, "%" PRId64, to->integer = message->integer);
        return check_choice(reader, wanted, number);
    case 's':
        to->text = tl_onnx_text(reader, message->text, 0);
        return to->text ? check_choice(reader, wanted, to->text) : tl_last_status();
    case 'S': return read_texts(reader, message->texts, wanted, to);
    case 'F':
        made = to->reals = kept_copy(reader, message->reals, sizeof(float), &to->count);
        break;
    case 'I':
        made = to->integers = kept_copy(reader, message->integers, sizeof(int64_t), &to->count);
        break;
    default: {
        onnx_list field = wanted->type == 'g' ? message->graph : message->tensor;
        if (!field.count)
            return tl_onnx_refuse(reader, TL_ERR_FORMAT, "has no value for '%s'", to->name);
        if (wanted->type == 'g') {
            to->graph = field.spans[0];
            return TL_OK;
        }
        made = to->tensor = tl_onnx_read_tensor(reader, field.spans[0], NULL);
    }
    }
    return made ? TL_OK : tl_last_status();
}

static tl_status read_attribute(onnx_reader *reader, onnx_span span, onnx_node *node)
{
    tl_onnx_attribute_message message = {0};
    const char *name;
    if (tl_onnx_decode(reader, span, tl_onnx_attribute_message_fields, &message) ||
        !(name = tl_onnx_text(reader, message.name, 0)))
        return tl_last_status();
    rule wanted;
    const char *rules = node->op->attributes;
    do {
        if (!next_rule(&rules, &wanted))
            return tl_onnx_refuse(reader, TL_ERR_UNSUPPORTED,
                                  "has the attribute '%s', which is not supported",
                                  tl_io_shown(name).text);
    } while (!is_word(wanted.name, (size_t)wanted.name_length, name));
    if (tl_onnx_attribute(node, name))
        return tl_onnx_refuse(reader, TL_ERR_FORMAT, "has the attribute '%s' twice", name);
    if ((uint64_t)message.type >= sizeof types || types[message.type] != wanted.type)
        return tl_onnx_refuse(reader, TL_ERR_FORMAT, "has a value of the wrong type for '%s'",
                              name);
    onnx_attribute *attribute = &node->attributes[node->attribute_count++];
    attribute->name = name;
    return read_value(reader, &message, &wanted, attribute);
}

static bool has_attribute(const onnx_node *node, const rule *wanted)
{
    for (int i = 0; i < node->attribute_count; i++)
        if (is_word(wanted->name, (size_t)wanted->name_length, node->attributes[i].name))
            return true;
    return false;
}

tl_status tl_onnx_read_attributes(onnx_reader *reader, onnx_list field, onnx_node *node)
{
    if (!(node->attributes = tl_onnx_allocate(reader, field.count, sizeof *node->attributes)))
        return tl_last_status();
    for (int64_t i = 0; i < field.count; i++)
        if (read_attribute(reader, field.spans[i], node))
            return tl_last_status();
    rule wanted;
    for (const char *rules = node->op->attributes; next_rule(&rules, &wanted);)
        if (wanted.is_required && !has_attribute(node, &wanted))
            return tl_onnx_refuse(reader, TL_ERR_FORMAT, "lacks the attribute '%.*s'",
                                  wanted.name_length, wanted.name);
    return TL_OK;
}
