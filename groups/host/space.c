/* Raises and clears alarms, and refuses writes during them. */
#include "groups/host/space.h"

#include <inttypes.h>

#include "base/logging.h"
#include "groups/host/parts.h"
#include "groups/host/replica.h"

/* Short enough to type, and to be exact as a number in JSON. */
#define ALARM_ID_COUNT UINT64_C(999999999999)

struct gauge {
    bool past_bound;
    bool well_short;
};

static uint64_t choose_alarm(struct host *host, struct gauge gauge, uint64_t alarm_id,
                             uint64_t cleared_id)
{
    if (alarm_id != 0 && alarm_id != cleared_id) {
        return gauge.well_short ? 0 : alarm_id;
    }
    return gauge.past_bound ? 1 + host->platform->random(host->platform) % ALARM_ID_COUNT : 0;
}

uint64_t space_choose_quota_alarm(const struct replica *replica)
{
    const struct plan *plan = replica->group->plan;
    if (plan->quota_bytes == 0) {
        return 0;
    }
    uint64_t bytes = replica->applied.summary.item_bytes;
    struct gauge gauge = {bytes >= plan->quota_bytes,
                          bytes < plan->quota_bytes - plan->quota_bytes / 10};
    return choose_alarm(replica->host, gauge, raft_get_config(replica->raft)->alarm_id,
                        plan->cleared_alarm_id);
}

void space_review_disk(struct host *host)
{
    struct node_report *own = &host->peers.own_report;
    uint64_t min_bytes = host->tuning->min_free_bytes;
    own->free_bytes = host->platform->free_bytes(host->platform);
    bool past_bound = own->free_bytes < min_bytes;
    struct gauge gauge = {past_bound, !past_bound && own->free_bytes - min_bytes >= min_bytes / 4};
    uint64_t alarm_id = choose_alarm(host, gauge, own->alarm_id, host->peers.cleared_alarm_id);
    if (alarm_id == own->alarm_id) {
        return;
    }
    if (alarm_id == 0) {
        LOG_INFO("alarm %" PRIu64 " has cleared", own->alarm_id);
    } else {
        LOG_WARN("alarm %" PRIu64 ": only %" PRIu64 " MiB of the disk are free, so this node's "
                 "groups take no writes that add data; make room, or move replicas away",
                 alarm_id, own->free_bytes / MIB);
    }
    own->alarm_id = alarm_id;
}

bool space_check_room(const struct replica *replica, struct status *status)
{
    const struct host *host = replica->host;
    const struct raft_config *config = raft_get_config(replica->raft);
    if (config->alarm_id != 0) {
        return status_fail(status, REASON_NO_SPACE,
                           "the group has reached its quota (alarm %" PRIu64 "); delete data, or "
                           "raise the quota",
                           config->alarm_id);
    }
    for (size_t i = 0; host->peers.may_have_alarms && i < config->member_count; i++) {
        uint64_t node_id = config->members[i].node_id;
        uint64_t alarm_id = host_get_node_report(host, node_id).alarm_id;
        if (alarm_id != 0 && host_is_node_live(host, node_id)) {
            return status_fail(status, REASON_NO_SPACE,
                               "a node of the group is low on disk space (alarm %" PRIu64 "); see "
                               "`flotilla alarm list`, and make room there",
                               alarm_id);
        }
    }
    return true;
}
