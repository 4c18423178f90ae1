/* What a module offers to a higher layer, which need not know the rest of its contract. */
#ifndef TALLOW_DEVICE_MODULES_SERVICES_H
#define TALLOW_DEVICE_MODULES_SERVICES_H

/* The `services` of the module called `name`, which is loaded if need be. NULL, with the reason in
 * a TL_ERR_BACKEND error, if it is absent or offers none. */
const void *tl_backend_services(const char *name);

#endif
