/* The `--expect-` flags, which keep a stale script from changing anything. */
#pragma once

#include <inttypes.h>

#include "flotilla/v1/admin.pb-c.h"
#include "groups/common/identity.h"
#include "server/cli/command.h"

/* A command's options hold this as `expected`, and its flags name the parts that it takes. */
struct preconditions {
    const char *cluster;
    const char *lineage;
    uint64_t generation;
    uint64_t id;
};

/* clang-format off */
#define EXPECT_CLUSTER_FLAG(type)                                                  \
    {"expect-cluster", FLAG_TEXT, offsetof(type, expected.cluster), "ID",          \
     .help = "Only in the cluster with this id, as `status` shows it"}

#define EXPECT_LINEAGE_FLAG(type)                                                  \
    {"expect-lineage", FLAG_TEXT, offsetof(type, expected.lineage), "ID/EPOCH",    \
     .help = "Only if the group has this lineage, as `group status` shows it"}

#define EXPECT_GROUP_FLAGS(type)                                                   \
    EXPECT_LINEAGE_FLAG(type),                                                     \
    {"expect-generation", FLAG_NUMBER, offsetof(type, expected.generation), "N",   \
     "Only if it is at this generation", .min = 1}

#define EXPECT_ID_FLAG(type, noun)                                                 \
    {"expect-id", FLAG_NUMBER, offsetof(type, expected.id), "N",                   \
     "Only if the " noun " has this id", .min = 1}
/* clang-format on */

/* Both leave the field alone if the flag was not given. */
bool preconditions_parse_cluster(struct cli *cli, const struct preconditions *expected,
                                 uint64_t *cluster_id);
bool preconditions_parse_lineage(struct cli *cli, const struct preconditions *expected,
                                 Flotilla__V1__Lineage **lineage);

/* For a change that alters what it expects: repeated after a lost answer, it would be refused
 * although it took effect. `expected_value` is zero if there is no such precondition. */
static inline enum call_effect preconditions_choose_effect(uint64_t expected_value)
{
    return expected_value != 0 ? CALL_WRITES_ONCE : CALL_WRITES_REPEATABLY;
}

/* How a cluster's id and an epoch are printed, and read back. */
#define LINEAGE_FORMAT "%016" PRIx64 "/%016" PRIx64
bool preconditions_read_lineage(const char *text, struct lineage *lineage);
