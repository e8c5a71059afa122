/* Sweeps a shard's history upwards, as a lift serves floors, and then starts from the lowest. */
#include "groups/routing/feed/crowd.h"

#include "groups/routing/feed/keyspace_tail.h"
#include "groups/routing/feed/source.h"

/* Beyond the hub's own slots, which are never free for long while others catch up. */
enum { MAX_USED_SLOTS = 2 * SLOTS_OF_HUB };

static struct tail *get_tail(struct crowd *crowd)
{
    return CONTAINER_OF(crowd, struct tail, crowd);
}

bool crowd_wants(const struct part *part)
{
    const struct tail *tail = part->tail;
    const struct source *source = part->source;
    return source->selection->key_prefix.size > 0 && part->has_goal &&
           !part->keyspace.reads_alone &&
           tail->part_count - tail->live_count >= source->hub->tuning.crowd_size;
}

/* Sends away those who could not take what is read. False if that leaves nobody.
 * Asking for room to read would starve a slow stream, whose empty frames alone can use that up. */
static bool choose_mark(struct crowd *crowd)
{
    uint64_t lowest = UINT64_MAX;
    uint64_t lowest_above = UINT64_MAX;
    struct part *part = NULL;
    struct part *next = NULL;
    TAILQ_FOREACH_SAFE (part, &crowd->parts, state_link, next) {
        if (!part_can_take(part)) {
            part_fall_back(part);
        } else {
            lowest = MIN(lowest, part->mark);
            lowest_above = part->mark >= crowd->mark ? MIN(lowest_above, part->mark) : lowest_above;
        }
    }
    crowd->mark = lowest_above != UINT64_MAX ? lowest_above : lowest;
    return !TAILQ_EMPTY(&crowd->parts);
}

static void take_reply(void *context, const struct host_reply *reply);

static void ask(struct crowd *crowd)
{
    struct tail *tail = get_tail(crowd);
    if (tail->hub->used_slots >= MAX_USED_SLOTS) {
        hub_set_timer(tail->hub, &crowd->timer, 1);
    } else if (choose_mark(crowd)) {
        crowd->asked_ms = tail->hub->now_ms;
        crowd->asked_previous = tail->previous_count > 0;
        query_submit(
            tail->hub, &crowd->query,
            (struct host_request){.kind = HOST_STALE_READ,
                                  .group_id = tail->group_id,
                                  .payload = keyspace_tail_ask_changes(tail, crowd->mark, 0),
                                  .on_reply = take_reply,
                                  .context = crowd},
            SLOTS_OF_PAGE);
    }
}

/* A part that reads alone follows referrals, takes large transactions, and learns of failures. */
static void send_away_lowest(struct crowd *crowd)
{
    struct part *part = NULL;
    struct part *next = NULL;
    TAILQ_FOREACH_SAFE (part, &crowd->parts, state_link, next) {
        if (part->mark == crowd->mark) {
            part->keyspace.reads_alone = true;
            part_enter(part, PART_WAITING);
        }
    }
}

static void move_up(struct crowd *crowd, const KvFeedReply *answer)
{
    struct part *part = NULL;
    TAILQ_FOREACH (part, &crowd->parts, state_link) {
        part->trouble = (struct trouble){0};
    }
    struct shared_page page = {answer, PART_CROWDED, crowd->mark, crowd->asked_previous, false};
    keyspace_tail_hand_out(get_tail(crowd), &page);
    struct part *next = NULL;
    TAILQ_FOREACH_SAFE (part, &crowd->parts, state_link, next) {
        if (part->mark >= crowd->mark) {
            part->mark = MAX(part->mark, answer->revision);
            part_try_settling(part);
        }
    }
    crowd->mark = answer->more ? answer->revision : 0;
}

static void share_trouble(struct crowd *crowd, enum reason reason)
{
    struct part *part = NULL;
    TAILQ_FOREACH (part, &crowd->parts, state_link) {
        (void)trouble_add(&part->trouble, get_tail(crowd)->hub, reason, crowd->asked_ms);
    }
}

static void take_reply(void *context, const struct host_reply *reply)
{
    struct crowd *crowd = context;
    const KvFeedReply *answer = NULL;
    if (status_is_ok(reply->status)) {
        answer = message_unpack(&flotilla__peer__v1__kv_feed_reply__descriptor, reply->body,
                                &get_tail(crowd)->hub->scratch);
    }
    if (answer == NULL || answer->behind) {
        share_trouble(crowd, reply->status->reason);
        send_away_lowest(crowd);
    } else if (answer->referral != NULL || answer->revision <= crowd->mark) {
        send_away_lowest(crowd);
    } else {
        move_up(crowd, answer);
    }
    ask(crowd);
}

static void start(struct host *host, struct timer *timer)
{
    (void)host;
    ask(CONTAINER_OF(timer, struct crowd, timer));
}

void crowd_init(struct crowd *crowd)
{
    TAILQ_INIT(&crowd->parts);
    crowd->timer.fire = start;
}

void crowd_stop(struct crowd *crowd)
{
    query_cancel(&crowd->query);
    timers_cancel(&get_tail(crowd)->hub->timers, &crowd->timer);
}

bool crowd_is_overdue(const struct crowd *crowd, const struct feed_hub *hub)
{
    return query_is_out(&crowd->query) && hub->now_ms - crowd->asked_ms >= hub->tuning.stall_ms;
}

void crowd_add(struct crowd *crowd, struct part *part)
{
    TAILQ_INSERT_TAIL(&crowd->parts, part, state_link);
    /* Later, so that those who come in the same event set out together. */
    if (!query_is_out(&crowd->query) && !timer_is_set(&crowd->timer)) {
        hub_set_timer(get_tail(crowd)->hub, &crowd->timer, 1);
    }
}

void crowd_remove(struct crowd *crowd, struct part *part)
{
    TAILQ_REMOVE(&crowd->parts, part, state_link);
}
