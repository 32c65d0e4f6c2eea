#!/bin/sh
# Written by envfit. It starts one of this environment's compilers, wherever the environment is.
here=$(cd "$(dirname "$0")" && pwd -P)
skip=
for word; do
    shift
    if [ -n "$skip" ]; then skip=; continue; fi
    case $word in
    # The framework's headers need a later C++ than old sources ask for.
    @OLDER@) word=-std=c++@STANDARD@ ;;
    # While a package with a fixed list of GPUs is built, the plan's take its place.
    -gencode | --generate-code) if [ -n "$ENVFIT_GENCODE" ]; then skip=1; retarget=1; continue; fi ;;
    -gencode=*) if [ -n "$ENVFIT_GENCODE" ]; then retarget=1; continue; fi ;;
    --threads) if [ -n "$ENVFIT_GENCODE" ]; then skip=1; continue; fi ;;
    esac
    set -- "$@" "$word"
done
exec @PROGRAM@ "$@" ${retarget:+$ENVFIT_GENCODE}
