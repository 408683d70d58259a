// The free stretches of an arena. The work goes by their number, not by that of the live values.
#ifndef KN_GRAPH_GAPS_H
#define KN_GRAPH_GAPS_H

#include "base/common.h"

// Past this many the smallest is given up, so that placing values takes linear time.
#define KN_MOST_GAPS 2048

typedef struct kn_gap {
    int64_t start, end;
} kn_gap;

// In order, and never adjacent. It starts as one gap that has no end, and needs room for one more
// than there are stretches in use.
typedef struct kn_gaps {
    kn_gap *list;
    int64_t count;
} kn_gaps;

// Returns the offset. The first gap that fits was mostly freed a moment ago, and is still in cache.
int64_t kn_take_gap(kn_gaps *gaps, int64_t bytes);
void kn_leave_gap(kn_gaps *gaps, int64_t offset, int64_t bytes);

#endif
