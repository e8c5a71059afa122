/* A keyspace under test, whose shards split and merge on command and share one clock. */
#pragma once

#include "base/vector.h"
#include "tests/unit/machines/kv_feed_support.h"

struct set_member {
    struct shard *shard;
    struct shard *parent;
    uint64_t group_id;
    bool merged; /* It is kept for its history. */
};

struct shard_set {
    struct shard_options options;
    VECTOR(struct set_member) members;
    uint64_t reshaping_id;
};

/* Returns its one shard. */
struct shard *shard_set_open(struct shard_set *set, struct shard_options options);
void shard_set_close(struct shard_set *set);

struct shard *shard_set_find(struct shard_set *set, struct slice sort_key);
struct shard *shard_set_find_key(struct shard_set *set, const char *key);
/* In order of range. NULL gives the first, and follows the last. */
struct shard *shard_set_get_next(struct shard_set *set, struct shard *shard);
#define SHARD_SET_FOREACH(each, set)                                            \
    for (struct shard * (each) = shard_set_get_next(set, NULL); (each) != NULL; \
         (each) = shard_set_get_next(set, each))

/* The shard that `referrer` means. */
struct shard *shard_set_find_referred(struct shard_set *set, const struct shard *referrer,
                                      const KvReferral *referral);

/* Returns the child. The parent keeps its rows until it next splits or merges, or time passes. */
struct shard *shard_set_split(struct shard_set *set, struct slice at);
/* False if the keeper aborted, and the donor thawed. */
bool shard_set_merge(struct shard_set *set, struct shard *donor, struct shard *keeper);

void shard_set_pass_time(struct shard_set *set, uint64_t elapsed_ms);

/* A test that takes a set, which it opens and which is closed after it. */
#define SHARD_SET_TEST(name)                        \
    static void play_##name(struct shard_set *set); \
    static void name(void **state)                  \
    {                                               \
        (void)state;                                \
        struct shard_set set = {0};                 \
        play_##name(&set);                          \
        shard_set_close(&set);                      \
    }                                               \
    static void play_##name(struct shard_set *set)
