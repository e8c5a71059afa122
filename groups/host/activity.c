/* Every report is made by a timer, so the observer is never called from the middle of other work.
 */
#include "groups/host/activity.h"

#include "groups/host/parts.h"
#include "groups/host/replica.h"

enum { PERIOD_MS = 1000 };

/* Zero unless it leads, and has applied all that earlier leaders committed. */
static uint64_t get_led_term(const struct replica *replica)
{
    if (replica->raft == NULL || !replica->opened) {
        return 0;
    }
    struct raft_status status = raft_get_status(replica->raft);
    bool leads = status.role == RAFT_LEADER && replica->applied.entry.term == status.term;
    return leads ? status.term : 0;
}

static void report(struct host *host, struct timer *timer);

static void start_timer(struct replica *replica, uint64_t delay_ms)
{
    struct host *host = replica->host;
    struct activity *activity = &replica->activity;
    if (!timer_is_set(&activity->timer)) {
        activity->since_ms = host->now_ms;
    } else if (delay_ms > 0) {
        return;
    }
    activity->timer.fire = report;
    timers_set(&host->timers, &activity->timer, host->now_ms + delay_ms);
}

static void report(struct host *host, struct timer *timer)
{
    struct replica *replica = CONTAINER_OF(timer, struct replica, activity.timer);
    struct activity *activity = &replica->activity;
    uint64_t term = get_led_term(replica);
    struct host_activity told = {
        .group_id = replica->group->id,
        .leading = term != 0,
        .term = term,
        .item_count = replica->applied.summary.item_count,
        .item_bytes = replica->applied.summary.item_bytes,
        .request_count = term == activity->term ? activity->request_count : 0,
        .period_ms = MAX(host->now_ms - activity->since_ms, 1),
    };
    *activity = (struct activity){
        .term = term, .item_count = told.item_count, .item_bytes = told.item_bytes};
    if (told.request_count > 0) {
        activity->request_rate = howmany(told.request_count * 1000, told.period_ms);
        start_timer(replica, PERIOD_MS);
    }
    host->options.observer->hear_activity(host->options.observer, &told);
}

void activity_count_request(struct replica *replica)
{
    if (replica->activity.term != 0) {
        replica->activity.request_count++;
        start_timer(replica, PERIOD_MS);
    }
}

void activity_review(struct replica *replica)
{
    const struct activity *activity = &replica->activity;
    const struct machine_summary *summary = &replica->applied.summary;
    if (replica->host->options.observer->hear_activity == NULL) {
        return;
    }
    if (get_led_term(replica) != activity->term) {
        start_timer(replica, 0);
    } else if (activity->term != 0 && (summary->item_count != activity->item_count ||
                                       summary->item_bytes != activity->item_bytes)) {
        start_timer(replica, PERIOD_MS);
    }
}
