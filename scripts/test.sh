#!/usr/bin/env bash
# Build everything and run all tests
./dev build all
build/bin/unit_tests --gtest_brief=1
pytest --numprocesses auto --dist worksteal "$@"
