/* The values of --join and --join-pins: where to ask for admission, and whom to believe. */
#pragma once

#include "base/arena.h"
#include "server/peers/pin.h"
#include "server/refusal.h"

struct join_list {
    const char **addresses;
    size_t address_count;
    struct pin *pins; /* Without any, a member is known by its proof of the secret. */
    size_t pin_count;
};

/* Each reads items, separated by commas or white space, into `arena`, and leaves the other half of
 * the list alone. */
bool join_list_parse_addresses(const char *text, struct arena *arena, struct join_list *list,
                               struct refusal *refusal);
bool join_list_parse_pins(const char *text, struct arena *arena, struct join_list *list,
                          struct refusal *refusal);
