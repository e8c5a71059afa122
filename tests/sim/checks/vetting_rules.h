/* A volume that was put back from an older copy promises nothing, and no other is taken for one.
 * A node that is found out has its volume set aside, and is left down. */
#pragma once

#include "tests/sim/checks/sighting.h"

/* In place of the other rules, which such a replica has broken by being born. */
void vetting_rules_check_older_copy(const struct sighting *seen);
