/* Joins the pages of PlanRecovery, and lays them out for a person who must decide. */
#include "server/cli/recover_plan.h"

#include <inttypes.h>

#include "base/buffer.h"
#include "base/message.h"
#include "server/cli/admin.h"
#include "server/cli/fence_file.h"
#include "server/text/text.h"

typedef VECTOR(void *) item_list;

static void *keep_items(struct cli *cli, item_list *list)
{
    void **kept = ARENA_ARRAY(&cli->arena, void *, list->count);
    for (size_t i = 0; i < list->count; i++) {
        kept[i] = list->items[i];
    }
    VECTOR_FREE(list);
    return kept;
}

RecoverPlan *recover_plan_fetch(struct cli *cli, const char *groups, const char *keyspaces)
{
    static const struct method method = {"/flotilla.v1.Admin/PlanRecovery",
                                         &flotilla__v1__plan_recovery_response__descriptor,
                                         .effect = CALL_READS};
    Flotilla__V1__PlanRecoveryRequest request = FLOTILLA__V1__PLAN_RECOVERY_REQUEST__INIT;
    request.n_groups = cli_split_list(cli, groups, &request.groups);
    request.n_keyspaces = cli_split_list(cli, keyspaces, &request.keyspaces);
    RecoverPlan *plan = message_create(method.reply_type, &cli->arena);
    item_list all_groups = {0};
    item_list all_keyspaces = {0};
    const RecoverPlan *page = NULL;
    while ((page = cli_call(cli, &method, &request.base)) != NULL) {
        for (size_t i = 0; i < page->n_groups; i++) {
            VECTOR_PUSH(&all_groups, page->groups[i]);
        }
        for (size_t i = 0; i < page->n_keyspaces; i++) {
            VECTOR_PUSH(&all_keyspaces, page->keyspaces[i]);
        }
        plan->cluster_id = page->cluster_id;
        request.page_token = page->next_page_token;
        if (request.page_token[0] == '\0') {
            break;
        }
    }
    plan->n_groups = all_groups.count;
    plan->groups = keep_items(cli, &all_groups);
    plan->n_keyspaces = all_keyspaces.count;
    plan->keyspaces = keep_items(cli, &all_keyspaces);
    return page != NULL ? plan : NULL;
}

/* ---- Showing ---- */

static void add_survivors(struct table *table, const GroupRecovery *group)
{
    struct buffer text = {0};
    for (size_t i = 0; i < group->n_survivors; i++) {
        const Flotilla__V1__Survivor *survivor = group->survivors[i];
        buffer_append_format(&text, "%s%s", i > 0 ? "," : "", survivor->node);
        if (survivor->empty) {
            buffer_append_format(&text, "(empty)");
        } else {
            buffer_append_format(&text, "(%" PRIu64 "/%" PRIu64 ")", survivor->last_term,
                                 survivor->last_index);
        }
    }
    table_add_bytes(table, buffer_slice(&text));
    buffer_free(&text);
}

static void add_lost_voters(struct table *table, const GroupRecovery *group)
{
    char **labels = ARENA_ARRAY(&table->arena, char *, group->n_lost_voters);
    for (size_t i = 0; i < group->n_lost_voters; i++) {
        const Flotilla__V1__LostVoter *lost = group->lost_voters[i];
        labels[i] = fence_label_node(lost->node, lost->node_id, &table->arena);
    }
    table_add_list(table, labels, group->n_lost_voters);
}

static void add_group(struct table *table, const GroupRecovery *group)
{
    table_add_text(table, group->group);
    admin_add_enum(table, &flotilla__v1__recovery_action__descriptor, (int)group->action);
    add_survivors(table, group);
    if (group->action == RECOVERY_ACTION(RECOVER) && group->n_survivors > 0) {
        table_add_text(table, group->survivors[0]->node);
        table_add_number(table, group->committed_index);
        table_add_number(table, group->kept_index - MIN(group->committed_index, group->kept_index));
    } else {
        for (size_t i = 0; i < 3; i++) {
            table_add_text(table, "");
        }
    }
    add_lost_voters(table, group);
}

/* Only for how its bounds are shown, so a failure is none of the command's. */
static bool is_hashed(struct cli *cli, char *keyspace)
{
    Flotilla__V1__GetKeyspaceRequest request = FLOTILLA__V1__GET_KEYSPACE_REQUEST__INIT;
    request.name = keyspace;
    struct failure ignored = {0};
    const Flotilla__V1__GetKeyspaceResponse *reply =
        client_call(&cli->client, &admin_get_keyspace_method, &request.base, &cli->arena, &ignored);
    return reply != NULL && reply->keyspace != NULL && reply->keyspace->hashed;
}

static void add_bound(struct table *table, ProtobufCBinaryData bound, bool hashed)
{
    struct slice bytes = slice_from_field(bound);
    table_add_bytes(table, hashed ? slice_from_text(text_encode_hex(bytes, &table->arena)) : bytes);
}

void recover_plan_print_gaps(struct cli *cli, const char *title, KeyspaceRecovery *const *keyspaces,
                             size_t count, FILE *out)
{
    struct table table = table_with_titles("KEYSPACE FROM TO");
    bool has_gaps = false;
    for (size_t i = 0; i < count; i++) {
        bool hashed = keyspaces[i]->n_gaps > 0 && is_hashed(cli, keyspaces[i]->keyspace);
        for (size_t j = 0; j < keyspaces[i]->n_gaps; j++) {
            table_add_text(&table, keyspaces[i]->keyspace);
            add_bound(&table, keyspaces[i]->gaps[j]->range_start, hashed);
            add_bound(&table, keyspaces[i]->gaps[j]->range_end, hashed);
            has_gaps = true;
        }
    }
    if (has_gaps) {
        (void)fprintf(out, "%s:\n", title);
        table_finish(&table, out);
    } else {
        table_free(&table);
    }
}

void recover_plan_print(struct cli *cli, const RecoverPlan *plan, FILE *out)
{
    if (plan->n_groups > 0) {
        struct table table = table_with_titles(
            "GROUP ACTION SURVIVORS(TERM/INDEX) CHOSEN COMMITTED ADOPTED LOST-VOTERS");
        for (size_t i = 0; i < plan->n_groups; i++) {
            add_group(&table, plan->groups[i]);
        }
        table_finish(&table, out);
    }
    if (plan->n_keyspaces > 0) {
        struct table table = {0};
        char **names = ARENA_ARRAY(&table.arena, char *, plan->n_keyspaces);
        for (size_t i = 0; i < plan->n_keyspaces; i++) {
            names[i] = plan->keyspaces[i]->keyspace;
        }
        table_add_list(table_start_field(&table, "keyspaces to settle"), names, plan->n_keyspaces);
        table_finish(&table, out);
    }
    recover_plan_print_gaps(cli, "no survivor has these keys", plan->keyspaces, plan->n_keyspaces,
                            out);
}
