/* Finds the groups, as an ordinary route call does, then runs a tracker for each and tells the
 * owner what has changed since it last took a response. */
#include "groups/routing/leadership_watch.h"

#include "base/alloc.h"
#include "groups/common/limits.h"
#include "groups/routing/access/rules.h"
#include "groups/routing/admin_survey.h"
#include "groups/routing/leader_tracker.h"
#include "groups/routing/router_parts.h"

struct subject {
    struct leader_tracker tracker;
    struct leadership_watch *watch;
    char *name;
    bool unsent;
};

struct leadership_watch {
    struct route_call opening;
    Flotilla__V1__WatchLeadershipRequest request;
    struct access_watch access;
    struct arena arena;
    struct leadership_watch_owner *owner; /* NULL once it is finished or abandoned. */
    size_t asked_count;
    struct subject *subjects;
    size_t subject_count;
    size_t hold_count; /* The opening, trackers and deferred calls that still refer to it. */
    bool paused;
    bool sending_soon;
};

static void release(struct leadership_watch *watch)
{
    if (--watch->hold_count == 0 && watch->owner == NULL) {
        arena_free(&watch->arena);
        free(watch);
    }
}

static void drop_owner(struct leadership_watch *watch)
{
    watch->owner = NULL;
    access_watch_stop(&watch->access);
    for (size_t i = 0; i < watch->subject_count; i++) {
        watch->subjects[i].tracker.stopping = true;
    }
}

void leadership_watch_abandon(struct leadership_watch *watch)
{
    watch->hold_count++;
    drop_owner(watch);
    release(watch);
}

/* The caller holds the watch. */
static void finish(struct leadership_watch *watch, const struct status *status)
{
    struct leadership_watch_owner *owner = watch->owner;
    if (owner != NULL) {
        drop_owner(watch);
        owner->finish(owner, status);
    }
}

static void finish_closed(struct leadership_watch *watch)
{
    struct status status;
    status_fail(&status, REASON_CLOSED, "this node is shutting down; watch through another");
    finish(watch, &status);
}

static void review_access(struct access_watch *access)
{
    struct leadership_watch *watch = CONTAINER_OF(access, struct leadership_watch, access);
    struct status status;
    if (!rules_check(&watch->opening, &status)) {
        watch->hold_count++;
        finish(watch, &status);
        release(watch);
    }
}

/* ---- Responses ---- */

static Flotilla__V1__Leadership *view_subject(const struct subject *subject, struct arena *arena)
{
    const struct leader_tracker *tracker = &subject->tracker;
    Flotilla__V1__Leadership *view = message_create(&flotilla__v1__leadership__descriptor, arena);
    view->group = subject->name;
    view->group_id = tracker->group_id;
    view->term = tracker->term;
    view->deleted = tracker->deleted;
    const struct directory_node *node =
        directory_get_node(tracker->router->directory, tracker->leader_node_id);
    if (node != NULL) {
        view->leader = (char *)node->name;
        view->leader_client_address = (char *)node->client_address;
    }
    return view;
}

static void send_changes(struct leadership_watch *watch)
{
    struct arena arena = {0};
    Flotilla__V1__WatchLeadershipResponse response = FLOTILLA__V1__WATCH_LEADERSHIP_RESPONSE__INIT;
    response.groups = ARENA_ARRAY(&arena, Flotilla__V1__Leadership *, watch->subject_count);
    size_t deleted_count = 0;
    for (size_t i = 0; i < watch->subject_count; i++) {
        struct subject *subject = &watch->subjects[i];
        deleted_count += subject->tracker.deleted;
        if (subject->unsent) {
            subject->unsent = false;
            response.groups[response.n_groups++] = view_subject(subject, &arena);
        }
    }
    if (response.n_groups > 0) {
        watch->paused = !watch->owner->respond(watch->owner, &response);
    }
    arena_free(&arena);
    if (deleted_count == watch->subject_count) {
        struct status status;
        status_fail(&status, REASON_NOT_FOUND, "every watched group has been deleted");
        finish(watch, &status);
    }
}

static bool knows_every_group(const struct leadership_watch *watch)
{
    for (size_t i = 0; i < watch->subject_count; i++) {
        if (!watch->subjects[i].tracker.has_outcome) {
            return false;
        }
    }
    return true;
}

static void send_if_ready(void *context, bool closed)
{
    struct leadership_watch *watch = context;
    watch->sending_soon = false;
    if (closed) {
        finish_closed(watch);
    } else if (watch->owner != NULL && !watch->paused && knows_every_group(watch)) {
        send_changes(watch);
    }
    release(watch);
}

static void defer(struct leadership_watch *watch, host_later_handler *handler)
{
    struct router *router = watch->opening.router;
    watch->hold_count++;
    host_call_later(router->host, router->platform->now_ms(router->platform), handler, watch);
}

/* The changes of one turn share a response. */
static void send_soon(struct leadership_watch *watch)
{
    if (!watch->sending_soon) {
        watch->sending_soon = true;
        defer(watch, send_if_ready);
    }
}

void leadership_watch_resume(struct leadership_watch *watch)
{
    if (watch->paused) {
        watch->paused = false;
        send_soon(watch);
    }
}

static void take_change(struct leader_tracker *tracker)
{
    struct subject *subject = CONTAINER_OF(tracker, struct subject, tracker);
    subject->unsent = true;
    send_soon(subject->watch);
}

static void take_end(struct leader_tracker *tracker)
{
    struct leadership_watch *watch = CONTAINER_OF(tracker, struct subject, tracker)->watch;
    tracker->router->watched_group_count--;
    if (!tracker->deleted) {
        finish_closed(watch);
    }
    release(watch);
}

/* ---- Opening ---- */

static void find_groups(struct route_call *call)
{
    struct leadership_watch *watch = CONTAINER_OF(call, struct leadership_watch, opening);
    if (watch->asked_count != watch->subject_count || watch->asked_count == 0) {
        route_refuse(call, REASON_INVALID_ARGUMENT, "the watch names %zu groups; name 1 to %d",
                     watch->asked_count, LEADERSHIP_WATCH_MAX_GROUPS);
        return;
    }
    /* A name may have passed to another group. */
    if (!survey_prefer_current_catalog(call)) {
        return;
    }
    for (size_t i = 0; i < watch->subject_count; i++) {
        const struct directory_group *group = route_find_group(call, watch->subjects[i].name);
        if (group == NULL) {
            return;
        }
        watch->subjects[i].tracker.group_id = group->id;
    }
    if (call->router->watched_group_count + watch->subject_count >
        LEADERSHIP_WATCH_MAX_LOOP_GROUPS) {
        route_refuse(call, REASON_OVERLOADED,
                     "this node watches too many groups; end some watches, or try another node");
        return;
    }
    route_succeed(call, NULL);
}

static void start_trackers(struct route_call *call, const struct status *status,
                           const ProtobufCMessage *response)
{
    (void)response;
    struct leadership_watch *watch = CONTAINER_OF(call, struct leadership_watch, opening);
    if (!status_is_ok(status)) {
        finish(watch, status);
    }
    for (size_t i = 0; i < watch->subject_count && watch->owner != NULL; i++) {
        watch->hold_count++;
        call->router->watched_group_count++;
        leader_tracker_start(&watch->subjects[i].tracker);
    }
    release(watch);
}

static void start_opening(void *context, bool closed)
{
    struct leadership_watch *watch = context;
    if (closed) {
        finish_closed(watch);
        release(watch);
    } else {
        router_start_call(&watch->opening);
    }
}

struct leadership_watch *leadership_watch_open(struct router *router,
                                               const Flotilla__V1__WatchLeadershipRequest *request,
                                               struct leadership_watch_owner *owner)
{
    struct leadership_watch *watch = ALLOC(struct leadership_watch);
    watch->opening = (struct route_call){
        .router = router,
        .handler = find_groups,
        .request = &watch->request.base,
        .caller = owner->caller,
        .arena = &watch->arena,
        .deadline_ms = router->platform->now_ms(router->platform) + LIMIT_DEFAULT_TIMEOUT_MS,
        .finish = start_trackers,
    };
    watch->owner = owner;
    watch->asked_count = request->n_groups;
    watch->subject_count = MIN(request->n_groups, LEADERSHIP_WATCH_MAX_GROUPS);
    watch->subjects = ARENA_ARRAY(&watch->arena, struct subject, watch->subject_count);
    watch->request =
        (Flotilla__V1__WatchLeadershipRequest)FLOTILLA__V1__WATCH_LEADERSHIP_REQUEST__INIT;
    watch->request.groups = ARENA_ARRAY(&watch->arena, char *, watch->subject_count);
    watch->request.n_groups = watch->subject_count;
    for (size_t i = 0; i < watch->subject_count; i++) {
        watch->request.groups[i] = arena_string(&watch->arena, request->groups[i]);
        watch->subjects[i] = (struct subject){
            .tracker = {.router = router, .on_change = take_change, .on_end = take_end},
            .watch = watch,
            .name = watch->request.groups[i],
        };
    }
    access_watch_start(&watch->access, router, review_access);
    defer(watch, start_opening);
    return watch;
}
