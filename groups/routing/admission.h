/* Admits a node to the cluster. */
#pragma once

#include "groups/routing/router.h"

/* Give the call this long: before it takes a name from another node, it watches that one for some
 * seconds. */
enum { ADMISSION_TIMEOUT_MS = 10 * 1000 };

/* The request is a flotilla.disk.v1.CatalogCommand.AdmitNode from a joiner that the caller has
 * authenticated, and whose pin it has taken from the connection. The response is a
 * flotilla.disk.v1.Admission. The call may be repeated, on any node. */
void route_admit_node(struct route_call *call);

/* Whether the joiner should give up after a failure for this reason. Any other means "ask again".
 * PRECONDITION_FAILED is only for a wait for approval. */
bool admission_is_refusal_final(enum reason reason);
