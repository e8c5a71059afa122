/* What to do when a group cannot spare a node. Both the catalog and the poll of voters say it. */
#pragma once

#define ADVICE_FOR_DENIAL "move its replicas away first, or force the denial"

#define ADVICE_FOR_FORCED_REMOVAL \
    "bring voters back; to give the group up, first deny the node by force"

#define ADVICE_FOR_WIPED_NODE                                                               \
    "bring back its old data directory or the other voters, or give up on it: deny it and " \
    "remove it, both by force"
