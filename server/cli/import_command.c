/* `import`: reads a file twice, to check it and to send it, and a pipe once.
 *
 * To resume, it reads from the start again and passes over what is done. Its first round is then
 * exactly the one that was under way, so that the importer's request ids cover all of that. */
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/checksum.h"
#include "flotilla/v1/kv.pb-c.h"
#include "groups/common/limits.h"
#include "server/cli/admin.h"
#include "server/cli/commands.h"
#include "server/cli/etcd/etcd_import.h"
#include "server/cli/importer.h"
#include "server/cli/input.h"
#include "server/cli/output.h"
#include "server/cli/pairs/pair_file.h"
#include "server/cli/pairs/prefixes.h"
#include "server/cli/progress.h"
#include "server/cli/resume_file.h"
#include "server/json/message_json.h"
#include "server/runtime/system.h"

struct import_options {
    const char *keyspace;
    uint64_t format;
    struct prefix_options prefixes;
    uint64_t parallel;
    const char *resume_file;
    bool ignores_unknown;
    bool is_dry_run;
    struct etcd_import_options etcd;
};

struct import {
    struct cli *cli;
    const struct import_options *options;
    FILE *stream;
    const char *name;
    bool is_file;
    uint64_t file_bytes;
    const char *resume_path;
    struct resume_point point;
    struct progress progress;
    bool is_checked;

    /* Of one reading of the input. */
    struct pair_reader reader;
    struct pair_tally tally;
};

/* ---- Reading ---- */

static void start_reading(struct import *import)
{
    const struct import_options *options = import->options;
    pair_reader_close(&import->reader);
    import->reader = (struct pair_reader){.format = options->format != PAIR_FORMAT_AUTO
                                                        ? (enum pair_format)options->format
                                                        : pair_format_from_path(import->name),
                                          .parsing = {
                                              .lines = {.stream = import->stream,
                                                        .name = import->name,
                                                        .failure = &import->cli->failure},
                                              .ignores_unknown = options->ignores_unknown
                                          }};
    import->tally = (struct pair_tally){0};
    progress_clear(&import->progress);
    import->progress = (struct progress){0};
}

static bool check_size(struct parsing *parsing, const char *what, size_t size, size_t limit)
{
    return size <= limit || PARSING_REFUSE(parsing, "the %s has %zu bytes, and the limit is %s",
                                           what, size, quantity_format_size(limit).text);
}

static void report_reading(struct import *import, const char *activity)
{
    struct parsing *parsing = &import->reader.parsing;
    if (parsing->remark.size > 0 && !import->is_checked) {
        progress_clear(&import->progress);
        output_note("%s", (const char *)parsing->remark.data);
    }
    buffer_clear(&parsing->remark);
    if (!output_is_json(import->cli)) {
        progress_show_bytes(&import->progress, activity, parsing->lines.taken_bytes,
                            import->file_bytes);
    }
}

/* Returns false at the end too, where it sets no failure. */
static bool take_pair(struct import *import, const char *activity, struct pair *pair)
{
    struct parsing *parsing = &import->reader.parsing;
    do {
        if (!pair_reader_take(&import->reader, pair)) {
            return false;
        }
        if (pair->key.size == 0) {
            return PARSING_REFUSE(parsing, "the key is empty");
        }
        report_reading(import, activity);
    } while (!prefixes_apply(&import->options->prefixes, &pair->key, &parsing->arena));
    if (pair->key.size == 0) {
        return PARSING_REFUSE(parsing, "the key is empty without its prefix");
    }
    struct pair_tally *tally = &import->tally;
    tally->count++;
    tally->hash = checksum_hash64(pair->key, tally->hash);
    tally->hash = checksum_hash64(pair->value, tally->hash ^ pair->ttl_ms);
    return check_size(parsing, "key", pair->key.size, LIMIT_KEY_BYTES) &&
           check_size(parsing, "value", pair->value.size, LIMIT_VALUE_BYTES);
}

static bool has_failed(const struct import *import)
{
    return import->cli->failure.exit_code != CLI_OK;
}

static bool check_input(struct import *import)
{
    off_t start = import->is_file ? ftello(import->stream) : 0;
    struct pair pair;
    start_reading(import);
    while (take_pair(import, "checking", &pair)) {
    }
    if (has_failed(import)) {
        return failure_append(&import->cli->failure, " (nothing was sent)");
    }
    import->is_checked = true;
    return !import->is_file || fseeko(import->stream, start, SEEK_SET) == 0 ||
           failure_set(&import->cli->failure, "IO_ERROR", "cannot rewind %s: %m", import->name);
}

/* ---- Resuming ---- */

static bool is_same_tally(struct pair_tally a, struct pair_tally b)
{
    return a.count == b.count && a.hash == b.hash;
}

static bool refuse_to_resume(struct import *import, const char *difference)
{
    return failure_set(&import->cli->failure, "PRECONDITION_FAILED",
                       "%s belongs to an import %s; nothing was sent; delete it to start anew",
                       import->options->resume_file, difference);
}

static bool refuse_other_input(struct import *import)
{
    return refuse_to_resume(import, "of other data: the input or a prefix has changed");
}

/* A keyspace that was deleted and made again lacks what was done, so its id counts too, if the
 * caller may see that. */
static bool identify_target(struct cli *cli, const char *keyspace, uint64_t *target)
{
    static const struct method map_method = {"/flotilla.v1.KV/GetShardMap",
                                             &flotilla__v1__get_shard_map_response__descriptor,
                                             .effect = CALL_READS};
    Flotilla__V1__GetKeyspaceRequest request = FLOTILLA__V1__GET_KEYSPACE_REQUEST__INIT;
    request.name = (char *)keyspace;
    request.page_size = 1;
    const Flotilla__V1__GetKeyspaceResponse *reply =
        cli_call(cli, &admin_get_keyspace_method, &request.base);
    if (reply == NULL && !failure_has_reason(&cli->failure, "PERMISSION_DENIED")) {
        return false;
    }
    cli->failure = (struct failure){0};
    uint64_t id = reply != NULL && reply->keyspace != NULL ? reply->keyspace->id : 0;

    Flotilla__V1__GetShardMapRequest map_request = FLOTILLA__V1__GET_SHARD_MAP_REQUEST__INIT;
    map_request.keyspace = (char *)keyspace;
    map_request.page_size = 1;
    const Flotilla__V1__GetShardMapResponse *map = cli_call(cli, &map_method, &map_request.base);
    if (map != NULL) {
        *target = checksum_hash64(slice_from_text(keyspace), map->cluster_id ^ id);
    }
    return map != NULL;
}

/* Leaves a point whose `sent` is zero, unless there is something to resume. */
static bool find_starting_point(struct import *import)
{
    struct cli *cli = import->cli;
    struct resume_point *point = &import->point;
    uint64_t target = 0;
    if (!identify_target(cli, import->options->keyspace, &target)) {
        return false;
    }
    *point = (struct resume_point){.import_id = system_draw_u64(), .target = target};
    import->resume_path = import->options->resume_file;
    if (import->resume_path != NULL && !resume_file_read(cli, &import->resume_path, point)) {
        return false;
    }
    if (point->target != target) {
        return refuse_to_resume(import, "into another keyspace or cluster");
    }
    if (!import->is_file) {
        return true;
    }
    if (!check_input(import)) {
        return false;
    }
    if (point->whole.count > 0 && !is_same_tally(point->whole, import->tally)) {
        return refuse_other_input(import);
    }
    point->whole = import->tally;
    return true;
}

/* ---- Sending ---- */

/* Ends with the pair of the number `last` at the latest. */
static bool fill_round(struct import *import, struct importer *importer, size_t batch_count,
                       uint64_t last)
{
    struct pair pair;
    while (import->tally.count < last && !importer_is_full(importer, batch_count) &&
           take_pair(import, "importing", &pair)) {
        if (import->tally.count > import->point.done_count) {
            importer_add(importer, &pair, import->tally.count, import->reader.parsing.pair_line);
        }
    }
    return !has_failed(import);
}

static bool send_round(struct import *import, struct importer *importer)
{
    struct resume_point *point = &import->point;
    struct resume_point next = *point;
    next.sent = import->tally;
    if (import->resume_path != NULL &&
        !resume_file_write(import->cli, import->resume_path, &next)) {
        return false;
    }
    *point = next;
    if (!importer_send(importer)) {
        return false;
    }
    point->done_count = point->sent.count;
    return true;
}

static bool say_how_far(struct import *import)
{
    const struct resume_point *point = &import->point;
    struct failure *failure = &import->cli->failure;
    if (point->sent.count == 0) {
        return failure_append(failure, " (nothing was sent)");
    }
    failure_append(failure, "; the first %" PRIu64 " pairs are stored", point->done_count);
    if (point->sent.count > point->done_count) {
        failure_append(failure, ", and any of the next %" PRIu64 " may be",
                       point->sent.count - point->done_count);
    }
    return import->resume_path != NULL &&
           failure_append(failure, "; the same command goes on from there");
}

static bool send_input(struct import *import, struct importer *importer)
{
    const struct resume_point *point = &import->point;
    start_reading(import);
    if (!fill_round(import, importer, IMPORTER_MAX_BATCHES, point->sent.count)) {
        return say_how_far(import);
    }
    if (!is_same_tally(import->tally, point->sent)) {
        return refuse_other_input(import);
    }
    do {
        if ((import->tally.count > point->done_count && !send_round(import, importer)) ||
            !fill_round(import, importer, import->options->parallel, UINT64_MAX)) {
            return say_how_far(import);
        }
    } while (import->tally.count > point->done_count);
    if ((import->is_file || point->whole.count > 0) &&
        !is_same_tally(import->tally, point->whole)) {
        return failure_set(&import->cli->failure, "PRECONDITION_FAILED",
                           "%s has changed since the import began; import it anew", import->name);
    }
    return import->resume_path == NULL || point->sent.count == 0 ||
           unlink(import->resume_path) == 0 ||
           failure_set(&import->cli->failure, "IO_ERROR",
                       "all is imported, but %s cannot be deleted: %m", import->resume_path);
}

static void print_result(struct import *import, uint64_t resumed_count)
{
    struct cli *cli = import->cli;
    uint64_t count = import->tally.count;
    if (output_is_json(cli)) {
        output_json(json_pack("{soso}", "count", message_json_build_unsigned(count),
                              "resumed_after", message_json_build_unsigned(resumed_count)));
        return;
    }
    printf("%s %" PRIu64 " pair%s", import->options->is_dry_run ? "would import" : "imported",
           count, output_plural(count));
    if (resumed_count > 0) {
        printf(", %" PRIu64 " of them in earlier runs", resumed_count);
    }
    putchar('\n');
}

static bool import_stream(struct import *import)
{
    uint64_t resumed_count = 0;
    bool ok = import->options->is_dry_run ? check_input(import) : find_starting_point(import);
    if (ok && !import->options->is_dry_run) {
        resumed_count = import->point.done_count;
        struct importer *importer =
            importer_create(import->cli, import->options->keyspace, import->point.import_id);
        ok = send_input(import, importer);
        importer_destroy(importer);
    }
    progress_clear(&import->progress);
    pair_reader_close(&import->reader);
    if (ok) {
        print_result(import, resumed_count);
    }
    return ok;
}

static bool run_import(struct cli *cli, const void *untyped)
{
    const struct import_options *options = untyped;
    if (options->etcd.from.endpoints != NULL) {
        return etcd_import_run(cli, &options->etcd, options->keyspace, options->prefixes.wanted);
    }
    if (!etcd_import_refuse_flags(cli)) {
        return false;
    }
    if (options->prefixes.strips && options->prefixes.wanted == NULL) {
        return CLI_FAIL_USAGE(cli, "--strip-prefix needs --prefix");
    }
    struct input_file file;
    if (!input_open(cli, cli->word_count > 0 ? cli->words[0] : "-", &file)) {
        return false;
    }
    struct stat facts;
    struct import import = {.cli = cli, .options = options, .name = file.name};
    import.is_file = fstat(file.descriptor, &facts) == 0 && S_ISREG(facts.st_mode);
    import.file_bytes = import.is_file ? (uint64_t)facts.st_size : 0;
    import.stream = fdopen(file.descriptor, "rb");
    if (import.stream == NULL) {
        failure_set(&cli->failure, "IO_ERROR", "cannot read %s: %m", file.name);
        input_close(&file);
        return false;
    }
    bool ok = import_stream(&import);
    /* libuv refuses to close a socket that has taken the number of a standard stream. */
    if (file.descriptor != STDIN_FILENO) {
        (void)fclose(import.stream);
    }
    return ok;
}

static const struct flag import_flags[] = {
    KEYSPACE_FLAG(struct import_options),
    {"format", FLAG_CHOICE, offsetof(struct import_options, format), PAIR_FORMAT_CHOICES,
     "With auto, the file's ending decides, or else its first line", .fallback = "auto"},
    PREFIX_FLAGS(struct import_options),
    {"parallel", FLAG_NUMBER, offsetof(struct import_options, parallel), "N",
     "Send this many times 1,024 pairs, or MiB, at once", "4", .min = 1,
     .max = IMPORTER_MAX_BATCHES},
    {"resume-file", FLAG_TEXT, offsetof(struct import_options, resume_file), "FILE",
     .help = "Note the progress here, and go on from what is noted"},
    {"ignore-unknown", FLAG_SWITCH, offsetof(struct import_options, ignores_unknown),
     .help = "Leave out other fields and columns"},
    {"dry-run", FLAG_SWITCH, offsetof(struct import_options, is_dry_run),
     .help = "Only check the input; no cluster is called"},
    ETCD_IMPORT_FLAGS(offsetof(struct import_options, etcd)),
    {0},
};

const struct command import_command = {
    .name = "import",
    .arguments = "[FILE]",
    .summary = "Put keys from JSON Lines or CSV, or copy a live etcd",
    .details =
        "Reads FILE or standard input: lines like {\"key\": \"a\", \"value\": \"1\"}, or CSV with\n"
        "the header key,value. Both may add ttl_ms. Keys that exist are replaced, and of a\n"
        "key that comes twice the last value stays. Nothing of a file is sent unless all\n"
        "of it can be read; a pipe is sent as it comes.\n"
        "\n"
        "With --from-etcd it makes a read-only tenant with etcd's keys, revisions and\n"
        "leases, but not its users, and follows etcd until it is stopped. The same\n"
        "command goes on from there. To finish, stop etcd's clients and add --cut-over.",
    .examples = "flotilla import users.csv --keyspace users\n"
                "flotilla import large.jsonl --resume-file large.resume\n"
                "zcat old.jsonl.gz | flotilla import --add-prefix old/\n"
                "flotilla import --from-etcd old:2379 --keyspace blue\n"
                "flotilla import --from-etcd old:2379 --keyspace blue --cut-over",
    .flags = import_flags,
    .options_size = sizeof(struct import_options),
    .run = run_import,
};
