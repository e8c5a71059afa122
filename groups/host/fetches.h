/* Reads old entries back for a core, off the loop. */
#pragma once

#include "groups/host/replica.h"

void fetches_start(struct replica *replica, const struct raft_fetch *wanted);
