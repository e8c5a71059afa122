/* Decides, by --join-policy, whether a caller's request to join is put to the catalog at all. */
#pragma once

#include "server/config/settings.h"
#include "server/peers/peer_call.h"

enum authorization {
    AUTHORIZATION_REFUSED, /* The status says why. */
    AUTHORIZATION_GRANTED,
    AUTHORIZATION_IF_APPROVED, /* Once an operator has approved this name with this key. */
};

enum authorization authorizer_judge(const struct settings *settings,
                                    const struct peer_facts *caller, struct status *status);
