/* `inspect`. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <unistd.h>

#include "server/cli/admin.h"
#include "server/cli/commands.h"
#include "server/cli/output.h"
#include "server/inspect/stored_files.h"
#include "server/inspect/stored_replicas.h"

struct inspect_options {
    const char *data_dir;
};

static void print_node(const Flotilla__Disk__V1__Inspection *report)
{
    struct table table = {0};
    const Flotilla__Disk__V1__InspectedStamp *stamp = report->stamp;
    table_add_text(table_start_field(&table, "node"), stamp != NULL ? stamp->node : "");
    if (stamp != NULL) {
        table_add_number(table_start_field(&table, "node id"), stamp->node_id);
        table_add_format(table_start_field(&table, "incarnation"), "%016" PRIx64,
                         stamp->incarnation);
        table_add_format(table_start_field(&table, "cluster"), "%016" PRIx64 ", version %" PRIu32,
                         stamp->cluster_id, stamp->cluster_version);
    }
    const char *cause = report->failure_cause[0] != '\0' ? report->failure_cause : "cause unknown";
    table_add_text(table_start_field(&table, "failure"), report->failed ? cause : "none");
    table_add_format(table_start_field(&table, "witness"), "write %" PRIu64,
                     report->witnessed_write);
    table_add_format(table_start_field(&table, "log"), "write %" PRIu64 "%s", report->last_write,
                     report->torn_tail ? ", and a torn tail" : "");
    if (report->set_aside[0] != '\0') {
        table_add_text(table_start_field(&table, "set aside"), report->set_aside);
    }
    table_finish(&table, stdout);
}

static char *name_member(const Flotilla__Disk__V1__InspectedMember *member, const char *suffix,
                         struct arena *arena)
{
    char *text = member->node[0] != '\0' ? alloc_format("%s%s", member->node, suffix)
                                         : alloc_format("#%" PRIu64 "%s", member->node_id, suffix);
    char *name = arena_string(arena, text);
    free(text);
    return name;
}

static void add_members_and_vote(struct table *table,
                                 const Flotilla__Disk__V1__InspectedReplica *replica)
{
    char **names = ARENA_ARRAY(&table->arena, char *, replica->n_members);
    const char *vote = replica->voted_for_replica_id != 0 ? "no member" : "";
    for (size_t i = 0; i < replica->n_members; i++) {
        const Flotilla__Disk__V1__InspectedMember *member = replica->members[i];
        names[i] = name_member(member, member->voter ? "" : "(learner)", &table->arena);
        if (member->replica_id == replica->voted_for_replica_id) {
            vote = name_member(member, "", &table->arena);
        }
    }
    table_add_list(table, names, replica->n_members);
    table_add_text(table, vote);
}

static void add_replica(struct table *table, const Flotilla__Disk__V1__InspectedReplica *replica)
{
    table_add_number(table, replica->group_id);
    table_add_text(table, replica->group);
    admin_add_enum(table, &flotilla__disk__v1__group_kind__descriptor, (int)replica->kind);
    if (replica->lineage != NULL) {
        table_add_format(table, "%016" PRIx64 "/%016" PRIx64, replica->lineage->cluster_id,
                         replica->lineage->epoch);
    } else {
        table_add_text(table, "");
    }
    add_members_and_vote(table, replica);
    table_add_number(table, replica->term);
    if (replica->first_index != 0 && replica->first_index <= replica->last_index) {
        table_add_format(table, "%" PRIu64 "-%" PRIu64, replica->first_index, replica->last_index);
    } else {
        table_add_text(table, "");
    }
    table_add_number(table, replica->commit_index);
    table_add_number(table, replica->applied_index);
    table_add_list(table, replica->notes, replica->n_notes);
}

static void print_report(const Flotilla__Disk__V1__Inspection *report)
{
    print_node(report);
    if (report->n_replicas > 0) {
        struct table table =
            table_with_titles("ID GROUP KIND LINEAGE MEMBERS VOTE TERM LOG COMMIT APPLIED NOTES");
        for (size_t i = 0; i < report->n_replicas; i++) {
            add_replica(&table, report->replicas[i]);
        }
        printf("\n");
        table_finish(&table, stdout);
    }
    printf("\n%s", report->n_problems == 0 ? "no damage found\n" : "");
    for (size_t i = 0; i < report->n_problems; i++) {
        if (report->problems[i]->group_id != 0) {
            printf("group %" PRIu64 ": ", report->problems[i]->group_id);
        }
        output_escaped(slice_from_text(report->problems[i]->what));
        printf("\n");
    }
}

static bool conclude(struct cli *cli, struct inspector *inspector)
{
    Flotilla__Disk__V1__Inspection *report = &inspector->report;
    report->replicas = inspector->replicas.items;
    report->n_replicas = inspector->replicas.count;
    report->problems = inspector->problems.items;
    report->n_problems = inspector->problems.count;
    if (!output_as_json(cli, &report->base)) {
        print_report(report);
    }
    if (!output_flush(cli) || report->n_problems == 0) {
        return cli->failure.exit_code == CLI_OK;
    }
    if (inspector->found_damage) {
        return failure_set(&cli->failure, "DAMAGED", "%s holds damaged data", inspector->path);
    }
    return inspector->found_later_version
               ? failure_set(&cli->failure, "VERSION_UNSUPPORTED",
                             "%s was written by a later version; inspect it with that one",
                             inspector->path)
               : failure_set(&cli->failure, "IO_ERROR", "some of %s cannot be read",
                             inspector->path);
}

/* Other inspections share the lock, and it keeps a node from starting meanwhile. Or -1. */
static int lock_directory(struct cli *cli, const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) {
        failure_set(&cli->failure, errno == ENOENT || errno == ENOTDIR ? "NOT_FOUND" : "IO_ERROR",
                    "cannot open the directory %s: %m", path);
    } else if (flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        failure_set(&cli->failure, "PRECONDITION_FAILED",
                    "a node is running on %s; stop it first, or ask it with `flotilla safety`",
                    path);
        close(fd);
        return -1;
    }
    return fd;
}

static bool run_inspect(struct cli *cli, const void *given)
{
    const char *path = ((const struct inspect_options *)given)->data_dir;
    if (path == NULL) {
        return CLI_FAIL_USAGE(cli, "say which directory, with --data-dir DIR");
    }
    int lock_fd = lock_directory(cli, path);
    if (lock_fd < 0) {
        return false;
    }
    struct inspector inspector = {
        .path = path, .arena = &cli->arena, .report = FLOTILLA__DISK__V1__INSPECTION__INIT};
    if (!stored_files_inspect(&inspector)) {
        close(lock_fd);
        return failure_set(&cli->failure, "NOT_FOUND", "%s is not a Flotilla data directory", path);
    }
    if (inspector.log_store != NULL) {
        stored_replicas_inspect(&inspector);
    }
    bool is_sound = conclude(cli, &inspector);
    if (inspector.was_interrupted) {
        /* The stores cannot be closed under the cursors that were left open. */
        failure_print(&cli->failure, output_is_json(cli));
        _exit((int)cli->failure.exit_code);
    }
    stored_files_close(&inspector);
    VECTOR_FREE(&inspector.replicas);
    VECTOR_FREE(&inspector.problems);
    close(lock_fd);
    return is_sound;
}

static const struct flag inspect_flags[] = {
    {"data-dir", FLAG_TEXT, offsetof(struct inspect_options, data_dir), "DIR",
     .help = "A stopped node's directory, or one in which its data was set aside"},
    {0},
};

const struct command inspect_command = {
    .name = "inspect",
    .arguments = "",
    .summary = "Read and check a stopped node's directory, without changing it",
    .details = "It shows the stamp, the failure marker, the witness and each replica's position,\n"
               "and reads every entry and row. No key, value or record is shown, and no cluster\n"
               "is called. The exit code is 1 if it finds damage.",
    .examples = "flotilla inspect --data-dir /var/lib/flotilla",
    .flags = inspect_flags,
    .options_size = sizeof(struct inspect_options),
    .run = run_inspect,
};
