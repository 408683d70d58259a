// All that a test of any operation needs.
#ifndef TESTS_SUPPORT_TESTING_H
#define TESTS_SUPPORT_TESTING_H

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/asserts.h"
#include "support/codings.h"
#include "support/compare.h"
#include "support/far.h"
#include "support/harness.h"
#include "support/memory.h"
#include "support/random.h"
#include "support/runs.h"
#include "support/tails.h"
#include "support/tensors.h"

#endif
