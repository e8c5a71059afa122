/* Loads a side's credentials, and names the copier's methods. */
#include "server/cli/mirror_sides.h"
#include "flotilla/v1/backup.pb-c.h"

bool side_open(struct cli *cli, struct side *side, const char *flag,
               const struct side_options *options)
{
    if (options->endpoints == NULL) {
        return CLI_FAIL_USAGE(cli, "%s is missing; see `flotilla mirror --help`", flag);
    }
    bool is_from = strcmp(flag, "--from") == 0;
    side->target = (struct endpoint_list){.flag = flag, .addresses = options->endpoints};
    /* A leader's own address may be out of reach from another site, or not speak TLS. */
    return credentials_load(cli, &options->credentials, is_from ? "from-" : "to-",
                            is_from ? "FROM_" : "TO_", &side->target) &&
           client_open(&side->client, &side->target, cli->common.timeout_ms, true, &cli->failure);
}

bool side_open_again(struct cli *cli, struct side *side, const struct side *like)
{
    return client_open(&side->client, &like->target, cli->common.timeout_ms, true, &cli->failure);
}

void side_close(struct side *side)
{
    client_close(&side->client);
    credentials_free(&side->target);
}

const struct method *side_get_method(enum copier_method method)
{
    static const struct method methods[] = {
        [COPIER_LIST_SOURCES] = {"/flotilla.v1.Mirror/ListSources",
                                 &flotilla__v1__list_sources_response__descriptor,
                                 .effect = CALL_READS},
        [COPIER_READ_CHECKPOINT] = {"/flotilla.v1.Log/ReadCheckpoint",
                                    &flotilla__v1__read_checkpoint_response__descriptor,
                                    .effect = CALL_READS},
        [COPIER_READ_BACKUP] = {"/flotilla.v1.Backup/ReadBackup",
                                &flotilla__v1__read_backup_response__descriptor,
                                .effect = CALL_READS},
        [COPIER_OPEN_MIRROR] = {"/flotilla.v1.Mirror/OpenMirror",
                                &flotilla__v1__open_mirror_response__descriptor,
                                .effect = CALL_WRITES_REPEATABLY},
        [COPIER_UPDATE_MIRROR] = {"/flotilla.v1.Mirror/UpdateMirror",
                                  &flotilla__v1__update_mirror_response__descriptor,
                                  .effect = CALL_WRITES_REPEATABLY},
        [COPIER_COPY_RECORDS] = {"/flotilla.v1.Mirror/CopyRecords",
                                 &flotilla__v1__copy_records_response__descriptor,
                                 .effect = CALL_WRITES_REPEATABLY},
        [COPIER_COPY_CHANGES] = {"/flotilla.v1.Mirror/CopyChanges",
                                 &flotilla__v1__copy_changes_response__descriptor,
                                 .effect = CALL_WRITES_REPEATABLY},
    };
    return &methods[method];
}
