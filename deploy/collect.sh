#!/bin/sh
# Waits for the Indexed Job, and joins its shards. Arguments go to `reconsim merge`.
set -eu
job=${JOB:-reconsim}
until conditions=$(kubectl get job "$job" -o 'jsonpath={.status.conditions[?(@.status=="True")].type}') || exit 2
  case $conditions in *Complete* | *Failed*) true ;; *) false ;; esac
do sleep 5; done

shards=$(mktemp -d)
trap 'rm -r "$shards"' EXIT
# A Pod that was started twice for one index gives the same result twice, so the files are named by index.
kubectl get pods -l "job-name=$job" --field-selector status.phase=Succeeded \
  -o 'jsonpath={range .items[*]}{.metadata.name} {.metadata.annotations.batch\.kubernetes\.io/job-completion-index}{"\n"}{end}' |
  while read -r pod index; do kubectl logs "$pod" >"$shards/$index.json"; done
reconsim merge "$shards" "$@"
