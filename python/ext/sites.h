/* Call sites in Python code. All of this needs the GIL, except describe_site(). */
#ifndef TALLOW_EXT_SITES_H
#define TALLOW_EXT_SITES_H

#include "host.h"

/* No site, and unlike zero it spares the core from finding one in C. */
#define UNKNOWN_SITE UINT32_MAX

int prepare_sites(void);

/* The site of the instruction at `offset`. Runs no Python code, and leaves any exception alone. */
tl_site site_at(PyCodeObject *code, int offset);

void describe_site(tl_site site, char *text, size_t capacity);

#endif
