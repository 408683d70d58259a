// Decodes a JPEG or PNG file into what a viewer would show.
#ifndef EXAMPLES_PICTURE_H
#define EXAMPLES_PICTURE_H

#include <kilnn/kilnn.h>

typedef struct picture {
    kilnn_tensor pixels; // u8 (height, width, 3): upright RGB, over white where it was transparent
    void *memory;
} picture;

picture read_picture(const char *path);
void free_picture(picture *image);

#endif
