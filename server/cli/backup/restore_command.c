/* `restore`: verifies the file, chooses its sources, and runs a restorer against a cluster. */
#include "groups/backup/restorer.h"
#include "groups/machines/catalog/catalog.h"
#include "groups/raft/raft.h"
#include "server/cli/backup/accounts.h"
#include "server/cli/backup/backup_file.h"
#include "server/cli/backup/caller.h"
#include "server/cli/backup/choices.h"
#include "server/cli/backup/nursery.h"
#include "server/cli/backup/safeguards.h"
#include "server/cli/backup/summary.h"
#include "server/cli/commands.h"
#include "server/cli/input.h"
#include "server/cli/output.h"
#include "server/runtime/system.h"

struct restore_options {
    struct choice_options choices;
    const char *new_name;
    bool in_place;
    bool yes;
    bool users;
    bool tenants;
    bool witnesses;
    bool selectors;
    const char *data_dir;
    const char *node_name;
    uint64_t replicas;
    uint64_t policy;
};

struct restoration {
    struct cli *cli;
    const struct restore_options *options;
    struct choices choices;
    struct backup_file file;
    struct restore_target *targets;
    size_t target_count;
    struct restorer *restorer;
    size_t added_user_count;
    size_t added_tenant_count;
    size_t added_witness_count;
    size_t selector_count; /* Of the keyspaces that have replaced none. */
    size_t added_selector_count;
};

/* ---- What to restore ---- */

static bool matches(const struct backup_choice *choice, const Flotilla__V1__BackupSource *source)
{
    size_t size = strlen(choice->name);
    return choice->kind == source->kind && strncmp(source->name, choice->name, size) == 0 &&
           (choice->is_prefix || source->name[size] == '\0');
}

static bool check_choice(const struct restoration *run, const struct backup_choice *choice)
{
    VECTOR_FOREACH (entry, &run->file.outline.entries) {
        if (matches(choice, entry->source)) {
            return true;
        }
    }
    return failure_set(&run->cli->failure, "NOT_FOUND",
                       "the backup has no %s %s'%s'; `flotilla backup verify` lists what it has",
                       choices_name_kind(choice->kind),
                       choice->is_prefix ? "that starts with " : "", choice->name);
}

static bool is_chosen(const struct choices *choices, const Flotilla__V1__BackupSource *source)
{
    for (size_t i = 0; i < choices->count; i++) {
        if (matches(&choices->items[i], source)) {
            return true;
        }
    }
    return choices->count == 0;
}

/* The new name takes the place of a prefix, or else of the one source's whole name. */
static bool rename_targets(struct restoration *run)
{
    struct cli *cli = run->cli;
    bool is_prefix = run->choices.count == 1 && run->choices.items[0].is_prefix;
    if (!is_prefix && run->target_count > 1) {
        return CLI_FAIL_USAGE(cli, "--as names one source, or one prefix; choose it with "
                                   "--keyspace, --group or --group-prefix");
    }
    for (size_t i = 0; i < run->target_count; i++) {
        struct restore_target *target = &run->targets[i];
        char *name =
            alloc_format("%s%s", run->options->new_name,
                         is_prefix ? target->name + strlen(run->choices.items[0].name) : "");
        target->name = arena_string(&cli->arena, name);
        free(name);
        struct status status;
        if (!catalog_check_name(choices_name_kind(target->entry->source->kind), target->name,
                                &status)) {
            return CLI_FAIL_USAGE(cli, "--as: %s", status.message);
        }
    }
    return true;
}

static bool choose_targets(struct restoration *run)
{
    for (size_t i = 0; i < run->choices.count; i++) {
        if (!check_choice(run, &run->choices.items[i])) {
            return false;
        }
    }
    const struct backup_outline *outline = &run->file.outline;
    run->targets = ARENA_ARRAY(&run->cli->arena, struct restore_target, outline->entries.count);
    VECTOR_FOREACH (entry, &outline->entries) {
        if (is_chosen(&run->choices, entry->source)) {
            run->targets[run->target_count++] = (struct restore_target){entry, entry->source->name};
        }
    }
    if (run->target_count == 0) {
        return failure_set(&run->cli->failure, "NOT_FOUND", "the backup has no keyspace or group");
    }
    if ((run->options->users || run->options->tenants || run->options->witnesses) &&
        !outline->header->whole) {
        return CLI_FAIL_USAGE(run->cli,
                              "only a backup of a whole cluster has users, tenants and witnesses");
    }
    return run->options->new_name == NULL || rename_targets(run);
}

static bool confirm(const struct restoration *run)
{
    const struct restore_target *first = &run->targets[0];
    const char *kind = choices_name_kind(first->entry->source->kind);
    if (!run->options->in_place || run->options->yes) {
        return true;
    }
    return run->target_count == 1
               ? input_confirm(run->cli, "this replaces all that %s '%s' holds now", kind,
                               first->name)
               : input_confirm(run->cli, "this replaces all that %s '%s' and %zu more hold now",
                               kind, first->name, run->target_count - 1);
}

/* ---- Restoring ---- */

/* Whatever has no reason that a cluster gives may have taken effect. */
static struct status make_status(const struct failure *failure)
{
    enum reason reason = reason_find(failure->reason);
    if (reason == REASON_OK) {
        reason = failure->exit_code == CLI_UNAVAILABLE ? REASON_NO_QUORUM : REASON_OUTCOME_UNKNOWN;
    }
    struct status status;
    status_fail(&status, reason, "%s", failure->message);
    return status;
}

static bool explain_failure(const struct restoration *run, const struct failure *interruption)
{
    struct restorer_report report = restorer_report(run->restorer);
    struct failure *failure = &run->cli->failure;
    if (report.is_in_doubt) {
        return failure_set(failure, "OUTCOME_UNKNOWN",
                           "the last step was not confirmed, so either all is restored or nothing; "
                           "look, or run the restore again (%s)",
                           report.status->message);
    }
    if (interruption->exit_code != CLI_OK) {
        *failure = *interruption;
    } else if (report.status->reason == REASON_OUTCOME_UNKNOWN) {
        failure_set(failure, "TIMEOUT", "the cluster does not answer (%s)", report.status->message);
    } else if (backup_file_check_reads(run->cli, &run->file)) {
        caller_fail(failure, report.status);
    }
    if (report.current != NULL) {
        failure_append(failure, " (at %s '%s')",
                       choices_name_kind(report.current->entry->source->kind),
                       report.current->name);
    }
    if (failure_has_reason(failure, "ALREADY_EXISTS")) {
        failure_append(failure, "; see --as and --in-place");
    }
    return failure_append(failure, "; nothing was restored%s",
                          report.has_leftovers && run->options->data_dir == NULL
                              ? ", and the next restore deletes what this one has left as "
                                "'" CATALOG_STAGED_PREFIX "*'"
                              : "");
}

static bool wants_users(const struct restore_options *options)
{
    return options->users || options->data_dir != NULL;
}

static bool run_restorer(struct restoration *run, struct client *client)
{
    struct progress bar = {0};
    struct failure interruption = {0};
    struct arena arena = {0};
    struct backup_call call;
    while (restorer_next_call(run->restorer, &call)) {
        /* Before the last step, so that after a failure the same command can be run again. */
        if (call.method == BACKUP_FINISH_RESTORE && wants_users(run->options) &&
            status_is_ok(restorer_report(run->restorer).status) &&
            !accounts_restore(client, &run->file.outline, &run->added_user_count, &interruption)) {
            restorer_give_up(run->restorer, &(struct status){.reason = REASON_CLOSED});
            continue;
        }
        struct failure failure = {0};
        const void *response = caller_call(client, &call, &arena, &failure);
        struct status status = response != NULL ? (struct status){0} : make_status(&failure);
        restorer_finish_call(run->restorer, &status, response);
        arena_reset(&arena);
        struct restorer_report report = restorer_report(run->restorer);
        if (status_is_ok(report.status) && !caller_check_running(&interruption)) {
            restorer_give_up(run->restorer, &(struct status){.reason = REASON_CLOSED});
        }
        progress_show_bytes(&bar, "restoring", report.read_bytes, run->file.size);
    }
    progress_clear(&bar);
    arena_free(&arena);
    return status_is_ok(restorer_report(run->restorer).status) ||
           explain_failure(run, &interruption);
}

static bool restore_safeguards(struct restoration *run, struct client *client)
{
    const struct restore_options *options = run->options;
    const Flotilla__V1__BackupHeader *header = run->file.outline.header;
    struct failure *failure = &run->cli->failure;
    bool is_new = options->data_dir != NULL;
    bool ok = (!(is_new || options->witnesses) ||
               safeguards_restore_witnesses(client, header, &run->added_witness_count, failure)) &&
              (!(is_new || options->tenants) ||
               safeguards_restore_tenants(client, header, &run->added_tenant_count, failure));
    return ok || failure_append(
                     failure, is_new ? "; nothing was restored"
                                     : "; the data is restored, but tenants or witnesses "
                                       "are missing: `flotilla backup verify -o json` lists them");
}

static bool restore_selectors(struct restoration *run, struct client *client)
{
    bool is_new = run->options->data_dir != NULL;
    struct failure *failure = &run->cli->failure;
    for (size_t i = 0; i < run->target_count; i++) {
        const struct restore_target *target = &run->targets[i];
        const Flotilla__V1__EtcdSelectors *selectors = target->entry->source->selectors;
        if (run->options->in_place && restorer_has_replaced(run->restorer, i)) {
            continue;
        }
        run->selector_count += safeguards_count_selectors(selectors);
        if ((is_new || run->options->selectors) &&
            !safeguards_restore_selectors(client, target->name, selectors,
                                          &run->added_selector_count, failure)) {
            return failure_append(failure,
                                  is_new ? "; nothing was restored"
                                         : "; the data is restored, but selectors are missing: "
                                           "add them with `flotilla keyspace select`");
        }
    }
    return true;
}

static bool restore(struct restoration *run, struct client *client)
{
    const struct restore_options *options = run->options;
    struct restorer_options wanted = {.outline = &run->file.outline,
                                      .sha256 = run->file.decoder.sha256,
                                      .input = &run->file.input,
                                      .targets = run->targets,
                                      .target_count = run->target_count,
                                      .restore_id = system_draw_u64() | 1,
                                      .in_place = options->in_place,
                                      .replicas = (uint32_t)options->replicas};
    if (cli_was_given(run->cli, "policy")) {
        wanted.policy =
            (Flotilla__V1__Policy)(FLOTILLA__V1__POLICY__POLICY_DURABLE + options->policy);
    }
    run->restorer = restorer_create(&wanted);
    return backup_file_rewind(run->cli, &run->file) && run_restorer(run, client) &&
           restore_safeguards(run, client) && restore_selectors(run, client);
}

static bool restore_into_directory(struct restoration *run)
{
    struct cli *cli = run->cli;
    struct nursery *nursery = ARENA_NEW(&cli->arena, struct nursery);
    nursery->directory = run->options->data_dir;
    nursery->node_name = run->options->node_name;
    bool is_whole =
        nursery_claim(cli, nursery) && nursery_start(cli, nursery) &&
        restore(run, &nursery->client) &&
        (!run->file.outline.header->authentication_enabled || run->added_user_count == 0 ||
         accounts_enforce(&nursery->client, &cli->failure));
    return nursery_close(cli, nursery, is_whole);
}

/* `flag` is also what they are called. */
static void remark_on_some(const struct restoration *run, const char *flag, bool was_given,
                           size_t added_count, size_t count)
{
    if (count > 0 && (was_given || run->options->data_dir != NULL)) {
        output_note("added %zu of the backup's %zu %s", added_count, count, flag);
    } else if (count > 0 && run->choices.count == 0 && !run->options->in_place) {
        output_note("the backup's %s were left out; restore it with --%s to add them", flag, flag);
    }
}

static void remark_on_the_rest(const struct restoration *run)
{
    const struct restore_options *options = run->options;
    const struct backup_outline *outline = &run->file.outline;
    const Flotilla__V1__BackupHeader *header = outline->header;
    if (options->data_dir != NULL && header->authentication_enabled && outline->users.count == 0) {
        output_note("only a whole backup has users, so the new cluster demands no credentials");
    }
    remark_on_some(run, "users", options->users, run->added_user_count, outline->users.count);
    remark_on_some(run, "tenants", options->tenants, run->added_tenant_count, header->n_tenants);
    remark_on_some(run, "witnesses", options->witnesses, run->added_witness_count,
                   header->n_witnesses);
    if (options->selectors || options->data_dir != NULL) {
        remark_on_some(run, "selectors", true, run->added_selector_count, run->selector_count);
    } else if (run->selector_count > 0) {
        output_note("the backup's selectors were left out, so no etcd client is led to what it has "
                    "created; see --selectors and `flotilla keyspace select`");
    }
}

static void print_outcome(const struct restoration *run)
{
    const struct restore_options *options = run->options;
    struct summary summary = {.is_json = output_is_json(run->cli)};
    for (size_t i = 0; i < run->target_count; i++) {
        bool replaced = options->in_place && restorer_has_replaced(run->restorer, i);
        summary_add(&summary, run->targets[i].entry, run->targets[i].name,
                    replaced ? "replaced" : "created");
    }
    summary_print(&summary, &run->file.outline, run->file.size, "restored", true, stdout);
    if (options->data_dir != NULL && !summary.is_json) {
        printf("start it with `flotilla serve --name %s --data-dir %s`; other nodes then join\n",
               options->node_name, options->data_dir);
    }
}

/* ---- The command ---- */

static bool check_flags(struct cli *cli, const struct restore_options *options)
{
    struct status status;
    if (options->data_dir == NULL) {
        return !cli_was_given(cli, "name") ||
               CLI_FAIL_USAGE(cli, "--name is the node's, and needs --data-dir; a keyspace or a "
                                   "group is renamed with --as");
    }
    if (options->data_dir[0] == '\0') {
        return CLI_FAIL_USAGE(cli, "--data-dir is empty");
    }
    if (options->in_place || cli_was_given(cli, "endpoints")) {
        return CLI_FAIL_USAGE(cli, "--data-dir makes a new cluster, so it takes neither "
                                   "--endpoints nor --in-place");
    }
    return catalog_check_name("node", options->node_name, &status) ||
           CLI_FAIL_USAGE(cli, "--name: %s", status.message);
}

static bool run_restore(struct cli *cli, const void *given)
{
    struct restoration run = {.cli = cli, .options = given};
    bool ok = check_flags(cli, run.options) &&
              choices_parse(cli, &run.options->choices, &run.choices) &&
              backup_file_verify(cli, cli->words[0], true, &run.file) && choose_targets(&run) &&
              confirm(&run);
    if (ok) {
        caller_begin(cli);
        ok = run.options->data_dir != NULL ? restore_into_directory(&run)
                                           : restore(&run, &cli->client);
    }
    if (ok) {
        print_outcome(&run);
        remark_on_the_rest(&run);
    }
    if (run.restorer != NULL) {
        restorer_destroy(run.restorer);
    }
    backup_file_close(&run.file);
    return ok;
}

#define OPTION(field) offsetof(struct restore_options, field)

static const struct flag restore_flags[] = {
    CHOICE_FLAGS(struct restore_options),
    {"as", FLAG_TEXT, OPTION(new_name), "NAME",
     .help = "Another name for the one source, or another prefix"},
    {"in-place", FLAG_SWITCH, OPTION(in_place), .help = "Replace what has the same names"},
    {"yes", FLAG_SWITCH, OPTION(yes), .help = "Do not ask before replacing", .letter = 'y'},
    {"users", FLAG_SWITCH, OPTION(users),
     .help = "Also add the users and roles whose names are free, as --data-dir does"},
    {"tenants", FLAG_SWITCH, OPTION(tenants),
     .help = "Likewise the quotas of tenants that have none"},
    {"witnesses", FLAG_SWITCH, OPTION(witnesses), .help = "Likewise the witnesses"},
    {"selectors", FLAG_SWITCH, OPTION(selectors),
     .help = "Likewise the free selectors of etcd keyspaces that replace none"},
    {"data-dir", FLAG_TEXT, OPTION(data_dir), "DIR",
     .help = "Make this empty directory the first node of a new cluster"},
    {"name", FLAG_TEXT, OPTION(node_name), "NAME", "That node's name", .fallback = "n1"},
    {"replicas", FLAG_NUMBER, OPTION(replicas), "N", "Voters of each group, if not as backed up",
     .min = 1, .max = RAFT_MAX_VOTERS},
    {"policy", FLAG_CHOICE, OPTION(policy), "durable|replicated",
     .help = "The policy of each group, if not as backed up"},
    {0},
};

const struct command restore_command = {
    .name = "restore",
    .arguments = "FILE",
    .summary = "Restore a backup, into a running cluster or a new data directory",
    .details = "It checks all of FILE first, and `-` is standard input. The data is loaded\n"
               "under other names, and one last step gives all of it its own. So a restore that\n"
               "fails has changed nothing, and can be run again. Earlier tokens and cursors then\n"
               "get LINEAGE_MISMATCH. Each call may take 30s, unless --timeout is given.",
    .examples = "flotilla restore all.backup --data-dir /var/lib/flotilla\n"
                "flotilla restore all.backup --keyspace users --as users-monday\n"
                "flotilla restore all.backup --keyspace users --in-place",
    .flags = restore_flags,
    .options_size = sizeof(struct restore_options),
    .run = run_restore,
};
