/* Settings from the environment. */
#ifndef TALLOW_BASE_SETTINGS_H
#define TALLOW_BASE_SETTINGS_H

#include <tallow/types.h>

/* The variable's value; NULL if it is unset or empty. */
const char *tl_setting(const char *name);

/* Whether it is set to anything but "0", "off", "false" or "no", in any case. */
bool tl_setting_is_on(const char *name);

/* Reads a whole number in [low, high]. False if `text` is anything else. */
bool tl_parse_count(const char *text, int64_t low, int64_t high, int64_t *count);

#endif
