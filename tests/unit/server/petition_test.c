/* Which answers a joiner believes, and which make it give up. */
#include "server/joining/petition.h"

#include "flotilla/peer/v1/admission.pb-c.h"
#include "groups/machines/catalog/catalog.h"
#include "tests/support/unit.h"

enum { MEMBER, JOINER, NODE_COUNT };
enum { ADDRESS_COUNT = 2 };

struct scene {
    struct arena arena;
    struct peer_facts member;
    Flotilla__Peer__V1__JoinResponse response;
    struct petition *petition;
};

static Flotilla__Disk__V1__CatalogNode *make_node(size_t index, struct arena *arena)
{
    Flotilla__Disk__V1__CatalogNode *node =
        message_create(&flotilla__disk__v1__catalog_node__descriptor, arena);
    node->name = index == MEMBER ? "member" : "joiner";
    node->peer_address = node->client_address = "host:1";
    node->incarnation = 100 + index;
    node->n_pins = 1;
    node->pins = ARENA_NEW(arena, ProtobufCBinaryData);
    node->pins[0] = slice_to_field(arena_copy(arena, pin_slice(&(struct pin){{1 + index}})));
    node->abilities = message_create(&flotilla__disk__v1__abilities__descriptor, arena);
    node->abilities->payload_version = 1;
    return node;
}

static Flotilla__Disk__V1__Admission *renew_admission(struct scene *scene)
{
    Flotilla__Disk__V1__CatalogSettings *settings =
        message_create(&flotilla__disk__v1__catalog_settings__descriptor, &scene->arena);
    settings->cluster_id = 7;
    settings->n_founders = NODE_COUNT;
    settings->founders = ARENA_ARRAY(&scene->arena, Flotilla__Disk__V1__CatalogNode *, NODE_COUNT);
    for (size_t i = 0; i < NODE_COUNT; i++) {
        settings->founders[i] = make_node(i, &scene->arena);
    }
    scene->response.admission = catalog_make_admission(settings, JOINER + 1, &scene->arena);
    return scene->response.admission;
}

static int make_scene(void **state)
{
    static struct scene scene;
    scene = (struct scene){.member = {"member", {{1 + MEMBER}}, true}};
    scene.petition = petition_create(make_node(JOINER, &scene.arena), ADDRESS_COUNT);
    *state = &scene;
    return 0;
}

static int end_scene(void **state)
{
    struct scene *scene = *state;
    petition_destroy(scene->petition);
    arena_free(&scene->arena);
    return 0;
}

static struct petition_verdict hear_admission(struct scene *scene)
{
    struct peer_answer answer = {.peer = &scene->member, .message = &scene->response};
    return petition_hear(scene->petition, 0, &answer, 1);
}

static struct petition_verdict hear_error(struct scene *scene, size_t index,
                                          const struct peer_facts *peer, const char *reason,
                                          uint64_t now_ms)
{
    struct peer_answer answer = {{RPC_UNKNOWN, reason, "the cause"}, peer, NULL};
    return petition_hear(scene->petition, index, &answer, now_ms);
}

static void assert_final(struct petition_verdict verdict, enum exit_code exit_code)
{
    assert_int_equal(verdict.step, PETITION_REFUSED);
    assert_int_equal(verdict.cause.exit_code, exit_code);
}

static void an_answer_must_list_its_sender_under_the_key_that_it_showed(void **state)
{
    struct scene *scene = *state;
    renew_admission(scene);
    assert_int_equal(hear_admission(scene).step, PETITION_ADMITTED);

    renew_admission(scene)->nodes[MEMBER]->pins[0].data[0] = 9;
    assert_int_equal(hear_admission(scene).step, PETITION_UNHEARD);
    renew_admission(scene)->nodes[MEMBER]->name = "another";
    assert_int_equal(hear_admission(scene).step, PETITION_UNHEARD);
    renew_admission(scene)->nodes[MEMBER]->denied = true;
    assert_string_equal(hear_admission(scene).cause.message,
                        "its answer does not list it under the key that it showed");
}

static void an_admission_must_be_whole_and_for_this_very_directory(void **state)
{
    struct scene *scene = *state;
    assert_int_equal(hear_admission(scene).step, PETITION_UNHEARD);
    renew_admission(scene)->nodes[JOINER]->incarnation++;
    assert_int_equal(hear_admission(scene).step, PETITION_UNHEARD);
    renew_admission(scene)->nodes[JOINER]->pins[0].data[0] = 9;
    assert_int_equal(hear_admission(scene).step, PETITION_UNHEARD);
    renew_admission(scene)->node_id = MEMBER + 1;
    assert_int_equal(hear_admission(scene).step, PETITION_UNHEARD);
    renew_admission(scene)->catalog->committed = NULL;
    assert_int_equal(hear_admission(scene).step, PETITION_UNHEARD);
    renew_admission(scene)->nodes[MEMBER]->abilities = NULL;
    assert_int_equal(hear_admission(scene).step, PETITION_UNHEARD);

    renew_admission(scene)->cluster_version = 2;
    assert_final(hear_admission(scene), EXIT_CODE_VERSION);
}

static void only_a_verified_member_speaks_for_the_cluster(void **state)
{
    struct scene *scene = *state;
    const struct peer_facts *member = &scene->member;
    assert_int_equal(hear_error(scene, 0, NULL, "PERMISSION_DENIED", 1).step, PETITION_UNHEARD);
    assert_int_equal(hear_error(scene, 0, NULL, "VERSION_UNSUPPORTED", 1).step, PETITION_UNHEARD);
    assert_int_equal(hear_error(scene, 0, member, "NO_QUORUM", 1).step, PETITION_WAIT);
    assert_int_equal(hear_error(scene, 0, member, "PRECONDITION_FAILED", 1).step,
                     PETITION_APPROVAL);
    assert_final(hear_error(scene, 0, member, "PERMISSION_DENIED", 1), EXIT_CODE_CONFIGURATION);
    assert_final(hear_error(scene, 0, member, "VERSION_UNSUPPORTED", 1), EXIT_CODE_VERSION);
}

static void a_nodes_own_refusal_is_final_once_every_address_gives_one(void **state)
{
    struct scene *scene = *state;
    assert_int_equal(hear_error(scene, 0, NULL, "UNAUTHENTICATED", 1).step, PETITION_UNHEARD);
    assert_int_equal(hear_error(scene, 1, NULL, "", 1).step, PETITION_UNHEARD);
    assert_int_equal(hear_error(scene, 0, NULL, "", 1).step, PETITION_UNHEARD);
    assert_int_equal(hear_error(scene, 1, &scene->member, "UNAUTHENTICATED", 1).step,
                     PETITION_UNHEARD);
    assert_final(hear_error(scene, 0, NULL, "UNAUTHENTICATED", 1), EXIT_CODE_CONFIGURATION);
}

static void a_taken_name_is_asked_for_again_for_a_bounded_time(void **state)
{
    struct scene *scene = *state;
    const struct peer_facts *member = &scene->member;
    uint64_t end_ms = 50 + PETITION_NAME_PATIENCE_MS;
    assert_int_equal(hear_error(scene, 0, member, "ALREADY_EXISTS", 50).step, PETITION_WAIT);
    assert_int_equal(hear_error(scene, 1, member, "ALREADY_EXISTS", end_ms - 1).step,
                     PETITION_WAIT);
    assert_final(hear_error(scene, 0, member, "ALREADY_EXISTS", end_ms), EXIT_CODE_CONFIGURATION);
}

#define SCENE_TEST(test) cmocka_unit_test_setup_teardown(test, make_scene, end_scene)

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENE_TEST(an_answer_must_list_its_sender_under_the_key_that_it_showed),
        SCENE_TEST(an_admission_must_be_whole_and_for_this_very_directory),
        SCENE_TEST(only_a_verified_member_speaks_for_the_cluster),
        SCENE_TEST(a_nodes_own_refusal_is_final_once_every_address_gives_one),
        SCENE_TEST(a_taken_name_is_asked_for_again_for_a_bounded_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
