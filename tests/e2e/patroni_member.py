"""One member of a Patroni cluster, without its PostgreSQL: Patroni's own client of etcd v3.

It is a process of its own, since that client patches urllib3 and never ends its threads. Its
argument is Patroni's configuration in JSON. Each line of input is a step and its arguments, and is
answered by a line. It ends with its input.
"""

import json
import sys

from patroni.dcs.etcd3 import Etcd3
from patroni.postgresql.mpp import get_mpp


def look(dcs):
    """What its watch has brought."""
    cluster = dcs.get_cluster()
    return {
        "system": cluster.initialize,
        "leader": cluster.leader and cluster.leader.name,
        "members": {member.name: member.data for member in cluster.members},
    }


def renew(dcs):
    return dcs.update_leader(dcs.get_cluster(), None)


def resign(dcs):
    return dcs.delete_leader(dcs.get_cluster().leader)


def list_endpoints(dcs):
    return sorted(dcs._client.machines)


def get_endpoint(dcs):
    return dcs._client.base_uri


def main():
    dcs = Etcd3(json.loads(sys.argv[1]), get_mpp({}))
    steps = {step.__name__: step for step in (look, renew, resign, list_endpoints, get_endpoint)}
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        result = steps[name](dcs) if name in steps else getattr(dcs, name)(*arguments)
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
