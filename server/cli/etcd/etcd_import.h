/* `import --from-etcd`. */
#pragma once

#include "server/cli/etcd/etcd_client.h"

struct etcd_import_options {
    struct etcd_options from;
    bool cuts_over;
    uint64_t quiet_ms;
    uint64_t report_interval_ms;
};

/* clang-format off */
#define ETCD_IMPORT_OFFSET(base, field) ((base) + offsetof(struct etcd_import_options, field))
#define ETCD_IMPORT_FLAGS(base)                                                                    \
    ETCD_FLAGS(ETCD_IMPORT_OFFSET(base, from), "from-etcd",                                        \
               "Copy the etcd that has these members into a new tenant, and follow it"),           \
    {"report-interval", FLAG_DURATION, ETCD_IMPORT_OFFSET(base, report_interval_ms), "DURATION",   \
     "How often to print the lag behind etcd", "5s", .min = 10},                                   \
    {"cut-over", FLAG_SWITCH, ETCD_IMPORT_OFFSET(base, cuts_over),                                 \
     .help = "Catch up with etcd, compare every key, and make the tenant take writes"},            \
    {"quiet-time", FLAG_DURATION, ETCD_IMPORT_OFFSET(base, quiet_ms), "DURATION",                  \
     "How long nobody must write to etcd before the cut-over", .fallback = "10s"}
/* clang-format on */

/* `prefix` may be NULL. */
bool etcd_import_run(struct cli *cli, const struct etcd_import_options *options,
                     const char *keyspace, const char *prefix);

/* For an import of a file: fails if a flag was given that only this one takes. */
bool etcd_import_refuse_flags(struct cli *cli);
