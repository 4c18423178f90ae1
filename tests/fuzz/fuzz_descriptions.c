/* What comes from outside and is not a file: DLPack's descriptions of tensors, einsum's equations,
 * and the names and counts in device strings and settings. The first byte says which. */
#include <stdlib.h>
#include <string.h>

#include "base/settings.h"
#include "device/dlpack.h"
#include "support/target.h"

enum { LENT_BYTES = 4096, MAX_READ = 4096, LARGEST_BUFFER = 1 << 20, MAX_OPERANDS = 4 };

/* seeds.py packs the same fields. */
typedef struct {
    uint8_t major, flags, device_type, code, bits, lanes, has_data, has_strides;
    int32_t device_id, ndim;
    uint64_t byte_offset;
    struct {
        int64_t size, stride;
    } dims[TL_MAX_DIMS];
} lending;

static void require_explanation(void)
{
    require(tl_last_error() && tl_last_status() != TL_ERR_INTERNAL, "a refusal is explained");
    tl_clear_error();
}

static void count_deletion(struct DLManagedTensorVersioned *self)
{
    ++*(int *)self->context;
}

/* The importer cannot know how much was lent, so a description that claims more is not read. */
static bool lies_within_loan(const tl_tensor *tensor, uint64_t byte_offset)
{
    double width = (double)tl_dtype_size(tl_dtype_of(tensor));
    double low = (double)byte_offset, high = low + width;
    for (int i = 0; i < tl_ndim(tensor); i++) {
        double steps = (double)tl_shape(tensor).values[i] - 1;
        double reach = steps * (double)tl_strides(tensor).values[i] * width;
        *(reach < 0 ? &low : &high) += reach;
    }
    return low >= 0 && high <= LENT_BYTES;
}

static void check_borrowed(tl_tensor *tensor, const lending *given)
{
    require(tl_ndim(tensor) == given->ndim, "the rank is the one described");
    for (int i = 0; i < given->ndim; i++)
        require(tl_shape(tensor).values[i] == given->dims[i].size, "so are the sizes");
    require(tl_is_read_only(tensor) == (given->flags & TL_DL_READ_ONLY), "so is the protection");
    if (tl_numel(tensor) <= MAX_READ && lies_within_loan(tensor, given->byte_offset))
        read_elements(tensor);
    require(tl_from_dlpack(tl_to_dlpack(tensor, false), NULL), "what came in can be lent again");
}

static void try_dlpack(const uint8_t *data, size_t size)
{
    static _Alignas(double) uint8_t lent[LENT_BYTES];
    lending given = {0};
    memcpy(&given, data, size < sizeof given ? size : sizeof given);
    int64_t sizes[TL_MAX_DIMS], strides[TL_MAX_DIMS];
    for (int i = 0; i < TL_MAX_DIMS; i++) {
        sizes[i] = given.dims[i].size;
        strides[i] = given.dims[i].stride;
    }
    int deletions = 0;
    struct DLManagedTensorVersioned managed = {
        .major = given.major,
        .context = &deletions,
        .deleter = count_deletion,
        .flags = given.flags,
        .tensor = {given.has_data ? lent : NULL, given.device_type, given.device_id, given.ndim,
                   given.code, given.bits, given.lanes, sizes, given.has_strides ? strides : NULL,
                   given.byte_offset},
    };
    tl_scope scope = tl_scope_open();
    tl_tensor *tensor = tl_from_dlpack(&managed, NULL);
    if (tensor)
        check_borrowed(tensor, &given);
    else
        require_explanation();
    tl_scope_close(scope);
    require(deletions == 1, "the deleter is called once");
}

/* Each operand has a dimension for each of its letters, and one for an ellipsis. */
static void try_equation(const char *equation)
{
    tl_tensor *operands[MAX_OPERANDS];
    int count = 0;
    const char *at = equation;
    do {
        int64_t sizes[TL_MAX_DIMS];
        int rank = 0;
        for (; *at && *at != ',' && *at != '-'; at++)
            if (rank < TL_MAX_DIMS && *at != ' ' && (*at != '.' || at[1] != '.'))
                rank++;
        for (int i = 0; i < rank; i++)
            sizes[i] = i < 4 ? 2 : 1;
        operands[count++] = tl_ones((tl_ints){sizes, rank}, NULL);
    } while (count < MAX_OPERANDS && *at++ == ',');
    tl_tensor *result = tl_einsum(equation, (tl_tensors){operands, count});
    if (result)
        read_elements(result);
    else
        require_explanation();
}

/* The environment's settings are read once, so these are the functions that they go through. */
static void try_setting(const char *text)
{
    int64_t count = 1;
    tl_parse_count(text, 1, 1000, &count);
    require(count >= 1 && count <= 1000, "a count is within its range, or left alone");
    if (!tl_device_named(text))
        require_explanation();
    const char *isa = tl_isa();
    if (tl_set_isa(text))
        require_explanation();
    if (tl_set_conv_algorithm(text))
        require_explanation();
    require(!tl_set_isa(isa) && !tl_set_conv_algorithm(NULL), "the settings can be restored");
}

void try_input(const uint8_t *data, size_t size)
{
    limit_buffers(LARGEST_BUFFER);
    if (!size)
        return;
    char *text = strndup((const char *)data + 1, size - 1);
    switch (data[0]) {
    case 'D': try_dlpack(data + 1, size - 1); break;
    case 'E': try_equation(text); break;
    default: try_setting(text); break;
    }
    free(text);
}
