#include "progress.h"

#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum { WIDTH = 30, LINES_PER_EPOCH = 4 };
static const double seconds_between_draws = 0.1;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

progress progress_start(int epochs, int64_t steps_per_epoch)
{
    return (progress){epochs, steps_per_epoch, .started = now(),
                      .is_terminal = isatty(STDOUT_FILENO)};
}

double progress_fraction(const progress *bar)
{
    return (double)bar->steps_done / (double)(bar->epochs * bar->steps_per_epoch);
}

static bool is_due(const progress *bar, int64_t step)
{
    int64_t steps = bar->steps_per_epoch;
    if (bar->is_terminal)
        return step == steps || now() - bar->last_drawn >= seconds_between_draws;
    return LINES_PER_EPOCH * step / steps > LINES_PER_EPOCH * (step - 1) / steps;
}

void progress_advance(progress *bar, double loss)
{
    int64_t steps = bar->steps_per_epoch, step = bar->steps_done % steps + 1;
    int epoch = (int)(bar->steps_done++ / steps) + 1;
    bar->loss_sum = step == 1 ? loss : bar->loss_sum + loss;
    if (!is_due(bar, step))
        return;
    bar->last_drawn = now();
    printf("epoch %d/%d ", epoch, bar->epochs);
    if (bar->is_terminal) {
        putchar('[');
        for (int i = 0; i < WIDTH; i++)
            putchar(i < WIDTH * step / steps ? '#' : '.');
        printf("] ");
    }
    printf("%3d%%  loss %.4f  %.0f s%c", (int)(100 * step / steps), bar->loss_sum / (double)step,
           bar->last_drawn - bar->started, bar->is_terminal && step < steps ? '\r' : '\n');
    fflush(stdout);
}
