#include "dataset.h"

#include <limits.h>
#include <stdio.h>
#include <tallow/io.h>
#include <unistd.h>

enum { SIDE = 28 };

static tl_tensor *load_file(const char *folder, const char *part, const char *kind)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s-%s-ubyte", folder, part, kind);
    if (access(path, F_OK) != 0)
        snprintf(path, sizeof path, "%s/%s-%s-ubyte.gz", folder, part, kind);
    return tl_load_idx(path);
}

tl_status dataset_load(dataset *data, const char *folder, const char *part)
{
    tl_tensor *images = load_file(folder, part, "images-idx3");
    tl_tensor *labels = images ? load_file(folder, part, "labels-idx1") : NULL;
    if (!labels)
        return tl_last_status();
    int64_t count = tl_numel(labels);
    if (!count || tl_ndim(labels) != 1 || tl_ndim(images) != 3 || tl_size(images, 0) != count ||
        tl_size(images, 1) != SIDE || tl_size(images, 2) != SIDE)
        return tl_raise(TL_ERR_SHAPE,
                        "the %s files in '%s' must hold some %dx%d images, and a label for each",
                        part, folder, SIDE, SIDE);
    *data =
        (dataset){tl_div(tl_unsqueeze(images, 1), tl_number(255)), tl_cast(labels, TL_I64), count};
    return data->images && data->labels ? TL_OK : tl_last_status();
}

static tl_tensor *rows_of(tl_tensor *all, tl_tensor *order, int64_t first, int64_t count)
{
    if (order == TL_NONE)
        return tl_narrow(all, 0, first, count);
    return tl_index_select(all, 0, tl_narrow(order, 0, first, count));
}

dataset dataset_batch(dataset data, tl_tensor *order, int64_t first, int64_t count)
{
    if (count > data.count - first)
        count = data.count - first;
    return (dataset){rows_of(data.images, order, first, count),
                     rows_of(data.labels, order, first, count), count};
}
