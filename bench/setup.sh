#!/bin/sh
# Copies the kit to DIR, and installs and builds it there. Needs Go and npm.
set -eu
[ $# -eq 1 ] || { echo "usage: $0 DIR" >&2; exit 2; }
kit=$(cd "$(dirname "$0")" && pwd -P)
mkdir -p "$1"
cd "$1"
if [ "$(pwd -P)" != "$kit" ]; then
	for part in README.md package.json setup.sh run.js floor.js lib model peer .gitignore; do
		cp -R "$kit/$part" .
		chmod -R u+w "$part"
	done
fi

npm install --no-package-lock --no-audit --no-fund --loglevel=error
GOWORK=off go -C model build -buildvcs=false -o ../build/ . ./floor
node_modules/.bin/node peer/build.js
sh "$kit/perdure/build.sh"
echo "Ready: cd $1 && node_modules/.bin/node run.js"
