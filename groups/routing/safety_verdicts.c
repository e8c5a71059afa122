/* Each invariant turns a replica's status into a testimony, and one rule judges them all: nobody
 * may be at fault by their own account, and those who speak of the same subject must agree. */
#include "groups/routing/safety_verdicts.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/checksum.h"
#include "base/macros.h"
#include "base/message.h"

typedef Flotilla__Peer__V1__ReplicaStatus replica_status;

enum standing { STANDING_SILENT, STANDING_AT_FAULT, STANDING_SPEAKS };

struct testimony {
    enum standing standing;
    uint64_t subject; /* Such as a term or an index. */
    uint64_t claim;
    char finding[128];
};

__attribute__((format(printf, 4, 5))) static struct testimony
testify(enum standing standing, uint64_t subject, uint64_t claim, const char *format, ...)
{
    struct testimony testimony = {standing, subject, claim, ""};
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(testimony.finding, sizeof testimony.finding, format, arguments);
    va_end(arguments);
    return testimony;
}

static struct testimony testify_leader(const replica_status *status)
{
    if (status->leader_node_id == 0) {
        return testify(STANDING_SILENT, 0, 0, "knows no leader of term %" PRIu64, status->term);
    }
    return testify(STANDING_SPEAKS, status->term, status->leader_node_id,
                   "node %" PRIu64 " leads term %" PRIu64, status->leader_node_id, status->term);
}

static struct testimony testify_chain(const replica_status *status)
{
    uint64_t index = status->evidence->chain_index;
    uint64_t chain = status->evidence->chain;
    return index == 0 ? testify(STANDING_SILENT, 0, 0, "holds no entry at the common index")
                      : testify(STANDING_SPEAKS, index, chain,
                                "chain %016" PRIx64 " at index %" PRIu64, chain, index);
}

static struct testimony testify_state(const replica_status *status)
{
    uint64_t index = status->evidence->hash_index;
    uint64_t hash = status->evidence->state_hash;
    return index == 0 ? testify(STANDING_SILENT, 0, 0, "took no hash at a common index in time")
                      : testify(STANDING_SPEAKS, index, hash,
                                "hash %016" PRIx64 " at index %" PRIu64, hash, index);
}

static struct testimony testify_indexes(const replica_status *status)
{
    enum standing standing = status->last_index == 0 ? STANDING_SILENT : STANDING_SPEAKS;
    if (status->applied_index > status->commit_index || status->commit_index > status->last_index) {
        standing = STANDING_AT_FAULT;
    }
    return testify(standing, 0, 0, "applied %" PRIu64 ", commit %" PRIu64 ", last %" PRIu64,
                   status->applied_index, status->commit_index, status->last_index);
}

static struct testimony testify_members(const replica_status *status)
{
    /* Replicas may rightly hold different entries at an index that is not committed. */
    uint64_t index = status->configuration_index;
    if (index > status->commit_index) {
        return testify(STANDING_SILENT, 0, 0,
                       "does not know its members of index %" PRIu64 " to be committed", index);
    }
    /* A sum, so that the order of the members does not matter. */
    uint64_t digest =
        checksum_hash64(slice_make(&status->epoch, sizeof status->epoch), status->cluster_id);
    size_t voter_count = 0;
    for (size_t i = 0; i < status->n_members; i++) {
        const Flotilla__Peer__V1__MemberStatus *member = status->members[i];
        uint64_t fields[] = {member->replica_id, member->node_id, member->voter != 0};
        digest += checksum_hash64(slice_make(fields, sizeof fields), 0);
        voter_count += member->voter != 0;
    }
    return testify(STANDING_SPEAKS, index, digest,
                   "%zu voters, %zu learners at index %" PRIu64
                   "; digest of them and the lineage %016" PRIx64,
                   voter_count, status->n_members - voter_count, index, digest);
}

static struct testimony testify_log(const replica_status *status)
{
    const Flotilla__Peer__V1__Evidence *evidence = status->evidence;
    if (evidence->damaged_index != 0) {
        return testify(STANDING_AT_FAULT, 0, 0, "entry %" PRIu64 " is damaged or missing",
                       evidence->damaged_index);
    }
    if (status->last_index != 0 && status->first_index > status->last_index) {
        return testify(STANDING_SPEAKS, 0, 0, "every entry is trimmed away");
    }
    return testify(evidence->verified_entries == 0 ? STANDING_SILENT : STANDING_SPEAKS, 0, 0,
                   "%" PRIu64 " entries verified", evidence->verified_entries);
}

static const struct rule {
    const char *name;
    struct testimony (*testify)(const replica_status *status);
    bool needs_latest; /* One who speaks of an earlier subject than another proves nothing. */
} rules[] = {
    {"one_leader_per_term", testify_leader, false}, {"chains_match", testify_chain, false},
    {"states_match", testify_state, false},         {"indexes_ordered", testify_indexes, false},
    {"membership_agreed", testify_members, true},   {"stored_log_verifies", testify_log, false},
};

static struct testimony hear(const struct rule *rule, const struct safety_witness *witness)
{
    if (witness->diverged) {
        return testify(rule->testify == testify_chain ? STANDING_AT_FAULT : STANDING_SILENT, 0, 0,
                       "has stopped, because its log or its state differs from its peers'");
    }
    return witness->status != NULL && witness->status->evidence != NULL
               ? rule->testify(witness->status)
               : testify(STANDING_SILENT, 0, 0, "did not answer in time");
}

static bool is_to_blame(const struct testimony *one, const struct testimony *all, size_t count)
{
    size_t speaker_count = 0;
    size_t agreeing_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (all[i].standing == STANDING_SPEAKS && all[i].subject == one->subject) {
            speaker_count++;
            agreeing_count += all[i].claim == one->claim;
        }
    }
    return one->standing == STANDING_AT_FAULT ||
           (one->standing == STANDING_SPEAKS && 2 * agreeing_count <= speaker_count);
}

static bool is_behind(const struct testimony *one, const struct testimony *all, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (all[i].subject > one->subject) {
            return true;
        }
    }
    return false;
}

static void give_verdict(const struct rule *rule, Flotilla__V1__Invariant *invariant,
                         const struct testimony *testimonies)
{
    size_t count = invariant->n_evidence;
    for (size_t i = 0; i < count; i++) {
        if (is_to_blame(&testimonies[i], testimonies, count)) {
            invariant->nodes[invariant->n_nodes++] = invariant->evidence[i]->node;
        }
    }
    if (invariant->n_nodes > 0) {
        invariant->verdict = FLOTILLA__V1__VERDICT__VERDICT_FAIL;
        return;
    }
    for (size_t i = 0; i < count; i++) {
        if (testimonies[i].standing == STANDING_SILENT ||
            (rule->needs_latest && is_behind(&testimonies[i], testimonies, count))) {
            invariant->nodes[invariant->n_nodes++] = invariant->evidence[i]->node;
        }
    }
    invariant->verdict = invariant->n_nodes > 0 || count == 0
                             ? FLOTILLA__V1__VERDICT__VERDICT_INSUFFICIENT_EVIDENCE
                             : FLOTILLA__V1__VERDICT__VERDICT_PASS;
}

static Flotilla__V1__Invariant *judge(const struct rule *rule,
                                      const struct safety_witness *witnesses, size_t count,
                                      struct arena *arena)
{
    Flotilla__V1__Invariant *invariant =
        message_create(&flotilla__v1__invariant__descriptor, arena);
    invariant->name = (char *)rule->name;
    invariant->nodes = ARENA_ARRAY(arena, char *, count);
    invariant->evidence = ARENA_ARRAY(arena, Flotilla__V1__Evidence *, count);
    invariant->n_evidence = count;
    struct testimony *testimonies = ARENA_ARRAY(arena, struct testimony, count);
    for (size_t i = 0; i < count; i++) {
        testimonies[i] = hear(rule, &witnesses[i]);
        invariant->evidence[i] = message_create(&flotilla__v1__evidence__descriptor, arena);
        invariant->evidence[i]->node = (char *)witnesses[i].node;
        invariant->evidence[i]->finding = testimonies[i].finding;
    }
    give_verdict(rule, invariant, testimonies);
    return invariant;
}

Flotilla__V1__GroupSafety *safety_judge_group(const char *name,
                                              const struct safety_witness *witnesses, size_t count,
                                              struct arena *arena)
{
    Flotilla__V1__GroupSafety *group =
        message_create(&flotilla__v1__group_safety__descriptor, arena);
    group->name = (char *)name;
    group->verdict = FLOTILLA__V1__VERDICT__VERDICT_PASS;
    group->n_invariants = COUNT_OF(rules);
    group->invariants = ARENA_ARRAY(arena, Flotilla__V1__Invariant *, COUNT_OF(rules));
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        group->invariants[i] = judge(&rules[i], witnesses, count, arena);
        Flotilla__V1__Verdict verdict = group->invariants[i]->verdict;
        if (verdict != FLOTILLA__V1__VERDICT__VERDICT_PASS &&
            group->verdict != FLOTILLA__V1__VERDICT__VERDICT_FAIL) {
            group->verdict = verdict;
        }
    }
    return group;
}
