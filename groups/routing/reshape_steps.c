/* Drives one split or merge from the leader of its parent or donor, or a shard's own fitting.
 *
 * Each step follows from the phases that the shards last reported (kv_reshape.h). Phases only
 * advance, and a step that is out of date does nothing, so a failed step is simply taken again, and
 * two drivers at once do no harm. */
#include "groups/routing/reshaper_parts.h"

#include <inttypes.h>

#include "base/logging.h"
#include "groups/machines/catalog/catalog.h"
#include "groups/routing/reshape_call.h"
#include "groups/routing/router_parts.h"

enum {
    POLL_MS = 50,
    RETRY_MS = 250,
    RETRY_AFTER_REFUSAL_MS = 5000,
};

/* What a shard last said, or all zero. */
struct party {
    uint64_t group_id;
    const KvShape *shape;
    struct arena arena;
};

struct driver {
    struct led_group *led;
    uint64_t id;
    enum directory_role role;
    struct party own;
    struct party other; /* The child, which is asked nothing, or the keeper. */
    struct party *asked;
    Flotilla__Disk__V1__KvReshape__StepCase step;
    bool keeper_failed;
    struct buffer cargo;
    struct buffer cargo_position;
    bool has_all_cargo;
    /* Once the catalog has ended it, the directory is awaited until then. No longer, because a
     * recovery of the catalog may lose that entry. */
    uint64_t end_awaited_until_ms;
    bool warned;
};

static void proceed(struct driver *driver);

static void stop(struct driver *driver, bool closed)
{
    struct led_group *led = driver->led;
    arena_free(&driver->own.arena);
    arena_free(&driver->other.arena);
    buffer_free(&driver->cargo);
    buffer_free(&driver->cargo_position);
    free(driver);
    reshaper_end_driving(led, closed);
}

static void end_pause(void *driver, bool closed)
{
    if (closed) {
        stop(driver, true);
    } else {
        proceed(driver);
    }
}

static void pause_for(struct driver *driver, uint64_t pause_ms)
{
    struct reshaper *reshaper = driver->led->reshaper;
    host_call_later(reshaper->router->host, reshaper_get_now_ms(reshaper) + pause_ms, end_pause,
                    driver);
}

static void pause_after_failure(struct driver *driver, const struct status *status)
{
    bool refused =
        status->reason == REASON_INVALID_ARGUMENT || status->reason == REASON_PRECONDITION_FAILED;
    if (refused && !driver->warned) {
        driver->warned = true;
        LOG_FEW_WARN("group %" PRIu64 ": a step of its split or merge was refused: %s",
                     driver->own.group_id, status->message);
    }
    pause_for(driver, refused ? RETRY_AFTER_REFUSAL_MS : RETRY_MS);
}

/* UNSPECIFIED unless the shard's last word was on this reshaping. */
static Flotilla__Disk__V1__KvPhase get_phase(const struct driver *driver, const struct party *party)
{
    return party->shape != NULL && party->shape->reshaping_id == driver->id ? party->shape->phase
                                                                            : KV_PHASE(UNSPECIFIED);
}

/* ---- Asking ---- */

static void take_step_reply(void *context, const struct host_reply *reply)
{
    struct driver *driver = context;
    struct party *party = driver->asked;
    struct arena arena = {0};
    struct status status;
    const KvReshapeReply *answer = reshape_call_read(reply, &arena, &status);
    if (answer == NULL) {
        arena_free(&arena);
        driver->keeper_failed = driver->keeper_failed || party == &driver->other;
        pause_after_failure(driver, &status);
        return;
    }
    arena_free(&party->arena);
    party->arena = arena;
    party->shape = answer->shape;
    if (party == &driver->own) {
        driver->led->bytes = answer->key_bytes;
    }
    if (driver->step == KV_STEP(READ_CARGO) && get_phase(driver, party) == KV_PHASE(FROZEN)) {
        buffer_append(&driver->cargo, slice_from_field(answer->cargo));
        buffer_assign(&driver->cargo_position, slice_from_field(answer->position));
        driver->has_all_cargo = answer->position.len == 0;
    }
    if (get_phase(driver, party) == KV_PHASE(RELEASING)) {
        pause_for(driver, POLL_MS);
    } else {
        proceed(driver);
    }
}

static void send_step(struct driver *driver, struct party *party, KvReshape step)
{
    struct reshaper *reshaper = driver->led->reshaper;
    step.id = driver->id;
    driver->asked = party;
    driver->step = step.step_case;
    reshape_call_submit(
        reshaper->router, &step,
        (struct host_request){.group_id = party->group_id,
                              .deadline_ms = reshaper_get_now_ms(reshaper) + RESHAPE_REQUEST_MS,
                              .on_reply = take_step_reply,
                              .context = driver});
}

static KvReshape make_step(Flotilla__Disk__V1__KvReshape__StepCase kind)
{
    KvReshape step = FLOTILLA__DISK__V1__KV_RESHAPE__INIT;
    step.step_case = kind;
    return step;
}

static void take_end_reply(void *context, const struct host_reply *reply)
{
    struct driver *driver = context;
    if (status_is_ok(reply->status)) {
        driver->end_awaited_until_ms =
            reshaper_get_now_ms(driver->led->reshaper) + RESHAPE_REQUEST_MS;
        proceed(driver);
    } else {
        pause_after_failure(driver, reply->status);
    }
}

static void end_in_catalog(struct driver *driver, bool aborted)
{
    Flotilla__Disk__V1__CatalogCommand__EndReshaping end =
        FLOTILLA__DISK__V1__CATALOG_COMMAND__END_RESHAPING__INIT;
    end.group_id = driver->own.group_id;
    end.reshaping_id = driver->id;
    end.aborted = aborted;
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_END_RESHAPING;
    command.end_reshaping = &end;
    reshaper_ask_catalog(driver->led->reshaper, &command, take_end_reply, driver);
}

/* ---- Splitting ---- */

static void hand_over(struct driver *driver, struct slice at)
{
    KvSplit split = FLOTILLA__DISK__V1__KV_RESHAPE__SPLIT__INIT;
    split.at = slice_to_field(at);
    split.child_group_id = driver->other.group_id;
    KvReshape step = make_step(KV_STEP(SPLIT));
    step.split = &split;
    send_step(driver, &driver->own, step);
}

/* It has committed an entry, so a majority of its replicas hold its state. */
static bool has_child_started(const struct driver *driver)
{
    const struct directory_group *child =
        directory_get_group(driver->led->reshaper->router->directory, driver->other.group_id);
    return child != NULL && child->followed_plan_generation >= CATALOG_CHILD_PLAN_GENERATION;
}

static void proceed_with_split(struct driver *driver, const struct directory_group *parent)
{
    switch (get_phase(driver, &driver->own)) {
    case KV_PHASE(HANDING_OVER):
        if (has_child_started(driver)) {
            send_step(driver, &driver->own, make_step(KV_STEP(RELEASE)));
        } else {
            pause_for(driver, POLL_MS);
        }
        break;
    case KV_PHASE(RELEASING):
        send_step(driver, &driver->own, make_step(KV_STEP(DESCRIBE)));
        break;
    case KV_PHASE(DONE):
        end_in_catalog(driver, false);
        break;
    default:
        hand_over(driver, parent->reshaping.at);
        break;
    }
}

/* ---- Merging ---- */

static void read_cargo(struct driver *driver)
{
    KvReshape step = make_step(KV_STEP(READ_CARGO));
    step.read_cargo = slice_to_field(buffer_slice(&driver->cargo_position));
    send_step(driver, &driver->own, step);
}

static void deliver_cargo(struct driver *driver)
{
    KvAbsorb absorb = FLOTILLA__DISK__V1__KV_RESHAPE__ABSORB__INIT;
    absorb.range_generation = driver->other.shape->range_generation;
    absorb.range_start = driver->own.shape->range_start;
    absorb.range_end = driver->own.shape->range_end;
    absorb.revision = driver->own.shape->since_revision;
    absorb.group_id = driver->own.group_id;
    absorb.last_change_revision = driver->own.shape->since_last_change_revision;
    absorb.latest_wall_ms = driver->own.shape->since_latest_wall_ms;
    absorb.mode = driver->own.shape->mode;
    absorb.cargo = slice_to_field(buffer_slice(&driver->cargo));
    KvReshape step = make_step(KV_STEP(ABSORB));
    step.absorb = &absorb;
    send_step(driver, &driver->other, step);
}

/* Only the keeper can say how the merge ends. */
static void proceed_while_frozen(struct driver *driver)
{
    Flotilla__Disk__V1__KvPhase verdict = get_phase(driver, &driver->other);
    if (verdict == KV_PHASE(DONE)) {
        end_in_catalog(driver, false);
    } else if (verdict == KV_PHASE(ABORTED)) {
        send_step(driver, &driver->own, make_step(KV_STEP(THAW)));
    } else if (driver->keeper_failed) {
        send_step(driver, &driver->other, make_step(KV_STEP(ABORT)));
    } else if (driver->has_all_cargo) {
        deliver_cargo(driver);
    } else {
        read_cargo(driver);
    }
}

static void proceed_with_merge(struct driver *driver)
{
    Flotilla__Disk__V1__KvPhase phase = get_phase(driver, &driver->own);
    if (phase == KV_PHASE(ABORTED)) {
        end_in_catalog(driver, true);
    } else if (driver->other.shape == NULL && !driver->keeper_failed) {
        send_step(driver, &driver->other, make_step(KV_STEP(DESCRIBE)));
    } else if (phase == KV_PHASE(FROZEN)) {
        proceed_while_frozen(driver);
    } else {
        /* A donor does not freeze for a keeper that is out of reach. An abort, unlike a thaw,
         * leaves it frozen if an earlier leader got that far. */
        send_step(driver, &driver->own,
                  make_step(driver->keeper_failed ? KV_STEP(ABORT) : KV_STEP(FREEZE)));
    }
}

/* ---- Fitting ---- */

static void proceed_with_fitting(struct driver *driver, const struct directory_group *group)
{
    if (get_phase(driver, &driver->own) == KV_PHASE(DONE)) {
        end_in_catalog(driver, false);
        return;
    }
    const struct directory_shard *shard =
        directory_get_shard(driver->led->reshaper->router->directory, group->id);
    Flotilla__Disk__V1__KvReshape__Fit fit = FLOTILLA__DISK__V1__KV_RESHAPE__FIT__INIT;
    fit.range_start = slice_to_field(shard->range_start);
    fit.range_end = slice_to_field(shard->range_end);
    fit.gap = group->gap;
    fit.floor_revision = group->reshaping.floor_revision;
    KvReshape step = make_step(KV_STEP(FIT));
    step.fit = &fit;
    bool is_fitted = get_phase(driver, &driver->own) == KV_PHASE(RELEASING);
    send_step(driver, &driver->own, is_fitted ? make_step(KV_STEP(DESCRIBE)) : step);
}

/* ---- All ---- */

static bool has_moved_on(const struct driver *driver, const struct party *party)
{
    return party->shape != NULL && party->shape->reshaping_id > driver->id;
}

static void proceed(struct driver *driver)
{
    const struct directory_group *group =
        directory_get_group(driver->led->reshaper->router->directory, driver->own.group_id);
    if (!driver->led->leading || group == NULL || group->reshaping.id != driver->id ||
        group->doubt != FLOTILLA__DISK__V1__DOUBT__DOUBT_UNSPECIFIED) {
        stop(driver, false);
    } else if (reshaper_get_now_ms(driver->led->reshaper) < driver->end_awaited_until_ms ||
               has_moved_on(driver, &driver->own) || has_moved_on(driver, &driver->other)) {
        pause_for(driver, POLL_MS);
    } else if (driver->role == DIRECTORY_FITTING) {
        proceed_with_fitting(driver, group);
    } else if (driver->role == DIRECTORY_SPLITTING) {
        proceed_with_split(driver, group);
    } else {
        proceed_with_merge(driver);
    }
}

void reshape_steps_drive(struct led_group *led, const struct directory_group *group)
{
    struct driver *driver = ALLOC(struct driver);
    *driver = (struct driver){.led = led,
                              .id = group->reshaping.id,
                              .role = group->reshaping.role,
                              .own.group_id = group->id,
                              .other.group_id = group->reshaping.other_group_id};
    if (driver->role != DIRECTORY_FITTING) {
        LOG_FEW_INFO("group %" PRIu64 ": %s group %" PRIu64, group->id,
                     driver->role == DIRECTORY_SPLITTING ? "splitting off" : "merging into",
                     driver->other.group_id);
    }
    proceed(driver);
}
