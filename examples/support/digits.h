// Reads digits.csv.gz, which scikit-learn ships: the test set of "Optical Recognition of
// Handwritten Digits", by E. Alpaydin and C. Kaynak, from the UCI Machine Learning Repository.
#ifndef EXAMPLES_DIGITS_H
#define EXAMPLES_DIGITS_H

enum {
    DIGIT_SIDE = 8,
    DIGIT_PIXELS = DIGIT_SIDE * DIGIT_SIDE,
    DIGIT_CLASSES = 10,
    MAX_DIGITS = 100000
};

typedef struct digit {
    float pixels[DIGIT_PIXELS]; // 0 to 1, row by row
    int label;
} digit;

typedef struct digit_set {
    digit *digits; // the caller frees it
    int count;
} digit_set;

// The file may be compressed or not. Each line has 64 pixels from 0 to 16, and then the label.
digit_set read_digits(const char *path);

// Moves every n-th image of `set` to a new set.
digit_set hold_out_digits(digit_set *set, int n);

// The same seed gives the same order.
void shuffle_digits(digit_set set, int seed);

#endif
