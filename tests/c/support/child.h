/* Checks that run in a forked child. */
#ifndef TALLOW_TESTS_CHILD_H
#define TALLOW_TESTS_CHILD_H

#include <stdbool.h>

void assert_in_child(bool (*holds)(void *), void *argument);

#endif
