// Times rivals in alternating rounds.
#ifndef CLI_TIMING_H
#define CLI_TIMING_H

#include "system.h"

#include <stdbool.h>

// Seconds on a steady clock.

struct contender {
    bool (*run)(void *state);
    void *state;
    double best;  // seconds per call
    double spent; // seconds in all
};

// Runs it once, which gives a result to check and a first time.
bool time_first_call(struct contender *contender);
// Shares about `seconds` among contenders that have made their first call.
bool time_rounds(struct contender *contenders, int count, double seconds);

#endif
