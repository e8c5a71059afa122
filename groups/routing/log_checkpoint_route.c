/* ReadCheckpoint. A page is one stored piece.
 *
 *   page token  u8 version | u64 epoch of the group's lineage | varint checkpoint, piece
 */
#include "groups/routing/log_routes.h"

#include "groups/routing/log_errand.h"

enum { PAGE_TOKEN_VERSION = 1 };

/* All zero for the first page. */
struct page {
    uint64_t epoch;
    uint64_t checkpoint_number;
    uint64_t piece;
};

static ProtobufCBinaryData encode_page(struct page page, struct arena *arena)
{
    struct buffer bytes = {0};
    buffer_append_u8(&bytes, PAGE_TOKEN_VERSION);
    buffer_append_u64(&bytes, page.epoch);
    buffer_append_varint(&bytes, page.checkpoint_number);
    buffer_append_varint(&bytes, page.piece);
    struct slice token = arena_copy(arena, buffer_slice(&bytes));
    buffer_free(&bytes);
    return slice_to_field(token);
}

static bool decode_page(const struct route_call *call, struct page *page)
{
    const Flotilla__V1__ReadCheckpointRequest *request = (const void *)call->request;
    struct reader token = reader_make(slice_from_field(request->page_token));
    uint8_t version = reader_take_u8(&token);
    page->epoch = reader_take_u64(&token);
    page->checkpoint_number = reader_take_varint(&token);
    page->piece = reader_take_varint(&token);
    return request->page_token.len == 0 ||
           (version == PAGE_TOKEN_VERSION && reader_is_done(&token) && page->piece > 0);
}

static void refuse_page_token(struct route_call *call)
{
    route_refuse(call, REASON_INVALID_ARGUMENT,
                 "the page token is damaged; pass it exactly as it was returned");
}

static void answer_read_checkpoint(void *context, const struct host_reply *reply)
{
    const struct log_errand *errand = context;
    struct route_call *call = errand->call;
    const Flotilla__Disk__V1__LogAnswer *answer = log_errand_take_answer(errand, reply);
    if (answer == NULL) {
        return;
    }
    struct page asked;
    decode_page(call, &asked);
    if (answer->checkpoint == NULL) {
        route_refuse(call, REASON_NOT_FOUND, "the log has no checkpoint; read its records");
    } else if (asked.piece > 0 && (asked.epoch != reply->lineage.epoch ||
                                   asked.checkpoint_number != answer->checkpoint_number)) {
        route_refuse(call, REASON_PRECONDITION_FAILED,
                     "another checkpoint has replaced that of the page before; start again");
    } else if (asked.piece > 0 && answer->piece.len == 0) {
        refuse_page_token(call);
    } else {
        Flotilla__V1__ReadCheckpointResponse response =
            FLOTILLA__V1__READ_CHECKPOINT_RESPONSE__INIT;
        response.checkpoint = answer->checkpoint;
        response.data = answer->piece;
        if (answer->continued) {
            response.next_page_token = encode_page(
                (struct page){reply->lineage.epoch, answer->checkpoint_number, asked.piece + 1},
                call->arena);
        }
        route_succeed(call, &response.base);
    }
}

void route_log_read_checkpoint(struct route_call *call)
{
    const Flotilla__V1__ReadCheckpointRequest *request = (const void *)call->request;
    if (request->page_token.len > 0 && request->page_token.data[0] > PAGE_TOKEN_VERSION) {
        route_refuse(call, REASON_VERSION_UNSUPPORTED,
                     "the page token is from a later release, or damaged; use an upgraded node");
        return;
    }
    struct page page;
    if (!decode_page(call, &page)) {
        refuse_page_token(call);
        return;
    }
    const struct directory_group *group = log_find_group(call, request->group);
    if (group == NULL) {
        return;
    }
    Flotilla__Disk__V1__LogQuestion__Piece piece = FLOTILLA__DISK__V1__LOG_QUESTION__PIECE__INIT;
    piece.checkpoint_number = page.checkpoint_number;
    piece.number = page.piece;
    Flotilla__Disk__V1__LogQuestion question = FLOTILLA__DISK__V1__LOG_QUESTION__INIT;
    question.about_case = FLOTILLA__DISK__V1__LOG_QUESTION__ABOUT_PIECE;
    question.piece = &piece;
    log_errand_ask(call, group, &question, answer_read_checkpoint);
}
