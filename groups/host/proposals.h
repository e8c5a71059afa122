/* Turns writes into entries, and has groups take turns at it.
 *
 * A loop's groups share its links, the log and a state worker, each of which serves in order. So
 * while another group is in use, a leader lets only its share of bytes be on their way through
 * them. Its further writes wait here, in order, where they hold nobody else up.
 *
 * An entry that is a whole share by itself still delays all that come behind it, and so do the
 * flushes that it causes. So the group's next such entry waits for a pause, which the neighbours
 * earn by their use: it is short beside a few requests, and ends early once many have been served.
 * `large_write_bytes_per_second` bounds its length. */
#pragma once

#include "groups/host/tasks.h"

/* One loop's: when a group other than the latest was last in use. */
struct sharing {
    uint64_t latest_group_id;
    uint64_t latest_until_ms;
    uint64_t other_until_ms;
    uint64_t use_count; /* Of all groups. */
};

/* The replica has a request, or entries from its leader. */
void proposals_note_use(struct replica *replica);
void proposals_note_applied(struct replica *replica, const struct raft_entry *entry);

/* Whether a write for the replica must go to proposals_hold(), with its payload as the query. */
bool proposals_must_wait(const struct replica *replica, size_t payload_bytes);

/* Each takes a task whose `write` is set, and answers it sooner or later. */
void proposals_make(struct task *task, struct slice payload, uint64_t due_ms);
void proposals_hold(struct task *task, uint64_t due_ms);

/* Before each drain: makes those whose turn has come. */
void proposals_release(struct replica *replica);

/* When the replica must be drained again for that, or TIMER_NEVER. */
uint64_t proposals_get_due_ms(const struct replica *replica);
