# shellcheck shell=bash
# Lints the dashboard's JavaScript, and checks the types in its comments.

JAVASCRIPT_TOOLS=$CACHE/javascript-$(cat tests/runner/javascript/* | cksum | cut -d' ' -f1)

make_javascript_tools() {
    [[ -e $JAVASCRIPT_TOOLS/complete ]] && return
    rm -rf "$JAVASCRIPT_TOOLS" &&
        cp -r tests/runner/javascript "$JAVASCRIPT_TOOLS" &&
        npm ci --prefix "$JAVASCRIPT_TOOLS" --ignore-scripts --no-audit --no-fund &&
        touch "$JAVASCRIPT_TOOLS/complete"
}

need_javascript_tools() {
    exclusively "$CACHE/javascript.lock" make_javascript_tools
}

lint_dashboard() {
    local tools=$JAVASCRIPT_TOOLS/node_modules/.bin
    "$tools/eslint" --config "$JAVASCRIPT_TOOLS/eslint.config.mjs" server/dashboard &&
        "$tools/tsc" --noEmit --allowJs --checkJs --strict --skipLibCheck --target es2022 \
            --module es2022 server/dashboard/*.js
}
