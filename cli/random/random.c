#include "random.h"

#include "draw.h"
#include "job.h"

enum {
    MAX_TRIES = 100000
};

// Sizes are drawn one by one, so their products are mostly far larger than a network's layers.
// The budget keeps those out, but is wider for one try in ten.
static bool is_within_budget(struct draw *draw, const struct job *job) {
    const double scale = chance(draw, 10) ? 8 : 1;
    return job->flops <= 4e9 * scale && job_bytes(job) <= 32e6 * scale;
}

static bool is_wanted(struct draw *draw, const struct options *options, long number) {
    struct problem problem;
    if (!parse_problem(draw->line, options->variations, "", &problem) ||
        !(selects_lines(options) || is_selected(options, number, &problem)))
        return false;
    struct job job;
    const bool wanted =
        job_describe(&job, &problem) && !job.lacks_type && is_within_budget(draw, &job);
    job_free(&job);
    return wanted;
}

bool suite_draw(struct suite *suite, const struct options *options) {
    struct draw draw = {.state = (uint64_t)options->seed};
    for (long number = 1; number <= options->random; number++) {
        int tries = 0;
        do {
            if (tries++ == MAX_TRIES)
                return fail("--random finds no problem that suits --only and the key=value words");
            draw_problem(&draw);
        } while (!is_wanted(&draw, options, number));
        if (!suite_add(suite, number, draw.line))
            return false;
    }
    return true;
}
