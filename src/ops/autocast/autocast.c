/* The thread's autocast mode, and the casts that it makes. */
#include "ops/autocast/autocast.h"

#include <pthread.h>

#include "ops/autocast/cache.h"
#include "ops/autocast/policies.h"
#include "ops/common/operator.h"

typedef struct {
    tl_dtype dtype; /* TL_DTYPE_AUTO when off */
    tl_autocast_device rules;
    bool caches_weights;
    tl_cast_cache cache;
} device_mode;

_Thread_local bool tl_is_autocasting;
static _Thread_local device_mode modes[TL_AUTOCAST_DEVICE_TYPES];

static const char *const type_names[] = {[TL_AUTOCAST_CPU] = "cpu", [TL_AUTOCAST_CUDA] = "cuda"};

/* -1 if the first `length` characters name no type that has autocast. */
static int type_named(const char *name, size_t length)
{
    for (int type = 0; type < TL_AUTOCAST_DEVICE_TYPES; type++)
        if (strlen(type_names[type]) == length && memcmp(name, type_names[type], length) == 0)
            return type;
    return -1;
}

static tl_status parse_type(const char *name, const char *role, int *type)
{
    *type = name ? type_named(name, strlen(name)) : -1;
    return *type >= 0 ? TL_OK
                      : tl_fail(TL_ERR_DEVICE, "%s is \"%s\", but must be \"cpu\" or \"cuda\"",
                                role, name ? name : "");
}

static pthread_key_t exit_key;

static void clear_caches(void *thread_modes)
{
    for (int type = 0; type < TL_AUTOCAST_DEVICE_TYPES; type++)
        tl_clear_cast_cache(&((device_mode *)thread_modes)[type].cache);
}

static void create_exit_key(void)
{
    pthread_key_create(&exit_key, clear_caches);
}

static bool clears_caches_at_exit(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_exit_key);
    return pthread_setspecific(exit_key, modes) == 0;
}

tl_status tl_set_autocast(const char *device_type, tl_dtype dtype,
                          const tl_autocast_options *options)
{
    TL_OPERATOR("autocast");
    tl_autocast_options given = options ? *options : (tl_autocast_options){0};
    int type, rules;
    TL_TRY(parse_type(device_type, "device_type", &type));
    TL_TRY(parse_type(given.rules ? given.rules : device_type, "rules", &rules));
    if (dtype != TL_DTYPE_AUTO && dtype != TL_F16 && dtype != TL_BF16 && dtype != TL_F32 &&
        dtype != TL_F64)
        return tl_fail(TL_ERR_DTYPE, "dtype is %s, but must be floating point",
                       tl_dtype_name(dtype));
    device_mode *mode = &modes[type];
    mode->dtype = dtype;
    mode->rules = (tl_autocast_device)rules;
    mode->caches_weights = given.caches_weights && clears_caches_at_exit();
    tl_is_autocasting = modes[TL_AUTOCAST_CPU].dtype || modes[TL_AUTOCAST_CUDA].dtype;
    if (!mode->caches_weights)
        tl_clear_cast_cache(&mode->cache);
    return TL_OK;
}

tl_dtype tl_autocast_dtype(const char *device_type)
{
    int type = device_type ? type_named(device_type, strlen(device_type)) : -1;
    return type < 0 ? TL_DTYPE_AUTO : modes[type].dtype;
}

/* NULL for a tensor that autocast leaves alone. */
static device_mode *mode_for(const tl_tensor *tensor)
{
    if (!tl_exists(tensor) || tensor->is_number ||
        !(tensor->dtype == TL_F32 || tl_is_half(tensor->dtype)))
        return NULL;
    const char *device = tensor->storage->device->name;
    int type = type_named(device, strcspn(device, ":"));
    return type >= 0 && modes[type].dtype ? &modes[type] : NULL;
}

static const tl_autocast_row *row_in_force(const char *name)
{
    return tl_is_in_derivative() ? NULL : tl_autocast_row_of(name);
}

static tl_dtype widest_dtype(tl_tensor **const operands[], int count, const device_mode *mode)
{
    tl_dtype widest = TL_DTYPE_AUTO;
    for (int i = 0; i < count; i++)
        if (mode_for(*operands[i]) == mode)
            widest =
                tl_promote_types(widest ? widest : (*operands[i])->dtype, (*operands[i])->dtype);
    return widest;
}

static tl_tensor *cast_operand(const tl_autocast_row *row, tl_tensor **const operands[], int count,
                               int index)
{
    tl_tensor *operand = *operands[index];
    device_mode *mode = mode_for(operand);
    switch (mode ? row->policies[mode->rules] : TL_POLICY_KEEP) {
    case TL_POLICY_LOWER:
        return mode->caches_weights ? tl_cached_cast(&mode->cache, operand, mode->dtype)
                                    : tl_cast(operand, mode->dtype);
    case TL_POLICY_FLOAT32: return tl_cast(operand, TL_F32);
    case TL_POLICY_WIDEST: return tl_cast(operand, widest_dtype(operands, count, mode));
    case TL_POLICY_REFUSE:
        return tl_fail_null(TL_ERR_DTYPE,
                            "is unsafe to autocast, since its gradient overflows half precision; "
                            "use %s, or call it with autocast disabled",
                            row->substitute);
    default: return operand;
    }
}

void tl_autocast_operands(const char *name, tl_tensor **const operands[], int count)
{
    const tl_autocast_row *row = row_in_force(name);
    for (int i = 0; row && i < count; i++)
        if (!(*operands[i] = cast_operand(row, operands, count, i)))
            return;
}

void tl_autocast_list(const char *name, tl_tensors *operands)
{
    if (operands->count <= 0 || !operands->items)
        return;
    tl_tensor **items = tl_scope_allocate((size_t)operands->count, sizeof *items);
    tl_tensor ***places = tl_scope_allocate((size_t)operands->count, sizeof *places);
    if (!items || !places) {
        *operands = TL_FAILED_LIST;
        return;
    }
    for (int i = 0; i < operands->count; i++) {
        items[i] = operands->items[i];
        places[i] = &items[i];
    }
    tl_autocast_operands(name, places, operands->count);
    operands->items = items;
}

void tl_autocast_result(const char *name, const tl_tensor *input, tl_dtype *dtype)
{
    const tl_autocast_row *row = row_in_force(name);
    const device_mode *mode = mode_for(input);
    if (row && mode && !*dtype && row->policies[mode->rules] == TL_POLICY_FLOAT32)
        *dtype = TL_F32;
}
