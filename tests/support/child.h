// Parts of tests that need a process of their own.
#ifndef TESTS_SUPPORT_CHILD_H
#define TESTS_SUPPORT_CHILD_H

// Runs `body` in a forked child, and returns what it wrote to standard error. Fails if the child
// fails an assertion, crashes or hangs.
char *run_in_child(void (*body)(void));
// Ends the child and skips the test.
_Noreturn void skip_from_child(void);

#endif
