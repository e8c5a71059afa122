/* One entry of a Raft log, and the run: the encoding of consecutive entries on disk and wire. */
#pragma once

#include <stdatomic.h>

#include "base/buffer.h"
#include "base/vector.h"

/* The numbers are stored: add, never renumber. */
enum raft_entry_kind {
    RAFT_ENTRY_TERM_START = 1, /* A leader's first entry. No body; payload version 0. */
    RAFT_ENTRY_COMMAND = 2,    /* The body is for the state machine. */
    RAFT_ENTRY_TICK = 3,       /* Lets the state machine act on the time. No body. */
    RAFT_ENTRY_HASH = 4,       /* Each replica hashes its state here. A scrub's has a body. */
    RAFT_ENTRY_CONFIG = 5,     /* The body is a flotilla.disk.v1.Configuration. */

    RAFT_LAST_ENTRY_KIND = RAFT_ENTRY_CONFIG
};

enum { RAFT_MAX_BODY_BYTES = 5 * 1024 * 1024 };

/* Immutable once made, and shared between threads by its count of references. */
struct raft_entry {
    atomic_uint references;
    enum raft_entry_kind kind;
    uint32_t payload_version;
    uint32_t body_crc; /* CRC-32C, made where the entry was proposed. */
    uint64_t index;
    uint64_t term;
    uint64_t clock_ms; /* The group's clock: see raft_read_clock(). Never falls along a log. */
    uint64_t wall_ms;  /* The leader's Unix time. For people; nothing is decided by it. */
    uint64_t previous_chain;
    uint64_t chain; /* A hash of every field above but the count, and of the body's size. */
    size_t body_size;
    uint8_t body[];
};

/* Holds one reference to each of its entries. Zero is an empty list. */
struct raft_entries {
    struct raft_entry **items;
    size_t count;
    size_t capacity;
};

/* Copies `header` and `body`, and works out the chain value. The caller gets the one reference. */
struct raft_entry *raft_entry_create(const struct raft_entry *header, struct slice body);

struct raft_entry *raft_entry_retain(struct raft_entry *entry);
void raft_entry_release(struct raft_entry *entry);
/* Releases the entries and the list, leaving it empty. */
void raft_entries_free(struct raft_entries *entries);

/* Recomputes the body's CRC and the chain value. */
bool raft_entry_is_intact(const struct raft_entry *entry);

static inline struct slice raft_entry_get_body(const struct raft_entry *entry)
{
    return slice_make(entry->body, entry->body_size);
}

/* What the entry counts for in every bound on bytes. */
static inline size_t raft_entry_get_bytes(const struct raft_entry *entry)
{
    return sizeof(*entry) + entry->body_size;
}

enum raft_decoding { RAFT_DECODED, RAFT_MALFORMED, RAFT_LATER_VERSION };

/* Appends one or more consecutive entries to `run`. */
void raft_run_encode(struct raft_entry *const *entries, size_t count, struct buffer *run);

/* Adds the run's entries to `entries`, each checked against its CRC and chain value. Safe on any
 * input; adds nothing unless it succeeds. */
enum raft_decoding raft_run_decode(struct slice run, struct raft_entries *entries);
