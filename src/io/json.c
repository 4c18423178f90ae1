/* Parsing JSON with Jansson, safely when memory runs out.
 *
 * A plain json_loadb() will not do. The limit on a header does not bound its memory, since 100 MB
 * of "{}," takes over 7 GB, and Jansson mishandles a failed allocation: it reports bad syntax or,
 * if its token buffer cannot grow, drops characters and then reads past the buffer or aborts. Its
 * allocator is global, so a library cannot replace it. The text is therefore parsed as the second
 * item of a list. The first is a string longer than any token, which gives the buffer its final
 * size while the parse can still be stopped. Only errno shows a failed allocation, until the next
 * number clears it, so the text is fed byte by byte, and ends at the first failure. */
#include "io/json.h"

#include <errno.h>
#include <string.h>

static const char opening[] = "[\"", between[] = "\",", closing[] = "]";

typedef struct {
    const char *text; /* NULL for spaces */
    size_t length;
} piece;

typedef struct {
    piece *next, *end;
    bool lacked_memory;
} feed;

static size_t supply(void *room, size_t capacity, void *data)
{
    feed *input = data;
    input->lacked_memory |= errno == ENOMEM;
    while (input->next < input->end && !input->next->length)
        input->next++;
    if (input->lacked_memory || input->next == input->end)
        return 0;
    piece *rest = input->next;
    size_t count = rest->text ? 1 : rest->length < capacity ? rest->length : capacity;
    memset(room, rest->text ? *rest->text++ : ' ', count);
    rest->length -= count;
    return count;
}

/* Whether memory sufficed. */
static bool parse_as_second_item(piece text, json_t **list, json_error_t *error)
{
    /* The buffer doubles, so it never has to grow for the quote that ends a string of odd length.
     */
    size_t spaces = text.length | 1;
    piece pieces[] = {{opening, strlen(opening)},
                      {NULL, spaces},
                      {between, strlen(between)},
                      text,
                      {closing, strlen(closing)}};
    feed input = {pieces, pieces + sizeof pieces / sizeof *pieces};
    errno = 0;
    *list = json_load_callback(supply, &input, JSON_REJECT_DUPLICATES, error);
    error->position -= (int)(strlen(opening) + spaces + strlen(between));
    if (!input.lacked_memory && errno != ENOMEM)
        return true;
    json_decref(*list);
    return false;
}

tl_status tl_io_parse_json(const char *text, size_t length, json_t **value, json_error_t *error)
{
    json_t *list;
    /* malloc may set errno and still succeed, so there is a second try. */
    for (int tries = 1; !parse_as_second_item((piece){text, length}, &list, error); tries++)
        if (tries == 2)
            return TL_ERR_MEMORY;
    *value = json_array_size(list) == 2 ? json_incref(json_array_get(list, 1)) : NULL;
    if (!*value && (list || error->position > (int)length)) {
        snprintf(error->text, sizeof error->text, "it is not one whole JSON value");
        error->position = (int)length;
    }
    json_decref(list);
    return *value ? TL_OK : TL_ERR_FORMAT;
}
