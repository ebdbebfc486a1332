#!/bin/sh
# Stands between the runner and argocd-cmp-server, to tell the tests its process ID and environment.
echo $$ >"$RIG_REPLICA/cmp-server.pid"
env -0 >"$RIG_REPLICA/cmp-server.env"
exec argocd "$@"
