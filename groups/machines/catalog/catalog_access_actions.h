/* The command on users and roles, and what its two halves share. */
#pragma once

#include "groups/machines/catalog/catalog_actions.h"

bool catalog_change_access(struct catalog_action *action);
bool catalog_edit_role(struct catalog_action *action, const RoleEdit *edit);

/* Fails with ALREADY_EXISTS or NOT_FOUND. `what` is "user" or "role". */
bool catalog_check_edit_fits(struct catalog_action *action, Flotilla__Disk__V1__Edit edit,
                             const char *what, const char *name, bool exists);
