#ifndef TALLOW_IO_JSON_H
#define TALLOW_IO_JSON_H

#include <jansson.h>

#include "io/common.h"

/* Parses up to 10^9 bytes, refusing duplicate keys. Raises no error: it gives TL_OK and a value
 * that the caller owns, TL_ERR_FORMAT and the text and position in `error`, or TL_ERR_MEMORY. */
tl_status tl_io_parse_json(const char *text, size_t length, json_t **value, json_error_t *error);

#endif
