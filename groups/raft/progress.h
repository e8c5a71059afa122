/* What a leader knows of one follower's log, and where it sends next.
 *
 * While streaming, entries go out ahead of their acknowledgements, up to the window. While probing,
 * only empty appends do, until one shows where the two logs agree. The leader's base is the
 * earliest place to probe, and a follower that fails there needs a snapshot. */
#pragma once

#include "groups/raft/message.h"
#include "groups/raft/window.h"

struct raft_progress {
    uint64_t match_index; /* Durable there. Falls only if forgotten; stays below next_index. */
    struct raft_held held;
    uint64_t next_index; /* Above the leader's base. */
    uint64_t attempt;    /* Tells rejections of what is in flight from those already dealt with. */
    struct raft_window window;
    bool probing;
    bool probe_due;
    bool behind_base;     /* Implies probing. */
    bool advanced;        /* Since the last heartbeat. */
    bool advanced_before; /* In the interval before that. */
};

/* Starts a term by streaming, since most followers are where their new leader is. */
void raft_progress_reset(struct raft_progress *progress, uint64_t next_index);

/* Gives up on what is in flight and goes on after `index`: by streaming if the follower is known
 * to hold that entry, and otherwise by probing it. */
void raft_progress_rewind(struct raft_progress *progress, uint64_t index, bool known_to_hold);

/* Forgets all that the follower has said of its log, and probes it at `index`. */
void raft_progress_forget(struct raft_progress *progress, uint64_t index);

/* The follower has restarted. */
void raft_progress_forget_held(struct raft_progress *progress);

/* The follower lacks the entry at the base: probes there once a heartbeat until it has it. */
void raft_progress_await_snapshot(struct raft_progress *progress, uint64_t base_index);

/* Returns whether match_index rose. */
bool raft_progress_record_ack(struct raft_progress *progress, uint64_t durable_index,
                              uint64_t accepted_index);

/* Returns whether `held` rose. It frees no room in the window. */
bool raft_progress_record_held(struct raft_progress *progress, struct raft_held held);

bool raft_progress_is_stale_rejection(const struct raft_progress *progress, uint64_t attempt,
                                      uint64_t rejected_index);

/* Call once a heartbeat. Asks for a probe if the follower has got no further. The probe queues
 * behind the appends, so it is rejected, and they are sent again, only if one was really lost. */
void raft_progress_check_stall(struct raft_progress *progress);

/* Returns whether a probe is to be sent now. */
bool raft_progress_take_probe(struct raft_progress *progress);

/* Puts the start of `batch` in flight, and returns that part. */
struct raft_batch raft_progress_send(struct raft_progress *progress, struct raft_batch batch,
                                     struct raft_room room);
