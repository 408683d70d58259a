// A model of a few bytes may fairly ask for hours and gigabytes. Past a budget, the library is told
// that memory has run out.
#ifndef TESTS_FUZZ_ONNX_BUDGET_H
#define TESTS_FUZZ_ONNX_BUDGET_H

#include <stdbool.h>

void renew_budget(void);
// Whether nothing was refused since then.
bool has_budget(void);

#endif
