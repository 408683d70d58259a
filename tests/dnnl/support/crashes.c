// Surviving oneDNN's crashes, which differ from one CPU to the next. After one, the program starts
// again, and leaves that problem to the references.
#define _GNU_SOURCE
#include "problem.h"

#include <signal.h>
#include <unistd.h>

#define VARIABLE "KILNN_TEST_ONEDNN_CRASHED"

static const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
static struct sigaction previous[COUNT_OF(signals)];
// The runs that crashed, as " 5, 17,". When there is no room for more, a crash fails the test.
static char entry[256], entry_after_crash[sizeof entry];

static void start_again(int number) {
    static const char message[] = "  oneDNN crashed; starting again without that problem\n";
    (void)number;
    memcpy(entry, entry_after_crash, sizeof entry);
    if (write(STDOUT_FILENO, message, sizeof message - 1) >= 0)
        execl("/proc/self/exe", "test", (char *)NULL);
    _exit(EXIT_FAILURE);
}

bool enter_onednn(void) {
    static int runs;
    char mark[16];
    if (runs++ == 0) {
        const char *crashed = getenv(VARIABLE);
        (void)snprintf(entry, sizeof entry, VARIABLE "=%s", crashed ? crashed : "");
        assert_int_equal(putenv(entry), 0);
    }
    (void)snprintf(mark, sizeof mark, " %d,", runs);
    if (strstr(entry, mark))
        return false;
    const bool has_room =
        snprintf(entry_after_crash, sizeof entry, "%s%s", entry, mark) < (int)sizeof entry;
    const struct sigaction action = {.sa_handler = start_again, .sa_flags = SA_NODEFER};
    for (int i = 0; i < COUNT_OF(signals); i++)
        sigaction(signals[i], has_room ? &action : NULL, &previous[i]);
    return true;
}

void leave_onednn(void) {
    for (int i = 0; i < COUNT_OF(signals); i++)
        sigaction(signals[i], &previous[i], NULL);
}
