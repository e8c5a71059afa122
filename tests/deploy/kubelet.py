"""Runs a release's pods under podman as a kubelet would, as far as the chart needs."""

import json
import os
import re
import shutil
import tempfile
import urllib.request
from pathlib import Path

from waiting import wait_until


class Pod:
    def __init__(self, kubelet, definition, host):
        self.name, self.spec = definition["metadata"]["name"], definition["spec"]
        self._kubelet, self._metadata = kubelet, definition["metadata"]
        self.address = kubelet.network.add_host(host)
        self._directory = Path(tempfile.mkdtemp(dir=kubelet.directory))
        self._volumes = {}
        self.sync_volumes()
        self.container = None

    def sync_volumes(self):
        release = self._kubelet.release
        for volume in self.spec["volumes"]:
            folder = self._directory / volume["name"]
            if "persistentVolumeClaim" in volume:
                folder = self._kubelet.directory / volume["persistentVolumeClaim"]["claimName"]
                (folder / "lost+found").mkdir(0o700, parents=True, exist_ok=True)
                self._give_to_group(folder, 0o2775)
            elif "configMap" in volume:
                texts = release.get("configmaps", volume["configMap"]["name"]).get("data", {})
                files = {key: text.encode() for key, text in texts.items()}
                self._project(folder, files, volume["configMap"]["defaultMode"])
            else:
                files = {}
                for source in volume["projected"]["sources"]:
                    secret = release.read_secret(source["secret"]["name"])
                    files |= {
                        item["path"]: secret[item["key"]] for item in source["secret"]["items"]
                    }
                self._project(folder, files, volume["projected"]["defaultMode"])
            self._volumes[volume["name"]] = folder

    def _give_to_group(self, path, mode):
        os.chown(path, 0, self.spec["securityContext"]["fsGroup"])
        path.chmod(mode)

    def _project(self, folder, files, mode):
        """Each file is a link into `..data`, which is a link that is swapped."""
        folder.mkdir(exist_ok=True)
        version = Path(tempfile.mkdtemp(prefix="..", dir=folder))
        self._give_to_group(version, 0o755)
        for name, content in files.items():
            (version / name).write_bytes(content)
            self._give_to_group(version / name, mode)
            if not (folder / name).is_symlink():
                (folder / name).symlink_to(f"..data/{name}")
        (folder / "..next").symlink_to(version.name)
        (folder / "..next").rename(folder / "..data")

    def _resolve(self, variable):
        if "value" in variable:
            return variable["value"]
        path = variable["valueFrom"]["fieldRef"]["fieldPath"]
        if label := re.fullmatch(r"metadata\.labels\['(.*)'\]", path):
            return self._metadata["labels"].get(label[1], "")
        return self._metadata[path.removeprefix("metadata.")]

    def _start(self, container):
        environment = {variable["name"]: self._resolve(variable) for variable in container["env"]}

        def expand(words):
            return [
                re.sub(r"\$\((\w+)\)", lambda found: environment[found[1]], word) for word in words
            ]

        security = self.spec["securityContext"] | container["securityContext"]
        options = [
            f"--hostname={self.name}",
            f"--user={security['runAsUser']}:{security['runAsGroup']}",
            f"--group-add={security['fsGroup']}",
            f"--read-only={security['readOnlyRootFilesystem']}",
            "--read-only-tmpfs=false",
            f"--security-opt=no-new-privileges={not security['allowPrivilegeEscalation']}",
            "--no-healthcheck",
            *(f"--cap-drop={name}" for name in security["capabilities"]["drop"]),
            *(f"--env={name}={value}" for name, value in environment.items()),
        ]
        for mount in container["volumeMounts"]:
            access = "ro" if mount.get("readOnly") else "rw"
            options.append(f"--volume={self._volumes[mount['name']]}:{mount['mountPath']}:{access}")
        for resource, limit in container["resources"].get("limits", {}).items():
            options.append(
                {"memory": "--memory=", "cpu": "--cpus="}[resource] + limit.removesuffix("i")
            )
        if "command" in container:
            options.append(f"--entrypoint={json.dumps(expand(container['command']))}")
        return self._kubelet.network.start(
            self.address, container["image"], options, expand(container.get("args", []))
        )

    def start_init_container(self):
        (container,) = self.spec["initContainers"]
        return self._start(container)

    def start_container(self):
        (container,) = self.spec["containers"]
        self.container = self._start(container)
        return self.container

    def passes(self, probe):
        container = self.spec["containers"][0]
        request = container[probe]["httpGet"]
        port = {each["name"]: each["containerPort"] for each in container["ports"]}[request["port"]]
        url = f"{request['scheme'].lower()}://{self.address}:{port}{request['path']}"
        try:
            with urllib.request.urlopen(url, timeout=container[probe]["timeoutSeconds"]):
                return True
        except OSError:
            return False

    def wait_ready(self):
        wait_until(lambda: self.passes("readinessProbe"), f"{self.name} to be ready", 120)


class Kubelet:
    def __init__(self, release, network, directory):
        self.release, self.network, self.directory = release, network, directory

    def make_node_pod(self, index):
        """At a new address, as whenever a pod is made again."""
        spec = self.release.get("statefulsets", self.release.name)["spec"]
        assert index < spec["replicas"]
        name = f"{self.release.name}-{index}"
        claims = [claim["metadata"]["name"] for claim in spec["volumeClaimTemplates"]]
        host = f"{name}.{spec['serviceName']}.{self.release.namespace}.svc.cluster.local"
        return Pod(self, self.release.admit_pod(name, spec["template"], claims), host)

    def make_job_pod(self, name):
        template = self.release.get("cronjobs", name)["spec"]["jobTemplate"]["spec"]["template"]
        return Pod(self, self.release.admit_pod(name, template), name)

    def delete_claim(self, name):
        shutil.rmtree(self.directory / name)
