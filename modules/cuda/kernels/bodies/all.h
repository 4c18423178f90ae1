/* The bodies of all kernels. Include the platform's primitives and collectives first. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_ALL_H
#define TALLOW_CUDA_KERNELS_BODIES_ALL_H

#include "kernels/bodies/variant.h"

#include "kernels/bodies/conv.h"
#include "kernels/bodies/depthwise.h"
#include "kernels/bodies/elementwise.h"
#include "kernels/bodies/grid.h"
#include "kernels/bodies/index.h"
#include "kernels/bodies/likelihood.h"
#include "kernels/bodies/map.h"
#include "kernels/bodies/norm_grad.h"
#include "kernels/bodies/pool.h"
#include "kernels/bodies/pool_words.h"
#include "kernels/bodies/random.h"
#include "kernels/bodies/reduce.h"
#include "kernels/bodies/region.h"
#include "kernels/bodies/resample.h"
#include "kernels/bodies/scan.h"
#include "kernels/bodies/softmax.h"
#include "kernels/bodies/sort.h"
#include "kernels/bodies/steps.h"
#include "kernels/bodies/transpose.h"
#include "kernels/bodies/unscale.h"

#endif
