// Walking the slabs, parts and tiles of a normalisation.
#include "ops/norm/engine.h"

#include <string.h>

kn_norm_walk kn_norm_start(const kn_task_range *range) {
    const kn_norm_plan *plan = (const kn_norm_plan *)range->run->plan;
    const int64_t room = kn_round_up(plan->slab_channels, 16);
    double *sums = (double *)(range->scratch + plan->channels_offset);
    float *values = (float *)(sums + 2 * room);
    kn_norm_walk walk = {.plan = plan,
                         .run = range->run,
                         .scratch = range->scratch,
                         .slab = -1,
                         .ch = {0, sums, sums + room, values, values + room, values + 2 * room,
                                values + 3 * room, values + 4 * room, values + 5 * room}};
    for (int slot = 0; slot < KN_NORM_LARGE_SLOTS; slot++)
        walk.codings[slot] = kn_coding_of(range->run, slot);
    return walk;
}

int64_t kn_norm_first_statistic(const kn_norm_walk *walk) {
    return (walk->sample * walk->plan->channels.size + walk->channel) / walk->plan->group;
}

// Gives each channel its group's value, or 0 if the operand is left out.
static void spread(const kn_norm_walk *walk, kn_norm_slot slot, float *channels) {
    const float *values = kn_norm_array(walk->run, slot);
    const int64_t count = walk->ch.count, group = walk->plan->group;
    if (!values) {
        memset(channels, 0, (size_t)count * sizeof(float));
        return;
    }
    values += kn_norm_first_statistic(walk);
    if (group == 1) {
        memcpy(channels, values, (size_t)count * sizeof(float));
        return;
    }
    for (int64_t c = 0; c < count; c += group, values++)
        for (int64_t i = 0; i < group; i++)
            channels[c + i] = *values;
}

static void read_statistics(const kn_norm_walk *walk) {
    spread(walk, KN_NORM_MEAN, walk->ch.centre);
    memset(walk->ch.offset, 0, (size_t)walk->ch.count * sizeof(float));
    if (kn_norm_has(walk->plan, KN_NORM_VARIANCE)) {
        spread(walk, KN_NORM_VARIANCE, walk->ch.variance);
        kn_norm_kernels()->invert_deviation(&walk->ch, walk->plan->epsilon);
    } else {
        spread(walk, KN_NORM_INVERSE_DEVIATION, walk->ch.inverse_deviation);
    }
}

void kn_norm_enter(kn_norm_walk *walk, int64_t slab) {
    const kn_norm_plan *plan = walk->plan;
    walk->slab = slab;
    walk->sample = slab / plan->slabs_per_sample;
    walk->channel = slab % plan->slabs_per_sample * plan->slab_channels;
    walk->ch.count = kn_min(plan->slab_channels, plan->channels.size - walk->channel);
    memset(walk->ch.first, 0, (size_t)walk->ch.count * sizeof(double));
    memset(walk->ch.second, 0, (size_t)walk->ch.count * sizeof(double));
    if (plan->reads_statistics)
        read_statistics(walk);
}

// How many values of each channel come before a part.
static int64_t depth_before(const kn_norm_plan *plan, int64_t part) {
    if (part == 0 || part == plan->parts)
        return part ? kn_norm_depth(plan) : 0;
    const kn_norm_axis *positions = &plan->positions;
    int64_t block = kn_split(plan->slab_samples * positions->blocks, plan->parts, part);
    return block / positions->blocks * positions->size +
           block % positions->blocks * positions->block;
}

int64_t kn_norm_part_depth(const kn_norm_plan *plan, int64_t part) {
    return depth_before(plan, part + 1) - depth_before(plan, part);
}

void kn_norm_each_tile(kn_norm_walk *walk, int64_t part, kn_norm_visit *visit) {
    const kn_norm_plan *plan = walk->plan;
    const int64_t before = depth_before(plan, part), depth = depth_before(plan, part + 1) - before;
    const int64_t end = walk->channel + walk->ch.count;
    kn_norm_place at = {.sample = walk->sample};
    if (before) {
        at.sample += before / plan->positions.size;
        at.position = before % plan->positions.size;
    }
    for (int64_t seen = 0; seen < depth; seen += at.positions) {
        at.positions = kn_min(plan->positions.block, plan->positions.size - at.position);
        for (at.channel = walk->channel; at.channel < end; at.channel += at.channels) {
            at.channels = kn_min(plan->channels.block, end - at.channel);
            visit(walk, &at, seen);
        }
        at.position += at.positions;
        if (at.position == plan->positions.size) {
            at.position = 0;
            at.sample++;
        }
    }
}

double *kn_norm_part_sums(const kn_norm_walk *walk, int64_t part) {
    const kn_norm_plan *plan = walk->plan;
    return (double *)(walk->run->shared + plan->parts_offset) +
           (walk->slab * plan->parts + part) * 2 * plan->slab_channels;
}

static void sum_parts(const kn_task_range *range, const void *context) {
    kn_norm_visit *const *visit = context;
    kn_norm_walk walk = kn_norm_start(range);
    const kn_norm_plan *plan = walk.plan;
    for (int64_t i = range->begin; i < range->end; i++) {
        kn_norm_enter(&walk, i / plan->parts);
        kn_norm_each_tile(&walk, i % plan->parts, *visit);
        double *kept = kn_norm_part_sums(&walk, i % plan->parts);
        memcpy(kept, walk.ch.first, (size_t)walk.ch.count * sizeof(double));
        memcpy(kept + plan->slab_channels, walk.ch.second, (size_t)walk.ch.count * sizeof(double));
    }
}

void kn_norm_sum_parts(const kn_run *run, kn_norm_visit *visit) {
    const kn_norm_plan *plan = (const kn_norm_plan *)run->plan;
    kn_parallel(run, plan->slabs * plan->parts, sum_parts, &visit);
}

int64_t kn_norm_item(const kn_task_range *range, int64_t index) {
    const kn_norm_plan *plan = (const kn_norm_plan *)range->run->plan;
    return plan->parts > 1 ? range->end - 1 - (index - range->begin) : index;
}
