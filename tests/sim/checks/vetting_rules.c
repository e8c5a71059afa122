/* Overhears the peer witness, since the host would stop the whole simulation. */
#include "tests/sim/checks/vetting_rules.h"

#include "storage/peer_witness.h"

void vetting_rules_check_older_copy(const struct sighting *seen)
{
    for (size_t i = 0; i < seen->output->message_count; i++) {
        const struct raft_message *message = &seen->output->messages[i];
        REQUIRE(seen, message->type != RAFT_ACK && message->type != RAFT_VOTE && !message->granted,
                "votes or acknowledges from an older copy of its volume, in term %" PRIu64,
                message->term);
    }
}

static void set_aside(struct sim *sim, struct event *event)
{
    (void)sim;
    node_wipe(CONTAINER_OF(event, struct sim_node, found_out));
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap fixes these names. */
__typeof__(peer_witness_hear) __real_peer_witness_hear, __wrap_peer_witness_hear;

bool __wrap_peer_witness_hear(struct peer_witness *witness, uint64_t from_node_id,
                              const struct peer_word *word)
{
    if (!__real_peer_witness_hear(witness, from_node_id, word)) {
        struct sim *sim = sim_get_current();
        struct sim_node *node = sim->nodes;
        while (node->volume->log_store == NULL ||
               log_store_get_peer_witness(node->volume->log_store) != witness) {
            node++;
        }
        SIM_REQUIRE(node->volume->is_older_copy,
                    "n%" PRIu64 " takes the whole log of n%" PRIu64 " for an older copy",
                    from_node_id, node->id);
        node->found_out.happen = set_aside;
        sim_schedule(sim, &node->found_out, 0);
    }
    return true;
}
/* NOLINTEND(bugprone-reserved-identifier) */
