#include <string.h>

#include "support/target.h"

static void load(const uint8_t *data, size_t size)
{
    tl_metadata notes;
    tl_named_tensors tensors = tl_load_safetensors(as_file(data, size), &notes);
    if (!tensors.items)
        require_refusal_of_file();
    size_t held = 0;
    for (int i = 0; i < notes.count; i++)
        held += strlen(notes.items[i].key) + strlen(notes.items[i].value);
    for (int i = 0; i < tensors.count; i++) {
        tl_tensor *tensor = tensors.items[i].tensor;
        read_elements(tensor);
        held += strlen(tensors.items[i].name);
        held += (size_t)tl_numel(tensor) * tl_dtype_size(tl_dtype_of(tensor));
    }
    require(held <= size, "no more comes out of a file than is in it");
}

void try_input(const uint8_t *data, size_t size)
{
    load(data, size);

    /* Most changes to the header change its length, so it is tried with that mended too. */
    uint64_t length;
    const uint8_t *last = memrchr(data, '}', size);
    if (!last || last < data + sizeof length)
        return;
    length = (uint64_t)(last + 1 - data) - sizeof length;
    uint8_t *mended = memcpy(tl_scope_allocate(size, 1), data, size);
    memcpy(mended, &length, sizeof length);
    load(mended, size);
}
