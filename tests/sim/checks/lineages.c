/* Remembers each lineage's leaders and applied entries. */
#include "tests/sim/checks/lineages.h"

#include <inttypes.h>

#include "groups/host/parts.h"
#include "groups/host/replica.h"
#include "tests/sim/sim.h"

struct lineage_name {
    uint64_t group_id;
    uint64_t epoch;
};

struct reign {
    uint64_t term;
    uint64_t replica_id;
};

struct story {
    struct lineage_name name;
    const struct story *predecessor;
    uint64_t inherited_index; /* What the predecessor is said to have committed. */
    uint64_t commit_index;
    VECTOR(uint64_t) chains; /* Of applied entries, by index. Zero if none was seen. */
    VECTOR(struct reign) reigns;
    UT_hash_handle hh;
};

struct removal {
    struct slice key;
    uint64_t revision;
};

struct lineages {
    struct arena arena;
    struct story *stories;
    VECTOR(uint64_t) protected_ids;
    VECTOR(struct removal) removals; /* The latest of each key. */
};

struct lineages *lineages_create(void)
{
    return ALLOC(struct lineages);
}

void lineages_destroy(struct lineages *lineages)
{
    for (struct story *story = lineages->stories; story != NULL; story = story->hh.next) {
        VECTOR_FREE(&story->chains);
        VECTOR_FREE(&story->reigns);
    }
    HASH_CLEAR(hh, lineages->stories);
    VECTOR_FREE(&lineages->protected_ids);
    VECTOR_FREE(&lineages->removals);
    arena_free(&lineages->arena);
    free(lineages);
}

static struct story *find_story(const struct lineages *lineages, struct lineage_name name)
{
    struct story *story = NULL;
    HASH_FIND(hh, lineages->stories, &name, sizeof name, story);
    return story;
}

static void check_recovery(struct sim *sim, struct story *story, const struct replica *replica)
{
    uint64_t id = story->name.group_id;
    VECTOR_FOREACH (protected_id, &sim->lineages->protected_ids) {
        SIM_REQUIRE(*protected_id != id, "g%" PRIu64 " was recovered, though it had a quorum", id);
    }
    struct arena arena = {0};
    const Flotilla__Disk__V1__Recovery *recovery =
        replica_unpack_origin(replica, &arena)->recoveries[0];
    SIM_TRACE(sim, "g%" PRIu64 " has a new lineage, which keeps %" PRIu64 " entries", id,
              recovery->kept_index);
    story->predecessor =
        find_story(sim->lineages, (struct lineage_name){id, recovery->predecessor->epoch});
    story->inherited_index = recovery->committed_index;
    SIM_REQUIRE(story->predecessor != NULL &&
                    recovery->committed_index <= story->predecessor->commit_index &&
                    recovery->committed_index <= recovery->kept_index,
                "g%" PRIu64 " is said to have committed entry %" PRIu64 ", and has not", id,
                recovery->committed_index);
    story->commit_index = recovery->committed_index;

    uint64_t *situations = sim->situations;
    situations[SITUATION_GROUP_RECOVERED]++;
    situations[SITUATION_CATALOG_RECOVERED] += id == CATALOG_GROUP_ID;
    situations[SITUATION_RECOVERED_TWICE] += replica->recovery_count > 1;
    situations[SITUATION_ENTRIES_ADOPTED] += recovery->kept_index > recovery->committed_index;
    situations[SITUATION_COMMITS_LOST] += recovery->kept_index < story->predecessor->commit_index;
    arena_free(&arena);
}

static struct story *get_story(struct sim *sim, const struct replica *replica)
{
    struct lineages *lineages = sim->lineages;
    struct lineage_name name = {replica->group->id, replica->group->lineage.epoch};
    struct story *story = find_story(lineages, name);
    if (story == NULL) {
        story = ARENA_NEW(&lineages->arena, struct story);
        story->name = name;
        HASH_ADD(hh, lineages->stories, name, sizeof name, story);
        if (replica->recovery_count > 0) {
            check_recovery(sim, story, replica);
        }
    }
    return story;
}

static void check_leader(struct story *story, const struct replica *replica, uint64_t term)
{
    VECTOR_FOREACH (reign, &story->reigns) {
        if (reign->term == term) {
            SIM_REQUIRE(reign->replica_id == replica->id,
                        "g%" PRIu64 " has two leaders in term %" PRIu64 " of one lineage",
                        story->name.group_id, term);
            return;
        }
    }
    VECTOR_PUSH(&story->reigns, (struct reign){term, replica->id});
}

static bool has_applied_another(const struct story *story, const struct raft_entry *entry)
{
    uint64_t chain = entry->index < story->chains.count ? story->chains.items[entry->index] : 0;
    return (chain != 0 && chain != entry->chain) ||
           (entry->index <= story->inherited_index &&
            has_applied_another(story->predecessor, entry));
}

void lineages_check_drain(struct sim *sim, const struct replica *replica,
                          const struct raft_output *output)
{
    struct story *story = get_story(sim, replica);
    struct raft_status status = raft_get_status(replica->raft);
    uint64_t id = story->name.group_id;
    story->commit_index = MAX(story->commit_index, status.commit_index);
    if (status.role == RAFT_LEADER) {
        check_leader(story, replica, status.term);
    }
    SIM_REQUIRE(!replica->frozen || (output->message_count == 0 && status.role == RAFT_FOLLOWER),
                "a frozen replica of g%" PRIu64 " takes part in it", id);
    for (size_t i = 0; i < output->committed_count; i++) {
        const struct raft_entry *entry = output->committed[i];
        SIM_REQUIRE(!has_applied_another(story, entry),
                    "g%" PRIu64 " has two histories in one lineage, at entry %" PRIu64, id,
                    entry->index);
        while (story->chains.count <= entry->index) {
            VECTOR_PUSH(&story->chains, 0);
        }
        story->chains.items[entry->index] = entry->chain;
    }
}

/* Zero if no replica is known to have applied an entry there. */
static uint64_t find_chain(const struct story *story, uint64_t index)
{
    uint64_t chain = index < story->chains.count ? story->chains.items[index] : 0;
    return chain == 0 && index <= story->inherited_index ? find_chain(story->predecessor, index)
                                                         : chain;
}

bool lineages_share_entry(const struct sim *sim, uint64_t group_id, uint64_t earlier_epoch,
                          uint64_t later_epoch, uint64_t index)
{
    const struct lineages *lineages = sim->lineages;
    const struct story *earlier =
        find_story(lineages, (struct lineage_name){group_id, earlier_epoch});
    const struct story *later = find_story(lineages, (struct lineage_name){group_id, later_epoch});
    return earlier != NULL && later != NULL &&
           find_chain(earlier, index) == find_chain(later, index);
}

void lineages_protect(struct sim *sim, uint64_t group_id)
{
    if (group_id == 0) {
        sim->lineages->protected_ids.count = 0;
    } else {
        VECTOR_PUSH(&sim->lineages->protected_ids, group_id);
    }
}

static struct removal *find_removal(const struct lineages *lineages, struct slice key)
{
    VECTOR_FOREACH (removal, &lineages->removals) {
        if (slice_equal(removal->key, key)) {
            return removal;
        }
    }
    return NULL;
}

void lineages_note_removal(struct sim *sim, struct slice key, uint64_t revision)
{
    struct lineages *lineages = sim->lineages;
    struct removal *removal = find_removal(lineages, key);
    if (removal != NULL) {
        removal->revision = MAX(removal->revision, revision);
    } else {
        VECTOR_PUSH(&lineages->removals,
                    (struct removal){arena_copy(&lineages->arena, key), revision});
    }
}

bool lineages_was_removed_after(const struct sim *sim, struct slice key, uint64_t revision)
{
    const struct removal *removal = find_removal(sim->lineages, key);
    return removal != NULL && removal->revision >= revision;
}
