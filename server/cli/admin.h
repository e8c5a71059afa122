/* What the commands on the Admin service share. */
#pragma once

#include "flotilla/v1/admin.pb-c.h"
#include "server/cli/command.h"
#include "server/cli/preconditions.h"
#include "server/cli/table.h"

extern const struct method admin_get_group_method;
extern const struct method admin_get_keyspace_method;
extern const struct method admin_list_nodes_method;

/* Of cli->words[0]. Returns NULL, or a reply that has its `group`. */
const Flotilla__V1__GetGroupResponse *admin_get_group(struct cli *cli);

/* Likewise. Returns NULL, or the keyspace. */
const Flotilla__V1__Keyspace *admin_get_keyspace(struct cli *cli);

/* Warns that the catalog had no quorum. */
void admin_note_stale(bool is_stale);

/* Warns that what was created had no quorum yet. */
void admin_note_ready(bool is_ready);

/* Lists a call whose reply has `stale` and the repeated field `items_field`: every page of it, if
 * its request has `page_token`. */
struct listing {
    struct method method;
    const char *items_field;
    const char *titles;
    void (*add_row)(struct table *table, const void *item);
};
bool admin_list(struct cli *cli, const struct listing *listing, ProtobufCMessage *request);

/* Calls a method that deletes cli->words[0]. If that holds data it asks on a terminal, and calls
 * again with `confirm` set. The request needs its `expected_id`, so that a retry spares a namesake.
 */
bool admin_delete(struct cli *cli, const char *noun, const struct method *method,
                  ProtobufCMessage *request);

struct delete_options {
    bool yes;
    struct preconditions expected;
};

/* clang-format off */
#define YES_FLAG                                                                   \
    {"yes", FLAG_SWITCH, offsetof(struct delete_options, yes), NULL,               \
     "Do not ask, whatever it holds", .letter = 'y'}
/* clang-format on */

void admin_add_enum(struct table *table, const ProtobufCEnumDescriptor *type, int value);
void admin_add_retention(struct table *table, const Flotilla__V1__Retention *retention);
void admin_add_timing(struct table *table, const Flotilla__V1__Timing *timing);
void admin_add_alarm(struct table *table, const Flotilla__V1__Alarm *alarm);

/* One cell of words such as `changing` and `splitting`, after `first` unless that is NULL. */
void admin_add_notes(struct table *table, const Flotilla__V1__Group *group, const char *first);

/* Whole rows of names and values: the generation, the members, and those of a pending plan. */
void admin_add_members(struct table *table, const Flotilla__V1__Group *group);

unsigned admin_get_percent(const Flotilla__V1__SnapshotProgress *snapshot);
