/* Asks again and again, until each member has reported or fallen silent. */
#include "groups/host/scrub/comparison.h"

#include <endian.h>
#include <inttypes.h>

#include "base/checksum.h"
#include "base/logging.h"
#include "groups/host/scrub/alarm.h"
#include "groups/host/scrub/findings.h"

struct examinee {
    uint64_t heard_ms;
    bool has_begun;
};

struct comparison {
    struct replica *replica;
    struct raft_config *config;
    struct timer timer;
    uint64_t round;
    bool at_entry;
    bool has_index;
    uint64_t index;
    /* Both in the configuration's order. */
    struct examinee *examinees;
    struct finding *findings;
};

void comparison_stop(struct replica *replica)
{
    struct host *host = replica->host;
    struct comparison *comparison = host->scrub.comparison;
    if (comparison == NULL || comparison->replica != replica) {
        return;
    }
    host->scrub.comparison = NULL;
    timers_cancel(&host->timers, &comparison->timer);
    free(comparison->config);
    free(comparison->examinees);
    free(comparison->findings);
    free(comparison);
    scrub_go_on(host);
}

/* ---- Judging ---- */

static struct node_list list_nodes(const struct comparison *comparison, enum standing one,
                                   enum standing other, struct arena *arena)
{
    const struct raft_config *config = comparison->config;
    struct node_list list = {ARENA_ARRAY(arena, uint64_t, config->member_count), 0};
    for (size_t i = 0; i < config->member_count; i++) {
        enum standing standing = comparison->findings[i].standing;
        if (standing == one || standing == other) {
            list.ids[list.count++] = config->members[i].node_id;
        }
    }
    return list;
}

static void review_alarm(const struct comparison *comparison, struct arena *arena)
{
    const struct replica *replica = comparison->replica;
    struct node_list named = list_nodes(comparison, STANDING_DISPUTED, STANDING_CONDEMNED, arena);
    if (list_nodes(comparison, STANDING_DISPUTED, STANDING_DISPUTED, arena).count > 0) {
        LOG_ERROR("group %" PRIu64 " has a damaged replica, and no majority to mend it from; "
                  "nothing is changed. See `flotilla alarm list`",
                  replica->group->id);
        alarm_record(replica, REPAIR(NO_MAJORITY), named);
    } else if (named.count > 0) {
        alarm_record(replica, REPAIR(REBUILDING), named);
    } else if (replica->group->is_damaged) {
        alarm_record(replica, REPAIR(MENDED),
                     list_nodes(comparison, STANDING_UNKNOWN, STANDING_UNKNOWN, arena));
    }
}

static void tell_members(const struct comparison *comparison, struct arena *arena)
{
    struct node_list sound = list_nodes(comparison, STANDING_SOUND, STANDING_AGREES, arena);
    Flotilla__Peer__V1__ScrubMessage__Condemn condemn =
        FLOTILLA__PEER__V1__SCRUB_MESSAGE__CONDEMN__INIT;
    condemn.sound_node_ids = sound.ids;
    condemn.n_sound_node_ids = sound.count;
    condemn.configuration_index = comparison->config->index;

    for (size_t i = 0; i < comparison->config->member_count; i++) {
        const struct raft_member *member = &comparison->config->members[i];
        const struct finding *finding = &comparison->findings[i];
        scrub_message message = exchange_address(member->replica_id, comparison->round);
        if (finding->standing == STANDING_CONDEMNED && finding->presence == FINDING_EXAMINED) {
            message.body_case = SCRUB_BODY(CONDEMN);
            message.condemn = &condemn;
        } else if (finding->standing == STANDING_SOUND && finding->origin != member->replica_id) {
            message.body_case = SCRUB_BODY(CONFIRM);
            message.confirm = true;
        } else {
            continue;
        }
        exchange_post(comparison->replica, member->node_id, &message);
    }
}

static void conclude(struct comparison *comparison)
{
    struct replica *replica = comparison->replica;
    /* A majority of earlier members may be none of the present ones. */
    if (raft_get_config(replica->raft)->index == comparison->config->index) {
        struct arena arena = {0};
        findings_judge(comparison->findings, comparison->config->member_count);
        LOG_DEBUG("group %" PRIu64 ": scrubbed at index %" PRIu64, replica->group->id,
                  comparison->index);
        review_alarm(comparison, &arena);
        tell_members(comparison, &arena);
        arena_free(&arena);
    }
    comparison_stop(replica);
}

/* ---- Asking ---- */

static bool is_complete(const struct comparison *comparison)
{
    const struct host *host = comparison->replica->host;
    for (size_t i = 0; i < comparison->config->member_count; i++) {
        if (comparison->findings[i].presence == FINDING_ABSENT &&
            host_is_node_live(host, comparison->config->members[i].node_id) &&
            host->now_ms < comparison->examinees[i].heard_ms + exchange_get_patience_ms(host)) {
            return false;
        }
    }
    return true;
}

/* Those that are done are asked too, so that they keep their examination for the judgement. */
static void ask_all(struct comparison *comparison)
{
    struct host *host = comparison->replica->host;
    for (size_t i = 0; i < comparison->config->member_count; i++) {
        const struct raft_member *member = &comparison->config->members[i];
        Flotilla__Peer__V1__ScrubMessage__Ask ask = FLOTILLA__PEER__V1__SCRUB_MESSAGE__ASK__INIT;
        ask.begins = !comparison->at_entry && !comparison->examinees[i].has_begun;
        scrub_message message = exchange_address(member->replica_id, comparison->round);
        message.body_case = SCRUB_BODY(ASK);
        message.ask = &ask;
        exchange_post(comparison->replica, member->node_id, &message);
    }
    timers_set(&host->timers, &comparison->timer, host->now_ms + exchange_get_repeat_ms(host));
}

static void take_timer(struct host *host, struct timer *timer)
{
    (void)host;
    struct comparison *comparison = CONTAINER_OF(timer, struct comparison, timer);
    if (is_complete(comparison)) {
        conclude(comparison);
    } else {
        ask_all(comparison);
    }
}

static bool propose_hash_entry(struct replica *replica, uint64_t round)
{
    uint64_t big_endian = htobe64(round);
    struct slice body = slice_make(&big_endian, sizeof big_endian);
    struct raft_proposal proposal = {
        .kind = RAFT_ENTRY_HASH,
        .payload_version = replica->host->cluster_version,
        .body_crc = checksum_crc32c(body),
        .body = body,
    };
    struct position entry;
    return replica_propose(replica, proposal, &entry) == RAFT_OK;
}

static void begin_round(struct comparison *comparison, bool at_entry)
{
    struct host *host = comparison->replica->host;
    comparison->round = host->platform->random(host->platform);
    comparison->at_entry = at_entry;
    comparison->has_index = false;
    for (size_t i = 0; i < comparison->config->member_count; i++) {
        comparison->examinees[i] = (struct examinee){.heard_ms = host->now_ms};
        comparison->findings[i] = (struct finding){.voter = comparison->config->members[i].voter};
    }
    if (at_entry && !propose_hash_entry(comparison->replica, comparison->round)) {
        comparison_stop(comparison->replica);
        return;
    }
    ask_all(comparison);
    if (at_entry) {
        /* These arrive before the entry is applied, so the next ones should not be long. */
        timers_set(&host->timers, &comparison->timer,
                   host->now_ms + host->tuning->timing.heartbeat_ms);
    }
}

void comparison_begin(struct replica *replica)
{
    struct comparison *comparison = ALLOC(struct comparison);
    comparison->replica = replica;
    comparison->config = raft_config_copy(raft_get_config(replica->raft), 0);
    comparison->timer.fire = take_timer;
    size_t count = comparison->config->member_count;
    comparison->examinees = alloc_zeroed(count, sizeof *comparison->examinees);
    comparison->findings = alloc_zeroed(count, sizeof *comparison->findings);
    replica->host->scrub.comparison = comparison;
    begin_round(comparison,
                raft_get_status(replica->raft).last_index > replica->applied.entry.index);
}

static void note_report(struct finding *finding, const scrub_message *message)
{
    const scrub_report *report = message->report;
    if (report->quarantined) {
        finding->presence = FINDING_QUARANTINED;
    } else if (report->done) {
        finding->presence = FINDING_EXAMINED;
        finding->state_hash = report->state_hash;
        finding->log_is_damaged = report->damaged_index != 0;
        finding->origin = report->copied_from_replica_id != 0 ? report->copied_from_replica_id
                                                              : message->replica_id;
    }
}

void comparison_take_report(struct replica *replica, uint64_t from_node_id,
                            const scrub_message *message)
{
    struct comparison *comparison = replica->host->scrub.comparison;
    if (comparison == NULL || comparison->replica != replica ||
        comparison->round != message->round) {
        return;
    }
    const struct raft_member *member =
        raft_config_find_replica(comparison->config, message->replica_id);
    const scrub_report *report = message->report;
    if (member == NULL || member->node_id != from_node_id) {
        return;
    }
    if (report->quarantined && replica->group->rebuilding_node_id == from_node_id) {
        comparison_stop(replica); /* The alarm says so already. */
        return;
    }
    if (!report->quarantined && comparison->has_index && report->index != comparison->index) {
        begin_round(comparison, true); /* The group is busy, or a replica is behind. */
        return;
    }
    if (!report->quarantined) {
        comparison->has_index = true;
        comparison->index = report->index;
    }
    size_t place = (size_t)(member - comparison->config->members);
    comparison->examinees[place] = (struct examinee){replica->host->now_ms, .has_begun = true};
    note_report(&comparison->findings[place], message);
    if (is_complete(comparison)) {
        conclude(comparison);
    }
}
