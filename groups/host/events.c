/* Notices changes of leader and of configuration by comparing with the last drain. */
#include "groups/host/events.h"

#include "base/message.h"
#include "groups/host/parts.h"
#include "groups/host/replica.h"

void events_add(struct replica *replica, Flotilla__Peer__V1__EventKind kind, uint64_t term,
                uint64_t subject)
{
    struct platform *platform = replica->host->platform;
    struct event_log *log = &replica->events;
    log->ring[log->count++ % EVENTS_KEPT] =
        (struct logged_event){kind, platform->wall_ms(platform), term, subject};
}

void events_review(struct replica *replica, const struct raft_status *status)
{
    struct event_log *log = &replica->events;
    if (status->leader_node_id != log->leader_node_id) {
        log->leader_node_id = status->leader_node_id;
        events_add(replica, FLOTILLA__PEER__V1__EVENT_KIND__EVENT_KIND_LEADER, status->term,
                   status->leader_node_id);
    }
    uint64_t index = raft_get_config(replica->raft)->index;
    /* What it finds at a start is no news. */
    if (index != log->configuration_index && log->count > 0) {
        events_add(replica, FLOTILLA__PEER__V1__EVENT_KIND__EVENT_KIND_CONFIGURATION, status->term,
                   index);
    }
    log->configuration_index = index;
}

void events_describe(const struct replica *replica, Flotilla__Peer__V1__ReplicaStatus *out,
                     struct arena *arena)
{
    const struct event_log *log = &replica->events;
    out->events = ARENA_ARRAY(arena, Flotilla__Peer__V1__Event *, EVENTS_KEPT);
    for (size_t i = log->count - MIN(log->count, EVENTS_KEPT); i < log->count; i++) {
        const struct logged_event *logged = &log->ring[i % EVENTS_KEPT];
        Flotilla__Peer__V1__Event *event =
            message_create(&flotilla__peer__v1__event__descriptor, arena);
        event->kind = logged->kind;
        event->wall_ms = logged->wall_ms;
        event->term = logged->term;
        event->subject = logged->subject;
        out->events[out->n_events++] = event;
    }
}
