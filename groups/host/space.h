/* The two NO_SPACE alarms: a group's, for its quota, and a node's, for its disk.
 *
 * Each clears by itself only well short of its bound, so that it does not flap. In between, an
 * operator may clear it; past the bound, that only gives it a new id. */
#pragma once

#include "groups/common/status.h"

struct host;
struct replica;

/* For a leader with a plan: the alarm that its group should have, or zero. */
uint64_t space_choose_quota_alarm(const struct replica *replica);

/* For loop 0: brings the node's own report up to date. */
void space_review_disk(struct host *host);

/* Whether a leader may append a write that adds data. Fails with NO_SPACE. */
bool space_check_room(const struct replica *replica, struct status *status);
