/* Keeps one query of a group going, and the list of those who share it. */
#include "groups/routing/feed/tail.h"

#include "base/message.h"
#include "groups/routing/feed/source.h"
#include "groups/routing/router_parts.h"

enum { MAX_LEVEL_OVERDUE_MS = 100 };

bool tail_admits(const struct tail *tail, uint64_t mark)
{
    return tail != NULL && tail->placed && mark >= tail->mark + (tail->next_sequence != 0);
}

uint64_t tail_get_overdue_ms(const struct tail *tail)
{
    uint64_t now_ms = tail->hub->now_ms;
    return query_is_out(&tail->query) ? now_ms - MIN(now_ms, tail->held_until_ms) : 0;
}

bool tail_is_level(const struct tail *tail)
{
    return tail->placed && tail->in_touch && !tail->more && tail->trouble.count == 0 &&
           tail_get_overdue_ms(tail) <= MAX_LEVEL_OVERDUE_MS;
}

void tail_restart(struct tail *tail)
{
    struct part *part = NULL;
    TAILQ_FOREACH (part, &tail->parts, tail_link) {
        if (part->state == PART_LIVE) {
            part_fall_back(part);
        }
    }
    tail->placed = false;
    tail->next_sequence = 0;
}

/* ---- The query ---- */

static void take_reply(void *context, const struct host_reply *reply);

static uint64_t choose_hold_ms(const struct tail *tail)
{
    if (!tail->placed || tail->more || tail->trouble.count > 0) {
        return 0;
    }
    /* A replica that has found its leader again may apply nothing to show it. */
    return tail->in_touch ? tail->hub->tuning.hold_ms : tail->hub->tuning.hold_ms / 8;
}

static void ask(struct tail *tail)
{
    struct feed_hub *hub = tail->hub;
    uint64_t hold_ms = choose_hold_ms(tail);
    tail->asked_ms = hub->now_ms;
    tail->held_until_ms = hub->now_ms + hold_ms;
    query_submit(hub, &tail->query,
                 (struct host_request){.kind = HOST_FOLLOW,
                                       .group_id = tail->group_id,
                                       .payload = tail->kind->make_query(tail),
                                       .after.index = tail->applied_index,
                                       .hold_ms = hold_ms,
                                       .on_reply = take_reply,
                                       .context = tail},
                 0);
}

static void end_pause(struct host *host, struct timer *timer)
{
    (void)host;
    ask(CONTAINER_OF(timer, struct tail, timer));
}

static bool take_answer(struct tail *tail, const struct host_reply *reply)
{
    struct feed_hub *hub = tail->hub;
    const void *answer = status_is_ok(reply->status) && lineage_equal(reply->lineage, tail->lineage)
                             ? message_unpack(tail->kind->answer_type, reply->body, &hub->scratch)
                             : NULL;
    if (answer == NULL) {
        return false;
    }
    tail->in_touch = reply->in_touch;
    tail->applied_index = reply->position.index;
    tail->clock_ms = reply->clock_ms;
    tail->wall_ms = hub->router->platform->wall_ms(hub->router->platform);
    return tail->kind->take_answer(tail, answer);
}

static void take_reply(void *context, const struct host_reply *reply)
{
    struct tail *tail = context;
    struct feed_hub *hub = tail->hub;
    enum reason reason = reply->status->reason;
    if (reason == REASON_COMPACTED) {
        tail_restart(tail);
    }
    if (!take_answer(tail, reply)) {
        /* Only a timeout shows that the trouble is as old as the query. */
        uint64_t since_ms = reason == REASON_NO_QUORUM ? tail->asked_ms : hub->now_ms;
        hub_set_timer(hub, &tail->timer, trouble_add(&tail->trouble, hub, reason, since_ms));
        return;
    }
    tail->trouble = (struct trouble){0};
    uint64_t due_ms = tail->asked_ms + pace_get_query_ms(&hub->pace, hub->now_ms);
    if (tail->more || hub->now_ms >= due_ms) {
        ask(tail);
    } else {
        timers_set(&hub->timers, &tail->timer, due_ms);
    }
}

/* ---- Parts ---- */

static struct tail *create(struct feed_hub *hub, const struct tail_kind *kind, uint64_t group_id,
                           const struct directory_shard *shard)
{
    struct tail *tail = ALLOC(struct tail);
    tail->hub = hub;
    tail->kind = kind;
    tail->group_id = group_id;
    tail->lineage = directory_get_group(hub_get_directory(hub), group_id)->lineage;
    tail->timer.fire = end_pause;
    TAILQ_INIT(&tail->parts);
    crowd_init(&tail->crowd);
    if (shard != NULL) {
        tail->layout =
            directory_get_keyspace(hub_get_directory(hub), shard->group->keyspace_id)->layout;
        tail->range = key_span_copy((struct key_span){shard->range_start, shard->range_end},
                                    &tail->range_arena);
    }
    HASH_ADD_U64(hub->tails, group_id, tail);
    ask(tail);
    return tail;
}

static void destroy(struct tail *tail)
{
    HASH_DEL(tail->hub->tails, tail);
    query_cancel(&tail->query);
    timers_cancel(&tail->hub->timers, &tail->timer);
    crowd_stop(&tail->crowd);
    arena_free(&tail->range_arena);
    free(tail);
}

static void remove_part(struct tail *tail, struct part *part)
{
    part->tail = NULL;
    TAILQ_REMOVE(&tail->parts, part, tail_link);
    prefix_index_remove(&tail->prefixes, &part->watcher);
    tail->part_count--;
    tail->previous_count -= part->source->selection->previous_values;
}

void tail_leave(struct part *part)
{
    struct tail *tail = part->tail;
    if (tail != NULL) {
        remove_part(tail, part);
        if (tail->part_count == 0) {
            destroy(tail);
        }
    }
}

static void dissolve(struct tail *tail)
{
    struct part *part = NULL;
    struct part *next = NULL;
    TAILQ_FOREACH_SAFE (part, &tail->parts, tail_link, next) {
        if (part->state == PART_LIVE || part->state == PART_CROWDED) {
            part_fall_back(part);
        }
        remove_part(tail, part);
    }
    destroy(tail);
}

static bool is_current(const struct tail *tail)
{
    const struct directory_group *group =
        directory_get_group(hub_get_directory(tail->hub), tail->group_id);
    return group != NULL && lineage_equal(group->lineage, tail->lineage) &&
           (tail->kind->is_current == NULL || tail->kind->is_current(tail));
}

void tail_join(struct part *part, const struct tail_kind *kind, uint64_t group_id,
               const struct directory_shard *shard)
{
    struct feed_hub *hub = part->source->hub;
    struct tail *tail = NULL;
    HASH_FIND_U64(hub->tails, &group_id, tail);
    if (tail != NULL && !is_current(tail)) {
        dissolve(tail);
        tail = NULL;
    } else if (tail != NULL && part->tail == tail) {
        return;
    }
    tail_leave(part);
    if (tail == NULL) {
        tail = create(hub, kind, group_id, shard);
    }
    part->tail = tail;
    part->clock_sent = false;
    TAILQ_INSERT_TAIL(&tail->parts, part, tail_link);
    prefix_index_add(&tail->prefixes, &part->watcher, part->source->selection->key_prefix);
    tail->part_count++;
    tail->previous_count += part->source->selection->previous_values;
}

void tails_review(struct feed_hub *hub)
{
    struct tail *tail = NULL;
    struct tail *next = NULL;
    HASH_ITER (hh, hub->tails, tail, next) {
        if (!is_current(tail)) {
            dissolve(tail);
        }
    }
}
