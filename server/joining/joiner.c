/* Paces the requests, and tells the operator and clients what holds the node up. */
#include "server/joining/joiner.h"

#include "base/alloc.h"
#include "base/checksum.h"
#include "flotilla/peer/v1/admission.pb-c.h"
#include "groups/routing/admission.h"
#include "server/joining/door.h"
#include "server/joining/petition.h"
#include "server/runtime/system.h"

enum {
    /* Longer than the member takes, so that its reason arrives. */
    JOIN_TIMEOUT_MS = ADMISSION_TIMEOUT_MS + 2000,
    FIRST_PAUSE_MS = 100,
    MAX_PAUSE_MS = 1000,
    REPORT_INTERVAL_MS = 30 * 1000,
};

/* What was last logged about one address. */
struct report {
    uint32_t cause_checksum;
    uint64_t repeat_ms;
};

struct joiner {
    struct joiner_options options;
    struct petition *petition;
    struct report *reports;
    uv_timer_t timer;
    struct peer_call *call; /* NULL during a pause. */
    size_t index;           /* Of the address that is being asked, or is next. */
    size_t unheard_count;   /* Of requests since the last pause. */
    uint64_t pause_ms;
};

static void ask(uv_timer_t *timer);

static void log_wait(struct joiner *joiner, const struct petition_verdict *verdict)
{
    struct report *report = &joiner->reports[joiner->index];
    uint32_t checksum = checksum_crc32c(slice_from_text(verdict->cause.message));
    if (checksum == report->cause_checksum && system_now_ms() < report->repeat_ms) {
        return;
    }
    *report = (struct report){checksum, system_now_ms() + REPORT_INTERVAL_MS};

    const Flotilla__Disk__V1__CatalogNode *self = joiner->options.self;
    if (verdict->step == PETITION_APPROVAL) {
        struct buffer pin = {0};
        for (size_t i = 0; i < self->pins[0].len; i++) {
            buffer_append_format(&pin, "%02x", self->pins[0].data[i]);
        }
        LOG_WARN(
            "joining: waiting for an operator to run: flotilla node approve %s --expect-pin %s",
            self->name, (const char *)pin.data);
        buffer_free(&pin);
    } else {
        LOG_WARN("joining: not admitted yet through %s (%s)",
                 joiner->options.members.addresses[joiner->index], verdict->cause.message);
    }
}

/* The cause of an unheard request may hold an address, which is not for clients. */
static void post_wait(struct joiner *joiner, const char *cause)
{
    bulletin_post_wait(joiner->options.bulletin, "this node has not joined its cluster yet: %s",
                       cause);
}

static void ask_next(struct joiner *joiner, const struct petition_verdict *verdict)
{
    size_t address_count = joiner->options.members.address_count;
    joiner->index = (joiner->index + 1) % address_count;
    if (verdict->step == PETITION_UNHEARD && ++joiner->unheard_count < address_count) {
        uv_timer_start(&joiner->timer, ask, 0, 0);
        return;
    }
    post_wait(joiner, verdict->step == PETITION_UNHEARD
                          ? "no member takes its request; its log says why"
                          : verdict->cause.message);
    uv_timer_start(&joiner->timer, ask, joiner->pause_ms, 0);
    joiner->pause_ms = MIN(2 * joiner->pause_ms, MAX_PAUSE_MS);
    joiner->unheard_count = 0;
}

static void on_answer(void *context, const struct peer_answer *answer)
{
    struct joiner *joiner = context;
    const struct joiner_options *options = &joiner->options;
    joiner->call = NULL;
    struct petition_verdict verdict =
        petition_hear(joiner->petition, joiner->index, answer, system_now_ms());
    if (verdict.step == PETITION_ADMITTED) {
        const Flotilla__Peer__V1__JoinResponse *response = answer->message;
        LOG_INFO("joining: admitted through %s", answer->peer->slot);
        options->on_admitted(options->context, response->admission);
    } else if (verdict.step == PETITION_REFUSED) {
        struct refusal refusal;
        refuse(&refusal, verdict.cause.exit_code, "cannot join through %s: %s",
               options->members.addresses[joiner->index], verdict.cause.message);
        options->on_refused(options->context, &refusal);
    } else {
        log_wait(joiner, &verdict);
        ask_next(joiner, &verdict);
    }
}

static void ask(uv_timer_t *timer)
{
    struct joiner *joiner = timer->data;
    const struct joiner_options *options = &joiner->options;
    Flotilla__Peer__V1__JoinRequest request = FLOTILLA__PEER__V1__JOIN_REQUEST__INIT;
    request.incarnation = options->self->incarnation;
    request.zone = options->self->zone;
    request.peer_address = options->self->peer_address;
    request.client_address = options->self->client_address;
    request.abilities = options->self->abilities;
    request.needs_authentication = options->needs_authentication;
    struct peer_call_options call = {
        .identity = options->identity,
        .address = options->members.addresses[joiner->index],
        .pins = options->members.pins,
        .pin_count = options->members.pin_count,
        .path = DOOR_JOIN_PATH,
        .request = &request.base,
        .reply_type = &flotilla__peer__v1__join_response__descriptor,
        .timeout_ms = JOIN_TIMEOUT_MS,
        .on_answer = on_answer,
        .context = joiner,
    };
    joiner->call = peer_call_start(timer->loop, &call);
}

struct joiner *joiner_open(uv_loop_t *loop, const struct joiner_options *options)
{
    struct joiner *joiner = ALLOC(struct joiner);
    joiner->options = *options;
    joiner->petition = petition_create(options->self, options->members.address_count);
    joiner->reports = alloc_zeroed(options->members.address_count, sizeof(struct report));
    joiner->pause_ms = FIRST_PAUSE_MS;
    uv_timer_init(loop, &joiner->timer);
    joiner->timer.data = joiner;
    uv_timer_start(&joiner->timer, ask, 0, 0);
    post_wait(joiner, "it is asking for admission");
    return joiner;
}

static void on_timer_closed(uv_handle_t *timer)
{
    struct joiner *joiner = timer->data;
    petition_destroy(joiner->petition);
    free(joiner->reports);
    free(joiner);
}

void joiner_close(struct joiner *joiner)
{
    if (joiner->call != NULL) {
        peer_call_cancel(joiner->call);
    }
    uv_close((uv_handle_t *)&joiner->timer, on_timer_closed);
}
