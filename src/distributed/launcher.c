#include "distributed/launcher.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <tallow/backends.h>

#include "base/error.h"
#include "base/settings.h"

/* An mpirun may run inside a step of srun, so the first of these that is set decides. */
static const struct {
    const char *variable;
    int alone; /* its value in a job of one */
} signs[] = {
    {"OMPI_COMM_WORLD_SIZE", 1},
    {"PMI_SIZE", 1},
    {"MV2_COMM_WORLD_SIZE", 1},
    {"MPI_LOCALNRANKS", 1},
    {"JSM_NAMESPACE_SIZE", 1},
    {"SLURM_STEP_NUM_TASKS", 1},
    {"PMIX_RANK", 0},
    {"PMI_RANK", 0},
    {"PALS_RANKID", 0},
    {"SLURM_PROCID", 0},
};

static tl_status refuse(const char *variable, const char *value)
{
    const char *library = tl_backend_fact("mpi", "library");
    return tl_fail(TL_ERR_BACKEND,
                   "this process is one of several (%s=%s), but %s%s. Start them with %s own "
                   "mpirun, `srun --mpi=pmix` or `tallow run --nproc N`. To run each as a job of "
                   "one, set WORLD_SIZE=1",
                   variable, value, *library ? library : "this tallow has no MPI",
                   *library ? " cannot reach the others through that launcher" : "",
                   *library ? "that MPI's" : "an MPI build of tallow and its");
}

tl_status tl_check_job_of_one(void)
{
    const char *wanted = tl_setting("WORLD_SIZE");
    if (wanted && strcmp(wanted, "1") == 0)
        return TL_OK;
    for (size_t i = 0; i < sizeof signs / sizeof *signs; i++) {
        const char *value = tl_setting(signs[i].variable);
        if (value && strtol(value, NULL, 10) > signs[i].alone)
            return refuse(signs[i].variable, value);
        if (value)
            break;
    }
    return wanted && tl_setting("TORCHELASTIC_RUN_ID") ? refuse("WORLD_SIZE", wanted) : TL_OK;
}

static char link_path[PATH_MAX];

static void find_link(void)
{
    const char *folder = tl_setting("TALLOW_JOB_FOLDER");
    if (folder)
        snprintf(link_path, sizeof link_path, "%s/first-to-end", folder);
}

int tl_first_rank_to_end(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_link);
    char number[16] = "";
    bool has_ended = link_path[0] && readlink(link_path, number, sizeof number - 1) > 0;
    return has_ended ? (int)strtol(number, NULL, 10) : -1;
}
