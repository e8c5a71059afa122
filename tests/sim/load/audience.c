/* Draws selections, habits and actions. */
#include "tests/sim/load/audience.h"

#include "tests/sim/checks/settling.h"
#include "tests/sim/load/operations.h"
#include "tests/sim/load/subscriber.h"

#define TARGET(name) FLOTILLA__V1__SELECTION__TARGET_##name
#define START(name) FLOTILLA__V1__SELECTION__START_##name

enum { MAX_SUBSCRIBERS = 3, MAX_OPEN_SELECTIONS = 3, ACTIONS_PER_STORM = 24 };

struct audience {
    struct load *load;
    VECTOR(struct subscriber *) subscribers;
    struct event act;
};

static char *draw_text(struct rng *rng, const char *const *texts, size_t count)
{
    return (char *)texts[rng_below(rng, count)];
}

static void draw_target(struct load *load, Flotilla__V1__Selection *selection)
{
    static const char *const keyspaces[] = {SHARDED_KEYSPACE, SHARDED_KEYSPACE, ""};
    static const char *const key_prefixes[] = {"", "", "", "key", "key0", "mortal", "none"};
    static const char *const group_prefixes[] = {"log1", "log", "pass", ""};
    struct rng *rng = &load->sim->rng;
    const struct known_source *newest =
        load->sim->sources.all.items[load->sim->sources.all.count - 1];
    if (strcmp(newest->name, PASSING_NAME) == 0 && rng_chance(rng, 40)) {
        selection->target_case = newest->is_keyspace ? TARGET(KEYSPACE) : TARGET(GROUP);
        selection->group = PASSING_NAME;
    } else if (rng_chance(rng, 55)) {
        selection->target_case = TARGET(KEYSPACE);
        selection->keyspace = draw_text(rng, keyspaces, COUNT_OF(keyspaces));
        selection->key_prefix =
            field_from_text(draw_text(rng, key_prefixes, COUNT_OF(key_prefixes)));
        selection->previous_values = rng_chance(rng, 50);
    } else if (rng_chance(rng, 35)) {
        selection->target_case = TARGET(GROUP_PREFIX);
        /* The last would take in mirrors and restores, of which the chronicle knows nothing. */
        const bool *chores = load->sim->scenario.chores;
        size_t count = COUNT_OF(group_prefixes) - (chores[CHORE_MIRRORS] || chores[CHORE_BACKUPS]);
        selection->group_prefix = draw_text(rng, group_prefixes, count);
    } else {
        selection->target_case = TARGET(GROUP);
        selection->group = load->logs[0].object.name;
    }
}

static void draw_start(struct load *load, Flotilla__V1__Selection *selection)
{
    struct sim *sim = load->sim;
    struct rng *rng = &sim->rng;
    bool is_default = selection->target_case == TARGET(KEYSPACE) && selection->keyspace[0] == '\0';
    if (is_default && rng_chance(rng, 30)) {
        /* A shard's revision is above the version of any of its keys. */
        selection->start_case = START(AFTER_REVISION);
        selection->after_revision = 1 + rng_below(rng, load->keys[1].object.floor + 1);
    } else if (selection->group == load->logs[0].object.name && rng_chance(rng, 30)) {
        selection->start_case = START(FROM_OFFSET);
        selection->from_offset = rng_below(rng, load->logs[0].object.floor + 1);
    } else if (rng_chance(rng, 45)) {
        selection->start_case = START(CONTENTS);
        selection->contents = true;
    } else if (rng_chance(rng, 50)) {
        selection->start_case = START(SINCE_TIME_MS);
        selection->since_time_ms =
            sim_draw_member(sim)->wall_origin_ms + rng_below(rng, sim->now_us / US_PER_MS + 1);
    }
}

static void add_selection(struct load *load, struct subscriber *subscriber)
{
    struct rng *rng = &load->sim->rng;
    Flotilla__V1__Selection selection = FLOTILLA__V1__SELECTION__INIT;
    draw_target(load, &selection);
    draw_start(load, &selection);
    selection.history_as_rows = rng_chance(rng, 30);
    selection.interval_ms = rng_chance(rng, 30) ? 200 : 0;
    selection.refresh_interval_ms = rng_chance(rng, 30) ? 1000 : 0;
    subscriber_add(subscriber, &selection);
}

static size_t count_open(const struct subscriber *subscriber)
{
    size_t count = 0;
    VECTOR_FOREACH (following, &subscriber->followings) {
        count += !(*following)->is_dropped && !(*following)->view.has_ended;
    }
    return count;
}

/* Of any selection, even one that has ended. */
static void go_back(struct subscriber *subscriber, const struct following *following)
{
    size_t count = following->waypoints.count;
    if (count > 0) {
        subscriber_add_from(subscriber,
                            &following->waypoints.items[rng_below(&subscriber->sim->rng, count)]);
    }
}

/* Half of the time one whose source has been deleted, if there is any: it may have a namesake. */
static struct following *draw_following(struct subscriber *subscriber)
{
    struct sim *sim = subscriber->sim;
    VECTOR_FOREACH (following, &subscriber->followings) {
        const struct known_source *source = (*following)->view.first_placed;
        if (source != NULL && source_is_deleted(sim, source) && rng_chance(&sim->rng, 50)) {
            return *following;
        }
    }
    return subscriber->followings.items[rng_below(&sim->rng, subscriber->followings.count)];
}

static void schedule_action(struct audience *audience)
{
    struct sim *sim = audience->load->sim;
    sim_schedule(sim, &audience->act,
                 rng_below(&sim->rng, 2 * sim->scenario.storm_ms * US_PER_MS / ACTIONS_PER_STORM));
}

static void calm_down(struct audience *audience)
{
    VECTOR_FOREACH (subscriber, &audience->subscribers) {
        (*subscriber)->pause_percent = (*subscriber)->loss_permille = 0;
    }
}

static void act(struct sim *sim, struct event *event)
{
    struct audience *audience = CONTAINER_OF(event, struct audience, act);
    if (!audience->load->running) {
        calm_down(audience);
        return;
    }
    struct rng *rng = &sim->rng;
    struct subscriber *subscriber =
        audience->subscribers.items[rng_below(rng, audience->subscribers.count)];
    struct following *some = draw_following(subscriber);
    if (rng_chance(rng, 10)) {
        /* So that one which has caught up falls behind. */
        subscriber->pause_percent = subscriber->pause_percent < 100 ? 100 : 0;
    } else if (rng_chance(rng, 20)) {
        subscriber_connect(subscriber, sim_draw_member(sim));
    } else if (count_open(subscriber) >= MAX_OPEN_SELECTIONS) {
        if (!some->is_dropped) {
            subscriber_drop(some);
        }
    } else if (rng_chance(rng, 50)) {
        go_back(subscriber, some);
    } else {
        add_selection(audience->load, subscriber);
    }
    schedule_action(audience);
}

static struct subscriber *draw_subscriber(struct load *load, size_t number)
{
    struct sim *sim = load->sim;
    struct subscriber *subscriber =
        subscriber_create(sim, 100 * number); /* So that a trace tells them apart. */
    subscriber->pause_percent = rng_chance(&sim->rng, 40) ? 20 : 0;
    subscriber->max_pause_ms = sim->scenario.tuning.timing.election_max_ms;
    subscriber->loss_permille = rng_chance(&sim->rng, 25) ? 20 : 0;
    subscriber->leaving_percent = rng_chance(&sim->rng, 50) ? 30 : 0;
    subscriber->waypoint_percent = 20;
    add_selection(load, subscriber);
    subscriber_connect(subscriber, sim_draw_member(sim));
    return subscriber;
}

struct audience *audience_create(struct load *load)
{
    struct sim *sim = load->sim;
    struct audience *audience = ALLOC(struct audience);
    *audience = (struct audience){.load = load, .act.happen = act};
    if (sim->scenario.chores[CHORE_FEED]) {
        for (size_t count = rng_between(&sim->rng, 1, MAX_SUBSCRIBERS); count > 0; count--) {
            struct subscriber *subscriber = draw_subscriber(load, count);
            VECTOR_PUSH(&audience->subscribers, subscriber);
        }
        schedule_action(audience);
    }
    return audience;
}

/* Their names may have been taken again, which the storm alone seldom leaves time for. */
static void go_back_to_deleted_sources(struct subscriber *subscriber)
{
    for (size_t i = subscriber->followings.count; i-- > 0;) {
        const struct following *following = subscriber->followings.items[i];
        const struct known_source *source = following->view.first_placed;
        if (source != NULL && source_is_deleted(subscriber->sim, source)) {
            go_back(subscriber, following);
        }
    }
}

void audience_require_truth(struct audience *audience, uint64_t limit_ms)
{
    struct sim *sim = audience->load->sim;
    sim_cancel(sim, &audience->act);
    calm_down(audience);
    size_t open_count = 0;
    VECTOR_FOREACH (subscriber, &audience->subscribers) {
        go_back_to_deleted_sources(*subscriber);
        subscriber_require_all(*subscriber, limit_ms);
        open_count += count_open(*subscriber);
    }
    if (open_count > 0) {
        settling_require_rest(sim, limit_ms);
        SIM_REACH(sim, FOLLOWED_GROUPS_SLEPT);
    }
    audience_destroy(audience);
}

void audience_destroy(struct audience *audience)
{
    sim_cancel(audience->load->sim, &audience->act);
    VECTOR_FOREACH (subscriber, &audience->subscribers) {
        subscriber_destroy(*subscriber);
    }
    VECTOR_FREE(&audience->subscribers);
    free(audience);
}
