/* Edits roles. A role keeps one grant for each scope, with all its rights there. */
#include "groups/machines/catalog/catalog_access_actions.h"

static StoredGrant *find_grant(const StoredRole *role, const StoredGrant *like)
{
    for (size_t i = 0; i < role->n_grants; i++) {
        StoredGrant *grant = role->grants[i];
        if (grant->scope == like->scope && strcmp(grant->name, like->name) == 0 &&
            slice_equal(slice_from_field(grant->key_prefix), slice_from_field(like->key_prefix))) {
            return grant;
        }
    }
    return NULL;
}

static void add_rights(StoredRole *role, const StoredGrant *added, struct arena *arena)
{
    StoredGrant *grant = find_grant(role, added);
    if (grant == NULL) {
        grant = message_create(&flotilla__disk__v1__grant__descriptor, arena);
        grant->scope = added->scope;
        grant->name = added->name;
        grant->key_prefix = added->key_prefix;
        role->grants[role->n_grants++] = grant;
    }
    grant->rights |= added->rights;
}

/* A slip in the scope must not pass for a revocation. */
static bool remove_rights(struct catalog_action *action, StoredRole *role,
                          const StoredGrant *removed)
{
    StoredGrant *grant = find_grant(role, removed);
    if (grant == NULL || (grant->rights & removed->rights) != removed->rights) {
        return status_fail(
            action->status, REASON_NOT_FOUND,
            "role '%s' was not given those rights on exactly that; list the roles to "
            "see what it has",
            role->name);
    }
    grant->rights &= ~removed->rights;
    return true;
}

/* NULL, with the status filled, if the edit is refused. Uses up `old`'s grants. */
static StoredRole *build_role(struct catalog_action *action, const RoleEdit *edit, StoredRole *old)
{
    struct arena *arena = action->store->arena;
    StoredRole *role = message_create(&flotilla__disk__v1__catalog_role__descriptor, arena);
    role->name = edit->name;
    role->grants = ARENA_ARRAY(arena, StoredGrant *, (size_t)2 * CATALOG_MAX_GRANTS);
    bool keeps = old != NULL && edit->edit == ACCESS_EDIT(UPDATE);
    for (size_t i = 0; keeps && i < edit->n_removed_grants; i++) {
        if (!remove_rights(action, old, edit->removed_grants[i])) {
            return NULL;
        }
    }
    for (size_t i = 0; keeps && i < old->n_grants; i++) {
        if (old->grants[i]->rights != 0) {
            role->grants[role->n_grants++] = old->grants[i];
        }
    }
    for (size_t i = 0; i < edit->n_added_grants; i++) {
        add_rights(role, edit->added_grants[i], arena);
    }
    if (role->n_grants > CATALOG_MAX_GRANTS) {
        status_fail(action->status, REASON_TOO_LARGE, "a role has at most %d grants; use several",
                    CATALOG_MAX_GRANTS);
        return NULL;
    }
    if (old == NULL && action->store->header.role_count >= CATALOG_MAX_ROLES) {
        status_fail(action->status, REASON_NO_SPACE, "a cluster has at most %d roles; delete some",
                    CATALOG_MAX_ROLES);
        return NULL;
    }
    role->id = old != NULL ? old->id : ++action->store->header.last_access_id;
    return role;
}

static bool check_unused(struct catalog_action *action, const char *name)
{
    const char *user = catalog_store_search_users(action->store, catalog_has_role, name);
    return user == NULL ||
           status_fail(action->status, REASON_PRECONDITION_FAILED,
                       "user '%s' has the role; take it from every user first", user);
}

bool catalog_edit_role(struct catalog_action *action, const RoleEdit *edit)
{
    if (!catalog_check_role_edit(edit, action->status)) {
        return false;
    }
    StoredRole *old = catalog_store_find_role(action->store, edit->name);
    if (!catalog_check_edit_fits(action, edit->edit, "role", edit->name, old != NULL)) {
        return false;
    }
    StoredRole *role = NULL;
    if (edit->edit == ACCESS_EDIT(DELETE) ? !check_unused(action, edit->name)
                                          : (role = build_role(action, edit, old)) == NULL) {
        return false;
    }
    catalog_store_replace_role(action->store, old, role);
    return true;
}
