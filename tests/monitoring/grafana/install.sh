#!/bin/sh
# Installs Grafana's own libraries for the tests, into the folder that is given.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
command -v npm >/dev/null || { echo "npm is missing: the panels' transformations cannot be tested."; exit 0; }
cat "$here/package-lock.json" "$here/install.sh" | cmp -s - "$1/installed" && exit 0

mkdir -p "$1" && cd "$1"
cp "$here/package.json" "$here/package-lock.json" "$here/.npmrc" .
npm ci --loglevel error
# The tests need one file of this package. Its dependencies are all of Grafana's UI, and earlier
# versions have that file in no form that Node can load.
archive=$(npm pack --silent @grafana/prometheus@13.0.1)
tar -xzOf "$archive" package/dist/cjs/result_transformer.cjs > result_transformer.cjs
# It imports this only for links to traces.
mkdir node_modules/@grafana/runtime && touch node_modules/@grafana/runtime/index.js
rm "$archive"
cat "$here/package-lock.json" "$here/install.sh" > installed
