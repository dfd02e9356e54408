"""A file of API keys, made by the real blobctl."""

import subprocess
from pathlib import Path

from tests.support import BUILD


class Keys(dict[str, str]):
    """Each key's secret, by name. A keyword gives a key's arguments, with spaces between them."""

    def __init__(self, path: Path, **keys: str) -> None:
        self.path = path
        for name, arguments in keys.items():
            self.create(name, *arguments.split())

    def ctl(self, *arguments: object) -> subprocess.CompletedProcess:
        command = [BUILD / "blobctl", "key", *map(str, arguments), "--file", self.path]
        return subprocess.run(command, capture_output=True, text=True, timeout=60)

    def create(self, name: str, *arguments: str) -> str:
        result = self.ctl("create", name, *arguments)
        assert result.returncode == 0, result.stderr
        self[name] = result.stdout.strip()
        return self[name]

    def revoke(self, name: str) -> None:
        result = self.ctl("revoke", name)
        assert result.returncode == 0, result.stderr

    def header(self, name: str) -> dict[str, str]:
        return {"x-api-key": self[name]}
