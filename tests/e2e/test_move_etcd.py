"""`flotilla import --from-etcd` and `flotilla export --to-etcd`, with a real etcd."""

import contextlib
import itertools
import json
import shutil
import threading
import time

import grpc
import pytest

from harness import Cluster, admin_pb2, etcd_api, kv_pb2, refused, run_cli, wait_until
from harness.etcd_api import rpc_pb2 as rpc
from harness.etcd_api import rpc_pb2_grpc
from harness.mirrors import describe_keyspace, follow
from harness.ports import HOST
from harness.real_etcd import ETCD_BINARY, RealEtcd
from harness.relay import Relay
from harness.tls_proxy import Authority

pytestmark = pytest.mark.skipif(ETCD_BINARY is None, reason="etcd is not installed")

KIB = 1024
ALL = {"key": b"\0", "range_end": b"\0"}


class Etcd(RealEtcd):
    def start(self, *flags):
        super().start(*flags)
        self.channel = self.open_channel()
        self.kv = rpc_pb2_grpc.KVStub(self.channel)
        self.lease = rpc_pb2_grpc.LeaseStub(self.channel)

    def put(self, key, value=b"v", lease=0):
        return self.kv.Put(rpc.PutRequest(key=key, value=value, lease=lease)).header.revision

    def put_all(self, pairs):
        puts = [rpc.RequestOp(request_put=rpc.PutRequest(key=k, value=v)) for k, v in pairs]
        return self.kv.Txn(rpc.TxnRequest(success=puts)).header.revision

    def delete(self, key, range_end=b""):
        request = rpc.DeleteRangeRequest(key=key, range_end=range_end)
        return self.kv.DeleteRange(request).header.revision

    def grant(self, ttl, lease=0):
        return self.lease.LeaseGrant(rpc.LeaseGrantRequest(TTL=ttl, ID=lease)).ID

    def get_revision(self):
        return self.kv.Range(rpc.RangeRequest(key=b"x")).header.revision

    def compact(self):
        self.kv.Compact(rpc.CompactionRequest(revision=self.get_revision()))

    def get_keys(self, prefix=b""):
        return {
            kv.key: (kv.value, kv.version, kv.create_revision, kv.mod_revision, kv.lease)
            for kv in self.kv.Range(rpc.RangeRequest(**ALL)).kvs
            if kv.key.startswith(prefix)
        }

    def get_ttls(self):
        ids = [lease.ID for lease in self.lease.LeaseLeases(rpc.LeaseLeasesRequest()).leases]
        ask = self.lease.LeaseTimeToLive
        return {id_: ask(rpc.LeaseTimeToLiveRequest(ID=id_)).grantedTTL for id_ in ids}


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("ours"), 1) as made:
        made.start()
        yield made


@pytest.fixture
def make_etcd(tmp_path):
    with contextlib.ExitStack() as stack:
        numbers = itertools.count()

        def make(*flags, **options):
            made = stack.enter_context(Etcd(tmp_path / f"etcd{next(numbers)}", *flags, **options))
            made.start()
            return made

        yield make


@pytest.fixture
def etcd(make_etcd):
    return make_etcd()


@pytest.fixture
def tenant(ours):
    """A client of the keyspace `etcd`, which the test makes."""
    with ours[0].open_channel() as channel:
        yield etcd_api.Etcd(channel)
    ours.cli("keyspace", "delete", "etcd", "--yes")


def start_import(ours, address, name, *flags):
    return follow(
        "import", "--endpoints", ours.endpoints, "--from-etcd", address, "-k", name, *flags
    )


def wait_for_revision(importer, revision):
    def has_reached(_):
        report = importer.report
        return report["state"] == "following" and report["revision"] >= revision

    importer.wait_for_lag(has_reached)


def cut_over(ours, address, name, *flags, quiet="0s", **options):
    flags = ("--cut-over", "--quiet-time", quiet, "--timeout", "30s", *flags)
    return ours.cli("import", "--from-etcd", address, "-k", name, *flags, **options)


def export(ours, etcd, name, *flags, **options):
    return ours.cli("export", "--to-etcd", etcd.address, "-k", name, *flags, **options)


def get_keys(ours, name):
    return describe_keyspace(ours, name)["keys"]


def put(ours, name, key, value=b"v", **fields):
    request = kv_pb2.PutRequest(keyspace=name, key=key, value=value, **fields)
    return ours[0].kv.Put(request, timeout=30).revision


def get_at(ours, name, key, revision):
    return ours[0].kv.Get(kv_pb2.GetRequest(keyspace=name, key=key, revision=revision), timeout=30)


def get_lease(ours, name, lease):
    return ours[0].kv.GetLease(kv_pb2.GetLeaseRequest(keyspace=name, id=lease), timeout=30).lease


def fill(etcd, count=60):
    """More than one page of etcd's, and more than one copy."""
    for first in range(0, count, 20):
        etcd.put_all((b"big/%03d" % n, bytes([n]) * 50 * KIB) for n in range(first, first + 20))


def on_call(method, wanted, act):
    """A meddler that acts before the first reply of such a call that `wanted` accepts."""
    done = threading.Event()

    def meddle(name, requests, replies):
        for reply in replies:
            if name == method and not done.is_set() and wanted(requests[0]):
                done.set()
                act()
            yield reply

    return meddle


def is_page(request, start=b""):
    asked = rpc.RangeRequest.FromString(request)
    return asked.limit > 0 and asked.key >= start


@contextlib.contextmanager
def writing(etcd):
    """Each txn gives two keys the same value."""
    stopping = threading.Event()

    def write():
        for n in itertools.takewhile(lambda _: not stopping.wait(0.01), itertools.count()):
            etcd.put_all([(b"left", b"%d" % n), (b"right", b"%d" % n), (b"new/%d" % n, b"")])
            etcd.delete(b"new/%d" % (n - 2))

    writer = threading.Thread(target=write)
    writer.start()
    try:
        yield
    finally:
        stopping.set()
        writer.join()


def test_a_live_etcd_moves_in_through_a_kill_and_goes_on_at_its_revision(ours, etcd, name):
    fill(etcd)
    held, bare = etcd.grant(600), etcd.grant(900)
    old = etcd.put(b"\xff\x00binary", b"\x00", lease=held)
    with writing(etcd):
        with start_import(ours, etcd.address, name) as importer:
            wait_for_revision(importer, etcd.get_revision() + 10)
            with refused("PRECONDITION_FAILED"):
                put(ours, name, b"early")
            late = etcd.grant(700)
            etcd.put(b"late", lease=late)
            emptied = etcd.grant(800)
            etcd.put(b"brief", lease=emptied)
            wait_for_revision(importer, etcd.delete(b"brief"))
        with start_import(ours, etcd.address, name) as importer:
            wait_for_revision(importer, etcd.get_revision() + 10)
            assert "contents" not in importer.read_notes()
            reached = importer.report["revision"]
            for revision in range(reached - 10, reached):
                left, right = (get_at(ours, name, key, revision) for key in (b"left", b"right"))
                assert left.item.value == right.item.value != b""

            refusal = cut_over(ours, etcd.address, name, quiet="20s", exit_code=4).stderr
            assert "still writes" in refusal
            assert "nothing was promoted" in refusal
            assert "copier has taken" in importer.wait_exit(4)

    result = json.loads(cut_over(ours, f"http://{etcd.address}/", name, "-o", "json").stdout)
    keys, revision = etcd.get_keys(), etcd.get_revision()
    assert result == {"state": "promoted", "revision": revision, "keys": len(keys), "leases": 4}
    assert get_keys(ours, name) == keys
    assert ours[0].admin.GetKeyspace(admin_pb2.GetKeyspaceRequest(name=name)).keyspace.etcd
    for lease, ttl in {held: 600, late: 700, emptied: 800, bare: 900}.items():
        assert get_lease(ours, name, lease).ttl_ms == ttl * 1000
        assert get_lease(ours, name, lease).remaining_ms > (ttl - 60) * 1000
    assert put(ours, name, b"next", lease=bare) == revision + 1
    with refused("COMPACTED"):
        get_at(ours, name, b"left", old - 1)
    assert "exists" in cut_over(ours, etcd.address, name, exit_code=4).stderr


def test_etcd_clients_see_what_they_saw_and_can_go_back(ours, make_etcd, tenant):
    old, new = make_etcd(), make_etcd()
    old.put(b"a", lease=old.grant(600, lease=-5))
    old.grant(700, lease=-6)
    revision = old.put(b"b")
    cut_over(ours, old.address, "etcd")
    found, wanted = tenant.range(**ALL), old.kv.Range(rpc.RangeRequest(**ALL))
    assert (found.header.revision, found.kvs) == (revision, wanted.kvs)
    assert tenant.call("LeaseTimeToLive", ID=-5, keys=True).keys == [b"a"]
    with etcd_api.etcd_error("OUT_OF_RANGE", "mvcc: required revision has been compacted"):
        tenant.range(b"a", revision=revision - 1)
    assert tenant.put(b"c", lease=-6).header.revision == revision + 1
    assert "this very keyspace" in export(ours, ours[0], "etcd", "--force", exit_code=64).stderr
    export(ours, new, "etcd")
    assert {key: found[-1] for key, found in new.get_keys().items()} == {
        b"a": -5,
        b"b": 0,
        b"c": -6,
    }
    assert new.get_ttls() == {-5: 600, -6: 700}


def test_a_lease_beyond_our_bound_lists_all_its_keys(ours, etcd, tenant):
    lease = etcd.grant(600)
    keys = [b"%0200d" % number for number in range(11_500)]
    for first in range(0, len(keys), 128):
        puts = [{"request_put": {"key": key, "lease": lease}} for key in keys[first : first + 128]]
        etcd.kv.Txn(rpc.TxnRequest(success=puts))
    cut_over(ours, etcd.address, "etcd")
    listed = tenant.call("LeaseTimeToLive", ID=lease, keys=True).keys
    assert len(listed) == len(keys)
    assert list(listed) == keys


def test_a_killed_first_copy_goes_on_from_its_last_page(ours, etcd, name):
    fill(etcd, 120)
    reached, released = threading.Event(), threading.Event()

    def hold():
        reached.set()
        released.wait(60)

    def is_past_a_copy(request):
        return is_page(request, b"big/040")

    with Relay(etcd, on_call("Range", is_past_a_copy, hold)) as relay:
        with start_import(ours, relay.address, name):
            assert reached.wait(60)
        released.set()
    with refused("PRECONDITION_FAILED"):
        get_keys(ours, name)
    etcd.delete(b"big/000")
    with start_import(ours, etcd.address, name) as importer:
        wait_for_revision(importer, etcd.put(b"big/119"))
        assert importer.report["rows"] < 100
        assert get_keys(ours, name) == etcd.get_keys()


def test_compaction_under_the_copy_or_the_watch_makes_it_copy_again(ours, etcd, name):
    def overtake(gone):
        etcd.delete(gone)
        etcd.put(b"after/" + gone)
        etcd.compact()

    fill(etcd)
    meddle = on_call("Range", is_page, lambda: overtake(b"big/001"))
    with Relay(etcd, meddle) as relay, start_import(ours, relay.address, name) as importer:
        importer.wait_for_lag()
        assert importer.read_notes().count("copying the contents again") == 1
        assert get_keys(ours, name) == etcd.get_keys()

    # Some releases lose a deletion at the very revision of a compaction.
    etcd.delete(b"big/002")
    etcd.compact()
    with start_import(ours, etcd.address, name) as importer:
        wait_for_revision(importer, etcd.get_revision())
        assert "compacted" in importer.read_notes()
        assert get_keys(ours, name) == etcd.get_keys()


def test_a_revision_of_any_size_arrives_whole(ours, make_etcd, name):
    etcd = make_etcd("--max-request-bytes", str(6 * KIB * KIB))
    with start_import(ours, etcd.address, name) as importer:
        wait_for_revision(importer, 1)
    # Together they take more than one of the watch's replies, and each more than one copy.
    revisions = [
        etcd.put_all((b"%d" % n, fill * 900 * KIB) for n in range(5)) for fill in (b"a", b"b")
    ]
    dropped = []

    def drop_a_fragment(method, _, replies):
        for reply in replies:
            if method == "Watch" and rpc.WatchResponse.FromString(reply).fragment and not dropped:
                yield reply
                dropped.append(reply)
                raise ConnectionError("cut in a revision")
            yield reply

    with Relay(etcd, drop_a_fragment) as relay:
        assert "cut in a revision; trying again" in cut_over(ours, relay.address, name).stderr
    assert get_keys(ours, name) == etcd.get_keys()
    assert {get_at(ours, name, key, revisions[0]).item.value[:1] for key in (b"0", b"4")} == {b"a"}

    etcd.put(b"huge\n", bytes(2 * KIB * KIB + 1))
    refusal = cut_over(ours, etcd.address, f"{name}-2", exit_code=2).stderr
    assert "2097153 bytes, and the limit is 2MiB: 'huge\\n'" in refusal
    etcd.delete(b"huge\n")
    etcd.put(b"k" * (16 * KIB + 1))
    etcd.compact()
    assert "a key has 16385 bytes" in cut_over(ours, etcd.address, f"{name}-2", exit_code=2).stderr


def test_it_outlasts_a_restart_of_etcd_and_refuses_another_history(
    ours, etcd, name, tmp_path, ports
):
    def bring_back(*flags, data=None):
        etcd.kill()
        shutil.rmtree(etcd.data)
        if data:
            shutil.copytree(data, etcd.data)
        etcd.start(*flags)

    etcd.put(b"first")
    with start_import(ours, f"{HOST}:{ports.take()},{etcd.address}", name) as importer:
        importer.wait_for_lag()
        etcd.kill()
        backup = shutil.copytree(etcd.data, tmp_path / "backup")
        etcd.start()
        etcd.put(b"lost")
        wait_for_revision(importer, etcd.put(b"last"))
        copied = etcd.get_keys()
        bring_back(data=backup)
        assert "etcd is at revision 2 and the copy at 4" in importer.wait_exit(4)

    # It has since come as far, by another way.
    etcd.put(b"other")
    etcd.put(b"last", b"other")
    assert "revision 4 is not the one" in cut_over(ours, etcd.address, name, exit_code=4).stderr

    # Only the comparison of all keys tells this one.
    bring_back(data=backup)
    etcd.put(b"other")
    etcd.put(b"last")
    assert "in the key 'lost'" in cut_over(ours, etcd.address, name, exit_code=4).stderr

    bring_back("--initial-cluster-token", "another")
    assert "no unfinished import" in cut_over(ours, etcd.address, name, exit_code=4).stderr
    assert get_keys(ours, name) == copied


def test_a_key_that_one_revision_made_and_deleted_is_no_sign_of_another_history(ours, etcd, name):
    with start_import(ours, etcd.address, name) as importer:
        importer.wait_for_lag()
        both = [{"request_put": {"key": b"brief"}}, {"request_delete_range": ALL}]
        wait_for_revision(importer, etcd.kv.Txn(rpc.TxnRequest(success=both)).header.revision)
    cut_over(ours, etcd.address, name)
    assert get_keys(ours, name) == {}


def test_a_prefix_moves_while_its_neighbours_write_and_its_leases_end(ours, etcd, name):
    own, foreign, ending = etcd.grant(600), etcd.grant(600), etcd.grant(600)
    for key, lease in {b"/a/1": own, b"/a/2": ending, b"/a0": foreign, b"/a": 0}.items():
        etcd.put(key, lease=lease)

    def revoke():
        etcd.lease.LeaseRevoke(rpc.LeaseRevokeRequest(ID=ending))

    def is_comparing(request):
        return is_page(request) and next(pages) == 1

    pages = itertools.count()
    with writing(etcd), Relay(etcd, on_call("Range", is_comparing, revoke)) as relay:
        cut_over(ours, relay.address, name, "--prefix", "/a/", quiet="100ms")
    assert list(get_keys(ours, name)) == [b"/a/1"]
    assert get_keys(ours, name) == etcd.get_keys(b"/a/")
    assert get_lease(ours, name, own).ttl_ms == 600_000
    for lease in (foreign, ending):
        with refused("NOT_FOUND"):
            get_lease(ours, name, lease)


def test_a_write_that_slips_past_the_promotion_is_reported(ours, etcd, name):
    etcd.put(b"a")
    etcd.delete(b"a")
    meddle = on_call("PromoteMirror", lambda _: True, lambda: etcd.put(b"slipped"))
    with Relay(ours[0], meddle) as relay:
        sides = ("--endpoints", relay.address, "--from-etcd", etcd.address, "-k", name)
        result = run_cli("import", *sides, "--cut-over", "--quiet-time", "0s", exit_code=4)
    assert "as at revision 4; the keyspace has been promoted at revision 3" in result.stderr
    with refused("COMPACTED"):
        get_at(ours, name, b"a", 2)


def test_a_lease_runs_only_from_the_cut_over(ours, etcd, name):
    lease = etcd.grant(2)
    etcd.put(b"a", lease=lease)
    stopping = threading.Event()

    def renewals():
        while not stopping.wait(0.1):
            yield rpc.LeaseKeepAliveRequest(ID=lease)

    renewing = etcd.lease.LeaseKeepAlive(renewals())
    try:
        with start_import(ours, etcd.address, name) as importer:
            importer.wait_for_lag()
            copied = time.monotonic()
            wait_until(lambda: time.monotonic() > copied + 2.1, "the lease's ttl to pass")
            started = time.monotonic()
            cut_over(ours, etcd.address, name)
            importer.wait_exit(4)
    finally:
        stopping.set()
        renewing.cancel()
    wait_until(lambda: not get_keys(ours, name), "the lease's end")
    assert time.monotonic() >= started + 2


def test_etcd_has_credentials_of_its_own(ours, make_etcd, tenant, name, tmp_path):
    authority = Authority(tmp_path / "ca")
    etcd = make_etcd(authority=authority)
    etcd.put(b"a")
    auth = rpc_pb2_grpc.AuthStub(etcd.channel)
    for user in ("root", "nobody"):
        auth.UserAdd(rpc.AuthUserAddRequest(name=user, password="secret"))
    auth.RoleAdd(rpc.AuthRoleAddRequest(name="root"))
    auth.UserGrantRole(rpc.AuthUserGrantRoleRequest(user="root", role="root"))
    auth.AuthEnable(rpc.AuthEnableRequest())

    def log_in(user, password, exit_code):
        options = {"env": {"FLOTILLA_ETCD_PASSWORD": password}, "exit_code": exit_code}
        return cut_over(ours, etcd.address, "etcd", "--etcd-user", user, **options).stderr

    assert "log in with --etcd-user" in cut_over(ours, etcd.address, "etcd", exit_code=2).stderr
    assert "authentication failed" in log_in("root", "wrong", 2)
    assert "needs to read all keys" in log_in("nobody", "secret", 2)
    assert "users and roles are not copied" in log_in("root", "secret", 0)
    with pytest.raises(grpc.RpcError, match="serves nobody"):
        tenant.get(b"a")
    ours.cli("auth", "disable-etcd", "etcd")
    assert tenant.get(b"a") == b"v"

    certificate, key = authority.issue("root")
    tls = (
        "--etcd-tls-ca",
        authority.certificate,
        "--etcd-tls-cert",
        certificate,
        "--etcd-tls-key",
        key,
    )
    url = f"https://{etcd.tls_address}"
    assert "needs --etcd-tls-ca" in cut_over(ours, url, name, exit_code=64).stderr
    assert "users and roles are not copied" in cut_over(ours, url, name, *tls).stderr
    assert list(get_keys(ours, name)) == [b"a"]
    back = ours.cli("export", "--to-etcd", url, "-k", name, "--add-prefix", "back/", *tls)
    assert "verified 1 key" in back.stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["import", "--from-etcd", "etcd"], "needs --keyspace"),
        (["import", "--from-etcd", "etcd", "-k", "a", "--dry-run"], "--dry-run does not go"),
        (["import", "--cut-over"], "--cut-over needs --from-etcd"),
        (["export", "--to-etcd", "etcd", "-k", "a", "a.csv"], "takes no FILE"),
        (["export", "--etcd-user", "a"], "--etcd-user needs --to-etcd"),
    ],
)
def test_flags_that_do_not_go_together_are_refused(ours, arguments, cause):
    assert cause in ours.cli(*arguments, exit_code=64).stderr


def test_a_tenant_goes_back_to_etcd_within_its_limits(ours, make_etcd, name):
    etcd = make_etcd("--max-txn-ops", "50", "--max-request-bytes", str(300 * KIB))
    ours.create_keyspace(name, etcd=True)
    pairs = "".join(f'{{"key": "k/{n}", "value": "{"v" * (n % 3) * 4000}"}}\n' for n in range(300))
    ours.cli("import", "-k", name, stdin=pairs)
    held, bare = (
        ours[0].kv.GrantLease(kv_pb2.GrantLeaseRequest(keyspace=name, ttl_ms=ttl_ms)).lease.id
        for ttl_ms in (600_000, 700_001)
    )
    put(ours, name, b"\xffheld", b"\0", lease=held)
    revision = put(ours, name, b"timed", ttl_ms=800_000)
    wanted = {key: (value, lease) for key, (value, *_, lease) in get_keys(ours, name).items()}

    etcd.put(b"stale")
    assert "etcd has 1 key" in export(ours, etcd, name, exit_code=4).stderr
    assert "no keyspace" in export(ours, etcd, "missing", "--force", exit_code=3).stderr
    ours.create_keyspace(f"{name}-wide", split_at=[b"m"])
    assert "several shards" in export(ours, etcd, f"{name}-wide", "--force", exit_code=2).stderr
    assert list(etcd.get_keys()) == [b"stale"]

    with Relay(etcd, on_call("Txn", lambda _: True, lambda: put(ours, name, b"k/later"))) as relay:
        result = export(ours, relay, name, "--force")
    assert f"302 keys and 3 leases of revision {revision}" in result.stdout
    assert f"gone on to revision {revision + 1}" in result.stderr
    assert "cannot be given revisions" in result.stderr
    found = {key: (value, lease) for key, (value, *_, lease) in etcd.get_keys().items()}
    timed = found[b"timed"][1]
    assert found == wanted | {b"timed": (b"v", timed)}
    ttls = etcd.get_ttls()
    assert 740 < ttls.pop(timed) <= 800
    assert ttls == {held: 600, bare: 701}

    # A prefix leaves the rest of etcd alone.
    moved = ("--prefix", "k/29", "--strip-prefix", "--add-prefix", "moved/")
    with Relay(etcd, on_call("Txn", lambda _: True, lambda: etcd.put(b"moved/1"))) as relay:
        assert "something else writes" in export(ours, relay, name, *moved, exit_code=4).stderr
    export(ours, etcd, name, *moved, "--force")
    assert (len(etcd.get_keys(b"moved/")), len(etcd.get_keys())) == (11, 313)

    put(ours, name, b"large", bytes(400 * KIB))
    refusal = export(ours, etcd, name, "--force", exit_code=2).stderr
    assert "the key 'large' and its value have 409605 bytes" in refusal
