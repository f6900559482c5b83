#!/usr/bin/env bash
# Runs cc-langfuse from this checkout, setting up .venv first if need be. Arguments and subcommands are passed on.
set -euo pipefail

# `readlink -f` is missing from older versions of macOS.
script=${BASH_SOURCE[0]}
while [[ -L $script ]]; do
    target=$(readlink "$script")
    [[ $target == /* ]] || target=$(dirname "$script")/$target
    script=$target
done
root=$(CDPATH='' cd -P "$(dirname "$script")" && pwd)

# shellcheck source=scripts/environment.sh
source "$root/scripts/environment.sh"
ensure_environment run

if [[ -e $root/.env ]]; then
    set -- --env-file "$root/.env" "$@"
fi
# A default only: a flag, the environment and the settings file all beat it.
export _DEFAULT_CC_LANGFUSE_WATCH_IDLE_S=0
# -P keeps modules in the caller's directory from being imported.
exec "$venv/bin/python" -P -m cc_langfuse "$@"
