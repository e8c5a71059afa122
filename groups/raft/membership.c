/* The configurations in the log, of which the latest is in force, and the leader's changes to them.
 *
 * Any two majorities meet as long as one voter changes at a time, and only once the change before
 * and an entry of the leader's own term have committed. */
#include "groups/raft/replica.h"

#include "base/checksum.h"
#include "base/message.h"

static void adopt_latest(struct raft *raft)
{
    raft->config = raft->configs.items[raft->configs.count - 1];
    raft->config_changed = true;
    raft_peers_follow_config(raft);
}

void raft_membership_append(struct raft *raft, struct raft_config *config)
{
    VECTOR_PUSH(&raft->configs, config);
    adopt_latest(raft);
}

/* The position in `configs` of the one in force at `index`. */
static size_t find_config(const struct raft *raft, uint64_t index)
{
    size_t position = raft->configs.count - 1;
    while (position > 0 && raft->configs.items[position]->index > index) {
        position--;
    }
    return position;
}

void raft_membership_truncate(struct raft *raft, uint64_t index)
{
    size_t kept = find_config(raft, index - 1) + 1;
    if (kept == raft->configs.count) {
        return;
    }
    while (raft->configs.count > kept) {
        free(raft->configs.items[--raft->configs.count]);
    }
    adopt_latest(raft);
}

void raft_membership_trim(struct raft *raft, uint64_t base_index)
{
    size_t first = find_config(raft, base_index);
    for (size_t i = 0; i < first; i++) {
        free(raft->configs.items[i]);
    }
    raft->configs.count -= first;
    memmove(raft->configs.items, raft->configs.items + first,
            raft->configs.count * sizeof(struct raft_config *));
}

const struct raft_config *raft_get_config(const struct raft *raft)
{
    return raft->config;
}

const struct raft_config *raft_get_config_at(const struct raft *raft, uint64_t index)
{
    ASSERT(index >= raft->log.base_index && index <= raft->log.last_index);
    return raft->configs.items[find_config(raft, index)];
}

static bool is_committed(const struct raft *raft)
{
    return raft->config->index <= raft->log.commit_index;
}

static bool has_voter(const struct raft_config *config, uint64_t replica_id)
{
    const struct raft_member *member = raft_config_find_replica(config, replica_id);
    return member != NULL && member->voter;
}

/* One that alone holds its own removal can vote for nobody, while the others may need its vote. */
bool raft_membership_may_lead(const struct raft *raft)
{
    if (!raft_lineage_is_reached(raft)) {
        return false;
    }
    return raft->self->member.voter ||
           (!is_committed(raft) && has_voter(raft_get_config_at(raft, raft->config->index - 1),
                                             raft->self->member.replica_id));
}

/* The one member that votes in just one of the two, or NULL. */
static const struct raft_member *find_changed_voter(const struct raft_config *before,
                                                    const struct raft_config *after)
{
    const struct raft_member *changed = NULL;
    const struct raft_config *sides[] = {before, after};
    for (size_t side = 0; side < 2; side++) {
        for (size_t i = 0; i < sides[side]->member_count; i++) {
            const struct raft_member *member = &sides[side]->members[i];
            if (member->voter && !has_voter(sides[1 - side], member->replica_id)) {
                ASSERT(changed == NULL);
                changed = member;
            }
        }
    }
    return changed;
}

static void assert_ids_are_kept(const struct raft_config *before, const struct raft_config *after)
{
    ASSERT(after->next_replica_id >= before->next_replica_id);
    for (size_t i = 0; i < after->member_count; i++) {
        const struct raft_member *member = &after->members[i];
        const struct raft_member *known = raft_config_find_replica(before, member->replica_id);
        ASSERT(known != NULL ? known->node_id == member->node_id
                             : !member->voter && member->replica_id >= before->next_replica_id);
    }
}

static bool is_live(const struct raft *raft, const struct raft_member *member)
{
    return raft_leader_is_live(raft, raft_peers_find(raft, member));
}

static bool has_live_majority(const struct raft *raft, const struct raft_config *config)
{
    struct raft_quorum quorum = {0};
    for (size_t i = 0; i < config->member_count; i++) {
        if (config->members[i].voter) {
            raft_quorum_add(&quorum, is_live(raft, &config->members[i]));
        }
    }
    return raft_quorum_find_agreed(&quorum);
}

/* Only losing a live voter, or gaining one that is not, makes things worse. */
static bool costs_the_quorum(const struct raft *raft, const struct raft_config *config)
{
    const struct raft_member *changed = find_changed_voter(raft->config, config);
    return changed != NULL && has_voter(config, changed->replica_id) != is_live(raft, changed) &&
           !has_live_majority(raft, config);
}

static void append_entry(struct raft *raft, const struct raft_config *config,
                         uint32_t payload_version, uint64_t wall_ms)
{
    struct arena scratch = {0};
    struct slice body = message_pack(&raft_config_to_message(config, &scratch)->base, &scratch);
    raft_leader_append(raft, &(struct raft_proposal){.kind = RAFT_ENTRY_CONFIG,
                                                     .payload_version = payload_version,
                                                     .body_crc = checksum_crc32c(body),
                                                     .wall_ms = wall_ms,
                                                     .body = body});
    arena_free(&scratch);
}

enum raft_result raft_propose_config(struct raft *raft, uint64_t now_ms,
                                     const struct raft_config *config, uint32_t payload_version,
                                     uint64_t wall_ms)
{
    raft->now_ms = now_ms;
    if (raft->role != RAFT_LEADER) {
        return RAFT_NOT_LEADER;
    }
    if (raft->leading.successor != NULL || !raft_membership_may_lead(raft)) {
        return RAFT_TRANSFERRING;
    }
    if (!is_committed(raft) || raft->log.commit_index < raft->leading.term_start_index) {
        return RAFT_BUSY;
    }
    ASSERT(raft_config_is_sound(config));
    assert_ids_are_kept(raft->config, config);
    if (costs_the_quorum(raft, config)) {
        return RAFT_NO_QUORUM;
    }

    raft_quiet_note_request(raft);
    struct raft_config *next = raft_config_copy(config, 0);
    next->index = raft->log.last_index + 1;
    append_entry(raft, next, payload_version, wall_ms);
    if (!raft_timing_is_equal(&next->timing, &raft->config->timing)) {
        raft_leader_prepare_timing(raft, &next->timing);
        raft_lease_change_contract(raft, next->index);
    }
    raft_membership_append(raft, next);
    return RAFT_OK;
}
