/* The receiver takes pieces only in order, so a loss takes the sender back to the gap. */
#include "groups/host/snapshots/delivery.h"

#include "base/message.h"

enum {
    US_PER_MS = 1000,
    US_PER_SECOND = 1000 * US_PER_MS,
    BURST_MS = 20, /* Of the rate, saved up while a turn comes late. */
    MIN_PIECES_PER_SECOND = 10,
};

static snapshot_message make_message(const struct delivery *delivery)
{
    snapshot_message message = FLOTILLA__PEER__V1__SNAPSHOT_MESSAGE__INIT;
    message.replica_id = delivery->receiver.replica_id;
    message.tag = source_get_manifest(delivery->source)->tag;
    message.round = delivery->round;
    return message;
}

static void post(const struct delivery *delivery, const snapshot_message *message)
{
    const struct replica *replica = delivery->replica;
    transfer_post(replica->host, replica->group, delivery->receiver.node_id, message);
}

static void offer(struct delivery *delivery)
{
    delivery->round += !delivery->offering;
    delivery->offering = true;
    snapshot_message message = make_message(delivery);
    message.body_case = SNAPSHOT_BODY(OFFER);
    message.offer = (snapshot_manifest *)source_get_manifest(delivery->source);
    post(delivery, &message);
}

/* Returns when the bytes may go. Transfers book one piece at a time, and so take turns. */
static uint64_t book(struct host *host, size_t bytes)
{
    uint64_t earliest_us = (host->now_ms - MIN(host->now_ms, BURST_MS)) * US_PER_MS;
    uint64_t start_us = MAX(host->snapshots.paced_until_us, earliest_us);
    host->snapshots.paced_until_us =
        start_us + bytes * US_PER_SECOND / transfer_get_tuning(host)->bytes_per_second;
    return MAX(host->now_ms, start_us / US_PER_MS);
}

static void read_piece(struct host *host, struct timer *timer)
{
    (void)host;
    struct delivery *delivery = CONTAINER_OF(timer, struct delivery, pace);
    source_read(delivery->source, delivery->piece_offset, delivery->piece_size);
}

static void plan_piece(struct delivery *delivery)
{
    struct host *host = delivery->replica->host;
    const struct snapshot_tuning *tuning = transfer_get_tuning(host);
    uint64_t left = source_get_manifest(delivery->source)->stored_bytes - delivery->next_offset;
    if (delivery->offering || delivery->piece_size > 0 || left == 0 ||
        delivery->next_offset - delivery->spooled_offset >= tuning->window_bytes) {
        return;
    }
    uint64_t full_size = MIN(tuning->chunk_bytes, tuning->bytes_per_second / MIN_PIECES_PER_SECOND);
    delivery->piece_offset = delivery->next_offset;
    delivery->piece_size = MIN(left, MAX(full_size, 1));
    timers_set(&host->timers, &delivery->pace, book(host, delivery->piece_size));
}

void delivery_send_piece(struct delivery *delivery)
{
    struct host *host = delivery->replica->host;
    struct buffer bytes = source_take_piece(delivery->source);
    if (!delivery->offering && delivery->piece_offset == delivery->next_offset) {
        Flotilla__Peer__V1__SnapshotPiece piece = FLOTILLA__PEER__V1__SNAPSHOT_PIECE__INIT;
        piece.offset = delivery->piece_offset;
        piece.data = slice_to_field(buffer_slice(&bytes));
        snapshot_message message = make_message(delivery);
        message.body_case = SNAPSHOT_BODY(PIECE);
        message.piece = &piece;
        post(delivery, &message);

        if (delivery->next_offset == delivery->spooled_offset) {
            delivery->heard_ms = host->now_ms;
        }
        delivery->next_offset += bytes.size;
        delivery->sent_bytes += bytes.size;
        host->snapshots.counts.sent_bytes += bytes.size;
    }
    buffer_free(&bytes);
    delivery->piece_size = 0;
    plan_piece(delivery);
}

void delivery_take_answer(struct delivery *delivery, const snapshot_message *message)
{
    uint64_t now_ms = delivery->replica->host->now_ms;
    snapshot_verdict verdict = message->answer->verdict;
    uint64_t offset = message->answer->offset;
    bool in_spool = offset <= source_get_manifest(delivery->source)->stored_bytes;
    if (message->round != delivery->round) {
        return;
    }
    if (verdict == VERDICT(WORKING) && offset != delivery->work_count) {
        delivery->work_count = offset;
        delivery->progress_ms = now_ms;
    } else if (verdict == VERDICT(SPOOLED) && in_spool && offset > delivery->spooled_offset) {
        delivery->spooled_offset = offset;
        delivery->next_offset = MAX(delivery->next_offset, offset);
        delivery->progress_ms = delivery->heard_ms = now_ms;
    } else if (verdict == VERDICT(SEND_FROM) && in_spool) {
        if (!delivery->admitted || offset > delivery->spooled_offset) {
            delivery->progress_ms = now_ms;
        }
        delivery->admitted = true;
        delivery->offering = false;
        delivery->round++;
        delivery->spooled_offset = delivery->next_offset = offset;
        delivery->heard_ms = now_ms;
    }
    plan_piece(delivery);
}

void delivery_tick(struct delivery *delivery)
{
    const struct host *host = delivery->replica->host;
    bool waits_for_own_turn = !delivery->offering && timer_is_set(&delivery->pace) &&
                              delivery->next_offset == delivery->spooled_offset;
    if (waits_for_own_turn) {
        delivery->progress_ms = host->now_ms;
    } else if (delivery->offering ||
               host->now_ms >= delivery->heard_ms + transfer_get_tuning(host)->resend_ms) {
        offer(delivery);
    }
}

void delivery_start(struct delivery *delivery, struct replica *replica, struct raft_member receiver,
                    struct source *source)
{
    *delivery = (struct delivery){
        .replica = replica,
        .receiver = receiver,
        .source = source,
        .progress_ms = replica->host->now_ms,
        .pace.fire = read_piece,
    };
    offer(delivery);
}

void delivery_stop(struct delivery *delivery)
{
    if (delivery->replica != NULL) {
        timers_cancel(&delivery->replica->host->timers, &delivery->pace);
    }
    *delivery = (struct delivery){0};
}
