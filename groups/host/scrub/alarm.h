/* Tells the catalog of damage. For what a scrub has found, the next comparison makes up for a word
 * that is lost. */
#pragma once

#include "flotilla/disk/v1/catalog.pb-c.h"
#include "groups/host/replica.h"

#define REPAIR(name) FLOTILLA__DISK__V1__REPAIR__REPAIR_##name

struct node_list {
    uint64_t *ids;
    size_t count;
};

/* See CatalogCommand.RecordDamage. */
void alarm_record(const struct replica *replica, Flotilla__Disk__V1__Repair repair,
                  struct node_list nodes);
