/* Keeps the catalog's record of this node true, and through it takes a new key into use. */
#pragma once

#include "server/peers/peers_parts.h"

struct own_record *own_record_open(struct peers *peers);

/* It is freed as the loop runs on. */
void own_record_close(struct own_record *record);

/* Takes the next step, if one is due. Call it often. */
void own_record_advance(struct own_record *record);
