#include "base/settings.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include <tallow/runtime.h>

static atomic_bool is_deterministic;

const char *tl_version(void)
{
    return TL_VERSION;
}

void tl_set_deterministic(bool mode)
{
    is_deterministic = mode;
}

bool tl_is_deterministic(void)
{
    return is_deterministic;
}

const char *tl_setting(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

bool tl_setting_is_on(const char *name)
{
    const char *value = tl_setting(name);
    return value && strcmp(value, "0") != 0 && strcasecmp(value, "off") != 0 &&
           strcasecmp(value, "false") != 0 && strcasecmp(value, "no") != 0;
}

bool tl_parse_count(const char *text, int64_t low, int64_t high, int64_t *count)
{
    char *end;
    errno = 0;
    long long value = strtoll(text, &end, 10);
    if (errno || end == text || *end || value < low || value > high)
        return false;
    *count = value;
    return true;
}
