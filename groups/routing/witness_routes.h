/* The methods of flotilla.v1.Witnesses. Each takes its Request and finishes with its Response. */
#pragma once

#include "flotilla/v1/witness.pb-c.h"
#include "groups/routing/router.h"

route_handler route_witnesses_list;
route_handler route_witnesses_add;
route_handler route_witnesses_remove;

/* In the call's arena. They borrow from the directory. */
Flotilla__V1__Witness **witness_view_all(struct route_call *call, size_t *count);
