/* A node on an empty volume: it asks one member after another to admit it, and then starts. */
#pragma once

#include "tests/sim/sim.h"

void joiner_start(struct sim_node *node);

/* Does nothing unless the node is joining. It may have been admitted without knowing. */
void joiner_stop(struct sim_node *node);

/* The last answer from a node that was up; REASON_OK before the first. */
enum reason joiner_get_refusal(const struct sim_node *node);
