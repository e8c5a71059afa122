/* Puts a scrub's messages into envelopes. */
#include "groups/host/scrub/exchange.h"

#include "base/message.h"

scrub_message exchange_address(uint64_t replica_id, uint64_t round)
{
    scrub_message message = FLOTILLA__PEER__V1__SCRUB_MESSAGE__INIT;
    message.replica_id = replica_id;
    message.round = round;
    return message;
}

/* A message for this node's own replica, which may be gone when it is due. */
struct note {
    struct host *host;
    uint64_t group_id;
    struct buffer bytes;
};

static void deliver_note(void *context, bool closed)
{
    struct note *note = context;
    if (!closed) {
        scrub_receive(group_find(note->host, note->group_id), note->host->options.node_id,
                      buffer_slice(&note->bytes));
    }
    buffer_free(&note->bytes);
    free(note);
}

void exchange_post(const struct replica *from, uint64_t node_id, const scrub_message *message)
{
    struct host *host = from->host;
    if (node_id == host->options.node_id) {
        struct note *note = ALLOC(struct note);
        *note = (struct note){host, from->group->id, {0}};
        message_append(&message->base, &note->bytes);
        host_call_later(host, host->now_ms, deliver_note, note);
        return;
    }
    buffer_clear(&host->encoding);
    message_append(&message->base, &host->encoding);
    Flotilla__Peer__V1__Envelope envelope = outbox_address_group(from->group);
    envelope.body_case = FLOTILLA__PEER__V1__ENVELOPE__BODY_SCRUB;
    envelope.scrub = slice_to_field(buffer_slice(&host->encoding));
    outbox_post(host, node_id, PEER_LANE_CONTROL, &envelope);
}
