/* Inspects each replica: its records, every entry of its log, and every row of its state. */
#pragma once

#include "server/inspect/inspector.h"

/* The log store is open. Damage to one replica hides no other. */
void stored_replicas_inspect(struct inspector *inspector);
