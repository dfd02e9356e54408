"""The Kubernetes manifests fit the API's schemas, and blobd starts with what they give it."""

import json
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support import BUILD, REPOSITORY
from tests.support.daemon import Daemon
from tests.support.keys import Keys
from tests.support.tls import Authority

MANIFESTS = REPOSITORY / "deploy/kubernetes"
VALIDATE = [Path(sys.executable).with_name("kubernetes-validate"), "--strict"]


def resources(name):
    return {found["kind"]: found for found in yaml.safe_load_all((MANIFESTS / name).read_text())}


@pytest.mark.parametrize("name", ["sidecar.yaml", "service.yaml"])
def test_a_manifest_is_valid_and_a_misspelling_is_not(name, tmp_path):
    subprocess.run([*VALIDATE, MANIFESTS / name], check=True)
    (tmp_path / name).write_text((MANIFESTS / name).read_text().replace("mountPath", "mountpath"))
    assert subprocess.run([*VALIDATE, tmp_path / name]).returncode != 0


def test_the_sidecar_starts_and_passes_its_probe(minio, tmp_path):
    (sidecar,) = resources("sidecar.yaml")["Job"]["spec"]["template"]["spec"]["initContainers"]

    def here(words):
        for mount in sidecar["volumeMounts"]:
            words = [word.replace(mount["mountPath"], str(tmp_path)) for word in words]
        return words

    with Daemon("s3://blobd/none", *here(sidecar["args"]), env=minio.environment()):
        program, *arguments = here(sidecar["startupProbe"]["exec"]["command"])
        subprocess.run([BUILD / program, *arguments], check=True)
        for name in "rpc.sock", "http.sock":
            assert stat.S_IMODE((tmp_path / name).stat().st_mode) == 0o666


def test_the_service_s_settings_are_accepted(minio, tmp_path):
    service = resources("service.yaml")
    settings = service["ConfigMap"]["data"]["blobd.json"]
    (tmp_path / "blobd.json").write_text(settings)
    pod = service["StatefulSet"]["spec"]["template"]["spec"]
    files = Authority(tmp_path / "authority").issue("server").settings()
    secrets = {"tls.crt": files["certificate"], "tls.key": files["key"]}
    secrets["keys.json"] = Keys(tmp_path / "made.json", admin="admin:*/*").path
    for source in pod["volumes"][0]["projected"]["sources"]:
        for item in source.get("secret", {}).get("items", []):
            (tmp_path / item["path"]).parent.mkdir(exist_ok=True)
            shutil.copy(secrets[item["key"]], tmp_path / item["path"])
    command = [BUILD / "blobd", "--check", "--config", tmp_path / "blobd.json"]
    subprocess.run([*command, "--state-dir", tmp_path / "s"], env=minio.environment(), check=True)
    draining = json.loads(settings)["shutdown"]["delay_ms"] / 1000 + 25
    assert pod["terminationGracePeriodSeconds"] > draining
