/* A node's settings. Each comes from its flag, else its FLOTILLA_* variable, else its key in the
 * --config file, else its default. */
#pragma once

#include <stdio.h>

#include "server/config/address.h"
#include "server/config/founder_list.h"
#include "server/config/join_list.h"

enum { SETTINGS_MAX_LOOPS = 64 };

enum join_policy { JOIN_POLICY_SECRET, JOIN_POLICY_APPROVAL };

struct settings {
    /* As given. A text without a default may be NULL. */
    const char *config;
    const char *name;
    const char *data_dir;
    const char *secret_file;
    const char *peer_cert_file;
    const char *peer_key_file;
    const char *peer_ca_file;
    const char *tls_cert_file;
    const char *tls_key_file;
    const char *tls_client_ca_file;
    const char *admin_password_file;
    const char *admin_token_file;
    bool insecure;
    const char *listen;
    const char *peer_listen;
    const char *http_listen;
    const char *founders;
    const char *join;
    const char *join_pins;
    uint64_t join_policy; /* An enum join_policy. */
    const char *advertise;
    uint64_t etcd_port_offset;
    const char *zone;
    uint64_t loops;
    uint64_t cache_bytes;
    uint64_t reload_interval_ms;
    uint64_t log_level;  /* An enum logging_level. */
    uint64_t log_format; /* An enum logging_format. */
    uint64_t slow_call_ms;
    uint64_t max_connections;
    uint64_t max_host_connections;
    uint64_t max_connection_streams;
    uint64_t max_user_streams;
    uint64_t idle_timeout_ms;
    uint64_t metrics_keyspaces;
    uint64_t etcd_progress_interval_ms;
    uint64_t drain_timeout_ms;
    uint64_t flush_interval_ms;
    uint64_t min_free_bytes;
    uint64_t scrub_interval_ms;
    uint64_t scrub_bytes_per_second;
    uint64_t max_snapshot_bytes;
    uint64_t large_write_bytes_per_second;
    uint64_t snapshot_bytes_per_second;
    uint64_t snapshot_transfers;
    uint64_t log_slack_bytes;
    uint64_t total_log_slack_bytes;
    uint64_t split_bytes;
    uint64_t split_rate;
    uint64_t split_delay_ms;
    uint64_t merge_delay_ms;
    uint64_t dead_after_ms;
    uint64_t balance_delay_ms;
    uint64_t balance_interval_ms;
    uint64_t max_moves;
    uint64_t max_node_moves;
    bool wants_help; /* If so, nothing else is checked. */

    /* Derived from the above. */
    struct rpc_address client_address;
    struct rpc_address peer_address;
    struct rpc_address http_address;
    struct founder_list founder_list; /* Empty with --join; with neither, this node alone. */
    struct join_list join_list;

    struct arena arena;
};

/* Borrows from argv and the environment. Call settings_free() whatever the outcome. */
bool settings_load(int argc, char **argv, struct settings *settings, struct refusal *refusal);
void settings_free(struct settings *settings);

/* Whether this node is in its founder list. */
bool settings_list_self(const struct settings *settings);
