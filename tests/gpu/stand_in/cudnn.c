/* The real cuDNN checks every descriptor and makes every plan, for a described H100 in place of a
 * handle's GPU. Only running a plan is done here: plain loops follow what cuDNN was told, and take
 * the liberties that a real engine would. */
#include <cudnn_graph.h>
#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "stand_in.h"

#define REAL(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

static const char h100[] =
    "{\"deviceName\":\"NVIDIA H100\",\"deviceVer\":900,\"driverVer\":13000,\"cudaDeviceId\":0,"
    "\"pciDeviceId\":0,\"isTccDriver\":0,\"supportCoopLaunch\":1,\"multiProcessorCount\":132,"
    "\"warpSize\":32,\"maxGridSize\":[2147483647,65535,65535],\"maxBlockSize\":[1024,1024,64],"
    "\"regsPerBlock\":65536,\"maxRegistersPerSM\":65536,\"maxCtasPerSM\":32,"
    "\"maxThreadsPerBlock\":1024,\"maxThreadsPerSM\":2048,\"maxSharedMemoryPerBlock\":49152,"
    "\"maxSharedMemoryPerBlockOptin\":232448,\"reservedSharedMemoryPerBlock\":1024,"
    "\"smClockRateKHz\":1980000,\"memClockRateKHz\":2619000,\"l2CacheSize\":52428800,"
    "\"totalGlobalMem\":85000000000}";

static cudnnBackendDescriptor_t described_gpu;

static void describe_gpu(void)
{
    REQUIRE(!cudnnBackendCreateDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &described_gpu));
    REQUIRE(!cudnnBackendSetAttribute(described_gpu, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                                      CUDNN_TYPE_CHAR, sizeof h100, h100));
    REQUIRE(!cudnnBackendFinalize(described_gpu));
}

struct cudnnContext {
    cudaStream_t stream;
};

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, describe_gpu);
    cudnnStatus_t status = (cudnnStatus_t)stand_in_called(__func__);
    *handle = status ? NULL : calloc(1, sizeof **handle);
    return status;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle)
{
    free(handle);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId)
{
    handle->stream = streamId;
    return CUDNN_STATUS_SUCCESS;
}

void cudnnGetLastErrorString(char *message, size_t max_size)
{
    snprintf(message, max_size, "cuDNN's reason");
}

enum { X, W, Y, DIMS = 5, TF32_BITS = 11 };

/* What was said of any descriptor. Each takes over what was said of those that it is built on. */
typedef struct description {
    struct description *next;
    cudnnBackendDescriptor_t of;
    struct {
        int64_t shape[DIMS], strides[DIMS], id, alignment;
        tl_dtype dtype;
    } tensors[3]; /* a tensor's own is the first */
    struct {
        int64_t axes, before[3], stride[3], dilation[3];
        bool is_wide;
    } convolution;
    int output;
    int64_t ids[3];
    void *data[3], *workspace;
} description;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static description **link_to(cudnnBackendDescriptor_t descriptor)
{
    static description *buckets[4093];
    description **link = &buckets[(uintptr_t)descriptor % (sizeof buckets / sizeof *buckets)];
    while (*link && (*link)->of != descriptor)
        link = &(*link)->next;
    return link;
}

static description *description_of(cudnnBackendDescriptor_t descriptor)
{
    pthread_mutex_lock(&lock);
    description **link = link_to(descriptor);
    if (!*link) {
        REQUIRE(*link = calloc(1, sizeof **link));
        (*link)->of = descriptor;
    }
    description *found = *link;
    pthread_mutex_unlock(&lock);
    return found;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor)
{
    pthread_mutex_lock(&lock);
    description **link = link_to(descriptor), *found = *link;
    if (found)
        *link = found->next;
    pthread_mutex_unlock(&lock);
    free(found);
    return REAL(cudnnBackendDestroyDescriptor)(descriptor);
}

static void inherit(description *self, const description *from)
{
    memcpy(self->tensors, from->tensors, sizeof self->tensors);
    self->convolution = from->convolution;
    self->output = from->output;
}

static void note_part(description *self, cudnnBackendAttributeName_t name, const description *part)
{
    switch (name) {
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X: self->tensors[X] = part->tensors[0]; break;
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW: self->tensors[W] = part->tensors[0]; break;
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY: self->tensors[Y] = part->tensors[0]; break;
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC:
        self->convolution = part->convolution;
        self->output = name == CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC    ? Y
                       : name == CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC ? X
                                                                                     : W;
        break;
    default: inherit(self, part);
    }
}

/* Where an attribute's eight-byte values are kept; NULL for one that does not matter here. */
static void *field_for(description *self, cudnnBackendAttributeName_t name)
{
    switch (name) {
    case CUDNN_ATTR_TENSOR_DIMENSIONS: return self->tensors[0].shape;
    case CUDNN_ATTR_TENSOR_STRIDES: return self->tensors[0].strides;
    case CUDNN_ATTR_TENSOR_UNIQUE_ID: return &self->tensors[0].id;
    case CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT: return &self->tensors[0].alignment;
    case CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS: return &self->convolution.axes;
    case CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS: return self->convolution.before;
    case CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES: return self->convolution.stride;
    case CUDNN_ATTR_CONVOLUTION_DILATIONS: return self->convolution.dilation;
    case CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS: return self->ids;
    case CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS: return self->data;
    case CUDNN_ATTR_VARIANT_PACK_WORKSPACE: return &self->workspace;
    default: return NULL;
    }
}

static tl_dtype dtype_of(cudnnDataType_t type)
{
    switch (type) {
    case CUDNN_DATA_HALF: return TL_F16;
    case CUDNN_DATA_BFLOAT16: return TL_BF16;
    case CUDNN_DATA_DOUBLE: return TL_F64;
    default: return TL_F32;
    }
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType,
                                       int64_t elementCount, const void *arrayOfElements)
{
    __typeof__(cudnnBackendSetAttribute) *set = REAL(cudnnBackendSetAttribute);
    cudnnBackendAttributeType_t part = CUDNN_TYPE_BACKEND_DESCRIPTOR;
    if (attributeName == CUDNN_ATTR_OPERATIONGRAPH_HANDLE)
        return CUDNN_STATUS_SUCCESS;
    if (attributeName == CUDNN_ATTR_EXECUTION_PLAN_HANDLE)
        return set(descriptor, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, part, 1, &described_gpu);
    if (attributeName == CUDNN_ATTR_ENGINEHEUR_MODE)
        REQUIRE(!set(descriptor, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, part, 1, &described_gpu));

    description *self = description_of(descriptor);
    void *field = field_for(self, attributeName);
    if (field)
        memcpy(field, arrayOfElements, (size_t)elementCount * sizeof(int64_t));
    else if (attributeType == part)
        note_part(self, attributeName, description_of(*(void *const *)arrayOfElements));
    else if (attributeName == CUDNN_ATTR_CONVOLUTION_COMP_TYPE)
        self->convolution.is_wide = *(const cudnnDataType_t *)arrayOfElements == CUDNN_DATA_DOUBLE;
    else if (attributeName == CUDNN_ATTR_TENSOR_DATA_TYPE)
        self->tensors[0].dtype = dtype_of(*(const cudnnDataType_t *)arrayOfElements);
    return set(descriptor, attributeName, attributeType, elementCount, arrayOfElements);
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t const descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType,
                                       int64_t requestedElementCount, int64_t *elementCount,
                                       void *arrayOfElements)
{
    for (int64_t i = 0; attributeName == CUDNN_ATTR_ENGINEHEUR_RESULTS && i < requestedElementCount;
         i++)
        inherit(description_of(((void **)arrayOfElements)[i]), description_of(descriptor));
    return REAL(cudnnBackendGetAttribute)(descriptor, attributeName, attributeType,
                                          requestedElementCount, elementCount, arrayOfElements);
}

/* Checks that a tensor is packed, in one of the two orders, and gives its number of elements. */
static int64_t check_tensor(const description *plan, int which, const void *data, bool is_nhwc)
{
    int ndim = 2 + (int)plan->convolution.axes;
    int64_t count = 1;
    for (int place = ndim - 1; place >= 0; place--) {
        int dim = !is_nhwc || place == 0 ? place : place == ndim - 1 ? 1 : place + 1;
        REQUIRE(plan->tensors[which].strides[dim] == count);
        count *= plan->tensors[which].shape[dim];
    }
    REQUIRE((uintptr_t)data % (uintptr_t)plan->tensors[which].alignment == 0);
    REQUIRE(stand_in_is_on_gpu(data, (size_t)count * tl_element_bytes(plan->tensors[which].dtype)));
    return count;
}

/* The offsets of the three factors of one term; false if it lies in the padding. */
static bool locate(const description *plan, int64_t output, int64_t tap, int64_t at[3])
{
    __typeof__(plan->tensors[0]) *t = plan->tensors;
    at[X] = at[W] = at[Y] = 0;
    for (int64_t axis = plan->convolution.axes - 1, dim = axis + 2; axis >= 0; axis--, dim--) {
        int64_t p = output % t[Y].shape[dim], k = tap % t[W].shape[dim];
        int64_t i = p * plan->convolution.stride[axis] + k * plan->convolution.dilation[axis] -
                    plan->convolution.before[axis];
        if (i < 0 || i >= t[X].shape[dim])
            return false;
        at[X] += i * t[X].strides[dim];
        at[W] += k * t[W].strides[dim];
        at[Y] += p * t[Y].strides[dim];
        output /= t[Y].shape[dim];
        tap /= t[W].shape[dim];
    }
    at[X] += output * t[X].strides[0];
    at[Y] += output * t[Y].strides[0];
    return true;
}

typedef struct {
    bool rounds_to_tf32, sums_backwards;
} engine_traits;

static double load_factor(const void *data, int64_t at, tl_dtype dtype, engine_traits traits)
{
    double value = stand_in_load(data, at, dtype);
    if (!traits.rounds_to_tf32)
        return value;
    int exponent;
    double fraction = frexp(value, &exponent);
    return ldexp(round(ldexp(fraction, TF32_BITS)), exponent - TF32_BITS);
}

static int64_t in_turn(int64_t turn, int64_t count, engine_traits traits)
{
    return traits.sums_backwards ? count - 1 - turn : turn;
}

static void convolve(const description *plan, void *const data[3], const int64_t counts[3],
                     engine_traits traits)
{
    __typeof__(plan->tensors[0]) *t = plan->tensors;
    int out = plan->output, left = (out + 1) % 3, right = (out + 2) % 3;
    int64_t filters = t[W].shape[0], channels = t[W].shape[1];
    int64_t taps = counts[W] / filters / channels, in_group = filters * channels / t[X].shape[1];
    bool is_wide = plan->convolution.is_wide;
    double *sums = calloc((size_t)counts[out], sizeof *sums);
    REQUIRE(sums);
    for (int64_t turn = 0, terms = counts[Y] / filters * taps; turn < terms; turn++) {
        int64_t term = in_turn(turn, terms, traits), base[3];
        if (!locate(plan, term / taps, term % taps, base))
            continue;
        for (int64_t i = 0; i < filters; i++) {
            int64_t o = in_turn(i, filters, traits), first = o / in_group * channels;
            for (int64_t j = 0; j < channels; j++) {
                int64_t c = in_turn(j, channels, traits);
                int64_t at[3] = {base[X] + (first + c) * t[X].strides[1],
                                 base[W] + o * t[W].strides[0] + c * t[W].strides[1],
                                 base[Y] + o * t[Y].strides[1]};
                double product = load_factor(data[left], at[left], t[left].dtype, traits) *
                                 load_factor(data[right], at[right], t[right].dtype, traits);
                sums[at[out]] = stand_in_add(sums[at[out]], product, is_wide);
            }
        }
    }
    for (int64_t i = 0; i < counts[out]; i++)
        stand_in_store(data[out], i, t[out].dtype, sums[i]);
    free(sums);
}

/* Counts a call under the name of each note of the plan's engine that a setting can forbid.
 * Each layout has its own order of sums, and a nondeterministic engine picks one at each call. */
static engine_traits follow_notes(cudnnBackendDescriptor_t plan, tl_dtype dtype, bool is_nhwc)
{
    static atomic_uint varied_calls;
    engine_traits traits = {.sums_backwards = is_nhwc};
    cudnnBackendDescriptor_t config, engine;
    cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
    cudnnBackendAttributeType_t part = CUDNN_TYPE_BACKEND_DESCRIPTOR;
    int64_t count;
    REQUIRE(!cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, &config));
    REQUIRE(!cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine));
    REQUIRE(!cudnnBackendGetAttribute(plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, part, 1,
                                      &count, &config));
    REQUIRE(
        !cudnnBackendGetAttribute(config, CUDNN_ATTR_ENGINECFG_ENGINE, part, 1, &count, &engine));
    REQUIRE(!cudnnBackendGetAttribute(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                      CUDNN_TYPE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT,
                                      &count, notes));
    for (int64_t i = 0; i < count; i++) {
        if (notes[i] == CUDNN_NUMERICAL_NOTE_TENSOR_CORE) {
            stand_in_called("an engine with tensor cores");
            traits.rounds_to_tf32 = dtype == TL_F32;
        }
        if (notes[i] == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) {
            stand_in_called("a nondeterministic engine");
            traits.sums_backwards = __builtin_parity(varied_calls++);
        }
    }
    cudnnBackendDestroyDescriptor(engine);
    cudnnBackendDestroyDescriptor(config);
    return traits;
}

static atomic_llong workspace_bytes;

int64_t stand_in_workspace_bytes(void)
{
    return workspace_bytes;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t executionPlan,
                                  cudnnBackendDescriptor_t variantPack)
{
    const description *plan = description_of(executionPlan), *pack = description_of(variantPack);
    int64_t counts[3], workspace, one;
    REQUIRE(stand_in_is_current(handle->stream));
    REQUIRE(!cudnnBackendGetAttribute(executionPlan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                                      CUDNN_TYPE_INT64, 1, &one, &workspace));
    REQUIRE(workspace == 0 || stand_in_is_on_gpu(pack->workspace, (size_t)workspace));
    REQUIRE((uintptr_t)pack->workspace % 256 == 0);
    bool is_nhwc = false;
    for (int i = 0; i < 3; i++)
        is_nhwc |=
            plan->tensors[i].strides[1] < plan->tensors[i].strides[2] * plan->tensors[i].shape[2];
    REQUIRE(!(is_nhwc && plan->convolution.is_wide));
    for (int i = 0; i < 3; i++) {
        REQUIRE(pack->ids[i] == plan->tensors[i].id);
        counts[i] = check_tensor(plan, i, pack->data[i], is_nhwc);
    }
    cudnnStatus_t status = (cudnnStatus_t)stand_in_called(__func__);
    if (status)
        return status;
    engine_traits traits = follow_notes(executionPlan, plan->tensors[X].dtype, is_nhwc);
    for (int i = 0; i < 3; i++)
        stand_in_count_elements(counts[i], plan->tensors[i].dtype);
    workspace_bytes += workspace;
    if (!stand_in_is_dry())
        convolve(plan, pack->data, counts, traits);
    return CUDNN_STATUS_SUCCESS;
}
