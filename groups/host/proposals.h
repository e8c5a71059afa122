/* Turns writes into entries, and has groups take turns at it.
 *
 * A loop's groups share its links, the log and a state worker, each of which serves in order. So
 * while another group is in use, a leader lets only its share of bytes be on their way through
 * them. Its further writes wait here, in order, where they hold nobody else up. */
#pragma once

#include "groups/host/tasks.h"

/* One loop's: when a group other than the latest was last in use. */
struct sharing {
    uint64_t latest_group_id;
    uint64_t latest_until_ms;
    uint64_t other_until_ms;
};

/* The replica has a request, or entries from its leader. */
void proposals_note_use(const struct replica *replica);

/* Whether a write for the replica must go to proposals_hold(), with its payload as the query. */
bool proposals_must_wait(const struct replica *replica);

/* Each takes a task whose `write` is set, and answers it sooner or later. */
void proposals_make(struct task *task, struct slice payload, uint64_t due_ms);
void proposals_hold(struct task *task, uint64_t due_ms);

/* Before each drain: makes those whose turn has come. */
void proposals_release(struct replica *replica);
