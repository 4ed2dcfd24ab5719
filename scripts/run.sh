#!/usr/bin/env bash
# Run any program inside the environment, such as `./dev run pytest tests/cli -k mnist`
exec "$@"
