#include "launcher.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int number_in(const char *variable)
{
    const char *text = getenv(variable);
    return text ? (int)strtol(text, NULL, 10) : 0;
}

/* An mpirun may run inside a step of srun, so its own variables come first. */
mpi_abi mpi_abi_of_launcher(void)
{
    if (getenv("OMPI_COMM_WORLD_SIZE"))
        return ABI_OPEN_MPI;
    if (getenv("MPI_LOCALNRANKS"))
        return ABI_MPICH;
    if (getenv("PMIX_RANK"))
        return ABI_OPEN_MPI;
    return getenv("PMI_RANK") || getenv("PMI_PORT") ? ABI_MPICH : ABI_UNKNOWN;
}

static bool is_open_mpis_mpirun(const char *path)
{
    return !strcmp(basename(path), "orterun") || !strcmp(basename(path), "prterun");
}

mpi_abi mpi_abi_of_program(const char *path)
{
    const char *name = basename(path);
    if (strstr(name, "hydra") || strstr(name, "mpich"))
        return ABI_MPICH;
    bool is_daemon = !strcmp(name, "orted") || !strcmp(name, "prted");
    return is_daemon || is_open_mpis_mpirun(path) || strstr(name, "openmpi") ? ABI_OPEN_MPI
                                                                             : ABI_UNKNOWN;
}

/* Zero stands for this process, whose id in /proc differs if that is another namespace's. */
static int parent_of(int process)
{
    char path[64] = "/proc/self/stat", text[256] = "";
    if (process)
        snprintf(path, sizeof path, "/proc/%d/stat", process);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    const char *name_end = fread(text, 1, sizeof text - 1, file) ? strrchr(text, ')') : NULL;
    fclose(file);
    return name_end && strlen(name_end) > 4 ? (int)strtol(name_end + 4, NULL, 10)
                                            : 0; /* ") S 123" */
}

int mpi_find_ancestor(mpi_abi abi, char path[PATH_MAX])
{
    for (int process = parent_of(0); process > 0; process = parent_of(process)) {
        char link[64];
        snprintf(link, sizeof link, "/proc/%d/exe", process);
        if (realpath(link, path) && mpi_abi_of_program(path) == abi)
            return process;
    }
    return 0;
}

/* Its folder in /proc stands for that very process, even once its id has gone to another. */
static int open_own_mpirun(void)
{
    char path[PATH_MAX], folder[32];
    int mpirun = getenv("OMPI_COMM_WORLD_SIZE") ? mpi_find_ancestor(ABI_OPEN_MPI, path) : 0;
    if (!mpirun || !is_open_mpis_mpirun(path))
        return -1;
    snprintf(folder, sizeof folder, "/proc/%d", mpirun);
    int opened = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (opened < 0 || mpi_find_ancestor(ABI_OPEN_MPI, path) == mpirun)
        return opened;
    close(opened);
    return -1;
}

static bool terminate(int process_folder)
{
    enum { PIDFD_SEND_SIGNAL = 424 }; /* from Linux 5.1; older headers lack it */
    return syscall(PIDFD_SEND_SIGNAL, process_folder, SIGTERM, NULL, 0) == 0;
}

/* The first signal has mpirun kill its ranks' process groups, so a child sends them all. */
void mpi_force_mpirun_to_end(void)
{
    int mpirun = open_own_mpirun();
    if (mpirun < 0)
        return;
    pid_t child = fork();
    if (child == 0) {
        setsid();
        for (int signals = 0; signals < 5 && terminate(mpirun); signals++)
            usleep(100000);
        _exit(0);
    }
    if (child > 0)
        waitpid(child, NULL, 0);
    close(mpirun);
}

bool mpi_is_supervised(void)
{
    return getenv("TALLOW_JOB_FOLDER") != NULL;
}

bool mpi_is_on_one_host(void)
{
    if (getenv("OMPI_COMM_WORLD_SIZE"))
        return number_in("OMPI_COMM_WORLD_LOCAL_SIZE") == number_in("OMPI_COMM_WORLD_SIZE");
    return getenv("MPI_LOCALNRANKS") && number_in("MPI_LOCALNRANKS") == number_in("PMI_SIZE");
}

static bool path_of_mark(int rank, char path[PATH_MAX])
{
    const char *folder = getenv("TALLOW_JOB_FOLDER");
    int size = number_in(folder ? "LOCAL_WORLD_SIZE" : "OMPI_COMM_WORLD_SIZE");
    if (!folder && mpi_is_on_one_host())
        folder = getenv("OMPI_MCA_orte_jobfam_session_dir");
    return folder && rank < size &&
           snprintf(path, PATH_MAX, "%s/tallow-joined-%d", folder, rank) < PATH_MAX;
}

static bool path_of_own_mark(char path[PATH_MAX])
{
    const char *variable = mpi_is_supervised() ? "LOCAL_RANK" : "OMPI_COMM_WORLD_RANK";
    return path_of_mark(number_in(variable), path);
}

void mpi_leave_mark(void)
{
    char path[PATH_MAX];
    if (!path_of_own_mark(path))
        return;
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file >= 0)
        close(file);
}

/* If this rank could leave no mark, a missing one says nothing. */
int mpi_next_without_mark(int from)
{
    char path[PATH_MAX];
    if (!path_of_own_mark(path) || access(path, F_OK))
        return -1;
    for (int rank = from; path_of_mark(rank, path); rank++)
        if (access(path, F_OK))
            return rank;
    return -1;
}
