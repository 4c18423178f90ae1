/* The switches of NVIDIA's libraries. The core keeps them, so that setting one loads nothing. */
#ifndef TALLOW_DEVICE_MODULES_SWITCHES_H
#define TALLOW_DEVICE_MODULES_SWITCHES_H

#include "device/modules/module.h"

tl_cuda_settings tl_current_cuda_settings(void);

#endif
