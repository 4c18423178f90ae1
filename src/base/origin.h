/* Where something happened, as two interned integers that become text only for an error. They
 * hold no frame and no module, so they keep nothing of the user's alive. */
#ifndef TALLOW_BASE_ORIGIN_H
#define TALLOW_BASE_ORIGIN_H

#include <tallow/host.h>

#include "base/text.h"

typedef struct {
    tl_site site;
    tl_path path;
} tl_origin;

/* The user's line, and module, behind the call that this thread is in. */
tl_origin tl_current_origin(void);

/* The site of a call in C, from its return address. */
tl_site tl_native_site(const void *return_address);

/* "" for no path. */
const char *tl_path_text(tl_path path);

/* Adds indented lines, as in a traceback, with no newline after the last. */
void tl_describe_origin(tl_text *text, tl_origin origin);

#endif
