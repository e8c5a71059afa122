/* Carries the words of the peer witness in frames, and sees that what it hears gets written. */
#include "groups/host/vetting.h"

#include <inttypes.h>

#include "base/fatal.h"
#include "base/message.h"
#include "groups/host/parts.h"
#include "storage/peer_witness.h"

/* What was heard goes along with the next write, or gets its own after this many heartbeats. */
enum { SAVE_DELAY_BEATS = 5 };

static struct peer_witness *get_peer_witness(const struct host *host)
{
    return log_store_get_peer_witness(host->options.log_store);
}

bool vetting_is_over(struct host *host)
{
    struct vetting *vetting = &host->vetting;
    vetting->is_over = vetting->is_over || vetting->waited_ms > host->tuning->node_silent_ms ||
                       peer_witness_has_heard_all(get_peer_witness(host));
    return vetting->is_over;
}

void vetting_hear_catalog(struct host *host)
{
    struct vetting *vetting = &host->vetting;
    if (!vetting->has_catalog) {
        vetting->has_catalog = true;
        vetting->is_over = false;
        vetting->waited_ms = 0;
    }
}

void vetting_add_word(struct host *host, uint64_t to_node_id, struct buffer *frame)
{
    struct peer_word word = peer_witness_make_word(get_peer_witness(host), to_node_id);
    Flotilla__Peer__V1__Frame fields = FLOTILLA__PEER__V1__FRAME__INIT;
    fields.sender_boot_token = word.of_sender.boot_token;
    fields.sender_write_number = word.of_sender.number;
    fields.receiver_boot_token = word.of_receiver.boot_token;
    fields.receiver_write_number = word.of_receiver.number;
    fields.checked_write_number = word.checked_number;
    message_append(&fields.base, frame);
}

void vetting_hear(struct host *host, uint64_t from_node_id, const Flotilla__Peer__V1__Frame *frame)
{
    struct peer_word word = {
        .of_sender = {frame->sender_boot_token, frame->sender_write_number},
        .of_receiver = {frame->receiver_boot_token, frame->receiver_write_number},
        .checked_number = frame->checked_write_number,
    };
    if (!peer_witness_hear(get_peer_witness(host), from_node_id, &word)) {
        fatal_stop(FATAL_DAMAGED,
                   "node %" PRIu64 " knows that this node synced write %" PRIu64
                   ", which the log does not have: the directory is an older copy, or the disk "
                   "has lost what it had synced",
                   from_node_id, word.of_receiver.number);
    }
}

void vetting_forget(struct host *host, uint64_t node_id)
{
    peer_witness_forget(get_peer_witness(host), node_id);
}

/* Time is counted in beats, so that a stalled loop uses none of it up. */
void vetting_beat(struct host *host)
{
    struct vetting *vetting = &host->vetting;
    uint64_t beat_ms = host->tuning->timing.heartbeat_ms;
    vetting->waited_ms += beat_ms;
    if (host->options.loop != 0) {
        return;
    }
    uint64_t number = peer_witness_find_unsaved(get_peer_witness(host));
    bool still_waits = number != 0 && number == vetting->unsaved_since_number;
    vetting->unsaved_since_number = number;
    vetting->unsaved_ms = still_waits ? vetting->unsaved_ms + beat_ms : 0;
    if (vetting->unsaved_ms == SAVE_DELAY_BEATS * beat_ms) {
        log_writes_get_batch(host);
    }
}
