/* Chooses the instruction set at run time. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/cpu.h"
#include "base/error.h"
#include "base/float_mode.h"
#include "base/integers.h"
#include "base/parallel.h"
#include "base/settings.h"
#include "cpu/kernels.h"
#include "cpu/reference.h"
#include "cpu/support/block_sizes.h"

typedef void installer(tl_cpu_kernels *kernels);

installer tl_install_all_avx512_f32, tl_install_all_avx512_f64;
installer tl_install_all_avx2_f32, tl_install_all_avx2_f64;
installer tl_install_all_neon_f32, tl_install_all_neon_f64;
installer tl_install_all_portable_f32, tl_install_all_portable_f64;
installer tl_install_all_portable16_f32, tl_install_all_portable16_f64;

static tl_cpu_features features;

typedef struct {
    const char *name;
    const bool *needs; /* NULL if any CPU will do */
    installer *install_f32, *install_f64;
} instruction_set;

/* Best first. */
static const instruction_set sets[] = {
#ifdef TL_WITH_avx512
    {"avx512", &features.avx512, tl_install_all_avx512_f32, tl_install_all_avx512_f64},
#endif
#ifdef TL_WITH_avx2
    {"avx2", &features.avx2, tl_install_all_avx2_f32, tl_install_all_avx2_f64},
#endif
#ifdef TL_WITH_neon
    {"neon", &features.neon, tl_install_all_neon_f32, tl_install_all_neon_f64},
#endif
#ifdef TL_WITH_portable
    {"portable", NULL, tl_install_all_portable_f32, tl_install_all_portable_f64},
#endif
#ifdef TL_WITH_portable16
    {"portable16", NULL, tl_install_all_portable16_f32, tl_install_all_portable16_f64},
#endif
    {"reference", NULL, NULL, NULL},
};

enum { SET_COUNT = TL_COUNT_OF(sets), NO_SET = -1 };

static tl_cpu_kernels kernels_of[SET_COUNT];
static tl_kernel_table reference;
static char available_names[16 * SET_COUNT];
static atomic_int chosen = NO_SET;

static bool runs_here(int set)
{
    return !sets[set].needs || *sets[set].needs;
}

/* The best set, if `name` is NULL. */
static int find_set(const char *name)
{
    for (int set = 0; set < SET_COUNT; set++)
        if (runs_here(set) && (!name || strcmp(name, sets[set].name) == 0))
            return set;
    return NO_SET;
}

static void install_everything(void)
{
    features = tl_detect_cpu_features();
    tl_fit_block_sizes(tl_detect_cache_sizes());
    tl_install_reference(&reference);
    size_t length = 0;
    for (int set = 0; set < SET_COUNT; set++) {
        if (!runs_here(set))
            continue;
        length += (size_t)snprintf(available_names + length, sizeof available_names - length,
                                   "%s%s", length ? " " : "", sets[set].name);
        kernels_of[set].conv[TL_F32] = (tl_conv_algorithms){{&tl_reference_conv}, 1};
        kernels_of[set].conv[TL_F64] = kernels_of[set].conv[TL_F32];
        if (sets[set].install_f32) {
            sets[set].install_f32(&kernels_of[set]);
            sets[set].install_f64(&kernels_of[set]);
        }
    }
    chosen = find_set(tl_setting("TALLOW_ISA"));
}

static void start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_everything);
}

const char *tl_available_isas(void)
{
    start();
    return available_names;
}

const char *tl_isa(void)
{
    start();
    int set = chosen;
    return set == NO_SET ? "none" : sets[set].name;
}

static tl_status refuse_set(const char *source, const char *name)
{
    return tl_fail(TL_ERR_VALUE, "%s is \"%s\", but this build and this CPU offer only: %s", source,
                   name ? name : "", available_names);
}

tl_status tl_set_isa(const char *name)
{
    TL_OPERATOR("set_isa");
    start();
    int set = find_set(name);
    if (set == NO_SET)
        return refuse_set("the instruction set", name);
    chosen = set;
    return TL_OK;
}

tl_status tl_cpu_run_reference(const tl_kernel_call *call)
{
    start();
    tl_kernel *kernel = reference.kernels[call->id];
    /* The reference of such a kernel is its operator's formula. */
    if (!kernel && tl_kernel_traits_of(call->id)->is_fused)
        return TL_ERR_UNSUPPORTED;
    return kernel ? kernel(call)
                  : tl_fail(TL_ERR_INTERNAL, "the CPU has no %s kernel", tl_kernel_name(call->id));
}

/* The first kernel call validates the settings, since no earlier code can report an error. */
static inline tl_status check_settings(void)
{
    static atomic_bool settings_are_valid;
    if (!settings_are_valid) {
        start();
        if (chosen == NO_SET)
            return refuse_set("TALLOW_ISA", tl_setting("TALLOW_ISA"));
        TL_TRY(tl_check_thread_settings());
        settings_are_valid = true;
    }
    return TL_OK;
}

tl_status tl_cpu_conv_algorithms(tl_dtype dtype, tl_conv_algorithms *list)
{
    TL_TRY(check_settings());
    *list = kernels_of[chosen].conv[dtype];
    return TL_OK;
}

tl_coefficient_finder *tl_cpu_coefficient_finder(tl_dtype dtype)
{
    start();
    int set = chosen;
    return set == NO_SET ? NULL : kernels_of[set].find_coefficients[dtype];
}

double tl_cpu_multiply_in_registers(int64_t rounds)
{
    start();
    bool is_tuned = chosen != NO_SET && sets[chosen].install_f32;
    return is_tuned ? kernels_of[chosen].multiply_in_registers(rounds) : 0;
}

tl_status tl_cpu_run(const tl_kernel_call *call)
{
    TL_TRY(check_settings());
    tl_kernel *kernel = kernels_of[chosen].tuned[call->id][call->dtype];
    kernel = kernel ? kernel : tl_cpu_run_reference;
    if (!tl_kernels_flush_subnormals)
        return kernel(call);
    tl_float_mode before = tl_flush_subnormals();
    tl_status status = kernel(call);
    tl_swap_float_mode(before);
    return status;
}

bool tl_cpu_takes_half(tl_kernel_id id)
{
    start();
    int set = chosen;
    return set != NO_SET && kernels_of[set].takes_half[id];
}
