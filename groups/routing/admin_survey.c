/* Fans requests out through the host, and counts their replies in. */
#include "groups/routing/admin_survey.h"

#include "base/assert.h"
#include "groups/common/limits.h"
#include "groups/routing/router_parts.h"

struct survey *survey_begin(struct route_call *call, size_t capacity, uint64_t max_wait_ms)
{
    return survey_begin_in(call->arena, call, capacity, max_wait_ms);
}

struct survey *survey_begin_in(struct arena *arena, struct route_call *call, size_t capacity,
                               uint64_t max_wait_ms)
{
    struct survey *survey = ARENA_NEW(arena, struct survey);
    survey->call = call;
    survey->arena = arena;
    survey->answers = ARENA_ARRAY(arena, struct survey_answer, capacity);
    survey->capacity = capacity;
    survey->deadline_ms = route_limit_wait(call, max_wait_ms);
    return survey;
}

const Flotilla__Peer__V1__ReplicaStatus *survey_read_status(const struct host_reply *reply,
                                                            struct arena *arena)
{
    if (!status_is_ok(reply->status)) {
        return NULL;
    }
    return message_unpack(&flotilla__peer__v1__replica_status__descriptor, reply->body, arena);
}

bool survey_says_it_diverged(const struct host_reply *reply)
{
    return reply->status->reason == REASON_LINEAGE_MISMATCH;
}

static void settle(struct survey_answer *answer, bool ok, struct position position)
{
    struct survey *survey = answer->survey;
    answer->ok = ok;
    answer->position = position;
    if (--survey->pending_count == 0) {
        survey->on_end(survey);
    }
}

static void take_position(void *context, const struct host_reply *reply)
{
    settle(context, status_is_ok(reply->status), reply->position);
}

static void take_description(void *context, const struct host_reply *reply)
{
    struct survey_answer *answer = context;
    answer->replica = survey_read_status(reply, answer->survey->arena);
    answer->diverged = survey_says_it_diverged(reply);
    settle(answer, answer->replica != NULL, reply->position);
}

static struct survey_answer *add_answer(struct survey *survey, uint64_t group_id, uint64_t node_id)
{
    ASSERT(survey->count < survey->capacity);
    struct survey_answer *answer = &survey->answers[survey->count++];
    *answer = (struct survey_answer){.survey = survey, .group_id = group_id, .node_id = node_id};
    return answer;
}

void survey_skip(struct survey *survey, uint64_t group_id, uint64_t node_id)
{
    add_answer(survey, group_id, node_id);
}

static void ask(struct survey *survey, struct host_request request)
{
    request.context = add_answer(survey, request.group_id, request.node_id);
    survey->pending_count++;
    route_submit(survey->call, request);
}

void survey_control(struct survey *survey, uint64_t group_id, uint64_t node_id,
                    const Flotilla__Peer__V1__Control *control)
{
    ask(survey, (struct host_request){.kind = HOST_CONTROL,
                                      .group_id = group_id,
                                      .node_id = node_id,
                                      .payload = message_pack(&control->base, survey->arena),
                                      .deadline_ms = survey->deadline_ms,
                                      .on_reply = take_description});
}

void survey_describe(struct survey *survey, uint64_t group_id, uint64_t node_id)
{
    Flotilla__Peer__V1__Control__Describe describe = FLOTILLA__PEER__V1__CONTROL__DESCRIBE__INIT;
    Flotilla__Peer__V1__Control control = FLOTILLA__PEER__V1__CONTROL__INIT;
    control.action_case = FLOTILLA__PEER__V1__CONTROL__ACTION_DESCRIBE;
    control.describe = &describe;
    survey_control(survey, group_id, node_id, &control);
}

void survey_inspect(struct survey *survey, uint64_t group_id, uint64_t node_id, uint64_t hash_index,
                    uint64_t chain_index)
{
    Flotilla__Peer__V1__Control__Inspect inspect = FLOTILLA__PEER__V1__CONTROL__INSPECT__INIT;
    inspect.hash_index = hash_index;
    inspect.chain_index = chain_index;
    Flotilla__Peer__V1__Control control = FLOTILLA__PEER__V1__CONTROL__INIT;
    control.action_case = FLOTILLA__PEER__V1__CONTROL__ACTION_INSPECT;
    control.inspect = &inspect;
    survey_control(survey, group_id, node_id, &control);
}

void survey_hash(struct survey *survey, uint64_t group_id)
{
    ask(survey, (struct host_request){.kind = HOST_HASH,
                                      .group_id = group_id,
                                      .deadline_ms = survey->deadline_ms,
                                      .on_reply = take_position});
}

void survey_read(struct survey *survey, uint64_t group_id, uint64_t node_id)
{
    ask(survey, (struct host_request){.kind = HOST_READ,
                                      .group_id = group_id,
                                      .node_id = node_id,
                                      .deadline_ms = survey->deadline_ms,
                                      .on_reply = take_position});
}

void survey_end(struct survey *survey, survey_handler *on_end, void *context)
{
    survey->on_end = on_end;
    survey->context = context;
    if (survey->pending_count == 0) {
        on_end(survey);
    }
}

void survey_await_catalog(struct route_call *call, struct position entry, survey_handler *on_end,
                          void *context)
{
    const struct router *router = call->router;
    struct survey *survey = survey_begin(call, LIMIT_NODES, SURVEY_BRIEF_WAIT_MS);
    /* The caller goes on from this node's copy, so that one is worth a longer wait. */
    uint64_t own_deadline_ms = route_limit_wait(call, LIMIT_MAX_TIMEOUT_MS);
    for (const struct directory_node *node = directory_next_node(router->directory, 0);
         node != NULL; node = directory_next_node(router->directory, node->id)) {
        bool is_own = node->id == router->node_id;
        ask(survey,
            (struct host_request){.kind = HOST_STALE_READ,
                                  .group_id = CATALOG_GROUP_ID,
                                  .node_id = node->id,
                                  .after = entry,
                                  .deadline_ms = is_own ? own_deadline_ms : survey->deadline_ms,
                                  .on_reply = take_position});
    }
    survey_end(survey, on_end, context);
}

void survey_describe_members(struct route_call *call, const struct directory_group *group,
                             survey_handler *on_end, void *context)
{
    struct survey *survey = survey_begin(call, group->member_count, SURVEY_BRIEF_WAIT_MS);
    for (size_t i = 0; i < group->member_count; i++) {
        survey_describe(survey, group->id, group->members[i].node_id);
    }
    survey_end(survey, on_end, context);
}

const Flotilla__Peer__V1__ReplicaStatus *survey_find_best_informed(const struct survey *survey)
{
    const Flotilla__Peer__V1__ReplicaStatus *best = NULL;
    for (size_t i = 0; i < survey->count; i++) {
        const Flotilla__Peer__V1__ReplicaStatus *status = survey->answers[i].replica;
        if (status != NULL && (best == NULL || status->term > best->term ||
                               (status->term == best->term && survey_says_it_leads(status)))) {
            best = status;
        }
    }
    return best;
}

bool survey_is_all_ok(const struct survey *survey)
{
    for (size_t i = 0; i < survey->count; i++) {
        if (!survey->answers[i].ok) {
            return false;
        }
    }
    return true;
}

/* A learner may have only just been added, and be empty. */
static int rank_member(const struct router *router, const struct directory_member *member)
{
    return 4 * host_is_node_live(router->host, member->node_id) + 2 * member->voter +
           (member->node_id == router->node_id);
}

uint64_t survey_pick_node(const struct route_call *call, const struct directory_group *group)
{
    const struct directory_member *best = &group->members[0];
    for (size_t i = 1; i < group->member_count; i++) {
        if (rank_member(call->router, &group->members[i]) > rank_member(call->router, best)) {
            best = &group->members[i];
        }
    }
    return best->node_id;
}

static void take_catalog_reply(void *context, const struct host_reply *reply)
{
    struct route_call *call = context;
    call->catalog_refreshed = status_is_ok(reply->status);
    call->catalog_stale = !call->catalog_refreshed;
    call->handler(call);
}

void survey_try_catalog_read(struct route_call *call, host_reply_handler *on_reply)
{
    route_submit(call,
                 (struct host_request){.kind = HOST_READ,
                                       .group_id = CATALOG_GROUP_ID,
                                       .node_id = call->router->node_id,
                                       .deadline_ms = route_limit_wait(call, SURVEY_BRIEF_WAIT_MS),
                                       .on_reply = on_reply,
                                       .context = call});
}

bool survey_prefer_current_catalog(struct route_call *call)
{
    if (call->catalog_refreshed || call->catalog_stale) {
        return true;
    }
    survey_try_catalog_read(call, take_catalog_reply);
    return false;
}
