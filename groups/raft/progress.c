/* The only place where a follower's progress changes. */
#include "groups/raft/progress.h"

#include "base/assert.h"
#include "base/macros.h"

void raft_progress_reset(struct raft_progress *progress, uint64_t next_index)
{
    raft_window_free(&progress->window);
    *progress = (struct raft_progress){.next_index = next_index};
}

void raft_progress_rewind(struct raft_progress *progress, uint64_t index, bool known_to_hold)
{
    raft_window_free(&progress->window);
    progress->attempt++;
    progress->next_index = MAX(index, progress->match_index) + 1;
    progress->probing = !known_to_hold || index < progress->match_index;
    progress->probe_due = progress->probing;
    progress->behind_base &= progress->probing;
}

void raft_progress_forget(struct raft_progress *progress, uint64_t index)
{
    progress->match_index = 0;
    raft_progress_forget_held(progress);
    raft_progress_rewind(progress, index, false);
}

void raft_progress_forget_held(struct raft_progress *progress)
{
    progress->held = (struct raft_held){0};
}

void raft_progress_await_snapshot(struct raft_progress *progress, uint64_t base_index)
{
    raft_progress_rewind(progress, base_index, false);
    progress->probe_due = false;
    progress->behind_base = true;
}

bool raft_progress_record_ack(struct raft_progress *progress, uint64_t durable_index,
                              uint64_t accepted_index)
{
    ASSERT(durable_index <= accepted_index);
    if (progress->probing && accepted_index + 1 >= progress->next_index) {
        progress->probing = false;
        progress->probe_due = false;
        progress->behind_base = false;
        progress->next_index = accepted_index + 1;
    }
    if (durable_index <= progress->match_index) {
        return false;
    }
    progress->match_index = durable_index;
    progress->next_index = MAX(progress->next_index, durable_index + 1);
    progress->advanced = true;
    raft_window_confirm(&progress->window, durable_index);
    return true;
}

bool raft_progress_record_held(struct raft_progress *progress, struct raft_held held)
{
    bool rises = held.index > progress->held.index;
    if (rises) {
        progress->held = held;
    }
    return rises;
}

bool raft_progress_is_stale_rejection(const struct raft_progress *progress, uint64_t attempt,
                                      uint64_t rejected_index)
{
    return attempt != progress->attempt || rejected_index <= progress->match_index ||
           rejected_index >= progress->next_index;
}

void raft_progress_check_stall(struct raft_progress *progress)
{
    bool waiting = progress->match_index + 1 < progress->next_index;
    progress->probe_due |= progress->probing || (waiting && !progress->advanced);
    progress->advanced_before = progress->advanced;
    progress->advanced = false;
}

bool raft_progress_take_probe(struct raft_progress *progress)
{
    bool due = progress->probe_due;
    progress->probe_due = false;
    return due;
}

struct raft_batch raft_progress_send(struct raft_progress *progress, struct raft_batch batch,
                                     struct raft_room room)
{
    ASSERT(!progress->probing && batch.entries[0]->index == progress->next_index);
    struct raft_batch sent = raft_window_add(&progress->window, batch, room);
    progress->next_index += sent.count;
    return sent;
}
