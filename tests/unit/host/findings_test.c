/* Whom a scrub condemns, case by case. */
#include "groups/host/scrub/findings.h"

#include <ctype.h>
#include <string.h>

#include "base/macros.h"
#include "tests/support/unit.h"

/* A word a replica. Its letter is its hash, a capital for a voter; `-` is an absent voter and `#` a
 * quarantined one. `!` adds a damaged log, and a digit the replica that it has copied. */
static size_t parse(const char *text, struct finding *findings)
{
    size_t count = 0;
    for (const char *at = text; *at != '\0'; at++) {
        if (*at == '!') {
            findings[count - 1].log_is_damaged = true;
        } else if (isdigit(*at)) {
            findings[count - 1].origin = (uint64_t)(*at - '0');
        } else if (*at != ' ') {
            findings[count] = (struct finding){
                .voter = !islower(*at),
                .presence = isalpha(*at) ? FINDING_EXAMINED : FINDING_QUARANTINED,
                .state_hash = (uint64_t)tolower(*at),
                .origin = count + 1,
            };
            findings[count].presence = *at == '-' ? FINDING_ABSENT : findings[count].presence;
            count++;
        }
    }
    return count;
}

static void only_an_independent_majority_of_voters_condemns(void **state)
{
    (void)state;
    /* Unknown, agrees, sound, disputed, condemned. */
    static const char letters[] = "uasdc";
    static const char *const cases[][2] = {
        {"A", "s"},
        {"A!", "d"},
        {"A b", "dd"},
        {"A B", "dd"},
        {"A A!", "sd"},
        {"A A b", "ssc"},
        {"A B a", "ddd"},
        {"B A A", "css"},
        {"A B C", "ddd"},
        {"A B -", "ddu"},
        {"A - -", "auu"},
        {"A A #", "ssc"},
        {"A A A!", "ssc"},
        {"A A! B", "ddd"},
        {"A A! A!", "sdd"},
        {"A A B B", "dddd"},
        {"A A B - -", "ddduu"},
        {"B A C A A", "cscss"},
        {"A A B b b", "ddddd"},
        {"A A1 B", "ddd"},
        {"A4 A4 B", "ddd"},
        {"A A1 -", "aau"},
        {"A A1 A1", "sss"},
        {"A A1 A!", "ssc"},
        {"A A3 B", "ssc"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct finding findings[8];
        char standings[COUNT_OF(findings) + 1] = "";
        size_t count = parse(cases[i][0], findings);
        findings_judge(findings, count);
        for (size_t j = 0; j < count; j++) {
            standings[j] = letters[findings[j].standing];
        }
        if (strcmp(standings, cases[i][1]) != 0) {
            fail_msg("%s gives %s, not %s", cases[i][0], standings, cases[i][1]);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_an_independent_majority_of_voters_condemns),
    };
    return cmocka_run_group_tests_name("findings", tests, NULL, NULL);
}
