/* The table of commands, which drives dispatch, help, completion and the man page. */
#pragma once

#include "server/cli/command.h"

/* Each list of commands, and the table itself, ends with a row of zeros. */
struct command_section {
    const char *title;
    const struct command *const *commands;
};

extern const struct command_section command_sections[];
extern const struct flag common_flags[];

/* Each is defined beside its code. */
extern const struct command serve_command, dev_command, completion_command, man_command;
extern const struct command put_command, get_command, del_command, scan_command, compact_command;
extern const struct command txn_command, batch_command, watch_command;
extern const struct command import_command, export_command;
extern const struct command lease_grant_command, lease_keep_alive_command, lease_revoke_command,
    lease_show_command;
extern const struct command log_append_command, log_read_command, log_claim_command,
    log_trim_command, log_barrier_command, log_wait_command;
extern const struct command index_set_command, index_get_command, checkpoint_write_command,
    checkpoint_read_command, checkpoint_show_command;
extern const struct command group_label_command, group_seal_command, keyspace_label_command,
    keyspace_seal_command;
extern const struct command group_create_command, group_list_command, group_status_command,
    group_transfer_command, group_elect_command, group_watch_command, group_delete_command;
extern const struct command group_add_learner_command, group_promote_command, group_demote_command,
    group_remove_replica_command, group_move_command;
extern const struct command node_list_command, node_safe_to_stop_command, node_remove_command,
    node_drain_command, node_undrain_command, node_deny_command, node_allow_command,
    node_applicants_command, node_approve_command, node_reject_command;
extern const struct command timing_set_command, quota_set_command, tenant_quota_command,
    tenant_list_command, alarm_list_command, alarm_clear_command, placement_set_command,
    rebalance_command;
extern const struct command keyspace_create_command, keyspace_list_command, keyspace_show_command,
    keyspace_split_command, keyspace_unsplit_command, keyspace_delete_command,
    keyspace_select_command, keyspace_unselect_command;
extern const struct command probe_command;
extern const struct command status_command, cluster_raise_version_command;
extern const struct command secret_command, safety_command, inspect_command, version_command,
    bench_command;
extern const struct command backup_command, backup_verify_command, restore_command;
extern const struct command mirror_command;
extern const struct command recover_command, fence_sign_command, witness_keygen_command,
    witness_add_command, witness_list_command, witness_remove_command;

/* Every command in turn, then NULL. */
const struct command *commands_get(size_t index);

/* The flag of any client command that this word gives, or NULL. */
const struct flag *commands_find_flag(const char *word);

/* Both match whole words. A family is the first word of commands with two, such as `log`. */
const struct command *commands_find(const char *name);
bool command_is_in_family(const struct command *command, const char *family);
