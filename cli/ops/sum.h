// The terms of `sum`.
#ifndef CLI_OPS_SUM_H
#define CLI_OPS_SUM_H

enum {
    MAX_TERMS = 8
};

static const char *const term_names[MAX_TERMS] = {"src[0]", "src[1]", "src[2]", "src[3]",
                                                  "src[4]", "src[5]", "src[6]", "src[7]"};
static const float term_scales[MAX_TERMS] = {1, 0.5F, -1, 0.25F, 2, -0.5F, 1, 0.75F};

#endif
