#include "photo.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>

enum { SHORT_SIDE = 256, CROP = 224, MAX_SIDE = 16384 };

/* Skips spaces and comments, and takes one more character after the number. */
static int read_number(FILE *file)
{
    int c, number = 0;
    for (bool in_comment = false; (c = getc(file)) != EOF && (in_comment || !isdigit(c));)
        in_comment = c == '#' || (in_comment && c != '\n');
    for (; isdigit(c) && number <= MAX_SIDE; c = getc(file))
        number = 10 * number + (c - '0');
    return number <= MAX_SIDE ? number : 0;
}

static tl_tensor *read_pixels(FILE *file, const char *path)
{
    char magic[2];
    bool is_ppm = fread(magic, 2, 1, file) == 1 && magic[0] == 'P' && magic[1] == '6';
    int width = read_number(file), height = read_number(file);
    if (is_ppm && width && height && read_number(file) == 255) {
        tl_tensor *pixels = tl_empty(TL_INTS(1, height, width, 3), &(tl_tensor_options){TL_U8});
        if (!pixels || fread(tl_data(pixels), (size_t)tl_numel(pixels), 1, file) == 1)
            return tl_permute(pixels, TL_INTS(0, 3, 1, 2));
    }
    tl_raise(TL_ERR_FORMAT, "'%s' is not a whole binary PPM image of 8 bits", path);
    return NULL;
}

tl_tensor *photo_load(const char *path)
{
    FILE *file = fopen(path, "rb");
    if (!file) {
        tl_raise_errno(errno, "open", path);
        return NULL;
    }
    tl_scope scope = tl_scope_open();
    tl_tensor *image = read_pixels(file, path);
    fclose(file);
    if (!image)
        return tl_scope_return(scope, NULL);

    int64_t height = tl_size(image, 2), width = tl_size(image, 3);
    int64_t shorter = height < width ? height : width;
    height = height * SHORT_SIDE / shorter;
    width = width * SHORT_SIDE / shorter;
    image = tl_interpolate(image, &(tl_interpolate_options){TL_INTS(height, width),
                                                            .mode = "bilinear", .antialias = true});
    image = tl_narrow(tl_narrow(image, 2, (height - CROP) / 2, CROP), 3, (width - CROP) / 2, CROP);
    tl_tensor *mean = tl_from_values((float[]){0.485f, 0.456f, 0.406f}, TL_F32, TL_INTS(3, 1, 1));
    tl_tensor *std = tl_from_values((float[]){0.229f, 0.224f, 0.225f}, TL_F32, TL_INTS(3, 1, 1));
    return tl_scope_return(scope, tl_div(tl_sub(tl_div(image, tl_number(255)), mean), std));
}
