/* A progress bar on a terminal, and a plain line for each quarter of an epoch anywhere else. */
#ifndef EXAMPLES_PROGRESS_H
#define EXAMPLES_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int epochs;
    int64_t steps_per_epoch, steps_done;
    double loss_sum; /* over this epoch */
    double started, last_drawn;
    bool is_terminal;
} progress;

progress progress_start(int epochs, int64_t steps_per_epoch);
void progress_advance(progress *bar, double loss);

/* How much of all the epochs is done, from 0 to 1. */
double progress_fraction(const progress *bar);

#endif
