/* Admin.ChangeSelectors, and selectors between their public and their stored form. */
#pragma once

#include "flotilla/v1/tenant.pb-c.h"
#include "groups/machines/catalog/catalog_selectors.h"
#include "groups/routing/router.h"

route_handler route_admin_change_selectors;

/* Checks those that are to be added, and stores NULL for NULL. False means that the call was
 * refused. */
bool selectors_translate(struct route_call *call, const Flotilla__V1__EtcdSelectors *asked,
                         StoredSelectors **stored);

/* Fails with NOT_FOUND unless this node knows each of their users. */
bool selectors_check_users(struct route_call *call, const StoredSelectors *stored);

/* NULL for NULL. It borrows from `stored`. */
Flotilla__V1__EtcdSelectors *selectors_view(struct route_call *call, const StoredSelectors *stored,
                                            bool with_issuers);
