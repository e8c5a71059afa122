/* The inside of a balancer, for the files that make it up. */
#pragma once

#include "groups/routing/balance_census.h"

struct balancer {
    struct router *router;
    struct balancer_tuning tuning;
    struct balance_reporter *reporter;
    bool ticking;

    /* While this loop leads the catalog. */
    struct census *census;
    uint64_t catalog_term;
    bool loaded;
    enum planner_scope scope; /* Of the last round. */
    bool has_work;            /* The last round left something to do, though nothing may change. */
    bool moving;              /* It saw or began moves. */
    uint64_t transfers_allowed_ms;

    /* These may outlast the leadership. */
    bool woken;
    bool assigning;
    size_t transfer_count;
};

uint64_t balancer_get_now_ms(const struct balancer *balancer);

/* Runs the planner, if anything has changed, and starts its steps. */
void balancer_run_round(struct balancer *balancer);

void balancer_describe_plan(const struct balancer *balancer, struct buffer *answer);
