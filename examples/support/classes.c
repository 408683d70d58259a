#include "classes.h"

#include "host.h"

#include <cJSON.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    SHOWN = 5
};

typedef struct scored_class {
    int index;
    double logit;
} scored_class;

static int likeliest_first(const void *left, const void *right) {
    const scored_class *a = left, *b = right;
    return (a->logit < b->logit) - (a->logit > b->logit);
}

static const char *class_name(const cJSON *config, int index) {
    char key[16];
    snprintf(key, sizeof key, "%d", index);
    return cJSON_GetStringValue(cJSON_GetObjectItem(cJSON_GetObjectItem(config, "id2label"), key));
}

static cJSON *read_names(const char *path) {
    file_bytes file = read_file(path);
    cJSON *config = cJSON_ParseWithLength((const char *)file.data, file.size);
    free(file.data);
    if (!config)
        fail("%s: not valid JSON, or cut short", path);
    for (int i = 0; i < CLASS_COUNT; i++)
        if (!class_name(config, i))
            fail("%s: \"id2label\" has no name for class %d of %d", path, i, CLASS_COUNT);
    return config;
}

void print_top_classes(const float *logits, const char *names_path) {
    scored_class classes[CLASS_COUNT];
    for (int i = 0; i < CLASS_COUNT; i++) {
        if (!isfinite(logits[i]))
            fail("the score of class %d is %g; are the weights damaged?", i, logits[i]);
        classes[i] = (scored_class){i, logits[i]};
    }
    qsort(classes, CLASS_COUNT, sizeof classes[0], likeliest_first);
    double total = 0;
    for (int i = 0; i < CLASS_COUNT; i++)
        total += exp(classes[i].logit - classes[0].logit);

    cJSON *config = names_path ? read_names(names_path) : NULL;
    for (int i = 0; i < SHOWN; i++) {
        double percent = 100 * exp(classes[i].logit - classes[0].logit) / total;
        if (config)
            printf("%5.1f%%  %s\n", percent, class_name(config, classes[i].index));
        else
            printf("%5.1f%%  class %d\n", percent, classes[i].index);
    }
    cJSON_Delete(config);
}
