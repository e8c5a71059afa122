/* Follows one keyspace under test and copies it to another, one page at a time, so that a test can
 * do anything between two pages. */
#pragma once

#include "groups/machines/kv/kv_marks.h"
#include "tests/support/rng.h"
#include "tests/unit/machines/shard_set.h"

/* A cut, or whole transactions. */
struct copied_run {
    KvFeedQuery *query; /* NULL between runs. */
    struct shard *source;
    uint64_t after_revision;
    uint64_t revision;
    uint32_t piece;
    ProtobufCBinaryData last_key;
    VECTOR(const KvCopiedChange *) rows;
};

struct set_copier {
    struct shard_set *from;
    struct shard_set *to;
    struct rng *rng;
    /* May be NULL. Is shown each run that has been read to its end. */
    void (*see_run)(const struct copied_run *run);

    struct arena arena;
    uint64_t id;
    uint64_t run_count;
    struct kv_marks cursor; /* Revision zero needs a cut. */
    struct copied_run run;
    uint64_t reshaping_id; /* Of `to`, when the run began. */
    VECTOR(KvControl *) sent;

    size_t referral_count;
    size_t compacted_count; /* Not of cuts, which a merge ends too. */
    size_t piece_count;
};

/* Also as after a crash: it claims every shard, and goes on from the latest note. */
void set_copier_start(struct set_copier *copier);
void set_copier_free(struct set_copier *copier);

void set_copier_step(struct set_copier *copier);
/* An earlier copy arrives once more. */
void set_copier_repeat(struct set_copier *copier);
/* Steps until the cursor has reached every shard's revision. */
void set_copier_catch_up(struct set_copier *copier);
