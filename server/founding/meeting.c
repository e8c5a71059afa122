/* Greets every other founder in rounds. Only answers are believed, since only they are fresh. */
#include "server/founding/meeting.h"

#include "base/alloc.h"
#include "groups/machines/catalog/catalog.h"
#include "server/founding/agreement.h"
#include "server/founding/negotiation.h"
#include "server/joining/door.h"
#include "server/peers/peer_call.h"
#include "server/runtime/system.h"

enum {
    /* Each greeting costs a handshake, so a round takes this long for each founder. */
    ROUND_SHARE_MS = 25,
    GREET_TIMEOUT_MS = 3000,
    FIRST_REPORT_DELAY_MS = 500,
    REPORT_INTERVAL_MS = 5000,
};

struct counterpart {
    struct meeting *meeting;
    struct peer_call *call; /* NULL unless one is in flight. */
};

struct meeting {
    struct meeting_options options;
    struct negotiation *negotiation;
    struct counterpart *counterparts; /* In the order of the list. */
    uv_timer_t timer;
    uint64_t next_report_ms;
};

static void report_missing(struct meeting *meeting)
{
    struct buffer text = {0};
    negotiation_describe_missing(meeting->negotiation, false, &text);
    if (text.size > 0) {
        bulletin_post_wait(meeting->options.bulletin,
                           "the cluster is not founded yet; start every founder; waiting for %s",
                           (const char *)text.data);
    }
    if (system_now_ms() >= meeting->next_report_ms) {
        meeting->next_report_ms = system_now_ms() + REPORT_INTERVAL_MS;
        buffer_clear(&text);
        negotiation_describe_missing(meeting->negotiation, true, &text);
        LOG_WARN("founding: waiting for %s", (const char *)text.data);
    }
    buffer_free(&text);
}

static void hang_up(struct meeting *meeting)
{
    uv_timer_stop(&meeting->timer);
    for (size_t i = 0; i < meeting->options.list->count; i++) {
        if (meeting->counterparts[i].call != NULL) {
            peer_call_cancel(meeting->counterparts[i].call);
            meeting->counterparts[i].call = NULL;
        }
    }
}

static void found_cluster(struct meeting *meeting)
{
    const struct meeting_options *options = &meeting->options;
    struct arena arena = {0};
    const Flotilla__Disk__V1__CatalogSettings *settings =
        agreement_decode(negotiation_get_agreement(meeting->negotiation), &arena);
    if (settings == NULL) {
        fatal_stop(FATAL_DAMAGED, "the founders in the stamp of %s are malformed",
                   options->directory->path);
    }
    uint64_t node_id = founder_list_find(options->list, options->self->name) + 1;
    LOG_INFO("founding: every founder has confirmed");
    options->on_founded(options->context, catalog_make_admission(settings, node_id, &arena));
    arena_free(&arena);
}

/* False once the meeting has ended. */
static bool advance(struct meeting *meeting)
{
    const struct meeting_options *options = &meeting->options;
    enum negotiation_step step = negotiation_decide(meeting->negotiation);
    if (step == NEGOTIATION_AGREE) {
        data_directory_record_agreement(options->directory,
                                        negotiation_get_agreement(meeting->negotiation));
        negotiation_report_synced(meeting->negotiation);
        bulletin_post_founder(options->bulletin, options->self, &options->directory->stamp);
        step = negotiation_decide(meeting->negotiation);
    }
    if (step == NEGOTIATION_WAIT) {
        report_missing(meeting);
        return true;
    }
    hang_up(meeting);
    if (step == NEGOTIATION_FOUND) {
        found_cluster(meeting);
    } else {
        LOG_INFO("founding: the cluster exists already, so this node will join it");
        options->on_cluster_met(options->context);
    }
    return false;
}

static void on_answer(void *context, const struct peer_answer *answer)
{
    struct counterpart *counterpart = context;
    struct meeting *meeting = counterpart->meeting;
    size_t index = (size_t)(counterpart - meeting->counterparts);
    counterpart->call = NULL;
    if (answer->message != NULL) {
        negotiation_hear(meeting->negotiation, index, answer->peer, answer->message);
    } else {
        negotiation_miss(meeting->negotiation, index, answer->status.message);
    }
    advance(meeting);
}

static void greet(struct meeting *meeting, size_t index)
{
    Flotilla__Peer__V1__GreetRequest request = FLOTILLA__PEER__V1__GREET_REQUEST__INIT;
    struct peer_call_options call = {
        .identity = meeting->options.identity,
        .address = meeting->options.list->founders[index].address,
        .path = DOOR_GREET_PATH,
        .request = &request.base,
        .reply_type = &flotilla__peer__v1__greet_response__descriptor,
        .timeout_ms = GREET_TIMEOUT_MS,
        .on_answer = on_answer,
        .context = &meeting->counterparts[index],
    };
    meeting->counterparts[index].call = peer_call_start(meeting->timer.loop, &call);
}

static void run_round(uv_timer_t *timer)
{
    struct meeting *meeting = timer->data;
    const struct founder_list *list = meeting->options.list;
    if (!advance(meeting)) {
        return;
    }
    size_t self_index = founder_list_find(list, meeting->options.self->name);
    for (size_t i = 0; i < list->count; i++) {
        if (i != self_index && meeting->counterparts[i].call == NULL) {
            greet(meeting, i);
        }
    }
}

struct meeting *meeting_open(uv_loop_t *loop, const struct meeting_options *options)
{
    const struct founder_list *list = options->list;
    struct meeting *meeting = ALLOC(struct meeting);
    meeting->options = *options;
    meeting->negotiation = negotiation_create(list, options->self, options->first_admin,
                                              buffer_slice(&options->directory->stamp.agreement));
    meeting->counterparts = alloc_zeroed(list->count, sizeof(struct counterpart));
    for (size_t i = 0; i < list->count; i++) {
        meeting->counterparts[i].meeting = meeting;
    }
    meeting->next_report_ms = system_now_ms() + FIRST_REPORT_DELAY_MS;
    uv_timer_init(loop, &meeting->timer);
    meeting->timer.data = meeting;
    uv_timer_start(&meeting->timer, run_round, 0, list->count * ROUND_SHARE_MS);
    report_missing(meeting);
    return meeting;
}

static void on_timer_closed(uv_handle_t *timer)
{
    struct meeting *meeting = timer->data;
    negotiation_destroy(meeting->negotiation);
    free(meeting->counterparts);
    free(meeting);
}

void meeting_close(struct meeting *meeting)
{
    hang_up(meeting);
    uv_close((uv_handle_t *)&meeting->timer, on_timer_closed);
}
