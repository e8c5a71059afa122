/* Paging, confirmation and table cells for the Admin service. */
#include "server/cli/admin.h"

#include <inttypes.h>

#include "base/assert.h"
#include "base/macros.h"
#include "base/quantity.h"
#include "server/cli/input.h"
#include "server/cli/output.h"
#include "server/json/message_json.h"

const struct method admin_get_group_method = {"/flotilla.v1.Admin/GetGroup",
                                              &flotilla__v1__get_group_response__descriptor,
                                              .effect = CALL_READS};

const struct method admin_get_keyspace_method = {"/flotilla.v1.Admin/GetKeyspace",
                                                 &flotilla__v1__get_keyspace_response__descriptor,
                                                 .effect = CALL_READS};

const struct method admin_list_nodes_method = {"/flotilla.v1.Admin/ListNodes",
                                               &flotilla__v1__list_nodes_response__descriptor,
                                               .effect = CALL_READS};

const Flotilla__V1__GetGroupResponse *admin_get_group(struct cli *cli)
{
    Flotilla__V1__GetGroupRequest request = FLOTILLA__V1__GET_GROUP_REQUEST__INIT;
    request.name = (char *)cli->words[0];
    const Flotilla__V1__GetGroupResponse *reply =
        cli_call(cli, &admin_get_group_method, &request.base);
    return reply != NULL && cli_require(cli, reply->group) ? reply : NULL;
}

const Flotilla__V1__Keyspace *admin_get_keyspace(struct cli *cli)
{
    Flotilla__V1__GetKeyspaceRequest request = FLOTILLA__V1__GET_KEYSPACE_REQUEST__INIT;
    request.name = (char *)cli->words[0];
    request.page_size = 1;
    const Flotilla__V1__GetKeyspaceResponse *reply =
        cli_call(cli, &admin_get_keyspace_method, &request.base);
    return reply != NULL && cli_require(cli, reply->keyspace) ? reply->keyspace : NULL;
}

void admin_note_stale(bool is_stale)
{
    if (is_stale) {
        output_note("the catalog has no quorum in reach, so recent changes may be missing");
    }
}

void admin_note_ready(bool is_ready)
{
    if (!is_ready) {
        output_note("it exists, but has no quorum yet; see `flotilla group list`");
    }
}

static const ProtobufCFieldDescriptor *get_field(const ProtobufCMessage *message, const char *name)
{
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(message->descriptor, name);
    ASSERT(field != NULL);
    return field;
}

#define MEMBER(type, message, offset) (*(type *)(void *)((char *)(message) + (offset)))
#define FIELD(type, message, name) MEMBER(type, message, get_field(message, name)->offset)

static bool turn_page(ProtobufCMessage *request, const ProtobufCMessage *page)
{
    if (protobuf_c_message_descriptor_get_field_by_name(request->descriptor, "page_token") ==
        NULL) {
        return false;
    }
    char *token = FIELD(char *, page, "next_page_token");
    FIELD(char *, request, "page_token") = token;
    return token[0] != '\0';
}

bool admin_list(struct cli *cli, const struct listing *listing, ProtobufCMessage *request)
{
    struct table table = table_with_titles(listing->titles);
    bool is_stale = false;
    for (bool has_more = true; has_more;) {
        ProtobufCMessage *page = cli_call(cli, &listing->method, request);
        if (page == NULL) {
            table_free(&table);
            return false;
        }
        const ProtobufCFieldDescriptor *field = get_field(page, listing->items_field);
        for (size_t i = 0; i < MEMBER(size_t, page, field->quantifier_offset); i++) {
            const ProtobufCMessage *item = MEMBER(ProtobufCMessage **, page, field->offset)[i];
            if (output_is_json(cli)) {
                output_list_item(cli, message_json_build(item));
            } else {
                listing->add_row(&table, item);
            }
        }
        is_stale |= FIELD(protobuf_c_boolean, page, "stale") != 0;
        has_more = turn_page(request, page);
    }
    if (output_is_json(cli)) {
        output_end_list(cli);
        table_free(&table);
    } else {
        table_finish(&table, stdout);
    }
    admin_note_stale(is_stale);
    return true;
}

static bool call_delete(struct cli *cli, const struct method *method,
                        const ProtobufCMessage *request)
{
    if (cli_call(cli, method, request) != NULL) {
        return true;
    }
    /* It is gone, most likely by the attempt whose answer was lost. */
    bool is_gone = cli->client.was_in_doubt && failure_has_reason(&cli->failure, "NOT_FOUND");
    if (is_gone) {
        cli->failure = (struct failure){0};
    }
    return is_gone;
}

bool admin_delete(struct cli *cli, const char *noun, const struct method *method,
                  ProtobufCMessage *request)
{
    protobuf_c_boolean *confirm = &FIELD(protobuf_c_boolean, request, "confirm");
    uint64_t id = FIELD(uint64_t, request, "expected_id");
    const char *name = cli->words[0];
    bool ok = call_delete(cli, method, request);
    if (!ok && !*confirm && failure_has_reason(&cli->failure, "PRECONDITION_FAILED")) {
        /* The message states the loss, and after a semicolon the API's way to confirm. */
        struct failure refusal = cli->failure;
        cli->failure = (struct failure){0};
        *confirm = true;
        ok = input_confirm(cli, "%.*s", (int)strcspn(refusal.message, ";"), refusal.message) &&
             call_delete(cli, method, request);
    }
    if (ok && output_is_json(cli)) {
        output_json(json_pack("{ssso}", "name", name, "id", message_json_build_unsigned(id)));
    } else if (ok) {
        printf("deleted %s %s\n", noun, name);
    }
    return ok;
}

void admin_add_enum(struct table *table, const ProtobufCEnumDescriptor *type, int value)
{
    table_add_text(table, message_json_name_enum(type, value, &table->arena));
}

void admin_add_retention(struct table *table, const Flotilla__V1__Retention *retention)
{
    bool has_age = retention != NULL && retention->max_age_ms != 0;
    bool has_size = retention != NULL && retention->max_bytes != 0;
    if (!has_age && !has_size) {
        table_add_text(table, "all");
        return;
    }
    table_add_format(table, "%s%s%s",
                     has_age ? quantity_format_duration(retention->max_age_ms).text : "",
                     has_age && has_size ? "," : "",
                     has_size ? quantity_format_size(retention->max_bytes).text : "");
}

void admin_add_timing(struct table *table, const Flotilla__V1__Timing *timing)
{
    if (timing == NULL) {
        table_add_text(table, "");
        return;
    }
    table_add_format(
        table, "heartbeat %s, election %s to %s, drift %" PRIu32 " ppm (generation %" PRIu64 ")",
        quantity_format_duration(timing->heartbeat_ms).text,
        quantity_format_duration(timing->election_min_ms).text,
        quantity_format_duration(timing->election_max_ms).text, timing->max_drift_ppm,
        timing->generation);
}

static void add_damage(struct table *table, const Flotilla__V1__Alarm *alarm)
{
    struct buffer nodes = {0};
    for (size_t i = 0; i < alarm->n_damaged_nodes; i++) {
        buffer_append(&nodes, slice_from_text(i > 0 ? "," : ""));
        buffer_append(&nodes, slice_from_text(alarm->damaged_nodes[i]));
    }
    buffer_append_u8(&nodes, 0);
    const char *outcome = "no majority to mend it from";
    if (alarm->repair != FLOTILLA__V1__REPAIR__REPAIR_NO_MAJORITY) {
        outcome = alarm->repair == FLOTILLA__V1__REPAIR__REPAIR_MENDED ? "mended" : "rebuilding";
    }
    table_add_format(table, "damage was found in group %s on %s: %s (id %" PRIu64 ")", alarm->group,
                     (const char *)nodes.data, outcome, alarm->id);
    buffer_free(&nodes);
}

void admin_add_alarm(struct table *table, const Flotilla__V1__Alarm *alarm)
{
    if (alarm->kind == FLOTILLA__V1__ALARM_KIND__ALARM_KIND_DAMAGED) {
        add_damage(table, alarm);
    } else if (alarm->subject_case == FLOTILLA__V1__ALARM__SUBJECT_NODE) {
        table_add_format(table, "node %s is low on disk space (id %" PRIu64 ")", alarm->node,
                         alarm->id);
    } else if (alarm->subject_case == FLOTILLA__V1__ALARM__SUBJECT_GROUP &&
               alarm->kind == FLOTILLA__V1__ALARM_KIND__ALARM_KIND_OVERSIZED) {
        table_add_format(table, "shard %s is too large, and most of it is one unit", alarm->group);
    } else if (alarm->subject_case == FLOTILLA__V1__ALARM__SUBJECT_GROUP) {
        table_add_format(table, "group %s is over its quota (id %" PRIu64 ")", alarm->group,
                         alarm->id);
    } else {
        table_add_format(table, "id %" PRIu64, alarm->id);
    }
}

void admin_add_notes(struct table *table, const Flotilla__V1__Group *group, const char *first)
{
    const char *reshaping = message_json_name_enum(&flotilla__v1__reshaping__descriptor,
                                                   (int)group->reshaping, &table->arena);
    const char *possible[] = {
        first,
        group->fenced ? "fenced" : NULL,
        group->reshaping != FLOTILLA__V1__RESHAPING__RESHAPING_UNSPECIFIED ? reshaping : NULL,
        group->plan != NULL ? "changing" : NULL,
        group->placement != NULL && group->placement->manual ? "manual" : NULL,
        group->alarm != NULL ? "over-quota" : NULL,
        group->oversized ? "oversized" : NULL,
        group->damage != NULL && group->damage->repair != FLOTILLA__V1__REPAIR__REPAIR_MENDED
            ? "damaged"
            : NULL,
    };
    char *notes[COUNT_OF(possible)];
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(possible); i++) {
        if (possible[i] != NULL) {
            notes[count++] = (char *)possible[i];
        }
    }
    table_add_list(table, notes, count);
}

void admin_add_members(struct table *table, const Flotilla__V1__Group *group)
{
    const Flotilla__V1__GroupPlan *plan = group->plan;
    table_add_format(table_start_field(table, "generation"), "%" PRIu64 "%s", group->generation,
                     plan != NULL ? " (not reached yet)" : "");
    table_add_list(table_start_field(table, "voters"), group->voters, group->n_voters);
    if (group->n_learners > 0) {
        table_add_list(table_start_field(table, "learners"), group->learners, group->n_learners);
    }
    if (plan != NULL) {
        table_add_list(table_start_field(table, "planned voters"), plan->voters, plan->n_voters);
    }
    if (plan != NULL && plan->n_learners + group->n_learners > 0) {
        table_add_list(table_start_field(table, "planned learners"), plan->learners,
                       plan->n_learners);
    }
}

unsigned admin_get_percent(const Flotilla__V1__SnapshotProgress *snapshot)
{
    double share = (double)snapshot->received_bytes / (double)MAX(snapshot->total_bytes, 1);
    return (unsigned)(100 * MIN(share, 1.0));
}
