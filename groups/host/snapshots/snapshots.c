/* The host's way into snapshots: gives each message, spool and replica to the side it is for. */
#include "groups/host/snapshots/snapshots.h"

#include "base/message.h"
#include "groups/host/filling.h"
#include "groups/host/snapshots/install.h"
#include "groups/host/snapshots/receiving.h"
#include "groups/host/snapshots/sending.h"

void snapshots_init(struct host *host)
{
    for (size_t i = 0; i < SNAPSHOT_CLASS_COUNT; i++) {
        TAILQ_INIT(&host->snapshots.queues[i]);
    }
}

void snapshots_free(struct host *host)
{
    for (struct group *group = host->groups; group != NULL; group = group->hh.next) {
        if (group->replica != NULL) {
            snapshots_stop(group->replica);
        }
    }
}

void snapshots_stop(struct replica *replica)
{
    sending_stop(replica);
    install_stop(replica);
    filling_stop(replica);
    receiving_stop(replica);
}

static void sort_spool(void *context, struct spool_id spool)
{
    struct host *host = context;
    if (host_find_loop(host, spool.group_id) != host->options.loop) {
        return;
    }
    const struct group *group = group_find(host, spool.group_id);
    if (!spool.incoming || group == NULL || !receiving_adopt_spool(group->replica, spool)) {
        transfer_discard(host, spool, NULL);
    }
}

void snapshots_sort_spools(struct host *host)
{
    host->options.spools->ops->list(host->options.spools, sort_spool, host);
}

static void take_message(struct replica *replica, uint64_t from_node_id,
                         const snapshot_message *message)
{
    if (message->body_case == SNAPSHOT_BODY(OFFER)) {
        receiving_take_offer(replica, from_node_id, message);
    } else if (message->body_case == SNAPSHOT_BODY(PIECE)) {
        receiving_take_piece(replica, from_node_id, message);
    } else if (message->body_case == SNAPSHOT_BODY(ANSWER)) {
        sending_take_answer(replica, from_node_id, message);
    } else if (message->body_case == SNAPSHOT_BODY(UNDER_WAY) && replica->raft != NULL) {
        /* Less than the rest between two failing attempts, which must not hold it for ever. */
        trims_hold(replica, transfer_get_tuning(replica->host)->stall_ms / 2);
        sending_defer(replica, message->replica_id);
    }
}

void snapshots_receive(struct host *host, const struct group *group, uint64_t from_node_id,
                       struct slice bytes)
{
    if (group == NULL || group->replica == NULL || group->replica->being_removed ||
        group->replica->frozen || from_node_id == host->options.node_id) {
        return;
    }
    struct arena arena = {0};
    const snapshot_message *message =
        message_unpack(&flotilla__peer__v1__snapshot_message__descriptor, bytes, &arena);
    if (message != NULL) {
        take_message(group->replica, from_node_id, message);
    }
    arena_free(&arena);
}

void snapshots_review(struct replica *replica)
{
    struct raft_status status = raft_get_status(replica->raft);
    if (status.role == RAFT_LEADER) {
        sending_review(replica, &status);
    }
    trims_review(replica, &status);
}
