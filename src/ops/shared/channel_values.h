// A scale or a zero point of a product's weights, spelled out for each output channel.
#ifndef KN_OPS_SHARED_CHANNEL_VALUES_H
#define KN_OPS_SHARED_CHANNEL_VALUES_H

#include "ops/shared/recode.h"

// Output channel i * counts[1] + j goes with part i of the weights' axis axes[0], and part j of
// axes[1]. An axis of -1 has a count of 1.
typedef struct kn_channels {
    int axes[2];
    int64_t counts[2];
} kn_channels;

static inline int64_t kn_channel_count(const kn_channels *channels) {
    return channels->counts[0] * channels->counts[1];
}

// Whether `parameter`, which may be null, has one value for each channel.
bool kn_is_by_channel(const kilnn_tensor *weights, const kilnn_tensor *parameter,
                      const kn_channels *channels);

// Stores a value for each channel. `values` is the data of `parameter`, or one value if that is
// null.
void kn_list_by_channel(kn_coded dst, kn_coded values, const kilnn_tensor *weights,
                        const kilnn_tensor *parameter, const kn_channels *channels);

#endif
