#include "support/target.h"

void try_input(const uint8_t *data, size_t size)
{
    tl_tensor *array = tl_load_npy(as_file(data, size));
    if (array)
        read_elements(array);
    else
        require_refusal_of_file();
}
