/* ListAlarms and ClearAlarm. */
#include "groups/routing/admin_alarms.h"

#include <inttypes.h>
#include <stdio.h>

#include "groups/routing/access/access.h"
#include "groups/routing/admin_group_views.h"
#include "groups/routing/admin_lookups.h"
#include "groups/routing/admin_node_views.h"
#include "groups/routing/admin_pages.h"
#include "groups/routing/admin_routes.h"
#include "groups/routing/admin_survey.h"
#include "groups/routing/catalog_call.h"

/* A page token is a node's id, or one of these and a group's name. */
enum { DAMAGE_TOKEN_MARK = '!', GROUP_TOKEN_MARK = '/' };

size_t alarms_collect(struct route_call *call, struct alarm_cursor *cursor,
                      Flotilla__V1__Alarm **alarms, size_t limit)
{
    const struct directory *directory = route_get_directory(call);
    size_t count = 0;
    bool is_past_damage = cursor->group_name[0] != '\0';
    bool is_past_nodes = is_past_damage || cursor->damaged_name[0] != '\0';
    for (const struct directory_node *node = directory_next_node(directory, cursor->node_id);
         node != NULL && !is_past_nodes && count < limit;
         node = directory_next_node(directory, node->id)) {
        Flotilla__V1__Alarm *alarm = admin_view_node_alarm(call, node);
        if (alarm != NULL) {
            alarms[count++] = alarm;
            cursor->node_id = node->id;
        }
    }
    for (const struct directory_group *group =
             directory_next_damaged_group(directory, cursor->damaged_name);
         group != NULL && !is_past_damage && count < limit;
         group = directory_next_damaged_group(directory, group->name)) {
        if (access_may_see_group(call, group->name)) {
            alarms[count++] = admin_view_damage_alarm(call, group);
        }
        cursor->damaged_name = group->name;
    }
    for (const struct directory_group *group =
             directory_next_alarmed_group(directory, cursor->group_name);
         group != NULL && count < limit;
         group = directory_next_alarmed_group(directory, group->name)) {
        if (access_may_see_group(call, group->name)) {
            alarms[count++] = admin_view_group_alarm(call, group);
            cursor->group_name = group->name;
        }
    }
    return count;
}

size_t alarms_count(const struct route_call *call)
{
    const struct directory *directory = route_get_directory(call);
    bool sees_all = access_may(call->router, call->caller, RIGHT_MONITOR, ACCESS_CLUSTER);
    size_t count = sees_all ? directory_count_alarmed_groups(directory) : 0;
    for (const struct directory_group *group = directory_next_alarmed_group(directory, "");
         group != NULL && !sees_all; group = directory_next_alarmed_group(directory, group->name)) {
        count += access_may_see_group(call, group->name);
    }
    for (const struct directory_group *group = directory_next_damaged_group(directory, "");
         group != NULL; group = directory_next_damaged_group(directory, group->name)) {
        count += access_may_see_group(call, group->name);
    }
    for (const struct directory_node *node = directory_next_node(directory, 0); node != NULL;
         node = directory_next_node(directory, node->id)) {
        count += admin_get_disk_alarm_id(call, node->id) != 0;
    }
    return count;
}

/* ---- Listing ---- */

static bool read_token(struct route_call *call, const char *token, struct alarm_cursor *cursor)
{
    *cursor = ALARM_CURSOR_START;
    const char *place = NULL;
    if (!page_read_token(call, token, &place)) {
        return false;
    }
    if (place[0] != GROUP_TOKEN_MARK && place[0] != DAMAGE_TOKEN_MARK) {
        return page_read_id(call, place, &cursor->node_id);
    }
    *(place[0] == GROUP_TOKEN_MARK ? &cursor->group_name : &cursor->damaged_name) = place + 1;
    return page_check_name(call, place + 1);
}

static char *make_token(struct route_call *call, struct alarm_cursor cursor)
{
    bool of_group = cursor.group_name[0] != '\0';
    const char *name = of_group ? cursor.group_name : cursor.damaged_name;
    if (name[0] == '\0') {
        return page_make_id_token(call, cursor.node_id);
    }
    size_t size = strlen(name) + 2;
    char *place = arena_bytes(call->arena, size);
    (void)snprintf(place, size, "%c%s", of_group ? GROUP_TOKEN_MARK : DAMAGE_TOKEN_MARK, name);
    return page_make_token(call, place);
}

void route_admin_list_alarms(struct route_call *call)
{
    const Flotilla__V1__ListAlarmsRequest *request = (const void *)call->request;
    struct alarm_cursor cursor;
    if (!read_token(call, request->page_token, &cursor) || !survey_prefer_current_catalog(call)) {
        return;
    }
    size_t limit = page_limit_items(request->page_size);
    Flotilla__V1__ListAlarmsResponse response = FLOTILLA__V1__LIST_ALARMS_RESPONSE__INIT;
    response.alarms = ARENA_ARRAY(call->arena, Flotilla__V1__Alarm *, limit);
    response.n_alarms = alarms_collect(call, &cursor, response.alarms, limit);
    struct alarm_cursor beyond = cursor;
    Flotilla__V1__Alarm *next = NULL;
    if (alarms_collect(call, &beyond, &next, 1) > 0) {
        response.next_page_token = make_token(call, cursor);
    }
    response.stale = call->catalog_stale;
    route_succeed(call, &response.base);
}

/* ---- Clearing ---- */

struct clearing {
    struct route_call *call;
    Flotilla__Disk__V1__CatalogCommand__ClearAlarm command;
};

static uint64_t get_present_id(const struct clearing *clearing)
{
    if (clearing->command.node_id != 0) {
        return admin_get_disk_alarm_id(clearing->call, clearing->command.node_id);
    }
    const struct directory_group *group =
        directory_get_group(route_get_directory(clearing->call), clearing->command.group_id);
    if (group != NULL && group->damage != NULL &&
        group->damage->alarm_id == clearing->command.alarm_id) {
        return group->damage->alarm_id;
    }
    return group != NULL ? group->alarm_id : 0;
}

static bool is_gone(void *context)
{
    const struct clearing *clearing = context;
    return get_present_id(clearing) != clearing->command.alarm_id;
}

static void answer_clearing(void *context, bool gone)
{
    const struct clearing *clearing = context;
    Flotilla__V1__ClearAlarmResponse response = FLOTILLA__V1__CLEAR_ALARM_RESPONSE__INIT;
    response.cleared = gone;
    route_succeed(clearing->call, &response.base);
}

static void take_commit(void *context, const Flotilla__Disk__V1__CatalogResult *result,
                        struct position position)
{
    (void)result;
    (void)position;
    const struct clearing *clearing = context;
    catalog_call_await(clearing->call, clearing->call->deadline_ms, is_gone, answer_clearing,
                       context);
}

/* False means that the call was taken over. */
static bool find_subject(struct route_call *call,
                         Flotilla__Disk__V1__CatalogCommand__ClearAlarm *command)
{
    const Flotilla__V1__ClearAlarmRequest *request = (const void *)call->request;
    if (request->subject_case == FLOTILLA__V1__CLEAR_ALARM_REQUEST__SUBJECT_GROUP) {
        struct group_expectation expected = {.lineage = request->expected_lineage};
        const struct directory_group *group = admin_find_group(call, request->group, expected);
        if (group != NULL) {
            command->group_id = group->id;
        }
        return group != NULL;
    }
    if (request->subject_case != FLOTILLA__V1__CLEAR_ALARM_REQUEST__SUBJECT_NODE ||
        request->expected_lineage != NULL) {
        route_refuse(call, REASON_INVALID_ARGUMENT,
                     "name the alarm's node or its group, and a lineage only with a group");
        return false;
    }
    const struct directory_node *node = admin_find_node(call, request->node, 0);
    if (node == NULL) {
        return false;
    }
    command->node_id = node->id;
    return catalog_call_prefer_heartbeats(call);
}

void route_admin_clear_alarm(struct route_call *call)
{
    const Flotilla__V1__ClearAlarmRequest *request = (const void *)call->request;
    if (request->id == 0) {
        route_refuse(call, REASON_INVALID_ARGUMENT,
                     "there is no id; list the alarms to see theirs");
        return;
    }
    struct clearing *clearing = ARENA_NEW(call->arena, struct clearing);
    *clearing = (struct clearing){call, FLOTILLA__DISK__V1__CATALOG_COMMAND__CLEAR_ALARM__INIT};
    clearing->command.alarm_id = request->id;
    if (!admin_check_cluster(call, request->expected_cluster_id) ||
        !find_subject(call, &clearing->command)) {
        return;
    }
    if (is_gone(clearing)) {
        route_refuse(call, REASON_PRECONDITION_FAILED,
                     "it has no alarm %" PRIu64 " now; list the alarms again", request->id);
        return;
    }
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_CLEAR_ALARM;
    command.clear_alarm = &clearing->command;
    catalog_call_submit(call, &command, take_commit, clearing);
}
