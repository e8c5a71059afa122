/* A listed founder holds a meeting, and joins if that finds a cluster. Any other node joins, as
 * does one whose data was set aside: a cluster that it founded would pass for the old one, emptied.
 */
#include "server/enrolment.h"

#include "base/alloc.h"
#include "server/disk/entries.h"
#include "server/founding/meeting.h"
#include "server/joining/joiner.h"

struct enrolment {
    struct enrolment_options options;
    uv_loop_t *loop;
    struct arena arena;
    struct meeting *meeting; /* Exactly one of the two is open. */
    struct joiner *joiner;
};

static bool check_return(const struct settings *settings, const struct data_directory *directory,
                         struct refusal *refusal)
{
    const struct set_aside *set_aside = &directory->set_aside;
    if (settings_list_self(settings) && settings->founder_list.count == 1) {
        return refuse(refusal, EXIT_CODE_DAMAGED,
                      "this node's damaged data is in %s, and it knows no node to refill it. If "
                      "there is one, give --join. If that was the only copy, restore a backup, or "
                      "see `flotilla recover --help`. To start empty, move %s/" ENTRY_SET_ASIDE
                      " away",
                      set_aside->latest.text, directory->path);
    }
    return set_aside->count < SET_ASIDE_MAX_COPIES ||
           refuse(refusal, EXIT_CODE_DAMAGED,
                  "this node's data has been damaged %zu times. Replace its disk, or move the "
                  "copies in %s/" ENTRY_SET_ASIDE " away",
                  set_aside->count, directory->path);
}

bool enrolment_check_settings(const struct settings *settings,
                              const struct data_directory *directory, struct refusal *refusal)
{
    if (directory->set_aside.count > 0 && !check_return(settings, directory, refusal)) {
        return false;
    }
    if (settings->secret_file != NULL) {
        return true;
    }
    if (settings->join != NULL) {
        return settings->join_pins != NULL ||
               refuse(refusal, EXIT_CODE_CONFIGURATION,
                      "--join needs --secret-file or --join-pins, to tell members from strangers");
    }
    return (settings_list_self(settings) && settings->founder_list.count == 1) ||
           refuse(refusal, EXIT_CODE_CONFIGURATION,
                  "a cluster of several nodes needs --secret-file, with the same secret on each");
}

static void on_admitted(void *context, const Flotilla__Disk__V1__Admission *admission)
{
    struct enrolment *enrolment = context;
    data_directory_record_admission(enrolment->options.directory, admission);
    enrolment->options.on_end(enrolment->options.context, NULL);
}

static void on_refused(void *context, const struct refusal *refusal)
{
    struct enrolment *enrolment = context;
    enrolment->options.on_end(enrolment->options.context, refusal);
}

static struct join_list list_other_founders(const struct settings *settings, struct arena *arena)
{
    const struct founder_list *founders = &settings->founder_list;
    struct join_list list = {.addresses = ARENA_ARRAY(arena, const char *, founders->count)};
    for (size_t i = 0; i < founders->count; i++) {
        if (strcmp(founders->founders[i].name, settings->name) != 0) {
            list.addresses[list.address_count++] = founders->founders[i].address;
        }
    }
    return list;
}

static void begin_joining(struct enrolment *enrolment)
{
    const struct enrolment_options *options = &enrolment->options;
    const struct settings *settings = options->settings;
    struct joiner_options joining = {
        .self = options->self,
        .identity = options->identity,
        .members = settings->join != NULL ? settings->join_list
                                          : list_other_founders(settings, &enrolment->arena),
        .bulletin = options->bulletin,
        .needs_authentication = options->needs_authentication,
        .on_admitted = on_admitted,
        .on_refused = on_refused,
        .context = enrolment,
    };
    enrolment->joiner = joiner_open(enrolment->loop, &joining);
}

static void on_cluster_met(void *context)
{
    struct enrolment *enrolment = context;
    meeting_close(enrolment->meeting);
    enrolment->meeting = NULL;
    begin_joining(enrolment);
}

static void begin_founding(struct enrolment *enrolment)
{
    const struct enrolment_options *options = &enrolment->options;
    struct meeting_options founding = {
        .list = &options->settings->founder_list,
        .self = options->self,
        .identity = options->identity,
        .directory = options->directory,
        .bulletin = options->bulletin,
        .first_admin = options->first_admin,
        .on_founded = on_admitted,
        .on_cluster_met = on_cluster_met,
        .context = enrolment,
    };
    enrolment->meeting = meeting_open(enrolment->loop, &founding);
}

struct enrolment *enrolment_open(uv_loop_t *loop, const struct enrolment_options *options)
{
    const struct settings *settings = options->settings;
    struct enrolment *enrolment = ALLOC(struct enrolment);
    enrolment->options = *options;
    enrolment->loop = loop;
    bulletin_post_founder(options->bulletin, options->self, &options->directory->stamp);
    const struct set_aside *set_aside = &options->directory->set_aside;
    if (set_aside->count > 0) {
        LOG_WARN(
            "this node's damaged data is in %s, so it founds no cluster: it will join as a new "
            "node, once the others have a quorum without it",
            set_aside->latest.text);
    } else if (settings_list_self(settings)) {
        begin_founding(enrolment);
        return enrolment;
    } else if (settings->join == NULL) {
        LOG_INFO("%s is not among the --founders, so it will join the cluster that they found",
                 settings->name);
    }
    begin_joining(enrolment);
    return enrolment;
}

void enrolment_close(struct enrolment *enrolment)
{
    if (enrolment->meeting != NULL) {
        meeting_close(enrolment->meeting);
    } else {
        joiner_close(enrolment->joiner);
    }
    arena_free(&enrolment->arena);
    free(enrolment);
}
