/* Applies fixed commands of payload version 1, and compares a hash of every result and state.
 *
 * Replicas on different builds must get the same from the same entries. So once version 1 is
 * released, change no hash: keep its behaviour, and give the new one a later version. */
#include <stdlib.h>

#include "base/checksum.h"
#include "base/macros.h"
#include "tests/support/unit.h"
#include "tests/unit/machines/reshape_support.h"

enum { FROZEN_VERSION = 1 };

struct step {
    const char *what;
    uint64_t after_ms;
    enum reason reason; /* Of the command as a whole. */
    const char *hex;
};

/* No-split, with a minute of history. */
static const char kv_settings[] = "0a021001220408e0d403";

static const struct step etcd_steps[] = {
    {"grant a lease of a high id, and put three keys", 0, REASON_OK,
     "0a10320e08f9ffffffffffffffff011088270a151a130a110a016112013118f9ffffffffffffffff010a0a1a"
     "080a060a01621201320a071a050a030a0163"},
    {"keep a value, a lease, and both of no key", 0, REASON_OK,
     "0a091a070a050a016230010a091a070a050a016138010a0b1a090a070a016430013801"},
    {"an inner transaction, which compares a span and counts", 0, REASON_OK,
     "0a29222712050a030a0163121e321c0a0d10011801480052030a01615801120b2a090a00300138e7075001"},
    {"revoke beyond the bounds, and list", 0, REASON_OK,
     "0a1340f9ffffffffffffffff01aa01050a030a01620a025001"},
    {"delete all as a whole", 0, REASON_OK, "0a081a0622040a001801"},
    {"compact twice, and in the future", 0, REASON_OK,
     "0a062a04080318010a062a04080318010a062a0408631801"},
};

static const struct step kv_steps[] = {
    {"put three keys", 0, REASON_OK,
     "0a0a1a080a060a01611201310a0a1a080a060a01621201310a0a1a080a060a0163120131"},
    {"put with a request id", 10, REASON_OK, "0a0f0a01721a0a0a080a01611201322801"},
    {"the same again", 10, REASON_OK, "0a0f0a01721a0a0a080a01611201322801"},
    {"another under that id", 0, REASON_OK, "0a0d0a01721a080a060a0161120133"},
    {"put with a ttl", 0, REASON_OK, "0a0d1a0b0a090a017412013120f403"},
    {"grant two leases", 0, REASON_OK, "0a07320508071088270a0732050808108827"},
    {"put under each, and under none that exists", 0, REASON_OK,
     "0a0c1a0a0a080a016c12013118070a0c1a0a0a080a016d12013118080a0c1a0a0a080a016e1201311809"},
    {"keep one alive", 3000, REASON_OK, "0a023807"},
    {"revoke the other", 0, REASON_OK, "0a024008"},
    {"a transaction that holds", 0, REASON_OK,
     "0a4822460a080a016118012a01320a070a0161200130010a070a0162100138090a070a016c1801480712080a"
     "060a0164120131120712050a01611002120c2a0a0a060a016112017a3003"},
    {"one that does not", 0, REASON_OK,
     "0a1c221a0a070a01611801400112080a060a01651201311a051a030a0164"},
    {"delete a key", 0, REASON_OK, "0a091a071a050a01611001"},
    {"delete a span", 0, REASON_OK, "0a0e1a0c220a0a060a01621201631001"},
    {"compact", 0, REASON_OK, "0a042a020804"},
    {"put once leases, history and request ids have expired", 400000, REASON_OK,
     "0a0d0a01721a080a060a0161120133"},
    {"no command at all", 0, REASON_INVALID_ARGUMENT, "0a7f"},
};

static const struct step holder_steps[] = {
    {"grant a lease to a holder", 0, REASON_OK, "0a1132050807108827a1010300000000000000"},
    {"put under it as that holder, and as another", 0, REASON_OK,
     "0a131a110a0f0a01611807a10103000000000000000a131a110a0f0a01621807a1010500000000000000"},
    {"revoke it as another, and as anyone", 0, REASON_OK, "0a0c4007a10105000000000000000a024007"},
};

/* Ordered, with each key a unit, and a minute of history. */
static const char reshaping_settings[] = "220408e0d403";

static const struct step reshaping_steps[] = {
    {"put keys, one with a ttl and one with a request id", 0, REASON_OK,
     "0a0a1a080a060a01611201310a0a1a080a060a01621201310a0a1a080a060a017420f4030a100a0172120178"
     "1a080a060a0178120131"},
    {"grant a lease, and put under it", 0, REASON_OK,
     "0a0a120179320508071088270a091a070a050a01791807"},
    {"a step of a range delete", 0, REASON_OK, "0a0f0a01641a0a22080a060a0162120170"},
    {"split", 10, REASON_OK, "1a09080112050a016d1008"},
    {"that step again, in what is left", 1000, REASON_OK, "0a0f0a01641a0a22080a060a016212016d"},
    {"release", 0, REASON_OK, "1a0408011801"},
    {"freeze", 10, REASON_OK, "1a0408022001"},
    {"thaw", 10, REASON_OK, "1a0408023801"},
    {"abort", 0, REASON_OK, "1a0408033001"},
    {"absorb", 0, REASON_OK,
     "1a4d08042a49080112016d201e2a400a0e0a017912013218142015280230090a0c0a017a18052005280138bc"
     "05120b0a017910091888272084071a130a017912017119010000000000000022023015"},
    {"put once the absorbed deadlines have passed", 1000, REASON_OK, "0a0a1a080a060a0179120133"},
};

/* Ordered, and a mirror. */
static const char mirror_settings[] = "2801";

static const struct step mirror_steps[] = {
    {"claim", 0, REASON_OK, "220418023001"},
    {"a lower copier", 0, REASON_PRECONDITION_FAILED, "220418013001"},
    {"a page of a cut", 0, REASON_OK,
     "223518023a31080110091a100a016110031a090a01311002180320021a150a016c10041a0b0a013110041804"
     "2001280738882720013801"},
    {"its last, with a note", 0, REASON_OK,
     "222518023a21080110091a130a017410091a090a013110091809200138f403380142016c4a016e"},
    {"a piece of a transaction", 1000, REASON_OK, "221212016d18023a0b08021a050a016110142001"},
    {"its last", 0, REASON_OK,
     "222112016d18023a1a080210151a120a016210141a090a013110141814200128053001"},
    {"an earlier change of another range", 0, REASON_OK,
     "221d0a016d18023a160803100a1a100a0178100a1a090a0131100a180a2001"},
    {"a client's put", 0, REASON_OK, "0a071a050a030a0161"},
    {"promote", 0, REASON_OK, "22024200"},
    {"seal, once a ttl has ended and a lease begun", 1000, REASON_OK, "22022801"},
    {"a client's put, once the lease would have ended", 9000, REASON_OK, "0a071a050a030a0161"},
};

/* It keeps a minute, and 50 bytes. */
static const char log_settings[] = "0a0608e0d4031032";

static const struct step log_steps[] = {
    {"two proposals", 0, REASON_OK, "010000000008036f6e650374776f0100000000020132"},
    {"one with a request id", 10, REASON_OK, "01000000017206057468726565"},
    {"the same again", 10, REASON_OK, "01000000017206057468726565"},
    {"at the expected offset, and at another", 0, REASON_OK,
     "01010400000504666f7572010104000005046c617465"},
    {"claim", 0, REASON_OK, "020000000000"},
    {"from the writer, and from a fenced one", 0, REASON_OK,
     "010000010005046669766501000000000403736978"},
    {"trim", 0, REASON_OK, "030102000000"},
    {"more than the retention keeps", 0, REASON_OK,
     "01000001003e1e7878787878787878787878787878787878787878787878787878787878781e797979797979"
     "797979797979797979797979797979797979797979797979"},
    {"once records and request ids have expired", 400000, REASON_OK, "0100000101720605736576656e"},
    {"no command at all", 0, REASON_INVALID_ARGUMENT, "09"},
};

static const char log_mirror_settings[] = "1001";

static const struct step log_mirror_steps[] = {
    {"a copy that skips, sets an index and appends", 0, REASON_OK,
     "0a000000000263310b000500000004020000000000001061616161616161616161616161616161000466756c6c010"
     "30500004d000000000401780179"},
    {"one that is out of turn", 0, REASON_OK, "0a00000000026332"},
    {"promote", 10, REASON_OK, "0c0000000000"},
    {"a delta", 0, REASON_OK,
     "0402000000000000106262626262626262626262626262626210616161616161616161616161616161610564656c7"
     "461"},
    {"against that index, and against the one before", 0, REASON_OK,
     "010200000000000010626262626262626262626262626262620002017a01020000000000001061616161616161616"
     "16161616161616100020177"},
    {"begin an upload", 0, REASON_OK, "060006000000"},
    {"a piece", 0, REASON_OK, "07020000000001000000057374617465"},
    {"finish it, and trim", 0, REASON_OK,
     "080a0000000001012073737373737373737373737373737373737373737373737373737373737373730000"},
    {"trim beyond it", 0, REASON_OK, "030108000000"},
    {"begin another", 0, REASON_OK, "060007000000"},
    {"a piece once that has expired", 60000, REASON_OK, "07020000000002000000046c617465"},
    {"seal", 0, REASON_OK, "050000000000"},
    {"propose", 0, REASON_OK, "0100000000020176"},
};

/* Founded by the nodes a, b and c. */
static const char catalog_settings[] =
    "094d0000000000000012321201613141000000000000004a2041414141414141414141414141414141414141"
    "414141414141414141414141415a02180212321201623142000000000000004a204242424242424242424242"
    "4242424242424242424242424242424242424242425a02180212321201633143000000000000004a20434343"
    "43434343434343434343434343434343434343434343434343434343435a0218021a0a0801106418e80720d0"
    "0f2001";

static const struct step damage_steps[] = {
    {"a replica is being rebuilt", 0, REASON_OK, "f2010b08021207080710011a0101"},
    {"it was not heard", 0, REASON_OK, "f2010b08021207080810031a0101"},
    {"there is no majority", 0, REASON_OK, "f2010b08021207080910021a0101"},
    {"all is sound", 0, REASON_OK, "f2010808021204080a1003"},
    {"clear a later id", 0, REASON_PRECONDITION_FAILED, "620408021809"},
    {"clear the alarm", 0, REASON_OK, "620408021807"},
    {"no such node", 0, REASON_INVALID_ARGUMENT, "f2010b08021207080710011a0163"},
};

static const struct step tenant_steps[] = {
    {"bound a prefix's rate", 0, REASON_OK, "ba030708011201622005"},
    {"bound a keyspace's size", 0, REASON_OK, "ba0305120161180a"},
    {"it is full", 0, REASON_OK, "c203090a07120161180a2801"},
    {"it had room under another bound", 0, REASON_OK, "c203070a05120161180b"},
    {"lower its bound", 0, REASON_OK, "ba03051201611809"},
    {"lift the prefix's", 0, REASON_OK, "ba03050801120162"},
    {"a bad name", 0, REASON_INVALID_ARGUMENT, "ba030512012f180a"},
};

static const struct step fitting_steps[] = {
    {"put keys", 0, REASON_OK, "0a0a1a080a060a01611201310a0d1a0b0a090a016312013120a846"},
    {"hold", 0, REASON_OK, "1a050803a00101"},
    {"a split while it is held", 0, REASON_STALE_ROUTE, "1a09080212050a01621008"},
    {"fit", 0, REASON_OK, "1a0b0804aa01060a016220e807"},
    {"a late hold", 1000, REASON_OK, "1a050803a00101"},
    {"a fit to keys that it has given up", 0, REASON_INVALID_ARGUMENT, "1a080805aa01030a0161"},
};

static const struct step recovery_steps[] = {
    {"call an attempt off", 0, REASON_OK, "ea02160a140802115eb5bb0fce2b30e8215eb5bb0fce2b30e8"},
    {"that attempt is left out", 0, REASON_OK,
     "ea023d0a3b0802115eb5bb0fce2b30e82105000000000000002a2210041801200330093a1808051206080110"
     "01180118042a0a0801106418e80720d00f320103"},
    {"the next recovers the shard", 0, REASON_OK,
     "ea023f0a3d0802115eb5bb0fce2b30e818012105000000000000002a2210041801200330093a180805120608"
     "011001180118042a0a0801106418e80720d00f320103"},
    {"two owners for each key", 0, REASON_PRECONDITION_FAILED, "f20206080110011a00"},
    {"a gap in its place", 0, REASON_OK, "290700000000000000f2020b080110011a002201023009"},
    {"fill the gap", 0, REASON_OK, "f2020408012801"},
};

static const struct step access_steps[] = {
    {"make a role", 0, REASON_OK, "b2041312110a01721001220a080c10021a016b220170"},
    {"narrow it", 0, REASON_OK, "b2041312110a017210021a0a080810021a016b220170"},
    {"nobody administers yet", 0, REASON_PRECONDITION_FAILED, "b204021801"},
    {"make a user with each kind of credential", 0, REASON_OK,
     "b2047b0a790a01751001220172220561646d696e323810012220616161616161616161616161616161616161"
     "61616161616161616161616161612a1061616161616161616161616161616161300a322710021a0174222061"
     "61616161616161616161616161616161616161616161616161616161616161320510031a0163"},
    {"turn authentication on", 0, REASON_OK, "b204021801"},
    {"revoke the token, and take the role", 0, REASON_OK,
     "b204110a0f0a017510021a01722a0510021a0174"},
    {"delete the role", 0, REASON_OK, "b2040712050a01721004"},
};

static const struct step etcd_auth_steps[] = {
    {"make a tenant", 0, REASON_OK, "120f0a0165120a0a021001280132004001"},
    {"add root", 0, REASON_OK,
     "ba0444080210032a04726f6f743a381001222061616161616161616161616161616161616161616161616161"
     "616161616161612a1061616161616161616161616161616161300a"},
    {"it lacks its role", 0, REASON_OK,
     "ba04260802100152206b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b"},
    {"grant that", 0, REASON_OK, "ba0410080210062a04726f6f743204726f6f74"},
    {"add a role", 0, REASON_OK, "ba040708021008320172"},
    {"permit a range", 0, REASON_OK, "ba04110802100a3201724a08080c1201611a0162"},
    {"grant it", 0, REASON_OK, "ba040d080210062a04726f6f74320172"},
    {"enable", 0, REASON_OK,
     "ba04260802100152206b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b"},
    {"nobody may disable", 0, REASON_OK, "ba040408021002"},
    {"delete the role", 0, REASON_OK, "ba040d080210091a04726f6f74320172"},
    {"remove the tenant", 0, REASON_OK, "2002"},
};

static const struct step rights_floor_steps[] = {
    {"raise the floor", 0, REASON_OK, "b00403b80401"},
    {"it does not fall", 0, REASON_OK, "b00401b80401"},
    {"below it", 0, REASON_STALE_ROUTE, "b00402"},
    {"at it", 0, REASON_OK, "b00403"},
};

static const struct step catalog_steps[] = {
    {"create group 3", 0, REASON_OK,
     "0a100a0167120b120301020320012a003063290500000000000000420172"},
    {"the same again", 10, REASON_OK,
     "0a100a0167120b120301020320012a003063290500000000000000420172"},
    {"label it, and begin its seal", 0, REASON_OK, "9a020c08032a060a01611201314001"},
    {"create group 4", 0, REASON_OK, "0a0b0a01681206080120012a00290600000000000000320103"},
    {"create keyspace 2", 0, REASON_OK, "120f0a016b120a0a020801100228013200290700000000000000"},
    {"let its boundary go", 0, REASON_OK, "ca010c080612088000000000000000"},
    {"begin a merge", 0, REASON_OK, "b2010408051006"},
    {"end it", 0, REASON_OK, "ba010408051001"},
    {"begin a split", 0, REASON_OK, "aa011008061208616263646566676828013003"},
    {"the child is oversized", 0, REASON_OK, "c2010408071001"},
    {"its placement", 0, REASON_OK, "da01060a0210021002"},
    {"assign two members", 0, REASON_OK, "d201120a10080710031a04080110011a0408021001"},
    {"pause balancing", 0, REASON_OK, "e80101"},
    {"its quota", 0, REASON_OK, "5a070a02100210e807"},
    {"remove it", 0, REASON_OK, "2002"},
    {"remove group 4", 0, REASON_OK, "1804"},
    {"node 4 applies", 0, REASON_OK,
     "6a360a321201643144000000000000004a204444444444444444444444444444444444444444444444444444"
     "4444444444445a0218021001"},
    {"approve it", 0, REASON_OK,
     "72270a0164122044444444444444444444444444444444444444444444444444444444444444441801"},
    {"admit it", 0, REASON_OK,
     "6a360a321201643144000000000000004a204444444444444444444444444444444444444444444444444444"
     "4444444444445a0218021001"},
    {"drain it", 0, REASON_OK, "e2010408041001"},
    {"undo that", 0, REASON_OK, "e201020804"},
    {"a live name", 0, REASON_ALREADY_EXISTS,
     "6a340a321201643145000000000000004a204545454545454545454545454545454545454545454545454545"
     "4545454545455a021802"},
    {"add a learner", 0, REASON_OK, "4a06080310011804"},
    {"promote it", 0, REASON_OK, "4a06080310021804"},
    {"demote it", 0, REASON_OK, "4a06080310031804"},
    {"remove it", 0, REASON_OK, "4a06080310041804"},
    {"a stale move", 0, REASON_PRECONDITION_FAILED, "4a0c08031005180120042a021001"},
    {"a move", 0, REASON_OK, "4a080803100518012004"},
    {"record it, with an alarm", 0, REASON_OK,
     "3a300803122c0814120608021002180112060803100318011206080410041801180920062a0a0801106418e8"
     "0720d00f300b"},
    {"clear that", 0, REASON_OK, "62040803180b"},
    {"record the clearing", 0, REASON_OK,
     "3a2e0803122a0815120608021002180112060803100318011206080410041801180920072a0a0801106418e8"
     "0720d00f"},
    {"clear a node's", 0, REASON_OK, "62041002180c"},
    {"remove node 1", 0, REASON_OK, "9201020801"},
    {"it leaves the default shard", 0, REASON_OK,
     "3a2e0802122a0814120608021002180112060803100318011206080410041801180920022a0a0801106418e8"
     "0720d00f"},
    {"and the catalog, and is retired", 0, REASON_OK,
     "3a2e0801122a0814120608021002180112060803100318011206080410041801180920032a0a0801106418e8"
     "0720d00f"},
    {"update node 2", 0, REASON_OK,
     "7a5d0a5b08021201621a017a31420000000000000038024a2042424242424242424242424242424242424242"
     "424242424242424242424242424a204646464646464646464646464646464646464646464646464646464646"
     "4646465a021802"},
    {"deny node 3", 0, REASON_OK, "8201020803"},
    {"reopen its slot", 0, REASON_OK, "880103"},
    {"replace it", 0, REASON_OK,
     "6a340a321201633147000000000000004a204747474747474747474747474747474747474747474747474747"
     "4747474747475a021802"},
    {"the cluster's timing", 0, REASON_OK, "520a0a021801120410322809"},
    {"raise the version, once the request id has expired", 400000, REASON_OK, "980102"},
    {"no command at all", 0, REASON_INVALID_ARGUMENT, "0a7f"},
};

static struct slice decode_hex(const char *hex, struct buffer *bytes)
{
    buffer_clear(bytes);
    for (; *hex != '\0'; hex += 2) {
        buffer_append_u8(bytes, (uint8_t)strtoul((char[]){hex[0], hex[1], '\0'}, NULL, 16));
    }
    return buffer_slice(bytes);
}

static void ignore_notice(const struct machine_context *context, struct slice notice)
{
    (void)context;
    (void)notice;
}

static uint64_t hash_run(const struct machine_type *type, const char *settings,
                         const struct step *steps, size_t count)
{
    struct buffer bytes = {0};
    struct machine_fixture *fixture = machine_fixture_create(decode_hex(settings, &bytes));
    fixture->context.announce = ignore_notice;
    fixture->payload_version = FROZEN_VERSION;
    machine_fixture_open(fixture, type);
    struct buffer outcomes = {0};
    for (const struct step *step = steps; step < steps + count; step++) {
        machine_fixture_pass_time(fixture, step->after_ms);
        const struct machine_result *result =
            machine_fixture_apply(fixture, decode_hex(step->hex, &bytes));
        if (result->status.reason != step->reason) {
            fail_msg("%s: %s %s", step->what, reason_get_name(result->status.reason),
                     result->status.message);
        }
        buffer_append_sized(&outcomes, slice_from_text(result->status.message));
        buffer_append_sized(&outcomes, buffer_slice(&result->body));
        buffer_append_u64(&outcomes, result->position.index);
        buffer_append_u64(&outcomes, machine_fixture_digest_state(fixture).hash);
    }
    uint64_t hash = checksum_hash64(buffer_slice(&outcomes), 0);
    buffer_free(&outcomes);
    buffer_free(&bytes);
    machine_fixture_destroy(fixture);
    return hash;
}

static void kv_applies_version_1_as_it_always_has(void **state)
{
    (void)state;
    assert_int_equal(hash_run(&kv_machine_type, kv_settings, kv_steps, COUNT_OF(kv_steps)),
                     0x29b15521b99ed102);
}

static void kv_serves_etcd_in_version_1_as_it_always_has(void **state)
{
    (void)state;
    assert_int_equal(hash_run(&kv_machine_type, kv_settings, etcd_steps, COUNT_OF(etcd_steps)),
                     0xc66a064a11933f4e);
}

static void kv_reshapes_in_version_1_as_it_always_has(void **state)
{
    (void)state;
    assert_int_equal(
        hash_run(&kv_machine_type, reshaping_settings, reshaping_steps, COUNT_OF(reshaping_steps)),
        0xc5de1602acbdbba1);
}

static void kv_mirrors_in_version_1_as_it_always_has(void **state)
{
    (void)state;
    assert_int_equal(
        hash_run(&kv_machine_type, mirror_settings, mirror_steps, COUNT_OF(mirror_steps)),
        0xa0fbb85e8463c73e);
}

static void child_inherits_in_version_1_as_it_always_has(void **state)
{
    (void)state;
    struct shard *parent = shard_create((struct shard_options){0});
    struct shard *child = shard_create((struct shard_options){0});
    KvRequest *requests[] = {request_grant(parent, 7, 5000),
                             request_for(parent, op_put_timed(parent, "y", 7, 0)),
                             request_for(parent, op_put_timed(parent, "z", 0, 500))};
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        requests[i]->unit = field_of(parent, "y");
        requests[i]->request_id = field_of(parent, numbered(parent, "id", i));
        assert_int_equal(shard_ask(parent, requests[i])->reason, REASON_OK);
    }
    shard_reshape(parent, step_split(parent, 1, slice_from_text("m"), 8));
    assert_int_equal(shard_inherit(child, 8, parent), MACHINE_INHERITANCE_DONE);
    assert_int_equal(machine_fixture_digest_state(child->fixture).hash, 0x312af9476b3eea4b);
    shard_destroy(parent);
    shard_destroy(child);
}

static void log_applies_version_1_as_it_always_has(void **state)
{
    (void)state;
    assert_int_equal(hash_run(&log_machine_type, log_settings, log_steps, COUNT_OF(log_steps)),
                     0xbab84e96593bc313);
}

static void log_copies_and_checkpoints_in_version_1_as_it_always_has(void **state)
{
    (void)state;
    assert_int_equal(hash_run(&log_machine_type, log_mirror_settings, log_mirror_steps,
                              COUNT_OF(log_mirror_steps)),
                     0x29c7919129dee2bc);
}

static void catalog_applies_version_1_as_it_always_has(void **state)
{
    (void)state;
    assert_int_equal(
        hash_run(&catalog_machine_type, catalog_settings, catalog_steps, COUNT_OF(catalog_steps)),
        0x46ae95045828eebe);
}

static void damage_is_recorded_in_version_1_as_it_always_has(void **state)
{
    (void)state;
    assert_int_equal(
        hash_run(&catalog_machine_type, catalog_settings, damage_steps, COUNT_OF(damage_steps)),
        0x5dde2c2bd75e58aa);
}

static void tenants_are_bounded_in_version_1_as_they_always_were(void **state)
{
    (void)state;
    assert_int_equal(
        hash_run(&catalog_machine_type, catalog_settings, tenant_steps, COUNT_OF(tenant_steps)),
        0xda6055efe9b55763);
}

static void access_applies_version_1_as_it_always_has(void **state)
{
    (void)state;
    assert_int_equal(
        hash_run(&catalog_machine_type, catalog_settings, access_steps, COUNT_OF(access_steps)),
        0x2df9fba7a74053d7);
    assert_int_equal(hash_run(&kv_machine_type, kv_settings, holder_steps, COUNT_OF(holder_steps)),
                     0xff8b57fc6e5eaab6);
}

static void etcd_auth_applies_version_1_as_it_always_has(void **state)
{
    (void)state;
    assert_int_equal(hash_run(&catalog_machine_type, catalog_settings, etcd_auth_steps,
                              COUNT_OF(etcd_auth_steps)),
                     0x4ca383e57e3317bc);
    assert_int_equal(
        hash_run(&kv_machine_type, kv_settings, rights_floor_steps, COUNT_OF(rights_floor_steps)),
        0x11ea7c5d0fe8fe88);
}

static void recovery_applies_version_1_as_it_always_has(void **state)
{
    (void)state;
    assert_int_equal(
        hash_run(&kv_machine_type, reshaping_settings, fitting_steps, COUNT_OF(fitting_steps)),
        0x1c7864d950072222);
    assert_int_equal(
        hash_run(&catalog_machine_type, catalog_settings, recovery_steps, COUNT_OF(recovery_steps)),
        0x732ea96cca5e1ae3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kv_applies_version_1_as_it_always_has),
        cmocka_unit_test(kv_serves_etcd_in_version_1_as_it_always_has),
        cmocka_unit_test(kv_reshapes_in_version_1_as_it_always_has),
        cmocka_unit_test(kv_mirrors_in_version_1_as_it_always_has),
        cmocka_unit_test(child_inherits_in_version_1_as_it_always_has),
        cmocka_unit_test(log_applies_version_1_as_it_always_has),
        cmocka_unit_test(log_copies_and_checkpoints_in_version_1_as_it_always_has),
        cmocka_unit_test(catalog_applies_version_1_as_it_always_has),
        cmocka_unit_test(damage_is_recorded_in_version_1_as_it_always_has),
        cmocka_unit_test(tenants_are_bounded_in_version_1_as_they_always_were),
        cmocka_unit_test(access_applies_version_1_as_it_always_has),
        cmocka_unit_test(etcd_auth_applies_version_1_as_it_always_has),
        cmocka_unit_test(recovery_applies_version_1_as_it_always_has),
    };
    return cmocka_run_group_tests_name("frozen", tests, NULL, NULL);
}
