/* Raft messages to and from protobuf. */
#include "groups/raft/message.h"

#include "base/message.h"
#include "flotilla/peer/v1/raft.pb-c.h"

_Static_assert((int)RAFT_LAST_MESSAGE_TYPE ==
                   (int)FLOTILLA__PEER__V1__RAFT_MESSAGE__TYPE__TYPE_REINSTATE,
               "the two lists of types are numbered alike");

bool raft_message_is_append(const struct raft_message *message)
{
    return message->type == RAFT_APPEND;
}

void raft_message_encode(const struct raft_message *message, struct buffer *bytes)
{
    struct buffer run = {0};
    if (message->entry_count > 0) {
        raft_run_encode(message->entries, message->entry_count, &run);
    }
    Flotilla__Peer__V1__RaftMessage wire = FLOTILLA__PEER__V1__RAFT_MESSAGE__INIT;
    wire.type = (Flotilla__Peer__V1__RaftMessage__Type)message->type;
    wire.forced = message->forced;
    wire.granted = message->granted;
    wire.quiet = message->quiet;
    wire.from_replica_id = message->from_replica_id;
    wire.to_replica_id = message->to_replica_id;
    wire.term = message->term;
    wire.index = message->index;
    wire.log_term = message->log_term;
    wire.chain = message->chain;
    wire.commit_index = message->commit_index;
    wire.held_by_all_index = message->held_by_all_index;
    wire.clock_ms = message->clock_ms;
    wire.sequence = message->sequence;
    wire.attempt = message->attempt;
    wire.accepted_index = message->accepted_index;
    wire.rejected_index = message->rejected_index;
    wire.read_nonce = message->read_nonce;
    wire.read_number = message->read_number;
    wire.timing_generation = message->timing_generation;
    wire.leases_ended_term = message->leases_ended_term;
    wire.heartbeat_ms = message->heartbeat_ms;
    wire.promise_ms = message->promise_ms;
    wire.held_index = message->held.index;
    wire.suspension = message->suspension;
    wire.run = slice_to_field(buffer_slice(&run));
    message_append(&wire.base, bytes);
    buffer_free(&run);
}

enum raft_decoding raft_message_decode(struct slice bytes, struct arena *scratch,
                                       struct raft_message *message, struct raft_entries *entries)
{
    const Flotilla__Peer__V1__RaftMessage *wire =
        message_unpack(&flotilla__peer__v1__raft_message__descriptor, bytes, scratch);
    if (wire == NULL || (int)wire->type < RAFT_APPEND) {
        return RAFT_MALFORMED;
    }
    if ((int)wire->type > RAFT_LAST_MESSAGE_TYPE) {
        return RAFT_LATER_VERSION;
    }
    if (wire->run.len > 0) {
        enum raft_decoding decoding = raft_run_decode(slice_from_field(wire->run), entries);
        if (decoding != RAFT_DECODED) {
            return decoding;
        }
    }
    *message = (struct raft_message){
        .type = (enum raft_message_type)wire->type,
        .forced = wire->forced,
        .granted = wire->granted,
        .quiet = wire->quiet,
        .from_replica_id = wire->from_replica_id,
        .to_replica_id = wire->to_replica_id,
        .term = wire->term,
        .index = wire->index,
        .log_term = wire->log_term,
        .chain = wire->chain,
        .commit_index = wire->commit_index,
        .held_by_all_index = wire->held_by_all_index,
        .clock_ms = wire->clock_ms,
        .sequence = wire->sequence,
        .attempt = wire->attempt,
        .accepted_index = wire->accepted_index,
        .rejected_index = wire->rejected_index,
        .read_nonce = wire->read_nonce,
        .read_number = wire->read_number,
        .timing_generation = wire->timing_generation,
        .leases_ended_term = wire->leases_ended_term,
        .heartbeat_ms = wire->heartbeat_ms,
        .promise_ms = wire->promise_ms,
        .held = {wire->held_index},
        .suspension = wire->suspension,
        .entries = entries->items,
        .entry_count = entries->count,
    };
    return RAFT_DECODED;
}
