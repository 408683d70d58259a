// A window in oneDNN's terms.
#ifndef CLI_PEER_OPS_WINDOW_H
#define CLI_PEER_OPS_WINDOW_H

#include <ops/window.h>

// oneDNN's dilation counts the gaps between taps, so that a dense kernel has 0.
static inline struct window peer_window(const struct problem *problem) {
    struct window window;
    read_window(problem, &window);
    for (int i = 0; i < window.dilation.count; i++)
        window.dilation.values[i]--;
    return window;
}

#endif
