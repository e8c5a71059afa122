/* Only a leader starts a transfer, unless it is asked for, and it goes on whoever leads.
 *
 * Nobody knows a snapshot's size before making it, so each starts in a place for small ones. One
 * that outgrows its first chunk moves to a place for large ones, or is dropped and queues for it.
 */
#include "groups/host/snapshots/sending.h"

#include <inttypes.h>

#include "base/logging.h"
#include "groups/host/snapshots/delivery.h"

enum {
    SMALL_STALL_DIVISOR = 8, /* Making a small one again costs less than keeping its place. */
    TOO_LARGE_STALLS = 10,   /* How long before a snapshot that was too large is measured again. */
};

/* One member's need, through as many attempts as it takes. */
struct outgoing {
    struct replica *replica;
    struct raft_member member;
    LIST_ENTRY(outgoing) in_replica;
    TAILQ_ENTRY(outgoing) in_queue;
    enum { RESTING, QUEUED, MAKING, DELIVERING } phase;
    enum snapshot_class size_class; /* Of its queue, or its place. */
    struct timer timer;             /* The end of a rest, or the next tick of an attempt. */
    uint64_t failure_rest_ms;       /* Doubles with each failure. */
    uint64_t bounded_boot_id;       /* Of the receiver, if its bound stopped the last attempt. */
    bool too_large;
    uint64_t asked_until_ms; /* For as long as a quarantined member's last plea counts. */

    struct source *source;
    struct delivery delivery;
};

static void fill_places(struct host *host);

static struct outgoing *find(const struct replica *replica, uint64_t member_replica_id)
{
    struct outgoing *outgoing = NULL;
    LIST_FOREACH (outgoing, &replica->outgoing, in_replica) {
        if (outgoing->member.replica_id == member_replica_id) {
            break;
        }
    }
    return outgoing;
}

static bool is_needed(const struct outgoing *outgoing)
{
    const struct raft *raft = outgoing->replica->raft;
    if (raft != NULL && outgoing->replica->host->now_ms < outgoing->asked_until_ms) {
        return true;
    }
    for (size_t i = 0; raft != NULL && i < raft_get_status(raft).member_count; i++) {
        struct raft_member_status status = raft_get_member(raft, i);
        if (status.member.replica_id == outgoing->member.replica_id) {
            return status.needs_snapshot;
        }
    }
    return false;
}

static uint64_t get_accepted_bytes(const struct outgoing *outgoing)
{
    const struct peer *peer = peers_find(outgoing->replica->host, outgoing->member.node_id);
    return peer != NULL && peer->max_snapshot_bytes != 0 ? peer->max_snapshot_bytes : UINT64_MAX;
}

static uint64_t get_receiver_boot_id(const struct outgoing *outgoing)
{
    const struct peer *peer = peers_find(outgoing->replica->host, outgoing->member.node_id);
    return peer != NULL ? peer->boot_id : 0;
}

/* ---- Ending an attempt. Callers then fill the place that it leaves. ---- */

static void end_attempt(struct outgoing *outgoing)
{
    struct host *host = outgoing->replica->host;
    if (outgoing->phase == QUEUED) {
        TAILQ_REMOVE(&host->snapshots.queues[outgoing->size_class], outgoing, in_queue);
    } else if (outgoing->phase != RESTING) {
        host->snapshots.sending_counts[outgoing->size_class]--;
        delivery_stop(&outgoing->delivery);
        source_drop(outgoing->source);
        outgoing->source = NULL;
    }
    outgoing->phase = RESTING;
    timers_cancel(&host->timers, &outgoing->timer);
}

static void forget(struct outgoing *outgoing)
{
    end_attempt(outgoing);
    LIST_REMOVE(outgoing, in_replica);
    free(outgoing);
}

static void rest(struct outgoing *outgoing, uint64_t duration_ms)
{
    struct host *host = outgoing->replica->host;
    end_attempt(outgoing);
    timers_set(&host->timers, &outgoing->timer, host->now_ms + duration_ms);
}

static void enqueue(struct outgoing *outgoing, enum snapshot_class size_class)
{
    end_attempt(outgoing);
    outgoing->phase = QUEUED;
    outgoing->size_class = size_class;
    /* Until its catalog is up to date, a node may lack the replicas that the others are for. */
    struct snapshots *snapshots = &outgoing->replica->host->snapshots;
    if (outgoing->replica->group->id == CATALOG_GROUP_ID) {
        TAILQ_INSERT_HEAD(&snapshots->queues[size_class], outgoing, in_queue);
    } else {
        TAILQ_INSERT_TAIL(&snapshots->queues[size_class], outgoing, in_queue);
    }
}

static void give_up(struct outgoing *outgoing, const char *why)
{
    struct replica *replica = outgoing->replica;
    const struct snapshot_tuning *tuning = transfer_get_tuning(replica->host);
    if (outgoing->failure_rest_ms < tuning->stall_ms) {
        LOG_FEW_WARN("group %" PRIu64 ": gave up a snapshot for node %" PRIu64
                     ", as %s; it will be "
                     "tried again",
                     replica->group->id, outgoing->member.node_id, why);
    }
    replica->host->snapshots.counts.abandoned++;
    outgoing->failure_rest_ms =
        MIN(2 * MAX(outgoing->failure_rest_ms, 2 * tuning->resend_ms), tuning->stall_ms);
    rest(outgoing, outgoing->failure_rest_ms);
}

static void rest_as_too_large(struct outgoing *outgoing, uint64_t duration_ms)
{
    struct replica *replica = outgoing->replica;
    if (!outgoing->too_large) {
        LOG_FEW_WARN(
            "group %" PRIu64 " is larger than the snapshots that node %" PRIu64 " accepts, so "
            "its replica there stays behind; raise that node's --max-snapshot-size, or move "
            "the replica",
            replica->group->id, outgoing->member.node_id);
        replica->host->snapshots.counts.too_large++;
    }
    outgoing->too_large = true;
    outgoing->bounded_boot_id = get_receiver_boot_id(outgoing);
    rest(outgoing, duration_ms);
}

/* ---- An attempt ---- */

static bool take_large_place(struct outgoing *outgoing)
{
    struct host *host = outgoing->replica->host;
    size_t *counts = host->snapshots.sending_counts;
    if (outgoing->size_class == SNAPSHOT_SMALL &&
        counts[SNAPSHOT_LARGE] < transfer_count_places(host, SNAPSHOT_LARGE)) {
        counts[SNAPSHOT_SMALL]--;
        counts[SNAPSHOT_LARGE]++;
        outgoing->size_class = SNAPSHOT_LARGE;
    }
    return outgoing->size_class == SNAPSHOT_LARGE;
}

static void take_chunk(struct outgoing *outgoing, bool is_last)
{
    struct replica *replica = outgoing->replica;
    struct host *host = replica->host;
    const snapshot_manifest *manifest = source_get_manifest(outgoing->source);
    if (manifest->decoded_bytes > get_accepted_bytes(outgoing)) {
        rest_as_too_large(outgoing, TOO_LARGE_STALLS * transfer_get_tuning(host)->stall_ms);
    } else if (transfer_classify(host, manifest->decoded_bytes) == SNAPSHOT_LARGE &&
               !take_large_place(outgoing)) {
        enqueue(outgoing, SNAPSHOT_LARGE);
    } else if (is_last) {
        host->snapshots.counts.made++;
        outgoing->phase = DELIVERING;
        delivery_start(&outgoing->delivery, replica, outgoing->member, outgoing->source);
    } else if (transfer_has_room(host, 0, manifest->stored_bytes)) {
        source_grow(outgoing->source);
    } else {
        give_up(outgoing, "this node has no room to spool it");
    }
}

static void take_event(void *context, enum source_event event)
{
    struct outgoing *outgoing = context;
    struct host *host = outgoing->replica->host;
    if (event == SOURCE_FAILED) {
        give_up(outgoing, "this node could not spool it");
    } else if (event == SOURCE_READ) {
        delivery_send_piece(&outgoing->delivery);
    } else {
        take_chunk(outgoing, event == SOURCE_MADE);
    }
    fill_places(host);
}

/* The log is held from tick to tick, so that the hold ends with the attempt. */
static void await_tick(struct outgoing *outgoing)
{
    struct host *host = outgoing->replica->host;
    uint64_t resend_ms = transfer_get_tuning(host)->resend_ms;
    trims_hold(outgoing->replica, 2 * resend_ms);
    timers_set(&host->timers, &outgoing->timer, host->now_ms + resend_ms);
}

static void begin_attempt(struct outgoing *outgoing)
{
    struct replica *replica = outgoing->replica;
    struct host *host = replica->host;
    if (!is_needed(outgoing)) {
        forget(outgoing);
        return;
    }
    if (replica->applied.summary.item_bytes > get_accepted_bytes(outgoing)) {
        rest_as_too_large(outgoing, transfer_get_idle_ms(host));
        return;
    }
    end_attempt(outgoing);
    host->snapshots.sending_counts[outgoing->size_class]++;
    outgoing->phase = MAKING;
    outgoing->source = source_create(replica, take_event, outgoing);
    await_tick(outgoing);
}

static void fill_places(struct host *host)
{
    struct snapshots *snapshots = &host->snapshots;
    for (enum snapshot_class size_class = 0; size_class < SNAPSHOT_CLASS_COUNT; size_class++) {
        while (!host->closed && !TAILQ_EMPTY(&snapshots->queues[size_class]) &&
               snapshots->sending_counts[size_class] < transfer_count_places(host, size_class)) {
            /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): an attempt leaves its queue. */
            begin_attempt(TAILQ_FIRST(&snapshots->queues[size_class]));
        }
    }
}

/* Any of them may lead next, and must then have the entries that follow the snapshot. */
static void tell_voters(const struct outgoing *outgoing, const struct raft_config *config)
{
    const struct replica *replica = outgoing->replica;
    snapshot_message message = FLOTILLA__PEER__V1__SNAPSHOT_MESSAGE__INIT;
    message.replica_id = outgoing->member.replica_id;
    message.body_case = SNAPSHOT_BODY(UNDER_WAY);
    message.under_way = true;
    for (size_t i = 0; i < config->member_count; i++) {
        const struct raft_member *member = &config->members[i];
        if (member->voter && member->replica_id != replica->id &&
            member->replica_id != message.replica_id) {
            transfer_post(replica->host, replica->group, member->node_id, &message);
        }
    }
}

static void tick(struct outgoing *outgoing)
{
    struct replica *replica = outgoing->replica;
    struct host *host = replica->host;
    const struct snapshot_tuning *tuning = transfer_get_tuning(host);
    if (replica->raft == NULL ||
        raft_config_has_removed(raft_get_config(replica->raft), outgoing->member.replica_id)) {
        forget(outgoing);
        return;
    }
    uint64_t still_ms = 0;
    if (outgoing->phase == DELIVERING) {
        delivery_tick(&outgoing->delivery);
        still_ms = host->now_ms - outgoing->delivery.progress_ms;
    }
    uint64_t idle_ms = transfer_get_idle_ms(host);
    uint64_t stall_ms =
        tuning->stall_ms / (outgoing->size_class == SNAPSHOT_SMALL ? SMALL_STALL_DIVISOR : 1);
    /* It outwaits a place that the receiver still keeps for an attempt that was given up. */
    if (still_ms >= MAX(stall_ms, 2 * idle_ms)) {
        give_up(outgoing, "it made no progress");
        return;
    }
    if (still_ms < idle_ms) {
        tell_voters(outgoing, raft_get_config(replica->raft));
    }
    await_tick(outgoing);
}

static void take_timer(struct host *host, struct timer *timer)
{
    struct outgoing *outgoing = CONTAINER_OF(timer, struct outgoing, timer);
    if (outgoing->phase == RESTING) {
        enqueue(outgoing, SNAPSHOT_SMALL);
    } else {
        tick(outgoing);
    }
    fill_places(host);
}

static void succeed(struct outgoing *outgoing)
{
    struct replica *replica = outgoing->replica;
    const snapshot_manifest *manifest = source_get_manifest(outgoing->source);
    LOG_FEW_INFO("group %" PRIu64 ": node %" PRIu64 " holds the snapshot at index %" PRIu64
                 "; sent %" PRIu64 " bytes for its %" PRIu64,
                 replica->group->id, outgoing->member.node_id, manifest->header->position->index,
                 outgoing->delivery.sent_bytes, manifest->stored_bytes);
    outgoing->asked_until_ms = 0;
    outgoing->failure_rest_ms = 0;
    outgoing->too_large = false;
    trims_hold(replica, transfer_get_tuning(replica->host)->stall_ms);
    /* The core learns of it only with its next probe. */
    rest(outgoing, transfer_get_idle_ms(replica->host));
}

/* ---- From the host ---- */

void sending_take_answer(struct replica *replica, uint64_t from_node_id,
                         const snapshot_message *message)
{
    struct outgoing *outgoing = find(replica, message->replica_id);
    if (outgoing == NULL || outgoing->phase != DELIVERING ||
        outgoing->member.node_id != from_node_id ||
        source_get_manifest(outgoing->source)->tag != message->tag) {
        return;
    }
    switch (message->answer->verdict) {
    case VERDICT(HELD):
        succeed(outgoing);
        break;
    case VERDICT(TOO_LARGE):
        rest_as_too_large(outgoing, transfer_get_tuning(replica->host)->stall_ms);
        break;
    case VERDICT(NO_SPACE):
        give_up(outgoing, "that node has no room for it");
        break;
    case VERDICT(DAMAGED):
        give_up(outgoing, "it failed that node's checks");
        break;
    case VERDICT(NO_REPLICA):
        give_up(outgoing, "that node's replica is not running");
        break;
    default:
        delivery_take_answer(&outgoing->delivery, message);
        break;
    }
    fill_places(replica->host);
}

static struct outgoing *add(struct replica *replica, struct raft_member member)
{
    struct outgoing *outgoing = ALLOC(struct outgoing);
    *outgoing = (struct outgoing){.replica = replica, .member = member, .timer.fire = take_timer};
    LIST_INSERT_HEAD(&replica->outgoing, outgoing, in_replica);
    return outgoing;
}

/* A node's bound changes only when it restarts, and its refusal may be all that was heard of it. */
static bool may_bound_have_risen(const struct outgoing *outgoing)
{
    return outgoing->phase == RESTING && outgoing->too_large &&
           outgoing->bounded_boot_id != get_receiver_boot_id(outgoing);
}

void sending_review(struct replica *replica, const struct raft_status *status)
{
    for (size_t i = 0; i < status->member_count; i++) {
        struct raft_member_status member = raft_get_member(replica->raft, i);
        if (!member.needs_snapshot) {
            continue;
        }
        struct outgoing *outgoing = find(replica, member.member.replica_id);
        if (outgoing == NULL || may_bound_have_risen(outgoing)) {
            outgoing = outgoing != NULL ? outgoing : add(replica, member.member);
            outgoing->too_large = false;
            enqueue(outgoing, SNAPSHOT_SMALL);
            fill_places(replica->host);
        }
    }
}

void sending_rebuild(struct replica *replica, struct raft_member member)
{
    struct host *host = replica->host;
    struct outgoing *outgoing = find(replica, member.replica_id);
    if (outgoing == NULL || may_bound_have_risen(outgoing)) {
        outgoing = outgoing != NULL ? outgoing : add(replica, member);
        outgoing->too_large = false;
        enqueue(outgoing, SNAPSHOT_SMALL);
    }
    outgoing->asked_until_ms = host->now_ms + host->tuning->timing.election_max_ms;
    fill_places(host);
}

void sending_defer(struct replica *replica, uint64_t member_replica_id)
{
    const struct raft_member *member =
        raft_config_find_replica(raft_get_config(replica->raft), member_replica_id);
    struct outgoing *outgoing = find(replica, member_replica_id);
    if (outgoing == NULL && member != NULL) {
        outgoing = add(replica, *member);
    }
    if (outgoing != NULL && outgoing->source == NULL) {
        rest(outgoing, transfer_get_idle_ms(replica->host));
    }
}

void sending_stop(struct replica *replica)
{
    struct outgoing *outgoing = NULL;
    struct outgoing *next = NULL;
    LIST_FOREACH_SAFE (outgoing, &replica->outgoing, in_replica, next) {
        forget(outgoing);
    }
    fill_places(replica->host);
}

struct snapshot_progress snapshots_get_progress(const struct replica *replica,
                                                uint64_t member_replica_id)
{
    const struct outgoing *outgoing = find(replica, member_replica_id);
    if (outgoing == NULL || outgoing->phase != DELIVERING) {
        return (struct snapshot_progress){0};
    }
    return (struct snapshot_progress){outgoing->delivery.spooled_offset,
                                      source_get_manifest(outgoing->source)->stored_bytes};
}
