#include "report.h"

#include "text.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static const double level_ratio = 0.9;

static void add_to(struct tally *tally, double figure, const struct problem *problem,
                   const struct measurement *result) {
    if (tally->count++ == 0 || figure < tally->worst) {
        tally->worst = figure;
        memcpy(tally->worst_problem, problem->text, MAX_LINE);
    }
    double count = (double)problem_number(problem, "count");
    tally->log_sum += log(figure);
    tally->seconds += count * result->seconds;
    tally->peer_seconds += count * result->peer_seconds;
}

static double rate_of(const struct measurement *result) {
    return result->work / result->seconds * 1e-9;
}

void report_csv_header(void) {
    puts("suite,line,problem,count,kernel,time_us,gflops,gbytes_per_s,peak_share,plan_us,"
         "peer_time_us,peer_kernel,ratio");
}

static void print_csv_row(const struct report *report, long line, const struct problem *problem,
                          const struct measurement *result) {
    print_csv(stdout, report->suite);
    printf(",%ld,", line);
    print_csv(stdout, problem->text);
    printf(",%d,", (int)problem_number(problem, "count"));
    print_csv(stdout, result->kernel);
    printf(",%.3f,", result->seconds * 1e6);
    if (result->memory_bound)
        printf(",%.5g,", rate_of(result));
    else
        printf("%.5g,,%.4f", rate_of(result), rate_of(result) / report->peak);
    printf(",%.3f,", result->plan_seconds * 1e6);
    if (result->peer_seconds > 0) {
        printf("%.3f,", result->peer_seconds * 1e6);
        print_csv(stdout, result->peer_kernel);
        printf(",%.5g\n", ratio_of(result));
    } else {
        puts(",,");
    }
}

void report_start(const struct report *report) {
    if (report->csv)
        return;
    putchar('\n');
    print_plain(stdout, report->suite);
    printf("\nline %-*s %-14s %9s %12s %4s %7s", report->width, "problem", "kernel", "time us",
           "GFLOP/s", "peak", "plan us");
    puts(report->with_peer ? "   peer us  ratio peer kernel" : "");
    fflush(stdout);
}

static void print_microseconds(double seconds) {
    printf(" %9.*f", seconds < 1e-4 ? 2 : seconds < 1e-2 ? 1 : 0, seconds * 1e6);
}

static void print_row(const struct report *report, long line, const struct problem *problem,
                      const struct measurement *result) {
    printf("%4ld %-*s %-14s", line, report->width, problem->text, result->kernel);
    print_microseconds(result->seconds);
    if (result->memory_bound)
        printf(" %7.1f GB/s    -", rate_of(result));
    else
        printf(" %12.1f %3.0f%%", rate_of(result), 100 * rate_of(result) / report->peak);
    printf(" %7.2f", result->plan_seconds * 1e6);
    if (result->peer_seconds > 0) {
        print_microseconds(result->peer_seconds);
        printf(" %5.2fx %s", ratio_of(result), result->peer_kernel);
    }
    putchar('\n');
}

static void begin_note(const struct report *report, long line) {
    fputs("kilnn: ", stderr);
    print_plain(stderr, report->suite);
    fprintf(stderr, ":%ld: ", line);
}

void report_row(struct report *report, long line, const struct problem *problem,
                const struct measurement *result) {
    (report->csv ? print_csv_row : print_row)(report, line, problem, result);
    fflush(stdout);
    add_to(result->memory_bound ? &report->bytes : &report->flops, rate_of(result), problem,
           result);
    if (result->peer_seconds > 0) {
        add_to(&report->ratio, ratio_of(result), problem, result);
        report->level += ratio_of(result) >= level_ratio;
        if (!result->peer_is_reference)
            add_to(&report->optimised, ratio_of(result), problem, result);
    }
    if (result->note[0]) {
        begin_note(report, line);
        fprintf(stderr, "%s\n", result->note);
    }
}

void report_failure(struct report *report, long line, const struct problem *problem) {
    const bool skips = failed_as_unsupported();
    report->skips += skips;
    report->failures += !skips;
    begin_note(report, line);
    fprintf(stderr, "%s: %s%s\n", problem->text, skips ? "skipped: " : "", failure());
}

static void print_tally(FILE *out, const struct tally *tally, const char *unit) {
    if (tally->count > 0)
        fprintf(out, "geometric mean of %d: %.3f%s; worst %.3f%s: %s\n", tally->count,
                exp(tally->log_sum / tally->count), unit, tally->worst, unit, tally->worst_problem);
}

void report_summary(const struct report *report) {
    FILE *out = report->csv ? stderr : stdout;
    const struct tally *ratio = &report->ratio;
    if (report->csv) {
        print_plain(out, report->suite);
        fputc('\n', out);
    }
    print_tally(out, &report->flops, " GFLOP/s");
    print_tally(out, &report->bytes, " GB/s");
    print_tally(out, ratio, "x");
    const struct tally *optimised = &report->optimised;
    if (optimised->count > 0 && optimised->count < ratio->count)
        fprintf(out, "without the peer's reference code, mean of %d: %.3fx\n", optimised->count,
                exp(optimised->log_sum / optimised->count));
    if (ratio->count > 0)
        fprintf(out, "at %.1fx or better: %d, or %.1f%%\n", level_ratio, report->level,
                100.0 * report->level / ratio->count);
    if (ratio->count > 0)
        fprintf(out, "total by count: %.3f ms; peer %.3f ms; %.3fx\n", ratio->seconds * 1e3,
                ratio->peer_seconds * 1e3, ratio->peer_seconds / ratio->seconds);
    else
        fprintf(out, "total by count: %.3f ms\n",
                (report->flops.seconds + report->bytes.seconds) * 1e3);
    if (report->skips > 0)
        fprintf(out, "skipped for want of a type: %d\n", report->skips);
    if (report->failures > 0)
        fprintf(out, "FAILED, and left out of these figures: %d\n", report->failures);
}
