/* Our own subscriber (groups/feed) on streams to simulated nodes. All that it hands on is checked.
 * When a stream ends it opens another, on any node. */
#pragma once

#include "groups/feed/subscriber.h"
#include "tests/sim/checks/selection_view.h"
#include "tests/sim/world/feed_call.h"

/* A selection as it stood at one position. */
struct waypoint {
    struct buffer cursor;
    struct selection_view view;
};

struct following {
    struct subscriber *subscriber;
    struct selection_view view;
    VECTOR(struct waypoint) waypoints;
    bool is_dropped;
    char end_reason[32]; /* Of the last source that failed. */
    /* Counts of what was handed on. */
    size_t rows;
    size_t empty_frames;
    size_t caught_up_frames;
    size_t stalls;
};

struct subscriber {
    struct sim *sim;
    /* Its habits, which the owner may change at any time. */
    unsigned pause_percent; /* Of responses, after which it reads nothing for a while. */
    uint64_t max_pause_ms;
    unsigned loss_permille;    /* Of responses, which it loses as a faulty proxy would. */
    unsigned leaving_percent;  /* Of stalls, after which it tries another node. */
    unsigned waypoint_percent; /* Of a selection's positions, after its first. */

    VECTOR(struct following *) followings; /* They last as long as it does. */
    struct sim_node *node;                 /* Of its latest stream. */
    bool has_lost_frames;                  /* On that stream. */

    uint64_t first_id;
    struct feed_subscriber *core;
    struct arena arena;
    struct feed_caller caller;
    struct feed_call *call;
    struct event reconnect;
    struct event resume;
    uint64_t reading_since_us; /* Without a pause. */
    bool must_leave;
};

/* It has no stream yet. The ids of its selections count from `first_id`. */
struct subscriber *subscriber_create(struct sim *sim, uint64_t first_id);
void subscriber_destroy(struct subscriber *subscriber);

/* Leaves any stream. If the node is down, it soon tries another. */
void subscriber_connect(struct subscriber *subscriber, struct sim_node *node);

/* Copies the selection, and gives it an id. */
struct following *subscriber_add(struct subscriber *subscriber,
                                 const Flotilla__V1__Selection *selection);
/* Adds a selection anew, from where it once stood. The waypoint may be another subscriber's, which
 * must then outlive this one. */
struct following *subscriber_add_from(struct subscriber *subscriber,
                                      const struct waypoint *waypoint);
void subscriber_drop(struct following *following);

/* Within the limit each selection must have ended, or have been told all that its sources hold. */
void subscriber_require_all(struct subscriber *subscriber, uint64_t limit_ms);
