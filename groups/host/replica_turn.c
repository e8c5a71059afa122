/* Feeds a running replica's core, and carries out what it asks for. */
#include <inttypes.h>

#include "base/checksum.h"
#include "base/logging.h"
#include "base/message.h"
#include "groups/host/controls.h"
#include "groups/host/fetches.h"
#include "groups/host/parts.h"
#include "groups/host/replica.h"
#include "groups/host/scrub/alarm.h"

/* A group's clock stands still from its last entry if all its nodes restart, so a machine with a
 * distant deadline gets an entry this often. */
enum { CLOCK_CHECKPOINT_MS = 10 * 60 * 1000 };

void replica_stir(struct replica *replica)
{
    if (!replica->stirred && replica->raft != NULL) {
        replica->stirred = true;
        TAILQ_INSERT_TAIL(&replica->host->stirred, replica, stirred_link);
    }
}

void replica_take_timer(struct host *host, struct timer *timer)
{
    (void)host;
    pacing_tick(CONTAINER_OF(timer, struct replica, timer));
}

void replica_wake(struct replica *replica)
{
    raft_wake(replica->raft, replica->host->now_ms);
    replica_stir(replica);
}

void replica_receive(struct replica *replica, uint64_t from_node_id,
                     const struct raft_message *message)
{
    if (message->to_replica_id != replica->id) {
        return; /* For one that this node had before, or has yet to make. */
    }
    if (message->entry_count > 0) {
        proposals_note_append(replica, message);
    }
    peers_tell_news(replica);
    enum raft_result result =
        raft_receive(replica->raft, replica->host->now_ms, from_node_id, message);
    if (result == RAFT_DIVERGED) {
        LOG_FEW_ERROR("group %" PRIu64 ": node %" PRIu64
                      " holds a different entry at the same term "
                      "and index; the replica here has stopped, and its data is kept",
                      replica->group->id, from_node_id);
        replica->diverged = true;
        replica_halt(replica);
        /* Either of the two may be the wrong one. */
        uint64_t node_ids[] = {replica->host->options.node_id, from_node_id};
        alarm_record(replica, REPAIR(NO_MAJORITY),
                     (struct node_list){node_ids, COUNT_OF(node_ids)});
    } else if (result == RAFT_BAD_MESSAGE && !replica->warned) {
        LOG_FEW_WARN("group %" PRIu64 ": dropping messages from node %" PRIu64 " that break Raft's "
                     "rules; run `flotilla safety`",
                     replica->group->id, from_node_id);
        replica->warned = true;
    }
    replica_stir(replica);
}

enum raft_result replica_propose(struct replica *replica, struct raft_proposal proposal,
                                 struct position *entry)
{
    struct host *host = replica->host;
    struct raft_status status = raft_get_status(replica->raft);
    if (status.role == RAFT_LEADER && !host_has_room_for_entries(host)) {
        return RAFT_BUSY;
    }
    proposal.wall_ms = host->platform->wall_ms(host->platform);
    entry->term = status.term;
    replica_stir(replica);
    return raft_propose(replica->raft, host->now_ms, &proposal, &entry->index);
}

uint64_t replica_choose_successor(const struct replica *replica)
{
    struct raft_member_status best = {0};
    size_t count = raft_get_status(replica->raft).member_count;
    for (size_t i = 0; i < count; i++) {
        /* Starting at the group's id spreads a node's groups over equally good successors. */
        struct raft_member_status other =
            raft_get_member(replica->raft, (i + replica->group->id) % count);
        const struct peer *peer = peers_find(replica->host, other.member.node_id);
        if (other.member.voter && !other.suspended && peer != NULL && !peer->silent &&
            !peer->report.stopping &&
            (best.member.replica_id == 0 || other.match_index > best.match_index)) {
            best = other;
        }
    }
    return best.member.replica_id;
}

/* When a leader should next let its machine act on the time. */
static uint64_t get_machine_tick_ms(const struct replica *replica, const struct raft_status *status)
{
    const struct state_mark *applied = &replica->applied;
    if (status->role != RAFT_LEADER || applied->entry.term != status->term ||
        applied->entry.index < replica->tick_index ||
        applied->summary.deadline_ms == MACHINE_NO_DEADLINE) {
        return TIMER_NEVER;
    }
    uint64_t now_ms = replica->host->now_ms;
    uint64_t clock_ms = raft_read_clock(replica->raft, now_ms);
    uint64_t due = MIN(applied->summary.deadline_ms, applied->entry.clock_ms + CLOCK_CHECKPOINT_MS);
    return MAX(now_ms + (due > clock_ms ? due - clock_ms : 0), replica->ticks_allowed_ms);
}

static void propose_tick(struct replica *replica)
{
    struct raft_proposal tick = {
        .kind = RAFT_ENTRY_TICK,
        .payload_version = replica->host->cluster_version,
        .body_crc = checksum_crc32c(SLICE_EMPTY),
    };
    struct position entry;
    if (replica_propose(replica, tick, &entry) == RAFT_OK) {
        replica->tick_index = entry.index;
    } else {
        replica->ticks_allowed_ms =
            replica->host->now_ms + replica->host->tuning->timing.heartbeat_ms;
    }
}

/* Returns when the steward has more to do. */
static uint64_t do_leader_duties(struct replica *replica, const struct raft_status *status)
{
    struct host *host = replica->host;
    if (replica->leader_term != status->term) {
        replica->leader_term = status->term;
        host->led_term_count++;
        replica->tick_index = 0;
        /* No lease could be renewed during the election, so holders get time to do it now. */
        uint64_t grace_ms =
            status->term > 1 ? raft_get_config(replica->raft)->timing.election_max_ms : 0;
        replica->ticks_allowed_ms = host->now_ms + grace_ms;
    }
    if (get_machine_tick_ms(replica, status) <= host->now_ms) {
        propose_tick(replica);
    }
    if ((host->handing_over || host->stuck) && !status->transferring) {
        uint64_t successor = replica_choose_successor(replica);
        if (successor != 0) {
            (void)raft_transfer(replica->raft, host->now_ms, successor);
        }
    }
    return steward_review(replica, status);
}

static void send_message(struct replica *replica, const struct raft_message *message)
{
    struct host *host = replica->host;
    buffer_clear(&host->encoding);
    raft_message_encode(message, &host->encoding);
    Flotilla__Peer__V1__Envelope envelope = outbox_address_group(replica->group);
    envelope.body_case = FLOTILLA__PEER__V1__ENVELOPE__BODY_RAFT;
    envelope.raft = slice_to_field(buffer_slice(&host->encoding));
    outbox_post(host, message->to_node_id,
                raft_message_is_append(message) ? PEER_LANE_APPEND : PEER_LANE_CONTROL, &envelope);
}

static void hand_entries_to_worker(struct replica *replica, const struct raft_output *output)
{
    uint64_t durable_index = raft_get_status(replica->raft).durable_index;
    for (size_t i = 0; i < output->committed_count; i++) {
        struct raft_entry *entry = output->committed[i];
        replica->handed = (struct position){entry->term, entry->index};
        struct step step = {
            .kind = STEP_APPLY,
            .replica = replica,
            .entry = raft_entry_retain(entry),
            .task = tasks_claim_write(replica, entry),
            .ends_run = i + 1 == output->committed_count,
            .durable_index = durable_index,
            .log_batch =
                entry->index > durable_index ? log_writes_get_latest_number(replica->host) : 0,
        };
        state_queue_add(replica->host, step);
    }
}

void replica_drain(struct replica *replica)
{
    struct host *host = replica->host;
    /* A flush stirs thousands at once, so news for a quiet one waits for its turn. */
    if (!raft_get_status(replica->raft).quiet) {
        peers_tell_news(replica);
    }
    proposals_release(replica);
    struct raft_status status = raft_get_status(replica->raft);
    uint64_t steward_ms =
        status.role == RAFT_LEADER ? do_leader_duties(replica, &status) : TIMER_NEVER;
    replica->stirred = false;
    TAILQ_REMOVE(&host->stirred, replica, stirred_link);

    struct raft_output output;
    raft_drain(replica->raft, host->now_ms, &output);
    if (output.write.number != 0) {
        log_writes_put_raft_write(replica, &output.write);
    }
    for (size_t i = 0; i < output.message_count; i++) {
        send_message(replica, &output.messages[i]);
    }
    hand_entries_to_worker(replica, &output);
    tasks_release_reads(replica, &output);
    if (output.fetch.first_index != 0) {
        fetches_start(replica, &output.fetch);
    }
    if (output.config_changed) {
        replica_adopt_config(replica);
    }

    /* A restarted node must be able to route without the catalog's quorum. */
    status = raft_get_status(replica->raft);
    if (replica->group->id == CATALOG_GROUP_ID &&
        status.commit_index > replica->stored_commit_index) {
        log_writes_put_hard_state(replica,
                                  &(struct raft_hard_state){status.term, status.voted_for,
                                                            status.commit_index, status.marked});
    }
    uint64_t due_ms =
        MIN(MIN(output.next_tick_ms, steward_ms), get_machine_tick_ms(replica, &status));
    due_ms = MIN(due_ms, proposals_get_due_ms(replica));
    if (due_ms > host->now_ms && !peers_have_news(replica)) {
        pacing_forget(replica);
    }
    timers_set(&host->timers, &replica->timer, due_ms);
    events_review(replica, &status);
    controls_review(replica);
    snapshots_review(replica);
    activity_review(replica);
}
