/* Plays an election through with the reports, and failing that picks the best log. */
#include "groups/routing/recovery/verdict.h"

#include <endian.h>
#include <stdlib.h>

#include "base/checksum.h"
#include "base/macros.h"
#include "base/message.h"
#include "base/vector.h"
#include "groups/machines/catalog/catalog_recovery.h"

struct hearing {
    const struct directory *directory;
    const struct directory_group *group;
    const struct testimony *testimonies;
    size_t count;
    struct verdict verdict;
};

static const SurvivorReport *find_report(const struct hearing *hearing, uint64_t node_id)
{
    for (size_t i = 0; i < hearing->count; i++) {
        if (hearing->testimonies[i].node_id == node_id) {
            return hearing->testimonies[i].report;
        }
    }
    return NULL;
}

static const Flotilla__Disk__V1__Member *
find_replica(const Flotilla__Disk__V1__Configuration *config, uint64_t replica_id)
{
    for (size_t i = 0; config != NULL && i < config->n_members; i++) {
        if (config->members[i]->replica_id == replica_id) {
            return config->members[i];
        }
    }
    return NULL;
}

bool verdict_has_state(const SurvivorReport *report)
{
    return !report->empty && (report->last_index > 0 ||
                              find_replica(report->configuration, report->replica_id) != NULL);
}

bool verdict_is_all_frozen(const struct verdict *verdict)
{
    for (size_t i = 0; i < verdict->survivor_count; i++) {
        if (!verdict->survivors[i].report->frozen) {
            return false;
        }
    }
    return true;
}

static bool is_running(const SurvivorReport *report)
{
    return report != NULL && !report->busy && report->replica_id != 0 &&
           report->configuration != NULL;
}

static bool is_survivor(const struct hearing *hearing, const SurvivorReport *report)
{
    return is_running(report) && report->epoch == hearing->verdict.epoch;
}

/* It is about to take part: it installs a snapshot, or its node's catalog is a step behind. */
static bool is_pending(const struct hearing *hearing, uint64_t node_id)
{
    const SurvivorReport *report = find_report(hearing, node_id);
    if (report == NULL || directory_find_member(hearing->group, node_id) == NULL) {
        return false;
    }
    return report->busy || (is_running(report) && !is_survivor(hearing, report) &&
                            hearing->group->id != CATALOG_GROUP_ID);
}

static int compare_logs(const SurvivorReport *a, const SurvivorReport *b)
{
    return a->last_term != b->last_term
               ? (a->last_term > b->last_term) - (a->last_term < b->last_term)
               : (a->last_index > b->last_index) - (a->last_index < b->last_index);
}

/* ---- Whether it has a quorum ---- */

static bool could_be_elected(const struct hearing *hearing, const SurvivorReport *candidate)
{
    int balance = 0;
    for (size_t i = 0; i < candidate->configuration->n_members; i++) {
        const Flotilla__Disk__V1__Member *member = candidate->configuration->members[i];
        const SurvivorReport *voter = find_report(hearing, member->node_id);
        bool grants = is_survivor(hearing, voter)
                          ? voter->replica_id == member->replica_id && !voter->suspended &&
                                compare_logs(voter, candidate) <= 0
                          : is_pending(hearing, member->node_id);
        balance += member->voter ? (grants ? 1 : -1) : 0;
    }
    return balance > 0 && candidate->may_lead && !candidate->suspended && !candidate->empty;
}

/* Of the voters that the catalog knows, most take part or soon will. */
static bool has_most_voters(const struct hearing *hearing)
{
    int balance = 0;
    for (size_t i = 0; i < hearing->group->member_count; i++) {
        const struct directory_member *member = &hearing->group->members[i];
        const SurvivorReport *voter = find_report(hearing, member->node_id);
        bool counts =
            is_survivor(hearing, voter) ? !voter->suspended : is_pending(hearing, member->node_id);
        balance += member->voter ? (counts ? 1 : -1) : 0;
    }
    return balance > 0;
}

static bool can_be_filled(const struct hearing *hearing)
{
    const struct directory_group *parent =
        directory_get_group(hearing->directory, hearing->group->parent_group_id);
    return parent != NULL && parent->reshaping.other_group_id == hearing->group->id &&
           parent->doubt == FLOTILLA__DISK__V1__DOUBT__DOUBT_UNSPECIFIED;
}

static enum verdict_kind judge(const struct hearing *hearing)
{
    bool elects = false;
    bool has_state = false;
    bool frozen = false;
    bool pending = false;
    for (size_t i = 0; i < hearing->count; i++) {
        const SurvivorReport *report = hearing->testimonies[i].report;
        pending = pending || is_pending(hearing, hearing->testimonies[i].node_id);
        if (is_survivor(hearing, report)) {
            elects = elects || could_be_elected(hearing, report);
            has_state = has_state || verdict_has_state(report);
            frozen = frozen || report->frozen;
        }
    }
    if (elects ||
        ((pending || (!has_state && can_be_filled(hearing))) && has_most_voters(hearing))) {
        return frozen ? VERDICT_FROZEN : VERDICT_SOUND;
    }
    if (pending) {
        return VERDICT_TOO_EARLY;
    }
    return has_state ? VERDICT_LOST_QUORUM : VERDICT_NO_SURVIVOR;
}

/* ---- The survivors ---- */

static uint64_t hash_numbers(uint64_t seed, const uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t big_endian = htobe64(numbers[i]);
        seed = checksum_hash64(slice_make(&big_endian, sizeof big_endian), seed);
    }
    return seed;
}

/* A log with a later last term may still lack an entry that a leader after it has committed. */
static bool holds_commit_of(const SurvivorReport *report, const SurvivorReport *other)
{
    if (other->commit_index <= report->commit_index || other->commit_index > report->last_index) {
        return other->commit_index <= report->commit_index;
    }
    for (size_t i = 0; i < report->n_term_starts; i++) {
        if (report->term_starts[i]->index <= other->commit_index) {
            return report->term_starts[i]->term == other->commit_term;
        }
    }
    return false;
}

/* Among equal logs the hash spreads the groups over the nodes. */
static bool is_better(const struct hearing *hearing, struct testimony a, struct testimony b)
{
    int order = compare_logs(a.report, b.report);
    return order != 0 ? order > 0
                      : hash_numbers(hearing->group->id, &a.node_id, 1) >
                            hash_numbers(hearing->group->id, &b.node_id, 1);
}

static void choose(struct hearing *hearing)
{
    struct verdict *verdict = &hearing->verdict;
    struct testimony *survivors = verdict->survivors;
    const SurvivorReport *surest = NULL;
    size_t best = 0;
    for (size_t i = 0; i < verdict->survivor_count; i++) {
        const SurvivorReport *report = survivors[i].report;
        if (verdict_has_state(report) &&
            (surest == NULL || report->commit_index > surest->commit_index)) {
            surest = report;
            best = i;
        }
    }
    if (surest == NULL) {
        return;
    }
    for (size_t i = 0; i < verdict->survivor_count; i++) {
        if (verdict_has_state(survivors[i].report) &&
            holds_commit_of(survivors[i].report, surest) &&
            is_better(hearing, survivors[i], survivors[best])) {
            best = i;
        }
    }
    struct testimony chosen = survivors[best];
    survivors[best] = survivors[0];
    survivors[0] = chosen;
    verdict->committed_index = surest->commit_index;
}

static uint64_t derive_epoch(const struct hearing *hearing)
{
    const struct verdict *verdict = &hearing->verdict;
    uint64_t epoch = hash_numbers(verdict->epoch, &hearing->group->id, 1);
    if (verdict->kind == VERDICT_LOST_QUORUM) {
        const SurvivorReport *chosen = verdict->survivors[0].report;
        uint64_t kept[] = {verdict->survivors[0].node_id, chosen->last_term, chosen->last_index,
                           chosen->last_chain};
        epoch = hash_numbers(epoch, kept, COUNT_OF(kept));
    }
    return epoch;
}

/* ---- The lost ---- */

typedef VECTOR(uint64_t) id_list;

static bool is_retired(const struct directory *directory, uint64_t node_id)
{
    const struct directory_node *node = directory_get_node(directory, node_id);
    return node != NULL &&
           node->record->state == FLOTILLA__DISK__V1__NODE_STATE__NODE_STATE_RETIRED;
}

/* A learner too: it may have been promoted unseen, or hold more than any survivor. */
static bool needs_fencing(const struct hearing *hearing, uint64_t node_id, bool votes)
{
    return votes || !is_retired(hearing->directory, node_id);
}

static void add_logged_members(const struct hearing *hearing, const SurvivorReport *report,
                               id_list *ids)
{
    const Flotilla__Disk__V1__Configuration *config = report->configuration;
    for (size_t i = 0;
         config->index >= hearing->group->configuration_index && i < config->n_members; i++) {
        if (needs_fencing(hearing, config->members[i]->node_id, config->members[i]->voter)) {
            VECTOR_PUSH(ids, config->members[i]->node_id);
        }
    }
}

static int compare_ids(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static void list_lost(struct hearing *hearing, struct arena *arena)
{
    struct verdict *verdict = &hearing->verdict;
    id_list ids = {0};
    for (size_t i = 0; i < hearing->count; i++) {
        uint64_t node_id = hearing->testimonies[i].node_id;
        const struct directory_member *member = directory_find_member(hearing->group, node_id);
        if (needs_fencing(hearing, node_id, member != NULL && member->voter)) {
            VECTOR_PUSH(&ids, node_id);
        }
    }
    for (size_t i = 0; i < verdict->survivor_count; i++) {
        add_logged_members(hearing, verdict->survivors[i].report, &ids);
    }
    verdict->lost_node_ids = ARENA_ARRAY(arena, uint64_t, ids.count);
    if (ids.count > 0) {
        qsort(ids.items, ids.count, sizeof *ids.items, compare_ids);
    }
    for (size_t i = 0; i < ids.count; i++) {
        const SurvivorReport *report = find_report(hearing, ids.items[i]);
        /* A node without a place in the catalog has none in the cluster. */
        bool is_lost = report == NULL ||
                       (hearing->group->id == CATALOG_GROUP_ID && !is_survivor(hearing, report));
        if (is_lost && (i == 0 || ids.items[i] != ids.items[i - 1])) {
            verdict->lost_node_ids[verdict->lost_count++] = ids.items[i];
        }
    }
    VECTOR_FREE(&ids);
}

/* ---- The catalog's lineage, which no catalog can vouch for ---- */

static void find_latest_origin(struct hearing *hearing)
{
    struct verdict *verdict = &hearing->verdict;
    for (size_t i = 0; i < hearing->count; i++) {
        const SurvivorReport *report = hearing->testimonies[i].report;
        if (!is_running(report) || report->origin == NULL || report->origin->lineage == NULL) {
            continue;
        }
        uint64_t count = report->origin->recovery_count;
        if (verdict->origin == NULL || count > verdict->origin->recovery_count ||
            (count == verdict->origin->recovery_count &&
             report->epoch == hearing->group->lineage.epoch)) {
            verdict->origin = report->origin;
            verdict->epoch = report->epoch;
        }
    }
}

static bool has_uninformed_survivor(const struct hearing *hearing)
{
    const Flotilla__Disk__V1__GroupOrigin *origin = hearing->verdict.origin;
    for (size_t i = 0; origin != NULL && origin->n_recoveries > 0 && i < hearing->count; i++) {
        const Flotilla__Disk__V1__Recovery *latest = origin->recoveries[0];
        const SurvivorReport *report = hearing->testimonies[i].report;
        if (is_running(report) && report->frozen && latest->predecessor != NULL &&
            report->epoch == latest->predecessor->epoch &&
            find_replica(latest->configuration, report->replica_id) != NULL) {
            return true;
        }
    }
    return false;
}

struct verdict verdict_reach(const struct directory *directory, const struct directory_group *group,
                             const struct testimony *testimonies, size_t count, struct arena *arena)
{
    struct hearing hearing = {
        directory, group, testimonies, count, {.epoch = group->lineage.epoch}};
    struct verdict *verdict = &hearing.verdict;
    if (group->id == CATALOG_GROUP_ID) {
        find_latest_origin(&hearing);
    }
    verdict->survivors = ARENA_ARRAY(arena, struct testimony, count);
    for (size_t i = 0; i < count; i++) {
        if (is_survivor(&hearing, testimonies[i].report)) {
            verdict->survivors[verdict->survivor_count++] = testimonies[i];
        }
    }
    choose(&hearing);
    verdict->kind = has_uninformed_survivor(&hearing) ? VERDICT_FROZEN : judge(&hearing);
    verdict->new_epoch = verdict->epoch;
    if (verdict->kind == VERDICT_LOST_QUORUM || verdict->kind == VERDICT_NO_SURVIVOR) {
        verdict->new_epoch = derive_epoch(&hearing);
        list_lost(&hearing, arena);
    }
    return *verdict;
}

Flotilla__Disk__V1__Recovery *verdict_make_recovery(const struct verdict *verdict,
                                                    struct arena *arena)
{
    const SurvivorReport *chosen = verdict->survivors[0].report;
    Flotilla__Disk__V1__Recovery *recovery =
        message_create(&flotilla__disk__v1__recovery__descriptor, arena);
    recovery->kept_index = chosen->last_index;
    recovery->kept_term = chosen->last_term;
    recovery->committed_index = verdict->committed_index;
    recovery->term_starts = chosen->term_starts;
    recovery->n_term_starts = chosen->n_term_starts;

    Flotilla__Disk__V1__Configuration *config =
        message_create(&flotilla__disk__v1__configuration__descriptor, arena);
    config->index = chosen->last_index + 1;
    config->plan_generation = chosen->configuration->plan_generation;
    config->timing = chosen->configuration->timing;
    config->alarm_id = chosen->configuration->alarm_id;
    config->members = ARENA_ARRAY(arena, Flotilla__Disk__V1__Member *, verdict->survivor_count);
    config->n_members = verdict->survivor_count;
    for (size_t i = 0; i < verdict->survivor_count; i++) {
        const SurvivorReport *report = verdict->survivors[i].report;
        config->members[i] = message_create(&flotilla__disk__v1__member__descriptor, arena);
        config->members[i]->replica_id = report->replica_id;
        config->members[i]->node_id = verdict->survivors[i].node_id;
        config->members[i]->voter = i == 0;
        config->next_replica_id =
            MAX(config->next_replica_id,
                MAX(report->configuration->next_replica_id, report->replica_id + 1));
        recovery->first_term = MAX(recovery->first_term, report->term + CATALOG_NUMBER_JUMP);
    }
    recovery->configuration = config;
    return recovery;
}
