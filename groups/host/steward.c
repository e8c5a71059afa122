/* Proposes configurations, and reports them. */
#include "groups/host/steward.h"

#include "base/message.h"
#include "groups/common/limits.h"
#include "groups/host/parts.h"
#include "groups/host/recovery.h"
#include "groups/host/replica.h"
#include "groups/host/space.h"

/* A transfer holds writes up, so one that fails is not tried again for this many timeouts. */
enum { TIMEOUTS_BETWEEN_TRANSFERS = 2 };

void replica_adopt_config(struct replica *replica)
{
    struct host *host = replica->host;
    for (size_t i = 0; i < raft_get_config(replica->raft)->member_count; i++) {
        const struct peer *peer =
            peers_find(host, raft_get_config(replica->raft)->members[i].node_id);
        if (peer != NULL && peer->silent) {
            raft_report_node(replica->raft, host->now_ms, peer->node_id, RAFT_NODE_SILENT,
                             peer->heard_ms);
            replica_stir(replica);
        }
    }
}

/* ---- Reporting ---- */

/* The replica may be gone by the time of the reply. */
struct report {
    struct host *host;
    uint64_t group_id;
};

static void take_report_reply(void *context, const struct host_reply *reply)
{
    struct report *report = context;
    struct host *host = report->host;
    const struct group *group = group_find(host, report->group_id);
    free(report);
    if (!status_is_ok(reply->status) && group != NULL && group->replica != NULL) {
        struct steward *steward = &group->replica->steward;
        steward->reported_index = 0;
        steward->report_allowed_ms = host->now_ms + host->tuning->timing.election_min_ms;
        replica_stir(group->replica);
    }
}

static void send_report(struct replica *replica, const struct raft_config *committed)
{
    struct host *host = replica->host;
    struct arena arena = {0};
    Flotilla__Disk__V1__CatalogCommand__RecordConfiguration record =
        FLOTILLA__DISK__V1__CATALOG_COMMAND__RECORD_CONFIGURATION__INIT;
    record.group_id = replica->group->id;
    record.recovery_count = replica->recovery_count;
    record.committed = raft_config_to_message(committed, &arena);
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_RECORD_CONFIGURATION;
    command.record_configuration = &record;

    struct report *report = ALLOC(struct report);
    *report = (struct report){host, replica->group->id};
    host_submit(host, &(struct host_request){.kind = HOST_WRITE,
                                             .group_id = CATALOG_GROUP_ID,
                                             .payload = message_pack(&command.base, &arena),
                                             .repeatable = true,
                                             .deadline_ms = host->now_ms + LIMIT_DEFAULT_TIMEOUT_MS,
                                             .on_reply = take_report_reply,
                                             .context = report});
    arena_free(&arena);
}

static uint64_t report_committed(struct replica *replica, const struct raft_status *status)
{
    struct steward *steward = &replica->steward;
    const struct raft_config *committed = raft_get_config_at(replica->raft, status->commit_index);
    if (committed->index <= MAX(replica->group->committed->index, steward->reported_index)) {
        return TIMER_NEVER;
    }
    if (replica->host->now_ms < steward->report_allowed_ms) {
        return steward->report_allowed_ms;
    }
    steward->reported_index = committed->index;
    send_report(replica, committed);
    return TIMER_NEVER;
}

/* ---- Changing ---- */

static struct plan_step find_step(const struct replica *replica, const struct raft_config *config)
{
    if (plan_is_reached(replica->group->plan, config)) {
        return (struct plan_step){0};
    }
    struct raft_member_status *members = alloc_zeroed(config->member_count, sizeof *members);
    for (size_t i = 0; i < config->member_count; i++) {
        members[i] = raft_get_member(replica->raft, i);
        /* A node that is stopping should get neither a vote nor the leadership. */
        members[i].caught_up &=
            !host_get_node_report(replica->host, members[i].member.node_id).stopping;
    }
    struct plan_step step =
        plan_find_step(replica->group->plan, &(struct plan_view){config, members, replica->id});
    free(members);
    return step;
}

static uint64_t hand_over(struct replica *replica, uint64_t successor_id)
{
    struct steward *steward = &replica->steward;
    uint64_t now_ms = replica->host->now_ms;
    if (now_ms >= steward->transfer_allowed_ms) {
        uint64_t timeout_ms = raft_get_config(replica->raft)->timing.election_max_ms;
        steward->transfer_allowed_ms = now_ms + TIMEOUTS_BETWEEN_TRANSFERS * timeout_ms;
        (void)raft_transfer(replica->raft, now_ms, successor_id);
    }
    return steward->transfer_allowed_ms;
}

static uint64_t follow_plan(struct replica *replica, const struct raft_status *status)
{
    struct host *host = replica->host;
    const struct raft_config *config = raft_get_config(replica->raft);
    if (config->index > status->commit_index || replica->applied.entry.term != status->term ||
        status->transferring || replica->group->plan->generation < config->plan_generation) {
        return TIMER_NEVER;
    }
    struct plan_step step = find_step(replica, config);
    uint64_t alarm_id = space_choose_quota_alarm(replica);
    if (step.next == NULL && alarm_id == config->alarm_id) {
        return step.successor_id != 0 ? hand_over(replica, step.successor_id) : TIMER_NEVER;
    }
    struct raft_config *next = step.next != NULL ? step.next : raft_config_copy(config, 0);
    next->alarm_id = alarm_id;
    enum raft_result result =
        raft_propose_config(replica->raft, host->now_ms, next, host->cluster_version,
                            host->platform->wall_ms(host->platform));
    free(next);
    return result == RAFT_OK ? TIMER_NEVER : host->now_ms + host->tuning->timing.heartbeat_ms;
}

uint64_t steward_review(struct replica *replica, const struct raft_status *status)
{
    if (!replica->group->listed) {
        return TIMER_NEVER;
    }
    uint64_t report_ms = report_committed(replica, status);
    uint64_t change_ms = follow_plan(replica, status);
    uint64_t reminder_ms = recovery_remind_survivors(replica, status);
    return MIN(MIN(report_ms, change_ms), reminder_ms);
}
