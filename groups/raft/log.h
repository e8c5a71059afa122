/* A replica's log as the core sees it: the term of every entry, and the newest entries themselves.
 *
 *      base            evicted                     last
 *       |  only on disk   |        in memory         |
 *
 * Only entries that are committed and durable are evicted, so whatever may yet be written or
 * truncated is in memory. */
#pragma once

#include "groups/raft/raft.h"
#include "groups/raft/window.h"

struct raft_term_start {
    uint64_t index;
    uint64_t term;
};

struct raft_log {
    uint64_t base_index;
    struct raft_base evicted; /* The entry before the first one in memory. */
    uint64_t last_index;
    uint64_t commit_index;  /* At most last_index. */
    uint64_t durable_index; /* At most last_index. */
    uint64_t applied_index; /* At most commit_index, and under the durable policy durable_index. */

    VECTOR(struct raft_term_start) terms; /* Rising; the first covers the base. */
    struct raft_entries slots;            /* The first `spent_slots` are no longer in use. */
    size_t spent_slots;

    /* Of the entries in memory. */
    size_t bytes;
    size_t unsynced_bytes;
    size_t unapplied_bytes;
};

/* The two indexes run ahead of last_index until the stored entries are appended. */
void raft_log_init(struct raft_log *log, const struct raft_base *base, uint64_t commit_index,
                   uint64_t applied_index);
void raft_log_free(struct raft_log *log);

struct raft_base raft_log_get_last(const struct raft_log *log);

/* `index` is from the base through the last entry. */
uint64_t raft_log_get_term(const struct raft_log *log, uint64_t index);

/* For an entry of the current leader's: what lies below the base is committed, and so the same. */
bool raft_log_holds(const struct raft_log *log, uint64_t index, uint64_t term);

/* Zero if it is not in memory. */
uint64_t raft_log_find_chain(const struct raft_log *log, uint64_t index);

/* The last index up to `index` whose term is at most `term`, or failing that the base. */
uint64_t raft_log_skip_later_terms(const struct raft_log *log, uint64_t index, uint64_t term);

/* The entries from `index` on; none if that one is not in memory. Valid until the log changes. */
struct raft_batch raft_log_view(const struct raft_log *log, uint64_t index);

/* Takes over the caller's reference. */
void raft_log_append(struct raft_log *log, struct raft_entry *entry);

/* Removes the entries from `index` on, none of which is committed. */
void raft_log_truncate(struct raft_log *log, uint64_t index);

void raft_log_mark_durable(struct raft_log *log, uint64_t index);
void raft_log_mark_applied(struct raft_log *log, uint64_t index);

/* Evicts applied entries through `unneeded_index`, then more of them while they take more than
 * `max_applied_bytes`, then others while those take more than `max_unapplied_bytes`. */
void raft_log_evict(struct raft_log *log, uint64_t unneeded_index, size_t max_applied_bytes,
                    size_t max_unapplied_bytes);

void raft_log_trim(struct raft_log *log, uint64_t base_index);

/* Frees the room for entries if none is in memory. */
void raft_log_shrink(struct raft_log *log);
