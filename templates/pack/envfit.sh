#!/bin/sh
# envfit as a pack brings it: the pack's files take the place of every index.
tool=$(CDPATH='' cd -- "$(dirname -- "$0")/../.." && pwd) || exit 2
export ENVFIT_PACK="$tool/pack"
[ ! -d "$tool/pack/overlay" ] || export ENVFIT_OVERLAY="$tool/pack/overlay"
exec "$tool/env/bin/python" -I -m envfit "$@"
