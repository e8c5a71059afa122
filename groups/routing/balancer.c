/* Keeps the census while this loop leads the catalog, and decides when a round is due. */
#include "groups/routing/balancer_parts.h"

#include "groups/routing/balance_reporter.h"
#include "groups/routing/router_parts.h"

enum {
    /* While moves end, rounds follow each other faster than the interval, */
    HURRIED_ROUNDS_PER_INTERVAL = 20,
    /* but a round's time grows with the groups, and so does the pause before it. */
    GROUPS_PER_PAUSE_MS = 400,
};

struct balancer_tuning balancer_get_default_tuning(void)
{
    return (struct balancer_tuning){
        .interval_ms = 1000,
        .dead_after_ms = UINT64_C(5) * 60 * 1000,
        .delay_ms = UINT64_C(60) * 1000,
        .hold_ms = UINT64_C(60) * 60 * 1000,
        .max_moves = 32,
        .max_node_moves = 4,
        .max_transfers = 32,
    };
}

uint64_t balancer_get_now_ms(const struct balancer *balancer)
{
    return balancer->router->platform->now_ms(balancer->router->platform);
}

static bool is_on(const struct balancer *balancer)
{
    return balancer->tuning.interval_ms != 0;
}

/* ---- Leading ---- */

static void sight_nodes(struct balancer *balancer)
{
    const struct router *router = balancer->router;
    uint64_t now_ms = balancer_get_now_ms(balancer);
    for (const struct directory_node *node = directory_next_node(router->directory, 0);
         node != NULL; node = directory_next_node(router->directory, node->id)) {
        struct census_sighting sighting = {host_is_node_live(router->host, node->id),
                                           host_get_node_report(router->host, node->id)};
        census_sight_node(balancer->census, node, sighting, now_ms);
    }
    census_pass_time(balancer->census, now_ms);
}

static void wake_after(struct balancer *balancer, uint64_t pause_ms);

static void work(struct balancer *balancer)
{
    if (balancer->census == NULL) {
        return;
    }
    if (!balancer->loaded) {
        balancer->loaded = census_load(balancer->census, balancer->router->directory);
    }
    if (balancer->loaded) {
        sight_nodes(balancer);
        balancer_run_round(balancer);
    } else {
        wake_after(balancer, 0);
    }
}

static void wake(void *context, bool closed)
{
    struct balancer *balancer = context;
    balancer->woken = false;
    if (!closed) {
        work(balancer);
    }
}

static void wake_after(struct balancer *balancer, uint64_t pause_ms)
{
    if (!balancer->woken) {
        balancer->woken = true;
        host_call_later(balancer->router->host, balancer_get_now_ms(balancer) + pause_ms, wake,
                        balancer);
    }
}

static void renew_census(struct balancer *balancer)
{
    struct platform *platform = balancer->router->platform;
    if (balancer->census != NULL) {
        census_destroy(balancer->census);
        balancer->census = NULL;
    }
    balancer->loaded = false;
    if (balancer->catalog_term != 0) {
        balancer->census = census_create(platform->random(platform) | 1, &balancer->tuning,
                                         balancer_get_now_ms(balancer));
        wake_after(balancer, 0);
    }
}

static void tick(void *context, bool closed)
{
    struct balancer *balancer = context;
    if (closed) {
        return;
    }
    balance_reporter_send(balancer->reporter);
    work(balancer);
    host_call_later(balancer->router->host,
                    balancer_get_now_ms(balancer) + balancer->tuning.interval_ms, tick, balancer);
}

/* ---- What the router passes on ---- */

void balancer_hear_group(struct balancer *balancer, uint64_t group_id)
{
    const struct directory *directory = balancer->router->directory;
    if (balancer->census == NULL) {
        return;
    }
    census_update_group(balancer->census, directory, group_id);
    if (balancer->moving) {
        wake_after(balancer, balancer->tuning.interval_ms / HURRIED_ROUNDS_PER_INTERVAL +
                                 directory_count_groups(directory) / GROUPS_PER_PAUSE_MS);
    }
}

void balancer_hear_directory(struct balancer *balancer)
{
    renew_census(balancer);
    if (is_on(balancer) && !balancer->ticking) {
        balancer->ticking = true;
        host_call_later(balancer->router->host,
                        balancer_get_now_ms(balancer) + balancer->tuning.interval_ms, tick,
                        balancer);
    }
}

void balancer_hear_activity(struct balancer *balancer, const struct host_activity *activity)
{
    if (!is_on(balancer)) {
        return;
    }
    balance_reporter_hear_activity(balancer->reporter, activity);
    if (activity->group_id == CATALOG_GROUP_ID && activity->term != balancer->catalog_term) {
        balancer->catalog_term = activity->term;
        renew_census(balancer);
    }
}

void balancer_hold_leader(struct balancer *balancer, uint64_t group_id)
{
    if (is_on(balancer)) {
        balance_reporter_hold_leader(balancer->reporter, group_id,
                                     balancer_get_now_ms(balancer) + balancer->tuning.hold_ms);
        balance_reporter_send(balancer->reporter);
    }
}

void balancer_answer(struct balancer *balancer, struct slice question, struct buffer *answer,
                     struct status *status)
{
    struct arena arena = {0};
    const Flotilla__Peer__V1__BalanceQuestion *asked =
        message_unpack(&flotilla__peer__v1__balance_question__descriptor, question, &arena);
    if (asked == NULL) {
        status_fail(status, REASON_INVALID_ARGUMENT, "the question cannot be read");
    } else if (!is_on(balancer)) {
        status_fail(status, REASON_PRECONDITION_FAILED,
                    "the catalog's leader runs no balancer; start it with a balance interval");
    } else if (!balancer->loaded) {
        /* The asker's host tries again. */
        status_fail(status, REASON_NOT_LEADER, "the balancer has yet to begin");
    } else if (asked->what_case == FLOTILLA__PEER__V1__BALANCE_QUESTION__WHAT_REPORT) {
        Flotilla__Peer__V1__BalanceReceipt receipt = FLOTILLA__PEER__V1__BALANCE_RECEIPT__INIT;
        census_take_report(balancer->census, asked->report, balancer_get_now_ms(balancer), &receipt,
                           &arena);
        message_append(&receipt.base, answer);
    } else if (asked->what_case == FLOTILLA__PEER__V1__BALANCE_QUESTION__WHAT_PREVIEW) {
        sight_nodes(balancer);
        balancer_describe_plan(balancer, answer);
    } else {
        status_fail(status, REASON_VERSION_UNSUPPORTED,
                    "the catalog's leader does not know this question; upgrade it");
    }
    arena_free(&arena);
}

struct balancer *balancer_create(struct router *router, const struct host_options *options,
                                 const struct balancer_tuning *tuning)
{
    struct balancer *balancer = ALLOC(struct balancer);
    balancer->router = router;
    balancer->tuning = *tuning;
    balancer->reporter = balance_reporter_create(router, options);
    return balancer;
}

void balancer_destroy(struct balancer *balancer)
{
    if (balancer->census != NULL) {
        census_destroy(balancer->census);
    }
    balance_reporter_destroy(balancer->reporter);
    free(balancer);
}
