/* Keeps replicas and leaders where the planner wants them. Every loop has one, and reports the
 * groups that it leads; the one that leads the catalog gathers the reports, changes plans and
 * transfers leadership. It keeps nothing that a new leader would need. */
#pragma once

#include "flotilla/peer/v1/balance.pb-c.h"
#include "groups/routing/router.h"

struct balancer_tuning {
    uint64_t interval_ms;   /* Between rounds. Zero switches it off, and must be on all nodes. */
    uint64_t dead_after_ms; /* Of silence, after which a node's replicas are rebuilt elsewhere. */
    /* Nothing is evened out until no node has come or gone for this long. */
    uint64_t delay_ms;
    uint64_t hold_ms;        /* For which a leader that an operator chose is left alone. */
    uint64_t max_moves;      /* Under way in the cluster, */
    uint64_t max_node_moves; /* and to any one node. */
    uint64_t max_transfers;  /* Of leadership, in one round. */
};

struct balancer_tuning balancer_get_default_tuning(void);

/* Uses the router only later, so it can be made before the router's host. */
struct balancer *balancer_create(struct router *router, const struct host_options *options,
                                 const struct balancer_tuning *tuning);
/* After host_destroy(). */
void balancer_destroy(struct balancer *balancer);

/* The directory's record of the group has changed, or is gone. */
void balancer_hear_group(struct balancer *balancer, uint64_t group_id);
/* The whole directory was replaced. */
void balancer_hear_directory(struct balancer *balancer);

/* See host_observer for these two. */
void balancer_hear_activity(struct balancer *balancer, const struct host_activity *activity);
void balancer_answer(struct balancer *balancer, struct slice question, struct buffer *answer,
                     struct status *status);

/* An operator is choosing the leader of a group that the directory has. */
void balancer_hold_leader(struct balancer *balancer, uint64_t group_id);

/* Asks the catalog's leader for the steps that it would take if nothing paused or paced it. A
 * failure finishes the call. Otherwise `handler` runs, with a preview in the call's arena. */
typedef void balancer_preview_handler(struct route_call *call,
                                      const Flotilla__Peer__V1__BalancePreview *preview);
void balancer_preview(struct route_call *call, balancer_preview_handler *handler);
