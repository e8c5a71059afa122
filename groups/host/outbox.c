/* Builds frames by concatenation: packed protobuf messages, end to end, parse as their merger. */
#include "groups/host/outbox.h"

#include "base/assert.h"
#include "base/message.h"
#include "groups/host/parts.h"

enum {
    FULL_FRAME_BYTES = 256 * KIB, /* A frame is this, plus one message, at the most. */
    KEPT_DRAFT_BYTES = 2 * FULL_FRAME_BYTES,
};

void outbox_init(struct host *host)
{
    host->outbox.loop_drafts = alloc_zeroed(host->options.loop_count, sizeof(struct draft));
}

void draft_free(struct draft *draft)
{
    buffer_free(&draft->bytes);
    VECTOR_FREE(&draft->attempts);
}

void outbox_release(struct host *host)
{
    for (size_t loop = 0; loop < host->options.loop_count; loop++) {
        draft_free(&host->outbox.loop_drafts[loop]);
    }
    free(host->outbox.loop_drafts);
    VECTOR_FREE(&host->outbox.queued);
    VECTOR_FREE(&host->outbox.unsent_attempts);
}

static void send_draft(struct host *host, struct draft *draft)
{
    struct platform *platform = host->platform;
    if (draft->bytes.size == 0) {
        return;
    }
    if (draft->peer != NULL) {
        vetting_add_word(host, draft->peer->node_id, &draft->bytes);
    }
    struct slice frame = buffer_slice(&draft->bytes);
    ASSERT(draft->peer == NULL || frame.size <= PEER_MAX_FRAME_BYTES);
    if (draft->peer == NULL) {
        platform->send_to_loop(platform, draft->loop, draft->sender.node_id, frame);
    } else if (!platform->send(platform, draft->peer->node_id, draft->lane, frame)) {
        VECTOR_FOREACH (attempt, &draft->attempts) {
            VECTOR_PUSH(&host->outbox.unsent_attempts, *attempt);
        }
    }
    draft->attempts.count = 0;
    buffer_clear(&draft->bytes);
    if (draft->bytes.capacity > KEPT_DRAFT_BYTES) {
        buffer_free(&draft->bytes);
    }
}

static void add_to_draft(struct host *host, struct draft *draft, uint64_t boot_id,
                         const Flotilla__Peer__V1__Envelope *envelope)
{
    Flotilla__Peer__V1__Frame frame = FLOTILLA__PEER__V1__FRAME__INIT;
    if (draft->bytes.size == 0) {
        frame.version = FRAME_VERSION;
        frame.boot_id = boot_id;
        frame.relayed = draft->peer == NULL;
    }
    frame.n_envelopes = 1;
    frame.envelopes = (Flotilla__Peer__V1__Envelope **)&envelope;
    message_append(&frame.base, &draft->bytes);

    if (draft->bytes.size >= FULL_FRAME_BYTES) {
        send_draft(host, draft);
    } else if (!draft->queued) {
        draft->queued = true;
        VECTOR_PUSH(&host->outbox.queued, draft);
    }
}

Flotilla__Peer__V1__Envelope outbox_address_group(const struct group *group)
{
    Flotilla__Peer__V1__Envelope envelope = FLOTILLA__PEER__V1__ENVELOPE__INIT;
    envelope.group_id = group->id;
    envelope.cluster_id = group->lineage.cluster_id;
    envelope.epoch = group->lineage.epoch;
    return envelope;
}

void outbox_post(struct host *host, uint64_t node_id, enum peer_lane lane,
                 const Flotilla__Peer__V1__Envelope *envelope)
{
    struct peer *peer = peers_find(host, node_id);
    if (peer == NULL || peer->standing == PEER_SHUT_OUT) {
        return;
    }
    struct draft *draft = &peer->drafts[lane];
    draft->peer = peer;
    draft->lane = lane;
    if (envelope->body_case == FLOTILLA__PEER__V1__ENVELOPE__BODY_REQUEST) {
        VECTOR_PUSH(&draft->attempts, envelope->request->attempt);
    }
    add_to_draft(host, draft, host->boot_id, envelope);
}

void outbox_relay(struct host *host, size_t loop, struct sender sender,
                  const Flotilla__Peer__V1__Envelope *envelope)
{
    ASSERT(loop < host->options.loop_count && loop != host->options.loop);
    struct draft *draft = &host->outbox.loop_drafts[loop];
    if (draft->sender.node_id != sender.node_id || draft->sender.boot_id != sender.boot_id) {
        send_draft(host, draft);
    }
    draft->loop = loop;
    draft->sender = sender;
    add_to_draft(host, draft, sender.boot_id, envelope);
}

void outbox_post_to_loop(struct host *host, size_t loop,
                         const Flotilla__Peer__V1__Envelope *envelope)
{
    outbox_relay(host, loop, (struct sender){host->options.node_id, host->boot_id}, envelope);
}

void outbox_flush(struct host *host)
{
    struct outbox *outbox = &host->outbox;
    VECTOR_FOREACH (draft, &outbox->queued) {
        (*draft)->queued = false;
        send_draft(host, *draft);
    }
    outbox->queued.count = 0;

    VECTOR_FOREACH (attempt, &outbox->unsent_attempts) {
        requests_report_unsent(host, *attempt);
    }
    outbox->unsent_attempts.count = 0;
}
