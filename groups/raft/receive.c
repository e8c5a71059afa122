/* Checks a peer's message, settles whose term is current, and passes it to its handler. */
#include "groups/raft/replica.h"

/* No honest term, index or clock gets here, so sums of them cannot overflow. */
#define MAX_COUNTER (UINT64_MAX / 4)

static bool is_replication(enum raft_message_type type)
{
    return type == RAFT_APPEND || type == RAFT_HEARTBEAT || type == RAFT_COMMIT ||
           type == RAFT_QUIET;
}

static bool is_from_leader(enum raft_message_type type)
{
    return is_replication(type) || type == RAFT_READ_REPLY || type == RAFT_TAKE_OVER ||
           type == RAFT_REINSTATE;
}

static bool entries_follow_position(const struct raft_message *message)
{
    struct raft_base last = {message->index, message->log_term, message->chain, 0};
    for (size_t i = 0; i < message->entry_count; i++) {
        const struct raft_entry *entry = message->entries[i];
        if (entry->index != last.index + 1 || entry->previous_chain != last.chain ||
            entry->term < MAX(last.term, 1) || entry->term > message->term ||
            entry->clock_ms < last.clock_ms || entry->clock_ms > MAX_COUNTER) {
            return false;
        }
        last = (struct raft_base){entry->index, entry->term, entry->chain, entry->clock_ms};
    }
    return true;
}

static bool configs_are_sound(const struct raft_message *message)
{
    for (size_t i = 0; i < message->entry_count; i++) {
        if (message->entries[i]->kind != RAFT_ENTRY_CONFIG) {
            continue;
        }
        struct raft_config *config = raft_config_from_entry(message->entries[i]);
        if (config == NULL) {
            return false;
        }
        free(config);
    }
    return true;
}

static bool is_well_formed(const struct raft_message *message)
{
    enum raft_message_type type = message->type;
    return type >= RAFT_APPEND && type <= RAFT_LAST_MESSAGE_TYPE && message->term <= MAX_COUNTER &&
           message->index <= MAX_COUNTER && message->clock_ms <= MAX_COUNTER &&
           message->log_term <= message->term && message->heartbeat_ms <= RAFT_MAX_ELECTION_MS &&
           message->promise_ms <= RAFT_MAX_ELECTION_MS &&
           (type == RAFT_APPEND || message->entry_count == 0) && entries_follow_position(message) &&
           configs_are_sound(message);
}

static const struct raft_config *get_committed_config(const struct raft *raft)
{
    return raft_get_config_at(raft, raft->log.commit_index);
}

/* Only a committed configuration can expose a false name: an id in another may be given again. */
static bool may_be_genuine(const struct raft *raft, const struct raft_member *sender)
{
    const struct raft_member *known =
        raft_config_find_replica(get_committed_config(raft), sender->replica_id);
    return sender->replica_id != 0 && sender->replica_id != raft->self->member.replica_id &&
           sender->node_id != 0 && sender->node_id != raft->self->member.node_id &&
           (known == NULL || known->node_id == sender->node_id);
}

/* A leader that has committed its own removal still has to hand over, and a recovery may take a
 * removed replica back. `from` may be NULL. */
static bool is_from_removed(const struct raft *raft, const struct raft_peer *from,
                            const struct raft_message *message)
{
    bool leads = from != NULL && from == raft->leader && message->term == raft->term;
    return !leads && raft->log.commit_index >= raft->lineage_start.index &&
           raft_config_has_removed(get_committed_config(raft), message->from_replica_id);
}

/* `from` may be NULL. */
static enum raft_result check_against_state(const struct raft *raft, const struct raft_peer *from,
                                            const struct raft_message *message)
{
    if (message->term < raft->term) {
        return RAFT_OK;
    }
    if (message->term == raft->term && is_from_leader(message->type)) {
        bool led_by_another = raft->leader != NULL && raft->leader != from;
        if (led_by_another || raft->resigned_term == raft->term) {
            return RAFT_BAD_MESSAGE;
        }
    }
    return is_replication(message->type) ? raft_follower_check(raft, message) : RAFT_OK;
}

static void answer_earlier_term(struct raft *raft, const struct raft_peer *from,
                                const struct raft_message *message)
{
    enum raft_message_type type = message->type;
    bool seeks_leader = type == RAFT_VOTE || type == RAFT_READ || type == RAFT_WAKE;
    if (seeks_leader || is_replication(type)) {
        raft_send(raft, from, RAFT_NEWER_TERM);
    }
    if (seeks_leader && raft->role == RAFT_LEADER) {
        raft_quiet_wake(raft);
    }
}

static enum raft_result handle_in_term(struct raft *raft, struct raft_peer *from,
                                       const struct raft_message *message)
{
    switch (message->type) {
    case RAFT_APPEND:
        raft_handle_append(raft, from, message);
        break;
    case RAFT_HEARTBEAT:
    case RAFT_COMMIT:
        raft_handle_heartbeat(raft, from, message);
        break;
    case RAFT_QUIET:
        raft_handle_quiet(raft, from, message);
        break;
    case RAFT_ACK:
        return raft_handle_ack(raft, from, message);
    case RAFT_HELD:
        return raft_handle_held(raft, from, message);
    case RAFT_REINSTATE:
        raft_handle_reinstate(raft, message);
        break;
    case RAFT_REJECT:
        raft_handle_reject(raft, from, message);
        break;
    case RAFT_VOTE:
        raft_handle_vote(raft, from, message);
        break;
    case RAFT_VOTE_REPLY:
        raft_handle_vote_reply(raft, from, message);
        break;
    case RAFT_READ:
        raft_handle_read(raft, from, message);
        break;
    case RAFT_READ_REPLY:
        return raft_handle_read_reply(raft, message);
    case RAFT_TAKE_OVER:
        raft_handle_take_over(raft, from);
        break;
    case RAFT_WAKE:
        raft_handle_wake(raft, from);
        break;
    case RAFT_NOT_LEADING:
        raft_handle_not_leading(raft, from);
        break;
    case RAFT_NEWER_TERM: /* Its term was all that it had to say. */
        break;
    case RAFT_PRE_VOTE:
    case RAFT_PRE_VOTE_GRANT:
        UNREACHABLE();
    }
    return RAFT_OK;
}

static enum raft_result handle(struct raft *raft, struct raft_peer *from,
                               const struct raft_message *message)
{
    raft_suspension_hear(raft, from, message->suspension);
    /* The term in these two is only proposed. */
    if (message->type == RAFT_PRE_VOTE) {
        raft_handle_pre_vote(raft, from, message);
        return RAFT_OK;
    }
    if (message->type == RAFT_PRE_VOTE_GRANT) {
        raft_handle_pre_vote_grant(raft, from, message);
        return RAFT_OK;
    }

    if (message->term < raft->term) {
        answer_earlier_term(raft, from, message);
        return RAFT_OK;
    }
    if (message->term > raft->term) {
        if (message->type == RAFT_VOTE && !message->forced && from != raft->leader &&
            raft_election_is_loyal(raft)) {
            raft_quiet_wake(raft);
            return RAFT_OK;
        }
        raft_enter_term(raft, message->term);
    }
    return handle_in_term(raft, from, message);
}

enum raft_result raft_receive(struct raft *raft, uint64_t now_ms, uint64_t from_node_id,
                              const struct raft_message *message)
{
    raft->now_ms = now_ms;
    const struct raft_member sender = {.replica_id = message->from_replica_id,
                                       .node_id = from_node_id};
    if (message->to_replica_id != raft->self->member.replica_id || !may_be_genuine(raft, &sender) ||
        !is_well_formed(message)) {
        return RAFT_BAD_MESSAGE;
    }
    struct raft_peer *from = raft_peers_find(raft, &sender);
    if (raft->frozen || is_from_removed(raft, from, message)) {
        return RAFT_OK;
    }
    enum raft_result result = check_against_state(raft, from, message);
    if (result != RAFT_OK) {
        return result;
    }
    result = handle(raft, from != NULL ? from : raft_peers_add_stranger(raft, &sender), message);
    if (result == RAFT_OK) {
        raft_lease_learn_end(raft, MIN(message->leases_ended_term, raft->term));
    }
    return result;
}
