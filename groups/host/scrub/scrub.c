/* Decides when each group is compared, and gives each message to the side that it is for. */
#include "groups/host/scrub/scrub.h"

#include "base/checksum.h"
#include "base/message.h"
#include "groups/host/scrub/comparison.h"
#include "groups/host/scrub/examination.h"
#include "groups/host/scrub/quarantine.h"

/* Each slot costs a walk through the loop's groups. */
enum { MAX_SLOTS = 1024, MIN_SLOT_MS = 250 };

static uint64_t count_slots(const struct host *host)
{
    return MAX(1, MIN(host->tuning->scrub_interval_ms / MIN_SLOT_MS, MAX_SLOTS));
}

static uint64_t get_slot_ms(const struct host *host)
{
    return host->tuning->scrub_interval_ms / count_slots(host);
}

static struct replica *find_leading_replica(const struct group *group)
{
    struct replica *replica = group_get_running_replica(group);
    return replica != NULL && raft_get_status(replica->raft).role == RAFT_LEADER ? replica : NULL;
}

/* Until its alarm is settled, a group with a rebuild is looked at in every slot. */
static bool is_due(const struct host *host, const struct group *group)
{
    uint64_t slot = checksum_hash64(slice_make(&group->id, sizeof group->id), 0);
    return slot % count_slots(host) == host->scrub.slot % count_slots(host) ||
           (group->rebuilding_node_id != 0 && host_is_node_live(host, group->rebuilding_node_id));
}

static void begin_slot(struct host *host)
{
    struct scrub *scrub = &host->scrub;
    scrub->slot++;
    /* Slots that a large group has held up follow without a pause, but for one interval at most. */
    uint64_t earliest_ms = host->now_ms - MIN(host->now_ms, host->tuning->scrub_interval_ms);
    scrub->slot_end_ms = MAX(scrub->slot_end_ms, earliest_ms) + get_slot_ms(host);
    for (const struct group *group = host->groups; group != NULL; group = group->hh.next) {
        if (find_leading_replica(group) != NULL && is_due(host, group)) {
            VECTOR_PUSH(&scrub->due_group_ids, group->id);
        }
    }
}

static void take_timer(struct host *host, struct timer *timer)
{
    struct scrub *scrub = &host->scrub;
    if (scrub->due_group_ids.count == 0 && host->now_ms >= scrub->slot_end_ms) {
        begin_slot(host);
    }
    while (scrub->due_group_ids.count > 0) {
        uint64_t group_id = scrub->due_group_ids.items[--scrub->due_group_ids.count];
        struct replica *replica = find_leading_replica(group_find(host, group_id));
        if (replica != NULL) {
            comparison_begin(replica);
            return;
        }
    }
    timers_set(&host->timers, timer, MAX(scrub->slot_end_ms, host->now_ms + 1));
}

void scrub_go_on(struct host *host)
{
    timers_set(&host->timers, &host->scrub.timer, host->now_ms);
}

void scrub_init(struct host *host)
{
    struct scrub *scrub = &host->scrub;
    scrub->timer.fire = take_timer;
    if (host->tuning->scrub_interval_ms != 0) {
        /* By the wall clock, so that neither restarts nor new leaders keep skipping a group. */
        scrub->slot = host->platform->wall_ms(host->platform) / get_slot_ms(host);
        scrub->slot_end_ms = host->now_ms + get_slot_ms(host);
        timers_set(&host->timers, &scrub->timer, scrub->slot_end_ms);
    }
}

void scrub_free(struct host *host)
{
    VECTOR_FREE(&host->scrub.due_group_ids);
}

void scrub_stop(struct replica *replica)
{
    comparison_stop(replica);
    examination_stop(replica);
}

static void take_message(struct replica *replica, uint64_t from_node_id,
                         const scrub_message *message)
{
    if (message->body_case == SCRUB_BODY(REPORT)) {
        comparison_take_report(replica, from_node_id, message);
    } else if (message->body_case == SCRUB_BODY(PLEA)) {
        quarantine_take_plea(replica, from_node_id, message);
    } else if (message->replica_id != replica->id) {
        return;
    } else if (message->body_case == SCRUB_BODY(ASK)) {
        examination_take_ask(replica, from_node_id, message);
    } else {
        examination_take_judgement(replica, message);
    }
}

void scrub_receive(const struct group *group, uint64_t from_node_id, struct slice bytes)
{
    if (group == NULL || group->replica == NULL || group->replica->being_removed ||
        group->replica->frozen) {
        return;
    }
    struct arena arena = {0};
    const scrub_message *message =
        message_unpack(&flotilla__peer__v1__scrub_message__descriptor, bytes, &arena);
    if (message != NULL) {
        take_message(group->replica, from_node_id, message);
    }
    arena_free(&arena);
}
