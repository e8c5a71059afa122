/* A catalog machine under test, what it has announced, and short ways to send it commands. */
#pragma once

#include "base/message.h"
#include "base/vector.h"
#include "groups/machines/catalog/catalog.h"
#include "tests/support/unit.h"
#include "tests/unit/machines/machine_fixture.h"

typedef Flotilla__Disk__V1__CatalogChange Change;
typedef Flotilla__Disk__V1__CatalogCommand Command;
typedef Flotilla__Disk__V1__CatalogGroup Group;
typedef Flotilla__Disk__V1__CatalogNode Node;
typedef Flotilla__Disk__V1__Configuration Configuration;
typedef Flotilla__Disk__V1__GroupSpec GroupSpec;
typedef Flotilla__Disk__V1__KeyspaceSpec KeyspaceSpec;

#define WHAT(name) FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_##name
#define ACTION(name) FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_##name
#define STATE(name) FLOTILLA__DISK__V1__NODE_STATE__NODE_STATE_##name
#define CHANGE(name) FLOTILLA__DISK__V1__MEMBER_CHANGE__MEMBER_CHANGE_##name

/* NEW(catalog, timing) is an empty Timing. */
#define NEW(catalog, name) \
    message_create(&flotilla__disk__v1__##name##__descriptor, &(catalog)->arena)

/* COMMAND(DENY_NODE, .deny_node = &deny) */
#define COMMAND(action, ...)                                                                      \
    ((Command){.base = PROTOBUF_C_MESSAGE_INIT(&flotilla__disk__v1__catalog_command__descriptor), \
               .action_case = ACTION(action),                                                     \
               __VA_ARGS__})

enum { CLUSTER_ID = 77, DEFAULT_SHARD_ID = 2, MAX_KEPT_ID = 300 };

struct catalog {
    struct machine_fixture *fixture;
    struct arena arena;

    /* For the next commands; a test may set them. */
    uint64_t silent_node_id;
    uint64_t other_silent_node_id;
    const char *request_id;
    uint64_t next_seed;

    /* Of the last command or opening. */
    struct slice last_command;
    VECTOR(Change *) changes;
    size_t notice_count;
    Flotilla__Disk__V1__CatalogResult *result;

    /* The latest that were announced, by id. A removed group is NULL. */
    Node *nodes[MAX_KEPT_ID];
    Group *groups[MAX_KEPT_ID];
    Flotilla__Disk__V1__CatalogHeader *header;
    Flotilla__Disk__V1__CatalogApplicants *applicants;
};

/* Founder i is make_node("ni", i). */
struct catalog *found(size_t founder_count);
void reopen(struct catalog *catalog);
/* Rewrites the stored header, and reopens. */
void pretend_group_count(struct catalog *catalog, uint64_t count);
void destroy(struct catalog *catalog);

/* `key` gives its pin and its incarnation. It follows version 1. */
Node *make_node(struct catalog *catalog, const char *name, uint64_t key);
ProtobufCBinaryData make_pin(struct catalog *catalog, uint64_t key);

enum reason apply_bytes(struct catalog *catalog, struct slice body);
enum reason apply(struct catalog *catalog, Command command);

/* Also checks that a refusal leaves the state as it was, and that a repeat of a success does. */
enum reason apply_checked(struct catalog *catalog, Command command);

#define assert_message_has(catalog, text) \
    assert_non_null(strstr((catalog)->fixture->result.status.message, text))

GroupSpec *make_group_spec(struct catalog *catalog, uint32_t replicas);
/* Ordered if `hashed_shards` is zero. */
KeyspaceSpec *make_keyspace_spec(struct catalog *catalog, uint32_t hashed_shards);
enum reason create_group(struct catalog *catalog, char *name, GroupSpec *spec);
enum reason create_keyspace(struct catalog *catalog, char *name, KeyspaceSpec *spec);
enum reason remove_group(struct catalog *catalog, uint64_t id);

/* With a voter on each node whose id is a digit of `voters`. Returns the group's id. */
uint64_t create_group_on(struct catalog *catalog, char *name, const char *voters);

/* `to_node_id` is for a move. */
enum reason change_members(struct catalog *catalog, uint64_t group_id,
                           Flotilla__Disk__V1__MemberChange change, uint64_t node_id,
                           uint64_t to_node_id);
enum reason update_node(struct catalog *catalog, Node *node);
/* Of the latest record, for a test to change. */
Node *copy_node(struct catalog *catalog, uint64_t id);

/* What the group's leader would report once it has reached the plan. */
Configuration *make_reached(struct catalog *catalog, uint64_t group_id);
enum reason record(struct catalog *catalog, uint64_t group_id, Configuration *committed);
void reach_plan(struct catalog *catalog, uint64_t group_id);

/* Of the shard's present range. The child's id is catalog->result->id. */
Flotilla__Disk__V1__CatalogCommand__BeginSplit *make_split(struct catalog *catalog,
                                                           uint64_t group_id, const char *at);
enum reason begin_split(struct catalog *catalog, uint64_t group_id, const char *at);
enum reason begin_merge(struct catalog *catalog, uint64_t donor_id, uint64_t keeper_id);
enum reason end_reshaping(struct catalog *catalog, uint64_t group_id, uint64_t reshaping_id,
                          bool aborted);
enum reason set_boundary(struct catalog *catalog, uint64_t group_id, bool fixed);
enum reason remove_keyspace(struct catalog *catalog, uint64_t id);

/* Such as "1 2 (4)": the planned nodes in order of id, with learners in brackets. */
const char *describe_plan(struct catalog *catalog, uint64_t group_id);
#define assert_plan(catalog, group_id, text) \
    assert_string_equal(describe_plan(catalog, group_id), text)
