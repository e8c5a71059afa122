/* Opens frames, fences their messages, and gives each to the loop and the part that it is for. */
#include <inttypes.h>

#include "base/fatal.h"
#include "base/logging.h"
#include "base/message.h"
#include "groups/host/parts.h"
#include "groups/host/replica.h"
#include "groups/host/tasks.h"

struct arrival {
    struct host *host;
    struct sender sender;
    struct peer *peer; /* NULL if the frame is this node's own. */
    bool relayed;
    struct arena scratch;
};

/* True if the message is for this loop; otherwise passes it on. */
static bool claim(struct arrival *arrival, size_t loop,
                  const Flotilla__Peer__V1__Envelope *envelope)
{
    struct host *host = arrival->host;
    if (loop == host->options.loop) {
        return true;
    }
    if (!arrival->relayed && loop < host->options.loop_count) {
        outbox_relay(host, loop, arrival->sender, envelope);
    }
    return false;
}

static bool is_for_a_survivor(const Flotilla__Peer__V1__Envelope *envelope)
{
    return envelope->body_case == FLOTILLA__PEER__V1__ENVELOPE__BODY_REQUEST &&
           envelope->request->kind == HOST_SURVIVOR;
}

static const struct group *find_addressee(const struct host *host,
                                          const Flotilla__Peer__V1__Envelope *envelope)
{
    const struct group *group = group_find(host, envelope->group_id);
    struct lineage lineage = {envelope->cluster_id, envelope->epoch};
    if (group != NULL && is_for_a_survivor(envelope)) {
        lineage.epoch = group->lineage.epoch;
    }
    return group != NULL && lineage_equal(group->lineage, lineage) ? group : NULL;
}

static bool has_later_version(const struct host *host, const struct raft_entries *entries)
{
    VECTOR_FOREACH (entry, entries) {
        if ((*entry)->payload_version > host->options.payload_version) {
            return true;
        }
    }
    return false;
}

static void take_raft_message(struct arrival *arrival, const Flotilla__Peer__V1__Envelope *envelope)
{
    struct host *host = arrival->host;
    struct replica *replica = group_get_running_replica(find_addressee(host, envelope));
    if (replica == NULL || !vetting_is_over(host)) {
        return;
    }
    struct raft_message message;
    struct raft_entries entries = {0};
    enum raft_decoding decoding = raft_message_decode(slice_from_field(envelope->raft),
                                                      &arrival->scratch, &message, &entries);
    if (decoding == RAFT_LATER_VERSION || has_later_version(host, &entries)) {
        raft_entries_free(&entries);
        fatal_stop(FATAL_VERSION,
                   "group %" PRIu64 ": node %" PRIu64
                   " sent an entry of a later version; start a later build",
                   envelope->group_id, arrival->sender.node_id);
    }
    if (decoding != RAFT_DECODED) {
        LOG_DEBUG("group %" PRIu64 ": dropped an unreadable message", envelope->group_id);
    } else if (message.type == RAFT_REINSTATE &&
               salvaged_bars_voting(host, replica->group->id, replica->recovery_count)) {
        LOG_DEBUG("group %" PRIu64 ": a salvaged replica stays suspended", envelope->group_id);
    } else if (message.entry_count == 0 || host_has_room_for_entries(host)) {
        replica_receive(replica, arrival->sender.node_id, &message);
    }
    raft_entries_free(&entries);
}

static void take_request(struct arrival *arrival, const Flotilla__Peer__V1__Envelope *envelope)
{
    struct host *host = arrival->host;
    const Flotilla__Peer__V1__Request *request = envelope->request;
    if (request->to_boot_id != host->boot_id) {
        return;
    }
    bool is_read = request->kind == HOST_READ || request->kind == HOST_STALE_READ ||
                   request->kind == HOST_LEASE_READ || request->kind == HOST_FOLLOW;
    if (arrival->peer == NULL || is_read || peers_admit_attempt(arrival->peer, request)) {
        tasks_serve(host, find_addressee(host, envelope), arrival->sender, request);
    }
}

static void take_heartbeat(struct arrival *arrival, const Flotilla__Peer__V1__Envelope *envelope)
{
    for (size_t loop = 0; loop < arrival->host->options.loop_count; loop++) {
        if (claim(arrival, loop, envelope)) {
            peers_hear_heartbeat(arrival->host, arrival->peer, envelope->heartbeat);
        }
    }
}

static void take_envelope(struct arrival *arrival, const Flotilla__Peer__V1__Envelope *envelope)
{
    struct host *host = arrival->host;
    bool own = arrival->peer == NULL;
    switch (envelope->body_case) {
    case FLOTILLA__PEER__V1__ENVELOPE__BODY_RAFT:
        if (claim(arrival, host_find_loop(host, envelope->group_id), envelope)) {
            take_raft_message(arrival, envelope);
        }
        break;
    case FLOTILLA__PEER__V1__ENVELOPE__BODY_SNAPSHOT:
        if (!own && claim(arrival, host_find_loop(host, envelope->group_id), envelope)) {
            snapshots_receive(host, find_addressee(host, envelope), arrival->sender.node_id,
                              slice_from_field(envelope->snapshot));
        }
        break;
    case FLOTILLA__PEER__V1__ENVELOPE__BODY_SCRUB:
        if (claim(arrival, host_find_loop(host, envelope->group_id), envelope)) {
            scrub_receive(find_addressee(host, envelope), arrival->sender.node_id,
                          slice_from_field(envelope->scrub));
        }
        break;
    case FLOTILLA__PEER__V1__ENVELOPE__BODY_REQUEST:
        if (claim(arrival, host_find_loop(host, envelope->group_id), envelope)) {
            take_request(arrival, envelope);
        }
        break;
    case FLOTILLA__PEER__V1__ENVELOPE__BODY_REPLY:
        if (envelope->reply->to_boot_id == host->boot_id &&
            claim(arrival, envelope->reply->loop, envelope)) {
            requests_take_reply(host, arrival->sender.node_id, envelope->reply);
        }
        break;
    case FLOTILLA__PEER__V1__ENVELOPE__BODY_HEARTBEAT:
        if (!own) {
            take_heartbeat(arrival, envelope);
        } else {
            peers_hear_heartbeat(host, NULL, envelope->heartbeat);
        }
        break;
    case FLOTILLA__PEER__V1__ENVELOPE__BODY_PULSE_OF_LOOP:
        if (own) {
            peers_hear_pulse(host, envelope->pulse_of_loop);
        }
        break;
    case FLOTILLA__PEER__V1__ENVELOPE__BODY_EXPOSE_GROUP_ID:
        if (own) {
            state_queue_expose(host, envelope->expose_group_id);
        }
        break;
    case FLOTILLA__PEER__V1__ENVELOPE__BODY_NOTICE:
        if (own) {
            vetting_hear_catalog(host);
            host->options.observer->hear(host->options.observer,
                                         slice_from_field(envelope->notice));
        }
        break;
    default:
        break;
    }
}

static bool is_for_the_catalog(const Flotilla__Peer__V1__Envelope *envelope)
{
    bool replicates = envelope->body_case == FLOTILLA__PEER__V1__ENVELOPE__BODY_RAFT ||
                      envelope->body_case == FLOTILLA__PEER__V1__ENVELOPE__BODY_SNAPSHOT ||
                      envelope->body_case == FLOTILLA__PEER__V1__ENVELOPE__BODY_SCRUB;
    return envelope->body_case == FLOTILLA__PEER__V1__ENVELOPE__BODY_HEARTBEAT ||
           ((replicates || is_for_a_survivor(envelope)) && envelope->group_id == CATALOG_GROUP_ID);
}

/* Silence would leave a write in doubt until its deadline. Without a lineage it finds no replica on
 * any loop, and still counts as an attempt, so that a repeat of it is not served later. */
static void refuse_request(struct arrival *arrival, Flotilla__Peer__V1__Envelope envelope)
{
    envelope.cluster_id = envelope.epoch = 0;
    take_envelope(arrival, &envelope);
}

/* False for a frame from an earlier start of its sender. */
static bool admit_frame(struct host *host, struct peer *peer,
                        const Flotilla__Peer__V1__Frame *frame)
{
    if (peer != NULL && !frame->relayed) {
        vetting_hear(host, peer->node_id, frame);
    }
    return peer == NULL || peers_admit_boot(host, peer, frame->boot_id);
}

static void receive(struct host *host, uint64_t from_node_id, struct slice bytes, bool pinned)
{
    struct arrival arrival = {.host = host, .peer = peers_find(host, from_node_id)};
    bool heard = arrival.peer != NULL ? arrival.peer->standing != PEER_SHUT_OUT
                                      : from_node_id == host->options.node_id;
    if (host->closed || !heard) {
        return;
    }
    host_read_clock(host);

    struct arena arena = {0};
    const Flotilla__Peer__V1__Frame *frame =
        message_unpack(&flotilla__peer__v1__frame__descriptor, bytes, &arena);
    if (frame == NULL || frame->version != FRAME_VERSION) {
        LOG_DEBUG("dropped an unreadable frame from node %" PRIu64, from_node_id);
    } else if (admit_frame(host, arrival.peer, frame)) {
        arrival.sender = (struct sender){from_node_id, frame->boot_id};
        arrival.relayed = frame->relayed;
        bool admitted = pinned && (arrival.peer == NULL || arrival.peer->standing == PEER_ADMITTED);
        for (size_t i = 0; i < frame->n_envelopes; i++) {
            if (admitted || is_for_the_catalog(frame->envelopes[i])) {
                take_envelope(&arrival, frame->envelopes[i]);
            } else if (frame->envelopes[i]->body_case ==
                       FLOTILLA__PEER__V1__ENVELOPE__BODY_REQUEST) {
                refuse_request(&arrival, *frame->envelopes[i]);
            }
            arena_reset(&arrival.scratch);
        }
    }
    arena_free(&arrival.scratch);
    arena_free(&arena);
}

void host_receive_frame(struct host *host, uint64_t from_node_id, struct slice bytes)
{
    receive(host, from_node_id, bytes, true);
}

void host_receive_introduced_frame(struct host *host, uint64_t from_node_id, struct slice bytes)
{
    receive(host, from_node_id, bytes, false);
}
