/* Shows that rounds come to rest at an even cluster, and stay there, up to the largest size. */
#include <time.h>

#include "base/macros.h"
#include "tests/support/unit.h"
#include "tests/unit/placement/model.h"

static bool takes_replicas(const struct model *model, size_t node)
{
    return model->nodes[node].health == PLANNER_LIVE && !model->nodes[node].draining;
}

static void assert_near(uint64_t value, uint64_t total, size_t count, unsigned percent)
{
    uint64_t mean = total / count;
    uint64_t slack = 1 + mean * percent / 100;
    assert_in_range(value, mean - MIN(mean, slack), mean + slack);
}

/* Each node that takes replicas is within `percent` of the mean, and the others are empty. */
static void assert_even(const struct model *model, unsigned percent)
{
    struct model_load loads[MODEL_MAX_NODES];
    struct model_load total = {0};
    size_t count = 0;
    model_count_loads(model, loads);
    for (size_t i = 0; i < model->input.node_count; i++) {
        total.replica_count += loads[i].replica_count;
        total.bytes += loads[i].bytes;
        total.leader_count += loads[i].leader_count;
        count += takes_replicas(model, i);
    }
    for (size_t i = 0; i < model->input.node_count; i++) {
        if (takes_replicas(model, i)) {
            assert_near(loads[i].replica_count, total.replica_count, count, percent);
            assert_near(loads[i].bytes, total.bytes, count, percent);
            assert_near(loads[i].leader_count, total.leader_count, count, percent);
        } else {
            assert_int_equal(loads[i].replica_count, 0);
        }
    }
}

static void draw_sizes(struct model *model, uint64_t max_bytes)
{
    for (size_t i = 0; i < model->input.group_count; i++) {
        model->groups[i].bytes = model_draw(model, max_bytes);
    }
}

static void assert_within_limits(const struct model *model)
{
    size_t arrival_counts[MODEL_MAX_NODES] = {0};
    size_t move_count = 0;
    for (size_t position = 0; position < model->input.group_count; position++) {
        const struct planner_group *group = &model->groups[position];
        for (size_t i = 0; i < group->member_count; i++) {
            if (group->members[i].planned > group->members[i].current) {
                assert_true(++arrival_counts[group->members[i].node] <=
                            model->input.max_node_moves);
                assert_true(++move_count <= model->input.max_moves);
            }
        }
    }
}

static void new_nodes_take_their_share_with_hardly_a_needless_move(void **state)
{
    (void)state;
    struct model *model = model_create(3, "a", 1000);
    model_scatter_groups(model, 1000, 3, 3);
    draw_sizes(model, 64 * MIB);
    model_add_node(model, 'a');
    model_add_node(model, 'a');
    model_settle(model);
    assert_even(model, 8);
    assert_true(model->move_count <= 2 * 3000 / 5);
    model_destroy(model);
}

static void slow_moves_stay_within_the_limits(void **state)
{
    (void)state;
    struct model *model = model_create(20, "abcd", 300);
    model_scatter_groups(model, 300, 3, 8);
    model->nodes[0].health = PLANNER_DEAD;
    model->nodes[1].draining = true;
    size_t most_under_way = 0;
    while (model_run_round(model) + model->last.moves_under_way > 0) {
        assert_within_limits(model);
        most_under_way = MAX(most_under_way, model->last.moves_under_way);
        model_finish_moves(model, 20);
    }
    assert_true(most_under_way > model->input.max_moves / 2);
    assert_even(model, 10);
    model_destroy(model);
}

static void bytes_are_evened_out_where_the_counts_are_even_already(void **state)
{
    (void)state;
    struct model *model = model_create(6, "a", 400);
    for (size_t i = 0; i < 200; i++) {
        model_add_group(model, "012")->bytes = 64 * MIB;
        model_add_group(model, "345")->bytes = KIB;
    }
    model_settle(model);
    assert_even(model, 10);
    model_destroy(model);
}

static void zones_of_unequal_size_are_each_evened_out(void **state)
{
    (void)state;
    struct model *model = model_create(12, "aaaaaabbbbcc", 600);
    model_scatter_groups(model, 600, 3, 7);
    model_settle(model);
    struct model_load loads[12];
    model_count_loads(model, loads);
    for (size_t i = 0; i < 12; i++) {
        assert_near(loads[i].replica_count, 600, i < 6 ? 6 : i < 10 ? 4 : 2, 5);
    }
    model_destroy(model);
}

static void wobbling_sizes_move_nothing_back_and_forth(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 20; seed++) {
        size_t group_count = seed * seed;
        struct model *model = model_create(4 + seed % 5, "a", group_count);
        model->random_state = seed;
        model_scatter_groups(model, group_count, 3, 3);
        /* The fewer groups hold the bytes, the less their wobbles cancel out. */
        uint64_t *sizes = alloc_zeroed(group_count, sizeof *sizes);
        for (size_t i = 0; i < group_count; i += 1 + seed % 4 * 8) {
            sizes[i] = model->groups[i].bytes = model_draw(model, 1024 * MIB);
        }
        model_settle(model);
        size_t settled_count = model->move_count;
        for (size_t round = 0; round < 200; round++) {
            for (size_t i = 0; i < group_count; i++) {
                model->groups[i].bytes = sizes[i] * (90 + model_draw(model, 21)) / 100;
            }
            model_settle(model);
        }
        /* A node that rested at the edge of the tolerance may be pushed over it, once. */
        assert_true(model->move_count - settled_count <= model->input.node_count);
        free(sizes);
        model_destroy(model);
    }
}

static void disturb(struct model *model)
{
    struct planner_node *node = &model->nodes[model_draw(model, model->input.node_count)];
    struct planner_group *group = &model->groups[model_draw(model, model->input.group_count)];
    node->health = model_draw(model, 3) == 0 ? PLANNER_AWAY + model_draw(model, 2) : PLANNER_LIVE;
    node->draining = model_draw(model, 8) == 0;
    node->full = model_draw(model, 8) == 0;
    group->wanted_voters = (uint8_t)(1 + model_draw(model, 5));
    group->leader_zone = model_draw(model, 2) == 0 ? node->zone : NULL;
    group->manual = model_draw(model, 8) == 0;
}

static void after_any_troubles_every_group_ends_as_it_is_meant_to_be(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 100; seed++) {
        size_t zone_count = 1 + seed % 5;
        struct model *model = model_create(5 + seed % 11, &"abcde"[5 - zone_count], 60);
        model->random_state = seed;
        model_scatter_groups(model, 60, 3, 4);
        draw_sizes(model, seed * MIB);
        for (size_t round = 0; round < 50; round++) {
            disturb(model);
            model_run_round(model);
            model_finish_moves(model, 40);
        }
        for (size_t i = 0; i < model->input.node_count; i++) {
            model->nodes[i] = (struct planner_node){.zone = model->nodes[i].zone};
        }
        model_settle(model);
        for (const struct planner_group *group = model->groups; group < model->groups + 60;
             group++) {
            assert_int_equal(group->member_count, group->wanted_voters);
            if (!group->manual) {
                assert_int_equal(model_count_zones(model, group),
                                 MIN(zone_count, group->wanted_voters));
                assert_true(group->leader_zone == NULL ||
                            group->leader_zone == model->nodes[group->leader].zone);
            }
        }
        model_destroy(model);
    }
}

/* ---- The largest size ---- */

enum { LARGE_NODE_COUNT = 200, LARGE_GROUP_COUNT = 100000 };

static void time_round(const struct model *model, const char *situation)
{
    struct planner_input input = model->input;
    input.max_moves = input.max_transfers = 32;
    input.max_node_moves = 4;
    clock_t start = clock();
    struct planner_result result = planner_plan(&input);
    print_message("%s: %zu steps in %.1f ms\n", situation, result.steps.count,
                  (double)(clock() - start) * 1000 / CLOCKS_PER_SEC);
    VECTOR_FREE(&result.steps);
}

/* With wide limits, so that few rounds do. */
static struct model *create_large(const char *zones)
{
    struct model *model = model_create(LARGE_NODE_COUNT, zones, LARGE_GROUP_COUNT);
    model_scatter_groups(model, LARGE_GROUP_COUNT, 3, LARGE_NODE_COUNT);
    draw_sizes(model, 64 * MIB);
    model->input.max_moves = model->input.max_node_moves = model->input.max_transfers = SIZE_MAX;
    return model;
}

static void two_hundred_nodes_and_100000_groups_settle_and_get_over_a_death(void **state)
{
    (void)state;
    struct model *model = create_large("abcde");
    time_round(model, "scattered");
    model_settle(model);
    assert_even(model, 10);
    time_round(model, "at rest");

    model->nodes[7].health = PLANNER_DEAD;
    model_add_node(model, 'c');
    time_round(model, "a dead node and a new one");
    size_t settled_count = model->move_count;
    model_settle(model);
    assert_even(model, 10);
    assert_true(model->move_count - settled_count < 2 * 3 * LARGE_GROUP_COUNT / LARGE_NODE_COUNT);
    for (size_t i = 0; i < LARGE_GROUP_COUNT; i++) {
        assert_int_equal(model_count_zones(model, &model->groups[i]), 3);
    }
    model_destroy(model);
}

static void a_large_cluster_comes_to_rest_though_its_zones_keep_it_uneven(void **state)
{
    (void)state;
    struct model *model = create_large("aabc");
    model_settle(model);
    time_round(model, "at rest, and uneven");
    for (size_t i = 0; i < LARGE_GROUP_COUNT; i++) {
        assert_int_equal(model_count_zones(model, &model->groups[i]), 3);
    }
    model_destroy(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(new_nodes_take_their_share_with_hardly_a_needless_move),
        cmocka_unit_test(slow_moves_stay_within_the_limits),
        cmocka_unit_test(bytes_are_evened_out_where_the_counts_are_even_already),
        cmocka_unit_test(zones_of_unequal_size_are_each_evened_out),
        cmocka_unit_test(wobbling_sizes_move_nothing_back_and_forth),
        cmocka_unit_test(after_any_troubles_every_group_ends_as_it_is_meant_to_be),
        cmocka_unit_test(two_hundred_nodes_and_100000_groups_settle_and_get_over_a_death),
        cmocka_unit_test(a_large_cluster_comes_to_rest_though_its_zones_keep_it_uneven),
    };
    return cmocka_run_group_tests_name("convergence", tests, NULL, NULL);
}
