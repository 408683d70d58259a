// Parts of tests that need a process of their own.
#ifndef TESTS_SUPPORT_CHILD_H
#define TESTS_SUPPORT_CHILD_H

// On Windows a child is the program started afresh, and inherits only the environment.
#ifdef _WIN32
#define CHILDREN_ARE_FORKED 0
#define setenv(name, value, overwrite) _putenv_s(name, value)
#define unsetenv(name) _putenv_s(name, "")
#else
#define CHILDREN_ARE_FORKED 1
#endif

// Runs `body` in a child, and returns what it wrote to standard error. Fails if the child
// fails an assertion, crashes or hangs.
char *run_in_child(void (*body)(void));
// Ends the child and skips the test.
_Noreturn void skip_from_child(void);

#endif
