/* Greets every other founder in rounds. Only answers are believed, since they cover our nonce. */
#include "server/founding/meeting.h"

#include "base/alloc.h"
#include "rpc/client.h"
#include "server/founding/negotiation.h"
#include "server/peers/protocol.h"
#include "server/runtime/system.h"

enum {
    ROUND_INTERVAL_MS = 50,
    GREET_TIMEOUT_MS = 3000,
    MAX_ANSWER_BYTES = 1 * MIB,
    FIRST_REPORT_DELAY_MS = 500,
    REPORT_INTERVAL_MS = 5000,
};

struct counterpart {
    struct meeting *meeting;
    struct rpc_channel *channel; /* NULL for this node itself. */
    bool greeting;               /* A call is in flight. */
    uint8_t nonce[PEER_NONCE_BYTES];
};

struct meeting {
    struct meeting_options options;
    const struct founder_list *list;
    struct negotiation *negotiation;
    struct counterpart *counterparts; /* In the order of the list. */
    uv_timer_t timer;
    uint64_t next_report_ms;
    bool ended;
    size_t holder_count; /* The timer, and the calls in flight. */
};

static Flotilla__Peer__V1__Founder describe_self(const struct settings *settings,
                                                 const struct stamp *stamp)
{
    const struct founder_list *list = &settings->founder_list;
    size_t index = founder_list_find(list, settings->name);
    Flotilla__Peer__V1__Founder self = FLOTILLA__PEER__V1__FOUNDER__INIT;
    self.name = (char *)settings->name;
    self.incarnation = stamp->incarnation;
    self.peer_address = index < list->count ? (char *)list->founders[index].address : "";
    self.client_address = (char *)settings->advertised_client_address;
    self.zone = (char *)settings->zone;
    return self;
}

void meeting_post_greeting(const struct settings *settings, const struct stamp *stamp,
                           struct bulletin *bulletin)
{
    Flotilla__Peer__V1__Founder self = describe_self(settings, stamp);
    Flotilla__Peer__V1__Greeting greeting = FLOTILLA__PEER__V1__GREETING__INIT;
    greeting.founder = &self;
    greeting.list_digest = slice_to_field(slice_make(stamp->list_digest, STAMP_DIGEST_BYTES));
    greeting.agreement = slice_to_field(buffer_slice(&stamp->agreement));
    greeting.founded = stamp->founded;
    struct buffer bytes = {0};
    message_append(&greeting.base, &bytes);
    bulletin_post_greeting(bulletin, buffer_slice(&bytes));
    buffer_free(&bytes);
}

static void release(struct meeting *meeting)
{
    if (--meeting->holder_count == 0) {
        negotiation_destroy(meeting->negotiation);
        free(meeting->counterparts);
        free(meeting);
    }
}

static void report_missing(struct meeting *meeting)
{
    struct buffer text = {0};
    negotiation_describe_missing(meeting->negotiation, false, &text);
    bulletin_post_missing(meeting->options.bulletin, (const char *)text.data);
    if (system_now_ms() >= meeting->next_report_ms) {
        meeting->next_report_ms = system_now_ms() + REPORT_INTERVAL_MS;
        buffer_clear(&text);
        negotiation_describe_missing(meeting->negotiation, true, &text);
        LOG_WARN("founding: waiting for %s", (const char *)text.data);
    }
    buffer_free(&text);
}

static void end(struct meeting *meeting, const struct refusal *refusal)
{
    meeting->ended = true;
    uv_timer_stop(&meeting->timer);
    bulletin_post_missing(meeting->options.bulletin, "");
    meeting->options.on_end(meeting->options.context, refusal);
}

static void advance(struct meeting *meeting)
{
    const struct meeting_options *options = &meeting->options;
    enum negotiation_step step = negotiation_decide(meeting->negotiation);
    if (step == NEGOTIATION_AGREE) {
        data_directory_record_agreement(options->directory,
                                        negotiation_get_agreement(meeting->negotiation));
        negotiation_report_synced(meeting->negotiation);
        meeting_post_greeting(options->settings, &options->directory->stamp, options->bulletin);
        step = negotiation_decide(meeting->negotiation);
    }
    if (step == NEGOTIATION_FOUND) {
        end(meeting, NULL);
    } else if (step == NEGOTIATION_EXCLUDED) {
        struct refusal refusal;
        refuse(&refusal, EXIT_CODE_CONFIGURATION,
               "%s belongs to a cluster that was founded without the data directory %s, and a new "
               "or wiped node cannot join a cluster in this version. Put back the directory that "
               "%s had; or, to start over and lose all data, empty every founder's directory",
               negotiation_get_excluder(meeting->negotiation), options->directory->path,
               options->settings->name);
        end(meeting, &refusal);
    } else {
        report_missing(meeting);
    }
}

static void note_answer(struct meeting *meeting, const struct counterpart *counterpart,
                        const struct rpc_result *result)
{
    size_t index = (size_t)(counterpart - meeting->counterparts);
    if (result->status.code != RPC_OK) {
        negotiation_miss(meeting->negotiation, index, result->status.message);
        return;
    }
    const Flotilla__Peer__V1__GreetResponse *response = result->message;
    struct claim claim = {PROOF_GREET_RESPONSE, slice_make(counterpart->nonce, PEER_NONCE_BYTES),
                          slice_from_field(response->greeting)};
    if (secret_check_proof(meeting->options.secret, claim, slice_from_field(response->proof))) {
        negotiation_hear(meeting->negotiation, index, claim.content);
    } else {
        negotiation_miss(meeting->negotiation, index, "its answer does not prove the secret");
    }
}

static void on_answer(void *context, const struct rpc_result *result)
{
    struct counterpart *counterpart = context;
    struct meeting *meeting = counterpart->meeting;
    counterpart->greeting = false;
    if (!meeting->ended) {
        note_answer(meeting, counterpart, result);
        advance(meeting);
    }
    release(meeting);
}

static void greet(struct meeting *meeting, struct counterpart *counterpart)
{
    static const struct rpc_call_options call = {
        .path = PEER_GREET_PATH,
        .reply_type = &flotilla__peer__v1__greet_response__descriptor,
        .timeout_ms = GREET_TIMEOUT_MS,
    };
    system_fill_random(counterpart->nonce, PEER_NONCE_BYTES);
    struct slice nonce = slice_make(counterpart->nonce, PEER_NONCE_BYTES);
    struct proof proof = secret_prove(meeting->options.secret,
                                      (struct claim){PROOF_GREET_REQUEST, nonce, SLICE_EMPTY});
    Flotilla__Peer__V1__GreetRequest request = FLOTILLA__PEER__V1__GREET_REQUEST__INIT;
    request.protocol_version = PEER_PROTOCOL_VERSION;
    request.nonce = slice_to_field(nonce);
    request.proof = slice_to_field(proof_slice(&proof));
    counterpart->greeting = true;
    meeting->holder_count++;
    rpc_channel_call(counterpart->channel, &call, &request.base, on_answer, counterpart);
}

static void run_round(uv_timer_t *timer)
{
    struct meeting *meeting = timer->data;
    advance(meeting);
    for (size_t i = 0; i < meeting->list->count && !meeting->ended; i++) {
        struct counterpart *counterpart = &meeting->counterparts[i];
        if (counterpart->channel != NULL && !counterpart->greeting) {
            greet(meeting, counterpart);
        }
    }
}

struct meeting *meeting_open(uv_loop_t *loop, const struct meeting_options *options)
{
    static const struct rpc_channel_options channel = {.max_message_bytes = MAX_ANSWER_BYTES};
    const struct founder_list *list = &options->settings->founder_list;
    const struct stamp *stamp = &options->directory->stamp;
    Flotilla__Peer__V1__Founder self = describe_self(options->settings, stamp);

    struct meeting *meeting = ALLOC(struct meeting);
    meeting->options = *options;
    meeting->list = list;
    meeting->negotiation = negotiation_create(list, &self, buffer_slice(&stamp->agreement));
    meeting->counterparts = alloc_zeroed(list->count, sizeof(struct counterpart));
    for (size_t i = 0; i < list->count; i++) {
        meeting->counterparts[i].meeting = meeting;
        if (strcmp(list->founders[i].name, self.name) != 0) {
            meeting->counterparts[i].channel =
                rpc_channel_create(loop, list->founders[i].address, &channel);
        }
    }
    meeting->next_report_ms = system_now_ms() + FIRST_REPORT_DELAY_MS;
    meeting->holder_count = 1;
    uv_timer_init(loop, &meeting->timer);
    meeting->timer.data = meeting;
    uv_timer_start(&meeting->timer, run_round, 0, ROUND_INTERVAL_MS);
    report_missing(meeting);
    return meeting;
}

static void on_timer_closed(uv_handle_t *timer)
{
    release(timer->data);
}

void meeting_close(struct meeting *meeting)
{
    meeting->ended = true;
    for (size_t i = 0; i < meeting->list->count; i++) {
        if (meeting->counterparts[i].channel != NULL) {
            rpc_channel_destroy(meeting->counterparts[i].channel);
        }
    }
    uv_close((uv_handle_t *)&meeting->timer, on_timer_closed);
}
