#include "timing.h"

#include <math.h>

enum {
    ROUNDS = 6,
    LEAST_ROUNDS = 2,
    MAX_BATCH = 1000
};
// A batch of calls lasts this long, so that reading the clock costs next to nothing.
static const double batch_seconds = 20e-6;
// A call this long gains nothing from a warm cache, or from being repeated past its share.
static const double slow_seconds = 0.2;

static bool time_batch(struct contender *contender) {
    int calls = (int)fmax(1, fmin(MAX_BATCH, ceil(batch_seconds / contender->best)));
    double start = now();
    for (int i = 0; i < calls; i++)
        if (!contender->run(contender->state))
            return false;
    double elapsed = fmax(now() - start, 1e-9);
    contender->best = fmin(contender->best, elapsed / calls);
    contender->spent += elapsed;
    return true;
}

bool time_first_call(struct contender *contender) {
    contender->best = INFINITY;
    contender->spent = 0;
    return time_batch(contender);
}

// At least two batches, since the first finds the cache full of the rival's data.
static bool take_turn(struct contender *contender, double seconds) {
    double end = contender->spent + seconds;
    int least = contender->best < slow_seconds ? 2 : 1;
    for (int batch = 0; batch < least || contender->spent < end; batch++)
        if (!time_batch(contender))
            return false;
    return true;
}

bool time_rounds(struct contender *contenders, int count, double seconds) {
    double share = seconds / count;
    for (int round = 0; round < ROUNDS; round++)
        for (struct contender *next = contenders; next < contenders + count; next++) {
            bool owed = round < LEAST_ROUNDS && next->best < slow_seconds;
            if ((owed || next->spent < share) && !take_turn(next, share / ROUNDS))
                return false;
        }
    return true;
}
