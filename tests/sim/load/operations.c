/* The mix of operations. */
#include "tests/sim/load/operations.h"

static const struct operation *const all_operations[] = {
    &key_put,
    &key_repeat,
    &key_get,
    &key_stale_get,
    &key_swap,
    &key_batch,
    &key_scan,
    &key_compact,
    &log_append,
    &log_append_stream,
    &log_claim,
    &log_read,
    &log_barrier,
    &log_trim,
    &mortal_put_with_ttl,
    &mortal_grant_lease,
    &mortal_renew,
    &mortal_remove,
    &mortal_get,
    &admin_list_groups,
    &admin_transfer,
    &admin_elect,
    &admin_safety_report,
    &passing_group_create,
    &passing_group_write,
    &passing_group_delete,
    &plan_change_members,
    &plan_set_timing,
    &plan_set_quota,
    &plan_clear_alarm,
    &node_approve,
    &node_remove,
    &node_deny,
    &node_raise_version,
    &node_check_safe_to_stop,
    &shard_split,
    &shard_unsplit,
    &balance_set_placement,
    &balance_drain,
    &balance_pause,
    &balance_preview,
    &stale_call,
    &watch_leadership,
    &key_put_together,
    &log_set_index,
    &log_get_index,
    &log_write_checkpoint,
    &log_read_checkpoint,
    &admin_label,
    &admin_seal,
};

bool operations_may_lack_space(const struct operation *operation)
{
    static const struct operation *const exempt[] = {
        &key_get,
        &key_stale_get,
        &key_scan,
        &key_compact,
        &log_read,
        &log_barrier,
        &log_trim,
        &mortal_get,
        &mortal_renew,
        &mortal_remove,
        &admin_transfer,
        &admin_elect,
        &plan_set_quota,
        &plan_clear_alarm,
        &plan_change_members,
        &log_get_index,
        &log_read_checkpoint,
        &admin_seal,
    };
    for (size_t i = 0; i < COUNT_OF(exempt); i++) {
        if (operation == exempt[i]) {
            return false;
        }
    }
    return true;
}

bool operations_is_on_data(const struct operation *operation)
{
    return operation->target_kind != ON_CLUSTER || operation == &mortal_put_with_ttl ||
           operation == &mortal_grant_lease;
}

static unsigned get_weight(const struct scenario *scenario, const struct operation *operation)
{
    bool steers_balancer = operation == &balance_set_placement || operation == &balance_drain ||
                           operation == &balance_pause || operation == &balance_preview;
    bool is_for_feed = operation == &key_put_together || operation == &log_set_index ||
                       operation == &log_get_index || operation == &log_write_checkpoint ||
                       operation == &log_read_checkpoint || operation == &admin_label ||
                       operation == &admin_seal;
    bool is_left_out =
        (is_for_feed && !scenario->chores[CHORE_FEED]) ||
        (steers_balancer && !scenario->chores[CHORE_PLACEMENT]) ||
        ((operation == &shard_split || operation == &shard_unsplit) &&
         !scenario->chores[CHORE_SPLITS]) ||
        (operation == &admin_elect && scenario->faultless) ||
        (operation == &plan_change_members && !scenario->chores[CHORE_MEMBERS]) ||
        (operation == &node_approve && !scenario->joiners_need_approval) ||
        (operation == &plan_set_timing && !scenario->chores[CHORE_TIMING]) ||
        (operation == &plan_set_quota && !scenario->chores[CHORE_QUOTAS]) ||
        ((operation == &node_remove || operation == &node_deny) && !scenario->chores[CHORE_NODES]);
    return is_left_out ? 0 : operation->weight;
}

static size_t draw_target(struct client *client, const struct operation *operation)
{
    struct rng *rng = &client->sim->rng;
    size_t mortal_count = client->load->mortals.count;
    switch (operation->target_kind) {
    case ON_KEY:
        /* The first ones are hot, so that clients meet. */
        return rng_below(rng, rng_between(rng, 1, LOAD_KEY_COUNT));
    case ON_LOG:
        return rng_below(rng, client->sim->scenario.log_group_count);
    case ON_MORTAL:
        return mortal_count - 1 - rng_below(rng, MIN(mortal_count, 3));
    default:
        return rng_next(rng) >> 48;
    }
}

void operations_start_any(struct client *client)
{
    const struct scenario *scenario = &client->sim->scenario;
    uint64_t total = 0;
    for (size_t i = 0; i < COUNT_OF(all_operations); i++) {
        total += get_weight(scenario, all_operations[i]);
    }
    const struct operation *const *next = all_operations;
    for (uint64_t draw = rng_below(&client->sim->rng, total); draw >= get_weight(scenario, *next);
         next++) {
        draw -= get_weight(scenario, *next);
    }
    const struct operation *operation = *next;
    if (operation->target_kind == ON_MORTAL && client->load->mortals.count == 0) {
        operation = &mortal_grant_lease;
    }
    client_start(client, operation, draw_target(client, operation));
}
