/* `backup` and `backup verify`. */
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/cli/backup/backup_file.h"
#include "server/cli/backup/caller.h"
#include "server/cli/backup/choices.h"
#include "server/cli/backup/summary.h"
#include "server/cli/commands.h"
#include "server/cli/output.h"
#include "server/cli/output_file.h"

enum { PROGRESS_STEPS = 10000 };

struct backup_options {
    struct choice_options choices;
    bool force;
};

static struct summary summarize(const struct cli *cli, const struct backup_outline *outline)
{
    struct summary summary = {.is_json = output_is_json(cli)};
    VECTOR_FOREACH (entry, &outline->entries) {
        summary_add(&summary, entry, entry->source->name, NULL);
    }
    return summary;
}

/* ---- backup ---- */

static bool take_step(struct cli *cli, struct backup_writer *writer, const struct backup_call *call,
                      struct buffer *bytes)
{
    struct arena arena = {0};
    struct status status;
    const void *response = caller_call(&cli->client, call, &arena, &cli->failure);
    bool ok = response != NULL && (backup_writer_take(writer, response, bytes, &status) ||
                                   caller_fail(&cli->failure, &status));
    arena_free(&arena);
    const struct backup_choice *source = backup_writer_get_progress(writer).reading;
    return ok || (source != NULL && failure_append(&cli->failure, " (at %s '%s')",
                                                   choices_name_kind(source->kind), source->name));
}

/* A shell makes the file of `backup - >FILE` readable by all, and it holds users' hashes. */
static void hide_from_others(FILE *stream)
{
    const mode_t others = S_IRWXG | S_IRWXO;
    struct stat facts;
    if (fstat(fileno(stream), &facts) == 0 && S_ISREG(facts.st_mode) &&
        (facts.st_mode & others) != 0 && fchmod(fileno(stream), facts.st_mode & S_IRWXU) != 0) {
        output_note("others may be able to read the backup, which is not encrypted: %m");
    }
}

static bool write_backup(struct cli *cli, struct backup_writer *writer, struct output_file *file)
{
    hide_from_others(file->stream);
    struct progress bar = {0};
    struct buffer bytes = {0};
    struct backup_call call;
    bool ok = true;
    while (ok && backup_writer_next_call(writer, &call)) {
        buffer_clear(&bytes);
        ok = caller_check_running(&cli->failure) && take_step(cli, writer, &call, &bytes);
        if (ok && bytes.size > 0) {
            (void)fwrite(bytes.data, 1, bytes.size, file->stream);
            ok = output_file_flush(cli, file);
        }
        struct backup_progress progress = backup_writer_get_progress(writer);
        progress_show(&bar, (uint64_t)(progress.share * PROGRESS_STEPS), PROGRESS_STEPS,
                      "%s written, at %s", table_round_size(progress.bytes).text,
                      progress.reading != NULL ? progress.reading->name : "the list");
    }
    progress_clear(&bar);
    buffer_free(&bytes);
    /* As for `backup - >FILE`. The cluster must not count a backup that a power cut could undo. */
    if (ok && file->draft_path == NULL && fsync(fileno(file->stream)) != 0 && errno != EINVAL) {
        return failure_set(&cli->failure, "IO_ERROR", "cannot sync the backup: %m");
    }
    return ok;
}

/* The backup is good even if this fails. */
static void record_backup(struct cli *cli, struct backup_writer *writer)
{
    struct backup_call call;
    struct failure failure = {0};
    while (backup_writer_next_record(writer, &call)) {
        if (caller_call(&cli->client, &call, &cli->arena, &failure) == NULL) {
            output_note("the backup is complete, but the cluster may not have noted its time: %s",
                        failure.message);
            return;
        }
    }
}

static bool run_backup(struct cli *cli, const void *given)
{
    const struct backup_options *options = given;
    struct choices choices;
    struct output_file file;
    if (!choices_parse(cli, &options->choices, &choices)) {
        return false;
    }
    caller_begin(cli);
    if (!output_file_open(cli, cli->words[0], options->force, &file)) {
        return false;
    }
    FILE *out = file.stream == stdout ? stderr : stdout;
    struct backup_writer *writer = backup_writer_create(
        &(struct backup_writer_options){.choices = choices.items, .choice_count = choices.count});
    bool is_whole = isatty(fileno(file.stream))
                        ? CLI_FAIL_USAGE(cli, "a backup is not text; name a file, or redirect it")
                        : write_backup(cli, writer, &file);
    bool ok = output_file_close(cli, &file, is_whole);
    if (ok) {
        record_backup(cli, writer);
        const struct backup_outline *outline = backup_writer_get_outline(writer);
        struct summary summary = summarize(cli, outline);
        summary_print(&summary, outline, backup_writer_get_progress(writer).bytes, "backed up",
                      false, out);
    }
    backup_writer_destroy(writer);
    return ok;
}

static const struct flag backup_flags[] = {
    CHOICE_FLAGS(struct backup_options),
    {"force", FLAG_SWITCH, offsetof(struct backup_options, force),
     .help = "Replace FILE, once the new backup is complete"},
    {0},
};

const struct command backup_command = {
    .name = "backup",
    .arguments = "FILE",
    .summary = "Copy the cluster, or chosen keyspaces and groups, into one file",
    .details = "Writers go on meanwhile. Each shard and each log group is copied as it was at\n"
               "one moment. FILE gets its name only once it is whole and synced, and `-` is\n"
               "standard output. Each call may take 30s, unless --timeout is given.\n"
               "`flotilla backup verify FILE` checks a backup.",
    .examples = "flotilla backup all.backup\n"
                "flotilla backup shop.backup --keyspace users,carts --group-prefix orders-\n"
                "flotilla backup - | ssh vault 'cat >all.backup'",
    .flags = backup_flags,
    .options_size = sizeof(struct backup_options),
    .run = run_backup,
};

/* ---- backup verify ---- */

static bool run_verify(struct cli *cli, const void *options)
{
    (void)options;
    struct backup_file file;
    bool ok = backup_file_verify(cli, cli->words[0], false, &file);
    if (ok) {
        struct summary summary = summarize(cli, &file.outline);
        summary_print(&summary, &file.outline, file.size, "verified", true, stdout);
    }
    backup_file_close(&file);
    return ok;
}

const struct command backup_verify_command = {
    .name = "backup verify",
    .arguments = "FILE",
    .summary = "Check a backup, and list what it holds",
    .details = "It needs no cluster. It checks every checksum, decodes every row, and checks\n"
               "that no key range or offset is missing. `-` is standard input.",
    .examples = "flotilla backup verify all.backup",
    .run = run_verify,
    .ignores_endpoints = true,
};
