/* Holds one page at a time. */
#include "server/cli/scan_pages.h"

#include "base/macros.h"
#include "server/cli/direct.h"

enum { PAGE_ITEMS = 1000 };

/* Goes to the leader of the shard in which the page before ended, if that is known. */
static const Flotilla__V1__ScanResponse *fetch_page(struct cli *cli, struct guide *guide,
                                                    struct slice last_key,
                                                    const Flotilla__V1__ScanRequest *request,
                                                    struct arena *arena)
{
    static const struct method method = {
        "/flotilla.v1.KV/Scan", &flotilla__v1__scan_response__descriptor, .effect = CALL_READS};
    struct direct_call call = {.channel = last_key.size > 0 ? direct_choose(guide, last_key) : NULL,
                               .key = last_key,
                               .request = &request->base};
    if (call.channel != NULL) {
        cli->client.timeout_ms = direct_call_all(&cli->client, guide, &method, &call, 1, arena);
    }
    if (call.reply == NULL) {
        call.reply = client_call(&cli->client, &method, &request->base, arena, &cli->failure);
    }
    cli->client.timeout_ms = cli->common.timeout_ms;
    return call.reply;
}

/* Empty if the page lists nothing. */
static struct slice get_last_key(const Flotilla__V1__ScanResponse *page)
{
    if (page->n_items > 0) {
        return slice_from_field(page->items[page->n_items - 1]->key);
    }
    size_t count = page->n_common_prefixes;
    return count > 0 ? slice_from_field(page->common_prefixes[count - 1]) : (struct slice){0};
}

bool scan_pages_follow(struct cli *cli, Flotilla__V1__ScanRequest *request, uint64_t limit,
                       scan_page_callback *on_page, void *context, uint64_t *count)
{
    bool needs_leader = request->consistency != FLOTILLA__V1__CONSISTENCY__CONSISTENCY_STALE;
    struct guide *guide =
        needs_leader ? direct_create_guide(&cli->client, request->keyspace) : NULL;
    limit = limit != 0 ? limit : UINT64_MAX;
    struct arena page_arena = {0};
    struct buffer page_token = {0};
    struct buffer last_key = {0};
    bool ok = true;
    do {
        request->limit = (uint32_t)MIN(limit - *count, (uint64_t)PAGE_ITEMS);
        request->page_token = slice_to_field(buffer_slice(&page_token));
        const Flotilla__V1__ScanResponse *page =
            fetch_page(cli, guide, buffer_slice(&last_key), request, &page_arena);
        if (page != NULL) {
            *count += page->count;
            buffer_assign(&page_token, slice_from_field(page->next_page_token));
            buffer_assign(&last_key, get_last_key(page));
        }
        ok = page != NULL && on_page(cli, page, context);
        arena_reset(&page_arena);
    } while (ok && page_token.size > 0 && *count < limit);
    guide_destroy(guide);
    buffer_free(&last_key);
    buffer_free(&page_token);
    arena_free(&page_arena);
    return ok;
}
