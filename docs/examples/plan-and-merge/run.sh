#!/bin/sh
# Has one agent split a job among three others, and merge their work into the current folder.
set -eu
exec drover run --config "$(dirname "$0")/drover.yaml" --agent planner --timeout 30m "${1:?give the job as one argument}"
