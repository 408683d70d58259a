// The machine's peak rate of multiply-adds.
#include "base/plan.h"
#include "base/system.h"
#include "kernels/gemm.h"

enum {
    ROUNDS = 400000,
    TRIALS = 40
};

static void spin(void *operations, int thread) {
    float sink = 0.5F;
    double done = kn_gemm()->spin(ROUNDS, &sink);
    if (thread == 0)
        *(double *)operations = done;
}

kilnn_status kilnn_measure_peak(double *gflops) {
    KN_REQUIRE_POINTER("measure_peak", gflops);
    KN_TRY(kn_start("measure_peak"));
    kn_team team = kn_choose_team(0, NULL);
    double best = 0, deadline = kn_seconds() + 0.1;
    for (int trial = 0; trial < TRIALS && (trial < 2 || kn_seconds() < deadline); trial++) {
        double operations = 0, started = kn_seconds();
        kn_team_run(&team, team.threads, spin, &operations);
        double rate = operations * team.threads / (kn_seconds() - started) * 1e-9;
        best = rate > best ? rate : best;
    }
    *gflops = best;
    return KILNN_OK;
}
