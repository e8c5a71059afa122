/* A round asks one member of each group, and then the leader that it names. The host's own way to a
 * leader would wake a quiet group whose follower it tried first. */
#include "groups/routing/admin_sweep.h"

#include <stdio.h>

#include "groups/machines/catalog/catalog.h"

enum { ROUND_GROUPS = 512 };

struct sweep {
    struct route_call *call;
    const struct sweep_visitor *visitor;
    void *context;
    uint64_t deadline_ms;
    char last_name[CATALOG_MAX_SHARD_NAME_BYTES + 1];
    struct arena round_arena;
    const struct survey *first_answers;
};

static void start_round(struct sweep *sweep);

static void end_round(const struct survey *leaders)
{
    struct sweep *sweep = leaders->context;
    for (size_t i = 0; i < leaders->count; i++) {
        const struct survey_answer *answer = &leaders->answers[i];
        const struct directory_group *group =
            directory_get_group(route_get_directory(sweep->call), answer->group_id);
        if (group != NULL) {
            sweep->visitor->visit(sweep->context, group,
                                  answer->ok ? answer->replica
                                             : sweep->first_answers->answers[i].replica);
        }
    }
    arena_free(&sweep->round_arena);
    start_round(sweep);
}

static void ask_leaders(const struct survey *members)
{
    struct sweep *sweep = members->context;
    sweep->first_answers = members;
    struct survey *survey =
        survey_begin_in(&sweep->round_arena, sweep->call, members->count, SURVEY_BRIEF_WAIT_MS);
    for (size_t i = 0; i < members->count; i++) {
        const struct survey_answer *answer = &members->answers[i];
        uint64_t leader_id = answer->ok ? answer->replica->leader_node_id : 0;
        if (leader_id != 0 && leader_id != answer->node_id) {
            survey_describe(survey, answer->group_id, leader_id);
        } else {
            survey_skip(survey, answer->group_id, leader_id);
        }
    }
    survey_end(survey, end_round, sweep);
}

static const struct directory_group *take_next_group(struct sweep *sweep)
{
    const struct directory *directory = route_get_directory(sweep->call);
    const struct directory_group *group = directory_next_group(directory, sweep->last_name);
    while (group != NULL && !sweep->visitor->wants(sweep->context, group)) {
        group = directory_next_group(directory, group->name);
    }
    if (group != NULL) {
        (void)snprintf(sweep->last_name, sizeof sweep->last_name, "%s", group->name);
    }
    return group;
}

static void start_round(struct sweep *sweep)
{
    struct route_call *call = sweep->call;
    const struct directory_group *group = take_next_group(sweep);
    if (group == NULL || route_has_passed(call, sweep->deadline_ms)) {
        for (; group != NULL; group = take_next_group(sweep)) {
            sweep->visitor->visit(sweep->context, group, NULL);
        }
        sweep->visitor->end(sweep->context);
        return;
    }
    struct survey *survey =
        survey_begin_in(&sweep->round_arena, call, ROUND_GROUPS, SURVEY_BRIEF_WAIT_MS);
    while (group != NULL) {
        survey_describe(survey, group->id, survey_pick_node(call, group));
        group = survey->count < ROUND_GROUPS ? take_next_group(sweep) : NULL;
    }
    survey_end(survey, ask_leaders, sweep);
}

void sweep_start(struct route_call *call, const struct sweep_visitor *visitor, void *context)
{
    struct sweep *sweep = ARENA_NEW(call->arena, struct sweep);
    sweep->call = call;
    sweep->visitor = visitor;
    sweep->context = context;
    sweep->deadline_ms = route_limit_wait(call, LIMIT_MAX_TIMEOUT_MS);
    start_round(sweep);
}
