/* The ranges of optimisers' options, for C and Python alike. They hold only when an optimiser is
 * made: a schedule may leave them, if only by rounding, so a step takes whatever it can compute. */
#include <math.h>
#include <string.h>

#include <tallow/host.h>

#include "base/error.h"

typedef struct {
    double min, max;
    bool excludes_min, excludes_max;
    const char *text;
} range;

static const range not_negative = {0, INFINITY, false, false, "at least 0"};
static const range decay_rate = {0, 1, false, true, "at least 0 and less than 1"};

static const struct {
    const char *name;
    const range *allowed;
} options[] = {
    {"lr", &not_negative},
    {"eps", &not_negative},
    {"weight_decay", &not_negative},
    {"momentum", &not_negative},
    {"momentum_decay", &not_negative},
    {"alpha", &not_negative},
    {"lr_decay", &not_negative},
    {"initial_accumulator_value", &not_negative},
    {"history_size", &not_negative},
    {"beta1", &decay_rate},
    {"beta2", &decay_rate},
    {"rho", &(const range){0, 1, false, false, "0 to 1"}},
    {"eta_minus", &(const range){0, 1, true, true, "more than 0 and less than 1"}},
    {"eta_plus", &(const range){1, INFINITY, true, false, "more than 1"}},
};

static bool contains(const range *allowed, double value)
{
    return (allowed->excludes_min ? value > allowed->min : value >= allowed->min) &&
           (allowed->excludes_max ? value < allowed->max : value <= allowed->max);
}

tl_status tl_check_optimizer_option(const char *name, double value)
{
    for (size_t i = 0; name && i < sizeof options / sizeof *options; i++)
        if (strcmp(name, options[i].name) == 0)
            return contains(options[i].allowed, value)
                       ? TL_OK
                       : tl_fail(TL_ERR_VALUE, "got %s=%g, but needs %s", name, value,
                                 options[i].allowed->text);
    return tl_fail(TL_ERR_ARGUMENT, "no optimiser has a range for the option %s",
                   name ? name : "NULL");
}

tl_status tl_check_nesterov(double momentum, double dampening)
{
    if (momentum != 0 && dampening == 0)
        return TL_OK;
    return tl_fail(TL_ERR_VALUE,
                   "got momentum=%g and dampening=%g, but nesterov needs momentum and no dampening",
                   momentum, dampening);
}
