/* Shows where new groups go. */
#include "base/macros.h"
#include "groups/placement/placement.h"
#include "tests/support/unit.h"

enum { MAX_NODES = 9, MAX_REPLICAS = 7 };

struct cluster {
    struct placement_node nodes[MAX_NODES];
    size_t count;
    size_t chosen[MAX_REPLICAS];
};

static struct cluster make_cluster(size_t count)
{
    struct cluster cluster = {.count = count};
    for (size_t i = 0; i < count; i++) {
        cluster.nodes[i] = (struct placement_node){.id = i + 1, .zone = "", .live = true};
    }
    return cluster;
}

static void place(struct cluster *cluster, size_t replicas)
{
    placement_place_group(cluster->nodes, cluster->count, replicas, cluster->chosen);
    for (size_t i = 0; i < replicas; i++) {
        assert_in_range(cluster->chosen[i], 0, cluster->count - 1);
        for (size_t j = 0; j < i; j++) {
            assert_int_not_equal(cluster->chosen[i], cluster->chosen[j]);
        }
    }
}

static void assert_even(const struct cluster *cluster, uint64_t replica_gap)
{
    for (size_t i = 0; i < cluster->count; i++) {
        for (size_t j = 0; j < cluster->count; j++) {
            const struct placement_node *a = &cluster->nodes[i];
            const struct placement_node *b = &cluster->nodes[j];
            assert_true(a->leader_count <= b->leader_count + 1);
            assert_true(a->replica_count <= b->replica_count + replica_gap);
        }
    }
}

static void replicas_and_leaders_stay_even_at_every_size(void **state)
{
    (void)state;
    for (size_t count = 1; count <= MAX_NODES; count++) {
        for (size_t replicas = 1; replicas <= MIN(count, MAX_REPLICAS); replicas++) {
            struct cluster cluster = make_cluster(count);
            for (int group = 0; group < 100; group++) {
                place(&cluster, replicas);
                assert_even(&cluster, 2);
            }
        }
    }
}

static void a_group_takes_every_zone_before_any_twice(void **state)
{
    (void)state;
    const char *zones[] = {"a", "a", "a", "a", "b", "b", "c"};
    struct cluster cluster = make_cluster(COUNT_OF(zones));
    for (size_t i = 0; i < cluster.count; i++) {
        cluster.nodes[i].zone = zones[i];
    }
    for (int group = 0; group < 20; group++) {
        place(&cluster, 3);
        assert_string_not_equal(zones[cluster.chosen[0]], zones[cluster.chosen[1]]);
        assert_string_not_equal(zones[cluster.chosen[0]], zones[cluster.chosen[2]]);
        assert_string_not_equal(zones[cluster.chosen[1]], zones[cluster.chosen[2]]);
    }
}

static void a_silent_node_is_used_only_when_there_is_no_other(void **state)
{
    (void)state;
    struct cluster cluster = make_cluster(4);
    cluster.nodes[0].live = false;
    for (int group = 0; group < 10; group++) {
        place(&cluster, 3);
    }
    assert_int_equal(cluster.nodes[0].replica_count, 0);

    place(&cluster, 4);
    assert_int_equal(cluster.nodes[0].replica_count, 1);
    assert_int_equal(cluster.nodes[0].leader_count, 0);
}

static void siblings_share_out_their_leaders_whatever_the_nodes_lead_already(void **state)
{
    (void)state;
    struct cluster cluster = make_cluster(3);
    cluster.nodes[0].leader_count = 100;
    for (int shard = 0; shard < 16; shard++) {
        place(&cluster, 3);
    }
    assert_int_equal(cluster.nodes[0].sibling_leader_count, 5);
    assert_in_range(cluster.nodes[1].sibling_leader_count, 5, 6);
    assert_in_range(cluster.nodes[2].sibling_leader_count, 5, 6);
}

static void a_moved_replica_goes_by_zone_and_load_and_never_beside_another(void **state)
{
    (void)state;
    struct cluster cluster = make_cluster(4);
    cluster.nodes[3].zone = "far";
    cluster.nodes[3].replica_count = 9;
    cluster.nodes[1].replica_count = 1;
    const size_t taken[] = {0, 3};
    assert_int_equal(placement_place_replica(cluster.nodes, cluster.count, taken, 1), 3);
    assert_int_equal(placement_place_replica(cluster.nodes, cluster.count, taken, 2), 2);
    assert_int_equal(cluster.nodes[2].replica_count, 1);
    assert_int_equal(cluster.nodes[2].leader_count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(replicas_and_leaders_stay_even_at_every_size),
        cmocka_unit_test(a_group_takes_every_zone_before_any_twice),
        cmocka_unit_test(a_silent_node_is_used_only_when_there_is_no_other),
        cmocka_unit_test(siblings_share_out_their_leaders_whatever_the_nodes_lead_already),
        cmocka_unit_test(a_moved_replica_goes_by_zone_and_load_and_never_beside_another),
    };
    return cmocka_run_group_tests_name("placement", tests, NULL, NULL);
}
