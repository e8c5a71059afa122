/* The interface between the host and a group's state machine.
 *
 * A machine runs on its loop's state worker, never on the loop, so it may block on its store. It is
 * deterministic to the byte: after save(), what its view holds depends only on its settings and the
 * entries applied, not on when it was saved, reopened or queried. That lets the host hash and copy
 * any group's state without knowing its kind. Work for one entry or query is bounded, because the
 * loop's other groups wait meanwhile. */
#pragma once

#include "base/arena.h"
#include "flotilla/disk/v1/group.pb-c.h"
#include "groups/common/identity.h"
#include "groups/common/status.h"
#include "groups/raft/entry.h"
#include "storage/log_store.h"
#include "storage/state_store.h"

#define MACHINE_NO_DEADLINE UINT64_MAX

enum {
    MACHINE_PAYLOAD_VERSION = 1, /* Of the commands that this build proposes and applies. */
    MACHINE_HOST_KEY_PREFIX = 0, /* State keys that start with this byte are the host's. */
    MACHINE_MAX_RESULT_BYTES = 5 * 1024 * 1024,
};

/* Lives as long as the machine. */
struct machine_context {
    uint64_t group_id;
    struct slice settings; /* GroupOrigin.settings. */
    struct state_view *state;
    struct log_store *log_store; /* With `log`, the group's own entries: see stored_entries.h. */
    struct log_id log;
    /* If it reads its own log: the last entries applied, which the store may not have yet. */
    struct raft_entries unsynced;
    struct arena *scratch; /* Reset after each call into the machine. */
    /* The catalog tells every loop of its changes: the bytes reach host_observer, in order, before
     * any reply that follows from them. At most MACHINE_MAX_RESULT_BYTES at a time. */
    void (*announce)(const struct machine_context *context, struct slice notice);
};

struct machine_result {
    struct status status; /* Starts as success. */
    struct buffer body;   /* Starts empty. */
    /* Starts as the entry being applied, or for a query the last one applied. A repeated request
     * sets it to the entry that took effect. */
    struct position position;
    /* False if nobody waits here, as on a follower: the body may then be left out. */
    bool wanted;
};

struct machine_summary {
    /* When, on the group's clock, the leader should propose a RAFT_ENTRY_TICK. A tick that leaves
     * work undone leaves this in the past, and gets another. */
    uint64_t deadline_ms;
    /* The oldest entry that the machine may still read, or UINT64_MAX for none. */
    uint64_t retained_index;
    uint64_t item_count; /* Keys or records. */
    uint64_t item_bytes;
};

/* The first member of every machine's own struct. */
struct machine {
    const struct machine_type *type;
};

/* The making of a new group's first state out of its parent's. It needs no machine and no view, so
 * it may run on any thread. */
struct machine_heir {
    uint64_t group_id;
    struct slice settings; /* Its own GroupOrigin.settings. */
    /* From state_store_cut_group() on the parent. It stays the caller's. */
    struct engine_cursor *cut;
    /* Takes a row of the new group's view, borrowed for the call. Each key comes once, in no
     * particular order, and none is the host's. */
    void (*put)(struct machine_heir *heir, struct slice key, struct slice value);

    /* The machine's own; they start as zero. The caller frees `progress` when it stops. */
    struct buffer progress;
    uint64_t clock_ms;        /* When it is done, the parent's clock at the hand-over. */
    uint32_t payload_version; /* And the latest that its rows need, if that is above 1. */
};

enum machine_inheritance {
    MACHINE_INHERITANCE_GOES_ON,
    MACHINE_INHERITANCE_DONE,
    /* The cut does not show the hand-over, and no row was put. */
    MACHINE_INHERITANCE_TOO_EARLY, /* A later cut may. */
    MACHINE_INHERITANCE_TOO_LATE,  /* No later cut will. */
};

struct machine_type {
    bool reads_own_log;
    /* Loads the machine from its view, which is empty for a new group. */
    struct machine *(*open)(const struct machine_context *context);
    void (*close)(struct machine *machine);
    /* For RAFT_ENTRY_COMMAND. A command that makes no sense is refused alike on every replica. */
    void (*apply)(struct machine *machine, const struct raft_entry *entry,
                  struct machine_result *result);
    /* For RAFT_ENTRY_TICK: expiry, retention and compaction up to the entry's clock_ms. */
    void (*tick)(struct machine *machine, const struct raft_entry *entry);
    /* For the first entry of a lineage that a recovery began, which follows all that was kept and
     * comes before any command. `configuration->recovered` has the ancestry. May be NULL. */
    void (*recover)(struct machine *machine, const struct raft_entry *entry,
                    const Flotilla__Disk__V1__Configuration *configuration);
    /* Changes nothing. `clock_ms` is the group's clock now, for showing the time left. */
    void (*query)(struct machine *machine, struct slice query, uint64_t clock_ms,
                  struct machine_result *result);
    /* May be NULL. Calls state_expect() for rows that a coming command or query is likely to read,
     * and does nothing else. Its bytes are unchecked, and may be of a later payload version. */
    void (*foresee)(struct machine *machine, struct slice command);
    /* Puts whatever the machine holds only in memory into its view, which is about to be written
     * down, and lets go of caches: the group may now stay idle for long. */
    void (*save)(struct machine *machine);
    /* Cheap: called after every run of entries. */
    struct machine_summary (*summarize)(const struct machine *machine);
    /* NULL for a kind that never splits. Reads on in the cut for about `max_bytes`, and puts at
     * most a few times that. Every cut that shows the hand-over gives the same rows and clock. */
    enum machine_inheritance (*inherit)(struct machine_heir *heir, size_t max_bytes);
};

extern const struct machine_type catalog_machine_type;
extern const struct machine_type kv_machine_type;
extern const struct machine_type log_machine_type;

/* NULL for a kind that this build does not know. */
const struct machine_type *machine_find_type(Flotilla__Disk__V1__GroupKind kind);
