/* The sealed device, asking for half-precision arrays and for batches. It pools half precision as
 * it is, by the reference kernel, and declines every other such call and every batch. */
#define NAME "eager"
#define OFFERS(kernel) true
#define IS_EAGER true

#include "sealed.c" // NOLINT(bugprone-suspicious-include)
