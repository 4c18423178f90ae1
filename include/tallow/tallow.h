/* tallow: training convolutional networks. types.h states the conventions of the whole API.
 * Files are read and written by libtallow-io (io.h). */
#ifndef TALLOW_TALLOW_H
#define TALLOW_TALLOW_H

#include <tallow/activation.h>
#include <tallow/arithmetic.h>
#include <tallow/autocast.h>
#include <tallow/autograd.h>
#include <tallow/backends.h>
#include <tallow/compare.h>
#include <tallow/conv.h>
#include <tallow/create.h>
#include <tallow/distributed.h>
#include <tallow/dlpack.h>
#include <tallow/embedding.h>
#include <tallow/error.h>
#include <tallow/function.h>
#include <tallow/graph.h>
#include <tallow/hooks.h>
#include <tallow/index.h>
#include <tallow/linalg.h>
#include <tallow/loss.h>
#include <tallow/math.h>
#include <tallow/named.h>
#include <tallow/nn.h>
#include <tallow/norm.h>
#include <tallow/optim.h>
#include <tallow/pool.h>
#include <tallow/profiler.h>
#include <tallow/random.h>
#include <tallow/rearrange.h>
#include <tallow/recurrent.h>
#include <tallow/reduce.h>
#include <tallow/resample.h>
#include <tallow/runtime.h>
#include <tallow/scope.h>
#include <tallow/similarity.h>
#include <tallow/softmax.h>
#include <tallow/special.h>
#include <tallow/storage.h>
#include <tallow/tensor.h>
#include <tallow/types.h>
#include <tallow/views.h>
#include <tallow/vision.h>

#endif
