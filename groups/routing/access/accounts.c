/* Keeps each record as it was announced, and indexes the credentials of all users. */
#include "groups/routing/access/accounts.h"

#include "base/assert.h"
#include "base/macros.h"
#include "base/message_heap.h"

struct entry {
    struct listing listing;
    void *record;             /* On the heap, since an arena for each would be mostly empty. */
    struct account *accounts; /* Of a user: one for each credential. */
};

static struct entry *as_entry(struct listing *listing)
{
    return listing != NULL ? CONTAINER_OF(listing, struct entry, listing) : NULL;
}

static const void *get_record(struct listing *listing)
{
    return listing != NULL ? as_entry(listing)->record : NULL;
}

/* ---- Look-ups ---- */

const StoredUser *accounts_find_user(const struct accounts *accounts, const char *name)
{
    return get_record(listing_index_find(&accounts->users, name));
}

const StoredUser *accounts_next_user(const struct accounts *accounts, const char *name)
{
    return get_record(listing_index_next(&accounts->users, name));
}

const StoredRole *accounts_find_role(const struct accounts *accounts, const char *name)
{
    return get_record(listing_index_find(&accounts->roles, name));
}

const StoredRole *accounts_next_role(const struct accounts *accounts, const char *name)
{
    return get_record(listing_index_next(&accounts->roles, name));
}

struct account *accounts_get(const struct accounts *accounts, uint64_t credential_id)
{
    struct account *account = NULL;
    HASH_FIND_U64(accounts->by_id, &credential_id, account);
    return account;
}

struct account *accounts_find_password(const struct accounts *accounts, const char *user)
{
    const StoredUser *record = accounts_find_user(accounts, user);
    const StoredCredential *password =
        record != NULL ? catalog_find_credential(record, CREDENTIAL_KIND(PASSWORD), "") : NULL;
    return password != NULL ? accounts_get(accounts, password->id) : NULL;
}

static struct account *find_by_key(struct account *table, struct slice key)
{
    struct account *account = NULL;
    HASH_FIND(key_handle, table, key.data, (unsigned)key.size, account);
    return account;
}

struct account *accounts_find_token(const struct accounts *accounts,
                                    const uint8_t hash[SHA256_BYTES])
{
    return find_by_key(accounts->tokens, slice_make(hash, SHA256_BYTES));
}

struct account *accounts_find_certificate(const struct accounts *accounts, const char *name)
{
    return find_by_key(accounts->certificates, slice_from_text(name));
}

/* ---- Changes ---- */

/* NULL for a password, which is found by its user. */
static struct account **get_table(struct accounts *accounts, const struct account *account)
{
    switch (account->credential->kind) {
    case CREDENTIAL_KIND(TOKEN):
        return &accounts->tokens;
    case CREDENTIAL_KIND(CERTIFICATE):
        return &accounts->certificates;
    default:
        return NULL;
    }
}

static void index_account(struct accounts *accounts, struct account *account)
{
    HASH_ADD_KEYPTR(hh, accounts->by_id, &account->credential->id, sizeof(uint64_t), account);
    struct account **table = get_table(accounts, account);
    struct slice key = catalog_get_credential_key(account->credential);
    if (table != NULL) {
        HASH_ADD_KEYPTR(key_handle, *table, key.data, (unsigned)key.size, account);
    }
}

static void unindex_account(struct accounts *accounts, struct account *account)
{
    ASSERT(accounts->by_id != NULL);
    HASH_DELETE(hh, accounts->by_id, account);
    struct account **table = get_table(accounts, account);
    if (table != NULL) {
        ASSERT(*table != NULL);
        HASH_DELETE(key_handle, *table, account);
    }
}

static struct entry *create_entry(const ProtobufCMessage *announced)
{
    struct entry *entry = ALLOC(struct entry);
    entry->record = message_clone(announced);
    return entry;
}

static void destroy_entry(struct entry *entry)
{
    if (entry != NULL) {
        message_free(entry->record);
        free(entry->accounts);
        free(entry);
    }
}

static void remove_role(struct accounts *accounts, uint64_t id)
{
    destroy_entry(as_entry(listing_index_take(&accounts->roles, id)));
}

static void remove_user(struct accounts *accounts, uint64_t id)
{
    struct entry *entry = as_entry(listing_index_take(&accounts->users, id));
    for (size_t i = 0; entry != NULL && i < ((StoredUser *)entry->record)->n_credentials; i++) {
        unindex_account(accounts, &entry->accounts[i]);
    }
    destroy_entry(entry);
}

static void set_role(struct accounts *accounts, const StoredRole *announced)
{
    struct entry *entry = create_entry(&announced->base);
    const StoredRole *role = entry->record;
    entry->listing = (struct listing){.id = role->id, .name = role->name};
    remove_role(accounts, role->id);
    listing_index_add(&accounts->roles, &entry->listing);
}

static void set_user(struct accounts *accounts, const StoredUser *announced)
{
    struct entry *entry = create_entry(&announced->base);
    const StoredUser *user = entry->record;
    entry->listing = (struct listing){.id = user->id, .name = user->name};
    entry->accounts = alloc_zeroed(user->n_credentials, sizeof(struct account));
    for (size_t i = 0; i < user->n_credentials; i++) {
        struct account *account = &entry->accounts[i];
        *account = (struct account){.user = user, .credential = user->credentials[i]};
        const struct account *former = accounts_get(accounts, account->credential->id);
        if (former != NULL) {
            account->is_verified = former->is_verified;
            memcpy(account->verified_digest, former->verified_digest, SHA256_BYTES);
        }
    }
    remove_user(accounts, user->id);
    listing_index_add(&accounts->users, &entry->listing);
    for (size_t i = 0; i < user->n_credentials; i++) {
        index_account(accounts, &entry->accounts[i]);
    }
}

void accounts_apply(struct accounts *accounts, const Flotilla__Disk__V1__AccessChange *change)
{
    switch (change->what_case) {
    case FLOTILLA__DISK__V1__ACCESS_CHANGE__WHAT_USER:
        set_user(accounts, change->user);
        break;
    case FLOTILLA__DISK__V1__ACCESS_CHANGE__WHAT_ROLE:
        set_role(accounts, change->role);
        break;
    case FLOTILLA__DISK__V1__ACCESS_CHANGE__WHAT_REMOVED_USER_ID:
        remove_user(accounts, change->removed_user_id);
        break;
    case FLOTILLA__DISK__V1__ACCESS_CHANGE__WHAT_REMOVED_ROLE_ID:
        remove_role(accounts, change->removed_role_id);
        break;
    default:
        break;
    }
}

void accounts_free(struct accounts *accounts)
{
    while (accounts->users.by_id != NULL) {
        remove_user(accounts, accounts->users.by_id->id);
    }
    while (accounts->roles.by_id != NULL) {
        remove_role(accounts, accounts->roles.by_id->id);
    }
}
