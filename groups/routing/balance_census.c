/* Each node and group has a record, found by its id, and a place in one of the planner's arrays. */
#include "groups/routing/balance_census.h"

#include <string.h>

#include "base/containers.h"
#include "base/logging.h"
#include "groups/machines/catalog/catalog.h"

enum {
    GROUPS_PER_LOAD = 2048,
    /* A new leader stays for this long, so that a hold on it has time to be reported. */
    LEADER_REST_INTERVALS = 3,
    /* A longer gap between two sightings is this node's own stall, and no proof of silence. */
    MAX_GAP_INTERVALS = 4,
};

struct node_record {
    uint64_t id;
    uint32_t position;
    char *zone;
    bool sighted; /* Since time last passed. */
    bool retired;
    uint64_t silent_ms;
    uint64_t fresh_until_ms;
    uint32_t loop_count; /* Zero until it reports. */
    bool loops_reported[HOST_MAX_LOOPS];
    UT_hash_handle hh;
};

struct group_record {
    uint64_t id;
    size_t position;
    struct planner_member *members;
    char *leader_zone;
    uint64_t term;
    uint64_t held_until_ms;
    uint64_t locked_until_ms;
    bool splitting;
    UT_hash_handle hh;
};

struct census {
    uint64_t id;
    const struct balancer_tuning *tuning;
    struct node_record *nodes_by_id;
    struct group_record *groups_by_id;
    VECTOR(struct node_record *) node_records;
    VECTOR(struct planner_node) nodes;
    VECTOR(struct group_record *) group_records;
    VECTOR(struct planner_group) groups;
    char *last_loaded_name;
    bool has_passed_time;
    uint64_t passed_ms;       /* When it last did. */
    uint64_t steady_ms;       /* When the delay ends. */
    uint64_t next_release_ms; /* No hold or lock ends before. */
    bool has_news;
};

/* Keeps the text, and returns whether it differs from that kept before. */
static bool keep_text(char **kept, const char *text)
{
    if (*kept != NULL && strcmp(*kept, text) == 0) {
        return false;
    }
    free(*kept);
    *kept = alloc_string(text);
    return true;
}

/* ---- Nodes ---- */

static struct node_record *find_node(const struct census *census, uint64_t id)
{
    struct node_record *record = NULL;
    HASH_FIND_U64(census->nodes_by_id, &id, record);
    return record;
}

/* It is away until it is sighted. */
static struct node_record *require_node(struct census *census, uint64_t id)
{
    struct node_record *record = find_node(census, id);
    if (record == NULL) {
        record = ALLOC(struct node_record);
        record->id = id;
        record->position = (uint32_t)census->nodes.count;
        HASH_ADD_U64(census->nodes_by_id, id, record);
        VECTOR_PUSH(&census->node_records, record);
        VECTOR_PUSH(&census->nodes, (struct planner_node){.zone = "", .health = PLANNER_AWAY});
    }
    return record;
}

static enum planner_health judge_health(const struct census *census, struct node_record *record,
                                        struct census_sighting sighting, uint64_t now_ms)
{
    if (sighting.live) {
        record->silent_ms = 0;
        return sighting.report.stopping ? PLANNER_AWAY : PLANNER_LIVE;
    }
    /* The silence may have begun only just before its first sighting. */
    uint64_t gap_ms =
        MIN(now_ms - census->passed_ms, MAX_GAP_INTERVALS * census->tuning->interval_ms);
    record->silent_ms += record->silent_ms == 0 ? 1 : gap_ms;
    return record->silent_ms > census->tuning->dead_after_ms ? PLANNER_DEAD : PLANNER_AWAY;
}

void census_sight_node(struct census *census, const struct directory_node *node,
                       struct census_sighting sighting, uint64_t now_ms)
{
    struct node_record *record = require_node(census, node->id);
    struct planner_node *known = &census->nodes.items[record->position];
    enum planner_health health = judge_health(census, record, sighting, now_ms);
    if ((health == PLANNER_LIVE) != (known->health == PLANNER_LIVE) && census->has_passed_time) {
        census->steady_ms = now_ms + census->tuning->delay_ms;
        record->fresh_until_ms = census->steady_ms;
    }
    if (health == PLANNER_DEAD && known->health != PLANNER_DEAD) {
        LOG_INFO("node '%s' has been silent for so long that it counts as dead", node->name);
    }
    bool has_new_zone = keep_text(&record->zone, node->zone);
    struct planner_node seen = {
        .zone = record->zone,
        .health = health,
        .draining = node->record->draining ||
                    node->record->state != FLOTILLA__DISK__V1__NODE_STATE__NODE_STATE_ACTIVE,
        .full =
            node_report_was_heard(sighting.report) ? sighting.report.alarm_id != 0 : known->full,
        .fresh = now_ms < record->fresh_until_ms,
        .max_group_bytes = node->record->abilities->max_snapshot_bytes,
    };
    census->has_news |= has_new_zone || seen.health != known->health ||
                        seen.draining != known->draining || seen.full != known->full ||
                        seen.fresh != known->fresh ||
                        seen.max_group_bytes != known->max_group_bytes;
    *known = seen;
    record->sighted = true;
}

static void retire_unsighted_nodes(struct census *census)
{
    for (size_t i = 0; i < census->nodes.count; i++) {
        struct node_record *record = census->node_records.items[i];
        if (!record->sighted && !record->retired) {
            census->nodes.items[i].health = PLANNER_DEAD;
            census->nodes.items[i].draining = true;
            census->has_news = true;
        }
        record->retired = !record->sighted;
        record->sighted = false;
    }
}

static bool has_reported(const struct node_record *record)
{
    return record->loop_count > 0 &&
           memchr(record->loops_reported, false, record->loop_count) == NULL;
}

enum census_doubt census_find_doubt(const struct census *census, uint64_t now_ms)
{
    enum census_doubt doubt = now_ms < census->steady_ms ? CENSUS_UNSTEADY : CENSUS_SURE;
    for (size_t i = 0; i < census->nodes.count; i++) {
        enum planner_health health = census->nodes.items[i].health;
        if (health == PLANNER_LIVE && !has_reported(census->node_records.items[i])) {
            return CENSUS_UNREPORTED;
        }
        doubt = health == PLANNER_AWAY ? CENSUS_NODE_AWAY : doubt;
    }
    return doubt;
}

/* ---- Groups ---- */

static struct group_record *find_group(const struct census *census, uint64_t id)
{
    struct group_record *record = NULL;
    HASH_FIND_U64(census->groups_by_id, &id, record);
    return record;
}

static struct group_record *add_group(struct census *census, uint64_t id)
{
    struct group_record *record = ALLOC(struct group_record);
    record->id = id;
    record->position = census->groups.count;
    HASH_ADD_U64(census->groups_by_id, id, record);
    VECTOR_PUSH(&census->group_records, record);
    VECTOR_PUSH(&census->groups, (struct planner_group){.leader = PLANNER_NO_NODE});
    return record;
}

static void free_group(struct group_record *record)
{
    free(record->members);
    free(record->leader_zone);
    free(record);
}

static void remove_group(struct census *census, struct group_record *record)
{
    struct group_record *last = census->group_records.items[--census->group_records.count];
    census->groups.items[record->position] = census->groups.items[--census->groups.count];
    census->group_records.items[record->position] = last;
    last->position = record->position;
    HASH_DEL(census->groups_by_id, record);
    free_group(record);
}

static uint8_t get_role(const struct directory_group *group, bool voter)
{
    if (voter) {
        return PLANNER_VOTER;
    }
    return group->id == CATALOG_GROUP_ID ? PLANNER_ABSENT : PLANNER_LEARNER;
}

/* Those of the plan and those of the last reported configuration. Returns how many. */
static uint16_t list_members(struct census *census, const struct directory_group *group,
                             struct planner_member *members)
{
    uint16_t count = 0;
    for (size_t i = 0; i < group->plan.member_count + group->member_count; i++) {
        bool of_plan = i < group->plan.member_count;
        uint64_t node_id = of_plan ? group->plan.members[i].node_id
                                   : group->members[i - group->plan.member_count].node_id;
        const struct directory_planned_member *planned =
            directory_find_planned_member(group, node_id);
        const struct directory_member *current = directory_find_member(group, node_id);
        struct planner_member member = {
            .planned = planned != NULL ? get_role(group, planned->voter) : PLANNER_ABSENT,
            .current = current != NULL ? get_role(group, current->voter) : PLANNER_ABSENT,
        };
        if ((of_plan || planned == NULL) &&
            (member.planned != PLANNER_ABSENT || member.current != PLANNER_ABSENT)) {
            member.node = require_node(census, node_id)->position;
            members[count++] = member;
        }
    }
    return count;
}

static void review_restraints(struct census *census, const struct group_record *record)
{
    struct planner_group *group = &census->groups.items[record->position];
    group->leader_held = record->held_until_ms > census->passed_ms;
    group->locked = record->splitting || record->locked_until_ms > census->passed_ms;
    if (group->leader_held) {
        census->next_release_ms = MIN(census->next_release_ms, record->held_until_ms);
    }
    if (record->locked_until_ms > census->passed_ms) {
        census->next_release_ms = MIN(census->next_release_ms, record->locked_until_ms);
    }
    census->has_news = true;
}

static void set_group(struct census *census, const struct directory_group *group)
{
    struct group_record *record = find_group(census, group->id);
    record = record != NULL ? record : add_group(census, group->id);
    record->members = alloc_resize(record->members, group->plan.member_count + group->member_count,
                                   sizeof *record->members);
    /* Until a split's child has reported, no majority of it is known to hold its keys. */
    record->splitting = group->reshaping.role == DIRECTORY_SPLITTING ||
                        (group->parent_group_id != 0 &&
                         group->followed_plan_generation < CATALOG_CHILD_PLAN_GENERATION);
    if (keep_text(&record->leader_zone, group->plan.leader_zone)) {
        record->held_until_ms = 0; /* The operator's later wish counts. */
    }

    struct planner_group *known = &census->groups.items[record->position];
    known->members = record->members;
    known->member_count = list_members(census, group, record->members);
    known->leader_zone = record->leader_zone[0] != '\0' ? record->leader_zone : NULL;
    known->wanted_voters = (uint8_t)group->plan.replicas;
    known->is_catalog = group->id == CATALOG_GROUP_ID;
    /* A merge lasts for as long as either shard has no quorum, so repairs cannot wait for it. */
    known->manual = group->plan.manual || group->reshaping.id != 0;
    review_restraints(census, record);
}

void census_update_group(struct census *census, const struct directory *directory,
                         uint64_t group_id)
{
    const struct directory_group *group = directory_get_group(directory, group_id);
    struct group_record *record = find_group(census, group_id);
    if (group != NULL) {
        set_group(census, group);
    } else if (record != NULL) {
        remove_group(census, record);
        census->has_news = true;
    }
}

bool census_load(struct census *census, const struct directory *directory)
{
    const char *name = census->last_loaded_name != NULL ? census->last_loaded_name : "";
    for (size_t i = 0; i < GROUPS_PER_LOAD; i++) {
        const struct directory_group *group = directory_next_group(directory, name);
        if (group == NULL) {
            return true;
        }
        set_group(census, group);
        name = group->name;
    }
    keep_text(&census->last_loaded_name, name);
    return false;
}

void census_hold_leader(struct census *census, uint64_t group_id, uint64_t until_ms)
{
    struct group_record *record = find_group(census, group_id);
    if (record != NULL && until_ms > record->held_until_ms) {
        record->held_until_ms = until_ms;
        review_restraints(census, record);
    }
}

void census_lock_group(struct census *census, uint64_t group_id, uint64_t until_ms)
{
    struct group_record *record = find_group(census, group_id);
    if (record != NULL) {
        record->locked_until_ms = until_ms;
        review_restraints(census, record);
    }
}

void census_set_leader(struct census *census, uint64_t group_id, uint64_t node_id, uint64_t term,
                       uint64_t now_ms)
{
    struct group_record *record = find_group(census, group_id);
    const struct node_record *leader = find_node(census, node_id);
    if (record != NULL && leader != NULL && term > record->term) {
        record->term = term;
        census->groups.items[record->position].leader = leader->position;
        census->has_news = true;
        census_hold_leader(census, group_id,
                           now_ms + LEADER_REST_INTERVALS * census->tuning->interval_ms);
    }
}

/* ---- Reports ---- */

/* False if the group is unknown. */
static bool take_reported_group(struct census *census, uint64_t node_id,
                                const Flotilla__Peer__V1__BalanceReport__Group *reported,
                                uint64_t now_ms)
{
    const struct group_record *record = find_group(census, reported->id);
    if (record == NULL) {
        return false;
    }
    census_set_leader(census, reported->id, node_id, reported->term, now_ms);
    if (reported->term != 0 && reported->term == record->term && record->id != CATALOG_GROUP_ID) {
        census->groups.items[record->position].bytes = reported->bytes;
        census->has_news = true;
    }
    if (reported->held_ms != 0) {
        census_hold_leader(census, reported->id,
                           now_ms + MIN(reported->held_ms, census->tuning->hold_ms));
    }
    return true;
}

void census_take_report(struct census *census, const Flotilla__Peer__V1__BalanceReport *report,
                        uint64_t now_ms, Flotilla__Peer__V1__BalanceReceipt *receipt,
                        struct arena *arena)
{
    struct node_record *node = find_node(census, report->node_id);
    if (node == NULL || report->loop >= report->loop_count || report->loop_count > HOST_MAX_LOOPS) {
        return; /* With no id in the receipt, all is reported again. */
    }
    receipt->census_id = census->id;
    node->loop_count = report->loop_count;
    if (report->census_id != census->id) {
        node->loops_reported[report->loop] = false;
        return;
    }
    node->loops_reported[report->loop] |= report->complete != 0;
    receipt->unknown_group_ids = ARENA_ARRAY(arena, uint64_t, report->n_groups);
    for (size_t i = 0; i < report->n_groups; i++) {
        if (!take_reported_group(census, node->id, report->groups[i], now_ms)) {
            receipt->unknown_group_ids[receipt->n_unknown_group_ids++] = report->groups[i]->id;
        }
    }
}

/* ---- The whole ---- */

void census_pass_time(struct census *census, uint64_t now_ms)
{
    census->has_passed_time = true;
    census->passed_ms = now_ms;
    retire_unsighted_nodes(census);
    if (now_ms < census->next_release_ms) {
        return;
    }
    census->next_release_ms = UINT64_MAX;
    for (size_t i = 0; i < census->groups.count; i++) {
        if (census->groups.items[i].leader_held || census->groups.items[i].locked) {
            review_restraints(census, census->group_records.items[i]);
        }
    }
}

bool census_take_news(struct census *census)
{
    bool has_news = census->has_news;
    census->has_news = false;
    return has_news;
}

struct planner_input census_get_input(const struct census *census)
{
    return (struct planner_input){.nodes = census->nodes.items,
                                  .node_count = census->nodes.count,
                                  .groups = census->groups.items,
                                  .group_count = census->groups.count};
}

uint64_t census_get_group_id(const struct census *census, size_t position)
{
    return census->group_records.items[position]->id;
}

uint64_t census_get_term(const struct census *census, size_t position)
{
    return census->group_records.items[position]->term;
}

uint64_t census_get_node_id(const struct census *census, uint32_t position)
{
    return position != PLANNER_NO_NODE ? census->node_records.items[position]->id : 0;
}

struct census *census_create(uint64_t id, const struct balancer_tuning *tuning, uint64_t now_ms)
{
    struct census *census = ALLOC(struct census);
    census->id = id;
    census->tuning = tuning;
    census->passed_ms = now_ms;
    census->steady_ms = now_ms + tuning->delay_ms;
    census->next_release_ms = UINT64_MAX;
    return census;
}

void census_destroy(struct census *census)
{
    HASH_CLEAR(hh, census->nodes_by_id);
    HASH_CLEAR(hh, census->groups_by_id);
    VECTOR_FOREACH (record, &census->node_records) {
        free((*record)->zone);
        free(*record);
    }
    VECTOR_FOREACH (record, &census->group_records) {
        free_group(*record);
    }
    VECTOR_FREE(&census->node_records);
    VECTOR_FREE(&census->nodes);
    VECTOR_FREE(&census->group_records);
    VECTOR_FREE(&census->groups);
    free(census->last_loaded_name);
    free(census);
}
