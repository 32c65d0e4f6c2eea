"""A package's name, version and requirements on NVIDIA's wheels."""

import re

from packaging.version import Version

from envfit.binaries.kernels import Package
from envfit.model.versions import canonical_name

_NVIDIA = re.compile(r"(nvidia|cuda)[-_]", re.IGNORECASE)


def release(text: str) -> Version | None:
    try:
        return Version(text)
    except ValueError:
        return None


def described(metadata: str, fallback: str) -> Package:
    """A package from the text of its METADATA file; one without a name there is `fallback`."""
    from email.parser import HeaderParser  # slow to import, and a lone library needs none

    fields = HeaderParser().parsestr(metadata.partition("\n\n")[0])
    return Package(
        canonical_name(str(fields.get("Name", "")).strip()) or fallback,
        release(str(fields.get("Version", ""))),
        requires=tuple(filter(_NVIDIA.match, map(str, fields.get_all("Requires-Dist", [])))),
    )
