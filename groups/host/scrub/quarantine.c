/* Halts the replica, and asks the sound ones in turn until one sends a snapshot. */
#include "groups/host/scrub/quarantine.h"

#include <inttypes.h>

#include "base/logging.h"
#include "groups/host/scrub/alarm.h"
#include "groups/host/snapshots/receiving.h"
#include "groups/host/snapshots/sending.h"

struct quarantine {
    struct replica *replica;
    struct raft_hard_state hard_state;
    struct timer timer;
    size_t turn;
    bool has_alarmed;
    Flotilla__Disk__V1__Quarantine record;
    uint64_t sound_node_ids[];
};

/* As Raft compares logs. Beyond a committed entry of a later term, the old tail cannot commit. */
static bool is_up_to_date(struct position entry, struct position last)
{
    return entry.term > last.term || (entry.term == last.term && entry.index >= last.index);
}

/* Once the sound replicas have all moved away, those that they filled take their place. */
static bool has_outlived_sound_nodes(const struct quarantine *quarantine)
{
    const struct group *group = quarantine->replica->group;
    bool outlived = group->listed;
    for (size_t i = 0; i < quarantine->record.n_sound_node_ids && outlived; i++) {
        outlived = !group_has_node(group, quarantine->sound_node_ids[i]);
    }
    return outlived;
}

bool quarantine_accepts(const struct replica *replica, uint64_t from_node_id,
                        const Flotilla__Disk__V1__LogBase *position)
{
    const struct quarantine *quarantine = replica->quarantine;
    if (quarantine == NULL || replica->being_removed || position == NULL) {
        return false;
    }
    bool is_trusted = has_outlived_sound_nodes(quarantine);
    for (size_t i = 0; i < quarantine->record.n_sound_node_ids; i++) {
        is_trusted = is_trusted || quarantine->sound_node_ids[i] == from_node_id;
    }
    return is_trusted && is_up_to_date((struct position){position->term, position->index},
                                       (struct position){quarantine->record.last_term,
                                                         quarantine->record.last_index});
}

/* Zero if none is live. */
static uint64_t choose_donor(struct quarantine *quarantine)
{
    const struct host *host = quarantine->replica->host;
    const struct raft_config *members = quarantine->replica->group->committed;
    size_t sound_count = quarantine->record.n_sound_node_ids;
    size_t count = sound_count + (has_outlived_sound_nodes(quarantine) ? members->member_count : 0);
    for (size_t tried = 0; tried < count; tried++) {
        size_t i = quarantine->turn++ % count;
        uint64_t node_id = i < sound_count ? quarantine->sound_node_ids[i]
                                           : members->members[i - sound_count].node_id;
        if (node_id != host->options.node_id && peers_find(host, node_id) != NULL &&
            host_is_node_live(host, node_id)) {
            return node_id;
        }
    }
    return 0;
}

static void plead(struct host *host, struct timer *timer)
{
    struct quarantine *quarantine = CONTAINER_OF(timer, struct quarantine, timer);
    const struct replica *replica = quarantine->replica;
    if (replica->being_removed) {
        return;
    }
    /* The node that condemned it may have died before the catalog heard. */
    if (!quarantine->has_alarmed) {
        quarantine->has_alarmed = true;
        alarm_record(replica, REPAIR(REBUILDING), (struct node_list){&host->options.node_id, 1});
    }
    timers_set(&host->timers, timer, host->now_ms + exchange_get_repeat_ms(host));
    uint64_t node_id = receiving_is_under_way(replica) ? 0 : choose_donor(quarantine);
    if (node_id != 0) {
        Flotilla__Peer__V1__ScrubMessage__Plea plea = FLOTILLA__PEER__V1__SCRUB_MESSAGE__PLEA__INIT;
        plea.term = quarantine->record.last_term;
        plea.index = quarantine->record.last_index;
        scrub_message message = exchange_address(replica->id, 0);
        message.body_case = SCRUB_BODY(PLEA);
        message.plea = &plea;
        exchange_post(replica, node_id, &message);
    }
}

void quarantine_take_plea(struct replica *replica, uint64_t from_node_id,
                          const scrub_message *message)
{
    if (replica->raft == NULL || !replica->opened) {
        return;
    }
    const struct raft_member *member =
        raft_config_find_replica(raft_get_config(replica->raft), message->replica_id);
    if (member == NULL || member->node_id != from_node_id || member->replica_id == replica->id) {
        return;
    }
    /* It may have been the leader, and quiet followers would wait for it while its node lives. */
    replica_wake(replica);
    if (replica->handed.index > 0 &&
        is_up_to_date(replica->handed,
                      (struct position){message->plea->term, message->plea->index})) {
        sending_rebuild(replica, *member);
    }
}

void quarantine_resume(struct replica *replica, const Flotilla__Disk__V1__Quarantine *stored,
                       struct raft_hard_state hard_state)
{
    struct host *host = replica->host;
    LOG_ERROR("group %" PRIu64 ": a scrub has found the replica here damaged; it serves nothing "
              "until its peers have rebuilt it",
              replica->group->id);
    size_t count = stored->n_sound_node_ids;
    struct quarantine *quarantine = alloc_zeroed(1, sizeof *quarantine + count * sizeof(uint64_t));
    quarantine->replica = replica;
    quarantine->hard_state = hard_state;
    quarantine->timer.fire = plead;
    flotilla__disk__v1__quarantine__init(&quarantine->record);
    quarantine->record.last_term = stored->last_term;
    quarantine->record.last_index = stored->last_index;
    quarantine->record.sound_node_ids = quarantine->sound_node_ids;
    quarantine->record.n_sound_node_ids = count;
    for (size_t i = 0; i < count; i++) {
        quarantine->sound_node_ids[i] = stored->sound_node_ids[i];
    }
    replica->quarantine = quarantine;
    timers_set(&host->timers, &quarantine->timer, host->now_ms + host->tuning->timing.heartbeat_ms);
}

void quarantine_begin(struct replica *replica, const uint64_t *sound_node_ids, size_t count)
{
    /* A leader's last word spares the others an election timeout, if one of them is caught up. */
    (void)raft_transfer(replica->raft, replica->host->now_ms, 0);
    replica_stir(replica);
    replica_drain(replica);

    struct raft_status status = raft_get_status(replica->raft);
    Flotilla__Disk__V1__Quarantine record = FLOTILLA__DISK__V1__QUARANTINE__INIT;
    record.last_term = raft_get_outline(replica->raft).last.term;
    record.last_index = status.last_index;
    record.sound_node_ids = (uint64_t *)sound_node_ids;
    record.n_sound_node_ids = count;
    quarantine_resume(replica, &record,
                      (struct raft_hard_state){status.term, status.voted_for, 0, status.suspended});
    replica_store_record_anew(replica);
    replica_halt(replica);
    sending_stop(replica);
    receiving_stop(replica);
}

void quarantine_end(struct replica *replica)
{
    if (replica->quarantine != NULL) {
        timers_cancel(&replica->host->timers, &replica->quarantine->timer);
        free(replica->quarantine);
        replica->quarantine = NULL;
    }
}

Flotilla__Disk__V1__Quarantine *quarantine_describe(const struct replica *replica)
{
    return replica->quarantine != NULL ? &replica->quarantine->record : NULL;
}

struct raft_status quarantine_get_status(const struct quarantine *quarantine)
{
    const struct raft_hard_state *state = &quarantine->hard_state;
    return (struct raft_status){
        .term = state->term, .voted_for = state->voted_for, .suspended = state->marked};
}
