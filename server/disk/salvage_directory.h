/* Fills a stopped node's directory again from the data that it last set aside, which stays as it
 * is.
 *
 * The folder ENTRY_SALVAGING is there from the first change to the last. No node starts meanwhile,
 * and a salvage that finds it begins anew. */
#pragma once

#include "groups/host/salvage/salvage.h"
#include "server/refusal.h"
#include "storage/folder.h"

struct salvage_report {
    struct path source;
    bool has_new_key; /* Which no peer knows. */
    salvage_outcomes outcomes;
};

/* Blocks, and an I/O error stops the process. The caller frees the outcomes either way. */
bool salvage_directory(const char *directory, struct salvage_report *report,
                       struct refusal *refusal);
