#!/bin/bash
# Makes the real fix: a commit's own change less its tests, or the code as it was before it was broken.
set -e
rm -rf -- {{ paths }}
cp -RPf "$(dirname "$0")/files/." .
