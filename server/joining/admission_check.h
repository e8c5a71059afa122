/* Judges a flotilla.disk.v1.Admission before a node builds on it. */
#pragma once

#include "base/slice.h"
#include "flotilla/disk/v1/catalog.pb-c.h"

/* Whether it is whole, and gives its node id to this name and incarnation. Safe on any message. */
bool admission_is_for(const Flotilla__Disk__V1__Admission *admission, const char *name,
                      uint64_t incarnation);

/* Whether a node in good standing has this name and this key. */
bool admission_lists(const Flotilla__Disk__V1__Admission *admission, const char *name,
                     struct slice pin);

/* Of an admission that is whole. */
static inline uint64_t admission_get_cluster_id(const Flotilla__Disk__V1__Admission *admission)
{
    return admission->catalog->origin->lineage->cluster_id;
}
