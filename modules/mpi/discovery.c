/* An installation is found by its mpirun, and its library by where that lies. So a library meets
 * only its own launcher, even where several have the same soname. */
#include "discovery.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/integers.h"
#include "launcher.h"

#ifdef __x86_64__
#define MULTIARCH "x86_64-linux-gnu"
#else
#define MULTIARCH "aarch64-linux-gnu"
#endif

static const struct {
    mpi_abi abi;
    const char *name;
} sonames[] = {
    {ABI_OPEN_MPI, "libmpi.so.40"},
    {ABI_MPICH, "libmpi.so.12"},
    {ABI_MPICH, "libmpich.so.12"}, /* Debian's */
};

static const char *const library_folders[] = {"lib", "lib64", "lib/release", ("lib/" MULTIARCH)};

/* Debian has both MPIs in one folder, where the first two names are those of its default. */
static const char *const mpirun_names[] = {"mpiexec", "mpirun", "mpiexec.openmpi", "mpiexec.hydra"};

static bool suits(mpi_abi abi, mpi_abi wanted)
{
    return wanted == ABI_UNKNOWN || abi == wanted;
}

static bool join_path(char path[PATH_MAX], const char *folder, const char *name)
{
    return snprintf(path, PATH_MAX, "%s/%s", folder, name) < PATH_MAX;
}

static void go_up(char *path, int levels)
{
    for (char *slash; levels > 0 && (slash = strrchr(path, '/')); levels--)
        *slash = '\0';
}

static bool take_library(mpi_installation *found, void *library)
{
    found->library = library;
    found->abi = mpi_abi_of(library);
    return found->abi != ABI_UNKNOWN;
}

static bool load_library(mpi_installation *found, const char *path)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (library && take_library(found, library))
        return true;
    snprintf(found->problem, sizeof found->problem, "%.400s%s", library ? path : dlerror(),
             library ? " has neither Open MPI's ABI nor MPICH's" : "");
    return false;
}

/* A program that links MPI may hold the only live copies of its variables, so the search starts
 * there. mpi4py's library is among no global symbols. */
static bool take_loaded_library(mpi_installation *found)
{
    if (take_library(found, RTLD_DEFAULT))
        return true;
    for (int i = 0; i < TL_COUNT_OF(sonames); i++) {
        void *library = dlopen(sonames[i].name, RTLD_NOW | RTLD_NOLOAD);
        if (library && take_library(found, library))
            return true;
    }
    return false;
}

static bool load_system_library(mpi_installation *found, mpi_abi wanted)
{
    for (int i = 0; i < TL_COUNT_OF(sonames); i++) {
        void *library = suits(sonames[i].abi, wanted) ? dlopen(sonames[i].name, RTLD_NOW) : NULL;
        if (library && take_library(found, library))
            return true;
    }
    return false;
}

/* Gives the path of the library that was installed with `mpirun`, if its ABI is the one wanted. */
static bool locate_library(const char *mpirun, mpi_abi wanted, char path[PATH_MAX])
{
    char prefix[PATH_MAX], folder[PATH_MAX];
    if (!realpath(mpirun, prefix))
        return false;
    mpi_abi named = mpi_abi_of_program(prefix);
    go_up(prefix, 2);
    for (int i = 0; i < TL_COUNT_OF(sonames); i++) {
        if (!suits(sonames[i].abi, named) || !suits(sonames[i].abi, wanted))
            continue;
        for (int k = 0; k < TL_COUNT_OF(library_folders); k++)
            if (join_path(folder, prefix, library_folders[k]) &&
                join_path(path, folder, sonames[i].name) && access(path, F_OK) == 0)
                return true;
    }
    return false;
}

/* Takes this mpirun, and its library unless there is one already. */
static bool try_mpirun(mpi_installation *found, const char *mpirun, mpi_abi wanted)
{
    char library[PATH_MAX];
    if (access(mpirun, X_OK) || !locate_library(mpirun, wanted, library) ||
        (found->abi == ABI_UNKNOWN && !load_library(found, library)))
        return false;
    snprintf(found->mpirun, sizeof found->mpirun, "%s", mpirun);
    return true;
}

static bool try_folder(mpi_installation *found, const char *folder, mpi_abi wanted)
{
    char path[PATH_MAX];
    for (int i = 0; i < TL_COUNT_OF(mpirun_names); i++)
        if (join_path(path, folder, mpirun_names[i]) && try_mpirun(found, path, wanted))
            return true;
    return false;
}

/* Copies the next folder of a list such as PATH, and moves past it. */
static bool next_folder(const char **list, char folder[PATH_MAX])
{
    if (!*list || !*(*list += strspn(*list, ":")))
        return false;
    int length = (int)strcspn(*list, ":");
    snprintf(folder, PATH_MAX, "%.*s", length, *list);
    *list += length;
    return true;
}

static bool try_path(mpi_installation *found, mpi_abi wanted)
{
    char folder[PATH_MAX];
    for (const char *list = getenv("PATH"); next_folder(&list, folder);)
        if (try_folder(found, folder, wanted))
            return true;
    return false;
}

/* The folder `bin` that lies `levels` above the file that holds `address`. */
static bool try_above(mpi_installation *found, const void *address, int levels, mpi_abi wanted)
{
    char prefix[PATH_MAX], folder[PATH_MAX];
    Dl_info file;
    if (!dladdr(address, &file) || !realpath(file.dli_fname, prefix))
        return false;
    go_up(prefix, levels);
    return join_path(folder, prefix, "bin") && try_folder(found, folder, wanted);
}

/* The vendors' wheels install into the prefix of the environment, which need not be active. */
static bool try_python_environment(mpi_installation *found, mpi_abi wanted)
{
    Dl_info module;
    return dladdr(sonames, &module) && strstr(module.dli_fname, "/site-packages/tallow/") &&
           try_above(found, sonames, 5, wanted);
}

static bool try_ancestor(mpi_installation *found, mpi_abi wanted)
{
    char program[PATH_MAX];
    if (!mpi_find_ancestor(wanted, program))
        return false;
    go_up(program, 1);
    return try_folder(found, program, wanted);
}

/* A name without a slash is looked for on PATH. */
static bool find_program(const char *name, char path[PATH_MAX])
{
    if (strchr(name, '/'))
        return snprintf(path, PATH_MAX, "%s", name) < PATH_MAX && access(path, X_OK) == 0;
    char folder[PATH_MAX];
    for (const char *list = getenv("PATH"); next_folder(&list, folder);)
        if (join_path(path, folder, name) && access(path, X_OK) == 0)
            return true;
    return false;
}

static bool search(mpi_installation *found, const char *chosen_mpirun, mpi_abi wanted)
{
    return (*chosen_mpirun && try_mpirun(found, chosen_mpirun, wanted)) ||
           try_python_environment(found, wanted) || try_path(found, wanted) ||
           (found->abi == ABI_UNKNOWN && load_system_library(found, wanted));
}

static const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* With the library settled, only an mpirun is left to find. */
static void find_mpirun(mpi_installation *found, const char *chosen_mpirun)
{
    const void *symbol = dlsym(found->library, "PMPI_Init_thread");
    if (*chosen_mpirun)
        snprintf(found->mpirun, sizeof found->mpirun, "%s", chosen_mpirun);
    else if (!try_above(found, symbol, 2, found->abi))
        search(found, "", found->abi);
}

bool mpi_discover(mpi_installation *found)
{
    const char *library = setting("TALLOW_MPI_LIBRARY"), *name = setting("TALLOW_MPIRUN");
    char mpirun[PATH_MAX] = "", path[PATH_MAX];
    mpi_abi launchers = mpi_abi_of_launcher();
    if (name &&
        !(find_program(name, mpirun) && (library || locate_library(mpirun, ABI_UNKNOWN, path)))) {
        if (launchers == ABI_UNKNOWN) {
            snprintf(found->problem, sizeof found->problem,
                     "TALLOW_MPIRUN is \"%.200s\", which is not a program with an MPI library "
                     "beside it. For one that lies apart, also set TALLOW_MPI_LIBRARY",
                     name);
            return false;
        }
        mpirun[0] = '\0'; /* it was meant for the host that started the job */
    }
    if (library && !load_library(found, library))
        return false;
    if (library || take_loaded_library(found)) {
        find_mpirun(found, mpirun);
        return true;
    }
    if (launchers != ABI_UNKNOWN &&
        (try_ancestor(found, launchers) || search(found, mpirun, launchers)))
        return true;
    if (search(found, mpirun, ABI_UNKNOWN))
        return true;
    if (!found->problem[0])
        snprintf(found->problem, sizeof found->problem,
                 "no MPI library was found. Install one: `pip install 'tallow[mpich]'`, or "
                 "Debian's openmpi-bin or mpich");
    return false;
}
