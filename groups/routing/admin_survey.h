/* Asks many replicas at once, for a bounded time, and goes on with whatever answers came.
 * A survey lives in its call's arena, unless it is given another. */
#pragma once

#include "flotilla/peer/v1/control.pb-c.h"
#include "groups/routing/route_call.h"

/* How long a live node gets for what needs no quorum. */
enum { SURVEY_BRIEF_WAIT_MS = 1000 };

struct survey_answer {
    struct survey *survey;
    uint64_t group_id;
    uint64_t node_id;
    bool ok;
    bool diverged; /* The replica has stopped for that. */
    struct position position;
    const Flotilla__Peer__V1__ReplicaStatus *replica; /* For survey_describe(), if `ok`. */
};

typedef void survey_handler(const struct survey *survey);

struct survey {
    struct route_call *call;
    struct arena *arena;
    void *context;
    struct survey_answer *answers; /* In the order of asking. */
    size_t count;
    size_t capacity;
    size_t pending_count;
    uint64_t deadline_ms;
    survey_handler *on_end;
};

/* For at most `capacity` questions. The wait is limited by route_limit_wait(). */
struct survey *survey_begin(struct route_call *call, size_t capacity, uint64_t max_wait_ms);

/* The same in `arena`, which `on_end` may free. */
struct survey *survey_begin_in(struct arena *arena, struct route_call *call, size_t capacity,
                               uint64_t max_wait_ms);

/* Takes the place of a question that is not worth asking. Its answer is a failure. */
void survey_skip(struct survey *survey, uint64_t group_id, uint64_t node_id);

/* Any control that is answered with a status. */
void survey_control(struct survey *survey, uint64_t group_id, uint64_t node_id,
                    const Flotilla__Peer__V1__Control *control);

/* Asks for a replica's status, without waking it. */
void survey_describe(struct survey *survey, uint64_t group_id, uint64_t node_id);

/* Asks for its status with evidence: see flotilla.peer.v1.Control.Inspect. */
void survey_inspect(struct survey *survey, uint64_t group_id, uint64_t node_id, uint64_t hash_index,
                    uint64_t chain_index);

/* Commits an entry at which the group's replicas hash their state. */
void survey_hash(struct survey *survey, uint64_t group_id);

/* A linearizable read of nothing. Node zero means any replica. */
void survey_read(struct survey *survey, uint64_t group_id, uint64_t node_id);

/* Ends the asking. `on_end` runs once every question is settled, perhaps before this returns. */
void survey_end(struct survey *survey, survey_handler *on_end, void *context);

/* A whole survey: waits until every live node has applied this entry of the catalog. */
void survey_await_catalog(struct route_call *call, struct position entry, survey_handler *on_end,
                          void *context);

/* A whole survey: asks each of the group's members for its status. */
void survey_describe_members(struct route_call *call, const struct directory_group *group,
                             survey_handler *on_end, void *context);

/* Of the statuses, the one in the highest term, a leader's before others. NULL if there is none. */
const Flotilla__Peer__V1__ReplicaStatus *survey_find_best_informed(const struct survey *survey);

bool survey_is_all_ok(const struct survey *survey);

/* The member to ask about a group: a live voter if there is any, and this node before others. */
uint64_t survey_pick_node(const struct route_call *call, const struct directory_group *group);

/* NULL unless the reply to a control is a success. */
const Flotilla__Peer__V1__ReplicaStatus *survey_read_status(const struct host_reply *reply,
                                                            struct arena *arena);

/* Of a HOST_CONTROL: whether the replica has stopped, because it differs from its peers. */
bool survey_says_it_diverged(const struct host_reply *reply);

/* False for NULL. */
static inline bool survey_says_it_leads(const Flotilla__Peer__V1__ReplicaStatus *status)
{
    return status != NULL && status->role == FLOTILLA__PEER__V1__ROLE__ROLE_LEADER;
}

/* A linearizable read of this node's catalog, given up after a brief wait. */
void survey_try_catalog_read(struct route_call *call, host_reply_handler *on_reply);

/* Like route_require_current_catalog(), but settles for this node's copy after a brief wait. */
bool survey_prefer_current_catalog(struct route_call *call);
