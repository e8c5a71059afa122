/* Holds that what clients kept of their writes tells the truth after a recovery. A token is
 * honoured just if its write is still there, and no cursor that has passed a lost write goes on. */
#pragma once

#include "tests/sim/sim.h"

struct keepsakes *keepsakes_create(void);
void keepsakes_destroy(struct keepsakes *keepsakes);

/* Of any call that succeeded. It keeps the first and the latest puts and proposals. */
void keepsakes_note(struct sim *sim, const ProtobufCMessage *request,
                    const ProtobufCMessage *response);

/* Once the cluster of `node` is in order again, and nobody else writes. */
void keepsakes_check(struct sim *sim, struct sim_node *node);
