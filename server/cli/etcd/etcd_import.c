/* Runs a follower: reports, decides which failures to outlast, and ends with the cut-over. */
#include "server/cli/etcd/etcd_import.h"

#include <inttypes.h>

#include "base/macros.h"
#include "server/cli/etcd/cut_over.h"
#include "server/cli/output.h"
#include "server/json/message_json.h"
#include "server/runtime/system.h"
#include "server/text/text.h"

enum {
    LOOK_INTERVAL_MS = 1000,
    FIRST_PAUSE_MS = 50,
    MAX_PAUSE_DOUBLINGS = 6,
    /* Both count since the copy was last current. */
    MAX_RECOPIES = 5,
    MAX_CUT_OVER_SETBACKS = 2,
};

struct etcd_import {
    struct cli *cli;
    const struct etcd_import_options *options;
    struct etcd_client etcd;
    struct follower follower;
    bool is_protected; /* By etcd's authentication. */

    uint64_t look_ms;
    uint64_t report_ms;
    uint64_t reported_revision;
    uint64_t setback_ms;
    unsigned setback_count;
    unsigned recopy_count;
};

/* ---- Reports ---- */

static bool print_report(const struct etcd_import *import)
{
    const struct follower *follower = &import->follower;
    bool is_loading = follower->phase == FOLLOWER_LOADING;
    uint64_t revision = is_loading ? follower->pages.revision : follower->reached_revision;
    uint64_t head = MAX(follower->head, revision);
    uint64_t rows = follower->copy.row_count;
    uint64_t lag_ms = system_now_ms() - follower->current_ms;
    bool has_lag = follower->current_ms != 0;
    if (output_is_json(import->cli)) {
        output_json(json_pack("{sssosososo}", "state", is_loading ? "loading" : "following",
                              "revision", message_json_build_unsigned(revision), "etcd_revision",
                              message_json_build_unsigned(head), "rows",
                              message_json_build_unsigned(rows), "lag_ms",
                              has_lag ? message_json_build_unsigned(lag_ms) : json_null()));
    } else if (is_loading) {
        printf("loading revision %" PRIu64 ", %" PRIu64 " row%s copied, %" PRIu64 " to go\n",
               revision, rows, output_plural(rows), follower->pages.left_count);
    } else {
        printf("at revision %" PRIu64 " of %" PRIu64 ", %" PRIu64 " row%s copied, %s%s\n", revision,
               head, rows, output_plural(rows), has_lag ? "lag " : "catching up",
               has_lag ? quantity_format_duration(lag_ms).text : "");
    }
    return output_flush(import->cli);
}

static void print_result(const struct etcd_import *import, const struct cut_over_result *result)
{
    if (output_is_json(import->cli)) {
        output_json(json_pack("{sssososo}", "state", "promoted", "revision",
                              message_json_build_unsigned(result->revision), "keys",
                              message_json_build_unsigned(result->key_count), "leases",
                              message_json_build_unsigned(result->lease_count)));
        return;
    }
    printf("promoted %s at revision %" PRIu64 ", with %" PRIu64 " key%s and %" PRIu64
           " lease%s as in etcd\n",
           import->follower.copy.name, result->revision, result->key_count,
           output_plural(result->key_count), result->lease_count,
           output_plural(result->lease_count));
}

/* ---- Following ---- */

/* An import that has nothing to copy would never hear that it has been replaced. */
static bool check_own_if_idle(struct etcd_import *import)
{
    struct follower *follower = &import->follower;
    bool is_idle = follower->reached_revision == import->reported_revision;
    import->reported_revision = follower->reached_revision;
    return follower->phase != FOLLOWER_WATCHING || !is_idle ||
           tenant_copy_check_own(&follower->copy);
}

static bool take_turn(struct etcd_import *import)
{
    struct follower *follower = &import->follower;
    uint64_t now_ms = system_now_ms();
    uint64_t due_ms = MAX(MIN(import->look_ms, import->report_ms), now_ms);
    if (!follower_step(follower, due_ms - now_ms)) {
        return false;
    }
    now_ms = system_now_ms();
    if (now_ms < due_ms) {
        return true;
    }
    import->look_ms = now_ms + LOOK_INTERVAL_MS;
    if (!follower_look_ahead(follower)) {
        return false;
    }
    if (follower->current_ms > import->setback_ms) {
        import->setback_count = import->recopy_count = 0;
    }
    if (now_ms < import->report_ms) {
        return true;
    }
    import->report_ms = now_ms + import->options->report_interval_ms;
    return print_report(import) && check_own_if_idle(import);
}

static bool outlast_failure(struct etcd_import *import)
{
    struct cli *cli = import->cli;
    bool recopies = failure_has_reason(&cli->failure, "COMPACTED");
    if (recopies && ++import->recopy_count > MAX_RECOPIES) {
        return failure_append(&cli->failure,
                              "; %d copies in a row were overtaken, so have etcd compact less "
                              "often while it is imported",
                              MAX_RECOPIES);
    }
    bool is_awaited =
        import->follower.copy.handle.copier != 0 &&
        (!import->options->cuts_over || import->setback_count < MAX_CUT_OVER_SETBACKS);
    if (!recopies && !(failure_may_pass(&cli->failure) && is_awaited)) {
        return false;
    }
    struct arena arena = {0};
    output_note("%s; %s", text_escape(slice_from_text(cli->failure.message), &arena),
                recopies ? "copying the contents again" : "trying again");
    arena_free(&arena);
    cli->failure = (struct failure){0};
    endpoints_wait(&import->etcd.client.endpoints,
                   (uint64_t)FIRST_PAUSE_MS << MIN(import->setback_count, MAX_PAUSE_DOUBLINGS),
                   NULL);
    import->setback_count += !recopies;
    import->setback_ms = system_now_ms();
    return true;
}

/* Returns true only for a cut-over, once the copy has caught up. */
static bool keep_following(struct etcd_import *import)
{
    struct follower *follower = &import->follower;
    import->report_ms = system_now_ms() + import->options->report_interval_ms;
    for (;;) {
        bool is_last = import->options->cuts_over && follower->phase == FOLLOWER_WATCHING;
        bool ok = is_last ? follower_catch_up(follower) : take_turn(import);
        if (ok ? is_last : !outlast_failure(import)) {
            return ok;
        }
    }
}

/* ---- The command ---- */

/* Before anything is made. */
static bool greet(struct etcd_import *import)
{
    if (!etcd_client_open(&import->etcd, import->cli, "--from-etcd", &import->options->from)) {
        return false;
    }
    if (!etcd_read_revision(&import->etcd, &import->follower.head)) {
        return failure_has_reason(&import->cli->failure, "PERMISSION_DENIED") &&
               failure_append(&import->cli->failure,
                              "; an import needs to read all keys, even with --prefix");
    }
    if (!etcd_read_auth_switch(&import->etcd, &import->is_protected)) {
        return false;
    }
    if (import->is_protected) {
        output_note("etcd has authentication enabled, and its users and roles are not copied. The "
                    "tenant refuses etcd clients until you run `flotilla auth disable-etcd`; do "
                    "that after the cut-over, and then make them again");
    }
    return true;
}

bool etcd_import_run(struct cli *cli, const struct etcd_import_options *options,
                     const char *keyspace, const char *prefix)
{
    static const char *const file_flags[] = {
        "format",      "strip-prefix",   "add-prefix", "parallel",
        "resume-file", "ignore-unknown", "dry-run",    NULL};
    static const char *const cut_over_flags[] = {"quiet-time", NULL};
    if (cli->word_count > 0 || !cli_was_given(cli, "keyspace")) {
        return CLI_FAIL_USAGE(cli, "--from-etcd takes no FILE, and needs --keyspace: the name of "
                                   "the tenant that it makes");
    }
    if (!etcd_refuse_flags(cli, file_flags, "does not go with --from-etcd") ||
        (!options->cuts_over &&
         !etcd_refuse_flags(cli, cut_over_flags, "is only for --cut-over"))) {
        return false;
    }
    struct etcd_import *import = ARENA_NEW(&cli->arena, struct etcd_import);
    struct follower *follower = &import->follower;
    import->cli = cli;
    import->options = options;
    follower->copy.etcd = &import->etcd;
    follower->copy.name = keyspace;
    follower->copy.prefix = slice_from_field(field_from_text(prefix));
    follower->keys = key_span_of_prefix(follower->copy.prefix, &cli->arena);
    struct cut_over_result result = {0};
    bool ok = greet(import) && keep_following(import) &&
              cut_over(follower, options->quiet_ms, !import->is_protected, &result);
    if (ok) {
        print_result(import, &result);
    }
    follower_close(follower);
    etcd_client_close(&import->etcd);
    return ok;
}

bool etcd_import_refuse_flags(struct cli *cli)
{
    static const char *const own_flags[] = {"cut-over", "quiet-time", "report-interval", NULL};
    return etcd_refuse_flags(cli, own_flags, "needs --from-etcd") &&
           etcd_refuse_flags(cli, etcd_credential_flags, "needs --from-etcd");
}
