/* The operator knows what the catalog has committed, from the census. */
#include "tests/sim/world/fleet.h"

#include "groups/routing/admission.h"

static bool is_retired(const struct sim *sim, const struct volume *volume)
{
    return volume != NULL && volume->admission != NULL &&
           census_is_retired(&sim->census, volume->admission->node_id);
}

static void erase_unmounted(struct sim_node *node)
{
    volume_destroy(node->unmounted);
    node->unmounted = NULL;
}

/* The catalog may have admitted it in a call whose answer was lost, and retired it since. */
static bool is_retired_unawares(const struct sim *sim, const struct volume *volume)
{
    VECTOR_FOREACH (record, &sim->census.nodes) {
        if (*record != NULL && (*record)->incarnation == volume->applicant->incarnation) {
            return census_is_retired(&sim->census, (*record)->id);
        }
    }
    return false;
}

void fleet_clear_retired(struct sim *sim)
{
    for (struct sim_node *node = sim->nodes; node < sim->nodes + sim->machine_count; node++) {
        if (is_retired(sim, node->unmounted)) {
            erase_unmounted(node);
        }
        if (node->joiner != NULL && is_retired_unawares(sim, node->volume)) {
            node_wipe(node);
            erase_unmounted(node);
        }
        if (!is_retired(sim, node->volume)) {
            continue;
        }
        bool rejoins = node->unmounted != NULL || rng_chance(&sim->rng, 30);
        if (node->unmounted != NULL) {
            node_swap_volumes(node);
        } else {
            node_wipe(node);
        }
        erase_unmounted(node);
        if (rejoins) {
            node_start(node);
        }
    }
}

static bool is_wiped(const struct sim_node *node)
{
    return node->joiner != NULL && node->unmounted != NULL;
}

static bool has_no_wiped_machine(struct sim *sim, void *unused)
{
    (void)unused;
    for (size_t i = 0; i < sim->machine_count; i++) {
        if (is_wiped(&sim->nodes[i])) {
            return false;
        }
    }
    return true;
}

void fleet_remount(struct sim *sim)
{
    sim_run_until(sim, has_no_wiped_machine, NULL, rng_below(&sim->rng, ADMISSION_TIMEOUT_MS));
    fleet_clear_retired(sim);
    bool remounts = !has_no_wiped_machine(sim, NULL);
    for (struct sim_node *node = sim->nodes; node < sim->nodes + sim->machine_count; node++) {
        if (is_wiped(node)) {
            SIM_REACH(sim, VOLUME_REMOUNTED);
            node_swap_volumes(node);
            node_start(node);
        }
    }
    /* An admission that is under way may still retire the old volume. */
    if (remounts) {
        sim_run_for(sim, ADMISSION_TIMEOUT_MS);
        fleet_clear_retired(sim);
    }
}
