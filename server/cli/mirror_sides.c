/* Loads a side's credentials, and names the copier's methods. */
#include "server/cli/mirror_sides.h"

#include "server/cli/input.h"

enum { MAX_PEM_BYTES = 1 * MIB };

static bool read_pem(struct cli *cli, const char *path, struct slice *text)
{
    return path == NULL || input_read_file(cli, path, MAX_PEM_BYTES, text);
}

static bool load_tls(struct cli *cli, struct side *side, const char *flag,
                     const struct side_options *options)
{
    if ((options->certificate_file == NULL) != (options->key_file == NULL) ||
        (options->key_file != NULL && options->authorities_file == NULL)) {
        return CLI_FAIL_USAGE(cli, "%s-tls-cert and %s-tls-key go together, and with %s-tls-ca",
                              flag, flag, flag);
    }
    if (options->authorities_file == NULL) {
        return true;
    }
    struct rpc_tls_options tls = {.checks_host_name = true, .allows_tls_1_2 = true};
    if (!read_pem(cli, options->authorities_file, &tls.authorities) ||
        !read_pem(cli, options->certificate_file, &tls.certificates) ||
        !read_pem(cli, options->key_file, &tls.key)) {
        return false;
    }
    /* Without authorities, any certificate would pass. */
    if (tls.authorities.size == 0) {
        return CLI_FAIL_USAGE(cli, "the file of %s-tls-ca is empty", flag);
    }
    struct rpc_tls_error error;
    side->tls = rpc_tls_create(&tls, &error);
    return side->tls != NULL ||
           CLI_FAIL_USAGE(cli, "the files of %s-tls-* cannot be used: %s", flag, error.message);
}

bool side_open(struct cli *cli, struct side *side, const char *flag,
               const struct side_options *options)
{
    if (options->endpoints == NULL) {
        return CLI_FAIL_USAGE(cli, "%s is missing; see `flotilla mirror --help`", flag);
    }
    /* A leader's own address may be out of reach from another site, or not speak TLS. */
    return load_tls(cli, side, flag, options) &&
           client_open(&side->client, &(struct endpoint_list){flag, options->endpoints, side->tls},
                       cli->common.timeout_ms, true, &cli->failure);
}

void side_close(struct side *side)
{
    client_close(&side->client);
    if (side->tls != NULL) {
        rpc_tls_destroy(side->tls);
    }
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
