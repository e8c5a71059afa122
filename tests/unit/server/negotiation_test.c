/* Founders that greet each other in chosen and in random orders, with restarts and wipes. */
#include <stdio.h>

#include "server/founding/negotiation.h"

#include "server/founding/agreement.h"
#include "tests/support/rng.h"
#include "tests/support/unit.h"

enum { N1, N2, N3, COUNT };
enum { SEED_COUNT = 1000 };

#define LIST "n1=a:1,n2=b:1,n3=c:1"

struct member {
    struct founder_list list;
    Flotilla__Disk__V1__CatalogNode self;
    struct peer_facts facts;
    struct slice agreement; /* This and `founded` stand for the stamp. */
    bool founded;
    bool joining;
    struct negotiation *negotiation;
};

struct world {
    struct arena arena;
    struct member members[COUNT];
    uint64_t last_incarnation;
};

static void restart(struct member *member)
{
    if (member->negotiation != NULL) {
        negotiation_destroy(member->negotiation);
    }
    member->joining = false;
    member->negotiation = negotiation_create(&member->list, &member->self, &(struct first_admin){0},
                                             member->agreement);
}

static void start_empty(struct world *world, size_t index, const char *list)
{
    struct member *member = &world->members[index];
    struct refusal refusal;
    assert_true(founder_list_parse(list, &world->arena, &member->list, &refusal));
    flotilla__disk__v1__catalog_node__init(&member->self);
    member->self.name = (char *)member->list.founders[index].name;
    member->self.peer_address = (char *)member->list.founders[index].address;
    member->self.client_address = member->self.peer_address;
    member->self.incarnation = ++world->last_incarnation;
    member->self.abilities =
        message_create(&flotilla__disk__v1__abilities__descriptor, &world->arena);
    member->self.abilities->payload_version = index == N2 ? 2 : 3;

    member->facts = (struct peer_facts){.pin = {{(uint8_t)member->self.incarnation}}};
    (void)snprintf(member->facts.slot, sizeof member->facts.slot, "%s", member->self.name);
    member->self.n_pins = 1;
    member->self.pins = ARENA_NEW(&world->arena, ProtobufCBinaryData);
    member->self.pins[0] = slice_to_field(pin_slice(&member->facts.pin));
    member->agreement = SLICE_EMPTY;
    member->founded = false;
    restart(member);
}

static void start_all(struct world *world)
{
    for (size_t i = 0; i < COUNT; i++) {
        start_empty(world, i, LIST);
    }
}

static void end_world(struct world *world)
{
    for (size_t i = 0; i < COUNT; i++) {
        negotiation_destroy(world->members[i].negotiation);
    }
    arena_free(&world->arena);
}

struct greeting {
    struct peer_facts sender;
    Flotilla__Peer__V1__GreetResponse *message;
};

static struct greeting make_greeting(struct world *world, size_t index)
{
    struct member *member = &world->members[index];
    Flotilla__Peer__V1__GreetResponse message = FLOTILLA__PEER__V1__GREET_RESPONSE__INIT;
    if (member->founded) {
        message.cluster_id = agreement_derive_cluster_id(member->agreement);
    } else {
        message.founder = &member->self;
        message.list_digest = slice_to_field(slice_make(member->list.digest, STAMP_DIGEST_BYTES));
        message.agreement = slice_to_field(member->agreement);
    }
    struct slice bytes = message_pack(&message.base, &world->arena);
    return (struct greeting){member->facts,
                             message_unpack(message.base.descriptor, bytes, &world->arena)};
}

static void deliver(struct world *world, size_t to, size_t from, struct greeting greeting)
{
    struct member *member = &world->members[to];
    if (member->founded || member->joining) {
        return;
    }
    negotiation_hear(member->negotiation, from, &greeting.sender, greeting.message);
    enum negotiation_step step = negotiation_decide(member->negotiation);
    if (step == NEGOTIATION_AGREE) {
        assert_int_equal(member->agreement.size, 0);
        member->agreement =
            arena_copy(&world->arena, negotiation_get_agreement(member->negotiation));
        negotiation_report_synced(member->negotiation);
        step = negotiation_decide(member->negotiation);
    }
    member->founded = step == NEGOTIATION_FOUND;
    member->joining = step == NEGOTIATION_JOIN;
}

static void hear(struct world *world, size_t to, size_t from)
{
    deliver(world, to, from, make_greeting(world, from));
}

static void let_all_talk(struct world *world)
{
    for (size_t turn = 0; turn < 4 * COUNT * COUNT; turn++) {
        size_t to = turn / COUNT % COUNT;
        if (to != turn % COUNT) {
            hear(world, to, turn % COUNT);
        }
    }
}

static void assert_missing(const struct member *member, bool with_causes, const char *expected)
{
    struct buffer text = {0};
    negotiation_describe_missing(member->negotiation, with_causes, &text);
    assert_string_equal((const char *)text.data, expected);
    buffer_free(&text);
}

static void all_found_one_cluster_with_ids_in_order_of_name(void **state)
{
    (void)state;
    struct world world = {0};
    start_all(&world);
    start_empty(&world, N2, "n3=c:1, n2=b:1 n1=a:1");
    let_all_talk(&world);
    for (size_t i = 0; i < COUNT; i++) {
        const struct member *member = &world.members[i];
        assert_true(member->founded);
        assert_slice_equal(member->agreement, world.members[N1].agreement);
        const Flotilla__Disk__V1__CatalogSettings *settings =
            agreement_decode(member->agreement, &world.arena);
        assert_int_equal(agreement_find_node_id(settings, &member->self), i + 1);
        assert_int_equal(settings->cluster_version, 2); /* The lowest among them. */
    }
    end_world(&world);
}

static void nobody_starts_until_everyone_has_confirmed(void **state)
{
    (void)state;
    struct world world = {0};
    start_all(&world);
    assert_missing(&world.members[N1], false, "n2, n3");
    hear(&world, N1, N2);
    assert_missing(&world.members[N1], true, "n3 at c:1 (no answer yet)");
    assert_int_equal(world.members[N1].agreement.size, 0);

    hear(&world, N1, N3);
    hear(&world, N2, N1);
    hear(&world, N1, N2);
    assert_false(world.members[N1].founded);
    assert_missing(&world.members[N1], true, "n3 at c:1 (it has not confirmed yet)");

    hear(&world, N3, N1);
    hear(&world, N1, N3);
    assert_true(world.members[N1].founded);

    /* One founded node is proof enough for a slower founder, also after its restart. */
    restart(&world.members[N2]);
    hear(&world, N2, N1);
    assert_true(world.members[N2].founded);
    end_world(&world);
}

static void wiped_nodes_never_found_beside_a_survivor(void **state)
{
    (void)state;
    struct world world = {0};
    start_all(&world);
    let_all_talk(&world);
    start_empty(&world, N1, LIST);
    start_empty(&world, N2, LIST);
    let_all_talk(&world);
    for (size_t i = N1; i <= N2; i++) {
        assert_true(world.members[i].joining);
        assert_int_equal(world.members[i].agreement.size, 0);
    }
    end_world(&world);
}

static void a_founder_wiped_midway_waits_and_joins_if_the_others_finish(void **state)
{
    (void)state;
    struct world world = {0};
    start_all(&world);
    hear(&world, N1, N2);
    hear(&world, N1, N3);
    hear(&world, N3, N1);
    hear(&world, N1, N3);
    start_empty(&world, N3, LIST);
    hear(&world, N3, N1);
    assert_int_equal(world.members[N3].agreement.size, 0);
    assert_false(world.members[N3].joining);
    assert_missing(&world.members[N3], false, "n1, n2");

    hear(&world, N2, N1);
    hear(&world, N1, N2);
    let_all_talk(&world);
    assert_true(world.members[N2].founded);
    assert_true(world.members[N3].joining);
    end_world(&world);
}

static void another_list_name_or_garbage_holds_founding_up(void **state)
{
    (void)state;
    struct world world = {0};
    start_all(&world);
    start_empty(&world, N3, "n1=a:1,n2=b:1,n3=c:2");
    let_all_talk(&world);
    const struct member *first = &world.members[N1];
    assert_missing(first, true, "n3 at c:1 (it was started with other --founders)");
    deliver(&world, N1, N3, make_greeting(&world, N2));
    assert_missing(first, true, "n3 at c:1 (a node of another name answers at its address)");
    struct greeting under_another_key = make_greeting(&world, N3);
    under_another_key.sender.pin.bytes[1]++;
    deliver(&world, N1, N3, under_another_key);
    assert_missing(first, true, "n3 at c:1 (its answer is malformed)");
    assert_int_equal(first->agreement.size, 0);
    end_world(&world);
}

/* A node that has started knows that no other directory of its cluster ever agreed otherwise. */
static void assert_one_cluster(struct world *world)
{
    for (size_t i = 0; i < COUNT; i++) {
        const struct member *member = &world->members[i];
        if (!member->founded) {
            continue;
        }
        const Flotilla__Disk__V1__CatalogSettings *settings =
            agreement_decode(member->agreement, &world->arena);
        for (size_t j = 0; j < COUNT; j++) {
            const struct member *other = &world->members[j];
            if (agreement_find_node_id(settings, &other->self) != 0) {
                assert_slice_equal(other->agreement, member->agreement);
            } else {
                assert_false(other->founded);
            }
        }
    }
}

static void run_random_schedule(uint64_t seed)
{
    struct rng rng = {seed};
    struct world world = {0};
    struct greeting in_flight[COUNT][COUNT] = {0};
    bool wiped = false;
    start_all(&world);
    for (int step = 0; step < 80; step++) {
        size_t to = rng_below(&rng, COUNT);
        size_t from = (to + 1 + rng_below(&rng, COUNT - 1)) % COUNT;
        uint64_t fate = rng_below(&rng, 50);
        if (fate == 0) {
            start_empty(&world, to, LIST);
            wiped = true;
        }
        if (fate < 4) {
            restart(&world.members[to]);
            memset(in_flight[to], 0, sizeof in_flight[to]);
        } else if (in_flight[to][from].message == NULL) {
            in_flight[to][from] = make_greeting(&world, from);
        } else {
            deliver(&world, to, from, in_flight[to][from]);
            in_flight[to][from].message = NULL;
        }
        assert_one_cluster(&world);
    }
    let_all_talk(&world);
    assert_one_cluster(&world);
    for (size_t i = 0; i < COUNT; i++) {
        assert_true(wiped || world.members[i].founded);
    }
    end_world(&world);
}

static void no_schedule_of_delays_restarts_and_wipes_founds_two_clusters(void **state)
{
    (void)state;
    print_message("seeds 1 to %d\n", SEED_COUNT);
    for (uint64_t seed = 1; seed <= SEED_COUNT; seed++) {
        run_random_schedule(seed);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(all_found_one_cluster_with_ids_in_order_of_name),
        cmocka_unit_test(nobody_starts_until_everyone_has_confirmed),
        cmocka_unit_test(wiped_nodes_never_found_beside_a_survivor),
        cmocka_unit_test(a_founder_wiped_midway_waits_and_joins_if_the_others_finish),
        cmocka_unit_test(another_list_name_or_garbage_holds_founding_up),
        cmocka_unit_test(no_schedule_of_delays_restarts_and_wipes_founds_two_clusters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
