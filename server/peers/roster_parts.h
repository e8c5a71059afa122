/* What the files of the roster share. Its functions need the lock. */
#pragma once

#include <pthread.h>

#include "base/containers.h"
#include "server/peers/roster.h"

struct roster_entry {
    struct contact contact;
    uint64_t incarnation;
    uint64_t revision; /* Zero unless it is in the catalog. */
    enum standing standing;
    struct pin_set pins;

    uint64_t introduced_revision; /* Zero unless the next field counts. */
    struct pin introduced_pin;

    /* The process that runs as the node. Each has a tenure of its own. */
    uint64_t process_id;
    uint64_t tenure;
    uint64_t heard_ms;
    size_t stream_count;
    size_t link_count;
    UT_hash_handle hh;
};

struct roster {
    pthread_mutex_t lock;
    uint64_t cluster_id;
    uint64_t node_id;
    uint64_t process_id;
    size_t loop_count;
    struct roster_entry *entries; /* Retired nodes stay, so that their keys stay known. */
    uint64_t highest_id;          /* In the catalog. */
    uint64_t last_tenure;
    size_t introduction_count;
    VECTOR(struct roster_watcher *) watchers;
};

struct roster_entry *roster_find_node(const struct roster *roster, uint64_t node_id);
struct roster_entry *roster_find_or_add(struct roster *roster, uint64_t node_id);

/* Wakes the loops. Unless `entry` is NULL, they dial it at once if they have no link. */
void roster_spread_news(struct roster *roster, struct roster_entry *entry);
