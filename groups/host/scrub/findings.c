/* Looks for the majority, and holds each replica against it. */
#include "groups/host/scrub/findings.h"

struct tally {
    size_t voter_count;
    size_t examined_count;
    size_t alike_count;         /* Examined, and with the hash. */
    size_t alike_voter_count;   /* The voters among those. */
    size_t backer_count;        /* And of these, those with a whole log. */
    size_t backer_origin_count; /* Their different origins. */
};

static bool is_alike(const struct finding *finding, uint64_t hash)
{
    return finding->presence == FINDING_EXAMINED && finding->state_hash == hash;
}

static bool backs(const struct finding *finding, uint64_t hash)
{
    return is_alike(finding, hash) && finding->voter && !finding->log_is_damaged;
}

static struct tally take_tally(const struct finding *findings, size_t count, uint64_t hash)
{
    struct tally tally = {0};
    for (size_t i = 0; i < count; i++) {
        const struct finding *finding = &findings[i];
        tally.voter_count += finding->voter;
        tally.examined_count += finding->presence == FINDING_EXAMINED;
        tally.alike_count += is_alike(finding, hash);
        tally.alike_voter_count += is_alike(finding, hash) && finding->voter;
        bool is_new_origin = backs(finding, hash);
        tally.backer_count += is_new_origin;
        for (size_t j = 0; j < i && is_new_origin; j++) {
            is_new_origin = !backs(&findings[j], hash) || findings[j].origin != finding->origin;
        }
        tally.backer_origin_count += is_new_origin;
    }
    return tally;
}

static bool is_majority(const struct tally *tally, size_t backer_count)
{
    return backer_count >= 2 && 2 * backer_count > tally->voter_count &&
           2 * tally->alike_count > tally->examined_count;
}

static enum standing find_standing(const struct finding *finding, const struct tally *tally,
                                   uint64_t hash)
{
    if (finding->presence != FINDING_EXAMINED) {
        return finding->presence == FINDING_QUARANTINED ? STANDING_CONDEMNED : STANDING_UNKNOWN;
    }
    bool is_proven = is_majority(tally, tally->backer_origin_count);
    if (!is_proven && tally->alike_count < tally->examined_count) {
        return STANDING_DISPUTED;
    }
    if (finding->state_hash != hash || finding->log_is_damaged) {
        return is_majority(tally, tally->backer_count) ? STANDING_CONDEMNED : STANDING_DISPUTED;
    }
    return is_proven || tally->alike_voter_count == tally->voter_count ? STANDING_SOUND
                                                                       : STANDING_AGREES;
}

void findings_judge(struct finding *findings, size_t count)
{
    /* A hash that most of those examined have, if there is one: the vote of Boyer and Moore. */
    uint64_t hash = 0;
    size_t lead = 0;
    for (size_t i = 0; i < count; i++) {
        if (findings[i].presence == FINDING_EXAMINED) {
            hash = lead == 0 ? findings[i].state_hash : hash;
            lead = findings[i].state_hash == hash ? lead + 1 : lead - 1;
        }
    }
    struct tally tally = take_tally(findings, count, hash);
    for (size_t i = 0; i < count; i++) {
        findings[i].standing = find_standing(&findings[i], &tally, hash);
    }
}
