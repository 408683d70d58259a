#include "support/child.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/harness.h"
#include "support/memory.h"

#define SKIPPED 77
#define HANG_SECONDS 120
#define MOST_TEXT 65536

void skip_from_child(void) {
    _exit(SKIPPED);
}

static _Noreturn void be_child(void (*body)(void)) {
    // Otherwise cmocka would go on to the next test in the child too.
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    body();
    (void)fflush(stderr);
    exit(0); // unlike _exit, this saves the counts of a coverage build
}

#ifdef _WIN32

#define WIN32_LEAN_AND_MEAN
#include <fcntl.h>
#include <io.h>
#include <windows.h>

// A child learns of its body by that function's distance from one in this file.
#define BODY_VARIABLE "KILNN_TEST_CHILD_BODY"

__attribute__((constructor)) static void take_over_in_child(void) {
    const char *distance = getenv(BODY_VARIABLE);
    if (!distance)
        return;
    _setmode(STDERR_FILENO, _O_BINARY);
    be_child((void (*)(void))((intptr_t)skip_from_child + strtoll(distance, NULL, 10)));
}

static int exit_status_of(void (*body)(void), FILE *log) {
    char distance[32];
    (void)snprintf(distance, sizeof distance, "%lld",
                   (long long)((intptr_t)body - (intptr_t)skip_from_child));
    STARTUPINFOW start = {.cb = sizeof start,
                          .dwFlags = STARTF_USESTDHANDLES,
                          .hStdError = (HANDLE)_get_osfhandle(fileno(log))};
    PROCESS_INFORMATION child;
    setenv(BODY_VARIABLE, distance, 1);
    assert_true(
        CreateProcessW(NULL, GetCommandLineW(), NULL, NULL, TRUE, 0, NULL, NULL, &start, &child));
    unsetenv(BODY_VARIABLE);
    DWORD status = STILL_ACTIVE;
    if (WaitForSingleObject(child.hProcess, HANG_SECONDS * 1000) == WAIT_OBJECT_0)
        GetExitCodeProcess(child.hProcess, &status);
    else
        TerminateProcess(child.hProcess, status);
    CloseHandle(child.hThread);
    CloseHandle(child.hProcess);
    return (int)status;
}

#else

#include <sys/wait.h>

// As a shell gives it: a signal's number is added to 128.
static int exit_status_of(void (*body)(void), FILE *log) {
    const pid_t child = fork();
    if (child == 0) {
        dup2(fileno(log), STDERR_FILENO);
        alarm(HANG_SECONDS);
        be_child(body);
    }
    int status = 0;
    assert_true(child > 0 && waitpid(child, &status, 0) == child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

#endif

char *run_in_child(void (*body)(void)) {
    FILE *log = tmpfile();
    if (!log)
        fail_test("cannot make a temporary file");
    (void)fflush(NULL);
    const int status = exit_status_of(body, log);

    char *text = zeroed_memory(MOST_TEXT + 1);
    assert_int_equal(fseek(log, 0, SEEK_SET), 0);
    text[fread(text, 1, MOST_TEXT, log)] = 0;
    (void)fclose(log);
    if (status == SKIPPED)
        skip();
    if (status)
        fail_test("the child ended with status %d, and wrote:\n%s", status, text);
    return text;
}
