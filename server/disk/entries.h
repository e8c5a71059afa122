/* The names in a data directory, but for those that their own modules give. */
#pragma once

#define ENTRY_LOG "log"
#define ENTRY_STATE "state"
#define ENTRY_FAILURE "failure"     /* See stops.h. */
#define ENTRY_DAMAGED "damaged"     /* See set_aside.h, */
#define ENTRY_SET_ASIDE "set-aside" /* for this one too. */
#define ENTRY_AS_FOUND "as-found"   /* See as_found.h. */
#define ENTRY_SALVAGING "salvaging" /* See salvage_directory.h. */
