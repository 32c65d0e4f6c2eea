"""Pages of wheels that were compiled against one build of a framework, as their addresses say."""

import re
from urllib.parse import unquote, urlsplit

from envfit.model.build import Build
from envfit.model.indexes import FurtherIndex
from envfit.model.plan import Plan
from envfit.model.project import LeftOut, Project


def serving(project: Project | None, plan: Plan) -> tuple[list[FurtherIndex], list[LeftOut]]:
    """A project's indexes, less the pages whose wheels would not load in this plan."""
    kept, left_out = [], []
    for place, written, index in project.index_lines if project else ():
        is_page = index.flat and index.url.startswith("http") and not index.packages
        path = unquote(urlsplit(index.url).path).lower() if is_page else ""
        if build := next((build for build in plan.builds if _is_for_another(path, build)), None):
            why = f"its wheels are not for {build.framework} {build.version}+{build.variant}"
            left_out.append(LeftOut(place, written, why))
        else:
            kept.append(index)
    return kept, left_out


def _is_for_another(path: str, build: Build) -> bool:
    """As `torch-1.13.0+cu117.html` or `cu111/torch1.9/index.html`."""
    release = re.search(rf"\b{re.escape(build.framework)}-?(\d+)\.(\d+)", path)
    if not release:
        return False
    cuda = re.search(r"\bcu(\d+)\d\b", path)
    other_cuda = cuda is not None and int(cuda[1]) != (build.cuda and build.cuda.major)
    return other_cuda or (int(release[1]), int(release[2])) != build.version.release[:2]
