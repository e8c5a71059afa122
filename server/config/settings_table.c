/* The settings, and the help text that is made from them. */
#include "server/config/settings_table.h"

#include "groups/machines/catalog/catalog.h"
#include "server/config/settings.h"

#define FIELD(name) offsetof(struct settings, name)
#define MAX_DELAY_MS (UINT64_C(366) * 24 * 3600 * 1000)

const struct flag settings_table[] = {
    {"name", FLAG_TEXT, FIELD(name), "NAME",
     "This node's name. Needed with --founders or --join; otherwise n1.",
     .variable = "FLOTILLA_NAME"},
    {"data-dir", FLAG_TEXT, FIELD(data_dir), "DIR",
     "Where this node keeps everything. Made if missing. Required.",
     .variable = "FLOTILLA_DATA_DIR"},
    {"secret-file", FLAG_TEXT, FIELD(secret_file), "FILE",
     "The secret by which nodes found and join a cluster. `flotilla secret` makes one.",
     .variable = "FLOTILLA_SECRET_FILE"},
    {"peer-cert-file", FLAG_TEXT, FIELD(peer_cert_file), "FILE",
     "This node's certificate for its peers. By default it signs its own.",
     .variable = "FLOTILLA_PEER_CERT_FILE"},
    {"peer-key-file", FLAG_TEXT, FIELD(peer_key_file), "FILE", "The key of that certificate.",
     .variable = "FLOTILLA_PEER_KEY_FILE"},
    {"peer-ca-file", FLAG_TEXT, FIELD(peer_ca_file), "FILE",
     "The authorities that must have signed the certificates of peers.",
     .variable = "FLOTILLA_PEER_CA_FILE"},
    {"tls-cert-file", FLAG_TEXT, FIELD(tls_cert_file), "FILE",
     "This node's certificate for its clients. With it, the client and HTTP ports speak only TLS.",
     .variable = "FLOTILLA_TLS_CERT_FILE"},
    {"tls-key-file", FLAG_TEXT, FIELD(tls_key_file), "FILE", "The key of that certificate.",
     .variable = "FLOTILLA_TLS_KEY_FILE"},
    {"tls-client-ca-file", FLAG_TEXT, FIELD(tls_client_ca_file), "FILE",
     "The authorities whose certificates identify users.",
     .variable = "FLOTILLA_TLS_CLIENT_CA_FILE"},
    {"listen", FLAG_TEXT, FIELD(listen), "HOST:PORT", "Where to serve clients over gRPC.",
     .fallback = "127.0.0.1:7400", .variable = "FLOTILLA_LISTEN"},
    {"peer-listen", FLAG_TEXT, FIELD(peer_listen), "HOST:PORT",
     "Where to serve other nodes. By default, the port after that of --listen.",
     .variable = "FLOTILLA_PEER_LISTEN"},
    {"http-listen", FLAG_TEXT, FIELD(http_listen), "HOST:PORT",
     "Where to serve HTTP. By default, two ports after that of --listen.",
     .variable = "FLOTILLA_HTTP_LISTEN"},
    {"founders", FLAG_TEXT, FIELD(founders), "NAME=HOST:PORT,...",
     "The first nodes and their peer addresses, the same on each. If they are a cluster already, "
     "this node joins it. With neither this nor --join, it is a cluster by itself.",
     .variable = "FLOTILLA_FOUNDERS"},
    {"join", FLAG_TEXT, FIELD(join), "HOST:PORT,...",
     "The peer addresses of some members of the cluster to join.", .variable = "FLOTILLA_JOIN"},
    {"join-pins", FLAG_TEXT, FIELD(join_pins), "PIN,...",
     "The pins of those members. By default, they must prove the secret.",
     .variable = "FLOTILLA_JOIN_PINS"},
    {"join-policy", FLAG_CHOICE, FIELD(join_policy), "secret|approval",
     "Whom this node admits: those who prove the secret, or those whom an operator approves.",
     .fallback = "secret", .variable = "FLOTILLA_JOIN_POLICY"},
    {"advertise", FLAG_TEXT, FIELD(advertise), "HOST",
     "The host at which others reach this node, if not the one that it listens on.",
     .variable = "FLOTILLA_ADVERTISE"},
    {"zone", FLAG_TEXT, FIELD(zone), "ZONE", "This node's failure domain, such as a rack.",
     .variable = "FLOTILLA_ZONE"},
    {"loops", FLAG_NUMBER, FIELD(loops), "N", "Event loops. By default, half the cores.",
     .variable = "FLOTILLA_LOOPS", .min = 1, .max = SETTINGS_MAX_LOOPS},
    {"cache-size", FLAG_SIZE, FIELD(cache_bytes), "SIZE", "Memory for stored state that was read.",
     .fallback = "256MiB", .variable = "FLOTILLA_CACHE_SIZE", .min = 1 * MIB},
    {"log-level", FLAG_CHOICE, FIELD(log_level), "debug|info|warn|error",
     "The least severe lines to log.", .fallback = "info", .variable = "FLOTILLA_LOG_LEVEL"},
    {"drain-timeout", FLAG_DURATION, FIELD(drain_timeout_ms), "DURATION",
     "How long calls in progress may take to finish when the node stops.", .fallback = "5s",
     .variable = "FLOTILLA_DRAIN_TIMEOUT", .max = UINT64_C(3600) * 1000},
    {"flush-interval", FLAG_DURATION, FIELD(flush_interval_ms), "DURATION",
     "How soon applied state is flushed, which lets the log be trimmed. Writes are durable without "
     "it.",
     .fallback = "10s", .variable = "FLOTILLA_FLUSH_INTERVAL", .min = 10,
     .max = UINT64_C(24) * 3600 * 1000},
    {"min-free-space", FLAG_SIZE, FIELD(min_free_bytes), "SIZE",
     "With less free disk space, writes that add data are refused. 0 turns this off.",
     .fallback = "256MiB", .variable = "FLOTILLA_MIN_FREE_SPACE", .max = UINT64_MAX / 2},
    {"large-write-rate", FLAG_SIZE, FIELD(large_write_bytes_per_second), "SIZE",
     "How much a second a group's writes of 512 KiB or more may be slowed to, beside busy groups.",
     .fallback = "4MiB", .variable = "FLOTILLA_LARGE_WRITE_RATE", .min = 4 * MIB},
    {"max-snapshot-size", FLAG_SIZE, FIELD(max_snapshot_bytes), "SIZE",
     "The largest group that this node accepts a snapshot of. By default, any.",
     .variable = "FLOTILLA_MAX_SNAPSHOT_SIZE"},
    {"snapshot-rate", FLAG_SIZE, FIELD(snapshot_bytes_per_second), "SIZE",
     "How much of snapshots this node sends in a second.", .fallback = "64MiB",
     .variable = "FLOTILLA_SNAPSHOT_RATE", .min = 64 * KIB},
    {"snapshot-transfers", FLAG_NUMBER, FIELD(snapshot_transfers), "N",
     "How many large snapshots each loop sends at once, and receives.", .fallback = "4",
     .variable = "FLOTILLA_SNAPSHOT_TRANSFERS", .min = 1, .max = 64},
    {"log-slack", FLAG_SIZE, FIELD(log_slack_bytes), "SIZE",
     "How much log a group keeps for replicas that are behind, to spare them a snapshot.",
     .fallback = "64MiB", .variable = "FLOTILLA_LOG_SLACK"},
    {"log-slack-total", FLAG_SIZE, FIELD(total_log_slack_bytes), "SIZE",
     "The same, for all groups of this node together.", .fallback = "512MiB",
     .variable = "FLOTILLA_LOG_SLACK_TOTAL"},
    {"split-size", FLAG_SIZE, FIELD(split_bytes), "SIZE",
     "A shard splits when its keys and values outgrow this. 0 turns this off.", .fallback = "64MiB",
     .variable = "FLOTILLA_SPLIT_SIZE", .max = UINT64_C(1) << 50},
    {"split-rate", FLAG_NUMBER, FIELD(split_rate), "N",
     "A shard also splits when it takes this many requests a second. 0 turns this off.",
     .fallback = "10000", .variable = "FLOTILLA_SPLIT_RATE", .max = UINT32_MAX},
    {"split-delay", FLAG_DURATION, FIELD(split_delay_ms), "DURATION",
     "How long that rate must last.", .fallback = "30s", .variable = "FLOTILLA_SPLIT_DELAY",
     .min = 1, .max = MAX_DELAY_MS},
    {"merge-delay", FLAG_DURATION, FIELD(merge_delay_ms), "DURATION",
     "How long a shard must be small and cold before it merges. 0 turns merges off.",
     .fallback = "5m", .variable = "FLOTILLA_MERGE_DELAY", .max = MAX_DELAY_MS},
    {"dead-after", FLAG_DURATION, FIELD(dead_after_ms), "DURATION",
     "How long a node must be silent before its replicas are rebuilt elsewhere.", .fallback = "5m",
     .variable = "FLOTILLA_DEAD_AFTER", .min = 1, .max = MAX_DELAY_MS},
    {"balance-delay", FLAG_DURATION, FIELD(balance_delay_ms), "DURATION",
     "How long no node must have come or gone before replicas and leaders are evened out.",
     .fallback = "1m", .variable = "FLOTILLA_BALANCE_DELAY", .max = MAX_DELAY_MS},
    {"balance-interval", FLAG_DURATION, FIELD(balance_interval_ms), "DURATION",
     "Between the balancer's rounds. 0, on every node, turns off repair and draining too.",
     .fallback = "1s", .variable = "FLOTILLA_BALANCE_INTERVAL", .max = UINT64_C(3600) * 1000},
    {"max-moves", FLAG_NUMBER, FIELD(max_moves), "N",
     "How many replicas the balancer moves at once.", .fallback = "32",
     .variable = "FLOTILLA_MAX_MOVES", .min = 1, .max = CATALOG_MAX_ASSIGNMENTS},
    {"max-node-moves", FLAG_NUMBER, FIELD(max_node_moves), "N", "The same, to any one node.",
     .fallback = "4", .variable = "FLOTILLA_MAX_NODE_MOVES", .min = 1,
     .max = CATALOG_MAX_ASSIGNMENTS},
    {"config", FLAG_TEXT, FIELD(config), "FILE", "A YAML file whose keys are the names above.",
     .variable = "FLOTILLA_CONFIG"},
    {0},
};

void settings_print_help(FILE *out)
{
    (void)fputs("Usage: flotilla serve --data-dir DIR [flags]\n"
                "\n"
                "Runs one node until SIGTERM or Ctrl-C. A flag overrides its variable, and a\n"
                "variable overrides its key in the --config file. SIGHUP reloads the secret and\n"
                "the certificates.\n"
                "\n"
                "Flags:\n",
                out);
    flags_print_help(settings_table, out);
    (void)fputs("\n"
                "Examples:\n"
                "  # A cluster of one node\n"
                "  flotilla serve --data-dir ./data\n"
                "\n"
                "  # One of three. Copy the secret to each machine, and change only --name.\n"
                "  flotilla secret secret\n"
                "  flotilla serve --name n1 --data-dir /var/lib/flotilla --secret-file secret \\\n"
                "      --listen 0.0.0.0:7400 --founders n1=host1:7401,n2=host2:7401,n3=host3:7401\n"
                "\n"
                "  # One more\n"
                "  flotilla serve --name n4 --data-dir /var/lib/flotilla --secret-file secret \\\n"
                "      --listen 0.0.0.0:7400 --join host1:7401,host2:7401\n"
                "\n"
                "Exit codes: 0 clean stop, 64 usage, 65 damaged data, 69 state machine failed,\n"
                "74 storage failed, 75 port or directory in use, 76 unsupported version,\n"
                "78 bad configuration, or not a member.\n",
                out);
}
