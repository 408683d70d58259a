#include "bench.h"

#include "peer.h"
#include "random/random.h"
#include "report.h"
#include "suite.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct entry {
    struct suite suite;
    int width; // of its longest selected problem; 0 if none is selected
    bool is_random;
};

struct row {
    const struct suite_line *line;
    struct measurement result;
};

// One for each source, one for the problems given as arguments, and one for random ones.
static int entry_count(const struct options *options) {
    return options->source_count + 2;
}

static enum rival rival_of(const struct options *options) {
    if (!options->peer)
        return RIVAL_NONE;
    return strcmp(options->peer, "self") == 0 ? RIVAL_SELF : RIVAL_ONEDNN;
}

static bool parse_both(const struct options *options, const char *line, struct problem *ours,
                       struct problem *theirs) {
    if (!parse_problem(line, options->variations, "", ours))
        return false;
    if (!parse_problem(line, options->variations, options->peer_with, theirs))
        return fail("--peer-with: %s", failure());
    return ours->operation == theirs->operation || fail("--peer-with cannot change dir");
}

static bool is_feasible(const struct problem *problem) {
    struct job job;
    bool ok = job_describe(&job, problem);
    job_free(&job);
    return ok;
}

// Every line is checked before any runs, so that a typing error does not waste a long run.
static bool validate(const struct options *options, struct entry *entry) {
    for (size_t i = 0; i < entry->suite.count; i++) {
        const struct suite_line *line = &entry->suite.lines[i];
        struct problem ours;
        struct problem theirs;
        if (!parse_both(options, line->text, &ours, &theirs) || !is_feasible(&ours))
            return fail("%s:%ld: %s", entry->suite.name, line->number, failure());
        int width = (int)strlen(ours.text);
        if (is_selected(options, line->number, &ours) && width > entry->width)
            entry->width = width;
    }
    return true;
}

static bool load(const struct options *options, struct entry *entries) {
    struct suite *arguments = &entries[options->source_count].suite;
    arguments->name = "command line";
    for (int i = 0; i < options->source_count; i++) {
        const char *source = options->sources[i];
        entries[i].suite.name = source;
        if (!(is_problem_line(source) ? suite_add(arguments, (long)arguments->count + 1, source)
                                      : suite_read(&entries[i].suite)))
            return false;
    }
    struct entry *drawn = &entries[options->source_count + 1];
    drawn->suite.name = "random";
    drawn->is_random = true;
    if (!suite_draw(&drawn->suite, options))
        return false;
    bool any = false;
    for (int i = 0; i < entry_count(options); i++) {
        if (!validate(options, &entries[i]))
            return false;
        any = any || entries[i].width > 0;
    }
    if (!any && options->only)
        return fail("--only %s selects no problem", options->only);
    return any || fail("bench needs a suite file, a problem line or --random; see kilnn --help");
}

static void print_setup(const struct options *options, const kilnn_info *info, double peak) {
    FILE *out = options->csv ? stderr : stdout;
    fprintf(out, "kilnn %s on %s, %s, threads %d, peak %.0f GFLOP/s", info->version, info->cpu,
            info->isa, info->threads, peak);
    if (rival_of(options) == RIVAL_SELF)
        fprintf(out, "; peer kilnn%s", options->peer_with);
    if (rival_of(options) == RIVAL_ONEDNN)
        fprintf(out, "; peer oneDNN %s%s", peer_version(), options->peer_with);
    fputc('\n', out);
    if (options->csv)
        report_csv_header();
}

// Rows without a ratio come last.
static int by_ratio(const void *first, const void *second) {
    const double a = ratio_of(&((const struct row *)first)->result);
    const double b = ratio_of(&((const struct row *)second)->result);
    return a > 0 && b > 0 ? (a > b) - (a < b) : (b > 0) - (a > 0);
}

static void report_rows(const struct options *options, struct report *report, struct row *rows,
                        size_t count) {
    qsort(rows, count, sizeof *rows, by_ratio);
    for (const struct row *row = rows; row < rows + count; row++) {
        struct problem problem;
        if (parse_problem(row->line->text, options->variations, "", &problem))
            report_row(report, row->line->number, &problem, &row->result);
    }
}

static bool run_suite(const struct options *options, const struct entry *entry, double peak) {
    struct report report = {.csv = options->csv,
                            .with_peer = options->peer != NULL,
                            .peak = peak,
                            .suite = entry->suite.name,
                            .width = entry->width};
    struct row *rows = calloc(entry->suite.count, sizeof *rows);
    if (!rows)
        return fail("out of memory");
    const enum rival rival = entry->is_random && rival_of(options) == RIVAL_ONEDNN
                                 ? RIVAL_ONEDNN_IF_QUICK
                                 : rival_of(options);
    size_t held = 0;
    report_start(&report);
    for (size_t i = 0; i < entry->suite.count; i++) {
        struct row *row = &rows[held];
        row->line = &entry->suite.lines[i];
        struct problem ours;
        struct problem theirs;
        if (!parse_both(options, row->line->text, &ours, &theirs) ||
            !is_selected(options, row->line->number, &ours))
            continue;
        if (!measure(&ours, &theirs, rival, options->seconds, &row->result))
            report_failure(&report, row->line->number, &ours);
        else if (entry->is_random && options->peer)
            held++;
        else
            report_rows(options, &report, row, 1);
    }
    report_rows(options, &report, rows, held);
    free(rows);
    report_summary(&report);
    return report.failures == 0;
}

static int run(const struct options *options, const kilnn_info *info, struct entry *entries) {
    double peak = 0;
    if (!load(options, entries) ||
        (rival_of(options) == RIVAL_ONEDNN && !peer_load(options->peer, info->threads)) ||
        !succeeded(kilnn_measure_peak(&peak)))
        return EXIT_BAD_INPUT;
    print_setup(options, info, peak);
    int status = EXIT_SUCCESS;
    for (int i = 0; i < entry_count(options); i++)
        if (entries[i].width > 0 && !run_suite(options, &entries[i], peak))
            status = EXIT_PROBLEM_FAILED;
    return status;
}

int bench(const struct options *options, const kilnn_info *info) {
    struct entry *entries = calloc((size_t)entry_count(options), sizeof *entries);
    if (!entries) {
        fail("out of memory");
        return EXIT_BAD_INPUT;
    }
    int status = run(options, info, entries);
    for (int i = 0; i < entry_count(options); i++)
        suite_free(&entries[i].suite);
    free(entries);
    return status;
}
