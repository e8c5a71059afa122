/* Sweeps the groups that are still awaited, until none is left. */
#include "groups/routing/catch_up.h"

#include "base/containers.h"
#include "base/macros.h"
#include "groups/common/limits.h"
#include "groups/host/salvage/salvaged.h"
#include "groups/routing/admin_sweep.h"
#include "groups/routing/router_parts.h"

enum { PAUSE_MS = 200 };

struct awaited_group {
    uint64_t id;
    uint64_t led_ms; /* When it last had a leader, or the wait began. */
    UT_hash_handle hh;
};

struct catch_up {
    struct route_call call; /* Only lends the sweeps their router, arena and deadline. */
    struct arena arena;
    struct awaited_group *awaited; /* By the last sweep. */
    struct awaited_group *still_awaited;
    struct arena groups_arena;
    uint64_t started_ms;
    void (*on_done)(void *context);
    void *context;
};

static uint64_t get_now_ms(const struct catch_up *wait)
{
    struct platform *platform = wait->call.router->platform;
    return platform->now_ms(platform);
}

static struct awaited_group *find_awaited(const struct catch_up *wait, uint64_t id)
{
    struct awaited_group *found = NULL;
    HASH_FIND_U64(wait->awaited, &id, found);
    return found;
}

static bool is_awaited(void *context, const struct directory_group *group)
{
    return find_awaited(context, group->id) != NULL;
}

static bool holds_up(const Flotilla__Peer__V1__ReplicaStatus *leader, uint64_t node_id)
{
    for (size_t i = 0; i < leader->n_members; i++) {
        const Flotilla__Peer__V1__MemberStatus *member = leader->members[i];
        if (member->node_id == node_id) {
            return member->voter && leader->node_id != node_id && !member->caught_up;
        }
    }
    return false;
}

static bool may_elect(const struct catch_up *wait, const struct directory_group *group)
{
    const struct router *router = wait->call.router;
    size_t voter_count = 0;
    size_t live_count = 0;
    for (size_t i = 0; i < group->member_count; i++) {
        const struct directory_member *member = &group->members[i];
        voter_count += member->voter;
        live_count += member->voter && host_is_node_live(router->host, member->node_id);
    }
    /* The other nodes need time to notice this one, and to dial it. */
    return 2 * live_count > voter_count ||
           get_now_ms(wait) < wait->started_ms + 3 * router->node_silent_ms;
}

static void judge(void *context, const struct directory_group *group,
                  const Flotilla__Peer__V1__ReplicaStatus *status)
{
    struct catch_up *wait = context;
    struct awaited_group *awaited = find_awaited(wait, group->id);
    bool is_led = survey_says_it_leads(status);
    awaited->led_ms = is_led ? get_now_ms(wait) : awaited->led_ms;
    HASH_DEL(wait->awaited, awaited);
    if (is_led ? holds_up(status, wait->call.router->node_id)
               : may_elect(wait, group) &&
                     get_now_ms(wait) < awaited->led_ms + CATCH_UP_LEADERLESS_MS) {
        HASH_ADD_U64(wait->still_awaited, id, awaited);
    }
}

static void destroy(struct catch_up *wait)
{
    HASH_CLEAR(hh, wait->awaited);
    arena_free(&wait->arena);
    arena_free(&wait->groups_arena);
    free(wait);
}

static void start_sweep(void *context, bool closed);

static void end_sweep(void *context)
{
    struct catch_up *wait = context;
    HASH_CLEAR(hh, wait->awaited); /* What is left there has been deleted. */
    wait->awaited = wait->still_awaited;
    wait->still_awaited = NULL;
    host_call_later(wait->call.router->host,
                    get_now_ms(wait) + (wait->awaited != NULL ? PAUSE_MS : 0), start_sweep, wait);
}

static void start_sweep(void *context, bool closed)
{
    static const struct sweep_visitor visitor = {is_awaited, judge, end_sweep};
    struct catch_up *wait = context;
    if (closed || wait->awaited == NULL) {
        if (!closed) {
            wait->on_done(wait->context);
        }
        destroy(wait);
        return;
    }
    arena_reset(&wait->arena);
    wait->call.deadline_ms = get_now_ms(wait) + LIMIT_MAX_TIMEOUT_MS;
    sweep_start(&wait->call, &visitor, wait);
}

void catch_up_await(struct router *router, void (*on_done)(void *context), void *context)
{
    struct catch_up *wait = ALLOC(struct catch_up);
    *wait = (struct catch_up){
        .call = {.router = router, .arena = &wait->arena}, .on_done = on_done, .context = context};
    wait->started_ms = get_now_ms(wait);
    for (const struct directory_group *group = directory_next_group(router->directory, "");
         group != NULL; group = directory_next_group(router->directory, group->name)) {
        /* A learner may have got its vote while the node was down. */
        if (directory_find_member(group, router->node_id) != NULL &&
            !salvaged_bars_voting(router->host, group->id, group->recovery_count)) {
            struct awaited_group *awaited = ARENA_NEW(&wait->groups_arena, struct awaited_group);
            awaited->id = group->id;
            awaited->led_ms = wait->started_ms;
            HASH_ADD_U64(wait->awaited, id, awaited);
        }
    }
    host_call_later(router->host, wait->started_ms, start_sweep, wait);
}
