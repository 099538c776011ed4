"""Public files that are on no model hub. Each is fetched from a fixed commit, and cached."""

import zipfile
from pathlib import Path
from typing import NamedTuple

from clarelib.errors import ClareError, one_line
from clarelib.files.outputs import write_whole

SERVER = "https://raw.githubusercontent.com"


class Repository(NamedTuple):
    name: str
    commit: str

    def _cached(self, name: str) -> Path:
        import pooch

        return Path(pooch.os_cache("clarelib"), self.commit, name)

    def fetch(self, file: str, sha256: str | None, advice: str) -> Path:
        """A cached copy with another hash is fetched again. `advice` is for when that fails."""
        import pooch

        url = f"{SERVER}/{self.name}/{self.commit}/{file}"
        copy = self._cached(Path(file).name)
        pooch.get_logger().setLevel("WARNING")
        try:
            pooch.retrieve(url, known_hash=sha256, fname=copy.name, path=copy.parent)
        except (OSError, ValueError) as error:
            raise ClareError(f"cannot fetch {url} ({one_line(error)}); {advice}") from error
        return copy

    def fetch_zipped(self, file: str, advice: str) -> Path:
        """The archive's member of its own name. It appears whole, or not at all."""
        member = self._cached(Path(file).stem)
        if member.is_file():
            return member
        archive = self.fetch(file, None, advice)
        try:
            # An archive holds a checksum of each member, which reading it checks.
            with zipfile.ZipFile(archive) as opened:
                write_whole(member, opened.read(member.name))
        except (zipfile.BadZipFile, KeyError) as error:
            raise ClareError(f"cannot unzip {file} ({one_line(error)}); {advice}") from error
        finally:
            archive.unlink()
        return member


COUNTER_FITTING = Repository("nmrksic/counter-fitting", "8cf3cf4db1074f2f80ecf728e6af68347c3b3d02")
CLARE_AUTHORS = Repository("cookielee77/CLARE", "7bcef73a6814df8ee5444f996deaa84802de017a")
