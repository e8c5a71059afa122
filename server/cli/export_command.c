/* `export`: writes each page of a scan as it comes. */
#include <inttypes.h>

#include "base/macros.h"
#include "server/cli/commands.h"
#include "server/cli/etcd/etcd_export.h"
#include "server/cli/output.h"
#include "server/cli/output_file.h"
#include "server/cli/pairs/pair_file.h"
#include "server/cli/pairs/prefixes.h"
#include "server/cli/progress.h"
#include "server/cli/scan_pages.h"
#include "server/json/message_json.h"

struct export_options {
    const char *keyspace;
    uint64_t format;
    struct prefix_options prefixes;
    uint64_t revision;
    bool replaces;
    struct freshness_options freshness;
    struct etcd_options etcd;
};

struct export
{
    const struct export_options *options;
    Flotilla__V1__ScanRequest request;
    enum pair_format format;
    struct output_file file;
    struct progress progress;
    bool shows_progress;
    bool has_started;
    uint64_t count;
};

/* A key on a lease must not become one that stays for good, so it gets the time that the lease has
 * left. That is zero if the lease has ended since the scan. */
static bool fetch_time_left(struct cli *cli, const struct export *export,
                            const Flotilla__V1__KeyValue *item, struct arena *arena,
                            uint64_t *left_ms)
{
    static const struct method method = {"/flotilla.v1.KV/GetLease",
                                         &flotilla__v1__get_lease_response__descriptor,
                                         .effect = CALL_READS};
    Flotilla__V1__GetLeaseRequest request = FLOTILLA__V1__GET_LEASE_REQUEST__INIT;
    request.keyspace = export->request.keyspace;
    request.key = item->key;
    request.id = item->lease;
    request.consistency = export->request.consistency;
    const Flotilla__V1__GetLeaseResponse *reply =
        client_call(&cli->client, &method, &request.base, arena, &cli->failure);
    if (reply == NULL && failure_has_reason(&cli->failure, "NOT_FOUND")) {
        cli->failure = (struct failure){0};
        *left_ms = 0;
        return true;
    }
    if (reply == NULL || !cli_require(cli, reply->lease)) {
        return false;
    }
    *left_ms = MAX(reply->lease->remaining_ms, 1);
    return true;
}

static bool write_items(struct cli *cli, struct export *export,
                        const Flotilla__V1__ScanResponse *page, struct arena *arena)
{
    uint64_t lease = 0;
    uint64_t lease_left_ms = 0;
    for (size_t i = 0; i < page->n_items; i++) {
        const Flotilla__V1__KeyValue *item = page->items[i];
        if (item->lease != 0 && item->lease != lease) {
            lease = item->lease;
            if (!fetch_time_left(cli, export, item, arena, &lease_left_ms)) {
                return false;
            }
        }
        if (item->lease != 0 && lease_left_ms == 0) {
            continue;
        }
        struct pair pair = {slice_from_field(item->key), slice_from_field(item->value),
                            item->lease != 0 ? lease_left_ms : item->remaining_ms};
        prefixes_apply(&export->options->prefixes, &pair.key, arena);
        if (pair.key.size == 0) {
            return failure_set(
                &cli->failure, "INVALID_ARGUMENT",
                "the prefix is itself a key, which --strip-prefix would leave empty");
        }
        pair_write(export->format, &pair, export->file.stream);
        export->count++;
    }
    return true;
}

static bool write_page(struct cli *cli, const Flotilla__V1__ScanResponse *page, void *context)
{
    struct export *export = context;
    /* Only now, so that a scan that is refused does not look like an empty one. */
    if (!export->has_started) {
        pair_write_start(export->format, export->file.stream);
        export->has_started = true;
    }
    struct arena arena = {0};
    bool ok = write_items(cli, export, page, &arena) && output_file_flush(cli, &export->file);
    arena_free(&arena);
    if (export->shows_progress) {
        progress_show(&export->progress, export->count, 0, "exporting: %" PRIu64 " pairs",
                      export->count);
    }
    return ok;
}

static bool run_export(struct cli *cli, const void *untyped)
{
    const struct export_options *options = untyped;
    if (options->prefixes.strips && options->prefixes.wanted == NULL) {
        return CLI_FAIL_USAGE(cli, "--strip-prefix needs --prefix");
    }
    if (options->etcd.endpoints != NULL) {
        return etcd_export_run(cli, &options->etcd, options->keyspace, &options->prefixes,
                               options->replaces);
    }
    if (!etcd_refuse_flags(cli, etcd_credential_flags, "needs --to-etcd")) {
        return false;
    }
    const char *path = cli->word_count > 0 ? cli->words[0] : "-";
    struct export export = {.options = options,
                            .request = FLOTILLA__V1__SCAN_REQUEST__INIT,
                            .format = options->format != PAIR_FORMAT_AUTO
                                          ? (enum pair_format)options->format
                                          : pair_format_from_path(path)};
    Flotilla__V1__ScanRequest *request = &export.request;
    request->keyspace = (char *)options->keyspace;
    request->prefix = field_from_text(options->prefixes.wanted);
    request->revision = options->revision;
    if (!cli_parse_freshness(cli, &options->freshness, &request->consistency, &request->tokens,
                             &request->n_tokens) ||
        !output_file_open(cli, path, options->replaces, &export.file)) {
        return false;
    }
    /* What reads a pipe may be writing to the same terminal. */
    export.shows_progress = !output_is_json(cli) && output_file_is_regular(&export.file);
    uint64_t scanned_count = 0;
    bool ok = scan_pages_follow(cli, request, 0, write_page, &export, &scanned_count);
    progress_clear(&export.progress);
    bool is_new_file = export.file.draft_path != NULL;
    if (!output_file_close(cli, &export.file, ok)) {
        return false;
    }
    if (is_new_file && output_is_json(cli)) {
        output_json(json_pack("{so}", "count", message_json_build_unsigned(export.count)));
    } else if (is_new_file) {
        printf("exported %" PRIu64 " pair%s\n", export.count, output_plural(export.count));
    }
    return true;
}

static const struct flag export_flags[] = {
    KEYSPACE_FLAG(struct export_options),
    {"format", FLAG_CHOICE, offsetof(struct export_options, format), PAIR_FORMAT_CHOICES,
     "With auto, CSV if the file's name ends in .csv", .fallback = "auto"},
    PREFIX_FLAGS(struct export_options),
    {"revision", FLAG_NUMBER, offsetof(struct export_options, revision), "N",
     "Read keys of one shard as they were at this revision", .min = 1},
    {"force", FLAG_SWITCH, offsetof(struct export_options, replaces),
     .help = "Replace FILE if it exists; or delete what etcd has where the keys go"},
    FRESHNESS_FLAGS(struct export_options),
    ETCD_FLAGS(offsetof(struct export_options, etcd), "to-etcd",
               "Write to the etcd that has these members"),
    {0},
};

const struct command export_command = {
    .name = "export",
    .arguments = "[FILE]",
    .summary = "Write keys as JSON Lines or CSV, or to an etcd",
    .details = "Writes to FILE or standard output, in key order, what `import` reads. FILE\n"
               "appears only once it is whole. The keys are read in pages, and not all at one\n"
               "moment. A key that expires gets the time that it has left as ttl_ms.\n"
               "\n"
               "With --to-etcd it writes the keys, values and leases of one revision to an empty\n"
               "etcd, and reads them back. etcd gives them new revisions and versions.",
    .examples = "flotilla export users.csv --keyspace users\n"
                "flotilla export --prefix orders/ | gzip > orders.jsonl.gz\n"
                "flotilla export --to-etcd new:2379 --keyspace blue",
    .flags = export_flags,
    .options_size = sizeof(struct export_options),
    .run = run_export,
};
