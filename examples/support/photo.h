/* Photographs, prepared as ImageNet's classifiers expect them. */
#ifndef TALLOW_EXAMPLES_PHOTO_H
#define TALLOW_EXAMPLES_PHOTO_H

#include <tallow/tallow.h>

/* The middle of a binary PPM image, which most tools can write, as [1, 3, 224, 224]. */
tl_tensor *photo_load(const char *path);

#endif
