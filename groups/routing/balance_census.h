/* What the catalog's leader knows of the nodes and the groups, kept in the form that the planner
 * reads. It lasts for one spell of leadership, and sends nothing. */
#pragma once

#include "groups/placement/planner.h"
#include "groups/routing/balancer.h"
#include "groups/routing/directory.h"

/* `id` is not zero, and tells this census from others. `tuning` outlives it. */
struct census *census_create(uint64_t id, const struct balancer_tuning *tuning, uint64_t now_ms);
void census_destroy(struct census *census);

/* Reads a bounded part of the directory, and returns whether that was the last. */
bool census_load(struct census *census, const struct directory *directory);
void census_update_group(struct census *census, const struct directory *directory,
                         uint64_t group_id);

/* What this node hears of another. */
struct census_sighting {
    bool live;
    struct node_report report;
};

/* Call for each node that is not retired once an interval, and then census_pass_time(). */
void census_sight_node(struct census *census, const struct directory_node *node,
                       struct census_sighting sighting, uint64_t now_ms);
/* Retires the nodes that were not sighted, and ends holds and locks. */
void census_pass_time(struct census *census, uint64_t now_ms);

/* Safe on any report. Fills the receipt, in `arena`. */
void census_take_report(struct census *census, const Flotilla__Peer__V1__BalanceReport *report,
                        uint64_t now_ms, Flotilla__Peer__V1__BalanceReceipt *receipt,
                        struct arena *arena);

/* These three ignore a group that is gone, and the first a term that is over. */
void census_set_leader(struct census *census, uint64_t group_id, uint64_t node_id, uint64_t term,
                       uint64_t now_ms);
void census_hold_leader(struct census *census, uint64_t group_id, uint64_t until_ms);
void census_lock_group(struct census *census, uint64_t group_id, uint64_t until_ms);

/* Whether the planner's input has changed since the last call. */
bool census_take_news(struct census *census);

/* What keeps the balancer from doing more than is needed, the gravest first. */
enum census_doubt {
    CENSUS_UNREPORTED, /* A live node has not yet told all that it leads. */
    CENSUS_NODE_AWAY,
    CENSUS_UNSTEADY, /* A node has come or gone within the delay. */
    CENSUS_SURE,
};

enum census_doubt census_find_doubt(const struct census *census, uint64_t now_ms);

/* Without scope and limits. It lasts until the census changes. */
struct planner_input census_get_input(const struct census *census);
uint64_t census_get_group_id(const struct census *census, size_t position);
uint64_t census_get_term(const struct census *census, size_t position);
/* Zero for PLANNER_NO_NODE. */
uint64_t census_get_node_id(const struct census *census, uint32_t position);
