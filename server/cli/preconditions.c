/* Reads ids back as they are printed: 16 hex digits each. */
#include "server/cli/preconditions.h"

enum { ID_DIGITS = 16 };

static bool parse_id(const char *text, char terminator, uint64_t *id)
{
    if (strspn(text, "0123456789abcdefABCDEF") != ID_DIGITS || text[ID_DIGITS] != terminator) {
        return false;
    }
    *id = strtoull(text, NULL, 16);
    return true;
}

bool preconditions_parse_cluster(struct cli *cli, const struct preconditions *expected,
                                 uint64_t *cluster_id)
{
    /* The API would take zero for no precondition at all. */
    return expected->cluster == NULL ||
           (parse_id(expected->cluster, '\0', cluster_id) && *cluster_id != 0) ||
           CLI_FAIL_USAGE(cli,
                          "--expect-cluster takes an id as `flotilla status` shows it, not '%s'",
                          expected->cluster);
}

bool preconditions_read_lineage(const char *text, struct lineage *lineage)
{
    return parse_id(text, '/', &lineage->cluster_id) &&
           parse_id(text + ID_DIGITS + 1, '\0', &lineage->epoch);
}

bool preconditions_parse_lineage(struct cli *cli, const struct preconditions *expected,
                                 Flotilla__V1__Lineage **lineage)
{
    if (expected->lineage == NULL) {
        return true;
    }
    struct lineage read;
    if (!preconditions_read_lineage(expected->lineage, &read)) {
        return CLI_FAIL_USAGE(
            cli,
            "--expect-lineage takes ID/EPOCH as `flotilla group status` shows it, "
            "not '%s'",
            expected->lineage);
    }
    *lineage = ARENA_NEW(&cli->arena, Flotilla__V1__Lineage);
    flotilla__v1__lineage__init(*lineage);
    (*lineage)->cluster_id = read.cluster_id;
    (*lineage)->epoch = read.epoch;
    return true;
}
