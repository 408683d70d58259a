#include "picture.h"

#include "host.h"

#include <libexif/exif-data.h>
#include <stb_image.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_MEGAPIXELS = 250,
    JPEG_END = 0xD9,
    JPEG_SCAN = 0xDA
};

static bool starts_with(file_bytes file, const char *signature) {
    size_t length = strlen(signature);
    return file.size >= length && memcmp(file.data, signature, length) == 0;
}

// Some versions of stb_image fill in the rest of a truncated JPEG without a word. The segments
// before the first scan are skipped, because a thumbnail there has an end marker of its own.
static bool jpeg_is_whole(file_bytes file) {
    const unsigned char *bytes = file.data;
    size_t at = 2;
    while (at + 4 <= file.size && bytes[at] == 0xFF && bytes[at + 1] != JPEG_SCAN)
        at += bytes[at + 1] == 0xFF ? 1 : 2 + 256 * (size_t)bytes[at + 2] + bytes[at + 3];
    for (; at + 2 <= file.size; at++)
        if (bytes[at] == 0xFF && bytes[at + 1] == JPEG_END)
            return true;
    return false;
}

// 1 is upright. Phones save the sensor's rows as they are, and record the turn here.
static int exif_orientation(file_bytes file) {
    ExifData *exif = exif_data_new_from_data(file.data, (unsigned)file.size);
    if (!exif)
        return 1;
    const ExifEntry *entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    int orientation = 1;
    if (entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= 2)
        orientation = exif_get_short(entry->data, exif_data_get_byte_order(exif));
    exif_data_unref(exif);
    return orientation <= 8 ? orientation : 1;
}

static void reverse_axis(kilnn_tensor *pixels, int axis) {
    check(kilnn_slice(pixels, axis, INT64_MAX, INT64_MIN, -1, pixels));
}

// Every orientation is a view, so no pixel moves.
static void turn_upright(kilnn_tensor *pixels, int orientation) {
    if (orientation >= 5)
        check(kilnn_permute(pixels, KILNN_LIST(1, 0, 2), pixels));
    if (orientation == 3 || orientation == 4 || orientation == 7 || orientation == 8)
        reverse_axis(pixels, 0);
    if (orientation == 2 || orientation == 3 || orientation == 6 || orientation == 7)
        reverse_axis(pixels, 1);
}

static void blend_over_white(unsigned char *rgba, size_t count) {
    for (; count > 0; count--, rgba += 4)
        for (int channel = 0; channel < 3; channel++)
            rgba[channel] = (unsigned char)(255 - ((255 - rgba[channel]) * rgba[3] + 127) / 255);
}

static picture decode(const char *path, file_bytes file) {
    int width = 0, height = 0, channels = 0;
    if (stbi_info_from_memory(file.data, (int)file.size, &width, &height, &channels) &&
        (int64_t)width * height > MAX_MEGAPIXELS * INT64_C(1000000))
        fail("%s: %dx%d is over the limit of %d megapixels", path, width, height, MAX_MEGAPIXELS);
    unsigned char *rgba =
        stbi_load_from_memory(file.data, (int)file.size, &width, &height, &channels, 4);
    if (!rgba)
        fail("%s: the image is cut short, damaged or of an unusual kind (stb_image says \"%s\")",
             path, stbi_failure_reason() ? stbi_failure_reason() : "");
    blend_over_white(rgba, (size_t)width * (size_t)height);
    kilnn_list strides = KILNN_LIST(INT64_C(4) * width, 4, 1);
    return (picture){kilnn_strided(rgba, KILNN_U8, KILNN_LIST(height, width, 3), strides), rgba};
}

picture read_picture(const char *path) {
    file_bytes file = read_file(path);
    bool jpeg = starts_with(file, "\xFF\xD8\xFF");
    if (!jpeg && !starts_with(file, "\x89PNG"))
        fail("%s: not a JPEG or PNG file", path);
    if (jpeg && !jpeg_is_whole(file))
        fail("%s: the image is cut short", path);
    picture image = decode(path, file);
    if (jpeg)
        turn_upright(&image.pixels, exif_orientation(file));
    free(file.data);
    return image;
}

void free_picture(picture *image) {
    stbi_image_free(image->memory);
}
