/* Sets the load up, and makes the last checks of it. */
#include "tests/sim/load/load.h"

#include <stdio.h>

#include "groups/common/limits.h"
#include "groups/host/replica.h"
#include "tests/sim/checks/raft_check.h"
#include "tests/sim/load/operations.h"
#include "tests/sim/world/fleet.h"

enum { RETRY_PAUSE_MS = 20, SET_UP_RETRIES = 20, KEYS_IN_DEFAULT = 2 };

/* It comes after the scenario's clients. */
static struct client *get_own_client(struct load *load)
{
    return &load->clients[load->sim->scenario.client_count];
}

static bool is_idle(struct sim *sim, void *client)
{
    (void)sim;
    return !((const struct client *)client)->busy;
}

static void wait_for(struct client *client)
{
    SIM_REQUIRE(sim_run_until(client->sim, is_idle, client, LIMIT_MAX_TIMEOUT_MS),
                "%s was never answered", client->operation->name);
}

enum reason load_perform(struct load *load, const struct operation *operation, size_t target)
{
    struct client *client = get_own_client(load);
    client_start(client, operation, target);
    wait_for(client);
    sim_cancel(load->sim, &client->next);
    return client->last_reason;
}

static void insist(struct load *load, const struct operation *operation, size_t target,
                   uint64_t deadline_us)
{
    for (;;) {
        enum reason reason = load_perform(load, operation, target);
        SIM_REQUIRE(load->sim->now_us <= deadline_us, "%s on %zu did not succeed in time; last: %s",
                    operation->name, target, reason_get_name(reason));
        if (reason == REASON_OK) {
            return;
        }
        sim_run_for(load->sim, RETRY_PAUSE_MS);
    }
}

static void set_up(struct load *load, const struct operation *operation, size_t target)
{
    enum reason reason = load_perform(load, operation, target);
    /* The tightest bounds can be hit by the making of groups alone. */
    for (int retry = 0; retry < SET_UP_RETRIES && reason == REASON_OVERLOADED; retry++) {
        sim_run_for(load->sim, RETRY_PAUSE_MS);
        reason = load_perform(load, operation, target);
    }
    SIM_REQUIRE(reason == REASON_OK, "%s got %s without any fault", operation->name,
                reason_get_name(reason));
}

struct load *load_create(struct sim *sim)
{
    struct load *load = ALLOC(struct load);
    load->sim = sim;
    load->history.sim = sim;
    load->clients = alloc_zeroed(sim->scenario.client_count + 1, sizeof *load->clients);
    for (size_t i = 0; i <= sim->scenario.client_count; i++) {
        client_init(&load->clients[i], load);
    }
    for (size_t i = 0; i < LOAD_KEY_COUNT; i++) {
        struct sim_key *key = &load->keys[i];
        snprintf(key->object.name, sizeof key->object.name, "key%zu", i);
        key->keyspace = i % (LOAD_KEY_COUNT / KEYS_IN_DEFAULT) == 1 ? "" : SHARDED_KEYSPACE;
    }
    set_up(load, &admin_create_keyspace, 0);
    for (size_t i = 0; i < sim->scenario.log_group_count; i++) {
        snprintf(load->logs[i].object.name, sizeof load->logs[i].object.name, "log%zu", i);
        set_up(load, &admin_create_log, i);
    }
    set_up(load, &admin_list_groups, 0);
    return load;
}

void load_destroy(struct load *load)
{
    for (size_t i = 0; i <= load->sim->scenario.client_count; i++) {
        sim_cancel(load->sim, &load->clients[i].next);
        arena_free(&load->clients[i].call.arena);
        buffer_free(&load->clients[i].page_token);
        buffer_free(&load->clients[i].pages);
    }
    for (size_t i = 0; i < LOAD_KEY_COUNT; i++) {
        VECTOR_FREE(&load->keys[i].object.writes);
        buffer_free(&load->keys[i].bookmark.token);
        buffer_free(&load->keys[i].earlier_put.request);
    }
    for (size_t i = 0; i < LOAD_MAX_LOGS; i++) {
        VECTOR_FREE(&load->logs[i].object.writes);
        buffer_free(&load->logs[i].bookmark.token);
        buffer_free(&load->logs[i].index_hash);
    }
    VECTOR_FOREACH (name, &load->group_names) {
        free(*name);
    }
    VECTOR_FREE(&load->group_names);
    VECTOR_FREE(&load->won_generations);
    VECTOR_FREE(&load->mortals);
    VECTOR_FREE(&load->history.writes);
    free(load->clients);
    free(load);
}

void load_start(struct load *load)
{
    load->running = true;
    for (size_t i = 0; i < load->sim->scenario.client_count; i++) {
        client_end(&load->clients[i], REASON_OK);
    }
}

void load_stop(struct load *load)
{
    load->running = false;
    load->mending = true;
}

void load_await_clients(struct load *load)
{
    for (size_t i = 0; i < load->sim->scenario.client_count; i++) {
        wait_for(&load->clients[i]);
    }
}

/* Returns whether the machine needs nothing more. */
static bool replace_if_denied(struct load *load, struct sim_node *node)
{
    const struct census *census = &load->sim->census;
    const Flotilla__Disk__V1__CatalogNode *last = NULL;
    VECTOR_FOREACH (record, &census->nodes) {
        last = *record != NULL && strcmp((*record)->name, node->name) == 0 ? *record : last;
    }
    if (last == NULL || !last->denied ||
        (census_is_retired(census, last->id) && node->joiner == NULL)) {
        return node->joiner == NULL;
    }
    if (!last->slot_reopened && node->joiner == NULL && rng_chance(&load->sim->rng, 50)) {
        load_perform(load, &node_write_off, node->number - 1);
    } else if (!last->slot_reopened) {
        load_perform(load, &node_reopen, node->number - 1);
    } else if (node->joiner == NULL || node->volume->applicant->incarnation == last->incarnation) {
        node_wipe(node);
        node_start(node);
    }
    return false;
}

static bool mend(struct load *load)
{
    struct sim *sim = load->sim;
    bool is_whole = true;
    fleet_clear_retired(sim);
    for (size_t i = 0; i < sim->machine_count; i++) {
        if (sim->scenario.joiners_need_approval) {
            load_perform(load, &node_approve, i);
        }
        is_whole = replace_if_denied(load, &sim->nodes[i]) && is_whole;
    }
    for (size_t i = 0; i < client_count_groups(load); i++) {
        if (client_find_group(load, i)->plan->quota_bytes != 0) {
            load_perform(load, &plan_lift_quota, i);
            is_whole = false;
        }
    }
    VECTOR_FOREACH (record, &sim->census.nodes) {
        is_whole =
            is_whole && (*record == NULL ||
                         (*record)->state != FLOTILLA__DISK__V1__NODE_STATE__NODE_STATE_LEAVING);
    }
    return is_whole;
}

static bool has_fresh_catalog(struct load *load)
{
    return load_perform(load, &admin_list_groups, 0) == REASON_OK && !load->list_was_stale;
}

/* A read does not wait for an entry that is still to be committed. */
static bool has_catalog_entry_in_flight(const struct sim *sim)
{
    for (size_t i = 0; i < sim->machine_count; i++) {
        const struct replica *replica = node_find_replica(&sim->nodes[i], CATALOG_GROUP_ID);
        if (replica == NULL) {
            continue;
        }
        struct raft_status status = raft_get_status(replica->raft);
        if (status.role == RAFT_LEADER && status.commit_index < status.last_index) {
            return true;
        }
    }
    return false;
}

void load_require_repair(struct load *load, uint64_t limit_ms)
{
    struct sim *sim = load->sim;
    uint64_t deadline_us = sim->now_us + limit_ms * US_PER_MS;
    /* A fresh read of the catalog settles whatever was in doubt there. */
    while (!mend(load) || !has_fresh_catalog(load) || !mend(load) ||
           has_catalog_entry_in_flight(sim)) {
        SIM_REQUIRE(sim->now_us < deadline_us, "nodes are still joining, leaving or denied");
        sim_run_for(sim, sim->scenario.tuning.timing.heartbeat_ms);
    }
}

static uint64_t sum_commits(const struct sim *sim)
{
    uint64_t sum = 0;
    for (uint64_t id = 1; id < sim->census.groups.count; id++) {
        sum += raft_check_get_commit(sim->raft_check, id);
    }
    return sum;
}

void load_require_balance(struct load *load, uint64_t limit_ms)
{
    struct sim *sim = load->sim;
    const struct balancer_tuning *tuning = &sim->scenario.router.balancer;
    uint64_t deadline_us = sim->now_us + limit_ms * US_PER_MS;
    insist(load, &balance_pause, 0, deadline_us);
    for (bool is_still = false; !is_still;) {
        SIM_REQUIRE(sim->now_us < deadline_us, "the balancer does not come to rest");
        uint64_t commits = sum_commits(sim);
        sim_run_for(sim, tuning->hold_ms + 2 * tuning->interval_ms);
        is_still = load_perform(load, &balance_preview, 0) == REASON_OK && load->is_balanced &&
                   sum_commits(sim) == commits;
    }
}

void load_require_service(struct load *load, uint64_t limit_ms)
{
    struct sim *sim = load->sim;
    uint64_t limit_us = limit_ms * US_PER_MS;
    load->mending = false;
    for (size_t i = 0; i < LOAD_KEY_COUNT; i++) {
        uint64_t deadline_us = sim->now_us + limit_us;
        insist(load, &key_get, i, deadline_us);
        insist(load, &key_put, i, deadline_us);
        history_check_gaps(&load->history, &load->keys[i].object);
    }
    for (size_t i = 0; i < sim->scenario.log_group_count; i++) {
        uint64_t deadline_us = sim->now_us + limit_us;
        do {
            insist(load, &log_claim, i, deadline_us);
        } while (load_perform(load, &log_append, i) != REASON_OK);
        insist(load, &log_read_all, i, deadline_us);
        history_check_gaps(&load->history, &load->logs[i].object);
    }
}

void load_require_expiry(struct load *load, uint64_t limit_ms)
{
    uint64_t deadline_us = load->sim->now_us + limit_ms * US_PER_MS;
    for (size_t i = 0; i < load->mortals.count; i++) {
        insist(load, &mortal_get, i, deadline_us);
        while (load->mortals.items[i].found_last) {
            sim_run_for(load->sim, load->sim->scenario.tuning.timing.election_min_ms / 2);
            SIM_REQUIRE(load->sim->now_us < deadline_us, "%s never expired",
                        load->mortals.items[i].key);
            insist(load, &mortal_get, i, deadline_us);
        }
    }
}
