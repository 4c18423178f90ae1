/* What a module offers to a higher layer. This stands apart from device/module.h, whose tl_module
 * is not the one of tallow/nn.h. */
#ifndef TALLOW_DEVICE_SERVICES_H
#define TALLOW_DEVICE_SERVICES_H

/* The `services` of the module called `name`, which is loaded if need be. NULL, with the reason in
 * a TL_ERR_BACKEND error, if it is absent or offers none. */
const void *tl_module_services(const char *name);

#endif
