/* A holder is in the table for as long as it has any. */
#include "rpc/server/shares.h"

#include "base/alloc.h"

struct share *rpc_shares_take(struct share **table, struct slice holder, size_t max_count)
{
    struct share *share = NULL;
    HASH_FIND(hh, *table, holder.data, (unsigned)holder.size, share);
    if (share == NULL) {
        share = alloc_zeroed(1, sizeof *share + holder.size);
        slice_copy_to(holder, share->holder);
        HASH_ADD_KEYPTR(hh, *table, share->holder, (unsigned)holder.size, share);
    }
    if (share->count == max_count) {
        return NULL;
    }
    share->count++;
    return share;
}

void rpc_shares_give_back(struct share **table, struct share *share)
{
    if (share != NULL && --share->count == 0) {
        HASH_DEL(*table, share);
        free(share);
    }
}
