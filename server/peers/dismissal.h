/* Decides whether the cluster has no place for this process. */
#pragma once

#include "server/peers/peers_parts.h"

/* Returns false, with the cause, if the node should stop. Only for the first loop. */
bool dismissal_check(const struct peers *peers, struct refusal *refusal);
