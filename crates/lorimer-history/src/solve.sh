#!/bin/bash
# Makes the commit's own change, less its tests.
set -e
rm -rf -- {{ paths }}
cp -RPf "$(dirname "$0")/files/." .
