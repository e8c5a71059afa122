/* Changes a replica's core and its record together, and describes its log. */
#include "groups/host/recovery.h"

#include <inttypes.h>

#include "base/checksum.h"
#include "base/logging.h"
#include "base/message.h"
#include "flotilla/peer/v1/survivor.pb-c.h"
#include "groups/host/filling.h"
#include "groups/host/parts.h"
#include "groups/raft/ancestry.h"

#define ORDER(name) FLOTILLA__PEER__V1__SURVIVOR_ORDER__ACTION_##name

typedef Flotilla__Peer__V1__SurvivorReport Report;

/* ---- Reporting ---- */

void recovery_report_absence(const struct host *host, const struct group *group,
                             struct buffer *report)
{
    const struct replica *replica = group != NULL ? group->replica : NULL;
    bool is_coming = group == NULL || !group->listed || group->awaited_origin.size > 0 ||
                     !group_has_node(group, host->options.node_id);
    Report absence = FLOTILLA__PEER__V1__SURVIVOR_REPORT__INIT;
    absence.busy =
        is_coming || (replica != NULL && (replica->install != NULL || replica->filling != NULL));
    message_append(&absence.base, report);
}

static void describe_log(const struct replica *replica, Report *report, struct arena *arena)
{
    struct raft_outline outline = raft_get_outline(replica->raft);
    report->last_index = outline.last.index;
    report->last_term = outline.last.term;
    report->last_chain = outline.last.chain;
    report->commit_term = outline.commit_term;
    report->may_lead = outline.may_lead;
    report->n_term_starts = outline.term_count;
    report->term_starts = ARENA_ARRAY(arena, Flotilla__Disk__V1__TermStart *, outline.term_count);
    for (size_t i = 0; i < outline.term_count; i++) {
        report->term_starts[i] = message_create(&flotilla__disk__v1__term_start__descriptor, arena);
        report->term_starts[i]->term = outline.term_starts[i].term;
        report->term_starts[i]->index = outline.term_starts[i].index;
    }
    report->configuration = raft_config_to_message(raft_get_config(replica->raft), arena);
}

static void list_live_nodes(const struct host *host, Report *report, struct arena *arena)
{
    report->live_node_ids = ARENA_ARRAY(arena, uint64_t, HASH_COUNT(host->peers.by_id) + 1);
    report->live_node_ids[report->n_live_node_ids++] = host->options.node_id;
    for (const struct peer *peer = host->peers.by_id; peer != NULL; peer = peer->hh.next) {
        if (peers_can_reach(host, peer->node_id)) {
            report->live_node_ids[report->n_live_node_ids++] = peer->node_id;
        }
    }
}

static void answer(struct task *task)
{
    const struct replica *replica = task->replica;
    struct raft_status status = raft_get_status(replica->raft);
    struct arena arena = {0};
    Report report = FLOTILLA__PEER__V1__SURVIVOR_REPORT__INIT;
    report.replica_id = replica->id;
    report.epoch = replica->group->lineage.epoch;
    report.frozen = replica->frozen;
    report.suspended = status.suspended;
    report.empty = replica->empty;
    report.term = status.term;
    report.commit_index = status.commit_index;
    describe_log(replica, &report, &arena);
    if (replica->group->id == CATALOG_GROUP_ID) {
        report.origin = replica_unpack_origin(replica, &arena);
        list_live_nodes(replica->host, &report, &arena);
    }
    message_append(&report.base, &task->result.body);
    arena_free(&arena);
    task_answer(task);
}

/* ---- Changing ---- */

static void take_durable(struct replica *replica, uint64_t unused)
{
    (void)unused;
    replica->unsynced_order_count--;
    while (replica->unsynced_order_count == 0 && !TAILQ_EMPTY(&replica->tasks.orders)) {
        answer(TAILQ_FIRST(&replica->tasks.orders));
    }
}

/* What the core has to write goes into the same batch, when this turn drains it. */
static void store(struct replica *replica)
{
    replica_store_record_anew(replica);
    replica->unsynced_order_count++;
    log_writes_when_durable(replica, take_durable, 0);
    replica_stir(replica);
}

static void freeze(struct replica *replica, const Flotilla__Peer__V1__SurvivorOrder__Freeze *order)
{
    bool is_news = !replica->frozen || order->attempt > replica->freeze_attempt ||
                   (order->attempt == replica->freeze_attempt &&
                    order->new_epoch != replica->freeze_new_epoch);
    if (order->epoch != replica->group->lineage.epoch ||
        order->attempt < replica->group->recovery_attempt || !is_news) {
        return;
    }
    replica->frozen = true;
    replica->freeze_attempt = order->attempt;
    replica->freeze_new_epoch = order->new_epoch;
    snapshots_stop(replica);
    raft_freeze(replica->raft, replica->host->now_ms);
    store(replica);
}

static void thaw(struct replica *replica)
{
    replica->frozen = false;
    raft_thaw(replica->raft, replica->host->now_ms);
    store(replica);
    if (replica->empty) {
        filling_begin(replica);
    }
}

void recovery_review(struct replica *replica)
{
    if (replica->raft != NULL && replica->frozen &&
        replica->freeze_attempt < replica->group->recovery_attempt) {
        thaw(replica);
    }
}

static bool is_chosen(const struct replica *replica, const Flotilla__Disk__V1__Recovery *recovery)
{
    return recovery->configuration->members[0]->replica_id == replica->id;
}

static bool can_follow(const struct replica *replica, const Flotilla__Disk__V1__GroupOrigin *origin)
{
    if (replica->raft == NULL || !replica->frozen || origin->id != replica->group->id ||
        origin->recovery_count != replica->recovery_count + 1 || !ancestry_is_sound(origin)) {
        return false;
    }
    const Flotilla__Disk__V1__Recovery *recovery = origin->recoveries[0];
    bool is_member = false;
    for (size_t i = 0; i < recovery->configuration->n_members; i++) {
        const Flotilla__Disk__V1__Member *member = recovery->configuration->members[i];
        is_member |=
            member->replica_id == replica->id && member->node_id == replica->host->options.node_id;
    }
    struct raft_status status = raft_get_status(replica->raft);
    struct raft_base last = raft_get_outline(replica->raft).last;
    return is_member && status.commit_index <= recovery->kept_index &&
           status.term < recovery->first_term &&
           (!is_chosen(replica, recovery) || (last.index == recovery->kept_index &&
                                              last.term == recovery->kept_term && !replica->empty));
}

static void append_first_entry(struct replica *replica,
                               const Flotilla__Disk__V1__Recovery *recovery)
{
    struct host *host = replica->host;
    Flotilla__Disk__V1__Configuration first = *recovery->configuration;
    first.recovered = slice_to_field(buffer_slice(&replica->origin));
    struct buffer body = {0};
    message_append(&first.base, &body);
    raft_begin_lineage(replica->raft,
                       &(struct raft_proposal){.kind = RAFT_ENTRY_CONFIG,
                                               .payload_version = host->cluster_version,
                                               .body_crc = checksum_crc32c(buffer_slice(&body)),
                                               .wall_ms = host->platform->wall_ms(host->platform),
                                               .body = buffer_slice(&body)});
    buffer_free(&body);
}

static void follow(struct replica *replica, const Flotilla__Disk__V1__GroupOrigin *origin)
{
    const Flotilla__Disk__V1__Recovery *recovery = origin->recoveries[0];
    replica_keep_origin(replica, origin);
    group_learn_lineage(replica->group, origin);
    replica->frozen = false;
    replica->steward = (struct steward){0};
    snapshots_stop(replica);
    raft_follow_lineage(replica->raft, replica->host->now_ms, replica->lineage_start);
    if (is_chosen(replica, recovery)) {
        LOG_FEW_INFO("group %" PRIu64 ": a new lineage begins here, after entry %" PRIu64,
                     origin->id, recovery->kept_index);
        append_first_entry(replica, recovery);
    }
    store(replica);
    tasks_end_all(replica); /* They wait for entries of the old lineage. */
}

void recovery_follow(struct replica *replica, const Flotilla__Disk__V1__GroupOrigin *origin)
{
    if (can_follow(replica, origin)) {
        follow(replica, origin);
    } else if (!replica->diverged) {
        LOG_FEW_ERROR("group %" PRIu64 ": the replica here is not as its recovery found it; it has "
                      "stopped, and its data is kept",
                      origin->id);
        replica->diverged = true;
        replica_halt(replica);
    }
}

/* An order that does not fit changes nothing, and the report shows that. */
static void obey(struct replica *replica, const Flotilla__Peer__V1__SurvivorOrder *order)
{
    const struct group *group = replica->group;
    if (order->action_case == ORDER(FREEZE)) {
        freeze(replica, order->freeze);
    } else if (group->id != CATALOG_GROUP_ID || !replica->frozen) {
        return;
    } else if (order->action_case == ORDER(THAW) && order->thaw == group->lineage.epoch) {
        thaw(replica);
    } else if (order->action_case == ORDER(FOLLOW) && can_follow(replica, order->follow) &&
               order->follow->recoveries[0]->predecessor->epoch == group->lineage.epoch &&
               (!order->is_reminder ||
                order->follow->lineage->epoch == replica->freeze_new_epoch)) {
        /* Only the ancestry is taken from the order. */
        struct arena arena = {0};
        Flotilla__Disk__V1__GroupOrigin *origin = replica_unpack_origin(replica, &arena);
        origin->lineage->epoch = order->follow->lineage->epoch;
        origin->recovery_count = order->follow->recovery_count;
        origin->recoveries = order->follow->recoveries;
        origin->n_recoveries = order->follow->n_recoveries;
        follow(replica, origin);
        arena_free(&arena);
    }
}

void recovery_serve(struct task *task, uint64_t due_ms)
{
    struct replica *replica = task->replica;
    struct arena arena = {0};
    const Flotilla__Peer__V1__SurvivorOrder *order =
        message_unpack(&flotilla__peer__v1__survivor_order__descriptor,
                       slice_make(task->query, task->query_size), &arena);
    if (order != NULL) {
        obey(replica, order);
    }
    arena_free(&arena);
    if (replica->unsynced_order_count > 0) {
        task_wait(task, &replica->tasks.orders, due_ms);
    } else {
        answer(task);
    }
}

/* ---- Reminding ---- */

static void send_order_to_follow(struct replica *replica, uint64_t node_id, uint64_t deadline_ms)
{
    struct arena arena = {0};
    Flotilla__Peer__V1__SurvivorOrder order = FLOTILLA__PEER__V1__SURVIVOR_ORDER__INIT;
    order.action_case = ORDER(FOLLOW);
    order.is_reminder = true;
    order.follow = replica_unpack_origin(replica, &arena);
    host_submit(replica->host, &(struct host_request){.kind = HOST_SURVIVOR,
                                                      .group_id = CATALOG_GROUP_ID,
                                                      .node_id = node_id,
                                                      .payload = message_pack(&order.base, &arena),
                                                      .deadline_ms = deadline_ms,
                                                      .on_reply = host_ignore_reply});
    arena_free(&arena);
}

uint64_t recovery_remind_survivors(struct replica *replica, const struct raft_status *status)
{
    struct host *host = replica->host;
    /* Until its first entry commits, a crash may undo the lineage. */
    if (replica->group->id != CATALOG_GROUP_ID || replica->recovery_count == 0 ||
        status->commit_index < replica->lineage_start.index) {
        return TIMER_NEVER;
    }
    uint64_t *allowed_ms = &replica->steward.reminder_allowed_ms;
    bool is_due = host->now_ms >= *allowed_ms;
    uint64_t due_ms = TIMER_NEVER;
    for (size_t i = 0; i < raft_get_config(replica->raft)->member_count; i++) {
        struct raft_member_status other = raft_get_member(replica->raft, i);
        if (other.member.replica_id == replica->id ||
            other.match_index >= replica->lineage_start.index ||
            !peers_can_reach(host, other.member.node_id)) {
            continue;
        }
        if (is_due) {
            *allowed_ms = host->now_ms + host->tuning->timing.election_min_ms;
            send_order_to_follow(replica, other.member.node_id, *allowed_ms);
        }
        due_ms = *allowed_ms;
    }
    return due_ms;
}
