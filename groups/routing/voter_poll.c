/* Asks the voters themselves, since the group that matters most has no leader to ask. */
#include "groups/routing/voter_poll.h"

#include "base/assert.h"
#include "base/containers.h"
#include "flotilla/peer/v1/survivor.pb-c.h"
#include "groups/routing/admin_survey.h"
#include "groups/routing/admin_views.h"
#include "groups/routing/inquiry.h"
#include "groups/routing/router_parts.h"

/* A group's voters, as they are or as they are planned. */
struct electorate {
    uint64_t group_id;
    size_t count;
    uint64_t node_ids[RAFT_MAX_VOTERS];
    const Flotilla__Peer__V1__SurvivorReport *reports[RAFT_MAX_VOTERS];
    STAILQ_ENTRY(electorate) link;
};

struct polling {
    struct route_call *call;
    struct voter_poll poll;
    struct inquiry *inquiry;
    STAILQ_HEAD(, electorate) electorates;
};

static bool is_present(const struct polling *polling, uint64_t node_id)
{
    return node_id != polling->poll.absent_node_id &&
           host_is_node_live(polling->call->router->host, node_id);
}

/* The latest that a voter has in its log, of which the catalog may not have heard. Or NULL. */
static const Flotilla__Disk__V1__Configuration *find_logged_members(const struct electorate *voters)
{
    const Flotilla__Disk__V1__Configuration *latest = NULL;
    for (size_t i = 0; i < voters->count; i++) {
        const Flotilla__Disk__V1__Configuration *logged =
            voters->reports[i] != NULL ? voters->reports[i]->configuration : NULL;
        if (logged != NULL && (latest == NULL || logged->index > latest->index)) {
            latest = logged;
        }
    }
    return latest;
}

static bool has_logged_quorum(const struct polling *polling, const struct electorate *voters)
{
    const Flotilla__Disk__V1__Configuration *logged = find_logged_members(voters);
    int balance = 0;
    for (size_t i = 0; logged != NULL && i < logged->n_members; i++) {
        if (logged->members[i]->voter) {
            balance += is_present(polling, logged->members[i]->node_id) ? 1 : -1;
        }
    }
    return logged == NULL || balance > 0;
}

static bool check_quorum(const struct polling *polling, const struct electorate *voters)
{
    struct route_call *call = polling->call;
    size_t fit_count = 0;
    uint64_t unfit_id = 0;
    for (size_t i = 0; i < voters->count; i++) {
        const Flotilla__Peer__V1__SurvivorReport *report = voters->reports[i];
        if (report != NULL && report->replica_id != 0 && !report->suspended && !report->frozen) {
            fit_count++;
        } else if (voters->node_ids[i] != polling->poll.absent_node_id) {
            unfit_id = voters->node_ids[i];
        }
    }
    if ((2 * fit_count > voters->count && has_logged_quorum(polling, voters)) ||
        directory_get_group(route_get_directory(call), voters->group_id) == NULL) {
        return true;
    }
    const char *group = admin_name_group(call, voters->group_id);
    const char *absent = admin_name_node(call, polling->poll.absent_node_id);
    if (unfit_id != 0) {
        route_refuse(call, polling->poll.reason,
                     "group '%s' has no live quorum without node '%s', as its voter on '%s' is "
                     "down or suspended; %s",
                     group, absent, admin_name_node(call, unfit_id), polling->poll.advice);
    } else {
        route_refuse(call, polling->poll.reason,
                     "group '%s' has no live quorum without node '%s'; %s", group, absent,
                     polling->poll.advice);
    }
    return false;
}

static void conclude(void *context)
{
    const struct polling *polling = context;
    const struct electorate *voters = NULL;
    STAILQ_FOREACH (voters, &polling->electorates, link) {
        if (!check_quorum(polling, voters)) {
            return;
        }
    }
    polling->poll.on_passed(polling->poll.context);
}

static struct electorate *add_electorate(struct polling *polling, uint64_t group_id)
{
    struct electorate *voters = ARENA_NEW(polling->call->arena, struct electorate);
    voters->group_id = group_id;
    STAILQ_INSERT_TAIL(&polling->electorates, voters, link);
    return voters;
}

static void add_voter(struct polling *polling, struct electorate *voters, uint64_t node_id)
{
    ASSERT(voters->count < RAFT_MAX_VOTERS);
    if (is_present(polling, node_id)) {
        /* Unlike a description, a report also comes at once from a node with no replica. */
        inquiry_add(
            polling->inquiry,
            (struct question){.kind = HOST_SURVIVOR,
                              .group_id = voters->group_id,
                              .node_id = node_id,
                              .max_wait_ms = SURVEY_BRIEF_WAIT_MS,
                              .answer_type = &flotilla__peer__v1__survivor_report__descriptor,
                              .answer = &voters->reports[voters->count]});
    }
    voters->node_ids[voters->count++] = node_id;
}

static void add_group(struct polling *polling, const struct directory_group *group)
{
    struct electorate *present = add_electorate(polling, group->id);
    for (size_t i = 0; i < group->member_count; i++) {
        if (group->members[i].voter) {
            add_voter(polling, present, group->members[i].node_id);
        }
    }
    /* Its log may have gone ahead. The catalog's plan may wait for the absent node's successor. */
    if (group->plan_reached || group->id == CATALOG_GROUP_ID) {
        return;
    }
    struct electorate *planned = add_electorate(polling, group->id);
    for (size_t i = 0; i < group->plan.member_count; i++) {
        if (group->plan.members[i].voter) {
            add_voter(polling, planned, group->plan.members[i].node_id);
        }
    }
}

static bool may_vote(const struct directory_group *group, uint64_t node_id)
{
    const struct directory_member *member = directory_find_member(group, node_id);
    const struct directory_planned_member *planned = directory_find_planned_member(group, node_id);
    return (member != NULL && member->voter) || (planned != NULL && planned->voter);
}

void voter_poll_run(struct route_call *call, struct voter_poll poll)
{
    struct polling *polling = ARENA_NEW(call->arena, struct polling);
    *polling = (struct polling){.call = call, .poll = poll, .inquiry = inquiry_begin(call)};
    STAILQ_INIT(&polling->electorates);
    const struct directory *directory = route_get_directory(call);
    for (const struct directory_group *group = directory_next_group(directory, ""); group != NULL;
         group = directory_next_group(directory, group->name)) {
        if (may_vote(group, poll.absent_node_id)) {
            add_group(polling, group);
        }
    }
    inquiry_run(polling->inquiry, conclude, polling);
}
