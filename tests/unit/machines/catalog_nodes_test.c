/* Shows how nodes join the catalog, change, and leave it. */
#include "tests/unit/machines/catalog_fixture.h"

enum { PLAINLY = 0, FORCE = 1, SHRINK = 2 };

static enum reason ask_admission(struct catalog *catalog, Node *node, bool needs_approval)
{
    Flotilla__Disk__V1__CatalogCommand__AdmitNode *admit =
        NEW(catalog, catalog_command__admit_node);
    admit->node = node;
    admit->needs_approval = needs_approval;
    return apply_checked(catalog, COMMAND(ADMIT_NODE, .admit_node = admit));
}

static enum reason admit(struct catalog *catalog, const char *name, uint64_t key)
{
    return ask_admission(catalog, make_node(catalog, name, key), false);
}

static enum reason decide(struct catalog *catalog, char *name, uint64_t key, bool approve)
{
    Flotilla__Disk__V1__CatalogCommand__DecideApplicant *decision =
        NEW(catalog, catalog_command__decide_applicant);
    decision->name = name;
    decision->pin = make_pin(catalog, key);
    decision->approve = approve;
    return apply_checked(catalog, COMMAND(DECIDE_APPLICANT, .decide_applicant = decision));
}

static enum reason deny(struct catalog *catalog, uint64_t id, unsigned how)
{
    Flotilla__Disk__V1__CatalogCommand__DenyNode *denial = NEW(catalog, catalog_command__deny_node);
    denial->node_id = id;
    denial->force = how == FORCE;
    return apply_checked(catalog, COMMAND(DENY_NODE, .deny_node = denial));
}

static enum reason reopen_slot(struct catalog *catalog, uint64_t id)
{
    return apply_checked(catalog, COMMAND(REOPEN_SLOT_NODE_ID, .reopen_slot_node_id = id));
}

static Command make_removal(struct catalog *catalog, uint64_t id, unsigned how)
{
    Flotilla__Disk__V1__CatalogCommand__RemoveNode *removal =
        NEW(catalog, catalog_command__remove_node);
    removal->node_id = id;
    removal->force = (how & FORCE) != 0;
    removal->shrink = (how & SHRINK) != 0;
    return COMMAND(REMOVE_NODE, .remove_node = removal);
}

static enum reason remove_node(struct catalog *catalog, uint64_t id, unsigned how)
{
    return apply_checked(catalog, make_removal(catalog, id, how));
}

static enum reason raise_version(struct catalog *catalog, uint32_t version)
{
    return apply_checked(catalog, COMMAND(RAISE_VERSION, .raise_version = version));
}

static enum reason announce_version(struct catalog *catalog, uint64_t id, uint32_t version)
{
    Node *node = copy_node(catalog, id);
    node->abilities->payload_version = version;
    return update_node(catalog, node);
}

static void reach_all_plans(struct catalog *catalog)
{
    for (uint64_t id = 1; catalog->groups[id] != NULL; id++) {
        reach_plan(catalog, id);
    }
}

static void newcomers_vote_in_the_catalog_until_it_has_three_voters(void **state)
{
    (void)state;
    struct catalog *catalog = found(1);
    assert_int_equal(admit(catalog, "b", 20), REASON_OK);
    assert_int_equal(admit(catalog, "c", 30), REASON_OK);
    assert_int_equal(admit(catalog, "d", 40), REASON_OK);
    assert_plan(catalog, CATALOG_GROUP_ID, "1 2 3 (4)");
    assert_plan(catalog, DEFAULT_SHARD_ID, "1");

    assert_int_equal(admit(catalog, "c", 30), REASON_OK);
    assert_true(catalog->result->id == 3 && catalog->result->already_existed);
    destroy(catalog);
}

static void a_second_node_that_never_started_can_be_replaced(void **state)
{
    (void)state;
    struct catalog *catalog = found(1);
    assert_int_equal(admit(catalog, "b", 20), REASON_OK);
    assert_int_equal(deny(catalog, 2, PLAINLY), REASON_PRECONDITION_FAILED);
    catalog->silent_node_id = 2;
    assert_int_equal(admit(catalog, "b", 21), REASON_OK);
    assert_plan(catalog, CATALOG_GROUP_ID, "1 3");
    destroy(catalog);
}

static void a_creation_can_be_repeated_after_its_nodes_have_left(void **state)
{
    (void)state;
    struct catalog *catalog = found(3);
    uint64_t id = create_group_on(catalog, "named", "123");
    assert_int_equal(create_group(catalog, "counted", make_group_spec(catalog, 3)), REASON_OK);
    assert_int_equal(remove_node(catalog, 3, SHRINK), REASON_OK);
    assert_int_equal(create_group_on(catalog, "named", "123"), id);
    assert_int_equal(create_group(catalog, "counted", make_group_spec(catalog, 3)), REASON_OK);
    assert_int_equal(create_group(catalog, "new", make_group_spec(catalog, 3)),
                     REASON_INVALID_ARGUMENT);
    destroy(catalog);
}

static void a_live_name_a_taken_key_and_nonsense_are_refused(void **state)
{
    (void)state;
    struct catalog *catalog = found(3);
    assert_int_equal(admit(catalog, "n2", 20), REASON_ALREADY_EXISTS);
    assert_int_equal(admit(catalog, "n4", 2), REASON_PERMISSION_DENIED);
    assert_message_has(catalog, "'n2'");
    assert_int_equal(admit(catalog, "n 4", 40), REASON_INVALID_ARGUMENT);
    assert_int_equal(ask_admission(catalog, NULL, false), REASON_INVALID_ARGUMENT);

    Node *bad[4];
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        bad[i] = make_node(catalog, "n4", 40);
    }
    bad[0]->n_pins = 0;
    bad[1]->pins[0].len--;
    bad[2]->abilities = NULL;
    bad[3]->zone = ARENA_ARRAY(&catalog->arena, char, CATALOG_MAX_TEXT_BYTES + 2);
    memset(bad[3]->zone, 'z', CATALOG_MAX_TEXT_BYTES + 1);
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_int_equal(ask_admission(catalog, bad[i], false), REASON_INVALID_ARGUMENT);
    }
    destroy(catalog);
}

static void a_full_cluster_takes_only_replacements(void **state)
{
    (void)state;
    struct catalog *catalog = found(LIMIT_NODES);
    assert_int_equal(admit(catalog, "more", 1000), REASON_NO_SPACE);
    catalog->silent_node_id = 9;
    assert_int_equal(admit(catalog, "n9", 1000), REASON_OK);
    assert_int_equal(catalog->result->id, LIMIT_NODES + 1);
    destroy(catalog);
}

static void a_fresh_directory_takes_a_silent_nodes_place_in_every_plan(void **state)
{
    (void)state;
    struct catalog *catalog = found(3);
    uint64_t id = create_group_on(catalog, "g", "1");
    assert_int_equal(change_members(catalog, id, CHANGE(ADD_LEARNER), 3, 0), REASON_OK);
    reach_plan(catalog, id);
    catalog->silent_node_id = 3;
    Node *old_key = make_node(catalog, "n3", 3);
    old_key->incarnation = 33;
    assert_int_equal(ask_admission(catalog, old_key, false), REASON_PERMISSION_DENIED);

    assert_int_equal(admit(catalog, "n3", 30), REASON_OK);
    assert_int_equal(catalog->nodes[3]->state, STATE(RETIRED));
    assert_plan(catalog, CATALOG_GROUP_ID, "1 2 4");
    assert_plan(catalog, DEFAULT_SHARD_ID, "1 2 4");
    assert_plan(catalog, id, "1 (4)");

    /* The old directory turns up again. */
    catalog->silent_node_id = 4;
    assert_int_equal(admit(catalog, "n3", 3), REASON_PERMISSION_DENIED);
    assert_int_equal(admit(catalog, "other", 3), REASON_PERMISSION_DENIED);
    assert_message_has(catalog, "never admitted again");
    destroy(catalog);
}

static void a_silent_node_is_not_replaced_while_a_group_may_need_it(void **state)
{
    (void)state;
    struct catalog *catalog = found(3);
    catalog->silent_node_id = 3;
    catalog->other_silent_node_id = 2;
    assert_int_equal(admit(catalog, "n3", 30), REASON_NO_QUORUM);

    /* The replica may have arrived without the catalog having heard of it. */
    catalog->silent_node_id = catalog->other_silent_node_id = 0;
    uint64_t id = create_group_on(catalog, "moving", "1");
    assert_int_equal(change_members(catalog, id, CHANGE(MOVE), 1, 3), REASON_OK);
    catalog->silent_node_id = 3;
    assert_int_equal(admit(catalog, "n3", 30), REASON_NO_QUORUM);
    assert_message_has(catalog, "'moving'");
    assert_message_has(catalog, "by force");

    /* Calling the move off proves nothing until the group has confirmed it. */
    assert_int_equal(change_members(catalog, id, CHANGE(MOVE), 3, 1), REASON_OK);
    assert_int_equal(admit(catalog, "n3", 30), REASON_NO_QUORUM);
    reach_plan(catalog, id);
    assert_int_equal(admit(catalog, "n3", 30), REASON_OK);
    destroy(catalog);
}

static void an_applicant_waits_for_a_decision_on_its_name_and_pin(void **state)
{
    (void)state;
    struct catalog *catalog = found(3);
    Node *wanted = make_node(catalog, "n4", 40);
    Node *stranger = make_node(catalog, "n4", 41);
    assert_int_equal(ask_admission(catalog, wanted, true), REASON_OK);
    assert_int_equal(ask_admission(catalog, stranger, true), REASON_OK);
    assert_true(catalog->result->awaits_approval);
    reopen(catalog);
    assert_int_equal(catalog->applicants->n_applicants, 2);
    assert_string_equal(catalog->applicants->applicants[0]->peer_address, "n4");

    assert_int_equal(decide(catalog, "n5", 40, true), REASON_NOT_FOUND);
    assert_int_equal(decide(catalog, "n4", 40, true), REASON_OK);
    assert_int_equal(ask_admission(catalog, stranger, true), REASON_OK);
    assert_true(catalog->result->awaits_approval);
    assert_int_equal(decide(catalog, "n4", 41, false), REASON_OK);
    assert_int_equal(decide(catalog, "n4", 41, false), REASON_OK);
    assert_int_equal(ask_admission(catalog, stranger, false), REASON_PERMISSION_DENIED);

    assert_int_equal(ask_admission(catalog, wanted, true), REASON_OK);
    assert_true(catalog->result->id == 4 && !catalog->result->awaits_approval);
    assert_int_equal(catalog->applicants->n_applicants, 0);
    assert_int_equal(decide(catalog, "n4", 40, true), REASON_OK);
    assert_int_equal(decide(catalog, "n4", 40, false), REASON_NOT_FOUND);
    destroy(catalog);
}

static void the_list_of_applicants_is_bounded(void **state)
{
    (void)state;
    struct catalog *catalog = found(1);
    for (uint64_t i = 0; i < CATALOG_MAX_APPLICANTS; i++) {
        assert_int_equal(ask_admission(catalog, make_node(catalog, "a", 100 + i), true), REASON_OK);
    }
    assert_int_equal(ask_admission(catalog, make_node(catalog, "b", 99), true), REASON_OVERLOADED);
    assert_int_equal(decide(catalog, "a", 100, false), REASON_OK);
    assert_int_equal(ask_admission(catalog, make_node(catalog, "b", 99), true), REASON_OK);
    destroy(catalog);
}

static void a_rotated_key_is_retired_and_a_late_update_undoes_nothing(void **state)
{
    (void)state;
    struct catalog *catalog = found(3);
    Node *late = copy_node(catalog, 1);
    late->zone = "west";

    Node *node = copy_node(catalog, 1);
    node->pins = (ProtobufCBinaryData[]){make_pin(catalog, 1), make_pin(catalog, 2)};
    node->n_pins = 2;
    assert_int_equal(update_node(catalog, node), REASON_PERMISSION_DENIED);
    node->pins[1] = make_pin(catalog, 10);
    assert_int_equal(update_node(catalog, node), REASON_OK);
    assert_int_equal(update_node(catalog, node), REASON_OK);
    assert_int_equal(update_node(catalog, late), REASON_PRECONDITION_FAILED);

    node = copy_node(catalog, 1);
    node->pins++;
    node->n_pins--;
    node->peer_address = "elsewhere";
    assert_int_equal(update_node(catalog, node), REASON_OK);
    assert_string_equal(catalog->nodes[1]->peer_address, "elsewhere");
    late->revision = catalog->nodes[1]->revision;
    assert_int_equal(update_node(catalog, late), REASON_PERMISSION_DENIED);
    destroy(catalog);
}

static void a_denied_slot_is_closed_until_it_is_reopened_and_its_key_for_good(void **state)
{
    (void)state;
    struct catalog *catalog = found(3);
    assert_int_equal(deny(catalog, 3, PLAINLY), REASON_OK);
    assert_int_equal(admit(catalog, "n3", 3), REASON_PERMISSION_DENIED);
    assert_int_equal(admit(catalog, "n3", 30), REASON_PERMISSION_DENIED);
    assert_message_has(catalog, "slot is closed");
    assert_int_equal(announce_version(catalog, 3, 2), REASON_PERMISSION_DENIED);
    assert_int_equal(create_group(catalog, "g", make_group_spec(catalog, 0)), REASON_OK);
    uint64_t id = catalog->result->id;
    assert_plan(catalog, id, "1 2");
    assert_int_equal(change_members(catalog, id, CHANGE(ADD_LEARNER), 3, 0),
                     REASON_PRECONDITION_FAILED);

    assert_int_equal(reopen_slot(catalog, 3), REASON_OK);
    assert_int_equal(admit(catalog, "n3", 3), REASON_PERMISSION_DENIED);
    assert_int_equal(admit(catalog, "n3", 30), REASON_OK);
    assert_plan(catalog, DEFAULT_SHARD_ID, "1 2 4");
    assert_int_equal(deny(catalog, 3, FORCE), REASON_PRECONDITION_FAILED);
    assert_int_equal(deny(catalog, 5, FORCE), REASON_NOT_FOUND);
    destroy(catalog);
}

static void only_force_denies_a_node_that_a_quorum_needs(void **state)
{
    (void)state;
    struct catalog *catalog = found(3);
    catalog->silent_node_id = 2;
    assert_int_equal(deny(catalog, 3, PLAINLY), REASON_PRECONDITION_FAILED);
    assert_int_equal(deny(catalog, 3, FORCE), REASON_OK);
    assert_true(catalog->nodes[3]->denied);
    destroy(catalog);
}

static void a_quorum_may_need_a_learner_whose_promotion_is_not_reported_yet(void **state)
{
    (void)state;
    struct catalog *catalog = found(5);
    uint64_t id = create_group_on(catalog, "g", "123");
    assert_int_equal(change_members(catalog, id,
                                    FLOTILLA__DISK__V1__MEMBER_CHANGE__MEMBER_CHANGE_ADD_LEARNER, 4,
                                    0),
                     REASON_OK);
    reach_plan(catalog, id);
    assert_int_equal(
        change_members(catalog, id, FLOTILLA__DISK__V1__MEMBER_CHANGE__MEMBER_CHANGE_PROMOTE, 4, 0),
        REASON_OK);
    assert_int_equal(
        change_members(catalog, id, FLOTILLA__DISK__V1__MEMBER_CHANGE__MEMBER_CHANGE_REMOVE, 3, 0),
        REASON_OK);

    /* Nodes 1 and 2 are a majority before the change and after it, but not of all four. */
    catalog->silent_node_id = 3;
    assert_int_equal(deny(catalog, 4, PLAINLY), REASON_PRECONDITION_FAILED);
    assert_message_has(catalog, "'g'");
    reach_plan(catalog, id);
    assert_int_equal(deny(catalog, 4, PLAINLY), REASON_OK);
    destroy(catalog);
}

static void a_removed_nodes_slot_stays_closed_if_it_was_denied(void **state)
{
    (void)state;
    struct catalog *catalog = found(4);
    assert_int_equal(deny(catalog, 4, PLAINLY), REASON_OK);
    assert_int_equal(remove_node(catalog, 4, FORCE), REASON_OK);
    assert_int_equal(admit(catalog, "n4", 40), REASON_PERMISSION_DENIED);
    assert_int_equal(reopen_slot(catalog, 4), REASON_OK);
    assert_int_equal(admit(catalog, "n4", 40), REASON_OK);
    destroy(catalog);
}

static void a_denial_outlasts_the_retirement_of_a_leaving_node(void **state)
{
    (void)state;
    struct catalog *catalog = found(4);
    assert_int_equal(remove_node(catalog, 3, PLAINLY), REASON_OK);
    assert_int_equal(catalog->nodes[3]->state, STATE(LEAVING));
    assert_int_equal(deny(catalog, 3, FORCE), REASON_OK);
    reach_all_plans(catalog);
    assert_int_equal(catalog->nodes[3]->state, STATE(RETIRED));
    assert_int_equal(admit(catalog, "n3", 30), REASON_PERMISSION_DENIED);
    destroy(catalog);
}

static void a_leaving_node_is_retired_once_no_group_needs_it(void **state)
{
    (void)state;
    struct catalog *catalog = found(3);
    uint64_t id = create_group_on(catalog, "g", "1");
    assert_int_equal(remove_node(catalog, 1, PLAINLY), REASON_PRECONDITION_FAILED);
    assert_message_has(catalog, "add a node");
    assert_int_equal(admit(catalog, "n4", 4), REASON_OK);
    reach_all_plans(catalog);

    assert_int_equal(remove_node(catalog, 1, PLAINLY), REASON_OK);
    assert_plan(catalog, CATALOG_GROUP_ID, "(1) 2 3 4");
    assert_plan(catalog, DEFAULT_SHARD_ID, "2 3 4");
    assert_int_equal(change_members(catalog, CATALOG_GROUP_ID, CHANGE(PROMOTE), 1, 0),
                     REASON_PRECONDITION_FAILED);
    assert_int_equal(create_group(catalog, "later", make_group_spec(catalog, 3)), REASON_OK);
    assert_plan(catalog, catalog->result->id, "2 3 4");

    reach_plan(catalog, DEFAULT_SHARD_ID);
    reach_plan(catalog, CATALOG_GROUP_ID);
    assert_int_equal(catalog->nodes[1]->state, STATE(LEAVING));
    assert_int_equal(remove_group(catalog, id), REASON_OK);
    assert_int_equal(catalog->nodes[1]->state, STATE(RETIRED));
    assert_plan(catalog, CATALOG_GROUP_ID, "2 3 4");

    assert_int_equal(remove_node(catalog, 1, FORCE), REASON_OK);
    assert_int_equal(admit(catalog, "n1", 1), REASON_PERMISSION_DENIED);
    assert_int_equal(admit(catalog, "n1", 10), REASON_OK);
    destroy(catalog);
}

static void a_leaving_node_waits_for_its_catalog_vote_and_for_leaders_on_older_plans(void **state)
{
    (void)state;
    struct catalog *catalog = found(3);
    assert_int_equal(admit(catalog, "n4", 4), REASON_OK);
    assert_int_equal(admit(catalog, "n5", 5), REASON_OK);
    uint64_t id = create_group_on(catalog, "g", "2");
    assert_int_equal(change_members(catalog, id, CHANGE(MOVE), 2, 5), REASON_OK);
    assert_int_equal(remove_node(catalog, 5, PLAINLY), REASON_OK);
    reach_plan(catalog, CATALOG_GROUP_ID);
    assert_int_equal(catalog->nodes[5]->state, STATE(LEAVING));
    reach_plan(catalog, id);
    assert_int_equal(catalog->nodes[5]->state, STATE(RETIRED));

    assert_int_equal(remove_node(catalog, 1, PLAINLY), REASON_OK);
    reach_plan(catalog, DEFAULT_SHARD_ID);
    reach_plan(catalog, id);
    assert_int_equal(catalog->nodes[1]->state, STATE(LEAVING));
    reach_plan(catalog, CATALOG_GROUP_ID);
    assert_int_equal(catalog->nodes[1]->state, STATE(RETIRED));
    destroy(catalog);
}

static void replicas_go_to_fitting_nodes_by_zone_and_then_by_load(void **state)
{
    (void)state;
    struct catalog *catalog = found(3);
    for (uint64_t id = 4; id <= 8; id++) {
        char name[] = {'n', (char)('0' + id), '\0'};
        Node *node = make_node(catalog, name, id);
        node->zone = id == 4 ? "" : "far";
        node->abilities->max_snapshot_bytes = id == 6 ? 10 : 0;
        assert_int_equal(ask_admission(catalog, node, false), REASON_OK);
    }
    Flotilla__Disk__V1__CatalogCommand__GroupSize *sizes[3];
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        char name[] = {(char)('a' + i), '\0'};
        sizes[i] = NEW(catalog, catalog_command__group_size);
        sizes[i]->group_id = create_group_on(catalog, name, "123");
        sizes[i]->bytes = 11;
    }
    catalog->silent_node_id = 5;
    Command removal = make_removal(catalog, 1, PLAINLY);
    removal.remove_node->sizes = sizes;
    removal.remove_node->n_sizes = COUNT_OF(sizes);
    assert_int_equal(apply_checked(catalog, removal), REASON_OK);
    assert_plan(catalog, DEFAULT_SHARD_ID, "2 3 6");
    assert_plan(catalog, sizes[0]->group_id, "2 3 7");
    assert_plan(catalog, sizes[1]->group_id, "2 3 8");
    assert_plan(catalog, sizes[2]->group_id, "2 3 7");
    destroy(catalog);
}

static void groups_shrink_only_when_told_and_keep_a_live_quorum(void **state)
{
    (void)state;
    struct catalog *catalog = found(3);
    catalog->silent_node_id = 2;
    assert_int_equal(remove_node(catalog, 3, SHRINK), REASON_PRECONDITION_FAILED);
    catalog->silent_node_id = 0;
    assert_int_equal(remove_node(catalog, 3, SHRINK), REASON_OK);
    assert_plan(catalog, DEFAULT_SHARD_ID, "1 2");
    assert_int_equal(remove_node(catalog, 2, SHRINK), REASON_OK);
    assert_int_equal(remove_node(catalog, 1, SHRINK), REASON_PRECONDITION_FAILED);
    assert_message_has(catalog, "no voter");
    assert_int_equal(remove_node(catalog, 4, SHRINK), REASON_NOT_FOUND);
    destroy(catalog);
}

static void force_retires_at_once_but_gives_a_group_up_only_after_a_denial(void **state)
{
    (void)state;
    struct catalog *catalog = found(5);
    create_group_on(catalog, "only", "4");
    catalog->silent_node_id = 5;
    assert_int_equal(remove_node(catalog, 5, FORCE | SHRINK), REASON_OK);
    assert_int_equal(catalog->nodes[5]->state, STATE(RETIRED));
    assert_plan(catalog, CATALOG_GROUP_ID, "1 2 3 4");
    reach_all_plans(catalog);

    catalog->silent_node_id = 4;
    assert_int_equal(remove_node(catalog, 4, FORCE | SHRINK), REASON_PRECONDITION_FAILED);
    assert_message_has(catalog, "'only'");
    assert_int_equal(deny(catalog, 4, FORCE), REASON_OK);
    assert_int_equal(remove_node(catalog, 4, FORCE | SHRINK), REASON_OK);
    assert_int_equal(catalog->nodes[4]->state, STATE(RETIRED));
    destroy(catalog);
}

static void the_version_rises_once_every_node_can_follow_and_never_falls(void **state)
{
    (void)state;
    struct catalog *catalog = found(3);
    assert_int_equal(announce_version(catalog, 1, 2), REASON_OK);
    assert_int_equal(announce_version(catalog, 2, 2), REASON_OK);
    assert_int_equal(raise_version(catalog, 2), REASON_PRECONDITION_FAILED);
    assert_message_has(catalog, "'n3'");

    assert_int_equal(remove_node(catalog, 3, FORCE | SHRINK), REASON_OK);
    assert_int_equal(announce_version(catalog, 2, 1), REASON_OK);
    assert_int_equal(raise_version(catalog, 2), REASON_PRECONDITION_FAILED);
    assert_int_equal(announce_version(catalog, 2, 3), REASON_OK);
    assert_int_equal(raise_version(catalog, 2), REASON_OK);
    assert_int_equal(catalog->header->cluster_version, 2);

    reopen(catalog);
    assert_int_equal(raise_version(catalog, 1), REASON_PRECONDITION_FAILED);
    assert_int_equal(announce_version(catalog, 2, 1), REASON_VERSION_UNSUPPORTED);
    assert_int_equal(admit(catalog, "old", 40), REASON_VERSION_UNSUPPORTED);
    destroy(catalog);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(newcomers_vote_in_the_catalog_until_it_has_three_voters),
        cmocka_unit_test(a_second_node_that_never_started_can_be_replaced),
        cmocka_unit_test(a_creation_can_be_repeated_after_its_nodes_have_left),
        cmocka_unit_test(a_live_name_a_taken_key_and_nonsense_are_refused),
        cmocka_unit_test(a_full_cluster_takes_only_replacements),
        cmocka_unit_test(a_fresh_directory_takes_a_silent_nodes_place_in_every_plan),
        cmocka_unit_test(a_silent_node_is_not_replaced_while_a_group_may_need_it),
        cmocka_unit_test(an_applicant_waits_for_a_decision_on_its_name_and_pin),
        cmocka_unit_test(the_list_of_applicants_is_bounded),
        cmocka_unit_test(a_rotated_key_is_retired_and_a_late_update_undoes_nothing),
        cmocka_unit_test(a_denied_slot_is_closed_until_it_is_reopened_and_its_key_for_good),
        cmocka_unit_test(only_force_denies_a_node_that_a_quorum_needs),
        cmocka_unit_test(a_quorum_may_need_a_learner_whose_promotion_is_not_reported_yet),
        cmocka_unit_test(a_removed_nodes_slot_stays_closed_if_it_was_denied),
        cmocka_unit_test(a_denial_outlasts_the_retirement_of_a_leaving_node),
        cmocka_unit_test(a_leaving_node_is_retired_once_no_group_needs_it),
        cmocka_unit_test(a_leaving_node_waits_for_its_catalog_vote_and_for_leaders_on_older_plans),
        cmocka_unit_test(replicas_go_to_fitting_nodes_by_zone_and_then_by_load),
        cmocka_unit_test(groups_shrink_only_when_told_and_keep_a_live_quorum),
        cmocka_unit_test(force_retires_at_once_but_gives_a_group_up_only_after_a_denial),
        cmocka_unit_test(the_version_rises_once_every_node_can_follow_and_never_falls),
    };
    return cmocka_run_group_tests_name("catalog nodes", tests, NULL, NULL);
}
