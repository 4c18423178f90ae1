#include <tallow/autograd.h>

#include "autograd/record.h"

static atomic_bool is_anomaly_enabled;

static bool swap(bool *mode, bool value)
{
    bool previous = *mode;
    *mode = value;
    return previous;
}

bool tl_is_grad_enabled(void)
{
    return tl_is_recording();
}

bool tl_set_grad_enabled(bool mode)
{
    return !swap(&tl_this_thread()->is_grad_disabled, !mode);
}

bool tl_is_inference_mode(void)
{
    return tl_this_thread()->is_inference;
}

bool tl_set_inference_mode(bool mode)
{
    return swap(&tl_this_thread()->is_inference, mode);
}

bool tl_is_anomaly_enabled(void)
{
    return is_anomaly_enabled;
}

bool tl_set_anomaly_enabled(bool mode)
{
    return atomic_exchange(&is_anomaly_enabled, mode);
}
