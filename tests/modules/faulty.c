/* Convolution algorithms that each misbehave in one way, for the guard and the check to catch. */
#include <math.h>

#include "device/modules/module.h"

enum { WORKSPACE_BYTES = 100 };

static const tl_library *library;

static bool estimate(tl_conv_plan *plan, const tl_conv_job *job)
{
    plan->cost = INFINITY;
    return job->call->dtype == TL_F32;
}

static void ask_for_workspace(tl_conv_plan *plan, const tl_conv_job *job)
{
    plan->workspace_bytes = WORKSPACE_BYTES;
}

static float *output_of(const tl_conv_job *job)
{
    return job->call->arrays[0].data;
}

static tl_status overrun(const tl_conv_plan *plan, const tl_conv_job *job, const void *packed,
                         void *workspace)
{
    output_of(job)[job->call->arrays[0].numel] = 1;
    return library->run_reference(job->call);
}

static tl_status scribble(const tl_conv_plan *plan, const tl_conv_job *job, const void *packed,
                          void *workspace)
{
    ((char *)workspace)[WORKSPACE_BYTES] = 1;
    return library->run_reference(job->call);
}

static tl_status miscount(const tl_conv_plan *plan, const tl_conv_job *job, const void *packed,
                          void *workspace)
{
    tl_status status = library->run_reference(job->call);
    output_of(job)[job->call->arrays[0].numel - 1] += 1;
    return status;
}

/* Would be the fastest in any benchmark. */
static tl_status idle(const tl_conv_plan *plan, const tl_conv_job *job, const void *packed,
                      void *workspace)
{
    return TL_OK;
}

static tl_status decline(const tl_conv_plan *plan, const tl_conv_job *job, const void *packed,
                         void *workspace)
{
    output_of(job)[0] = NAN;
    return TL_ERR_UNSUPPORTED;
}

/* Right, provided that it gets the layout that it asks for. */
static tl_status insist(const tl_conv_plan *plan, const tl_conv_job *job, const void *packed,
                        void *workspace)
{
    for (int i = 0; i < 3; i++) {
        const tl_array *array = &job->call->arrays[i];
        if (array->strides[1] != 1 || array->strides[4] != array->shape[1] ||
            array->strides[0] != array->numel / array->shape[0])
            return library->fail(TL_ERR_BACKEND, "array %d is not channels-last", i);
    }
    return library->run_reference(job->call);
}

static tl_status start(const tl_library *given)
{
    library = given;
    return TL_OK;
}

static const tl_backend_conv convs[] = {
    {{"overrun", estimate, .run = overrun}, TL_TAKES_ROW_MAJOR},
    {{"scribble", estimate, ask_for_workspace, .run = scribble}},
    {{"miscount", estimate, .run = miscount}, TL_TAKES_ROW_MAJOR},
    {{"idle", estimate, .run = idle}},
    {{"decline", estimate, .run = decline}},
    {{"insist", estimate, .run = insist}, TL_TAKES_CHANNELS_LAST},
};

const tl_backend tallow_module = {
    TL_MODULE_HEADER,
    .name = "faulty",
    .start = start,
    .convs = convs,
    .conv_count = sizeof convs / sizeof *convs,
};
