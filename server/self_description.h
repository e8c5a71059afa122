/* What a node says of itself to founders, to members that it joins, and to the catalog. */
#pragma once

#include "flotilla/disk/v1/catalog.pb-c.h"
#include "server/config/settings.h"
#include "server/peers/pin.h"

/* Notes in the stamp what --founders says of this node, if anything. The listed address may be a
 * proxy's or a name for the machine, so it holds until the node listens elsewhere. */
void self_note_listing(const struct settings *settings, struct stamp *stamp);

/* Its name, incarnation, zone, addresses, pin and abilities, in `arena`. */
Flotilla__Disk__V1__CatalogNode *self_describe(const struct settings *settings,
                                               const struct stamp *stamp, const struct pin *pin,
                                               struct arena *arena);
