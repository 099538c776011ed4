"""Public files that are on no model hub: fetched at first use from a fixed commit, and cached."""

from pathlib import Path
from typing import NamedTuple

from clarelib.errors import ClareError, one_line

SERVER = "https://raw.githubusercontent.com"


class Repository(NamedTuple):
    name: str
    commit: str

    def fetch(self, file: str, advice: str, unzip: bool = False) -> Path:
        """The cached file or, with `unzip`, its member of the same name. `advice` says what to do if that fails."""
        from zipfile import BadZipFile

        import pooch

        url, name = f"{SERVER}/{self.name}/{self.commit}/{file}", Path(file)
        folder, member = pooch.os_cache("clarelib") / self.commit, pooch.Unzip([name.stem]) if unzip else None
        pooch.get_logger().setLevel("WARNING")
        try:
            # The commit fixes the content, and a run's identity holds the digest of what was read.
            found = pooch.retrieve(url, None, name.name, folder, processor=member)
        except (OSError, BadZipFile, KeyError) as error:
            (folder / name.name).unlink(missing_ok=True)
            raise ClareError(f"cannot fetch {url} ({one_line(error)}); {advice}") from error
        return Path(found[0] if unzip else found)


COUNTER_FITTING = Repository("nmrksic/counter-fitting", "8cf3cf4db1074f2f80ecf728e6af68347c3b3d02")
CLARE_AUTHORS = Repository("cookielee77/CLARE", "7bcef73a6814df8ee5444f996deaa84802de017a")
