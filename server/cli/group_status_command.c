/* `group status`. */
#include <inttypes.h>

#include "base/macros.h"
#include "base/quantity.h"
#include "server/cli/admin.h"
#include "server/cli/commands.h"
#include "server/cli/output.h"
#include "server/cli/source_view.h"
#include "server/json/message_json.h"

static void add_placement(struct table *table, const Flotilla__V1__Placement *placement)
{
    table_add_format(table, "%" PRIu32 " voter%s%s%s%s", placement->replicas,
                     output_plural(placement->replicas),
                     placement->leader_zone[0] != '\0' ? ", led from zone " : "",
                     placement->leader_zone, placement->manual ? ", manual" : "");
}

static const char *name_reshaping(Flotilla__V1__Reshaping reshaping)
{
    switch (reshaping) {
    case FLOTILLA__V1__RESHAPING__RESHAPING_SPLITTING:
        return "splitting off";
    case FLOTILLA__V1__RESHAPING__RESHAPING_MERGED:
        return "merged into";
    default:
        return "merging with";
    }
}

static void print_group(const Flotilla__V1__Group *group, const Flotilla__V1__Source *source)
{
    struct table table = {0};
    table_add_format(table_start_field(&table, "group"), "%s (id %" PRIu64 ")", group->name,
                     group->id);
    admin_add_enum(table_start_field(&table, "kind"), &flotilla__v1__group_kind__descriptor,
                   (int)group->kind);
    admin_add_enum(table_start_field(&table, "policy"), &flotilla__v1__policy__descriptor,
                   (int)group->policy);
    if (group->kind == FLOTILLA__V1__GROUP_KIND__GROUP_KIND_LOG) {
        admin_add_retention(table_start_field(&table, "retains"), group->retention);
    }
    if (group->lineage != NULL) {
        table_add_format(table_start_field(&table, "lineage"), LINEAGE_FORMAT,
                         group->lineage->cluster_id, group->lineage->epoch);
    }
    for (size_t i = 0; i < group->n_predecessors; i++) {
        const Flotilla__V1__Predecessor *before = group->predecessors[i];
        if (before->lineage != NULL) {
            table_add_format(table_start_field(&table, "predecessor"),
                             LINEAGE_FORMAT ", kept to index %" PRIu64
                                            ", known committed to %" PRIu64,
                             before->lineage->cluster_id, before->lineage->epoch,
                             before->kept_index, before->committed_index);
        }
    }
    source_view_add(&table, source);
    admin_add_members(&table, group);
    if (group->placement != NULL) {
        add_placement(table_start_field(&table, "placement"), group->placement);
    }
    if (group->reshaping != FLOTILLA__V1__RESHAPING__RESHAPING_UNSPECIFIED) {
        table_add_text(table_start_field(&table, name_reshaping(group->reshaping)),
                       group->reshaping_with);
    }
    admin_add_timing(table_start_field(&table, "timing"), group->timing);
    if (group->plan != NULL && group->plan->timing != NULL && group->timing != NULL &&
        group->plan->timing->generation != group->timing->generation) {
        admin_add_timing(table_start_field(&table, "planned timing"), group->plan->timing);
    }
    table_add_text(table_start_field(&table, "leader"), group->leader);
    table_add_number(table_start_field(&table, "items"), group->item_count);
    table_add_size(table_start_field(&table, "size"), group->item_bytes);
    if (group->quota_bytes != 0) {
        table_add_text(table_start_field(&table, "quota"),
                       quantity_format_size(group->quota_bytes).text);
    }
    if (group->damage != NULL) {
        admin_add_alarm(table_start_field(&table, "alarm"), group->damage);
    }
    if (group->alarm != NULL) {
        admin_add_alarm(table_start_field(&table, "alarm"), group->alarm);
    }
    if (group->oversized) {
        table_add_text(table_start_field(&table, "alarm"), "too large, and most of it is one unit");
    }
    table_finish(&table, stdout);
}

/* How far the leader has brought the replica on `node`, or NULL. */
static const Flotilla__V1__FollowerProgress *
find_progress(const Flotilla__V1__GetGroupResponse *status, const char *node)
{
    for (size_t i = 0; i < status->n_replicas; i++) {
        const Flotilla__V1__Replica *leader = status->replicas[i];
        for (size_t j = 0; j < leader->n_followers; j++) {
            if (strcmp(leader->node, status->group->leader) == 0 &&
                strcmp(leader->followers[j]->node, node) == 0) {
                return leader->followers[j];
            }
        }
    }
    return NULL;
}

static void add_progress(struct table *table, const Flotilla__V1__Replica *replica,
                         const Flotilla__V1__FollowerProgress *progress)
{
    if (replica->snapshot != NULL) {
        table_add_format(table, "%u%% of a snapshot of %s", admin_get_percent(replica->snapshot),
                         table_round_size(replica->snapshot->total_bytes).text);
    } else if (progress == NULL) {
        table_add_text(table, "");
    } else if (progress->needs_snapshot) {
        table_add_format(table, "%" PRIu64 " (needs a snapshot)", progress->match_index);
    } else {
        table_add_format(table, "%" PRIu64 "%s", progress->match_index,
                         progress->probing ? " (probing)" : "");
    }
}

static const char *describe_state(const Flotilla__V1__Replica *replica)
{
    if (replica->suspended) {
        return " (suspended)";
    }
    if (replica->marked) {
        return " (marked)";
    }
    return replica->quiet ? " (quiet)" : "";
}

static void explain_suspensions(const Flotilla__V1__GetGroupResponse *status)
{
    bool has_suspended = false;
    for (size_t i = 0; i < status->n_replicas; i++) {
        has_suspended |= status->replicas[i]->suspended;
    }
    if (status->group->fenced) {
        printf("\nThe group is fenced: the suspended voters crashed while acknowledged writes\n"
               "may have been only in memory, and the others are no quorum to rule a loss out.\n"
               "It takes no write until `flotilla recover` goes on from the longest log.\n");
    } else if (has_suspended) {
        printf(
            "\nA suspended replica crashed while it may have held writes only in memory. It\n"
            "votes again once a leader with a quorum of the others has brought it up to date.\n");
    }
}

static void add_replica_row(struct table *table, const Flotilla__V1__GetGroupResponse *status,
                            const Flotilla__V1__Replica *replica)
{
    const char *role =
        message_json_name_enum(&flotilla__v1__role__descriptor, (int)replica->role, &table->arena);
    table_add_text(table, replica->node);
    table_add_text(table, replica->voter ? "yes" : "no");
    table_add_format(table, "%s%s", replica->reachable ? role : "unreachable",
                     describe_state(replica));
    const uint64_t numbers[] = {replica->term, replica->last_index, replica->commit_index,
                                replica->applied_index};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        if (replica->reachable) {
            table_add_number(table, numbers[i]);
        } else {
            table_add_text(table, "");
        }
    }
    add_progress(table, replica, find_progress(status, replica->node));
}

static bool run_status(struct cli *cli, const void *options)
{
    (void)options;
    const Flotilla__V1__GetGroupResponse *status = admin_get_group(cli);
    if (status == NULL || output_as_json(cli, &status->base)) {
        return status != NULL;
    }
    print_group(status->group, status->source);
    putchar('\n');
    struct table table = table_with_titles("NODE VOTER ROLE TERM LAST COMMIT APPLIED MATCHED");
    for (size_t i = 0; i < status->n_replicas; i++) {
        add_replica_row(&table, status, status->replicas[i]);
    }
    table_finish(&table, stdout);
    explain_suspensions(status);
    admin_note_stale(status->stale);
    return true;
}

const struct command group_status_command = {
    .name = "group status",
    .arguments = "NAME",
    .summary = "Show each replica of a group",
    .details = "LAST, COMMIT and APPLIED are Raft indexes as each replica reports them. MATCHED\n"
               "is the last entry that the leader knows that replica to store.",
    .examples = "flotilla group status events\n"
                "flotilla group status catalog -o json",
    .run = run_status,
};
