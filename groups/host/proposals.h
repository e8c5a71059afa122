/* Turns writes into entries, and has groups take turns at it.
 *
 * A loop's groups share its links, the log and a state worker, each of which serves in order. So
 * while another group is in use, a leader lets only its share of bytes be on their way through
 * them. Its further writes wait here, in order, where they hold nobody else up.
 *
 * An entry that is a whole share by itself is large. It still delays all that come behind it, and
 * so do the flushes that it causes. So the group's next large entry waits for a lull in the loop's
 * small requests, until many have had their turn, or for as long as the tuning allows. The
 * group's own small writes pass it meanwhile: one may renew a lease, or be a step of a split. */
#pragma once

#include "groups/host/tasks.h"

/* One loop's. */
struct sharing {
    /* When a group other than the latest was last in use. */
    uint64_t latest_group_id;
    uint64_t latest_until_ms;
    uint64_t other_until_ms;

    uint64_t small_count;  /* Of small requests and appends that have ended. */
    size_t serving_count;  /* Of small requests that have yet to. */
    uint64_t lull_from_ms; /* Unless another comes. */
};

/* The replica has a request. */
void proposals_note_use(const struct replica *replica);
/* It has entries from its leader. */
void proposals_note_append(const struct replica *replica, const struct raft_message *message);
void proposals_note_applied(struct replica *replica, const struct raft_entry *entry);

/* A read or a small write is being served, until its task is freed. */
void proposals_begin_small(struct task *task);
void proposals_end_small(const struct task *task);

/* Whether a write for the replica must go to proposals_hold(), with its payload as the query. */
bool proposals_must_wait(const struct replica *replica, size_t payload_bytes);

/* Each takes a task whose `write` is set, and answers it sooner or later. */
void proposals_make(struct task *task, struct slice payload, uint64_t due_ms);
void proposals_hold(struct task *task, uint64_t due_ms);

/* Before each drain: makes those whose turn has come. */
void proposals_release(struct replica *replica);

/* When the replica must be drained again for that, or TIMER_NEVER. */
uint64_t proposals_get_due_ms(const struct replica *replica);
