#include "distributed/launcher.h"

#include <limits.h>
#include <poll.h>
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
    bool is_open_mpi = strcmp(tl_backend_fact("mpi", "abi"), "Open MPI") == 0;
    return tl_fail(TL_ERR_BACKEND,
                   "this process is one of several (%s=%s), but %s%s own mpirun, `srun --mpi=%s` "
                   "or `tallow run --nproc N`. To run each as a job of one, set WORLD_SIZE=1",
                   variable, value, library,
                   *library ? " cannot reach the others through that launcher. Start them with "
                              "that MPI's"
                            : "tallow found no MPI. Install one, and start them with its",
                   is_open_mpi ? "pmix" : "pmi2");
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

static pthread_once_t variables_once = PTHREAD_ONCE_INIT;
static char link_path[PATH_MAX];
static int64_t pmi_socket = -1;

static void read_variables(void)
{
    const char *descriptor = tl_setting("PMI_FD");
    /* The child of a lone task may inherit the variable without the socket. */
    const char *size = tl_setting("PMI_SIZE");
    if (descriptor && size && strcmp(size, "1") != 0 && !tl_setting("OMPI_COMM_WORLD_SIZE"))
        tl_parse_count(descriptor, 0, INT_MAX, &pmi_socket);
    const char *folder = tl_setting("TALLOW_JOB_FOLDER");
    if (folder)
        snprintf(link_path, sizeof link_path, "%s/first-to-end", folder);
}

int tl_first_rank_to_end(void)
{
    pthread_once(&variables_once, read_variables);
    char number[16] = "";
    bool has_ended = link_path[0] && readlink(link_path, number, sizeof number - 1) > 0;
    return has_ended ? (int)strtol(number, NULL, 10) : -1;
}

bool tl_launcher_has_ended(void)
{
    pthread_once(&variables_once, read_variables);
    struct pollfd socket = {.fd = (int)pmi_socket};
    return pmi_socket >= 0 && poll(&socket, 1, 0) > 0 && socket.revents & POLLHUP;
}
