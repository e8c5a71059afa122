/* Follows the size and load of each led group, and decides what to do about it and when. */
#include "groups/routing/reshaper_parts.h"

#include <inttypes.h>

#include "base/logging.h"
#include "groups/machines/catalog/catalog.h"
#include "groups/machines/kv/kv_command.h"
#include "groups/routing/router_parts.h"

enum {
    DEFAULT_SPLIT_RATE = 10000,
    MAX_BUSY = 4, /* No attempt starts beyond this. What the catalog has begun never waits. */
    PAUSE_MS = 250,
    MAX_PAUSE_DOUBLINGS = 8,
    SEARCH_AGAIN_MS = 10 * 60 * 1000, /* In a shard that changes, but keeps its size. */
};

struct reshaper_tuning reshaper_get_default_tuning(void)
{
    return (struct reshaper_tuning){.split_bytes = 64 * MIB,
                                    .split_rate = DEFAULT_SPLIT_RATE,
                                    .split_delay_ms = (uint64_t)30 * 1000,
                                    .merge_delay_ms = (uint64_t)5 * 60 * 1000};
}

struct reshaper *reshaper_create(struct router *router, const struct reshaper_tuning *tuning)
{
    struct reshaper *reshaper = ALLOC(struct reshaper);
    *reshaper = (struct reshaper){.router = router, .tuning = *tuning};
    return reshaper;
}

void reshaper_destroy(struct reshaper *reshaper)
{
    struct led_group *led = reshaper->groups;
    HASH_CLEAR(hh, reshaper->groups);
    while (led != NULL) {
        struct led_group *next = led->hh.next;
        free(led);
        led = next;
    }
    free(reshaper);
}

uint64_t reshaper_get_now_ms(const struct reshaper *reshaper)
{
    struct platform *platform = reshaper->router->platform;
    return platform->now_ms(platform);
}

void reshaper_ask_catalog(struct reshaper *reshaper,
                          const Flotilla__Disk__V1__CatalogCommand *command,
                          host_reply_handler *on_reply, void *context)
{
    struct buffer payload = {0};
    message_append(&command->base, &payload);
    host_submit(
        reshaper->router->host,
        &(struct host_request){.kind = HOST_WRITE,
                               .group_id = CATALOG_GROUP_ID,
                               .payload = buffer_slice(&payload),
                               .repeatable = true,
                               .deadline_ms = reshaper_get_now_ms(reshaper) + RESHAPE_REQUEST_MS,
                               .on_reply = on_reply,
                               .context = context});
    buffer_free(&payload);
}

static struct led_group *find_group(const struct reshaper *reshaper, uint64_t group_id)
{
    struct led_group *led = NULL;
    HASH_FIND_U64(reshaper->groups, &group_id, led);
    return led;
}

/* ---- Waiting ---- */

static void review(struct led_group *led);

/* It cannot be taken back, so it names its group by id. */
struct alarm_clock {
    struct reshaper *reshaper;
    uint64_t group_id;
    uint64_t due_ms;
};

static void ring(void *context, bool closed)
{
    struct alarm_clock *clock = context;
    struct led_group *led = find_group(clock->reshaper, clock->group_id);
    if (!closed && led != NULL && led->alarm_clock_ms == clock->due_ms) {
        led->alarm_clock_ms = RESHAPE_NEVER;
        review(led);
    }
    free(clock);
}

static void review_at(struct led_group *led, uint64_t due_ms)
{
    if (due_ms < led->alarm_clock_ms) {
        struct alarm_clock *clock = ALLOC(struct alarm_clock);
        *clock = (struct alarm_clock){led->reshaper, led->id, due_ms};
        led->alarm_clock_ms = due_ms;
        host_call_later(led->reshaper->router->host, due_ms, ring, clock);
    }
}

/* Of uneven length, so that two neighbours do not keep asking for each other. */
static uint64_t get_end_of_pause(const struct led_group *led)
{
    struct platform *platform = led->reshaper->router->platform;
    uint64_t pause_ms = (uint64_t)PAUSE_MS << MIN(led->failure_count, MAX_PAUSE_DOUBLINGS);
    return platform->now_ms(platform) + pause_ms + platform->random(platform) % pause_ms;
}

/* If it cannot start yet, the group is reviewed again. */
static bool start_attempt(struct led_group *led, uint64_t due_ms)
{
    due_ms = MAX(due_ms, led->next_attempt_ms);
    if (due_ms > reshaper_get_now_ms(led->reshaper)) {
        review_at(led, due_ms);
    } else if (led->reshaper->busy_count >= MAX_BUSY) {
        review_at(led, get_end_of_pause(led));
    } else {
        led->attempting = true;
        led->reshaper->busy_count++;
    }
    return led->attempting;
}

void reshaper_end_attempt(struct led_group *led, const struct status *status)
{
    led->attempting = false;
    led->reshaper->busy_count--;
    if (status->reason == REASON_CLOSED) {
        return;
    }
    led->failure_count = status_is_ok(status) ? 0 : led->failure_count + 1;
    if (led->failure_count == MAX_PAUSE_DOUBLINGS) {
        LOG_FEW_WARN("group %" PRIu64 ": cannot begin to split or merge: %s", led->id,
                     status->message);
    }
    led->next_attempt_ms = get_end_of_pause(led);
    review(led);
}

void reshaper_end_driving(struct led_group *led, bool closed)
{
    led->driving = false;
    led->reshaper->busy_count--;
    led->failure_count = 0;
    led->unsplittable_bytes = 0;
    led->hot_since_ms = RESHAPE_NEVER;
    /* After an aborted merge, the next waits as long as the first. */
    led->calm_since_ms = MAX(led->calm_since_ms, reshaper_get_now_ms(led->reshaper));
    if (!closed) {
        review(led);
    }
}

/* ---- Deciding ---- */

static bool is_oversized(const struct led_group *led)
{
    uint64_t split_bytes = led->reshaper->tuning.split_bytes;
    return split_bytes > 0 && led->bytes > split_bytes;
}

static bool is_worth_searching(const struct led_group *led)
{
    uint64_t before = led->unsplittable_bytes;
    return MAX(led->bytes, before) - MIN(led->bytes, before) > before / RESHAPE_SMALL ||
           reshaper_get_now_ms(led->reshaper) >= led->searched_ms + SEARCH_AGAIN_MS;
}

static bool is_free(const struct directory_shard *shard)
{
    return shard->group->reshaping.id == 0 && shard->group->plan_reached && !shard->group->gap;
}

static size_t count_planned_voters(const struct directory_shard *shard)
{
    size_t count = 0;
    for (size_t i = 0; i < shard->group->plan.member_count; i++) {
        count += shard->group->plan.members[i].voter;
    }
    return count;
}

/* Its shards are small only until their turn comes. */
static bool is_being_restored(const struct led_group *led, const struct directory_shard *shard)
{
    const struct directory *directory = led->reshaper->router->directory;
    return directory_get_keyspace(directory, shard->group->keyspace_id)->source->staged != NULL;
}

static void consider_merge(struct led_group *led, const struct directory_shard *shard)
{
    size_t voter_count = count_planned_voters(shard);
    bool lower_allowed = shard->range_start.size > 0 && !shard->start_fixed &&
                         count_planned_voters(shard - 1) >= voter_count;
    bool upper_allowed = shard->range_end.size > 0 && !shard[1].start_fixed &&
                         count_planned_voters(shard + 1) >= voter_count;
    uint64_t due_ms = led->calm_since_ms + led->reshaper->tuning.merge_delay_ms;
    const struct directory_shard *keeper = NULL;
    if (lower_allowed && is_free(shard - 1)) {
        keeper = shard - 1;
    } else if (upper_allowed && is_free(shard + 1)) {
        keeper = shard + 1;
    }
    if (keeper != NULL && start_attempt(led, due_ms)) {
        reshape_attempt_merge(led, keeper->group->id);
    } else if (keeper == NULL && (lower_allowed || upper_allowed)) {
        uint64_t pause_end_ms = get_end_of_pause(led);
        review_at(led, MAX(due_ms, pause_end_ms));
    }
}

static void consider(struct led_group *led, const struct directory_shard *shard,
                     const struct directory_keyspace *keyspace)
{
    bool hashed = keyspace->layout.hashed;
    const struct reshaper_tuning *tuning = &led->reshaper->tuning;
    bool stuck = is_oversized(led) && led->unsplittable_bytes > 0;
    if (is_oversized(led) && is_worth_searching(led)) {
        if (start_attempt(led, 0)) {
            reshape_attempt_split_by_size(led, hashed);
        }
    } else if (stuck != shard->group->oversized) {
        if (start_attempt(led, 0)) {
            reshape_attempt_set_alarm(led, stuck);
        }
    } else if (led->hot_since_ms != RESHAPE_NEVER) {
        if (start_attempt(led, led->hot_since_ms + tuning->split_delay_ms)) {
            reshape_attempt_split_by_load(led, hashed);
        }
    } else if (led->calm_since_ms != RESHAPE_NEVER && tuning->merge_delay_ms > 0 &&
               !is_being_restored(led, shard)) {
        consider_merge(led, shard);
    }
}

/* May free `led`. */
static void review(struct led_group *led)
{
    struct reshaper *reshaper = led->reshaper;
    if (!led->leading) {
        if (!led->attempting && !led->driving) {
            HASH_DEL(reshaper->groups, led);
            free(led);
        }
        return;
    }
    const struct directory *directory = reshaper->router->directory;
    const struct directory_shard *shard = directory_get_shard(directory, led->id);
    if (shard == NULL || led->driving ||
        shard->group->doubt != FLOTILLA__DISK__V1__DOUBT__DOUBT_UNSPECIFIED) {
        return;
    }
    const struct directory_group *group = shard->group;
    const struct directory_keyspace *keyspace =
        directory_get_keyspace(directory, group->keyspace_id);
    bool keeps_shards = keyspace->layout.no_split || group->gap ||
                        keyspace->source->seal != FLOTILLA__DISK__V1__SEAL__SEAL_UNSPECIFIED;
    if (group->reshaping.id != 0 && group->reshaping.role != DIRECTORY_KEEPING) {
        led->driving = true;
        reshaper->busy_count++;
        reshape_steps_drive(led, group);
    } else if (!led->attempting && !keeps_shards && is_free(shard)) {
        consider(led, shard, keyspace);
    }
}

/* ---- Hearing ---- */

static void review_if_led(struct reshaper *reshaper, uint64_t group_id)
{
    struct led_group *led = find_group(reshaper, group_id);
    if (led != NULL) {
        review(led);
    }
}

void reshaper_hear_group(struct reshaper *reshaper, uint64_t group_id)
{
    review_if_led(reshaper, group_id);
    /* A freed boundary, or more voters, may let a neighbour merge into it. */
    const struct directory_shard *shard =
        directory_get_shard(reshaper->router->directory, group_id);
    if (shard != NULL && shard->range_start.size > 0 && !shard->start_fixed) {
        review_if_led(reshaper, shard[-1].group->id);
    }
    if (shard != NULL && shard->range_end.size > 0 && !shard[1].start_fixed) {
        review_if_led(reshaper, shard[1].group->id);
    }
}

void reshaper_hear_directory(struct reshaper *reshaper)
{
    struct led_group *led = NULL;
    struct led_group *next = NULL;
    HASH_ITER (hh, reshaper->groups, led, next) {
        review(led);
    }
}

bool reshaper_is_small(const struct reshaper *reshaper, uint64_t bytes)
{
    uint64_t split_bytes = reshaper->tuning.split_bytes;
    return bytes <= KV_MAX_CARGO_BYTES &&
           (split_bytes == 0 || bytes <= split_bytes / RESHAPE_SMALL);
}

static bool is_cold(const struct reshaper *reshaper, uint64_t rate)
{
    uint64_t split_rate = reshaper->tuning.split_rate;
    return rate <= (split_rate > 0 ? split_rate : DEFAULT_SPLIT_RATE) / RESHAPE_COLD;
}

static void note_activity(struct led_group *led, const struct host_activity *activity)
{
    const struct reshaper_tuning *tuning = &led->reshaper->tuning;
    uint64_t rate = activity->request_count * 1000 / MAX(activity->period_ms, 1);
    bool hot = tuning->split_rate > 0 && tuning->split_delay_ms > 0 && rate >= tuning->split_rate;
    bool calm =
        reshaper_is_small(led->reshaper, activity->item_bytes) && is_cold(led->reshaper, rate);

    uint64_t now_ms = reshaper_get_now_ms(led->reshaper);
    led->bytes = activity->item_bytes;
    led->hot_since_ms = hot ? MIN(led->hot_since_ms, now_ms) : RESHAPE_NEVER;
    led->calm_since_ms = calm ? MIN(led->calm_since_ms, now_ms) : RESHAPE_NEVER;
    if (!is_oversized(led)) {
        led->unsplittable_bytes = 0;
    }
}

void reshaper_hear_activity(struct reshaper *reshaper, const struct host_activity *activity)
{
    struct led_group *led = find_group(reshaper, activity->group_id);
    if (led == NULL) {
        led = ALLOC(struct led_group);
        *led = (struct led_group){.reshaper = reshaper,
                                  .id = activity->group_id,
                                  .hot_since_ms = RESHAPE_NEVER,
                                  .calm_since_ms = RESHAPE_NEVER,
                                  .alarm_clock_ms = RESHAPE_NEVER};
        HASH_ADD_U64(reshaper->groups, id, led);
    }
    led->leading = activity->leading;
    note_activity(led, activity);
    review(led);
}
