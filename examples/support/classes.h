// Turns ImageNet logits into a list of the likeliest classes.
#ifndef EXAMPLES_CLASSES_H
#define EXAMPLES_CLASSES_H

enum {
    CLASS_COUNT = 1000
};

// Prints five classes with their probabilities. The names come from "id2label" in a Hugging Face
// config.json; with a null path the classes are numbered instead.
void print_top_classes(const float *logits, const char *names_path);

#endif
