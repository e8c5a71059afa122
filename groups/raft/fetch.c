/* Brings evicted entries back from the disk, for slow followers and for the state machine.
 * Each fetch asks for what its taker has room for, and is used up by the drain after it arrives. */
#include "groups/raft/replica.h"

void raft_supply_entries(struct raft *raft, uint64_t now_ms, const struct raft_entries *entries)
{
    struct raft_fetching *fetching = &raft->fetching;
    ASSERT(fetching->open.first_index != 0 && entries->count > 0);
    raft->now_ms = now_ms;
    raft_fetch_release_lent(raft);
    uint64_t index = fetching->open.first_index;
    for (size_t i = 0; i < entries->count && index <= fetching->open.last_index; i++, index++) {
        ASSERT(entries->items[i]->index == index);
        VECTOR_PUSH(&fetching->supplied, raft_entry_retain(entries->items[i]));
    }
    fetching->open = (struct raft_fetch){0};
}

struct raft_batch raft_fetch_view(const struct raft *raft, uint64_t index)
{
    const struct raft_entries *supplied = &raft->fetching.supplied;
    if (supplied->count > 0 && index >= supplied->items[0]->index) {
        size_t skipped = index - supplied->items[0]->index;
        if (skipped < supplied->count) {
            return (struct raft_batch){supplied->items + skipped, supplied->count - skipped};
        }
    }
    return raft_log_view(&raft->log, index);
}

void raft_fetch_release_lent(struct raft *raft)
{
    if (raft->fetching.lent) {
        raft_entries_free(&raft->fetching.supplied);
        raft->fetching.lent = false;
    }
}

/* This replica's own row stands for its state machine. */
static struct raft_fetch plan_fetch(const struct raft *raft, const struct raft_peer *taker)
{
    uint64_t index = 0;
    struct raft_room room = {0};
    if (taker == raft->self) {
        index = raft->handed_index + 1;
        room = raft_get_apply_room(raft);
    } else if (raft->role == RAFT_LEADER && taker->is_member) {
        index = taker->progress.next_index;
        room = raft_leader_get_room(raft, taker);
    }
    if (room.entries == 0 || index > raft->log.evicted.index) {
        return (struct raft_fetch){0};
    }
    uint64_t count = MIN(raft->log.evicted.index - index + 1, room.entries);
    return (struct raft_fetch){index, index + count - 1, room.bytes};
}

struct raft_fetch raft_fetch_drain(struct raft *raft)
{
    struct raft_fetching *fetching = &raft->fetching;
    fetching->lent = fetching->supplied.count > 0;
    if (fetching->open.first_index != 0) {
        return (struct raft_fetch){0};
    }
    for (size_t i = 0; i < raft->peer_count && fetching->open.first_index == 0; i++) {
        fetching->turn %= raft->peer_count;
        fetching->open = plan_fetch(raft, raft->peers[fetching->turn++]);
    }
    return fetching->open;
}
