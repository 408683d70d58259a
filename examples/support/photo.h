// Prepares a photo as the config of timm/resnet18.a1_in1k asks: a bicubic resize, a central crop
// of 95%, and ImageNet's mean and deviation.
#ifndef EXAMPLES_PHOTO_H
#define EXAMPLES_PHOTO_H

enum {
    PHOTO_SIDE = 224
};

// Writes PHOTO_SIDE x PHOTO_SIDE pixels of three floats each: red, green and blue.
void read_photo(const char *path, float *input);

#endif
