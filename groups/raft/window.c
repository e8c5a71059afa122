/* Counts the entries and bytes that are in flight. */
#include "groups/raft/window.h"

#include "base/assert.h"

struct raft_room raft_window_get_room(const struct raft_window *window, struct raft_room limit)
{
    if (window->entries >= limit.entries || window->bytes >= limit.bytes) {
        return (struct raft_room){0};
    }
    return (struct raft_room){limit.entries - window->entries, limit.bytes - window->bytes};
}

struct raft_batch raft_window_add(struct raft_window *window, struct raft_batch batch,
                                  struct raft_room room)
{
    ASSERT(batch.count > 0);
    size_t count = 1;
    size_t bytes = raft_entry_get_bytes(batch.entries[0]);
    while (count < batch.count && count < room.entries &&
           bytes + raft_entry_get_bytes(batch.entries[count]) <= room.bytes) {
        bytes += raft_entry_get_bytes(batch.entries[count++]);
    }
    const struct raft_entry *last = batch.entries[count - 1];
    VECTOR_PUSH(&window->flights, (struct raft_flight){last->index, last->chain, count, bytes});
    window->entries += count;
    window->bytes += bytes;
    return (struct raft_batch){batch.entries, count};
}

void raft_window_confirm(struct raft_window *window, uint64_t index)
{
    struct raft_flight *flights = window->flights.items;
    size_t landed = 0;
    for (; landed < window->flights.count && flights[landed].last_index <= index; landed++) {
        window->entries -= flights[landed].entries;
        window->bytes -= flights[landed].bytes;
    }
    if (landed > 0) {
        window->flights.count -= landed;
        memmove(flights, flights + landed, window->flights.count * sizeof(*flights));
    }
}

uint64_t raft_window_find_chain(const struct raft_window *window, uint64_t index)
{
    VECTOR_FOREACH (flight, &window->flights) {
        if (flight->last_index >= index) {
            return flight->last_index == index ? flight->last_chain : 0;
        }
    }
    return 0;
}

void raft_window_free(struct raft_window *window)
{
    free(window->flights.items);
    *window = (struct raft_window){0};
}
