/* Everything that a simulated client can do. */
#pragma once

#include "tests/sim/load/client.h"

#define SHARDED_KEYSPACE "sharded"
#define PASSING_NAME "passing"
#define RESTORED_PREFIX "back-"

extern const struct operation key_put, key_repeat, key_get, key_stale_get, key_swap, key_batch,
    key_scan, key_compact, key_put_together;
extern const struct operation log_append, log_append_stream, log_claim, log_read, log_read_all,
    log_barrier, log_trim;
extern const struct operation mortal_put_with_ttl, mortal_grant_lease, mortal_renew, mortal_remove,
    mortal_get;
extern const struct operation admin_create_keyspace, admin_create_log, admin_list_groups,
    admin_transfer, admin_elect, admin_safety_report, passing_group_create, passing_group_write,
    passing_group_delete;

extern const struct operation plan_change_members, plan_set_timing, plan_set_quota, plan_lift_quota,
    plan_clear_alarm, plan_list_alarms;
extern const struct operation node_approve, node_remove, node_write_off, node_deny, node_reopen,
    node_raise_version, node_check_safe_to_stop;
extern const struct operation shard_split, shard_unsplit, balance_set_placement, balance_drain,
    balance_pause, balance_preview;
extern const struct operation log_set_index, log_get_index, log_write_checkpoint,
    log_read_checkpoint, admin_label, admin_seal;
extern const struct operation stale_call, watch_leadership;

/* False for those that must go on during an alarm. */
bool operations_may_lack_space(const struct operation *operation);

/* True for the calls on the keys and logs whose contents are checked. */
bool operations_is_on_data(const struct operation *operation);

/* Draws an operation by weight, and a target for it. */
void operations_start_any(struct client *client);
