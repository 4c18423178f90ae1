/* The sealed device with no kernel but the copy, so that all else must go through the CPU. */
#define NAME "unskilled"
#define OFFERS(kernel) ((kernel) == TL_KERNEL_COPY)

#include "sealed.c" // NOLINT(bugprone-suspicious-include)
