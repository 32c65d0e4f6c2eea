"""The variables under which someone else's environment is used."""

import json
import os
from pathlib import Path
from typing import NamedTuple

from envfit import files
from envfit.environments.find import Environment
from envfit.errors import InputError

_VISIBLE = "CUDA_VISIBLE_DEVICES"


class Activation(NamedTuple):
    variables: dict[str, str]
    # Whether it has shell scripts too, which only a real activation runs.
    unrun_scripts: bool = False


def activate(environment: Environment) -> Activation:
    """This process's variables, with those that activating `environment` would set."""
    prefix, variables = environment.prefix, dict(os.environ)
    if Path(variables.get("CONDA_PREFIX", os.devnull)).resolve() == prefix.resolve():
        return Activation(variables)
    stored = _stored(prefix / "conda-meta" / "state")
    if _VISIBLE in variables:
        stored.pop(_VISIBLE, None)  # the user's own may be a scheduler's
    folders = [environment.python.parent, *prefix.glob("Library/bin"), variables.get("PATH")]
    path = os.pathsep.join(map(str, filter(None, folders)))
    return Activation(
        variables | {"PATH": path} | stored, any(prefix.glob("etc/conda/activate.d/*"))
    )


def _stored(state: Path) -> dict[str, str]:
    """What conda keeps of an environment.yml's `variables:`."""
    try:
        stored = json.loads(files.read_text(state)).get("env_vars", {}) if state.is_file() else {}
        return {name: str(value) for name, value in stored.items()}
    except (ValueError, AttributeError) as error:
        raise InputError(f"{state} is damaged: {error}.") from error
