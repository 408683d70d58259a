#include "support/child.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/harness.h"
#include "support/memory.h"

#define SKIPPED 77
#define HANG_SECONDS 120
#define MOST_TEXT 65536

void skip_from_child(void) {
    _exit(SKIPPED);
}

static _Noreturn void be_child(void (*body)(void), FILE *log) {
    // Otherwise cmocka would go on to the next test in the child too.
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    dup2(fileno(log), STDERR_FILENO);
    alarm(HANG_SECONDS);
    body();
    (void)fflush(stderr);
    _exit(0);
}

char *run_in_child(void (*body)(void)) {
    FILE *log = tmpfile();
    if (!log)
        fail_test("cannot make a temporary file");
    (void)fflush(NULL);
    pid_t child = fork();
    if (child == 0)
        be_child(body, log);
    int status = 0;
    assert_true(child > 0 && waitpid(child, &status, 0) == child);

    char *text = zeroed_memory(MOST_TEXT + 1);
    assert_int_equal(fseek(log, 0, SEEK_SET), 0);
    text[fread(text, 1, MOST_TEXT, log)] = 0;
    (void)fclose(log);
    if (WIFEXITED(status) && WEXITSTATUS(status) == SKIPPED)
        skip();
    if (status)
        fail_test("the child ended with wait status %d, and wrote:\n%s", status, text);
    return text;
}
