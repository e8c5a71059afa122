/* Inspects what belongs to the whole node: its stamp, its markers, its witness and its stores. */
#pragma once

#include "server/inspect/inspector.h"

/* Leaves the stores open, as far as they can be read. False if nothing there is Flotilla's. */
bool stored_files_inspect(struct inspector *inspector);

/* No attempt was interrupted. */
void stored_files_close(struct inspector *inspector);
