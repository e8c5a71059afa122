/* Lists the commands in the order of the help text, and the flags that they share. */
#include "server/cli/commands.h"

#include "groups/common/limits.h"
#include "server/cli/access.h"

#define COMMANDS(...) ((const struct command *const[]){__VA_ARGS__, NULL})

const struct command_section command_sections[] = {
    {"Servers", COMMANDS(&dev_command, &serve_command, &secret_command, &probe_command)},
    {"Keys", COMMANDS(&put_command, &get_command, &del_command, &scan_command, &txn_command,
                      &batch_command, &watch_command, &compact_command, &lease_grant_command,
                      &lease_keep_alive_command, &lease_show_command, &lease_revoke_command)},
    {"Files of keys", COMMANDS(&import_command, &export_command)},
    {"Logs",
     COMMANDS(&log_append_command, &log_read_command, &log_claim_command, &log_trim_command,
              &log_barrier_command, &log_wait_command, &index_set_command, &index_get_command,
              &checkpoint_write_command, &checkpoint_read_command, &checkpoint_show_command)},
    {"Keyspaces and groups",
     COMMANDS(&keyspace_create_command, &keyspace_list_command, &keyspace_show_command,
              &keyspace_split_command, &keyspace_unsplit_command, &keyspace_label_command,
              &keyspace_select_command, &keyspace_unselect_command, &keyspace_seal_command,
              &keyspace_delete_command, &group_create_command, &group_list_command,
              &group_status_command, &group_label_command, &group_seal_command,
              &group_delete_command)},
    {"Replicas and leaders",
     COMMANDS(&placement_set_command, &rebalance_command, &group_add_learner_command,
              &group_promote_command, &group_demote_command, &group_remove_replica_command,
              &group_move_command, &group_transfer_command, &group_elect_command,
              &group_watch_command)},
    {"Nodes", COMMANDS(&node_list_command, &node_safe_to_stop_command, &node_drain_command,
                       &node_undrain_command, &node_remove_command, &node_applicants_command,
                       &node_approve_command, &node_reject_command, &node_deny_command,
                       &node_allow_command)},
    {"Cluster", COMMANDS(&status_command, &timing_set_command, &quota_set_command,
                         &tenant_quota_command, &tenant_list_command, &alarm_list_command,
                         &alarm_clear_command, &cluster_raise_version_command)},
    {"Lost quorum", COMMANDS(&recover_command, &fence_sign_command, &witness_keygen_command,
                             &witness_add_command, &witness_list_command, &witness_remove_command)},
    {"Access", COMMANDS(&whoami_command, &auth_enable_command, &auth_disable_etcd_command,
                        &user_create_command, &user_list_command, &user_update_command,
                        &user_password_command, &user_delete_command, &token_create_command,
                        &token_revoke_command, &role_create_command, &role_list_command,
                        &role_grant_command, &role_revoke_command, &role_delete_command)},
    {"Backups", COMMANDS(&backup_command, &backup_verify_command, &restore_command)},
    {"Tools", COMMANDS(&mirror_command, &safety_command, &inspect_command, &bench_command,
                       &completion_command, &man_command, &version_command)},
    {0},
};

const struct flag common_flags[] = {
    {"endpoints", FLAG_TEXT, offsetof(struct common_options, endpoints), "HOST:PORT,...",
     "Any nodes of the cluster", "127.0.0.1:7400,127.0.0.1:7410,127.0.0.1:7420",
     .variable = "FLOTILLA_ENDPOINTS"},
    /* Retries must end while the cluster still remembers the request id. */
    {"timeout", FLAG_DURATION, offsetof(struct common_options, timeout_ms), "DURATION",
     "How long each request may take, with its retries", "5s", .min = 1,
     .max = LIMIT_REQUEST_ID_WINDOW_MS - LIMIT_MAX_TIMEOUT_MS},
    {"output", FLAG_CHOICE, offsetof(struct common_options, output), "table|json",
     "Text for people, or JSON for programs", "table", .letter = 'o'},
    {"no-direct", FLAG_SWITCH, offsetof(struct common_options, keeps_to_endpoints),
     .help = "Call only the endpoints, never a leader at its advertised address",
     .variable = "FLOTILLA_NO_DIRECT"},
    CREDENTIAL_FLAGS(offsetof(struct common_options, credentials), "", ""),
    {0},
};

const struct command *commands_get(size_t index)
{
    for (const struct command_section *section = command_sections; section->title != NULL;
         section++) {
        for (const struct command *const *command = section->commands; *command != NULL;
             command++) {
            if (index-- == 0) {
                return *command;
            }
        }
    }
    return NULL;
}

const struct command *commands_find(const char *name)
{
    const struct command *command = NULL;
    for (size_t i = 0; (command = commands_get(i)) != NULL; i++) {
        if (strcmp(command->name, name) == 0) {
            break;
        }
    }
    return command;
}

const struct flag *commands_find_flag(const char *word)
{
    const struct flag *flag = flags_find_typed(common_flags, word);
    const struct command *command = NULL;
    for (size_t i = 0; flag == NULL && (command = commands_get(i)) != NULL; i++) {
        flag = command->main == NULL ? flags_find_typed(command->flags, word) : NULL;
    }
    return flag;
}

bool command_is_in_family(const struct command *command, const char *family)
{
    size_t length = strlen(family);
    return strncmp(command->name, family, length) == 0 && command->name[length] == ' ';
}
