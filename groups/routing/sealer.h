/* Finishes the seals that have begun, so that none stays half done when its caller is gone. It acts
 * on the loop that leads the catalog, and keeps nothing that a new leader would need. */
#pragma once

#include "groups/routing/router.h"

/* Uses the router only later, so it can be made before the router's host. */
struct sealer *sealer_create(struct router *router);
/* After host_destroy(). */
void sealer_destroy(struct sealer *sealer);

/* The directory has this change. */
void sealer_hear_change(struct sealer *sealer, const Flotilla__Disk__V1__CatalogChange *change);
void sealer_hear_activity(struct sealer *sealer, const struct host_activity *activity);
