/* A tracker always has exactly one question or one pause under way. */
#include "groups/routing/leader_tracker.h"

#include "groups/routing/admin_survey.h"
#include "groups/routing/router_parts.h"

enum {
    /* A quiet leader that is cut off changes nothing, so that shows only when a poll ends. */
    LEADER_POLL_MS = 4000,
    SEARCH_POLL_MS = 1000,
    PAUSE_MS = 50,
};

typedef Flotilla__Peer__V1__ReplicaStatus replica_status;

static void take_answer(void *context, const struct host_reply *reply);

static uint64_t read_clock(const struct leader_tracker *tracker)
{
    return tracker->router->platform->now_ms(tracker->router->platform);
}

static void submit(struct leader_tracker *tracker, const Flotilla__Peer__V1__Control *control,
                   uint64_t wait_ms)
{
    struct buffer payload = {0};
    message_append(&control->base, &payload);
    host_submit(tracker->router->host,
                &(struct host_request){.kind = HOST_CONTROL,
                                       .group_id = tracker->group_id,
                                       .node_id = tracker->asked_node_id,
                                       .payload = buffer_slice(&payload),
                                       .deadline_ms = read_clock(tracker) + wait_ms,
                                       .on_reply = take_answer,
                                       .context = tracker});
    buffer_free(&payload);
}

static void ask(struct leader_tracker *tracker, uint64_t node_id)
{
    Flotilla__Peer__V1__Control__Describe describe = FLOTILLA__PEER__V1__CONTROL__DESCRIBE__INIT;
    Flotilla__Peer__V1__Control control = FLOTILLA__PEER__V1__CONTROL__INIT;
    control.action_case = FLOTILLA__PEER__V1__CONTROL__ACTION_DESCRIBE;
    control.describe = &describe;
    tracker->asked_node_id = node_id;
    tracker->was_waiting = false;
    submit(tracker, &control, SURVEY_BRIEF_WAIT_MS);
}

static void await_change(struct leader_tracker *tracker, const replica_status *status,
                         uint64_t wait_ms)
{
    Flotilla__Peer__V1__Control__AwaitChange change =
        FLOTILLA__PEER__V1__CONTROL__AWAIT_CHANGE__INIT;
    change.term = status->term;
    change.leader_node_id = status->leader_node_id;
    Flotilla__Peer__V1__Control control = FLOTILLA__PEER__V1__CONTROL__INIT;
    control.action_case = FLOTILLA__PEER__V1__CONTROL__ACTION_AWAIT_CHANGE;
    control.await_change = &change;
    tracker->was_waiting = true;
    submit(tracker, &control, wait_ms);
}

/* NULL means that the tracker has ended, and may be gone. */
static const struct directory_group *get_group_or_end(struct leader_tracker *tracker, bool closed)
{
    const struct directory_group *group =
        directory_get_group(tracker->router->directory, tracker->group_id);
    if (group != NULL && !tracker->stopping && !closed) {
        return group;
    }
    if (group == NULL) {
        tracker->has_outcome = tracker->deleted = true;
        tracker->leader_node_id = 0;
        tracker->on_change(tracker);
    }
    tracker->on_end(tracker);
    return NULL;
}

/* The next live voter, or failing that any member. */
static uint64_t take_turn(struct leader_tracker *tracker, const struct directory_group *group)
{
    for (size_t i = 0; i < group->member_count; i++) {
        const struct directory_member *member =
            &group->members[tracker->turn++ % group->member_count];
        if (member->voter && host_is_node_live(tracker->router->host, member->node_id)) {
            return member->node_id;
        }
    }
    return group->members[0].node_id;
}

static void ask_next_member(void *context, bool closed)
{
    struct leader_tracker *tracker = context;
    const struct directory_group *group = get_group_or_end(tracker, closed);
    if (group != NULL) {
        ask(tracker, take_turn(tracker, group));
    }
}

static void conclude(struct leader_tracker *tracker, uint64_t leader_node_id, uint64_t term)
{
    if (!tracker->has_outcome || leader_node_id != tracker->leader_node_id ||
        term != tracker->term) {
        tracker->has_outcome = true;
        tracker->leader_node_id = leader_node_id;
        tracker->term = term;
        tracker->on_change(tracker);
    }
}

static bool hears_quorum(const replica_status *status)
{
    size_t voter_count = 0;
    size_t heard_count = 0;
    for (size_t i = 0; i < status->n_members; i++) {
        const Flotilla__Peer__V1__MemberStatus *member = status->members[i];
        voter_count += member->voter != 0;
        heard_count += member->voter && (member->live || member->replica_id == status->replica_id);
    }
    return 2 * heard_count > voter_count;
}

/* Hints cannot go in circles: one who no longer leads knows only of later leaders. */
static bool has_hint(const struct leader_tracker *tracker, const replica_status *status)
{
    return status->leader_node_id != 0 && status->leader_node_id != tracker->asked_node_id &&
           host_is_node_live(tracker->router->host, status->leader_node_id);
}

/* `status` is NULL if the replica did not answer. */
static void go_on(struct leader_tracker *tracker, const replica_status *status)
{
    bool is_current = status != NULL && status->term >= tracker->term;
    if (is_current && survey_says_it_leads(status) && hears_quorum(status)) {
        conclude(tracker, tracker->asked_node_id, status->term);
        await_change(tracker, status, LEADER_POLL_MS);
    } else if (is_current && has_hint(tracker, status)) {
        ask(tracker, status->leader_node_id);
    } else {
        conclude(tracker, 0, tracker->term);
        if (is_current && !tracker->was_waiting) {
            await_change(tracker, status, SEARCH_POLL_MS);
        } else {
            host_call_later(tracker->router->host, read_clock(tracker) + PAUSE_MS, ask_next_member,
                            tracker);
        }
    }
}

static void take_answer(void *context, const struct host_reply *reply)
{
    struct leader_tracker *tracker = context;
    if (get_group_or_end(tracker, false) != NULL) {
        struct arena arena = {0};
        go_on(tracker, survey_read_status(reply, &arena));
        arena_free(&arena);
    }
}

void leader_tracker_start(struct leader_tracker *tracker)
{
    host_call_later(tracker->router->host, read_clock(tracker), ask_next_member, tracker);
}
