/* What the machines really did, which is what the feed has to say.
 *
 * The first replica to apply an entry is overheard: each write of a key, and the outcome of each
 * operation on a log. Nothing here is read from the history that the feed itself is served from. */
#pragma once

#include "base/vector.h"
#include "groups/machines/kv/key_layout.h"
#include "tests/sim/scenario.h"

struct sim;
struct sim_node;

struct key_change {
    uint64_t serial; /* Counts the changes and records of all groups. */
    uint64_t applied_us;
    uint64_t time_ms;
    uint64_t revision;
    uint64_t version; /* Zero for a deletion. */
    uint64_t create_revision;
    uint64_t lease;
    struct slice value;
};

struct key_story {
    struct slice key;
    VECTOR(struct key_change) changes;
};

/* A time in which one shard had one range. */
struct tenure {
    uint64_t group_id;
    struct key_span range;
    uint64_t first_revision;
    uint64_t last_revision;
    uint64_t lost_revision; /* The shard has given up its changes through this one. */
};

/* Wall clocks jump, and then a time names no one place in a history. */
struct time_order {
    uint64_t last_ms;
    bool is_broken;
};

/* When each machine last installed a snapshot of a log group, or of any shard of a keyspace. */
struct install_times {
    uint64_t latest_us[SIM_MAX_MACHINES];
};

struct keyspace_story {
    struct key_layout layout;
    VECTOR(struct key_story) keys; /* As they first appeared. */
    VECTOR(struct tenure) tenures;
    struct time_order times;
    struct install_times installs;
    bool is_sealed; /* A client has been told so, and so no key may be put. */
};

struct log_record {
    uint64_t serial;
    uint64_t applied_us;
    uint64_t time_ms;
    struct slice data;
    size_t index_count; /* Of the changes of the index before it. */
    bool ends_proposal;
};

struct index_change {
    uint64_t offset; /* Of the first record under it. */
    struct slice hash;
    struct slice blob;
    bool is_delta;
};

struct known_checkpoint {
    uint64_t next_offset;
    struct slice sha256;
};

struct log_story {
    VECTOR(struct log_record) records; /* By offset. */
    VECTOR(struct index_change) indexes;
    VECTOR(struct known_checkpoint) checkpoints; /* The last is the present one. */
    uint64_t oldest_offset;
    uint64_t lost_offset; /* The highest that it has been with no checkpoint to stand in. */
    struct time_order times;
    struct install_times installs;
    bool is_sealed;
};

struct chronicle *chronicle_create(void);
void chronicle_destroy(struct chronicle *chronicle);

/* The serial that the next change or record will have. */
uint64_t chronicle_get_serial(const struct sim *sim);

/* Empty until something is applied. They last as long as the chronicle, but their vectors move. */
struct keyspace_story *chronicle_get_keyspace(struct sim *sim, uint64_t keyspace_id);
struct log_story *chronicle_get_log(struct sim *sim, uint64_t group_id);

void chronicle_note_install(struct sim_node *node, uint64_t group_id);

/* Zero unless its shard was split off another. */
uint64_t tenure_get_parent_id(const struct sim *sim, const struct tenure *tenure);

/* The key's place in `keys`, or their count if it was never written. */
size_t keyspace_story_find(const struct keyspace_story *story, struct slice key);

/* The hash of the index after this many changes, which is all zero for none. */
struct slice log_story_get_hash(const struct log_story *story, size_t index_count);

uint64_t log_story_get_checkpoint_offset(const struct log_story *story, uint64_t if_none);

/* Whether the log has ever had this checkpoint. */
bool log_story_has_digest(const struct log_story *story, uint64_t next_offset, struct slice sha256);
bool log_story_has_checkpoint(const struct log_story *story, uint64_t next_offset,
                              struct slice bytes);
