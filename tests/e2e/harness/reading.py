"""Reads all that a log group or a keyspace holds, page by page."""

from harness.stubs import kv_pb2, log_pb2


def read_records(node, group, **options):
    """The data of every record held, in order. Asserts that the offsets have no gaps."""
    request = log_pb2.ReadRequest(group=group, **options)
    records = []
    while True:
        page = node.log.Read(request, timeout=30)
        first = request.from_offset if request.HasField("from_offset") else page.oldest_offset
        assert [record.offset for record in page.records] == list(range(first, page.next_offset))
        records += [record.data for record in page.records]
        if page.next_offset >= page.end_offset:
            return records
        assert page.records, "a page is empty although records remain"
        request.from_offset = page.next_offset


def read_keys(node, keyspace):
    """Every key with its value. Asserts that none comes twice."""
    request = kv_pb2.ScanRequest(keyspace=keyspace)
    values = {}
    while True:
        page = node.kv.Scan(request, timeout=30)
        for item in page.items:
            assert item.key not in values
            values[item.key] = item.value
        if not page.next_page_token:
            return values
        request.page_token = page.next_page_token
