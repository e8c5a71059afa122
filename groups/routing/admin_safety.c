/* Admin.SafetyReport, in three rounds for a page of groups: commit a hash entry, learn how far the
 * replicas are, and have each inspect itself at an index that they share. A group that lacks
 * evidence goes through them again, since a handover or a move leaves gaps for a moment. */
#include "groups/routing/admin_routes.h"

#include "groups/common/limits.h"
#include "groups/routing/admin_pages.h"
#include "groups/routing/admin_survey.h"
#include "groups/routing/admin_views.h"
#include "groups/routing/router_parts.h"
#include "groups/routing/safety_verdicts.h"

enum {
    MAX_PAGE_GROUPS = 64,
    MAX_PAGE_REPLICAS = 4 * LIMIT_NODES, /* Each takes up to 2.5 KiB of the reply. */
    HASH_SLACK_MS = 2000,                /* To notice that the leader is gone, and to commit. */
    MAX_LOOKS = 5,                       /* A move is three changes of members and a handover. */
};

struct subject {
    uint64_t group_id;
    Flotilla__V1__GroupSafety **finding; /* Its place on the page. */
    uint64_t hash_index;                 /* Zero if the entry did not commit in time. */
    /* Its members' places among the answers of the second round, and of the third. */
    size_t first_answer;
    size_t answer_count;
};

struct report {
    Flotilla__V1__GroupSafety *findings[MAX_PAGE_GROUPS]; /* NULL where there is no group. */
    const char *next_page_token;
    struct subject subjects[MAX_PAGE_GROUPS]; /* The groups of the present look. */
    size_t subject_count;
    unsigned look_count;
    uint64_t last_look_ms; /* A later one would have too little time to do better. */
};

static void begin_look(struct route_call *call, struct report *report);

/* Leaves out a replica that was removed while it was being asked, unless it has something to say.
 * Copies the names, since the directory may change while other groups get another look. */
static Flotilla__V1__GroupSafety *judge_group(struct route_call *call,
                                              const struct directory_group *group,
                                              const struct survey_answer *answers,
                                              size_t answer_count)
{
    struct safety_witness *witnesses =
        ARENA_ARRAY(call->arena, struct safety_witness, answer_count);
    size_t count = 0;
    for (size_t i = 0; i < answer_count; i++) {
        const struct survey_answer *answer = &answers[i];
        if (answer->ok || answer->diverged ||
            directory_find_member(group, answer->node_id) != NULL) {
            const char *node = arena_string(call->arena, admin_name_node(call, answer->node_id));
            witnesses[count++] = (struct safety_witness){node, answer->replica, answer->diverged};
        }
    }
    return safety_judge_group(arena_string(call->arena, group->name), witnesses, count,
                              call->arena);
}

static void answer_report(struct route_call *call, struct report *report)
{
    Flotilla__V1__SafetyReportResponse response = FLOTILLA__V1__SAFETY_REPORT_RESPONSE__INIT;
    response.groups = report->findings;
    response.next_page_token = (char *)report->next_page_token;
    response.stale = call->catalog_stale;
    for (size_t i = 0; i < MAX_PAGE_GROUPS; i++) {
        if (report->findings[i] != NULL) {
            response.groups[response.n_groups++] = report->findings[i];
        }
    }
    route_succeed(call, &response.base);
}

/* A fail stands, and so does evidence that lacks for want of a node. */
static bool may_have_been_changing(const struct route_call *call,
                                   const struct directory_group *group,
                                   const Flotilla__V1__GroupSafety *finding)
{
    for (size_t i = 0; i < group->member_count; i++) {
        if (!host_is_node_live(call->router->host, group->members[i].node_id)) {
            return false;
        }
    }
    return finding->verdict == FLOTILLA__V1__VERDICT__VERDICT_INSUFFICIENT_EVIDENCE;
}

static void end_look(const struct survey *inspected)
{
    struct route_call *call = inspected->call;
    struct report *report = inspected->context;
    size_t open_count = 0;
    for (size_t i = 0; i < report->subject_count; i++) {
        const struct subject *subject = &report->subjects[i];
        const struct directory_group *group =
            directory_get_group(route_get_directory(call), subject->group_id);
        if (group == NULL) {
            *subject->finding = NULL;
            continue;
        }
        *subject->finding = judge_group(call, group, inspected->answers + subject->first_answer,
                                        subject->answer_count);
        if (may_have_been_changing(call, group, *subject->finding)) {
            report->subjects[open_count++] = *subject;
        }
    }
    report->subject_count = open_count;
    if (open_count > 0 && report->look_count < MAX_LOOKS &&
        !route_has_passed(call, report->last_look_ms)) {
        begin_look(call, report);
    } else {
        answer_report(call, report);
    }
}

/* Without a quorum: the last entry that all who answered have applied, and so cannot replace. */
static uint64_t find_common_index(const struct survey_answer *answers, size_t count)
{
    uint64_t index = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t applied_index = answers[i].ok ? answers[i].replica->applied_index : 0;
        if (applied_index != 0 && (index == 0 || applied_index < index)) {
            index = applied_index;
        }
    }
    return index;
}

static void inspect_replicas(const struct survey *described)
{
    struct report *report = described->context;
    struct survey *survey = survey_begin(described->call, described->count, LIMIT_MAX_TIMEOUT_MS);
    for (size_t i = 0; i < report->subject_count; i++) {
        const struct subject *subject = &report->subjects[i];
        const struct survey_answer *answers = described->answers + subject->first_answer;
        uint64_t chain_index = subject->hash_index != 0
                                   ? subject->hash_index
                                   : find_common_index(answers, subject->answer_count);
        const struct directory_group *group =
            directory_get_group(route_get_directory(described->call), subject->group_id);
        for (size_t j = 0; j < subject->answer_count; j++) {
            if (group != NULL && directory_find_member(group, answers[j].node_id) != NULL) {
                survey_inspect(survey, subject->group_id, answers[j].node_id, subject->hash_index,
                               chain_index);
            } else {
                survey_skip(survey, subject->group_id, answers[j].node_id);
            }
        }
    }
    survey_end(survey, end_look, report);
}

static void describe_replicas(const struct survey *hashed)
{
    struct report *report = hashed->context;
    const struct directory *directory = route_get_directory(hashed->call);
    size_t member_count = 0;
    for (size_t i = 0; i < report->subject_count; i++) {
        struct subject *subject = &report->subjects[i];
        const struct directory_group *group = directory_get_group(directory, subject->group_id);
        subject->hash_index = hashed->answers[i].ok ? hashed->answers[i].position.index : 0;
        subject->first_answer = member_count;
        subject->answer_count = group != NULL ? group->member_count : 0;
        member_count += subject->answer_count;
    }
    struct survey *survey = survey_begin(hashed->call, member_count, SURVEY_BRIEF_WAIT_MS);
    for (size_t i = 0; i < report->subject_count; i++) {
        const struct subject *subject = &report->subjects[i];
        const struct directory_group *group = directory_get_group(directory, subject->group_id);
        for (size_t j = 0; j < subject->answer_count; j++) {
            survey_describe(survey, group->id, group->members[j].node_id);
        }
    }
    survey_end(survey, inspect_replicas, report);
}

static void add_subject(struct report *report, const struct directory_group *group)
{
    size_t place = report->subject_count++;
    report->subjects[place] = (struct subject){group->id, .finding = &report->findings[place]};
}

static void choose_page(struct route_call *call, const char *last_name, struct report *report)
{
    const Flotilla__V1__SafetyReportRequest *request = (const void *)call->request;
    const struct directory *directory = route_get_directory(call);
    size_t limit =
        request->page_size == 0 ? MAX_PAGE_GROUPS : MIN(request->page_size, MAX_PAGE_GROUPS);
    const struct directory_group *group = directory_next_group(directory, last_name);
    size_t replica_count = 0;
    for (; group != NULL && report->subject_count < limit;
         group = directory_next_group(directory, last_name)) {
        replica_count += group->member_count;
        if (replica_count > MAX_PAGE_REPLICAS) {
            break;
        }
        add_subject(report, group);
        last_name = group->name;
    }
    report->next_page_token = group != NULL ? page_make_token(call, last_name) : "";
}

/* Enough for an election, and for its winner to wait out a lease. */
static uint64_t choose_hash_wait_ms(struct route_call *call, const struct report *report)
{
    uint64_t wait_ms = 0;
    for (size_t i = 0; i < report->subject_count; i++) {
        struct raft_timing timing =
            directory_get_group(route_get_directory(call), report->subjects[i].group_id)->timing;
        uint64_t lease_ms = timing.max_drift_ppm != 0 ? timing.election_min_ms : 0;
        wait_ms = MAX(wait_ms, timing.election_max_ms + lease_ms);
    }
    return wait_ms + HASH_SLACK_MS;
}

static void begin_look(struct route_call *call, struct report *report)
{
    report->look_count++;
    struct survey *survey =
        survey_begin(call, report->subject_count, choose_hash_wait_ms(call, report));
    for (size_t i = 0; i < report->subject_count; i++) {
        survey_hash(survey, report->subjects[i].group_id);
    }
    survey_end(survey, describe_replicas, report);
}

void route_admin_safety_report(struct route_call *call)
{
    const Flotilla__V1__SafetyReportRequest *request = (const void *)call->request;
    struct report *report = ARENA_NEW(call->arena, struct report);
    const char *last_name = NULL;
    if (request->group[0] != '\0') {
        const struct directory_group *group = route_find_group(call, request->group);
        if (group == NULL || !survey_prefer_current_catalog(call)) {
            return;
        }
        add_subject(report, group);
        report->next_page_token = "";
    } else if (page_read_name_token(call, request->page_token, &last_name) &&
               survey_prefer_current_catalog(call)) {
        choose_page(call, last_name, report);
    } else {
        return;
    }
    report->last_look_ms = route_limit_wait(call, LIMIT_MAX_TIMEOUT_MS);
    begin_look(call, report);
}
