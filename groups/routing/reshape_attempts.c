/* Looks more closely at a shard, and asks the catalog to begin its split or merge. */
#include "groups/routing/reshaper_parts.h"

#include <inttypes.h>

#include "base/logging.h"
#include "groups/routing/reshape_call.h"
#include "groups/routing/reshape_key.h"
#include "groups/routing/router_parts.h"

enum {
    MAX_GROWTH = 4, /* Of a shard while it is searched; what lies beyond that is left out. */
    LOAD_WINDOW_MS = 500,
    MIN_LOAD_SAMPLES = 8,
    KEEPER_ANSWER_MS = 1000,
};

static void take_catalog_reply(void *led, const struct host_reply *reply)
{
    reshaper_end_attempt(led, reply->status);
}

/* This node leads the group, so its replica is as good as any, and sees the load. */
static void ask_own_replica(const struct led_group *led, const KvReshape *step,
                            host_reply_handler *on_reply, void *context)
{
    struct router *router = led->reshaper->router;
    reshape_call_submit(router, step,
                        (struct host_request){.kind = HOST_STALE_READ,
                                              .group_id = led->id,
                                              .node_id = router->node_id,
                                              .deadline_ms = reshaper_get_now_ms(led->reshaper) +
                                                             RESHAPE_REQUEST_MS,
                                              .on_reply = on_reply,
                                              .context = context});
}

bool reshaper_check_disk_space(const struct router *router, const struct directory_group *group,
                               struct status *status)
{
    for (size_t i = 0; i < group->member_count; i++) {
        uint64_t node_id = group->members[i].node_id;
        if (host_is_node_live(router->host, node_id) &&
            host_get_node_report(router->host, node_id).alarm_id != 0) {
            return status_fail(
                status, REASON_NO_SPACE,
                "node %" PRIu64
                " is low on disk space, and a split copies half the shard there; free some first",
                node_id);
        }
    }
    return true;
}

static void begin_split(struct led_group *led, struct slice at)
{
    const struct directory_shard *shard =
        directory_get_shard(led->reshaper->router->directory, led->id);
    struct status status = {0};
    if (shard == NULL || led->driving ||
        !reshaper_check_disk_space(led->reshaper->router, shard->group, &status)) {
        reshaper_end_attempt(led, &status);
        return;
    }
    Flotilla__Disk__V1__CatalogCommand__BeginSplit split =
        FLOTILLA__DISK__V1__CATALOG_COMMAND__BEGIN_SPLIT__INIT;
    split.group_id = led->id;
    split.at = slice_to_field(at);
    split.range_start = slice_to_field(shard->range_start);
    split.range_end = slice_to_field(shard->range_end);
    split.leader_node_id = led->reshaper->router->node_id;
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_BEGIN_SPLIT;
    command.begin_split = &split;
    reshaper_ask_catalog(led->reshaper, &command, take_catalog_reply, led);
}

/* ---- By size ---- */

static void take_halving_key(void *context, const struct status *status,
                             const struct split_key *key)
{
    struct led_group *led = context;
    uint64_t split_bytes = led->reshaper->tuning.split_bytes;
    if (!status_is_ok(status)) {
        reshaper_end_attempt(led, status);
        return;
    }
    led->bytes = key->lower_weight + key->upper_weight;
    if (led->bytes <= split_bytes) {
        reshaper_end_attempt(led, status);
    } else if (MIN(key->lower_weight, key->upper_weight) > split_bytes / RESHAPE_SMALLER_SIDE) {
        begin_split(led, key->at);
    } else {
        led->unsplittable_bytes = led->bytes;
        led->searched_ms = reshaper_get_now_ms(led->reshaper);
        reshaper_end_attempt(led, status);
    }
}

void reshape_attempt_split_by_size(struct led_group *led, bool hashed)
{
    /* With a deadline, a shard that is too large or too busy to meet it would never split. */
    struct search_bounds bounds = {UINT64_MAX, MAX_GROWTH * led->bytes};
    reshape_key_find(led->reshaper->router, led->id, hashed, bounds, take_halving_key, led);
}

void reshape_attempt_set_alarm(struct led_group *led, bool oversized)
{
    if (oversized) {
        LOG_FEW_WARN("group %" PRIu64 ": holds %" PRIu64
                     " bytes and cannot be split, as most of them are in one unit",
                     led->id, led->bytes);
    }
    Flotilla__Disk__V1__CatalogCommand__SetOversized alarm =
        FLOTILLA__DISK__V1__CATALOG_COMMAND__SET_OVERSIZED__INIT;
    alarm.group_id = led->id;
    alarm.oversized = oversized;
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_SET_OVERSIZED;
    command.set_oversized = &alarm;
    reshaper_ask_catalog(led->reshaper, &command, take_catalog_reply, led);
}

/* ---- By load ---- */

/* One window of requests chooses the key, and it must divide the next one too. That leaves alone
 * one hot unit, and load that moves on through the keys, which no split would spread. */
struct load_study {
    struct led_group *led;
    bool hashed;
    enum { STUDY_STARTING, STUDY_CHOOSING, STUDY_CONFIRMING } stage;
    struct slice at;
    struct arena arena;
};

static void end_study(struct load_study *study, const struct status *status, bool confirmed)
{
    struct led_group *led = study->led;
    if (confirmed && led->hot_since_ms != RESHAPE_NEVER) {
        begin_split(led, study->at);
    } else {
        led->hot_since_ms = RESHAPE_NEVER;
        reshaper_end_attempt(led, status);
    }
    arena_free(&study->arena);
    free(study);
}

static bool divides(struct slice at, const KvReshapeReply *window)
{
    size_t lower_count = 0;
    for (size_t i = 0; i < window->n_samples; i++) {
        lower_count += slice_compare(slice_from_field(window->samples[i]->sort_key), at) < 0;
    }
    return window->n_samples >= MIN_LOAD_SAMPLES &&
           MIN(lower_count, window->n_samples - lower_count) >=
               window->n_samples / RESHAPE_SMALLER_SIDE;
}

static void ask_for_window(void *context, bool closed);

static void take_window(void *context, const struct host_reply *reply)
{
    struct load_study *study = context;
    struct reshaper *reshaper = study->led->reshaper;
    struct status status;
    const KvReshapeReply *window = reshape_call_read(reply, &study->arena, &status);
    if (window == NULL || study->stage == STUDY_CONFIRMING) {
        end_study(study, &status, window != NULL && divides(study->at, window));
        return;
    }
    if (study->stage == STUDY_CHOOSING) {
        study->at = reshape_key_choose(window->samples, window->n_samples, study->hashed).at;
    }
    study->stage++;
    host_call_later(reshaper->router->host, reshaper_get_now_ms(reshaper) + LOAD_WINDOW_MS,
                    ask_for_window, study);
}

/* A host that has closed answers that itself. */
static void ask_for_window(void *context, bool closed)
{
    (void)closed;
    struct load_study *study = context;
    KvReshape step = FLOTILLA__DISK__V1__KV_RESHAPE__INIT;
    step.step_case = KV_STEP(SAMPLE_LOAD_MS);
    step.sample_load_ms = study->stage == STUDY_CONFIRMING ? 0 : RESHAPE_REQUEST_MS;
    ask_own_replica(study->led, &step, take_window, study);
}

void reshape_attempt_split_by_load(struct led_group *led, bool hashed)
{
    struct load_study *study = ALLOC(struct load_study);
    *study = (struct load_study){.led = led, .hashed = hashed};
    ask_for_window(study, false);
}

/* ---- Merging ---- */

static const KvReshape describe = {
    .base = PROTOBUF_C_MESSAGE_INIT(&flotilla__disk__v1__kv_reshape__descriptor),
    .step_case = KV_STEP(DESCRIBE),
};

struct merge_attempt {
    struct led_group *led;
    uint64_t keeper_group_id;
    uint64_t donor_bytes;
};

static void begin_merge(struct led_group *led, uint64_t keeper_group_id)
{
    Flotilla__Disk__V1__CatalogCommand__BeginMerge merge =
        FLOTILLA__DISK__V1__CATALOG_COMMAND__BEGIN_MERGE__INIT;
    merge.donor_group_id = led->id;
    merge.keeper_group_id = keeper_group_id;
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_BEGIN_MERGE;
    command.begin_merge = &merge;
    reshaper_ask_catalog(led->reshaper, &command, take_catalog_reply, led);
}

/* The shard stays as it is for another merge delay. */
static void put_off_merge(struct led_group *led, const struct status *status)
{
    led->calm_since_ms = MAX(led->calm_since_ms, reshaper_get_now_ms(led->reshaper));
    reshaper_end_attempt(led, status);
}

/* Otherwise the merge might raise an alarm, and stop writes that both shards took before. */
static bool leaves_room_in_quota(const struct merge_attempt *attempt, uint64_t keeper_bytes)
{
    const struct directory_group *keeper =
        directory_get_group(attempt->led->reshaper->router->directory, attempt->keeper_group_id);
    return keeper != NULL && (keeper->plan.quota_bytes == 0 || attempt->donor_bytes == 0 ||
                              attempt->donor_bytes + keeper_bytes <= keeper->plan.quota_bytes / 2);
}

static void take_keeper_description(void *context, const struct host_reply *reply)
{
    struct merge_attempt *attempt = context;
    struct arena arena = {0};
    struct status status;
    const KvReshapeReply *keeper = reshape_call_read(reply, &arena, &status);
    if (keeper == NULL) {
        reshaper_end_attempt(attempt->led, &status);
    } else if (leaves_room_in_quota(attempt, keeper->key_bytes)) {
        begin_merge(attempt->led, attempt->keeper_group_id);
    } else {
        put_off_merge(attempt->led, &status);
    }
    arena_free(&arena);
    free(attempt);
}

static void take_donor_description(void *context, const struct host_reply *reply)
{
    struct merge_attempt *attempt = context;
    struct led_group *led = attempt->led;
    uint64_t now_ms = reshaper_get_now_ms(led->reshaper);
    struct arena arena = {0};
    struct status status;
    const KvReshapeReply *donor = reshape_call_read(reply, &arena, &status);
    if (donor != NULL && donor->fits_cargo && reshaper_is_small(led->reshaper, donor->key_bytes)) {
        attempt->donor_bytes = donor->key_bytes;
        /* Once the merge has begun, the donor's keys depend on the keeper's quorum too. */
        reshape_call_submit(led->reshaper->router, &describe,
                            (struct host_request){.group_id = attempt->keeper_group_id,
                                                  .deadline_ms = now_ms + KEEPER_ANSWER_MS,
                                                  .on_reply = take_keeper_description,
                                                  .context = attempt});
    } else {
        /* Such as with too many request ids, which go by themselves. */
        put_off_merge(led, &status);
        free(attempt);
    }
    arena_free(&arena);
}

void reshape_attempt_merge(struct led_group *led, uint64_t keeper_group_id)
{
    struct merge_attempt *attempt = ALLOC(struct merge_attempt);
    *attempt = (struct merge_attempt){.led = led, .keeper_group_id = keeper_group_id};
    ask_own_replica(led, &describe, take_donor_description, attempt);
}
