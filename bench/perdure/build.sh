#!/bin/sh
# Builds Perdure's drivers and measured programs into the kit in the current folder.
set -eu
here=$(cd "$(dirname "$0")" && pwd -P)
root=$here/../..
out=$(pwd -P)
hosts=$root/wasm/js/dist

go -C "$root" build -trimpath -o "$out/build/perdure-native" ./bench/perdure/native
go -C "$root" run ./internal/wasmbuild/cmd ./bench/perdure/module "$out/build/perdure.wasm"

bundle() {
	node_modules/.bin/esbuild --bundle --format=esm --log-level=warning \
		--alias:perdure/node="$hosts/node.js" --alias:perdure/cloudflare="$hosts/cloudflare.js" --alias:perdure/browser="$hosts/browser.js" "$@"
}
bundle "$here/node-main.ts" --platform=node --outfile=build/perdure-node.mjs
bundle "$here/worker.ts" --minify '--external:cloudflare:*' '--external:*.wasm' --outfile=build/perdure-worker.js
bundle "$here/page.ts" --minify --outfile=build/perdure-page.js
cp "$hosts/browser-worker.js" build/
for driver in native node workerd chromium compare; do
	bundle "$here/$driver.ts" --platform=node '--external:*.js' --outfile="perdure/$driver.js"
done
rm -rf tmp/seed-perdure-* # another build made them
